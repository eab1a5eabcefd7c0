"""Forecasts from a workspace's frames, for now or for past times."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from db.radar.cadence import Times
from db.radar.places import Target
from db.store.frames import Frames, frame_times, good_frames
from db.store.suspects import FROZEN, Suspect
from db.support.arrays import Bools
from db.support.atomic_writes import whole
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
from rainsectors.forecast.doubts import Doubt, find_doubts
from rainsectors.forecast.inputs import Inputs, from_composites, targets_seen
from rainsectors.model.nowcaster import BATCH, Model

FRESH = 30 * MINUTE


@dataclass(frozen=True)
class Forecasts:
    """`probability` is (times, targets, 10), in the order `rain_1h, heavy_1h, ... heavy_5h`.

    It is NaN where no radar saw the target. `skipped` counts the times with no forecast, and with
    no forecast at all, `reason` says why. `falling` is `rain`, `snow` or `rain or snow`.
    `doubts` are faults of the frames that it rests on, each with a short `kind` and a `text`.
    `notes` are all the cautions to show with it, those texts included.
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
    doubts: list[Doubt] = field(default_factory=list)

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
        doubts = [{"kind": doubt.kind, "text": doubt.text} for doubt in self.doubts]
        found = {key: getattr(self, key) for key in keys}
        return found | {"doubts": doubts, "forecasts": list(self.rows())}

    def rows(self) -> Iterator[dict[str, Any]]:
        """One for each time and target that was seen: `time`, `target` and the ten probabilities.

        If there are any doubts, each row also has `doubts`: the kinds that hold at its time.
        """
        times = np.datetime_as_string(self.time, "s", "UTC").tolist()
        for index, by_target in enumerate(self.probability.astype(float).round(7)):
            kinds = dict.fromkeys(doubt.kind for doubt in self.doubts if doubt.applies[index])
            doubts = {"doubts": "; ".join(kinds)} if self.doubts else {}
            for target, values in zip(self.targets, by_target.tolist(), strict=True):
                if not isnan(values[0]):
                    chances = dict(zip(OUTPUTS, values, strict=True))
                    yield {"time": times[index], "target": target, **chances, **doubts}

    def to_csv(self, path: str | Path) -> None:
        """Write the `rows`."""
        names = ["time", "target", *OUTPUTS, *(["doubts"] if self.doubts else [])]
        with whole(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, names)
            writer.writeheader()
            for row in self.rows():
                chances = {output: f"{row[output]:.7f}" for output in OUTPUTS}
                writer.writerow(row | chances | {"target": as_text(row["target"])})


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
            inputs = self._inputs(connection, issued)
            if (usable := inputs.timeline.usable).any():
                return self._forecasts(
                    connection, inputs.timeline[usable], inputs.suspects, of=len(issued)
                )
        reason = self._suspect(inputs) or (
            f"A forecast needs {self._needs}, and {self.series.name} has them at no 10-minute mark "
            f"of that period. {wording.frames_held(times)}"
        )
        return self.no_forecast(reason.strip(), skipped=len(issued))

    def latest(self, now: When | None = None) -> tuple[Forecasts, Frames]:
        """The forecast for `now`, and the frames that it rests on.

        It is issued at the first 10-minute mark from the newest frame on, which must be within 30
        minutes of `now`. If there is no forecast, the frames are the last ones before `now`.
        """
        clock = to_seconds(parse_time(now or datetime.now(UTC)))
        marks = np.arange(-((FRESH - clock) // STEP) * STEP, clock + STEP, STEP)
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
                    if len(found := some[self._inputs(connection, some).timeline.usable]):
                        return int(found[index])
                return None

            return nearest(issued[issued < clock], -1), nearest(issued[issued > clock], 0)

    def _inputs(self, connection: Connection, issued: Times, until: int | None = None) -> Inputs:
        return Inputs.read(
            self.workspace,
            connection,
            self.series,
            issued,
            bridge_gaps=self._takes_gaps,
            until=until,
        )

    def _one(self, marks: Times, clock: int, *, present: bool) -> tuple[Forecasts, Frames]:
        with self.workspace.read() as connection:
            inputs = self._inputs(connection, marks, until=clock)
            timeline, times = inputs.timeline, inputs.timeline.coverage.good
            # A past time has a forecast exactly when `between` gives one for it.
            due = timeline.usable & (marks < times.max(initial=0) + STEP)
            chosen = inputs.latest(since=clock - FRESH) if present else timeline[due]
            if len(chosen.issued):
                forecasts = self._forecasts(
                    connection, chosen, inputs.suspects, of=1, clock=clock if present else None
                )
                return forecasts, chosen.frames[np.unique(chosen.inputs)]
            before = times[times <= clock][-SLOTS:]
            start = before[0] if len(before) else clock
            frames = good_frames(connection, self.series, start=start, end=clock)
        reason = self._suspect(inputs) or wording.none_now(
            self.series, times, clock, needs=self._needs, present=present
        )
        return self.no_forecast(reason), frames

    def _suspect(self, inputs: Inputs) -> str | None:
        """The reason for having no forecast, if it is that the last frames are suspect."""
        timeline, last = inputs.timeline, inputs.suspects[-1] if inputs.suspects else None
        if not last or last.time <= timeline.issued.max(initial=0) - FRESH:
            return None
        if last.reason != FROZEN:
            return wording.suspect(self.series, last)
        last_new = timeline.frames.time.max(initial=0)
        return wording.frozen(self.series, last_new) if last.time > last_new else None

    def _forecasts(
        self,
        connection: Connection,
        timeline: Timeline,
        suspects: list[Suspect],
        *,
        of: int,
        clock: int | None = None,
    ) -> Forecasts:
        """The forecasts at the times of a usable `timeline`. `of` is how many times were wanted."""
        source, notes = self._view.source, list(self._problems)
        seen = targets_seen(connection, source, timeline, self.targets)
        if not seen.all():
            names = [name for name, one in zip(self._names, seen.T, strict=True) if not one.all()]
            composites = bool(from_composites(timeline[np.nonzero(~seen)[0]]).all())
            reason = wording.unseen(self.series, names, composites=composites)
            if not seen.any():
                return self.no_forecast(reason, skipped=of)
            notes.append(f"Some forecasts are left out. {reason}")
        kept = np.flatnonzero(seen.any(axis=1))
        timeline, seen = timeline[kept], seen[kept]

        reader = FrameReader(self.workspace, connection, source, timeline.frames)
        probability = np.full((*seen.shape, len(OUTPUTS)), np.nan, np.float32)
        probability[seen] = self._run(reader, timeline, seen)
        objections = [
            reader.cleaning.objection(time) if reader.cleaning else None
            for time in timeline.frames.time.tolist()
        ]
        doubts = find_doubts(self.series, timeline, objections, suspects, clock)
        notes += wording.cautions(self.model.card, self.series, timeline.issued)
        return Forecasts(
            self.series.name,
            self.model.path,
            self._names,
            timeline.issued.astype("datetime64[s]"),
            probability,
            skipped=of - len(timeline.issued),
            notes=[*notes, *(doubt.text for doubt in doubts)],
            falling=wording.falling(self.series, timeline.issued),
            doubts=doubts,
        )

    def _run(self, reader: FrameReader, timeline: Timeline, wanted: Bools) -> NDArray[np.float32]:
        """The model's ten probabilities for each true cell of `wanted`, (times, targets)."""
        when, target = np.nonzero(wanted)
        seasons = season(timeline.issued)[when, None]
        found, done = np.empty((len(when), len(OUTPUTS)), np.float32), 0
        for features in _batches(self._view.by_day(reader, timeline, wanted, cached=False)):
            some = slice(done, done := done + len(features))
            x = self._feed(np.divide(features, 255, dtype=np.float32), target[some])
            found[some] = self.model.run(x, seasons[some])
        return found

    def no_forecast(self, reason: str, *, skipped: int = 0) -> Forecasts:
        """An empty result that says why it is empty."""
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
    """The same rows, in batches that are large enough to be worth a call of the network."""
    waiting = next(pieces)
    for piece in pieces:
        waiting = np.concatenate([waiting, piece])
        while len(waiting) > BATCH:
            yield waiting[:BATCH]
            waiting = waiting[BATCH:]
    yield from np.array_split(waiting, -(-len(waiting) // BATCH))
