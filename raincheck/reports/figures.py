"""The figures of the two reports. Make them inside `chart_style`."""

import io
import textwrap
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from raincheck.analysis.curves import FLAT
from raincheck.analysis.geometry import SEGMENT
from raincheck.data.sources import Feature
from raincheck.reports import words
from raincheck.reports.colours import FAULT, LESS_ERROR, NEUTRAL, RAIN_LINE
from raincheck.results import Findings

_, GREY, INK = NEUTRAL
LINES = ("-", "--", "-.", ":")
MARKERS = "os^Dv"
PANEL_INCHES = 3.7, 2.75
SMALL = 9


def png(figure: Figure, credit: str) -> bytes:
    """The figure as a PNG. The credit is drawn on it, as it may be shared without its page."""
    below = -0.02 / figure.get_figheight()
    figure.text(0.01, below, textwrap.fill(credit, 170), size=7, color=GREY, va="top")
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110, bbox_inches="tight")
    return content.getvalue()


def curves(
    features: list[Feature], models: list[Findings], *, beside_true_rain: bool = False
) -> Figure:
    """A panel for each feature, those against expectation first. Each has one vertical axis."""
    flagged = [any(f.name in model["against"] for model in models) for f in features]
    cols = min(len(features), 2 if len(features) == 4 else 3)
    rows = -(-len(features) // cols)
    height = PANEL_INCHES[1] * rows + 0.5
    figure = Figure((PANEL_INCHES[0] * max(cols, 2.6), height))
    figure.set_layout_engine("none")  # Solving one for 56 axes takes far longer than drawing.
    grid = figure.add_gridspec(
        rows, cols, left=0.07, right=0.98, top=1 - 1.1 / height, bottom=0.45 / height,
        hspace=0.85, wspace=0.1 * cols,
    )  # fmt: skip
    for place, index in enumerate(np.argsort(np.logical_not(flagged), kind="stable")):
        axes = figure.add_subplot(grid[place])
        values = _panel(axes, features[index], index, models)
        if beside_true_rain:
            _add_true_rain(axes, values, models[0]["features"][index]["observed_rain"])
        title = textwrap.fill(_label(features[index], 84), 44)
        verdicts = " / ".join(words.verdict(model["features"][index]) for model in models)
        text = f"{title}\n{textwrap.fill(f'Higher: {verdicts}', 50)}"
        axes.set_title(text, loc="left", size=SMALL, color=FAULT if flagged[index] else INK)
    keys = [
        Line2D([], [], color=INK, ls=line, marker=marker, ms=4, label=model["model"])
        for model, line, marker in zip(models, cycle(LINES), cycle(MARKERS))
    ]
    if beside_true_rain:
        keys += [Line2D([], [], color=RAIN_LINE, ls=":", lw=2, label="true rain at such cells")]
    keys += [Line2D([], [], color=INK, marker="^", ls="", mfc="white", ms=9, label="baseline")]
    spread = [Patch(color="0.93", label="98% of cells")] * models[0]["even"]
    figure.legend(handles=[*keys, *spread], loc="upper center", ncols=4, fontsize=SMALL)
    return figure


def _panel(axes: Any, feature: Feature, index: int, models: list[Findings]) -> np.ndarray:
    """Draw each model's curve for one feature, and return the values along the horizontal axis."""
    seen, (factor, units) = models[0]["features"][index], words.everyday_units(feature.units)
    values, on_axis = factor * np.array(seen["physical_values"]), axes.get_xaxis_transform()
    for model, line, marker in zip(models, cycle(LINES), cycle(MARKERS)):
        row = model["features"][index]
        colour = FAULT if row["verdict"] == "against" else INK
        axes.plot(values, row["curve"], color=colour, ls=line, marker=marker, ms=3, lw=1.8)
        band = np.array(row["curve_interval"], float)
        axes.fill_between(values, *band.T, color=INK, alpha=0.12, lw=0)
        axes.plot(
            factor * row["baseline_value"], 0, "^", c=INK, mfc="white", ms=9, transform=on_axis,
            clip_on=False, zorder=4,
        )  # fmt: skip
    drawn = np.array([model["features"][index]["curve"] for model in models])
    # The vertical range is kept wide enough that a curve which counts as flat also looks flat.
    half = max(0.65 * np.ptp(drawn), 2 * FLAT * abs(models[0]["mean_rain"])) or 1
    middle = (drawn.min() + drawn.max()) / 2
    axes.set_ylim(max(middle - half, min(drawn.min(), 0) - 0.1 * half), middle + half)
    axes.locator_params(nbins=4)
    if models[0]["even"]:
        axes.axvspan(*factor * feature.physical(seen["percentiles"]), color="0.93", zorder=0)
    elif np.median(values) < values[0] + np.ptp(values) / 5:
        _use_square_root_axis(axes, values)
        units = f"{units} (square-root scale)".strip()
    axes.set_xlabel(units, size=SMALL, labelpad=1)
    axes.set_ylabel(f"mean rain, {words.rain_units(models[0])}", size=SMALL, labelpad=2)
    axes.tick_params(labelsize=SMALL - 1)
    return values


def _add_true_rain(axes: Any, values: np.ndarray, observed: list[float | None]) -> None:
    """It shares the models' axis, which then starts at zero, so that heights can be compared."""
    axes.plot(values, np.array(observed, float), ":", color=RAIN_LINE, lw=2)
    lowest, highest = axes.get_ylim()
    highest = max(highest, 1.1 * max(filter(None, observed), default=0))
    axes.set_ylim(min(lowest, -0.04 * highest), highest)


def _use_square_root_axis(axes: Any, values: np.ndarray) -> None:
    """For values of which half would crowd into the first fifth of an even axis."""
    low, spread = values[0], np.ptp(values)
    axes.set_xscale(
        "function",
        functions=(
            lambda x: np.sign(x - low) * np.sqrt(abs(x - low)),
            lambda root: low + np.sign(root) * root**2,
        ),
    )
    ticks = [float(f"{tick:.1g}") + low for tick in spread * np.array([0, 0.04, 0.25, 0.7])]
    axes.set_xticks(ticks, map(words.rounded, ticks))
    axes.set_xlim(low - spread / 1000, low + 1.05 * spread)


def _label(feature: Feature, most: int) -> str:
    """Cut in the middle if need be: the end is what tells one frame from another."""
    text = words.title(feature.name, feature.long_name)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def rankings(features: list[Feature], found: Findings) -> Figure:
    """Both in the order of the prediction, so that a row is one feature."""
    names = [feature.name for feature in features]
    order = [names.index(name) for name in found["by_prediction"]]
    rows, places = [found["features"][index] for index in order], np.arange(len(order))
    figure = Figure((11, 1.3 + 0.26 * len(rows)))
    left, right = figure.subplots(1, 2, sharey=True)
    left.barh(places, [100 * (row["share"] or 0) for row in rows], color=GREY)
    left.set_yticks(places, [_label(features[index], 56) for index in order], size=SMALL)
    left.set(xlabel="share of all influence, %", ylim=(len(rows) - 0.4, -0.6))
    left.set_title("What the prediction leans on")
    colours = [{"helps": LESS_ERROR, "hurts": FAULT}.get(row["effect"], GREY) for row in rows]
    right.barh(places, [row["error"] for row in rows], color=colours)
    ends = np.array([row["error_interval"] or [np.nan] * 2 for row in rows])
    right.hlines(places, *ends.T, color=INK)
    right.axvline(0, color=GREY, lw=1)
    right.set_title("What it does to the error")
    right.set_xlabel(f"reduces it  ←   {words.squared(words.rain_units(found))}   →  raises it")
    right.locator_params(axis="x", nbins=5)
    return figure


def geometry(found: Findings, influence: np.ndarray) -> Figure:
    """The map of influence around a segment, and skill by distance from each side."""
    step, units = (found["spacing_km"], "km") if found["spacing_km"] else (1, "cells")
    figure = Figure((11, 4))
    around, border = figure.subplots(1, 2, width_ratios=(1, 1.3))
    north, east, side = *(step * size / 2 for size in influence.shape), step * SEGMENT
    shares = influence / (influence.max() or 1)
    picture = around.imshow(shares, cmap="Greys", vmin=0, extent=(-east, east, -north, north))
    figure.colorbar(picture, ticks=[0, 1], shrink=0.7).set_ticklabels(["none", "most"])
    around.add_patch(Rectangle((-side / 2,) * 2, side, side, fill=False, color=INK))
    if reach := found["influence"]:
        shown = min(north, side + 1.5 * step * reach["nine_tenths_within_px"])
        angle = np.radians(reach["bearing_degrees"])
        centre = step * reach["offset_px"] * np.array([np.sin(angle), np.cos(angle)])
        around.plot(*centre, "P", color=INK, mfc="white", ms=10)
        around.set(xlim=(-shown, shown), ylim=(-shown, shown))
    around.set(title="Influence around a segment", xlabel=f"{units} east", ylabel=f"{units} north")
    for (name, skill), line in zip(
        found["border"]["skill_by_distance"].items(), LINES, strict=True
    ):
        border.plot(step * np.arange(len(skill)), np.array(skill, float), line, c=INK, label=name)
    if (interior := found["border"]["interior_skill"]) is not None:
        border.axhline(interior, color=GREY, lw=4, alpha=0.5, label="middle of the tile")
    border.set_ylim(max(border.get_ylim()[0], -1), 1)  # A nearly dry line's skill has no floor.
    border.set(title="Skill near each edge of the tile", xlabel=f"{units} from the edge")
    border.set_ylabel("skill: 1 is perfect, 0 is as zero rain")
    figure.legend(loc="outside right center")
    return figure
