"""The tail: a network's last and slowest layers, which run backward for all features at once.

A network's last layers work at full resolution but see only a few pixels. Colour the segments
like a 2x2 chequerboard: while layers look no further than half a segment, the gradients of
same-coloured segments never overlap. So four backward passes per objective serve every segment,
and each feature's forward pass can stop where those layers begin.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, product

import numpy as np
import tensorflow as tf

from raincheck.gradients.layers import Pair, Shape
from raincheck.gradients.linearised import LinearOp, pull

COLOURS = list(product((0, 1), repeat=2))


def choose_tail(
    linear_ops: list[LinearOp], shapes: dict[int, Shape], segment: int
) -> list[LinearOp]:
    """The network's last operations: as many as read no further than half a segment around."""
    output = linear_ops[-1].output
    cells = [2 * size / segment for size in shapes[output][:2]]
    halos: dict[int, Pair] = {output: (0, 0)}
    read_outside: set[int] = set()
    tail: list[LinearOp] = []
    for linear_op in reversed(linear_ops):
        halo = (
            None
            if linear_op.output in read_outside
            else _halo(linear_op, halos[linear_op.output], shapes)
        )
        cell = [
            size / count for size, count in zip(shapes[linear_op.inputs[0]], cells, strict=False)
        ]
        if halo is None or any(c % 1 or h > c for h, c in zip(halo, cell, strict=True)):
            read_outside.update(linear_op.inputs)
            continue
        tail.insert(0, linear_op)
        for number in linear_op.inputs:
            rows, cols = halos.get(number, halo)
            halos[number] = (max(rows, halo[0]), max(cols, halo[1]))

    def size(some: list[LinearOp]) -> int:
        return sum(math.prod(shapes[number]) for number in _read_by(some))

    while len(tail) > 1 and size(tail[1:]) < size(tail):
        del tail[0]
    return tail


def _halo(linear_op: LinearOp, beyond: Pair, shapes: dict[int, Shape]) -> Pair | None:
    reach = linear_op.reach
    inputs = [shapes[number] for number in linear_op.inputs]
    if 0 in linear_op.inputs or reach is None or not reach.fits(inputs, shapes[linear_op.output]):
        return None
    rows, cols = (
        -(-cells * down // up) + halo
        for cells, down, up, halo in zip(beyond, reach.down, reach.up, reach.halo, strict=True)
    )
    return rows, cols


def _read_by(tail: list[LinearOp]) -> set[int]:
    return {number for linear_op in tail for number in linear_op.inputs} - {
        linear_op.output for linear_op in tail
    }


class Tail:
    """Turns changes of the tensors `inputs` into weighted sums of the output over each segment.

    `weights` is (steps, objectives, rows, cols). Work is done in cells of half a segment; for
    one colour, each cell lies within reach of exactly one segment.
    """

    def __init__(self, linear_ops: list[LinearOp], weights: np.ndarray, segment: int) -> None:
        steps, self.objectives, rows, cols = weights.shape
        self.cells = (2 * rows // segment, 2 * cols // segment)
        row_colour, col_colour = np.indices((rows, cols)) // segment % 2
        self.gradients: dict[int, np.ndarray] = {}
        passes = list(product(range(self.objectives), COLOURS))
        for index, (objective, (down, across)) in enumerate(passes):
            seed = weights[:, objective] * ((row_colour == down) & (col_colour == across))
            seeds = {linear_ops[-1].output: tf.constant(seed[..., None], tf.float32)}
            for number, gradient in pull(linear_ops, seeds).items():
                if number not in self.gradients:
                    shape = (len(passes), steps, *gradient.shape[1:])
                    self.gradients[number] = np.zeros(shape, np.float32)
                self.gradients[number][index] = gradient
        self.inputs = sorted(self.gradients)

    def totals(self, changes: Iterable[list[tf.Tensor]]) -> np.ndarray:
        """From each feature's changes of `inputs`: (objectives, segments, features)."""
        features, groups = iter(changes), []
        # The same arrays are filled for each group, as allocating is slower than multiplying.
        stacks = [np.empty_like(self.gradients[number]) for number in self.inputs]
        while count := _fill(stacks, features):
            by_input = (
                self._in_strips(self.gradients[number]) @ self._in_strips(stack[:count]).mT
                for number, stack in zip(self.inputs, stacks, strict=True)
            )
            groups.append(sum(products.sum((0, 2), dtype=float) for products in by_input))
        by_cell = np.concatenate(groups, axis=-1)
        by_colour = by_cell.reshape(*self.cells, self.objectives, 2, 2, -1)
        down, across = (_owners(count) for count in self.cells)
        totals = np.einsum("rcopqf,pir,qjc->oijf", by_colour, down, across, optimize=True)
        return totals.reshape(self.objectives, -1, by_cell.shape[-1])

    def _in_strips(self, stack: np.ndarray) -> np.ndarray:
        """A view as (steps, cell row, row in the cell, cell column, stack, strip of the cell)."""
        count, steps, rows = stack.shape[:3]
        shape = (count, steps, self.cells[0], rows // self.cells[0], self.cells[1], -1)
        return np.moveaxis(stack.reshape(shape), 0, -2)


def _fill(stacks: list[np.ndarray], features: Iterator[list[tf.Tensor]]) -> int:
    """Copy as many features' changes into the stacks as fit; return how many."""
    count = 0
    for changes in islice(features, len(stacks[0])):
        for stack, change in zip(stacks, changes, strict=True):
            stack[count] = change
        count += 1
    return count


def _owners(cells: int) -> np.ndarray:
    """(colour, segment, cell): 1 where the segment has that colour and reaches the cell."""
    colour, segment, cell = np.ogrid[:2, : cells // 2, :cells]
    return ((segment % 2 == colour) & (abs(cell - 2 * segment - 0.5) < 2)).astype(float)
