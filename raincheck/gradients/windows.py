"""Cut a network down to the part of each layer that some output pixels depend on."""

import numpy as np
import tensorflow as tf

from raincheck.gradients.layers import Reach, Rule, Shape, linear_rule
from raincheck.gradients.network import Line, Op

#: The (first, past the last) row and the same for columns; None is the whole tensor.
Span = tuple[int, int]
Window = tuple[Span, Span] | None

#: Cropping a tensor copies it, forward and backward. So a margin that no later layer needs is cut
#: off only once it is this share of the area.
WORTH_CUTTING = 0.4


class Cropped:
    """The body of `line` for the output within `window` alone.

    `frontier`, `body` and `output` are as the line's own. Values in a margin that no later layer
    needs are wrong, since a cut edge is padded like a real one, and get no gradient.
    """

    def __init__(self, line: Line, window: Window) -> None:
        self.line = line
        needs: dict[int, Window] = {line.output: window}
        reads: dict[int, Window] = {}
        for op in reversed(line.body):
            read = reads[op.output] = self._read_by(op, needs[op.output])
            for number in op.inputs:
                needs[number] = _union(read, needs.get(number, read))
        held = {number: needs[number] for number in line.frontier}
        self._crops = {number: _Crop(part, None) for number, part in held.items()}
        self.frontier = {n: self._crops[n].cut(ends) for n, ends in line.frontier.items()}
        self.body: list[Op] = []
        renamed = {number: number for number in line.frontier}
        for op in line.body:
            read = _window_to_run_on(reads[op.output], [held[n] for n in op.inputs], op.rule.reach)
            inputs = tuple(self._cut(renamed[n], read, held[n]) for n in op.inputs)
            renamed[op.output], held[op.output] = self._add(op.rule, inputs), _made_from(op, read)
        self.output = self._cut(renamed[line.output], window, held[line.output])

    @property
    def share(self) -> float:
        """The largest share of any frontier tensor that is still needed."""
        return max(
            ends.shape.num_elements() / self.line.frontier[number].shape.num_elements()
            for number, ends in self.frontier.items()
        )

    def uncrop(self, number: int, gradient: tf.Tensor) -> tf.Tensor:
        """A gradient of a cropped frontier tensor, as one of the whole tensor."""
        return self._crops[number].pad(gradient, self.line.shapes[number])[0]

    def _add(self, rule: Rule, inputs: tuple[int, ...]) -> int:
        self.body.append(Op(rule, inputs, self.line.output + len(self.body) + 1))
        return self.body[-1].output

    def _cut(self, number: int, window: Window, held: Window) -> int:
        if window == held:
            return number
        crop = _Crop(window, held)
        return self._add(linear_rule(crop.cut, None, crop.pad), (number,))

    def _read_by(self, op: Op, window: Window) -> Window:
        reach, made = op.rule.reach, self.line.shapes[op.output]
        shapes = [self.line.shapes[number] for number in op.inputs]
        if window is None or reach is None or not reach.fits(shapes, made):
            return None
        spans = []
        for axis, (first, last) in enumerate(window):
            halo, down, up = reach.halo[axis], reach.down[axis], reach.up[axis]
            # A whole number of strides on either side keeps the layer's own padding in step.
            margin = -(-halo // down) * down
            start, stop = first * down // up - margin, -(-last * down // up) + margin
            spans.append((max(start, 0), min(stop, shapes[0][axis])))
        return spans[0], spans[1]


def _window_to_run_on(least: Window, held: list[Window], reach: Reach | None) -> Window:
    """The window to run a layer on: one that its inputs have already, if it is not much larger."""
    if least is None or reach is None:
        return None
    for window in filter(None, held):
        shared = all(_union(window, other) == other for other in held)
        in_step = not any(
            e % down for span, down in zip(window, reach.down, strict=True) for e in span
        )
        if shared and in_step and _area(least) > (1 - WORTH_CUTTING) * _area(window):
            return window
    return least


def _area(window: tuple[Span, Span]) -> int:
    (top, bottom), (left, right) = window
    return (bottom - top) * (right - left)


def _made_from(op: Op, read: Window) -> Window:
    reach = op.rule.reach
    if read is None or reach is None:
        return None
    rows, cols = (
        (first * up // down, last * up // down)
        for (first, last), up, down in zip(read, reach.up, reach.down, strict=True)
    )
    return rows, cols


def _union(one: Window, other: Window) -> Window:
    if one is None or other is None:
        return None
    rows, cols = ((min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(one, other, strict=True))
    return rows, cols


class _Crop:
    """Takes `window` out of a tensor that holds only the part `held`."""

    def __init__(self, window: Window, held: Window) -> None:
        origin = (0, 0) if held is None else (held[0][0], held[1][0])
        spans = zip(window or (), origin, strict=False)
        self.index = (slice(None), *(slice(first - at, last - at) for (first, last), at in spans))

    def cut(self, x: tf.Tensor) -> tf.Tensor:
        return tf.constant(np.asarray(x)[self.index])

    def pad(self, gradient: tf.Tensor, shape: Shape) -> list[tf.Tensor]:
        whole = np.zeros((len(gradient), *shape), gradient.dtype.as_numpy_dtype)
        whole[self.index] = gradient
        return [tf.constant(whole)]
