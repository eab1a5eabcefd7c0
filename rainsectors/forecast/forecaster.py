"""Forecasts from a workspace's frames, for now or for past times."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.places import Target
from db.store.frames import Frames, frame_times, good_frames
from db.support.files import whole
from db.support.models.versions import ModelChoice
from db.support.spreadsheets import as_text
from db.support.times import DAY, MINUTE, When, parse_time, period_seconds, to_seconds
from db.workspace import Workspace
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.cache import FrameReader
from rainsectors.features.recipes import RECIPES
from rainsectors.features.views import make_view
from rainsectors.features.windows import SLOTS, STEP, Timeline, issue_times, season
from rainsectors.forecast import wording
from rainsectors.forecast.defaults import Period, choose
from rainsectors.model.nowcaster import BATCH, Model

FRESH = 30 * MINUTE


@dataclass(frozen=True)
class Forecasts:
    """`probability` is (times, targets, 10), in the order `rain_1h, heavy_1h, ... heavy_5h`.

    `skipped` counts times that lack an input frame. With no forecast at all, `reason` says why.
    `notes` are cautions to show with it, and `falling` is `rain`, `snow` or `rain or snow`.
    """

    series: str
    model: str | None
    targets: list[str]
    time: NDArray[np.datetime64]
    probability: NDArray[np.float32]
    skipped: int = 0
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    falling: str = "rain"

    def __repr__(self) -> str:
        if self.reason:
            return f"<No forecast. {self.reason}>"
        last = self.probability[-1, 0, ::2]
        return (
            f"<Forecasts from {self.series} for {', '.join(self.targets)} at {len(self.time):,} "
            f"times. {self.falling.capitalize()} at {self.targets[0]} in the hours after "
            f"{self.time[-1]}: {', '.join(f'{one:.0%}' for one in last)}>"
        )

    def to_json(self) -> dict[str, Any]:
        """What `rainsectors predict --json` prints; `forecasts` are the `rows`."""
        keys = "series", "model", "targets", "skipped", "reason", "notes", "falling"
        return {key: getattr(self, key) for key in keys} | {"forecasts": list(self.rows())}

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
    """A model set up for some targets of one series.

    `model` defaults to the workspace's current one, or the built-in one if none of the workspace's
    serves them; `targets` to all of the site's that it serves. Where a site has several products,
    the one with the freshest frames is the default, or the one with frames in `period`.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        model: Model | ModelChoice = None,
        series: str | None = None,
        targets: str | Sequence[str | Target] = (),
        period: Period | None = None,
    ) -> None:
        asked = [targets] if isinstance(targets, str | Target) else list(targets)
        self.model, source, self.targets, self._problems = choose(
            workspace, model=model, series=series, targets=asked, period=period
        )
        self.workspace, self.series, card = workspace, source.series, self.model.card
        places, on_radar = [target.place for target in self.targets], card.centred_on == "radar"
        self._view = make_view(card.recipe, source, places, on_radar=on_radar)
        self._names = [target.name for target in self.targets]
        self._feed = self.model.feeder(self._view.describe(self._names))
        self._takes_gaps = RECIPES[card.recipe].takes_gaps
        self._needs = (
            "two frames of the last hour, one recent"
            if self._takes_gaps
            else "all frames of the last hour"
        )

    def between(self, start: When | None = None, end: When | None = None) -> Forecasts:
        """For each 10-minute mark from `start` to `end` that has its inputs."""
        first, last = period_seconds(start, end)
        with self.workspace.read() as connection:
            times = frame_times(connection, self.series)
            issued = _marks(times)
            issued = issued if first is None else issued[issued >= first]
            issued = issued if last is None else issued[issued <= last]
            timeline = self._timeline(connection, issued)
            if timeline.usable.any():
                return self._forecasts(connection, timeline[timeline.usable], of=len(issued))
        reason = (
            f"A forecast needs {self._needs}, and {self.series.name} has them at no 10-minute mark "
            f"of that period. {wording.frames_held(times)}"
        )
        return self._nothing(reason.strip(), skipped=len(issued))

    def latest(self, now: When | None = None) -> tuple[Forecasts, Frames]:
        """From the latest 10-minute mark within 30 minutes of `now` that has its inputs.

        The frames are those inputs, or with no forecast, the last ones that came before `now`.
        """
        clock = to_seconds(parse_time(now or datetime.now(UTC)))
        marks = np.arange(-((FRESH - clock) // STEP) * STEP, clock + 1, STEP)
        return self._one(marks, clock, present=True)

    def at(self, time: When) -> tuple[Forecasts, Frames]:
        """As `latest`, but only from the mark at or just before this past time."""
        clock = to_seconds(parse_time(time)) // STEP * STEP
        return self._one(np.array([clock]), clock, present=False)

    def neighbours(self, time: When) -> tuple[int | None, int | None]:
        """The nearest marks before and after `time` that have a forecast, in seconds."""
        clock = to_seconds(parse_time(time))
        with self.workspace.read() as connection:
            issued = _marks(frame_times(connection, self.series))

            def nearest(marks: Times, index: int) -> int | None:
                for some in (marks[-DAY // STEP :] if index else marks[: DAY // STEP], marks):
                    if len(found := some[self._timeline(connection, some).usable]):
                        return int(found[index])
                return None

            return nearest(issued[issued < clock], -1), nearest(issued[issued > clock], 0)

    def _timeline(self, connection: Connection, issued: Times) -> Timeline:
        return Timeline.around(connection, self.series, issued, self._takes_gaps)

    def _one(self, marks: Times, clock: int, *, present: bool) -> tuple[Forecasts, Frames]:
        with self.workspace.read() as connection:
            timeline = self._timeline(connection, marks)
            times = timeline.coverage.good
            before = times[times <= clock][-SLOTS:]
            # A mark is not skipped ahead to while its own frame may still come.
            due = timeline.usable & (marks < (before if present else times).max(initial=0) + STEP)
            due = due if due.any() or not present else timeline.usable
            if due.any():
                chosen = timeline[np.flatnonzero(due)[-1:]]
                forecasts = self._forecasts(
                    connection, chosen, of=1, clock=clock if present else None
                )
                return forecasts, chosen.frames[np.unique(chosen.inputs)]
            start = before[0] if len(before) else clock
            frames = good_frames(connection, self.series, start=start, end=clock)
        reason = wording.none_now(self.series, times, clock, needs=self._needs, present=present)
        return self._nothing(reason), frames

    def _forecasts(
        self, connection: Connection, timeline: Timeline, *, of: int, clock: int | None = None
    ) -> Forecasts:
        """At each time of a usable `timeline`, which is what is left `of` so many."""
        issued, count = timeline.issued, len(self.targets)
        seasons, place = np.repeat(season(issued), count)[:, None], np.arange(len(issued) * count)
        found, done = np.empty((len(place), len(OUTPUTS)), np.float32), 0
        reader = FrameReader(self.workspace, connection, self._view.source, timeline.frames)
        wanted = np.ones((len(issued), count), bool)
        for features in _batches(self._view.by_day(reader, timeline, wanted, cached=False)):
            some = slice(done, done := done + len(features))
            x = self._feed(np.divide(features, 255, dtype=np.float32), place[some] % count)
            found[some] = self.model.run(x, seasons[some])
        notes = self._problems + wording.cautions(self.model.card, self.series, issued)
        if len(issued) == 1:
            notes += wording.on_frames(timeline, clock=clock)
        return Forecasts(
            self.series.name,
            self.model.path,
            self._names,
            issued.astype("datetime64[s]"),
            found.reshape(len(issued), count, -1),
            skipped=of - len(issued),
            notes=notes,
            falling=wording.falling(self.series, issued),
        )

    def _nothing(self, reason: str, *, skipped: int = 0) -> Forecasts:
        time = np.empty(0, "datetime64[s]")
        probability = np.empty((0, len(self._names), len(OUTPUTS)), np.float32)
        name, path = self.series.name, self.model.path
        return Forecasts(
            name, path, self._names, time, probability, skipped, reason, self._problems
        )


def predict(
    workspace: Workspace,
    *,
    model: Model | ModelChoice = None,
    series: str | None = None,
    targets: str | Sequence[str | Target] = (),
    start: When | None = None,
    end: When | None = None,
) -> Forecasts:
    """Ten probabilities a target: for now, or for each past time from `start` to `end`.

    `model` is a file, a number from `list_models`, `previous` or `built-in`.
    """
    period = period_seconds(start, end) if start or end else None
    forecaster = Forecaster(workspace, model=model, series=series, targets=targets, period=period)
    return forecaster.between(start, end) if period else forecaster.latest()[0]


def _marks(frame_times: Times) -> Times:
    """The issue times, and the mark that follows a last frame that lies between two."""
    return issue_times(np.append(frame_times, frame_times[-1:] + STEP - 1))


def _batches(pieces: Iterator[NDArray[np.uint8]]) -> Iterator[NDArray[np.uint8]]:
    """The same rows, in lots that are worth a call of the network."""
    waiting = next(pieces)
    for piece in pieces:
        waiting = np.concatenate([waiting, piece])
        while len(waiting) > BATCH:
            yield waiting[:BATCH]
            waiting = waiting[BATCH:]
    yield from np.array_split(waiting, -(-len(waiting) // BATCH))
