"""Where a workspace stands, and what to do next."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from sqlalchemy import Connection

from curate.workspace.advice import Step, judging_step, main_steps, repair_step, review_step
from db.radar.series import Series
from db.store.candidate_view import Basis, Candidates, load_candidates
from db.store.frames import Coverage, coverage, damaged_files
from db.store.models import current_model_id
from db.store.series import all_series, matching_series
from db.store.targets import site_targets
from db.support.times import MINUTE, iso
from db.workspace import Workspace

GAPS_LISTED = 20


@dataclass(frozen=True)
class Counts:
    """`labelled` candidates were answered by people or by a derived label. `disputed` ones were
    sent to review, and have no majority yet.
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
    gaps: list[dict[str, str | int]] = field(repr=False)
    long_gaps: list[dict[str, str]]


@dataclass(frozen=True)
class Status(Counts):
    """The totals of all `series`. `next_steps` has the text of `next_step` and of any others."""

    series: list[SeriesStatus] = field(repr=False)
    model: int | None
    next_step: Step
    next_steps: list[str] = field(repr=False)


def workspace_status(
    workspace: Workspace, *, series: str | None = None, site: str | None = None
) -> Status:
    """Coverage, health and queue of every series, or of those named."""
    with workspace.read() as connection:
        named = series or site
        chosen = matching_series(connection, series, site=site) if named else all_series(connection)
        found = load_candidates(connection, workspace.settings, series=chosen)
        coverages = {one: coverage(connection, one) for one in chosen}
        each = [
            _series_status(connection, one, times, found[found.series_id == one.id])
            for one, times in coverages.items()
        ]
        totals = Counter({"damaged": 0 if named else len(damaged_files(connection, None))})
        model = current_model_id(connection)
        steps = list(main_steps(workspace, connection, chosen))
        repairs = (repair_step(workspace, connection, *pair) for pair in coverages.items())
        steps += islice(filter(None, repairs), 1)
    for one in each:
        totals.update({name: getattr(one, name) for name in Counts.__annotations__})
    counts = {name: totals[name] for name in Counts.__annotations__}
    if totals["unresolved"] and not workspace.read_only:
        steps.append(judging_step(workspace))
    if totals["disputed"] and not workspace.read_only:
        steps.append(review_step(workspace))
    texts = [str(step) for step in steps]
    return Status(**counts, series=each, model=model, next_step=steps[0], next_steps=texts)


def _series_status(
    connection: Connection, series: Series, times: Coverage, candidates: Candidates
) -> SeriesStatus:
    _, starts, lengths = np.unique(
        np.searchsorted(times.known, times.missing), return_index=True, return_counts=True
    )
    longest = np.argsort(-lengths, kind="stable")[:GAPS_LISTED]
    return SeriesStatus(
        frames=len(times.good),
        damaged=len(times.damaged),
        missing=len(times.missing),
        candidates=len(candidates),
        labelled=int(candidates.labelled.sum()),
        unresolved=int((candidates.basis == Basis.UNRESOLVED).sum()),
        disputed=int((candidates.disputed & (candidates.basis != Basis.PEOPLE)).sum()),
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
