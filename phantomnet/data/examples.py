"""Examples for the pixel network: answered pixels, each with the features of its cell."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from db.radar.cells import Centre, describe
from db.radar.levels import Levels
from db.radar.twins import comparable
from db.store.columns import Columns
from db.store.grids import pack, unpack
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.workers import chunks, parallel_map
from phantomnet.data.augmentation import PHANTOM, RAIN, Scene, augment
from phantomnet.data.frames import LabelledFrame
from phantomnet.model.baselines import rule_features

# An answer from a person counts as much as this many from a rule.
PEOPLE_WEIGHT = 3
# Neighbouring pixels and frames are near copies, so only some of each class are taken.
PER_FRAME, PER_DAY = 200, 2000
# A frame with more pixels of a class than this is drawn no more often for them.
LARGE_ECHO = 3000

_FRAMES_PER_JOB = 50

Advance = Callable[[int], None]
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False)
class Examples(Columns):
    """`features` is (n, FEATURES) in 255ths. `frames` is (n, 2): the indices of the frames that an
    example was made of, the same twice unless one was laid over another.
    """

    features: Levels
    kind: Ints
    level: Ints
    phantom: Bools
    weight: Floats
    frames: Ints


class TrainingSet(NamedTuple):
    """Labelled `frames`, and the `examples` that were drawn from them before any augmentation.

    `rules` has the `rule_features` of each example. For each frame, `answers` is its packed grid of
    answers, `pixels` counts its phantom and its rain, and `by_people` says if a person answered.
    """

    frames: Sequence[LabelledFrame]
    examples: Examples
    rules: Floats
    answers: Sequence[bytes]
    pixels: Ints
    by_people: Bools

    @property
    def sites(self) -> Array:
        return np.array([frame.series.site for frame in self.frames], object)

    @property
    def times(self) -> Ints:
        return np.array([frame.time for frame in self.frames])


def read_training_set(
    frames: Sequence[LabelledFrame], *, seed: int, advance: Advance
) -> TrainingSet:
    """Draw examples from `frames`, of which there must be at least one."""
    in_range = {series: comparable(series.picture) for series in {one.series for one in frames}}
    on_day = Counter(frame.site_day for frame in frames)

    def read(index: int) -> tuple[Examples, Floats, bytes, list[int], bool]:
        frame, rng = frames[index], np.random.default_rng([seed, index])
        scene, by_label, by_people = frame.scene(in_range[frame.series])
        share = max(PER_DAY // on_day[frame.site_day], PER_FRAME // 10)
        wanted = _draw(scene.answers * by_label, rng, lambda count: min(count, PER_FRAME))
        if frame.twin:
            wanted |= _draw(scene.answers, rng, lambda count: min(_damped(count), share))
        examples = _examples(scene, frame.centre, wanted, (index, index))
        weight = np.where(by_people[wanted], np.float32(PEOPLE_WEIGHT), np.float32(1))
        pixels = [int(np.count_nonzero(scene.answers == side)) for side in (PHANTOM, RAIN)]
        level = unpack(frame.grid, wanted.shape)[wanted]
        return (
            replace(examples, weight=weight, level=level),
            rule_features(scene.levels, np.flatnonzero(wanted)),
            pack(scene.answers.view(np.uint8)),
            pixels,
            bool(by_people.any()),
        )

    examples, rules, answers, pixels, by_people = zip(
        *_map(read, len(frames), advance), strict=True
    )
    joined = Examples.joined(*examples), np.concatenate(rules)
    return TrainingSet(frames, *joined, answers, np.array(pixels), np.array(by_people))


def augmented(data: TrainingSet, copies: int, *, seed: int, advance: Advance) -> Examples:
    """Examples from so many augmented frames, drawn for their phantom and their rain in turn."""
    frames = data.frames
    on_day = Counter(frame.site_day for frame in frames)
    chances = np.sqrt(np.minimum(data.pixels, LARGE_ECHO)).T
    chances *= np.where(data.by_people, PEOPLE_WEIGHT, 1) / [on_day[f.site_day] for f in frames]
    chances[chances.sum(1) == 0] = chances.sum(0)  # All answers may be of one class.
    chances /= chances.sum(1, keepdims=True)

    def scene(index: int) -> Scene:
        answers = unpack(data.answers[index], frames[index].series.picture.shape)
        return Scene(frames[index].grades(), answers.view(np.int8))

    def make(number: int) -> Examples:
        rng, for_rain = np.random.default_rng([seed, number, 1]), number % 2
        first, second = (rng.choice(len(frames), p=chances[side]) for side in (for_rain, 0))
        alike = frames[first].series.kind == frames[second].series.kind
        laid_over = for_rain and alike and rng.random() < 0.5
        centre = frames[first].centre
        altered = augment(scene(first), scene(second) if laid_over else None, centre, rng=rng)
        wanted = _draw(altered.answers, rng, _damped)
        # A picture may have no single radar, and then nothing is known of the beam.
        centre = centre if rng.random() > 0.05 else None
        return _examples(altered, centre, wanted, (first, second if laid_over else first))

    return Examples.joined(*_map(make, copies, advance))


def unanswered_cells(data: TrainingSet, most: int, rng: Generator) -> Levels:
    """The features, in 255ths, of up to `most` cells of its frames with unanswered echo."""
    found = []
    for frame, answers in zip(data.frames, data.answers, strict=True):
        grades = frame.grades()
        features = describe(grades, frame.centre, unpack(answers, grades.shape) == 0).features
        found.append(rng.permutation(features)[: most // len(data.frames)])
    return np.rint(255 * np.concatenate(found)).astype(np.uint8)


def _damped(count: int) -> int:
    """How many to take of so many pixels, so that a large echo does not swamp the small ones."""
    return min(count, int(3 * count**0.5), PER_FRAME)


def _draw(answers: Ints, rng: Generator, how_many: Callable[[int], int]) -> Bools:
    drawn = np.zeros(answers.shape, bool)
    for side in (PHANTOM, RAIN):
        pixels = np.flatnonzero(answers == side)
        drawn.flat[rng.choice(pixels, how_many(len(pixels)), replace=False)] = True
    return drawn


def _examples(scene: Scene, centre: Centre, wanted: Bools, frames: tuple[int, int]) -> Examples:
    cells = describe(scene.levels, centre, wanted)
    return Examples(
        features=np.rint(255 * cells.features[cells.cell]).astype(np.uint8),
        kind=cells.kind.astype(np.uint8),
        level=scene.levels.take(cells.pixel),
        phantom=scene.answers.take(cells.pixel) == PHANTOM,
        weight=np.ones(len(cells.pixel), np.float32),
        frames=np.tile(np.array(frames, np.int32), (len(cells.pixel), 1)),
    )


def _map(work: Callable[[int], Result], count: int, advance: Advance) -> list[Result]:
    results: list[Result] = []
    jobs = chunks(range(count), _FRAMES_PER_JOB)
    for some in parallel_map(lambda job: [work(index) for index in job], jobs):
        results += some
        advance(len(some))
    return results
