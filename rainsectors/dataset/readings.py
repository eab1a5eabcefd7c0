"""What each place of a series showed in each frame, and whether that was rain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection

from db.radar.cleaner import ARCH, strongest_phantom
from db.radar.levels import HIDDEN, Levels
from db.radar.places import Target
from db.store.candidates import ensure_candidates
from db.store.cleaning import workspace_rule
from db.store.labels import frame_answers
from db.store.masks import require_visible, usually_hidden
from db.store.models import current_model
from db.store.truth import Basis, load_candidates, may_be_phantom
from db.store.verdicts import covered
from db.support.arrays import Bools
from db.support.times import DAY
from db.support.workers import chunks
from db.workspace import Workspace
from rainsectors.dataset.outcomes import Readings, in_hours_after
from rainsectors.features.cache import FrameReader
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
    raw = _levels(workspace, connection, part, ~frames.composite, clean=False)
    for target, seen in zip(part.targets, raw.T, strict=False):
        if (seen == HIDDEN).all():
            require_visible(target, usually_hidden(connection, series))

    model = current_model(connection)
    by_candidates = model is not None and model.arch != ARCH
    phantom, unresolved = np.zeros(raw.shape, bool), may_be_phantom(raw, series, settings)
    if by_candidates and not part.view.source.clean:
        _ask_model(workspace, part, unresolved, relabel)
    else:
        phantom, judged = _by_cleaning(workspace, connection, part, raw)
        unresolved &= ~(phantom | judged[:, None])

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
    which: Bools,
    *,
    clean: bool,
    labels: bool = True,
) -> Levels:
    """(frames, places): each place's level in the frames `which`, and HIDDEN in the others."""
    view, reader = part.view, part.reader
    at_places, features = view.place_levels(which), view.measures(part.timeline, part.wanted)
    if clean != view.source.clean:
        source = replace(view.source, clean=clean)
        only = covered(view.mask.hidden.shape, view.places)
        reader = FrameReader(workspace, connection, source, reader.frames, only=only, labels=labels)
        features = []
    reader.measure([*features, at_places])
    levels = np.full((len(which), len(view.places)), HIDDEN, np.uint8)
    levels[which] = np.concatenate([*reader.measured(at_places)])
    return levels


def _by_cleaning(
    workspace: Workspace, connection: Connection, part: SeriesPart, raw: Levels
) -> tuple[Bools, Bools]:
    """Where cleaning leaves a place dry (frames, places), and which frames its model judges.

    Only the frames in which it could are cleaned.
    """
    series, frames, lit = part.view.series, part.timeline.frames, (raw > 0) & (raw != HIDDEN)
    rule = workspace_rule(workspace, series)
    days, day = np.unique(frames.time // DAY, return_inverse=True)
    judged = np.array([not rule.objection(DAY * one) for one in days.tolist()])[day]
    weak = (raw <= strongest_phantom(series, workspace.settings)) & (
        judged & (not series.filtered)
    )[:, None]
    by_model = (lit & weak).any(axis=1)
    by_labels = lit.any(axis=1) & np.isin(frames.id, list(frame_answers(connection, series)))
    if part.view.source.clean:
        cleaned = _levels(workspace, connection, part, by_model | by_labels, clean=True)
        return lit & (cleaned == 0), judged

    # The model's answers are cached apart, so that new labels redo only their own frames.
    cleaned = raw.copy()
    for which, labels in ((by_model, False), (by_labels, True)):
        if which.any():
            found = _levels(workspace, connection, part, which, clean=True, labels=labels)
            cleaned[which] = found[which]
    return lit & (cleaned == 0), judged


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
