"""Where a workspace stands, and what to do next."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from db.radar.series import Series
from db.store.frames import coverage, damaged_files
from db.store.models import current_model_id
from db.store.series import all_series, matching_series
from db.store.targets import site_targets
from db.store.truth import Basis, Candidates, load_candidates
from db.support.times import MINUTE, iso
from db.workspace import Workspace

GAPS_LISTED = 20


@dataclass(frozen=True)
class Counts:
    """`labelled` candidates have their truth from people or a derived label. `disputed` ones were
    sent to review and have no majority of people yet.
    """

    frames: int
    damaged: int
    missing: int
    candidates: int
    labelled: int
    unresolved: int
    disputed: int


@dataclass(frozen=True)
class SeriesStatus(Counts):
    """`gaps` are the longest runs of missing frames; `long_gaps` are not counted as missing."""

    name: str
    first: str | None
    last: str | None
    cadence_minutes: list[int]
    targets: list[str]
    gaps: list[dict[str, str | int]]
    long_gaps: list[dict[str, str]]


@dataclass(frozen=True)
class Status(Counts):
    series: list[SeriesStatus]
    model: int | None
    next_steps: list[str]


def workspace_status(
    workspace: Workspace, *, series: str | None = None, site: str | None = None
) -> Status:
    """Coverage, health and queue of every series, or of those named."""
    with workspace.read() as connection:
        named = series or site
        chosen = matching_series(connection, series, site=site) if named else all_series(connection)
        found = load_candidates(connection, workspace.settings, series=chosen)
        each = [
            _series_status(connection, one, _queue(found[found.series_id == one.id]))
            for one in chosen
        ]
        totals = Counter({"damaged": 0 if named else len(damaged_files(connection, None))})
        model = current_model_id(connection)
    for one in each:
        totals.update({name: getattr(one, name) for name in Counts.__annotations__})
    counts = {name: totals[name] for name in Counts.__annotations__}
    return Status(**counts, series=each, model=model, next_steps=_next_steps(each, model))


def _queue(found: Candidates) -> tuple[int, ...]:
    disputed = found.disputed & (found.basis != Basis.PEOPLE)
    kinds = found.labelled, found.basis == Basis.UNRESOLVED, disputed
    return len(found), *(int(kind.sum()) for kind in kinds)


def _series_status(connection: Connection, series: Series, queue: tuple[int, ...]) -> SeriesStatus:
    times = coverage(connection, series)
    candidates, labelled, unresolved, disputed = queue
    _, starts, lengths = np.unique(
        np.searchsorted(times.known, times.missing), return_index=True, return_counts=True
    )
    longest = np.argsort(-lengths, kind="stable")[:GAPS_LISTED]
    return SeriesStatus(
        frames=len(times.good),
        damaged=len(times.damaged),
        missing=len(times.missing),
        candidates=candidates,
        labelled=labelled,
        unresolved=unresolved,
        disputed=disputed,
        name=series.name,
        first=iso(times.good[0]) if len(times.good) else None,
        last=iso(times.good[-1]) if len(times.good) else None,
        cadence_minutes=(np.unique(times.cadence) // MINUTE).tolist(),
        targets=[target.name for target in site_targets(connection, series.site)],
        gaps=[
            {"from": iso(times.missing[at]), "to": iso(times.missing[at + n - 1]), "frames": int(n)}
            for at, n in zip(starts[longest], lengths[longest], strict=True)
        ],
        long_gaps=[{"after": iso(start), "before": iso(end)} for start, end in times.long_gaps],
    )


def _next_steps(each: list[SeriesStatus], model: int | None) -> list[str]:
    if not any(one.frames for one in each):
        return ["Bring in frames with `curate import FOLDER` or `curate download`."]
    steps = []
    if any(one.damaged or one.missing for one in each):
        steps.append("See what is damaged or missing with `curate repair --dry-run`.")
    if not any(one.targets for one in each):
        steps.append("Name the place to forecast for: `curate target add NAME --pixel ROW,COL`.")
    elif not any(one.unresolved for one in each):
        steps.append("Build the training set: `curate build-dataset OUT`.")
    elif model:
        steps.append("Settle the unresolved candidates: `phantomnet relabel`.")
    elif any(one.labelled for one in each):
        steps.append("Label more in `curate serve`, or run `phantomnet train` and `relabel`.")
    else:
        steps.append("Label candidates in `curate serve`, or derive labels: `curate autolabel`.")
    if any(one.disputed for one in each):
        steps.append("Look at the disputed labels on /review of `curate serve`.")
    return steps
