"""What each place of a series showed in each frame, and whether that was rain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection

from db.radar.cleaner import ARCH
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Target
from db.store.candidates import ensure_candidates
from db.store.cleaning import CleaningRule, workspace_rule
from db.store.labels import frame_answers
from db.store.masks import require_visible, usually_hidden
from db.store.models import current_model
from db.store.truth import Basis, load_candidates, may_be_phantom
from db.store.verdicts import covered, objections
from db.support.arrays import Bools
from db.support.workers import chunks
from db.workspace import Workspace
from rainsectors.dataset.outcomes import Readings, in_hours_after
from rainsectors.features.cache import FrameReader, Measure, digest
from rainsectors.features.views import View
from rainsectors.features.windows import Timeline

Relabel = Callable[[Workspace], object] | None


@dataclass(frozen=True)
class SeriesPart:
    """What one series gives to a dataset. The `view` has its `targets`, then its borrowed places.

    `wanted` (issue times, places) says which windows each place offers.
    """

    targets: Sequence[Target]
    view: View
    timeline: Timeline
    reader: FrameReader
    wanted: Bools


def read_places(
    workspace: Workspace, connection: Connection, part: SeriesPart, relabel: Relabel
) -> list[Readings]:
    """One for each place. The same passes over the frames measure what the view asks for.

    Labels and cleaned frames say what is phantom. Under a phantom model that judges only
    candidates, its verdicts go first, and for raw inputs they alone count.
    """
    series, frames, settings = part.view.series, part.timeline.frames, workspace.settings
    model, rule = current_model(connection), workspace_rule(workspace, series)
    by_candidates = model is not None and model.arch != ARCH
    judged = ~objections(rule.model, series, frames.time).astype(bool)
    at_places = part.view.place_levels(~frames.composite)
    by_model = None
    if judged.any() and not (by_candidates or part.view.source.clean):
        by_model = _model_levels(rule, part, judged & at_places.wanted)
    raw = _levels(workspace, connection, part, at_places, clean=False, also=by_model)
    for target, seen in zip(part.targets, raw.T, strict=False):
        if (seen == HIDDEN).all():
            require_visible(target, usually_hidden(connection, series))

    phantom, unresolved = np.zeros(raw.shape, bool), may_be_phantom(raw, series, settings)
    if by_candidates and not part.view.source.clean:
        _ask_model(workspace, part, unresolved, relabel)
    else:
        lit, weak = (raw > 0) & (raw != HIDDEN), judged & _is_weak(raw, rule).any(axis=1)
        phantom = lit & (_cleaned(workspace, connection, part, raw, weak, by_model) == 0)
        unresolved &= ~(phantom | judged[:, None] | series.filtered)

    found = []
    with workspace.read() as later:
        for number, place in enumerate(part.view.places):
            truth = load_candidates(later, settings, series=series, place=place)
            truth = truth[truth.labelled | (by_candidates & (truth.basis == Basis.MODEL))]
            settled = np.isin(frames.id, truth.frame_id)
            level, said = raw[:, number], np.isin(frames.id, truth.frame_id[truth.phantom])
            columns = (
                frames.time,
                level,
                np.where(settled, said, phantom[:, number]) & (level > 0),
                unresolved[:, number] & ~settled,
            )
            found.append(Readings(*(column[level != HIDDEN] for column in columns)))
    return found


def _levels(
    workspace: Workspace,
    connection: Connection,
    part: SeriesPart,
    at_places: Measure,
    *,
    clean: bool,
    also: Measure | None = None,
) -> Levels:
    """(frames, places): the levels that `at_places` measures, and HIDDEN in the other frames."""
    view, reader = part.view, part.reader
    others = [*view.measures(part.timeline, part.wanted), *filter(None, [also])]
    if clean != view.source.clean:
        source, only = replace(view.source, clean=clean), _pixels(view)
        reader, others = FrameReader(workspace, connection, source, reader.frames, only=only), []
    reader.measure([*others, at_places])
    levels = np.full((len(reader.frames), len(view.places)), HIDDEN, np.uint8)
    levels[at_places.wanted] = np.concatenate([*reader.measured(at_places)])
    return levels


def _model_levels(rule: CleaningRule, part: SeriesPart, judged: Bools) -> Measure:
    """Of raw frames, each place's level once the model alone has cleaned it."""
    at_places, only = part.view.place_levels(judged), _pixels(part.view)
    time = int(part.timeline.frames.time[judged.argmax()])

    def compute(levels: Levels) -> Levels:
        raw = at_places.compute(levels)
        if not _is_weak(raw, rule).any():
            return raw
        return at_places.compute(rule.clean(levels, time, only=only).levels)

    return replace(at_places, key=digest(at_places.key, rule.key(time)), compute=compute)


def _cleaned(
    workspace: Workspace,
    connection: Connection,
    part: SeriesPart,
    raw: Levels,
    weak: Bools,
    by_model: Measure | None,
) -> Levels:
    """(frames, places): 0 where cleaning leaves a place dry. Only frames where it could are read.

    `weak` are the frames in which the model may remove a place's echo. What is measured `by_model`
    is cached apart, so that new labels redo only their own frames.
    """
    series, frames, cleaned = part.view.series, part.timeline.frames, raw.copy()
    lit = ((raw > 0) & (raw != HIDDEN)).any(axis=1)
    which = lit & np.isin(frames.id, list(frame_answers(connection, series)))
    if by_model:
        cleaned[by_model.wanted] = np.concatenate([*part.reader.measured(by_model)])
    else:
        which |= weak
    if which.any():
        found = _levels(workspace, connection, part, part.view.place_levels(which), clean=True)
        cleaned[which] = found[which]
    return cleaned


def _is_weak(levels: Levels, rule: CleaningRule) -> Bools:
    """The echo that the model may remove."""
    return (levels > 0) & (levels <= rule.strongest)


def _pixels(view: View) -> Bools:
    return covered(view.mask.hidden.shape, view.places)


def _ask_model(workspace: Workspace, part: SeriesPart, doubtful: Bools, relabel: Relabel) -> None:
    """Make candidates of the doubtful echo at borrowed places, and have `relabel` judge them."""
    timeline, asked = part.timeline, []
    for number, place in list(enumerate(part.view.places))[len(part.targets) :]:
        counts = in_hours_after(timeline.frames.time, timeline.issued[part.wanted[:, number]])
        asked += [(id_, place) for id_ in timeline.frames.id[doubtful[:, number] & counts].tolist()]
    for some in chunks(sorted(asked), 2000):
        with workspace.write(derived=True) as connection:
            ensure_candidates(connection, part.view.series, some)
    if asked and relabel:
        relabel(workspace)
