"""The comparison with gauges as tables, and as a page."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from curate.gauges.pairing import Pairs
from db.support.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from curate.gauges.comparison import GaugeComparison, RawAndCleaned

COLUMNS = ("radar", "pairs", "gauges, mm", "bias", "correlation", "wet or dry agrees")


def score_rows(parts: Mapping[str, "RawAndCleaned"], *, with_raw: bool) -> list[list[str | int]]:
    """For each part, its name and COLUMNS."""
    return [
        [
            name,
            kind,
            one.pairs,
            round(one.gauge_mm),
            _shown(one.bias, ".2f"),
            _shown(one.correlation, ".2f"),
            _shown(one.wet_or_dry, ".0%"),
        ]
        for name, both in parts.items()
        for kind, one in (("raw", both.raw), ("cleaned", both.cleaned))[not with_raw :]
    ]


def _shown(score: Estimate, form: str) -> str:
    if score.value is None:
        return "-"
    return f"{score.value:{form}}" + (
        "" if score.low is None else f" ({score.low:{form}} to {score.high:{form}})"
    )


def tables(comparison: "GaugeComparison") -> dict[str, list[list[str | int]]]:
    """The rows of each table, by its title. Parts get raw rows only if cleaning changed any."""
    with_raw = comparison.overall.raw != comparison.overall.cleaned
    return {
        "all": score_rows({"all": comparison.overall}, with_raw=True),
        "month": score_rows(comparison.by_month, with_raw=with_raw),
        "gauge's amount": score_rows(comparison.by_amount, with_raw=with_raw),
        "station": score_rows(comparison.by_station, with_raw=with_raw),
    }


def write_comparison(path: Path, comparison: "GaugeComparison", pairs: Pairs, credit: str) -> None:
    from db.support.reports import chart_style, write_page

    with chart_style():
        figure = _figure(pairs)
    context = {"it": comparison, "tables": tables(comparison), "columns": COLUMNS}
    write_page(
        path, "curate.gauges", "comparison.html", context | {"figure": figure, "credit": credit}
    )


def _figure(pairs: Pairs) -> "Figure":
    """Each reading against the radar's total, and each station's bias where it stands."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure, gauge = Figure((11, 4.6)), pairs.readings.rain_mm
    scatter, places = figure.subplots(1, 2)
    top = 1.05 * max(gauge.max(), pairs.cleaned.max(), 1)
    wet = (gauge > 0) | (pairs.cleaned > 0)
    scatter.plot(gauge[wet], pairs.cleaned[wet], ".", alpha=0.35, markersize=4, rasterized=True)
    scatter.axline((0, 0), (top, top), color="#566070", linewidth=1)
    for scale in (scatter.set_xscale, scatter.set_yscale):
        scale("function", functions=(lambda mm: np.sqrt(np.maximum(mm, 0)), np.square))
    ticks = [mm for mm in (0, 1, 5, 10, 20, 50, 100, 200, 500) if mm < top]
    scatter.set(xlim=(0, top), ylim=(0, top), xticks=ticks, yticks=ticks, title="Each reading")
    scatter.set(xlabel="gauge, mm", ylabel="cleaned radar, mm")

    gauges, radars = (np.bincount(pairs.readings.station, mm) for mm in (gauge, pairs.cleaned))
    shown = np.flatnonzero(gauges > 0)
    lat, lon = np.reshape([pairs.stations[at][1:] for at in shown], (-1, 2)).T
    bias = (radars[shown] / gauges[shown]).clip(0.25, 4)
    dots = places.scatter(lon, lat, 30, bias, cmap="RdBu", norm=LogNorm(0.25, 4), edgecolors="grey")
    places.set(xlabel="longitude", ylabel="latitude", title="Each station with rain")
    places.set_aspect(
        1 / np.cos(np.radians(pairs.stations[pairs.readings.station[0]].lat)), "datalim"
    )
    bar = figure.colorbar(
        dots, label="bias: radar over gauge", ticks=[0.25, 0.5, 1, 2, 4], format="%g"
    )
    bar.minorticks_off()
    return figure
