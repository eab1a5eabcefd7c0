"""A network at some steps of the path, reduced to linear maps that run forward or backward.

One ordinary pass is shared by every feature and objective. Activations and normalisations in a
row become one multiplication, biases vanish, and no gradient of a weight is ever computed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from raincheck.gradients.layers import Function, Reach, Shape, transposed
from raincheck.gradients.network import Line, Op

ZERO = tf.UnconnectedGradients.ZERO
Tensors = dict[int, tf.Tensor]


class NoForwardMode(Exception):
    """TensorFlow cannot run one of the model's own operations in forward mode."""


@dataclass(frozen=True)
class LinearOp:
    """One operation's derivative: it turns changes of the tensors `inputs` into one of `output`.

    A change is multiplied by `gate`, if there is one, and then goes through `linear`. See `Rule`.
    """

    inputs: tuple[int, ...]
    output: int
    reach: Reach | None
    gate: tf.Tensor | None = None
    linear: Function | None = None
    transpose: Callable[[tf.Tensor], list[tf.Tensor]] | None = None
    linear_of_channel: Function | None = None

    def forward(self, *changes: tf.Tensor) -> tf.Tensor:
        if self.gate is not None:
            changes = (changes[0] * self.gate,)
        return changes[0] if self.linear is None else self.linear(*changes)

    def forward_channel(self, change: tf.Tensor, channel: int, channels: int) -> tf.Tensor:
        """The same for a change that is zero in every other channel."""
        if self.linear_of_channel is None:
            return self.forward(change * tf.one_hot(channel, channels))
        if self.gate is not None and len(self.gate.shape) > 1:
            change *= self.gate[..., channel : channel + 1]
        elif self.gate is not None:
            change *= tf.broadcast_to(self.gate, (channels,))[channel]
        return self.linear_of_channel(change, channel)

    def backward(self, gradient: tf.Tensor) -> list[tf.Tensor]:
        gradients = [gradient] if self.transpose is None else self.transpose(gradient)
        return gradients if self.gate is None else [gradients[0] * self.gate]


def linearise(
    ops: list[Op], values: Tensors, wanted: list[int]
) -> tuple[list[LinearOp], list[tf.Tensor]]:
    """Run `ops` on `values`; return the derivative there of the tensors `wanted`, and those."""
    values = dict(values)
    last_read = {n: op.output for op in ops for n in op.inputs if n not in wanted}
    linear_ops: dict[int, LinearOp] = {}
    for op in ops:
        linear_op, values[op.output] = _linearise(op, [values[number] for number in op.inputs])
        linear_ops[op.output] = _fused(linear_op, linear_ops.get(op.inputs[0]))
        _forget(values, op.inputs, op.output, last_read)
    return needed(list(linear_ops.values()), wanted), [values[number] for number in wanted]


def linearise_head(line: Line) -> list[LinearOp]:
    """The derivative of a line's frontier by its input, which is the same at every step."""
    return linearise(line.head, {0: tf.constant(line.start[None])}, [*line.frontier])[0]


def _linearise(op: Op, inputs: list[tf.Tensor]) -> tuple[LinearOp, tf.Tensor]:
    rule, gate = op.rule, op.rule.scale
    if not (rule.gated or rule.linear):
        opaque = _Opaque(rule.apply, inputs)
        linear_op = LinearOp(op.inputs, op.output, None, None, opaque.forward, opaque.backward)
        return linear_op, opaque.result
    if rule.gated and not rule.affine:
        result, gate = _with_gate(rule.apply, inputs[0])
    else:
        result = rule.apply(*inputs)
    transpose = None
    if rule.linear:
        shapes = [tuple(value.shape[1:]) for value in inputs]
        transpose = partial(_back, rule.transpose or partial(transposed, rule.linear), shapes)
    linear_op = LinearOp(op.inputs, op.output, rule.reach, gate, rule.linear, transpose)
    return replace(linear_op, linear_of_channel=rule.linear_of_channel), result


def _back(transpose: Callable, shapes: list[Shape], gradient: tf.Tensor) -> list[tf.Tensor]:
    return transpose(gradient, *shapes)


def _with_gate(apply: Function, value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(value)
        result = apply(value)
    return result, tape.gradient(result, value)


def _fused(linear_op: LinearOp, before: LinearOp | None) -> LinearOp:
    """Merge the preceding operation into this one, if it only multiplies by a gate."""
    if len(linear_op.inputs) > 1 or before is None or before.linear is not None:
        return linear_op
    if linear_op.gate is None:
        return (
            replace(linear_op, inputs=before.inputs, gate=before.gate)
            if 0 in before.inputs
            else linear_op
        )
    return replace(linear_op, inputs=before.inputs, gate=linear_op.gate * before.gate)


def _forget(held: Tensors, read: Iterable[int], reader: int, last_read: dict[int, int]) -> None:
    """Free what nothing will read again, so that the next result reuses memory still in cache."""
    for number in set(read):
        if last_read.get(number) == reader:
            del held[number]


def needed(linear_ops: list[LinearOp], wanted: Iterable[int]) -> list[LinearOp]:
    """The operations that the tensors `wanted` depend on."""
    kept, numbers = [], set(wanted)
    for linear_op in reversed(linear_ops):
        if linear_op.output in numbers:
            numbers.update(linear_op.inputs)
            kept.append(linear_op)
    return kept[::-1]


def push(
    linear_ops: list[LinearOp],
    change: tf.Tensor,
    wanted: list[int],
    *,
    channel: tuple[int, int] | None = None,
) -> list[tf.Tensor]:
    """Forward mode: how the tensors `wanted` change with the model's input.

    With `channel`, (which, of how many), `change` holds that feature alone.
    """
    last_read = {
        n: linear_op.output for linear_op in linear_ops for n in linear_op.inputs if n not in wanted
    }
    changes = {0: change}
    for linear_op in linear_ops:
        if channel and linear_op.inputs == (0,):
            changes[linear_op.output] = linear_op.forward_channel(change, *channel)
        else:
            if channel and 0 in linear_op.inputs:
                changes[0] = change * tf.one_hot(*channel)
            changes[linear_op.output] = linear_op.forward(
                *(changes[number] for number in linear_op.inputs)
            )
        _forget(changes, linear_op.inputs, linear_op.output, last_read)
    return [changes[number] for number in wanted]


def pull(linear_ops: list[LinearOp], gradients: Tensors) -> Tensors:
    """Reverse mode: carry gradients back to the tensors that `linear_ops` read but do not make.

    Tensors that get no gradient are left out. That is all of them, at next to no cost, when
    the final ReLU is off wherever the first gradient is not zero.
    """
    gradients = dict(gradients)
    for linear_op in reversed(linear_ops):
        gradient = gradients.pop(linear_op.output, None)
        if gradient is None or (gradient.shape[-1] == 1 and not gradient.numpy().any()):
            continue
        for number, part in zip(linear_op.inputs, linear_op.backward(gradient), strict=True):
            gradients[number] = gradients[number] + part if number in gradients else part
    return gradients


class _Opaque:
    """Any function that TensorFlow can differentiate, at given inputs."""

    def __init__(self, function: Function, inputs: list[tf.Tensor]) -> None:
        self.inputs = [tf.identity(value) for value in inputs]  # One tensor may be given twice.
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as self.tape:
            self.tape.watch(self.inputs)
            self.result = function(*self.inputs)

    def backward(self, gradient: tf.Tensor) -> list[tf.Tensor]:
        return self.tape.gradient(self.result, self.inputs, gradient, ZERO)

    @cached_property
    def _recorded_backward(self) -> tuple[tf.GradientTape, tf.Tensor, list[tf.Tensor]]:
        seed = tf.random.stateless_normal(self.result.shape, (0, 0), dtype=self.result.dtype)
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(seed)
            pulled = self.backward(seed)
        # For some operations TensorFlow silently gives a zero gradient of a gradient. A true
        # transpose T of the backward map B satisfies seed . T(B(seed)) = |B(seed)|², so check that.
        try:
            found = tf.reduce_sum(seed * tape.gradient(pulled, seed, pulled, ZERO))
        except LookupError as error:
            raise NoForwardMode from error
        if not np.isclose(found, sum(tf.reduce_sum(part**2) for part in pulled), 1e-3, 0):
            raise NoForwardMode
        return tape, seed, pulled

    def forward(self, *changes: tf.Tensor) -> tf.Tensor:
        """Forward mode, as the transpose of the backward pass, which is linear in its seed."""
        tape, seed, pulled = self._recorded_backward
        full = [tf.broadcast_to(c, x.shape) for c, x in zip(changes, self.inputs, strict=True)]
        return tape.gradient(pulled, seed, full, ZERO)
