"""What each command prints for a person. Users' text is never read as markup."""

import shlex
from collections.abc import Iterator

from db.support.cli import some_lines, table
from raincheck.reports import words
from raincheck.reports.words import number, span
from raincheck.results import Findings


def fetched(found: Findings) -> Iterator[str]:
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


def built(manifest: Findings) -> Iterator[str]:
    size, spacing = manifest["tile"], manifest["spacing_km"]
    counts = ", ".join(f"{count:,} {split}" for split, count in manifest["samples"].items())
    at = f" at {spacing:.3g} km" if spacing else ""
    yield f"Samples of {size}x{size}x{len(manifest['features'])}{at}: {counts}."
    yield _cropping(manifest) if "tiling" in manifest else ""
    yield f"To predict: {manifest['label']}, in {words.rain_units(manifest)}."
    yield f"Rival forecast: {manifest['rival'] or 'none'}."
    yield from (f"{n:,} times left out: {why}." for why, n in manifest["times_left_out"].items())
    yield manifest.get("credit", "")
    yield some_lines("Files refused:", manifest["damaged"])
    yield some_lines("Features that never vary in training:", manifest["constant_features"])


def _cropping(manifest: Findings) -> str:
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


def trained(found: Findings) -> Iterator[str]:
    best = found["best"]
    yield (
        f"Saved {found['model']}: {found['weights']:,} weights, from epoch {best['epoch']}, "
        f"validation MSE {best['validation_mse']:.4g}. Next: `raincheck evaluate`."
    )


def evaluated(found: Findings) -> Iterator[str]:
    yield (
        f"{found['model']} on {found['samples']:,} {found['split']} samples "
        f"({found['pixels']:,} pixels), in {words.rain_units(found)}, with 95% intervals."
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
    yield table(["", "MSE", "MAE", "Bias", f"CSI at {thresholds} mm/h", "Model's skill"], rows)
    yield from words.of_data(found)
    yield found["credit"]


def swept(found: Findings) -> Iterator[str]:
    for model in found["models"]:
        rows = (
            [row["name"], row["long_name"], words.verdict(row), words.baseline(row), row["samples"]]
            for row in model["features"]
        )
        yield f"The model {model['model']}:" if len(found["models"]) > 1 else ""
        yield table(["Feature", "", "Higher values give", "Baseline", "Samples"], rows) + "\n"
        yield from words.of_sensitivity(model)
    yield found["models"][0]["credit"]
    yield f"Report: {found['report']}"


def attributed(found: Findings) -> Iterator[str]:
    features = {feature["name"]: feature for feature in found["features"]}
    rows = [
        [
            row["name"],
            words.baseline(row),
            number(row["share"], ".1%"),
            number(row["prediction"], "+.3g"),
            f"{number(row['error'], '+.3g')} ({span(row['error_interval'], '+.3g')})",
            words.EFFECTS[row["effect"]],
        ]
        for row in (features[name] for name in found["by_prediction"])
    ]
    for name, rain, error in words.total_rows(found):
        rows.append([name, "", "", number(rain, "+.3g"), number(error, "+.3g"), ""])
    units = words.rain_units(found)
    headings = [f"Rain added, {units}", f"Error added, {words.squared(units)} (95%)"]
    yield table(["Feature", "Baseline", "Share", *headings, "Effect"], rows) + "\n"
    yield f"Each feature is compared with its baseline. {found['note']}"
    yield from words.of_attribution(found)
    yield found["credit"]
    yield f"Report: {found['report']}"


def planted(found: Findings) -> Iterator[str]:
    rows = ([fact, "found" if seen else "NOT FOUND"] for fact, seen in found["planted"].items())
    yield table(["Planted in the simulation", ""], rows) + "\n"
    yield f"Look at it: raincheck serve {shlex.quote(found['dataset'])}"


def demonstrated(found: Findings) -> Iterator[str]:
    parts = {"evaluation": evaluated, "sensitivity": swept, "attribution": attributed}
    for key, lines in parts.items():
        yield "\n".join(filter(None, lines(found[key]))) + "\n"
    yield from planted(found)
