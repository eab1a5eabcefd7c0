"""A Keras model as a flat list of operations, evaluated along a straight line of inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from db.support.errors import UserError
from raincheck.gradients.layers import Rule, rules_for

#: Steps are batched up to this many pixels. Smaller batches lose time to Python's overhead, and
#: larger ones no longer fit the processor's cache.
BATCH_PIXELS = 2 * 256 * 256
MOST_STEPS_A_BATCH = 32


@dataclass(frozen=True)
class Op:
    """Makes the tensor numbered `output` from those numbered `inputs`; 0 is the model's input."""

    rule: Rule
    inputs: tuple[int, ...]
    output: int


def flatten(model: Any) -> list[Op]:
    """The model's operations in running order; a model with no layer graph is one opaque one."""
    ops: list[Op] = []
    if _has_graph(model):
        _inline(model, 0, ops)
    if not ops:
        _append(ops, Rule(lambda x: model(x, training=False)), (0,))
    return ops


def _has_graph(model: Any) -> bool:
    plain = type(model) is keras.Sequential or type(model).__name__ == "Functional"
    if not (plain and model.built and getattr(model, "outputs", None)):
        return False
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        return False
    return all(len(node.outputs) == 1 for node in _nodes(model))


def _nodes(model: Any) -> list[Any]:
    """The calls that lead from the model's input to its output, each after those it reads."""
    seen, ordered = {id(model.inputs[0])}, []
    pending = [(model.outputs[0], False)]
    while pending:
        tensor, ready = pending.pop()
        operation, index, _ = tensor._keras_history
        node = operation._inbound_nodes[index]
        if ready:
            ordered.append(node)
        elif id(tensor) not in seen:
            seen.add(id(tensor))
            pending += [(tensor, True), *((source, False) for source in node.input_tensors)]
    return ordered


def _inline(model: Any, source: int, ops: list[Op]) -> int:
    numbers = {id(model.inputs[0]): source}
    for node in _nodes(model):
        inputs = tuple(numbers[id(tensor)] for tensor in node.input_tensors)
        as_trained = node.arguments.kwargs.get("training")
        if _has_graph(node.operation) and not as_trained:
            inputs = (_inline(node.operation, inputs[0], ops),)
        else:
            rules = None if as_trained else rules_for(node.operation)
            for rule in [_opaque(node)] if rules is None else rules:
                inputs = (_append(ops, rule, inputs),)
        numbers[id(node.outputs[0])] = inputs[0]
    return numbers[id(model.outputs[0])]


def _opaque(node: Any) -> Rule:
    def call(*values: tf.Tensor) -> tf.Tensor:
        given = dict(zip(map(id, node.input_tensors), values, strict=True))
        args, kwargs = node.arguments.fill_in(given)
        return node.operation(*args, **kwargs)

    return Rule(call)


def _append(ops: list[Op], rule: Rule, inputs: tuple[int, ...]) -> int:
    ops.append(Op(rule, inputs, len(ops) + 1))
    return len(ops)


def run(ops: list[Op], values: dict[int, tf.Tensor]) -> dict[int, tf.Tensor]:
    """Every tensor that `ops` make from `values`, along with those."""
    values = dict(values)
    for op in ops:
        values[op.output] = op.rule.apply(*(values[number] for number in op.inputs))
    return values


def divide(ops: list[Op]) -> tuple[list[Op], list[Op], list[int]]:
    """Split the operations into head and body, and number the frontier. `Line` explains these."""
    affine = {0}
    for op in ops:
        if op.rule.affine and affine.issuperset(op.inputs):
            affine.add(op.output)
    body = [op for op in ops if op.output not in affine]
    read = {number for op in body for number in op.inputs} | {ops[-1].output}
    return [op for op in ops if op.output in affine], body, sorted(read & affine)


def as_line(ends: tf.Tensor) -> tf.Tensor:
    """A batch of (start, end) as one of (start, end - start)."""
    return tf.stack([ends[0], ends[1] - ends[0]])


class Line:
    """A model on the inputs start + alpha (end - start), each (rows, cols, features).

    The `head` is the first operations, which are affine in the input. It includes the first
    convolution, which is the slowest layer if there are many features. The `body` is the rest, and
    the `frontier` is the tensors that the head hands to the body. Along a straight line of inputs
    the frontier changes linearly too, so the head runs only at the two ends.
    """

    def __init__(self, model: Any, start: np.ndarray, end: np.ndarray) -> None:
        self.ops = flatten(model)
        self.output = self.ops[-1].output
        self.start, self.change = start, end - start
        self.head, self.body, frontier = divide(self.ops)
        ends = run(self.ops, {0: tf.constant(np.stack([start, end]))})
        self.shapes = {number: tuple(value.shape[1:]) for number, value in ends.items()}
        #: Each frontier tensor's value at the start, and its change to the end, as a batch.
        self.frontier = {number: as_line(ends[number]) for number in frontier}
        #: The rain at alpha 0 and 1: (2, rows, cols).
        self.rain_at_ends = as_rain(ends[self.output])
        if not np.isfinite(self.rain_at_ends).all():
            raise UserError("The model's output is not finite. Check its weights.")

    def batches(self, count: int, *, share: float = 1.0) -> Iterator[slice]:
        """Cut `count` steps into batches, for work on a `share` of the grid."""
        return batches(count, pixels=share * self.start.shape[0] * self.start.shape[1])


def batches(count: int, *, pixels: float) -> Iterator[slice]:
    """Cut `count` grids of so many pixels into batches."""
    size = int(np.clip(BATCH_PIXELS // pixels, 1, MOST_STEPS_A_BATCH))
    return (slice(first, first + size) for first in range(0, count, size))


def along(frontier: dict[int, tf.Tensor], alphas: np.ndarray) -> dict[int, tf.Tensor]:
    """The frontier's tensors at each alpha, as a batch."""
    at = tf.cast(alphas, tf.float32)
    mix = tf.stack([tf.ones_like(at), at], axis=1)
    return {number: tf.tensordot(mix, ends, 1) for number, ends in frontier.items()}


def as_rain(output: Any) -> np.ndarray:
    """A model's output as (batch, rows, cols) in double precision."""
    shape = tuple(getattr(output, "shape", ()))
    if len(shape) < 3 or shape[3:] not in ((), (1,)):
        raise UserError(
            f"The model's output has shape {shape}. It must be one grid of rain: "
            "(batch, rows, cols) or (batch, rows, cols, 1)."
        )
    return np.asarray(output, np.float64).reshape(shape[:3])
