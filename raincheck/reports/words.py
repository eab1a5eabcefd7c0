"""The findings in sentences, for the terminal, the top of each page and a notebook alike."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial

from raincheck.results import Findings

SIMULATED = "The data are simulated."
SHAPES = {
    "rising": "more rain",
    "falling": "less rain",
    "flat": "next to no change",
    "convex": "less rain, then more",
    "concave": "more rain, then less",
    None: "",
}
VERDICTS = {
    "agrees": "as expected",
    "against": "against expectation",
    "ignored": "expected to matter",
    None: "",
}
EFFECTS = {
    "helps": "reduces the error",
    "hurts": "raises the error",
    "idle": "next to no effect",
    "unclear": "could go either way",
}
TOTAL_ROWS = (
    "Added by all features",
    "At the baseline",
    "Not shared out, as the steps are finite",
    "The model's rain, and its error",
)
MOST_NAMED = 12


def number(value: float | None, spec: str = ".3g") -> str:
    return "n/a" if value is None else format(value, spec)


def span(interval: list[float] | None, spec: str = ".3g") -> str:
    return " to ".join(number(end, spec) for end in interval) if interval else "n/a"


def rain_units(found: Findings) -> str:
    """The units of the rain, which for an amount include its period: `mm in 10 min`."""
    if not (minutes := found.get("period_minutes")):
        return found["units"]
    period = f"{minutes:g} min" if minutes % 60 else f"{minutes / 60:g} h"
    return f"{found['units']} in {period}"


def squared(units: str) -> str:
    return f"{units}²" if units.isalpha() else f"({units})²"


def everyday_units(units: str) -> tuple[float, str]:
    """The factor to the units that a forecaster would use, and those."""
    return {"Pa": (0.01, "hPa"), "1": (1, "")}.get(units, (1, units))


def rounded(value: float) -> str:
    """To three figures, or to a whole number from 1,000, and never with an exponent."""
    if abs(value) >= 999.5:
        return f"{value:.0f}"
    return format(Decimal(f"{round(value, 9) + 0.0:.3g}"), "f")


def quantity(value: float, units: str) -> str:
    factor, units = everyday_units(units)
    return f"{rounded(factor * value)} {units}".strip()


def title(name: str, long_name: str) -> str:
    return name if long_name in (name, "") else f"{long_name} ({name})"


def baseline(feature: Findings) -> str:
    return quantity(feature["baseline_value"], feature["units"])


def verdict(feature: Findings) -> str:
    """What more of a feature gives, and whether physics agrees."""
    notes = [VERDICTS[feature["verdict"]], "" if feature["settled"] else "not settled"]
    return ", ".join(filter(None, [SHAPES[feature["shape"]], *notes]))


def total_rows(found: Findings) -> list[tuple[str, float, float]]:
    """The rows under the table of features: a name, the rain and the squared error.

    The first three add up to the last.
    """

    def column(part: str, at_baseline: float, whole: float) -> list[float]:
        added = sum(feature[part] for feature in found["features"])
        return [added, at_baseline, whole - at_baseline - added, whole]

    rain = column("prediction", found["rain_at_baseline"], found["mean_rain"])
    error = column("error", found["error_at_baseline"], found["mean_error"])
    return list(zip(TOTAL_ROWS, rain, error, strict=True))


def of_sweeps(found: Findings, *, long_names: bool = False) -> Iterator[str]:
    for model in found["models"]:
        prefix = f"{model['model']}: " if len(found["models"]) > 1 else ""
        yield from (prefix + line for line in of_sensitivity(model, long_names=long_names))


def of_sensitivity(found: Findings, *, long_names: bool = False) -> Iterator[str]:
    named = partial(_names, found, long_names)
    yield f"Against physical expectation: {named(found['against'])}."
    yield f"Expected to matter, but next to no change: {named(found['ignored'])}."
    yield _beside_true_rain(found)
    yield _rain_at_baseline(found)
    alike = len({feature["samples"] for feature in found["features"]}) == 1
    yield from _run(found, "swept on" if alike else "swept on up to", named)


def of_attribution(found: Findings, *, long_names: bool = False) -> Iterator[str]:
    named = partial(_names, found, long_names)
    effects = {feature["name"]: feature["effect"] for feature in found["features"]}
    helpful = [name for name in found["by_error"] if effects[name] == "helps"]
    yield _beside_true_rain(found)
    yield f"The prediction leans most on: {named(found['by_prediction'][:5])}."
    yield f"The error is reduced most by: {named(helpful[:5])}."
    yield f"Could be pruned because they raise the error: {named(found['hurt'])}."
    yield f"Could be pruned because they do next to nothing: {named(found['idle'])}."
    yield from _geometry(found)
    yield _rain_at_baseline(found)
    yield from _run(found, "explained on", named)
    if too_wet := found["left_out_too_wet"]:
        limit = quantity(found["max_rain"], rain_units(found))
        yield f"{too_wet:,} more were left out for mean rain over {limit}."
    yield (
        "The features' parts add up to the change from the baseline within "
        f"{found['median_gap']:.1%} in every segment of a typical sample, and within "
        f"{found['largest_gap']:.1%} in the worst."
    )
    if found["steps"] and not found["steps_asked"]:
        yield (
            f"Samples this large get only {found['steps']} steps, whose errors mostly cancel in "
            "these means. `raincheck attribute --exact` takes steps until both are under 1%."
        )


def of_data(found: Findings) -> Iterator[str]:
    """What a reader must know of the data behind any result."""
    if found["resampled"] != "days":
        yield "The samples span under five days, so the intervals are too narrow."
    if found["units"] not in ("mm", "mm/h"):
        yield f"Rain and its thresholds are in {found['units']}. Build a new dataset to have mm."
    if found["units"] == "mm" and not found["period_minutes"]:
        yield (
            "The dataset does not record the period of its amounts, so they are classed as hourly. "
            "Run the same `raincheck build` again to record it."
        )
    if found["simulated"]:
        yield SIMULATED


def _names(found: Findings, long_names: bool, names: list[str]) -> str:
    if long_names:
        titles = {row["name"]: title(row["name"], row["long_name"]) for row in found["features"]}
        names = [titles[name] for name in names]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return (("; " if long_names else ", ").join(names[:MOST_NAMED]) or "none") + more


def _run(found: Findings, done: str, named: Callable[[list[str]], str]) -> Iterator[str]:
    why = {
        "settled": "; by then every verdict was settled",
        "limit": ", the most that a run takes unless it is given a number of samples",
    }
    yield (
        f"The model {found['model']} was {done} {found['samples']:,} of the "
        f"{found['samples_available']:,} {found['split']} samples{why.get(found['ended'], '')}."
    )
    if found["unsettled"]:
        yield f"Not settled, so other days may give another verdict: {named(found['unsettled'])}."
    yield from of_data(found)


def _beside_true_rain(found: Findings) -> str:
    predicted, true = found["mean_rain"], found["true_rain"]
    ours, theirs = (quantity(mean, rain_units(found)) for mean in (predicted, true))
    share = f": {rounded(100 * predicted / true)}% of the true rain" if true else ""
    return f"On average the model predicts {ours} where {theirs} fell{share}."


def _rain_at_baseline(found: Findings) -> str:
    units = rain_units(found)
    dry, usual = (quantity(found[key], units) for key in ("rain_at_baseline", "mean_rain"))
    sentence = f"At the baseline the model predicts {dry}, against {usual} on real samples"
    if found["baseline_is_dry"]:
        return f"{sentence}: about zero, as it should be."
    return f"{sentence}. That is NOT about zero: attributions explain only the difference from it."


def _geometry(found: Findings) -> Iterator[str]:
    def distance(pixels: float) -> str:
        spacing = found["spacing_km"]
        return quantity(pixels * (spacing or 1), "km" if spacing else "cells")

    if reach := found["influence"]:
        side = f"the {reach['direction']}" if reach["direction"] else "no one side"
        yield (
            f"Influence comes from {side}: its centre lies {distance(reach['offset_px'])} from "
            "the middle of the segment explained."
        )
        yield (
            f"{reach['share_inside']:.0%} of it lies inside that segment, and 90% within "
            f"{distance(reach['nine_tenths_within_px'])} of its edge."
        )
    widths = found["border"]["width_px"]
    if None in widths.values():
        yield "The model does no better than zero rain here, so no border stands out as weak."
    else:
        sides = ", ".join(f"{side} {distance(width)}" for side, width in widths.items())
        yield f"The model is less skilful within this distance of the tile's edge: {sides}."
