"""The radar's total at each gauge, over each of the gauge's own periods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from curate.exports.contents import NoFrames
from curate.gauges.scores import terms
from curate.totals.rainfall import Rainfall, enough
from db.radar.series import Series
from db.store.frames import frame_times
from db.store.gauges import Readings, Station, standing_readings, station_pixels
from db.support.arrays import Floats, Ints
from db.support.errors import UserError, argument
from db.support.progress import progress
from db.support.times import DAY, HOUR, When, iso, period_seconds
from db.workspace import Workspace

# Readings are paired a block at a time, with about this many frames at all gauges in memory.
FRAMES_PER_BLOCK = 2000


@dataclass(frozen=True)
class Pairs:
    """The `readings` that the radar saw enough of, with its `raw` and `cleaned` totals in mm.

    `shifted` is (shifts, days, 2, 7): sums of `terms` with the gauges' times as they are and as
    shifted, over the readings that have a total both ways. `left_out` counts readings by reason.
    """

    stations: list[Station]
    readings: Readings
    raw: Floats
    cleaned: Floats
    shifted: Floats
    left_out: dict[str, int]
    notes: list[str]


def pair_readings(
    workspace: Workspace,
    connection: Connection,
    series: Series,
    *,
    start: When | None = None,
    end: When | None = None,
    min_coverage: float,
    shift_hours: Sequence[int] = (),
) -> Pairs:
    """Of the readings whose periods lie within `start` and `end`."""
    stations, readings = standing_readings(connection)
    if not stations:
        raise UserError("There are no gauges. Run `curate gauges import FILE`.")
    pixels, (first, last) = station_pixels(series, stations), period_seconds(start, end)
    if (pixels < 0).all():
        raise UserError(
            f"No gauge is on the map of {series.name}. Check that latitude and longitude are not "
            "swapped and that west is negative, then import the table again."
        )
    spans = _spans(readings, series, connection)
    readings = readings[(readings.start >= (first or 0)) & (readings.end <= (last or np.inf) + 1)]
    on_map = pixels[readings.station] >= 0
    left_out, readings = {"they are off the map": int((~on_map).sum())}, readings[on_map]
    if not len(readings):
        raise UserError(f"No reading lies in that period. {spans}")

    reach = HOUR * max(map(abs, shift_hours), default=0)
    period = int(readings.start.min()) - reach, int(readings.end.max()) + reach
    try:
        rainfall = Rainfall(workspace, connection, series, *period)
    except NoFrames:
        raise UserError(f"The gauges and the radar have no time in common. {spans}") from None
    days, day = np.unique((readings.end - 1) // DAY, return_inverse=True)
    totals, shifted = (
        np.full((len(readings), 2), np.nan),
        np.zeros((len(shift_hours), len(days), 2, 7)),
    )
    frame_start, frame_end = rainfall.intervals
    limits = np.searchsorted(readings.end, frame_end[FRAMES_PER_BLOCK::FRAMES_PER_BLOCK])
    with progress("Comparing with gauges", len(readings)) as advance:
        for at in filter(len, np.split(np.arange(len(readings)), limits)):
            block = readings[at]
            frames = slice(
                int(np.searchsorted(frame_end, block.start.min() - reach, "right")),
                int(np.searchsorted(frame_start, block.end.max() + reach)),
            )
            sums = _Block(rainfall, frames, block, pixels, min_coverage)
            totals[at] = own = sums.totals(0)
            for number, hours in enumerate(shift_hours):
                moved = sums.totals(hours * HOUR)[:, 1]
                both = np.isfinite(moved + own[:, 1])
                two = [terms(block.rain_mm[both], radar[both]) for radar in (own[:, 1], moved)]
                np.add.at(shifted[number], day[at][both], np.stack(two, axis=1))
            advance(len(at))

    seen = np.isfinite(totals[:, 1])
    left_out["the radar saw too little of them"] = int((~seen).sum())
    if not seen.any():
        raise UserError(
            f"The radar saw under {min_coverage:.0%} of every reading's period. {spans} Check "
            f"the gauges' time zone, or lower {argument('min_coverage')}."
        )
    readings, (raw, cleaned) = readings[seen], totals[seen].T
    periods = np.unique(np.column_stack([readings.start, readings.end]), axis=0)
    notes = rainfall.notes(rainfall.weights(*periods.T))
    left_out = {reason: count for reason, count in left_out.items() if count}
    return Pairs(stations, readings, raw, cleaned, shifted, left_out, notes)


def _spans(readings: Readings, series: Series, connection: Connection) -> str:
    times = frame_times(connection, series)
    frames = f"{iso(times[0])} to {iso(times[-1])}" if len(times) else "no time"
    return (
        f"The gauges cover {iso(readings.start.min())} to {iso(readings.end.max())}, "
        f"and {series.name} covers {frames}."
    )


class _Block:
    """Some readings, with the rates at their stations in the `frames` around their times."""

    def __init__(
        self, rainfall: Rainfall, frames: slice, readings: Readings, pixels: Ints, least: float
    ) -> None:
        self._rainfall, self._frames, self._least = rainfall, frames, least
        stations, self._station = np.unique(readings.station, return_inverse=True)
        periods = np.column_stack([readings.start, readings.end])
        self._periods, self._period = np.unique(periods, axis=0, return_inverse=True)
        rates = rainfall.at_pixels(frames, pixels[stations])
        values = np.concatenate([np.nan_to_num(rates), np.isfinite(rates[:, :1])], axis=1)
        self._values = values.reshape(len(rates), 3 * len(stations)).astype(float)

    def totals(self, shift: int) -> Floats:
        """(readings, 2): raw and cleaned mm, `shift` seconds later; NaN if too little is seen."""
        starts, ends = (self._periods + shift).T
        sums = self._rainfall.weights(starts, ends)[:, self._frames] @ self._values
        own = sums.reshape(len(starts), 3, -1)[self._period, :, self._station]
        coverage = own[:, 2:] / (ends - starts)[self._period, None]
        return np.where(enough(coverage, self._least), own[:, :2] / HOUR, np.nan)
