"""`curate totals`: how much rain fell."""

import math
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from curate.totals.areas import read_areas, target_areas
from curate.totals.periods import WHOLE, Calendar, parse_length
from curate.totals.rainfall import MIN_COVERAGE, Rainfall, Total, enough
from curate.totals.writing import Output, write_geotiff, write_netcdf, write_table
from db.radar.accumulation import seconds_in_periods
from db.radar.cadence import Times
from db.store.series import find_series
from db.support.atomic_writes import whole
from db.support.errors import UserError, argument
from db.support.times import When
from db.workspace import Workspace

TABLE, PICTURE = ".csv", ".png"
WRITERS = {TABLE: write_table, ".nc": write_netcdf, ".tif": write_geotiff, ".tiff": write_geotiff}
MOST_PANELS = 36


@dataclass(frozen=True)
class Totals:
    """What was written: `totals` values, which are places or pixels times `periods`.

    Of those, `empty` have too little coverage, and `incomplete` have a value but were not seen all
    the time or all over. `factor` is the one given, or the gauges' over all their days. `notes`
    say what else to know of the totals.
    """

    file: str
    series: str
    start: str
    end: str
    periods: int
    totals: int
    empty: int
    incomplete: int
    highest_mm: float | None
    factor: float
    notes: list[str]


def rain_totals(
    workspace: Workspace,
    out: str | Path,
    *,
    every: str | None = None,
    series: str | None = None,
    start: When | None = None,
    end: When | None = None,
    area: str | Path | None = None,
    timezone: str | None = None,
    day_starts: str | None = None,
    min_coverage: float = MIN_COVERAGE,
    adjust: bool = False,
    factor: float | None = None,
) -> Totals:
    """Write the cleaned rain of each period in mm, with its coverage from 0 to 1.

    `out` ends in `.csv` for the targets or the features of the GeoJSON file `area`, or in `.nc`,
    `.tif` or `.png` for maps. `every` is such as `1h`, `1d`, `1mo` or `all`; by default a day, or
    all for a picture. Periods, `start` and `end` go by the clocks of `timezone`.

    Nothing is added for time that was not seen, and a total with less than `min_coverage` is empty.
    `adjust` multiplies by each day's factor from `compare_gauges`, and `factor` by your own.
    """
    out, calendar = Path(out), Calendar.of(timezone, day_starts)
    kind = _checked_kind(out, area, min_coverage, adjust, factor)
    first = None if start is None else calendar.seconds(start)
    last = None if end is None else calendar.seconds(end, end=True)
    if first is not None and last is not None and first >= last:
        raise UserError(f"{calendar.iso(first)} is not before {calendar.iso(last)}. Swap them.")
    with workspace.read() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
        areas = read_areas(area, chosen) if area else target_areas(connection, chosen)
        if kind == TABLE and not areas:
            raise UserError(
                f"A table needs places, and {chosen.site} has no target. Add one with `curate "
                f"target add`, give {argument('area')}, or write a map: .nc, .tif or .png."
            )
        rainfall = Rainfall(workspace, connection, chosen, first, last)
        every = every or (WHOLE if kind == PICTURE else "1d")
        starts, ends = _periods(rainfall, calendar, every, first, last)
        if kind == PICTURE and len(starts) > MOST_PANELS:
            raise UserError(
                f"A picture shows at most {MOST_PANELS} periods, and these are {len(starts):,}. "
                f"Give {argument('every', WHOLE)} or a shorter time, or write .nc or .tif."
            )
        notes = rainfall.notes(rainfall.weights(starts, ends))
        if adjust:
            from curate.gauges.comparison import gauge_adjustment

            adjustment = gauge_adjustment(workspace, chosen.name)
            factor, rainfall.factors = adjustment.overall, adjustment.at(rainfall.intervals[0])
            notes += adjustment.notes(rainfall.intervals[0])
        elif factor:
            rainfall.factors *= factor
            notes.append(f"The rain is multiplied by {factor:g}.")

        tally = _Tally(min_coverage)
        sums = (
            rainfall.over_areas(areas, starts, ends)
            if kind == TABLE
            else rainfall.maps(starts, ends)
        )
        totals = map(tally.finish, sums)
        output = Output(out, rainfall.contents, calendar, areas, len(starts), totals, notes)
        if kind == PICTURE:
            _write_picture(workspace, connection, output)
        else:
            WRITERS[kind](output)
    return Totals(
        file=str(out),
        series=chosen.name,
        start=calendar.iso(starts[0]),
        end=calendar.iso(ends[-1]),
        periods=len(starts),
        totals=tally.totals,
        empty=tally.empty,
        incomplete=tally.incomplete,
        highest_mm=round(tally.highest_mm, 4) if tally.empty < tally.totals else None,
        factor=factor or 1.0,
        notes=notes,
    )


def _checked_kind(
    out: Path, area: object, min_coverage: float, adjust: bool, factor: float | None
) -> str:
    kind = out.suffix.lower()
    if kind not in (*WRITERS, PICTURE) or out.is_dir():
        raise UserError(f"{out} names no format. Give a name that ends in .csv, .nc, .tif or .png.")
    if area and kind not in (TABLE, PICTURE):
        raise UserError(f"{argument('area')} is for a name that ends in .csv or .png.")
    if not 0 <= min_coverage <= 1:
        raise UserError(f"{argument('min_coverage')} is a share from 0 to 1, such as 0.8.")
    if factor is not None and (adjust or not 0 < factor < math.inf):
        raise UserError(
            f"Give either {argument('adjust', True)} or a {argument('factor')} above 0."
        )
    return kind


def _periods(
    rainfall: Rainfall, calendar: Calendar, every: str, first: int | None, last: int | None
) -> tuple[Times, Times]:
    """The starts and ends of the periods that have a frame, cut off at `first` and `last`.

    A period whose frames are all suspect or damaged is among them, and gets an empty total.
    """
    series, (begins, finishes) = rainfall.series, rainfall.all_intervals
    if series.period_minutes and every.strip().lower() != WHOLE:
        length = parse_length(every, "every")
        if isinstance(length, timedelta) and length < timedelta(minutes=series.period_minutes):
            raise UserError(
                f"{series.name} holds amounts over {series.period_minutes} minutes, which give no "
                f"shorter totals. Give {argument('every', f'{series.period_minutes}min')} or more."
            )
    edges = calendar.edges(every, first or int(begins[0]), last or int(finishes[-1]))
    edges = np.unique(edges.clip(first or edges[0], last or edges[-1]))
    weights = seconds_in_periods(rainfall.all_intervals, (edges[:-1], edges[1:]))
    has_frame = np.diff(weights.indptr) > 0
    if not has_frame.any():
        raise UserError(f"{series.name} has no good frame in that period. See `curate status`.")
    return edges[:-1][has_frame], edges[1:][has_frame]


@dataclass
class _Tally:
    """Gives totals their final values, and counts them on their way to the file."""

    min_coverage: float
    totals: int = 0
    empty: int = 0
    incomplete: int = 0
    highest_mm: float = 0.0

    def finish(self, total: Total) -> Total:
        given = enough(total.coverage, self.min_coverage)
        rain_mm = np.where(given, total.rain_mm, np.nan)
        self.totals += given.size
        self.empty += int((~given).sum())
        self.incomplete += int((given & ~enough(total.coverage, 1)).sum())
        self.highest_mm = max(self.highest_mm, float(rain_mm[given].max(initial=0)))
        return total._replace(rain_mm=rain_mm)


def _write_picture(workspace: Workspace, connection: Connection, output: Output) -> None:
    from curate.exports.sheets import map_painter
    from curate.totals.drawing import draw_totals

    series, maps, most_seen = output.contents.series, [], 0.0
    for total in output.totals:
        start, end = (f"{output.calendar.local(time):%Y-%m-%d %H:%M}" for time in total[:2])
        seen = np.median(total.coverage[total.coverage > 0]) if total.coverage.any() else 0
        most_seen = max(most_seen, float(seen))
        lack = f", {math.floor(100 * seen + 1e-4)}% seen" if seen < 1 - 1e-6 else ""
        end = end[11:] if end[:10] == start[:10] else end.removeprefix(start[:5])
        maps.append((f"{start} to {end}{lack}", total.rain_mm.astype("f4")))
    if all(np.isnan(mm).all() for _, mm in maps):
        lower = argument("min_coverage", math.floor(100 * most_seen) / 100)
        raise UserError(
            f"The map would be empty, as the radar saw at most {most_seen:.1%} of a period. To "
            f"draw the rain that it did see, give {lower}."
        )
    picture = draw_totals(
        map_painter(workspace, connection, series),
        maps,
        title=f"Rain by radar: {series.site_facts.name or series.site}, {series.product}",
        places=output.areas,
        notes=[f"Times are in {output.calendar.zone}.", *output.notes],
    )
    with whole(output.path) as draft:
        picture.save(draft, "PNG")
