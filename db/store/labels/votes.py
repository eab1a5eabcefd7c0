"""Counting the votes for pixels. Each person has one vote for a pixel, and all rules one together.

A pixel's answer is that of people's majority or, if there is none, the derived one. `FrameAnswers`
paints it for a whole frame, and `PlaceVotes` counts it for just the lit pixels of small places.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.levels import lit
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import Places
from db.store.columns import Ids
from db.store.labels.records import REVIEW, RULE, Labels, read_labels, unpack_mask
from db.support.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class FrameAnswers:
    """One frame's standing labels, small enough to hold for a whole archive.

    `marks` has a row of voter, vote, row, col and size for each, those that prevail last. A size of
    0 stands for the next of `masks`.
    """

    marks: NDArray[np.int32]
    masks: tuple[bytes, ...]

    @property
    def key(self) -> bytes:
        """A hash of the answers, for caches. It ignores when and in which workspace they came."""
        voter = np.unique(np.append(self.marks[:, 0], RULE), return_inverse=True)[1]
        parts = (voter.tobytes(), self.marks[:, 1:].tobytes(), *self.masks)
        return hashlib.sha256(b"".join(parts)).digest()

    def paint(self, shape: tuple[int, int], *, derived: bool = True) -> NDArray[np.int8]:
        """1 for phantom and -1 for rain by people's majority, else by a derived label; else 0.

        A point's answer fills its whole place, dry pixels included.
        """
        votes: dict[int, NDArray[np.int8]] = defaultdict(lambda: np.zeros(shape, np.int8))
        masks = map(unpack_mask, self.masks)
        for voter, vote, row, col, size in self.marks.tolist():
            votes[voter][Place(row, col, size).slices if size else next(masks)] = vote
        by_rule = votes.pop(RULE, np.int8(0))
        people = np.sign(sum(votes.values(), np.zeros(shape, np.int16))).astype(np.int8)
        return people + by_rule * (people == 0) if derived else people


def frame_answers(
    connection: Connection,
    series: Series,
    start: int | None = None,
    end: int | None = None,
    *,
    frame_ids: Ids | None = None,
    sampled: bool = True,
) -> dict[int, FrameAnswers]:
    """The answers of each labelled frame. Without `sampled`, regions picked at random stay out."""
    labels = read_labels(connection, series, start, end, frame_ids=frame_ids).standing()
    labels = labels if sampled else labels[(labels.size > 0) | ~labels.sampled]
    columns = labels.voter, labels.vote, labels.row, labels.col, labels.size
    marks = np.stack(columns, axis=1).astype(np.int32)
    ids, starts = np.unique(labels.frame_id, return_index=True)
    masks = defaultdict(list)
    for frame_id, packed in labels[labels.size == 0].rows("frame_id", "packed"):
        masks[frame_id].append(packed)
    return {
        frame_id: FrameAnswers(its, tuple(masks.get(frame_id, ())))
        for frame_id, its in zip(ids.tolist(), np.split(marks, starts[1:]), strict=False)
    }


def pixel_keys(frame_id: Ints | int, row: Ints, col: Ints) -> Ints:
    """A number that identifies each pixel among all frames, and sorts by frame, row and column."""
    return frame_id << 32 | row << 16 | col


def _repeated(counts: Ints) -> tuple[Ints, Ints]:
    """Each index `counts` times, and beside it the numbers from 0 to one below its count."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (counts.cumsum() - counts)[index]


def _pixels_of(squares: Places | Labels) -> tuple[Ints, Ints]:
    """For each pixel of these squares, row by row: the index of its square, and its key."""
    index, number = _repeated(squares.size**2)
    down, across = np.divmod(number, squares.size[index])
    row, col = squares.row[index] + down, squares.col[index] + across
    return index, pixel_keys(squares.frame_id[index], row, col)


class PixelVotes:
    """The votes that standing `labels` cast for the pixels with these `keys`.

    There is one vote for each pixel and voter: `pixel` is its index in `keys`, and `label` that of
    the voter's label which prevails there. The methods give a value for each pixel.
    """

    def __init__(self, labels: Labels, keys: Ints) -> None:
        self.labels, self._count = labels, len(keys)
        # Each pair of a pixel and a label that covers it is one number, so that they sort quickly.
        order = np.argsort(keys)
        keys = keys[order]
        point, covered = _pixels_of(labels)
        first = keys.searchsorted(covered)
        match, further = _repeated(keys.searchsorted(covered, "right") - first)
        pairs = [order[first[match] + further] * len(labels) + point[match]]
        for region in np.flatnonzero(labels.size == 0).tolist():
            frame_id = labels.frame_id[region]
            in_frame = slice(*keys.searchsorted([frame_id << 32, frame_id + 1 << 32]))
            row, col = keys[in_frame] >> 16 & 0xFFFF, keys[in_frame] & 0xFFFF
            inside = unpack_mask(labels.packed[region])[row, col]
            pairs.append(order[in_frame][inside] * len(labels) + region)
        pixel, label = np.divmod(np.sort(np.concatenate(pairs)), len(labels))
        # Standing labels are sorted so that the last of a voter's labels on a pixel prevails.
        last = (np.diff(pixel, append=-1) != 0) | (np.diff(labels.voter[label], append=0) != 0)
        self.pixel, self.label = pixel[last], label[last]

    def count(self, which: Bools) -> Ints:
        """How many of a pixel's votes come from the labels `which`."""
        return np.bincount(self.pixel[which[self.label]], minlength=self._count)

    def answer(self, *, derived: bool) -> Ints:
        """1 for phantom, -1 for rain or 0: by the derived label, or else by people's majority."""
        theirs, vote = self.labels.derived == derived, self.labels.vote
        return np.sign(self.count(theirs & (vote > 0)) - self.count(theirs & (vote < 0)))

    def combined(self) -> Ints:
        """The `answer` by people or, where they have no majority, by the derived label."""
        people = self.answer(derived=False)
        return np.where(people != 0, people, self.answer(derived=True))

    def disputed(self) -> Bools:
        """Whether people disagree, one is unsure, or a label was for an echo that has changed."""
        labels, people, vote = self.labels, ~self.labels.derived, self.labels.vote
        split = self.count(people & (vote > 0)) * self.count(people & (vote < 0)) > 0
        doubted = self.count(people & (labels.changed | (vote == 0))) > 0
        # Once a person has answered, a derived label's older echo no longer calls for review.
        return split | doubted | ((self.count(labels.changed) > 0) & (self.count(people) == 0))

    def settled(self) -> Bools:
        """Whether people have a majority, and their newest answer is a `y` or `n` from review."""
        labels = self.labels
        closes = (labels.source == REVIEW) & (labels.vote != 0) & ~labels.changed
        age = np.lexsort((labels.id, labels.given_at)).argsort()
        by_people = ~labels.derived[self.label]
        # The lowest bit of the highest number tells whether the newest answer closes the review.
        newest = np.zeros(self._count, np.int64)
        np.maximum.at(newest, self.pixel[by_people], (2 * age + closes)[self.label[by_people]])
        return (newest % 2 == 1) & (self.answer(derived=False) != 0)


class PlaceVotes(PixelVotes):
    """The votes for the lit pixels of some `places`."""

    def __init__(self, labels: Labels, places: Places) -> None:
        labelled = np.flatnonzero(np.isin(places.frame_id, labels.frame_id))
        index, keys = _pixels_of(places[labelled])
        levels = np.frombuffer(b"".join(places.pixels[labelled]), np.uint8)
        echo = lit(levels)
        super().__init__(labels, keys[echo])
        self._place, self._places = labelled[index[echo]], len(places)

    def anywhere(self, pixels: Bools) -> Bools:
        """For each place, whether it has one of these `pixels`."""
        return np.bincount(self._place[pixels], minlength=self._places) > 0

    def overall(self, answer: Ints) -> Ints:
        """For each place, -1 if the `answer` of any pixel is rain, 1 if all are phantom, else 0."""
        phantom = self.anywhere(answer > 0) & ~self.anywhere(answer == 0)
        return np.where(self.anywhere(answer < 0), -1, phantom)

    def by_voter(self) -> tuple[Ints, Labels]:
        """Each voter's answer for each place: the index of the place, and the label that gives it.

        It is `n` if they call any pixel rain, else `unsure` if they are unsure of any, and else `y`
        if they have answered for all. The rows are in order of place and of voter's name.
        """
        place, voter = self._place[self.pixel], self.labels.voter[self.label]
        vote = self.labels.vote[self.label]
        order = np.lexsort((-self.label, vote, voter, place))
        starts = np.flatnonzero(np.diff([place[order], voter[order]], prepend=-2).any(axis=0))
        first, covered = order[starts], np.diff(starts, append=len(order))
        first = first[(vote[first] < 1) | (covered == np.bincount(self._place)[place[first]])]
        return place[first], self.labels[self.label[first]]


def place_votes(connection: Connection, places: Places) -> PlaceVotes:
    return PlaceVotes(read_labels(connection, frame_ids=places.frame_id).standing(), places)
