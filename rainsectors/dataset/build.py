"""Building a training set: frames, features, outcomes, windows, files."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from sqlalchemy import Connection

from db.radar.levels import HIDDEN, Levels
from db.radar.places import Target
from db.radar.series import Series
from db.store.labels import count_labels
from db.store.masks import current_mask, require_visible, usually_hidden
from db.store.models import current_model
from db.store.series import find_series
from db.store.targets import find_targets
from db.store.truth import load_candidates, may_be_phantom
from db.support.arrays import Array, Bools
from db.support.errors import UserError, argument, listed, unknown_choice
from db.support.times import iso
from db.workspace import Workspace
from rainsectors.dataset import borrowing
from rainsectors.dataset.files import require_replaceable, write_dataset
from rainsectors.dataset.outcomes import OUTPUTS, Readings, expected_times, outcomes, raining
from rainsectors.dataset.selection import (
    REASONS,
    KeptWindows,
    PlaceWindows,
    Unresolved,
    select_windows,
)
from rainsectors.dataset.splits import SPLITS, Ranges, describe_ranges, parse_ranges
from rainsectors.features.cache import FrameReader, digest
from rainsectors.features.recipes import DEFAULT_RECIPE, find_recipe
from rainsectors.features.views import View, make_view
from rainsectors.features.windows import Timeline


@dataclass(frozen=True)
class BuildOptions:
    """The manifest's `settings`."""

    recipe: str
    borrow: int
    unresolved: Unresolved
    keep_dry: float
    seed: int

    def __post_init__(self) -> None:
        find_recipe(self.recipe)
        if not 0 <= self.borrow <= borrowing.MOST_PLACES:
            most = borrowing.MOST_PLACES
            raise UserError(f"{argument('borrow', self.borrow)}: borrow from 0 to {most} places.")
        if self.unresolved not in (ways := get_args(Unresolved)):
            raise unknown_choice("way with unresolved candidates", self.unresolved, ways)
        if not 0 < self.keep_dry <= 1:
            raise UserError(f"{argument('keep_dry', self.keep_dry)} is no share above 0, up to 1.")


@dataclass(frozen=True)
class SeriesPart:
    """What one series gives. The `view` has its `targets`, then its borrowed places.

    `wanted` (issue times, places) says which windows each place offers.
    """

    targets: Sequence[Target]
    view: View
    timeline: Timeline
    reader: FrameReader
    wanted: Bools


def build_dataset(
    workspace: Workspace,
    out: str | Path,
    *,
    series: str | None = None,
    targets: str | Sequence[str] = (),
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
    out, options = Path(out).resolve(), BuildOptions(recipe, borrow, unresolved, keep_dry, seed)
    ranges = parse_ranges(dict(zip(SPLITS, (train, validation, holdout), strict=True)))
    require_replaceable(out)
    with workspace.read() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
    current_mask(workspace, chosen)  # The first is stored, which the snapshot below must show.

    # One snapshot for all the frames, so that one repaired meanwhile cannot mix two states.
    with workspace.read() as connection:
        part = _frames(workspace, connection, chosen, listed(targets), options, ranges)
        levels = _measure(connection, part)
        count = len(part.targets)
        borrowing.ask_model(
            workspace, part.view, part.timeline, part.wanted, levels, first=count, relabel=relabel
        )
        with workspace.read() as later:
            places = _outcomes(workspace, later, part, levels)
            labels = _label_state(workspace, later)
        windows, counts = _windows(places[:count], places[count:], options, ranges)
        return _write(out, part, windows, options, {"label_state": labels, **counts})


def _frames(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    names: Sequence[str],
    options: BuildOptions,
    ranges: Ranges,
) -> SeriesPart:
    """The series' frames within `ranges`, and the places to look from."""
    targets, mask = find_targets(connection, series.site, names), current_mask(workspace, series)
    for target in targets:
        require_visible(target, mask.hidden)
    edges = [edge for spans in ranges.values() for span in spans for edge in span]
    timeline = Timeline.read(connection, series, min(edges, default=None), max(edges, default=None))
    if not len(timeline.frames):
        where = " in the ranges given" if ranges else ""
        raise UserError(f"{series.name} has no good frame{where}. `curate status` shows its dates.")
    places = [target.place for target in targets]
    if options.borrow:
        hidden = usually_hidden(connection, series)
        places += borrowing.borrow_places(
            options.borrow, picture=series.picture, hidden=hidden, targets=places
        )
    lent = borrowing.lent_windows(timeline.issued, timeline.usable, options.borrow)
    return SeriesPart(
        targets,
        make_view(options.recipe, series, mask, places, on_radar=not options.borrow),
        timeline,
        FrameReader(workspace, connection, series, timeline.frames),
        np.hstack([np.ones((len(lent), len(targets)), bool), lent]),
    )


def _measure(connection: Connection, part: SeriesPart) -> Levels:
    """Caches the features of single frames, and gives the level of each place in each frame.

    Composites give no y-values, so they are not among those frames.
    """
    view, timeline = part.view, part.timeline
    at_places = view.place_levels(~timeline.frames.composite)
    part.reader.measure([*view.measures(timeline, part.wanted), at_places])
    levels = np.concatenate([*part.reader.measured(at_places)])
    for target, seen in zip(part.targets, levels.T, strict=False):
        if (seen == HIDDEN).all():
            require_visible(target, usually_hidden(connection, view.series))
    return levels


def _outcomes(
    workspace: Workspace, connection: Connection, part: SeriesPart, levels: Levels
) -> list[PlaceWindows]:
    """The y-values of the windows that each place offers."""
    series, settings, timeline = part.view.series, workspace.settings, part.timeline
    frames, heavy = timeline.frames[~timeline.frames.composite], series.heavy_level
    expected = expected_times(timeline.coverage.known, timeline.coverage.cadence)
    found = []
    for number, place in enumerate(part.view.places):
        seen = levels[:, number] != HIDDEN
        level, ids, own = levels[seen, number], frames.id[seen], timeline[part.wanted[:, number]]
        truth = load_candidates(connection, settings, series=series, place=place)
        phantom, rain = (np.isin(ids, truth.frame_id[one]) for one in (truth.phantom, truth.rain))
        unresolved = may_be_phantom(level, series, settings) & ~phantom & ~rain
        readings = Readings(frames.time[seen], level, phantom & (level > 0), unresolved)
        found.append(
            PlaceWindows(
                own.issued,
                own.first_input,
                raining(readings, own.last_input, heavy_level=heavy),
                outcomes(own.issued, readings, expected=expected, heavy_level=heavy),
                readings.time[unresolved],
            )
        )
    return found


def _label_state(workspace: Workspace, connection: Connection) -> dict[str, Any]:
    """What the truth rule drew on."""
    model = current_model(connection)
    return {
        "labels": count_labels(connection),
        "max_phantom_level": workspace.settings.max_phantom_level,
        "model": {"id": model.id, "sha256": model.sha256.hex()} if model else None,
    }


def _windows(
    targets: list[PlaceWindows], borrowed: list[PlaceWindows], options: BuildOptions, ranges: Ranges
) -> tuple[Array, dict[str, Any]]:
    """The records by time and place, and the manifest's counts. The targets decide the cuts."""
    random = np.random.default_rng(options.seed)

    def select(places: list[PlaceWindows], ranges: Ranges) -> KeptWindows:
        return select_windows(
            places,
            ranges=ranges,
            unresolved=options.unresolved,
            keep_dry=options.keep_dry,
            random=random,
        )

    own = select(targets, ranges)
    _require_windows(own, ranges)
    lent = [select([place], own.ranges) for place in borrowed]
    if options.unresolved == "stop":
        _require_resolved(own, lent)
    for number, one in enumerate(lent, len(targets)):
        one.records["target"] = number
    windows = np.concatenate([one.records for one in (own, *lent)])
    windows = windows[np.lexsort((windows["target"], windows["time"]))]

    at_target = windows["target"] < len(targets)
    within = {name: windows["split"] == index for index, name in enumerate(SPLITS)}
    loaded = {name: windows[one & (at_target | (name == "train"))] for name, one in within.items()}
    return windows, {
        "ranges": describe_ranges(own.ranges),
        "windows": {name: len(one) for name, one in loaded.items()},
        "positives": {name: one["y"].sum(axis=0).tolist() for name, one in loaded.items()},
        "left_out": own.left_out,
        "corrected": own.corrected,
        "unresolved": len(own.unresolved),
        "borrowed_windows": {name: int((one & ~at_target).sum()) for name, one in within.items()},
        "borrowed_corrected": sum(one.corrected for one in lent),
        "borrowed_unresolved": sum(len(one.unresolved) for one in lent),
    }


def _require_windows(kept: KeptWindows, ranges: Ranges) -> None:
    if not len(kept.records):
        causes = "; ".join(f"{n:,}: {REASONS[name]}" for name, n in kept.left_out.items() if n)
        raise UserError(
            "There is no usable window. One needs six hours of nearly unbroken frames"
            f"{' inside a range' if ranges else ''}. Left out: {causes or 'none; no frames'}. "
            "`curate status` shows the gaps."
        )


def _require_resolved(own: KeptWindows, lent: Sequence[KeptWindows]) -> None:
    ways = f"or give {argument('unresolved', 'rain')} or {argument('unresolved', 'drop')}."
    if len(own.unresolved):
        raise UserError(
            f"{len(own.unresolved):,} candidates are unresolved "
            f"(from {iso(own.unresolved.min())}): nothing says whether they are rain or phantom. "
            "Run `phantomnet relabel` (after `phantomnet train`), label them in `curate serve`, "
            + ways
        )
    if count := sum(len(one.unresolved) for one in lent):
        raise UserError(
            f"{count:,} weak echoes at the borrowed places are unresolved: nothing says whether "
            "they are rain or phantom. Run `phantomnet train` if there is no model, else "
            f"`phantomnet relabel`, and build again; {ways}"
        )


def _write(
    out: Path, part: SeriesPart, windows: Array, options: BuildOptions, counts: dict[str, Any]
) -> dict[str, Any]:
    view, frames, count = part.view, part.timeline.frames, len(part.targets)
    kept = np.zeros_like(part.wanted)
    kept[np.searchsorted(part.timeline.issued, windows["time"]), windows["target"]] = True
    stored = view.stored(part.reader, part.timeline, part.wanted, kept)
    windows["rows"] = stored.rows

    def describe() -> dict[str, Any]:
        """Called once the features are written, when it is known which are dead."""
        names = [target.name for target in part.targets]
        places = view.describe(names + [f"borrowed {n + 1}" for n in range(options.borrow)])
        for number in range(count):
            places[number]["dead_features"] = view.dead_features(number)
        return {
            "series": view.series.name,
            "kind": view.series.kind,
            "credit": view.series.profile.credit,
            "settings": asdict(options),
            "features": list(find_recipe(options.recipe).features),
            "centred_on": view.centred_on,
            "outputs": list(OUTPUTS),
            "heavy_level": view.series.heavy_level,
            "mask": view.mask.version,
            "targets": places[:count],
            "borrowed": places[count:],
            "frames": {
                "count": len(frames),
                "sha256": digest(frames.time.tobytes(), frames.sha256.tobytes()),
            },
            **counts,
        }

    return write_dataset(
        out,
        describe,
        windows=windows,
        features=stored.pieces,
        shape=(stored.length, view.width),
        mask=view.mask.hidden,
    )
