"""The factor by which the radar is off, day by day: a mean field bias.

    overall = the gauges' sum / the radar's sum at the gauges
    a day's = (the gauges' sum + PRIOR_MM * overall) / (the radar's sum + PRIOR_MM)

The radar is off by more in widespread rain than in showers, so one factor for all days helps
little. A day with little rain at the gauges says little, and so gets nearly the overall factor.
So does a day with only a gauge or two, as one shower there would scale the whole map.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curate.gauges.pairing import Pairs
from curate.gauges.scores import WET_MM
from db.radar.cadence import Times
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.scores import ratio
from db.support.times import DAY

PRIOR_MM = 20
# A factor needs this many pairs in which both the gauge and the radar are wet, and this much rain
# in all the gauges together.
FEWEST_WET_PAIRS, LEAST_GAUGE_MM = 5, 10
# A day has a factor of its own only if this many stations have a reading in it.
FEWEST_STATIONS = 3


@dataclass(frozen=True)
class LeftOutErrors:
    """The errors of a reading in mm, before and after factors from the other stations."""

    mean_absolute: tuple[float, float]
    root_mean_square: tuple[float, float]


@dataclass(frozen=True)
class Adjustment:
    """`factors` are those of the days that start at `days`. Other times have the `overall` one.

    They rest on so many `readings` of so many `stations`.
    """

    overall: float
    days: Times
    factors: Floats
    errors: LeftOutErrors | None
    readings: int
    stations: int

    @classmethod
    def fit(cls, pairs: Pairs, trusted: Bools) -> Self | None:
        """From the `trusted` pairs. None if too little rain fell."""
        readings, radar = pairs.readings[trusted], pairs.cleaned[trusted]
        gauge = readings.rain_mm
        wet = np.count_nonzero(np.minimum(gauge, radar) >= WET_MM)
        if wet < FEWEST_WET_PAIRS or gauge.sum() < LEAST_GAUGE_MM:
            return None
        days, day = np.unique(readings.day_starts(), return_inverse=True)
        station_days, own = np.unique(readings.station * len(days) + day, return_inverse=True)
        stations_on_day = np.bincount(station_days % len(days))[day]
        # A reading of more than a day counts only for the overall factor.
        in_a_day = readings.within_a_day & (stations_on_day >= FEWEST_STATIONS)
        overall = gauge.sum() / radar.sum()
        of_day = [np.bincount(day, mm * in_a_day) for mm in (gauge, radar)]

        def without_own_station(mm: Floats) -> tuple[Array, Array]:
            """For each pair, the sum at the other stations: on all days, and on its day."""
            station, counted = readings.station, mm * in_a_day * (stations_on_day > FEWEST_STATIONS)
            on_day = np.bincount(day, counted)[day] - np.bincount(own, counted)[own]
            return mm.sum() - np.bincount(station, mm)[station], on_day

        (all_gauges, gauges), (all_radar, radars) = map(without_own_station, (gauge, radar))
        adjusted = radar * _factor(gauges, radars, ratio(all_gauges, all_radar.round(6)))
        return cls(
            float(overall),
            days,
            _factor(of_day[0], of_day[1], overall),
            _errors(radar - gauge, adjusted - gauge),
            len(readings),
            len(np.unique(readings.station)),
        )

    def at(self, times: Times) -> Floats:
        return np.append(self.factors, self.overall)[self._days_of(times)]

    def notes(self, times: Times) -> list[str]:
        """What a user should know of totals whose frames, at these times, are adjusted."""
        low, high = (f"{end(self.at(times)):.2f}" for end in (np.min, np.max))
        by = low if low == high else f"its day's factor, from {low} to {high}"
        notes = [
            f"To agree with {self.readings:,} readings of {self.stations:,} "
            f"gauge{'s' * (self.stations > 1)}, the rain is multiplied by {by}."
        ]
        if unread := np.count_nonzero(self._days_of(times) < 0):
            notes.append(
                f"{unread:,} of {len(times):,} frames are on days with no reading to compare, and "
                f"get the factor of the other days, {self.overall:.2f}."
            )
        if self.errors and self.errors.root_mean_square[1] > self.errors.root_mean_square[0]:
            notes.append(
                "Adjusting does not help here: at a gauge that is left out, it takes the root mean "
                "square error from {:.2f} to {:.2f} mm.".format(*self.errors.root_mean_square)
            )
        return notes

    def _days_of(self, times: Times) -> Ints:
        """Each time's index into `days`, or -1."""
        day = np.searchsorted(self.days, times, "right") - 1
        return np.where(times < self.days[day] + DAY, day, -1)


def _factor(gauge_mm: Array, radar_mm: Array, overall: Floats) -> Floats:
    return (gauge_mm + PRIOR_MM * overall) / (radar_mm + PRIOR_MM)


def _errors(before: Floats, after: Floats) -> LeftOutErrors | None:
    errors = np.abs([before, after])
    if not np.isfinite(errors).all():  # There is only one station with rain.
        return None
    mean, root = errors.mean(axis=1).tolist(), np.sqrt((errors**2).mean(axis=1)).tolist()
    return LeftOutErrors(tuple(mean), tuple(root))
