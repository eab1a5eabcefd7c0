"""Building a training set from a workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.store.masks import current_mask, require_visible
from db.store.series import find_series
from db.store.targets import find_targets
from db.support.errors import UserError, unknown_choice
from db.support.times import iso
from db.workspace import Workspace
from rainsectors.dataset import layout
from rainsectors.dataset.borrowing import MOST_PLACES, Borrowed
from rainsectors.dataset.files import require_replaceable, write_dataset
from rainsectors.dataset.outcomes import OUTPUTS, outcomes, raining
from rainsectors.dataset.places import Survey, survey
from rainsectors.dataset.readings import label_state
from rainsectors.dataset.selection import Selection, Unresolved, select_windows
from rainsectors.dataset.splits import SPLITS, Ranges, parse_ranges
from rainsectors.features import dartboards as boards
from rainsectors.features.cache import digest
from rainsectors.features.recipes import DEFAULT_RECIPE, RECIPES


def build_dataset(
    workspace: Workspace,
    out: str | Path,
    *,
    series: str | None = None,
    targets: Sequence[str] = (),
    recipe: str = DEFAULT_RECIPE,
    borrow: int = 0,
    train: str | None = None,
    validation: str | None = None,
    holdout: str | None = None,
    unresolved: Unresolved = "stop",
    keep_dry: float = 1.0,
    seed: int = 0,
    relabel: Callable[[Workspace], object] | None = None,
) -> dict[str, Any]:
    """Write the dataset folder `out` and return its manifest. The same state gives the same bytes.

    `train`, `validation` and `holdout` are ranges such as `2015..2017`; with none, the windows are
    cut 60/20/20. `keep_dry` is the share of all-dry training windows to keep, chosen by `seed`.
    `borrow` adds the windows of so many other places. Their weak echo needs the phantom model's
    verdict: pass `phantomnet.relabel` as `relabel` to have that done on the way.
    """
    out = Path(out).resolve()
    ranges = parse_ranges(dict(zip(SPLITS, (train, validation, holdout), strict=True)))
    _check_options(recipe, borrow, unresolved, keep_dry)
    require_replaceable(out)
    with workspace.read() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
        found = find_targets(connection, chosen.site, targets)
    mask = current_mask(workspace, chosen)
    for target in found:
        require_visible(target, mask.hidden)

    settings: dict[str, Any] = {"recipe": recipe, "borrow": borrow, "unresolved": unresolved}
    settings |= {"keep_dry": keep_dry, "seed": seed}
    # One snapshot for all the frames, so that one repaired meanwhile cannot mix two states.
    with workspace.read() as connection:
        seen = survey(
            workspace, connection, chosen,
            targets=found, mask=mask, recipe=recipe, borrow=borrow, ranges=ranges,
        )  # fmt: skip
        seen.loan.ask_model(workspace, relabel)
        windows, counts = _windows(
            workspace, seen, ranges=ranges, unresolved=unresolved, keep_dry=keep_dry, seed=seed
        )
        stored = _layout(connection, seen, windows)
        windows["rows"] = stored.rows
        return write_dataset(
            out,
            lambda: _describe(seen, stored, settings) | counts,
            windows=windows,
            features=stored.pieces,
            shape=stored.shape,
            mask=mask.hidden,
        )


def _check_options(recipe: str, borrow: int, unresolved: str, keep_dry: float) -> None:
    if recipe not in (recipes := [*RECIPES, boards.RECIPE]):
        raise unknown_choice("recipe", recipe, recipes)
    if not 0 <= borrow <= MOST_PLACES:
        raise UserError(f"--borrow is a number of places from 0 to {MOST_PLACES}, not {borrow}.")
    if unresolved not in get_args(Unresolved):
        raise unknown_choice("way with unresolved candidates", unresolved, get_args(Unresolved))
    if not 0 < keep_dry <= 1:
        raise UserError(f"--keep-dry is a share above 0 and up to 1, not {keep_dry}.")


def _windows(
    workspace: Workspace,
    seen: Survey,
    *,
    ranges: Ranges,
    unresolved: Unresolved,
    keep_dry: float,
    seed: int,
) -> tuple[NDArray[np.void], dict[str, Any]]:
    """The records by time and place, and the manifest's counts. The targets decide the cuts."""
    timeline, heavy, random = seen.timeline, seen.series.heavy_level, np.random.default_rng(seed)
    with workspace.read() as connection:
        readings = seen.readings(connection, workspace.settings)
        selection = select_windows(
            timeline.issued,
            timeline.first_input,
            readings,
            [
                outcomes(timeline.issued, r, expected=seen.expected, heavy_level=heavy)
                for r in readings
            ],
            ranges=ranges,
            unresolved=unresolved,
            keep_dry=keep_dry,
            random=random,
        )
        borrowed = seen.loan.windows(
            connection,
            workspace.settings,
            expected=seen.expected,
            ranges=selection.ranges,
            unresolved=unresolved,
            keep_dry=keep_dry,
            random=random,
        )
        labels = label_state(connection, workspace.settings)
    now = [raining(one, timeline.last_input, heavy_level=heavy) for one in readings]
    own = selection.records(timeline.issued, now=np.stack(now, axis=1))
    borrowed.records["target"] += len(seen.targets)
    windows = np.concatenate([own, borrowed.records])
    counts = {"label_state": labels, **_counts(selection, own, borrowed)}
    return windows[np.lexsort((windows["target"], windows["time"]))], counts


def _layout(connection: Connection, seen: Survey, windows: NDArray[np.void]) -> layout.Layout:
    views, timeline = seen.views, seen.timeline
    kept = np.zeros((len(timeline.issued), len(views.places)), bool)
    kept[np.searchsorted(timeline.issued, windows["time"]), windows["target"]] = True
    if views.by_frame:
        return layout.by_frame(views, timeline, kept, store=seen.store, measures=seen.measures)
    return layout.by_window(views, timeline, kept, store=seen.store, source=connection)


def _describe(seen: Survey, stored: layout.Layout, settings: dict[str, Any]) -> dict[str, Any]:
    """Called once the features are written, when it is known which are dead."""
    series, views, frames = seen.series, seen.views, seen.timeline.frames
    names = [target.name for target in seen.targets]
    places = views.describe(names + [f"borrowed {n + 1}" for n in range(len(seen.loan.places))])
    for place, watch in zip(places[: len(names)], stored.watches, strict=False):
        place["dead_features"] = layout.dead_features(views, watch, place)
    return {
        "series": series.name,
        "kind": series.kind,
        "credit": series.profile.credit,
        "settings": settings,
        "features": list(views.by_frame.features if views.by_frame else boards.CHANNELS),
        "centred_on": views.centred_on,
        "outputs": list(OUTPUTS),
        "heavy_level": series.heavy_level,
        "mask": views.mask.version,
        "targets": places[: len(names)],
        "borrowed": places[len(names) :],
        "frames": {
            "count": len(frames),
            "sha256": digest(frames.time.tobytes(), frames.sha256.tobytes()),
        },
    }


def _counts(selection: Selection, own: NDArray[np.void], borrowed: Borrowed) -> dict[str, Any]:
    """`windows` and `positives` count what `load` gives: borrowed windows in training only."""
    lent = {s: borrowed.records[borrowed.records["split"] == i] for i, s in enumerate(SPLITS)}
    given = {s: own[own["split"] == i] for i, s in enumerate(SPLITS)}
    given["train"] = np.concatenate([given["train"], lent["train"]])
    return {
        "ranges": {
            split: [[iso(start), iso(end)] for start, end in spans]
            for split, spans in selection.ranges.items()
        },
        "windows": {split: len(records) for split, records in given.items()},
        "positives": {split: one["y"].sum(axis=0).tolist() for split, one in given.items()},
        "left_out": selection.left_out,
        "corrected": selection.corrected,
        "unresolved": selection.unresolved,
        "borrowed_windows": {split: len(records) for split, records in lent.items()},
        "borrowed_corrected": borrowed.corrected,
        "borrowed_unresolved": borrowed.unresolved,
    }
