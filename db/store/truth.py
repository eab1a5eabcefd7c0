"""The one rule that says whether a candidate is rain or phantom."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Select, case, func, select

from db import schema
from db.radar.levels import Levels
from db.radar.series import Series
from db.settings import Settings
from db.store.labels import latest_labels

RAIN, PHANTOM = "rain", "phantom"


def may_be_phantom(levels: Levels, series: Series, settings: Settings) -> NDArray[np.bool_]:
    """The echo that `truth_query` leaves unresolved while it has no label or verdict."""
    return (levels > 0) & (levels <= settings.max_phantom_level) & (not series.filtered)


def truth_query(settings: Settings) -> Select[Any]:
    """One row for each candidate with echo. Narrow it with `.where` or use it as a subquery.

    Columns: `id`, `frame_id`, `series_id`, `time`, `composite`, `row`, `col`, `size`, `level`, and

    - `truth`: `rain`, `phantom`, or NULL while unresolved.
    - `basis`: the first that settles it of `people` (the majority of their latest y and n),
      `derived`, `filtered`, `strong` and `model`; else NULL.
    - `answers`: how many people have a standing answer, `unsure` included.
    - `disputed`: they disagree, one is unsure, or a label was given for an echo since changed.
    - `probability`: the current model's verdict, or NULL.
    """
    candidates, frames, series = schema.candidates, schema.frames, schema.series
    verdicts, models = schema.verdicts, schema.models
    latest = latest_labels().subquery("latest")
    labelled = candidates.alias("labelled")

    def votes(answer: str) -> ColumnElement[int]:
        return func.count().filter(~latest.c.derived, latest.c.answer == answer)

    tally = (
        select(
            latest.c.candidate_id,
            votes("y").label("y"),
            votes("n").label("n"),
            votes("unsure").label("unsure"),
            func.max(latest.c.answer).filter(latest.c.derived).label("derived"),
            func.count().filter(latest.c.pixels != labelled.c.pixels).label("changed"),
            func.count()
            .filter(~latest.c.derived, latest.c.pixels != labelled.c.pixels)
            .label("people_changed"),
        )
        .join(labelled, labelled.c.id == latest.c.candidate_id)
        .group_by(latest.c.candidate_id)
        .subquery("tally")
    )
    model_id = select(models.c.id).where(models.c.current).scalar_subquery()
    threshold = select(models.c.threshold).where(models.c.current).scalar_subquery()
    rules = [
        (tally.c.y > tally.c.n, "people", PHANTOM),
        (tally.c.n > tally.c.y, "people", RAIN),
        (tally.c.derived == "y", "derived", PHANTOM),
        (tally.c.derived == "n", "derived", RAIN),
        (series.c.filtered, "filtered", RAIN),
        (candidates.c.level > settings.max_phantom_level, "strong", RAIN),
        (verdicts.c.probability >= threshold, "model", PHANTOM),
        (verdicts.c.probability < threshold, "model", RAIN),
    ]
    answers = tally.c.y + tally.c.n + tally.c.unsure
    # Once a person has answered, a derived label's older echo no longer calls for review.
    changed = case((answers > 0, tally.c.people_changed), else_=tally.c.changed)
    disputed = (tally.c.y * tally.c.n + tally.c.unsure + changed) > 0
    return (
        select(
            candidates.c.id,
            candidates.c.frame_id,
            frames.c.series_id,
            frames.c.time,
            frames.c.composite,
            candidates.c.row,
            candidates.c.col,
            candidates.c.size,
            candidates.c.level,
            case(*((when, truth) for when, _, truth in rules)).label("truth"),
            case(*((when, basis) for when, basis, _ in rules)).label("basis"),
            func.coalesce(answers, 0).label("answers"),
            func.coalesce(disputed, False).label("disputed"),
            verdicts.c.probability,
        )
        .join_from(candidates, frames)
        .join(series)
        .outerjoin(tally, tally.c.candidate_id == candidates.c.id)
        .outerjoin(
            verdicts,
            (verdicts.c.candidate_id == candidates.c.id) & (verdicts.c.model_id == model_id),
        )
        .where(candidates.c.level > 0)
    )
