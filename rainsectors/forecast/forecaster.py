"""Forecasts from a workspace's frames, for now or for past times."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.store.frames import Frames, coverage, good_frames
from db.store.masks import Mask, current_mask, require_visible
from db.support.arrays import Bools
from db.support.errors import listed
from db.support.files import whole
from db.support.spreadsheets import as_text
from db.support.times import DAY, MINUTE, When, iso, parse_time, period_seconds, to_seconds
from db.workspace import Workspace
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.cache import FrameReader
from rainsectors.features.views import make_view
from rainsectors.features.windows import SLOTS, STEP, Timeline, issue_times, season
from rainsectors.forecast.defaults import choose
from rainsectors.model.nowcaster import BATCH, Model

FRESH = 30 * MINUTE


@dataclass(frozen=True)
class Forecasts:
    """`probability` is (times, targets, 10), in the order `rain_1h, heavy_1h, ... heavy_5h`.

    `skipped` counts times that lack an input frame. With no forecast at all, `reason` says why.
    """

    series: str
    model: str | None
    targets: list[str]
    time: NDArray[np.datetime64]
    probability: NDArray[np.float32]
    skipped: int = 0
    reason: str | None = None

    def rows(self) -> Iterator[dict[str, Any]]:
        """One for each time and target: `time`, `target` and the ten probabilities."""
        times = np.datetime_as_string(self.time, "s", "UTC").tolist()
        for time, by_target in zip(times, self.probability.astype(float).round(7), strict=True):
            for target, values in zip(self.targets, by_target.tolist(), strict=True):
                yield {"time": time, "target": target, **dict(zip(OUTPUTS, values, strict=True))}

    def to_csv(self, path: str | Path) -> None:
        with whole(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(["time", "target", *OUTPUTS])
            for row in self.rows():
                time, target, *values = row.values()
                writer.writerow([time, as_text(target), *(f"{value:.7f}" for value in values)])


class Forecaster:
    """A model set up for some targets of one series. Keep it, and each new forecast is quick.

    `model` defaults to the latest trained in the workspace that fits, and `targets` to all of the
    site's that it serves.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        model: Model | str | Path | None = None,
        series: str | None = None,
        targets: str | Sequence[str] = (),
    ) -> None:
        self.workspace = workspace
        self.model, self.series, self.targets = choose(
            workspace, model=model, series=series, targets=listed(targets)
        )
        card = self.model.card
        # Overlays belong to a site, so the model's own mask is right only there.
        at_home = self.series.site == card.site
        mask = (
            Mask(card.mask, self.model.hidden) if at_home else current_mask(workspace, self.series)
        )
        for target in self.targets:
            require_visible(target, mask.hidden)
        places, on_radar = [target.place for target in self.targets], card.centred_on == "radar"
        self._view = make_view(card.recipe, self.series, mask, places, on_radar=on_radar)
        self._names = [target.name for target in self.targets]
        self._feed = self.model.feeder(self._view.describe(self._names))

    def between(self, start: When | None = None, end: When | None = None) -> Forecasts:
        """For each 10-minute mark from `start` to `end` that has its six inputs."""
        first, last = period_seconds(start, end)
        with self.workspace.read() as connection:
            times = coverage(connection, self.series)
            issued = issue_times(times.good)
            issued = issued if first is None else issued[issued >= first]
            issued = issued if last is None else issued[issued <= last]
            timeline = self._timeline(connection, issued)
            if timeline.usable.any():
                return self._forecasts(connection, timeline, timeline.usable)
        reason = f"{self.series.name} has no hour of unbroken frames in that period."
        if len(times.good):
            reason += f" Its frames run from {_clock(times.good[0])} to {_clock(times.good[-1])}."
        return self._nothing(reason, skipped=len(issued))

    def latest(self, now: When | None = None) -> tuple[Forecasts, Frames]:
        """From the latest whole set of inputs within 30 minutes of `now`, with those frames.

        If there is none, the frames are the last ones that came before `now`.
        """
        clock = to_seconds(parse_time(now or datetime.now(UTC)))
        marks = np.arange(-((FRESH - clock) // STEP) * STEP, clock + 1, STEP)
        with self.workspace.read() as connection:
            times = coverage(connection, self.series)
            timeline = self._timeline(connection, marks)
            if timeline.usable.any():
                chosen = np.arange(len(marks)) == np.flatnonzero(timeline.usable)[-1]
                forecasts = self._forecasts(connection, timeline, chosen)
                return forecasts, timeline.frames[timeline.frames_in(chosen)]
            before = times.good[times.good <= clock][-SLOTS:]
            start = before[0] if len(before) else clock
            frames = good_frames(connection, self.series, start=start, end=clock)
        return self._nothing(self._why_not(timeline, before, clock)), frames

    def last_possible(self) -> int | None:
        """The latest time, in seconds, for which the series has all six inputs."""
        with self.workspace.read() as connection:
            times = coverage(connection, self.series)
            issued = issue_times(times.good)
            for some in (issued[-DAY // STEP :], issued):
                if (whole := self._timeline(connection, some).usable).any():
                    return int(some[whole][-1])
        return None

    def _timeline(self, connection: Connection, issued: Times) -> Timeline:
        start, end = (issued[0] - DAY, issued[-1]) if len(issued) else (0, 0)
        return Timeline.read(connection, self.series, start, end, issued=issued)

    def _forecasts(self, connection: Connection, timeline: Timeline, chosen: Bools) -> Forecasts:
        issued, count = timeline.issued[chosen], len(self.targets)
        seasons, place = np.repeat(season(issued), count)[:, None], np.arange(len(issued) * count)
        found, done = np.empty((len(place), len(OUTPUTS)), np.float32), 0
        wanted = np.repeat(chosen[:, None], count, axis=1)
        reader = FrameReader(self.workspace, connection, self.series, timeline.frames)
        for features in _batches(self._view.by_day(reader, timeline, wanted, cached=False)):
            some = slice(done, done := done + len(features))
            x = self._feed(np.divide(features, 255, dtype=np.float32), place[some] % count)
            found[some] = self.model.run(x, seasons[some])
        return Forecasts(
            self.series.name,
            self.model.path,
            self._names,
            issued.astype("datetime64[s]"),
            found.reshape(len(issued), count, -1),
            skipped=int((~timeline.usable).sum()),
        )

    def _nothing(self, reason: str, *, skipped: int = 0) -> Forecasts:
        time = np.empty(0, "datetime64[s]")
        probability = np.empty((0, len(self._names), len(OUTPUTS)), np.float32)
        name, path = self.series.name, self.model.path
        return Forecasts(name, path, self._names, time, probability, skipped, reason)

    def _why_not(self, timeline: Timeline, before: Times, clock: int) -> str:
        name = self.series.name
        if not len(before):
            return f"{name} has no frame up to {_clock(clock)}. `curate watch` fetches new ones."
        ending_well = np.flatnonzero(timeline.inputs[:, -1] >= 0)
        if not len(ending_well):
            return (
                f"The latest frame of {name} is from {_clock(before[-1])}, "
                f"{_age(clock - before[-1])} old. `curate watch` keeps a series current."
            )
        last = ending_well[-1]
        slots = timeline.issued[last] + STEP * (
            np.flatnonzero(timeline.inputs[last] < 0) + 1 - SLOTS
        )
        return (
            f"A forecast needs the whole last hour, and {name} has no frame for "
            f"{', '.join(iso(slot)[11:16] for slot in slots)} UTC. `curate repair` fetches what is "
            "missing."
        )


def predict(
    workspace: Workspace,
    *,
    model: Model | str | Path | None = None,
    series: str | None = None,
    targets: str | Sequence[str] = (),
    start: When | None = None,
    end: When | None = None,
) -> Forecasts:
    """Ten probabilities a target: for now, or for each past time from `start` to `end`."""
    forecaster = Forecaster(workspace, model=model, series=series, targets=targets)
    return forecaster.between(start, end) if start or end else forecaster.latest()[0]


def _batches(pieces: Iterator[NDArray[np.uint8]]) -> Iterator[NDArray[np.uint8]]:
    """The same rows, in lots that are worth a call of the network."""
    waiting = next(pieces)
    for piece in pieces:
        waiting = np.concatenate([waiting, piece])
        while len(waiting) > BATCH:
            yield waiting[:BATCH]
            waiting = waiting[BATCH:]
    yield from np.array_split(waiting, -(-len(waiting) // BATCH))


def _clock(seconds: int) -> str:
    return f"{iso(seconds)[:16].replace('T', ' ')} UTC"


def _age(seconds: int) -> str:
    minutes = seconds // MINUTE
    if minutes < 120:
        return f"{minutes} minutes"
    return f"{minutes // 60} hours" if minutes < 48 * 60 else f"{seconds // DAY:,} days"
