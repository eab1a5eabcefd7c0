"""Cleaning frames that are given as arrays, with no workspace."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from db.radar.cleaner import (
    BUILT_IN,
    STRONGEST_GRADE,
    Cleaner,
    called_phantom,
    load_cleaner,
    only_for_candidates,
)
from db.radar.levels import HIDDEN, Levels
from db.support.arrays import Ints
from db.support.errors import UserError
from db.support.workers import chunks, parallel_map

if TYPE_CHECKING:
    from phantomnet.model.classifier import Model

# Canada's pictures, with and without their legend, and the radar's pixel in them.
CANADIAN_SHAPES, CANADIAN_CENTRE = ((480, 580), (480, 480)), (239, 240)
FRAMES_PER_JOB = 128


def clean(
    levels: ArrayLike,
    model: "Model | str | Path | None" = None,
    *,
    centre: tuple[int, int] | None = None,
    max_phantom_level: int = STRONGEST_GRADE,
) -> Levels:
    """A copy of (N, rows, cols) levels, or of one frame, with phantom pixels set to 0.

    0 is dry, 255 is hidden, and the levels between are those of Canada's rain scale, on 1 km
    pixels. Arrays carry no date, so it is for you to keep snow and winter away from a model that
    was not shown them. `model` is a file or a loaded model, by default the built-in one. `centre`
    is the radar's row and column, which is known for Canada's pictures.
    """
    cleaned, cleaner = _as_levels(levels), _cleaner(model)
    frames = cleaned if cleaned.ndim == 3 else cleaned[None]
    if centre is None and frames.shape[1:] in CANADIAN_SHAPES:
        centre = CANADIAN_CENTRE
    radar = (int(centre[0]), int(centre[1])) if centre is not None else None

    def phantom_pixels(frame: Levels) -> Ints:
        judged, percent = cleaner.judge(frame, radar)
        level, probability = frame.take(judged), percent / 100
        return judged[called_phantom(probability, level, cleaner.threshold, max_phantom_level)]

    jobs = chunks(range(len(frames)), FRAMES_PER_JOB)
    found = parallel_map(lambda job: [(at, phantom_pixels(frames[at])) for at in job], jobs)
    for some in found:
        for index, pixels in some:
            frames[index].put(pixels, 0)
    return cleaned


def _as_levels(given: ArrayLike) -> Levels:
    levels = np.asarray(given)
    if levels.ndim not in (2, 3):
        raise UserError(f"The levels must be (N, rows, cols) or (rows, cols), not {levels.shape}.")
    if levels.size and not (levels.dtype.kind in "iu" and 0 <= levels.min() <= levels.max() < 256):
        raise UserError(
            f"The levels must be whole numbers from 0 (dry) to {HIDDEN} (hidden), not rates or "
            f"colours. These are {levels.dtype}, from {levels.min()} to {levels.max()}."
        )
    return np.array(levels, np.uint8, order="C")


def _cleaner(model: "Model | str | Path | None") -> Cleaner:
    if model is None or isinstance(model, str | Path):
        return load_cleaner(model or BUILT_IN)
    if not model.cleaner:
        raise only_for_candidates(model.design.arch)
    return model.cleaner
