"""What each command prints for a person. Users' text is never read as markup."""

import shlex
from collections.abc import Iterator

from db.support.cli import some_lines, table
from raincheck.reports import words
from raincheck.reports.words import Result, number, span


def fetched(found: Result) -> Iterator[str]:
    if "estimated_mb" in found:
        yield (
            f"{found['times']:,} times: about {found['estimated_mb'] / 1000:,.1f} GB to download."
        )
        return
    yield (
        f"{found['downloaded']} files downloaded ({found['bytes'] / 1e6:,.0f} MB), "
        f"{found['skipped']} already there."
    )
    yield some_lines("Not in the archive:", found["unavailable"])
    lacking = found["fields_not_in_index"].items()
    yield some_lines(
        "Fields that runs lack:", [f"{name}, in {count} files" for name, count in lacking]
    )
    yield some_lines(
        "Failed; run again to retry:", [f"{name}: {why}" for name, why in found["failed"].items()]
    )


def built(manifest: Result) -> Iterator[str]:
    size, spacing = manifest["tile"], manifest["spacing_km"]
    counts = ", ".join(f"{count:,} {split}" for split, count in manifest["samples"].items())
    at = f" at {spacing:.3g} km" if spacing else ""
    yield f"Samples of {size}x{size}x{len(manifest['features'])}{at}: {counts}."
    yield _cropping(manifest) if "tiling" in manifest else ""
    yield f"To predict: {manifest['label']}, in {manifest['units']}."
    yield f"Rival forecast: {manifest['rival'] or 'none'}."
    yield from (f"{n:,} times left out: {why}." for why, n in manifest["times_left_out"].items())
    yield manifest.get("credit", "")
    yield some_lines("Files refused:", manifest["damaged"])
    yield some_lines("Features that never vary in training:", manifest["constant_features"])


def _cropping(manifest: Result) -> str:
    tiling, grid = manifest["tiling"], manifest["grid"]
    cropped = ", ".join(f"{n} in the {side}" for side, n in tiling["cells_cropped"].items() if n)
    sentences = [
        f"The tiles cover {tiling['share_of_grid']:.0%} of the {grid['rows']}x{grid['cols']} grid."
    ]
    if cropped:
        sentences += [f"Lines of cells cropped: {cropped}. Another tile size may fit better."]
    if (drawn := manifest["settings"]["tiles_per_time"]) < tiling["tiles"]:
        sentences += [f"At each time, {drawn} of the {tiling['tiles']} tiles are drawn at random."]
    return " ".join(sentences)


def trained(found: Result) -> Iterator[str]:
    best = found["best"]
    yield (
        f"Saved {found['model']}: {found['weights']:,} weights, from epoch {best['epoch']}, "
        f"validation MSE {best['validation_mse']:.4g}. Next: `raincheck evaluate`."
    )


def evaluated(found: Result) -> Iterator[str]:
    yield (
        f"{found['model']} on {found['samples']:,} {found['split']} samples "
        f"({found['pixels']:,} pixels), in {found['units']}, with 95% intervals."
        + f" {words.SIMULATED}"
        * found["simulated"]
    )
    if found["samples_without_rival"]:
        yield f"{found['samples_without_rival']:,} more have no rival forecast and are left out."
    thresholds = " / ".join(found["scores"]["model"]["csi"])
    rows = [
        [
            name,
            f"{number(row['mse'])} ({span(row['mse_interval'])})",
            number(row["mae"]),
            number(row["bias"], ".2f"),
            " / ".join(number(csi, ".2f") for csi in row["csi"].values()),
            f"{number(row['model_skill'], '.2f')} ({span(row['model_skill_interval'], '.2f')})"
            if "model_skill" in row
            else "",
        ]
        for name, row in found["scores"].items()
    ]
    yield table(["", "MSE", "MAE", "Bias", f"CSI\n{thresholds}", "Model's skill"], rows)
    yield from words.of_resampling(found)


def swept(found: Result) -> Iterator[str]:
    for model in found["models"]:
        rows = (
            [
                *(row[key] or "" for key in ("name", "shape", "expected", "verdict")),
                f"{row['sparsity']:.0%}",
                f"{row['baseline']:.3f}",
            ]
            for row in model["features"]
        )
        yield table(["Feature", "Curve", "Expected", "Verdict", "At one value", "Baseline"], rows)
        yield from words.of_sensitivity(model)
    yield f"Report: {found['report']}"


def attributed(found: Result) -> Iterator[str]:
    features = {feature["name"]: feature for feature in found["features"]}
    rows = (
        [
            row["name"],
            number(row["share"], ".1%"),
            number(row["prediction"], "+.3g"),
            f"{number(row['error'], '+.3g')} ({span(row['error_interval'], '+.3g')})",
            row["effect"],
        ]
        for row in (features[name] for name in found["by_prediction"])
    )
    units = found["units"]
    headings = [f"Prediction, {units}", f"Error, {words.squared(units)} (95%)"]
    yield table(["Feature", "Share", *headings, "Effect"], rows)
    yield found["note"]
    yield from words.of_attribution(found)
    yield f"Report: {found['report']}"


def demonstrated(found: Result) -> Iterator[str]:
    yield from evaluated(found["evaluation"])
    yield from swept(found["sensitivity"])
    yield from attributed(found["attribution"])
    rows = ([fact, "found" if seen else "NOT FOUND"] for fact, seen in found["planted"].items())
    yield table(["Planted in the simulation", ""], rows)
    yield f"Look at it: raincheck serve {shlex.quote(found['dataset'])}"
