"""The frames that the pixel network learns from, with what labels and twins say of their pixels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sqlalchemy import Connection

from db.radar.cells import Centre, lit
from db.radar.cleaner import graded
from db.radar.levels import Levels
from db.radar.series import Series
from db.radar.twins import count_around, twin_answers
from db.store.frames import Frames, good_frames
from db.store.grids import read_packed, unpack
from db.store.labels import RULE, FrameAnswers, frame_answers
from db.store.series import all_series
from db.store.twins import paired_frames, twin_of
from db.support.arrays import Bools, Ints
from db.support.times import DAY
from phantomnet.data.augmentation import PHANTOM, RAIN, Scene, near
from phantomnet.data.points import Selection

MAX_LABELLED_FRAMES = 10_000
MAX_TWIN_FRAMES = 600
FLOCK_REACH = 30


@dataclass(frozen=True)
class LabelledFrame:
    """A frame with labels, or a twin, or both. `grid` and `twin` are packed."""

    id: int
    series: Series
    time: int
    grid: bytes
    labels: FrameAnswers | None
    twin: bytes | None

    @property
    def centre(self) -> Centre:
        return self.series.picture.centre

    @property
    def site_day(self) -> tuple[str, int]:
        return self.series.site, self.time // DAY

    def grades(self) -> Levels:
        return graded(unpack(self.grid, self.series.picture.shape), self.series)

    def scene(self, in_range: Bools) -> tuple[Scene, Bools, Bools]:
        """Its answers, where they come from a label, and where from a person's.

        The twin answers for the other pixels that are `in_range`.
        """
        picture, grades = self.series.picture, self.grades()
        by_label = by_people = np.zeros(picture.shape, np.int8)
        if self.labels:
            by_label = self.labels.paint(picture.shape) * lit(grades)
            by_people = self.labels.paint(picture.shape, derived=False) * lit(grades)
        answers = by_label
        if self.twin:
            filtered = unpack(self.twin, picture.shape)
            by_twin = twin_lessons(grades, filtered, km_per_pixel=picture.km_per_pixel)
            answers = by_label + by_twin * (in_range & (by_label == 0))
        return Scene(grades, answers), by_label != 0, by_people != 0


def twin_lessons(grades: Levels, filtered: Levels, *, km_per_pixel: float) -> Ints:
    """PHANTOM, RAIN or 0 for each pixel: `twin_answers`, changed in three ways for learning.

    Rain takes in its fringe, or nothing would teach that a shower's ragged edge is rain. Weak
    echo deep inside a flock is not rain although the twin keeps it, as it does the densest flocks.
    And a solid patch with a stronger core is not phantom although the twin lacks it: it may be
    smoke, but it looks like a shower, and learning it would erase showers.
    """
    found = twin_answers(grades, filtered, km_per_pixel=km_per_pixel)
    if found is None:
        return np.zeros(grades.shape, np.int8)
    phantom, rain = found
    flock = count_around(phantom, FLOCK_REACH) > 2 * count_around(rain, FLOCK_REACH) + FLOCK_REACH
    cored = count_around(rain & (grades > 1), 7) >= 8
    rain = lit(grades) & near(lit(filtered), 1) & near(rain, 4) & (cored | ~flock)
    solid, core = (
        count_around(lit(grades), 3) >= 45,
        count_around(lit(grades) & (grades > 1), 1) == 9,
    )
    phantom &= ~(near(solid, 3) & near(core, 12))
    return phantom * np.int8(PHANTOM) + rain * np.int8(RAIN)


def labelled_frames(
    connection: Connection, selection: Selection, *, twins: bool, rng: Generator
) -> list[LabelledFrame]:
    """The frames to learn from, in order of series and time.

    Past a limit, people's answers go first, and each site and day gives its frames in turn.
    """
    offers = [
        offer
        for series in selection.resolve(connection)
        for offer in _offers(connection, series, *selection.period, twins=twins)
    ]
    turns, taken = {}, Counter[tuple[str, int]]()
    for index in rng.permutation(len(offers)).tolist():
        day = offers[index].series.site, offers[index].time // DAY
        turns[index], taken[day] = taken[day], taken[day] + 1
    in_turn = sorted(turns, key=turns.__getitem__)
    twinned = [index for index in in_turn if offers[index].twin_id][:MAX_TWIN_FRAMES]
    labelled = [index for index in in_turn if offers[index].labels]
    labelled.sort(key=lambda index: not offers[index].by_people)
    chosen = sorted({*twinned, *labelled[:MAX_LABELLED_FRAMES]})

    grids = read_packed(connection, [offers[index].frame_id for index in chosen])
    twin_grids = read_packed(connection, [offers[index].twin_id for index in twinned])
    twin = dict(zip(twinned, twin_grids, strict=True))
    return [
        LabelledFrame(offer.frame_id, offer.series, offer.time, grid, offer.labels, twin.get(index))
        for index, grid in zip(chosen, grids, strict=True)
        for offer in [offers[index]]
    ]


class _Offer(NamedTuple):
    """A frame that could be learnt from. `twin_id` is 0 if it has no twin."""

    series: Series
    frame_id: int
    time: int
    labels: FrameAnswers | None
    twin_id: int

    @property
    def by_people(self) -> bool:
        return bool(self.labels and (self.labels.marks[:, 0] != RULE).any())


def _offers(
    connection: Connection, series: Series, start: int | None, end: int | None, *, twins: bool
) -> Iterator[_Offer]:
    # The regions that the queue picked at random are kept back, as its estimates rest on them.
    labels, twin_ids = frame_answers(connection, series, start, end, sampled=False), {}
    if twins:
        ours, theirs = twin_pairs(connection, series, start, end)
        twin_ids = dict(zip(ours.id.tolist(), theirs.id.tolist(), strict=True))
    frames = good_frames(connection, series, start=start, end=end)
    for frame_id, time in zip(frames.id.tolist(), frames.time.tolist(), strict=True):
        if frame_id in labels or frame_id in twin_ids:
            yield _Offer(series, frame_id, time, labels.get(frame_id), twin_ids.get(frame_id, 0))


def twin_pairs(
    connection: Connection, series: Series, start: int | None, end: int | None
) -> tuple[Frames, Frames]:
    """The period's frames that have a filtered twin, and those twins. Composites are left out."""
    twin = twin_of(series, all_series(connection))
    ours, theirs = paired_frames(connection, series, twin or series)
    wanted = ~ours.composite & ~theirs.composite & (twin is not None)
    wanted &= (ours.time >= (start or -np.inf)) & (ours.time <= (end or np.inf))
    return ours[wanted], theirs[wanted]
