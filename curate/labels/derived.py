"""Deriving labels from a filtered twin: echo in CAPPI that same-time DPQPE lacks is phantom."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.radar.twins import NEAREST_KM, twin_answers
from db.store.candidates import Scope, candidate_places
from db.store.frames import good_frames
from db.store.grids import read_packed, unpack
from db.store.labels import Answer, Label, StoredLabel, add_labels, read_labels
from db.store.labels.history import AUTOLABEL, new_batch, read_batches
from db.store.masks import current_mask
from db.store.series import all_series, matching_series
from db.store.suspects import find_suspects, left_out_times
from db.store.twins import paired_frames, twin_of
from db.support.arrays import Bools
from db.support.errors import UserError, argument, listed
from db.support.progress import progress
from db.support.times import DAY, When, period_seconds
from db.support.workers import chunks, parallel_map
from db.workspace import Workspace

# Further out, the beam is so high and wide that rain breaks up into specks and looks like birds.
# Labels from there would mislead a model.
FURTHEST_DRAWN_KM = 150

# The weak pixels to label for each site and class in a day, and at most in one frame. They are at
# most PIXEL_SHARE of those that the twin is sure of. STRONG_SHARE as many strong ones are added.
PER_DAY = 480
PER_FRAME = 160
PIXEL_SHARE = 0.02
STRONG_SHARE = 0.25

_PAIRS_PER_JOB = 64
_LABELS_PER_COMMIT = 10_000


@dataclass(frozen=True)
class Autolabelling:
    """`phantom` and `rain` are the labels added. `withdrawn` earlier ones no longer hold.

    `pairs` of frames were compared. `left_out` counts the other frames, by reason.
    """

    series: list[str]
    pairs: int
    phantom: int
    rain: int
    withdrawn: int
    left_out: dict[str, int]


def autolabel(
    workspace: Workspace,
    *,
    series: str | Sequence[str] = (),
    start: When | None = None,
    end: When | None = None,
    per_day: int = PER_DAY,
) -> Autolabelling:
    """Add derived labels to each unfiltered frame that has a filtered twin.

    Its candidates are labelled, and so is a sample of its pixels within 150 km: for each site, day
    and class, up to about `per_day` weak ones and a quarter as many stronger ones. `series` holds
    sites, products or series. A second run adds nothing, and people's answers always rank higher.
    """
    if per_day < 0:
        raise UserError(f"{argument('per_day')} cannot be negative ({per_day}).")
    period = period_seconds(start, end)
    wanted: list[str] = listed(series)
    asked = {"wanted": wanted, "period": list(period), "per_day": per_day}
    with workspace.read() as connection:
        twins = _find_twins(connection, wanted)
        plans = [_pair_frames(workspace, connection, *twin, period, per_day) for twin in twins]
        runs = read_batches(connection, [AUTOLABEL])
    left_out = sum((lacking for _, lacking in plans), Counter[str]())
    total = sum(len(pairs) for pairs, _ in plans)
    if not total:
        raise UserError(
            "No unfiltered frame has a filtered one of the same time"
            f"{' in that period' if start or end else ''}. Download or import CAPPI and DPQPE "
            "for the same days. Contingency pictures do not count."
        )

    # Labels from a run with other options are stored once more, in case that run is undone later.
    other_runs = {run.id for run in runs if not asked.items() <= run.details.items()}
    names = [raw.name for raw, _ in twins]
    counts, unsaved, batch = Counter[str](), list[_Finding](), None
    compared = chain.from_iterable(
        _compare(workspace, *twin, pairs, other_runs)
        for twin, (pairs, _) in zip(twins, plans, strict=True)
    )
    with progress("Comparing frames", total) as advance:
        for done, found in enumerate(compared, 1):
            advance(1)
            if found is None:
                left_out["the twin lacks most of the strong echo"] += 1
            counts["pairs"] += found is not None
            unsaved += found or []
            if unsaved and (len(unsaved) >= _LABELS_PER_COMMIT or done == total):
                with workspace.write() as connection:
                    batch = batch or new_batch(connection, AUTOLABEL, asked | {"series": names})
                    add_labels(connection, [one.label for one in unsaved], batch)
                counts.update(one.label.answer for one in unsaved if one.new)
                unsaved = []
    return Autolabelling(
        names, counts["pairs"], counts["y"], counts["n"], counts["withdrawn"], dict(left_out)
    )


class _Pair(NamedTuple):
    raw_id: int
    twin_id: int
    twin_file_id: int
    time: int
    quota: float


class _Finding(NamedTuple):
    """A label to store. It is `new` unless it repeats what another run found."""

    label: Label
    new: bool


# The places in a frame to look at, each with its standing derived label if it has one.
_Known = dict[Place, StoredLabel | None]


def _find_twins(connection: Connection, names: Sequence[str]) -> list[tuple[Series, Series]]:
    known = all_series(connection)
    wanted = {found.id for name in names or [""] for found in matching_series(connection, name)}
    twins = [
        (raw, twin) for raw in known if (twin := twin_of(raw, known)) and wanted & {raw.id, twin.id}
    ]
    if not twins:
        found = ", ".join(series.name for series in known if series.id in wanted)
        raise UserError(
            "Deriving labels takes an unfiltered and a filtered product of one site, such as "
            f"CAPPI_RAIN and DPQPE_RAIN, and there is only {found}. Add the other with "
            "`curate download --product ...` or `curate import`."
        )
    return twins


def _pair_frames(
    workspace: Workspace,
    connection: Connection,
    raw: Series,
    twin: Series,
    period: tuple[int | None, int | None],
    per_day: int,
) -> tuple[list[_Pair], Counter[str]]:
    """The period's pairs, and counts of the frames left out. A day's pairs share its quota."""
    ours, theirs = paired_frames(connection, raw, twin)
    _, day, in_day = np.unique(ours.time // DAY, return_inverse=True, return_counts=True)
    quota = np.minimum(per_day / in_day[day], PER_FRAME * per_day / PER_DAY)
    wanted = good_frames(connection, raw, start=period[0], end=period[1]).id
    in_period, single = np.isin(ours.id, wanted), ~ours.composite & ~theirs.composite
    sound = np.ones(len(ours), bool)
    for series in (raw, twin):  # A twin that has dropped out would call all rain phantom.
        suspects = find_suspects(workspace, connection, series, start=period[0], end=period[1])
        sound &= ~np.isin(ours.time, left_out_times(suspects))
    columns = (ours.id, theirs.id, theirs.file_id, ours.time, quota)
    chosen = (column[single & sound & in_period].tolist() for column in columns)
    left_out = {
        "no twin of the same time": len(wanted) - int(in_period.sum()),
        "a Contingency or composite picture": int((~single & in_period).sum()),
        "a suspect frame": int((single & ~sound & in_period).sum()),
    }
    return [_Pair(*row) for row in zip(*chosen, strict=True)], +Counter(left_out)


def _compare(
    workspace: Workspace, raw: Series, twin: Series, pairs: list[_Pair], other_runs: set[int]
) -> Iterator[list[_Finding] | None]:
    """For each pair, the labels to add; None if the twin looks faulty."""
    picture, weak_level = raw.picture, raw.max_phantom_level(workspace.settings)
    raw_mask, twin_mask = current_mask(workspace, raw), current_mask(workspace, twin)
    km = picture.distance_km() if picture.centre else np.full(picture.shape, NEAREST_KM)
    usable, drawable = km >= NEAREST_KM, km <= FURTHEST_DRAWN_KM
    Job = list[tuple[_Pair, bytes, bytes, _Known]]

    def jobs() -> Iterator[Job]:
        for some in chunks(pairs, _PAIRS_PER_JOB):
            ids = [pair.raw_id for pair in some]
            with workspace.read() as connection:
                ours, known = read_packed(connection, ids), _known_places(connection, ids)
                theirs = read_packed(connection, [pair.twin_id for pair in some])
            yield list(zip(some, ours, theirs, [known[key] for key in ids], strict=True))

    def one(pair: _Pair, ours: bytes, theirs: bytes, known: _Known) -> list[_Finding] | None:
        levels = raw_mask.apply(unpack(ours, picture.shape))
        filtered = twin_mask.apply(unpack(theirs, picture.shape))
        answers = twin_answers(levels, filtered, km_per_pixel=picture.km_per_pixel)
        if answers is None:
            return None
        phantom, rain = (sure & usable for sure in answers)
        rng = np.random.default_rng([abs(pair.time), *raw.site.encode()])
        weak, pools = levels <= weak_level, (phantom & drawable, rain & drawable)
        drawn = [place for pool in pools for place in _draw(pool, weak, pair.quota, rng)]
        findings = []
        for place, before in (dict.fromkeys(drawn) | known).items():
            if before and before.source != AUTOLABEL:
                continue
            answer = _answer_at(place, levels, phantom, rain)
            new = (answer != before.answer or before.changed) if before else answer != "withdrawn"
            if new or (before and before.batch_id in other_runs):
                origin: dict[str, Any] = {"derived": True, "twin_file_id": pair.twin_file_id}
                label = Label(pair.raw_id, place, answer, AUTOLABEL, AUTOLABEL, **origin)
                findings.append(_Finding(label, new))
        return findings

    for results in parallel_map(lambda job: [one(*item) for item in job], jobs()):
        yield from results


def _draw(sure: Bools, weak: Bools, quota: float, rng: Generator) -> list[Place]:
    """A few of the `sure` pixels. A smaller quota draws a subset of what a larger one does."""
    pixels = np.flatnonzero(sure)
    weak, drawn = weak.ravel()[pixels], []
    for pool, most in ((pixels[weak], quota), (pixels[~weak], quota * STRONG_SHARE)):
        rounding, *positions = np.random.default_rng(rng.integers(2**63)).random(int(most) + 2)
        count = int(min(most, PIXEL_SHARE * len(pool)) + rounding)
        drawn += [int(pool[int(position * len(pool))]) for position in positions[:count]]
    return [Place(*divmod(pixel, sure.shape[1])) for pixel in drawn]


def _answer_at(place: Place, levels: Levels, phantom: Bools, rain: Bools) -> Answer:
    """Rain if any of its strongest pixels is; phantom if all its echo is; else no answer."""
    echo = levels[place.slices] * (levels[place.slices] != HIDDEN)
    if rain[place.slices][echo == echo.max()].any():
        return "n"
    return "y" if echo.any() and phantom[place.slices][echo > 0].all() else "withdrawn"


def _known_places(connection: Connection, frame_ids: list[int]) -> dict[int, _Known]:
    """By frame, the places of its candidates and of its derived points."""
    known: dict[int, _Known] = defaultdict(dict)
    candidates = candidate_places(connection, Scope(frame_ids=frame_ids))
    for frame_id, *place in candidates.rows("frame_id", *Place._fields):
        known[frame_id][Place(*place)] = None
    labels = read_labels(connection, frame_ids=frame_ids, derived=True)
    for label in labels[labels.size > 0].standing():
        known[label.frame_id][label.place] = label
    return known
