"""Augmentation: altered copies of labelled frames, which keep their answers.

A few days of labels show few kinds of weather. The copies add what those days may lack: drizzle,
small showers, rain on a night of birds, denser flocks, interference and map overlays.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from db.radar.cells import Centre
from db.radar.levels import HIDDEN, Levels, lit
from db.radar.neighbours import near
from db.radar.textures import CELL
from db.support.arrays import Bools, Ints

PHANTOM, RAIN = 1, -1

# Each row turns rain into another kind, which is lighter or has no weak rim, by giving the new
# grade for each grade from 0 up. Its last entry serves all higher grades.
_OTHER_RAIN = (
    (0, 1),
    (0, 1, 1, 1, 1, 1, 1, 2),
    (0, 1, 1, 1, 2, 3, 3, 4, 5),
    (0, 0, 1, 1, 1, 1, 2, 2, 3),
    (0, 0, 1, 1, 2, 3, 3, 4, 5),
    (0, 0, 2, 3, 4, 5),
    (0, 0, 2),
)


class Scene(NamedTuple):
    """A frame's graded `levels`, and for each pixel PHANTOM, RAIN or 0 for no answer."""

    levels: Levels
    answers: Ints


def augment(scene: Scene, other: Scene | None, centre: Centre, *, rng: Generator) -> Scene:
    """An altered copy of `scene`, with the echo of `other`, if given, laid over it."""
    hidden = scene.levels == HIDDEN
    levels, answers = _alter(scene, centre, rng)
    if other:
        levels, answers = _overlay(Scene(levels, answers), _alter(other, centre, rng))
    if centre and rng.random() < 0.15:
        levels, answers = _overlay(Scene(levels, answers), _spoke(levels.shape, centre, rng))
    if rng.random() < 0.25:
        hidden = hidden | _map_marks(levels.shape, rng)
    levels = levels | hidden * np.uint8(HIDDEN)
    return Scene(levels, answers * lit(levels))


def _alter(scene: Scene, centre: Centre, rng: Generator) -> Scene:
    """The scene with other rain or denser flocks, then mirrored or turned about the radar."""
    echo, answers = scene.levels * lit(scene.levels), scene.answers
    rain, phantom = answers == RAIN, answers == PHANTOM
    shift, scale = rng.integers(CELL, size=2), 1.0
    if np.count_nonzero(rain) > rng.uniform(0, 0.5) * np.count_nonzero(phantom):
        if rng.random() < 0.5:
            grades = _OTHER_RAIN[rng.integers(len(_OTHER_RAIN))]
            echo = np.take(np.array(grades, np.uint8), echo, mode="clip")
        if rng.random() < 0.5:
            scale, shift = rng.uniform(0.4, 1), rng.integers(-60, 61, 2)
            answers = np.minimum(answers, 0)
    elif rng.random() < 0.75:
        echo, answers = _thicken(Scene(echo, answers), rng)
    middle = np.array(centre or np.array(echo.shape) // 2)[::-1]
    turn = np.array([[1, 0], [0, 1]])[rng.permutation(2)] * rng.choice([-1, 1], 2) * scale
    move = np.column_stack([turn, middle - turn @ middle + shift])
    both = cv2.merge([echo, answers.view(np.uint8)])
    moved = cv2.split(cv2.warpAffine(both, move, echo.shape[::-1], flags=cv2.INTER_NEAREST))
    return Scene(moved[0].view(np.uint8), moved[1].view(np.int8))


def _thicken(scene: Scene, rng: Generator) -> Scene:
    """A denser flock, made by adding shifted copies of its weak echo or random pixels within it."""
    echo, answers = scene
    near_rain = near(answers == RAIN, 3)
    flock = (echo == 1) & ~near_rain
    if rng.random() < 0.5:
        added = flock.copy()
        for shift in rng.integers(-6, 7, (rng.integers(1, 5), 2)):
            added |= np.roll(flock, shift, (0, 1))
    else:
        side = 2 * int(rng.integers(4, 12)) + 1
        density = cv2.blur(cv2.blur(flock.astype(np.float32), (side, side)), (side, side))
        gain = min(rng.uniform(1, 4) / max(density.max(), 1e-6), 10)
        added = rng.random(echo.shape, np.float32) < (gain * density) ** rng.uniform(1, 2)
    added &= (echo == 0) & ~near_rain
    return Scene(echo + added, answers + (added & near(answers == PHANTOM, 2)))


def _overlay(one: Scene, other: Scene) -> Scene:
    """Both scenes in one. Phantom near the other's rain or unanswered echo loses its answer."""
    answers = np.zeros_like(one.answers)
    for own, laid_over in ((one, other), (other, one)):
        clear = ~near((laid_over.levels > 0) & (laid_over.answers != PHANTOM), 3)
        answers[(own.answers == PHANTOM) & clear] = PHANTOM
    for own, laid_over in ((one, other), (other, one)):
        # Rain with no stronger core, once inside a flock, could not be told from the flock.
        flock = cv2.blur((laid_over.answers == PHANTOM) * np.uint8(100), (41, 41)) > 4
        answers[(own.answers == RAIN) & (~flock | near(own.levels > 1, 6))] = RAIN
    return Scene(np.maximum(one.levels, other.levels), answers)


def _spoke(shape: tuple[int, ...], centre: tuple[int, int], rng: Generator) -> Scene:
    """A thin wedge along the beam, as a radio transmitter or the low sun draws."""
    edges = np.exp(1j * (rng.uniform(0, 2 * np.pi) + np.radians([0, rng.uniform(0.3, 2.5)])))
    start, end = rng.uniform(20, 150), rng.uniform(200, 300)
    corners = np.concatenate([start * edges, end * edges[::-1]]) + complex(*centre[::-1])
    wedge = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(wedge, np.column_stack([corners.real, corners.imag]).astype(np.int32), 1)
    shown, strong = rng.random((2, np.count_nonzero(wedge)))
    wedge[wedge > 0] = (shown < rng.uniform(0.6, 1.2)) * (1 + (strong < rng.uniform(-0.4, 0.5)))
    return Scene(wedge, (wedge > 0).astype(np.int8))


def _map_marks(shape: tuple[int, ...], rng: Generator) -> Bools:
    """Lines like roads and rings, and writing like town names."""
    marks, count = np.zeros(shape, np.uint8), rng.integers(10, 80)
    for start in rng.integers(0, shape[::-1], (count, 2)).tolist():
        end = (start + rng.integers(-200, 201, 2)).tolist()
        cv2.line(marks, start, end, 1, int(rng.choice([1, 1, 1, 2])))
        if rng.random() < 0.5:
            cv2.rectangle(marks, end, (end[0] + int(rng.integers(15, 60)), end[1] + 8), 1, -1)
    return marks > 0
