"""`sensitivity`: sweep each feature over many samples, judge the curves and derive a baseline."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError
from raincheck.analysis import curves, distribution
from raincheck.data.dataset import Dataset
from raincheck.data.splits import SPLITS
from raincheck.errors import FailedRun, refuse_newer
from raincheck.model.experiment import Experiment
from raincheck.storage import digest, read_arrays, read_json, write_arrays, write_bytes, write_json
from raincheck.tasks import Workers, workers

FORMAT = 1
RESULT = "sensitivity.json"
SAMPLES_FOR_THE_DATA = 1000
SAMPLES_A_HISTOGRAM = 20


def sensitivity(
    dataset: Path | str,
    models: Any = None,
    *,
    split: str = "validation",
    samples: int = 1000,
    points: int = 11,
    expectations: Path | str | None = None,
    results: Path | str | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Mean rain as each feature's whole field goes from 0 to 1, for one model or a list of them.

    Returns the report's path and, per model, each feature's curve, shape, verdict and baseline.
    Finished samples are kept, so a second run only judges the curves again. A whole field at one
    value is weather that never happens: read a curve beside its `share_of_cells`.
    """
    from raincheck.reports.pages import write_sensitivity

    if samples < 1 or not 3 <= points <= 101:
        raise UserError("Give at least 1 sample, and from 3 to 101 points.")
    data = Dataset(dataset)
    experiments = _experiments(data, models, results)
    table = curves.Expectations(Path(expectations or _editable_expectations(data)))
    numbers, values = data.split(split, at_most=samples).tolist(), np.linspace(0, 1, points)
    shared = [path for experiment in experiments for path in experiment.shared_paths(scheduler)]
    found = []
    with workers(scheduler, shared=shared) as pool:
        shown = _what_the_data_show(experiments[0], values, pool)
        for experiment in experiments:
            sweep = partial(_sweep, experiment=experiment, values=values)
            swept = list(pool.map(sweep, numbers, doing=f"Sweeping {experiment.name}"))
            means = {key: np.mean([one[key] for one in swept], axis=0) for key in swept[0]}
            result = _judged(experiment, means, values, shown, table)
            found.append(result | {"split": split, "samples": len(numbers)})
            write_json(experiment.results / RESULT, found[-1])
    return {"report": str(write_sensitivity(data, found, experiments[0].results)), "models": found}


def _experiments(data: Dataset, models: Any, results: Path | str | None) -> list[Experiment]:
    experiments: list[Experiment] = []
    for model in (models or [None]) if isinstance(models, list | tuple) else [models]:
        experiment = Experiment.of(data, model, results)
        if any(experiment.name == other.name for other in experiments):
            experiment = replace(experiment, name=f"{experiment.name} ({len(experiments) + 1})")
        experiments.append(experiment)
    return experiments


def stored_sensitivity(experiment: Experiment) -> dict[str, Any] | None:
    if not (path := experiment.results / RESULT).exists():
        return None
    result = read_json(path)
    refuse_newer(result.get("format"), known=FORMAT, what=str(path))
    return result


def _editable_expectations(data: Dataset) -> Path:
    path = data.path / curves.BUILT_IN_EXPECTATIONS.name
    if not path.exists():
        with suppress(OSError):  # A dataset may be someone else's, and read-only.
            write_bytes(path, curves.BUILT_IN_EXPECTATIONS.read_bytes())
    return path if path.exists() else curves.BUILT_IN_EXPECTATIONS


def _what_the_data_show(
    experiment: Experiment, values: np.ndarray, pool: Workers
) -> list[dict[str, Any]]:
    data, path = (
        experiment.dataset,
        experiment.results.parent / f"data-{digest(experiment.dataset.id)}.npz",
    )
    if not path.exists():
        # A dataset built only to test a model has no training split.
        split = next(name for name in SPLITS if data.in_split(name).any())
        numbers = data.split(split, at_most=SAMPLES_FOR_THE_DATA)
        groups = np.array_split(numbers, -(-len(numbers) // SAMPLES_A_HISTOGRAM))
        sums = sum(pool.map(partial(_histograms, data=data), groups, doing="Reading the data"))
        write_arrays(path, {"sums": sums})
    return [distribution.describe(one, values) for one in read_arrays(path)["sums"].swapaxes(0, 1)]


def _histograms(numbers: np.ndarray, *, data: Dataset) -> np.ndarray:
    return np.asarray(sum(distribution.histograms(data.sample(number)) for number in numbers))


@lru_cache(maxsize=2)
def _sweeper(model: Any, _key: str) -> Any:
    from raincheck.gradients.sweeps import Sweeper

    return Sweeper(model)


def _sweep(number: int, *, experiment: Experiment, values: np.ndarray) -> dict[str, np.ndarray]:
    path = experiment.results / f"sweeps-{len(values)}" / f"{number}.npz"
    if not path.exists():
        x = experiment.dataset.sample(number).x
        usual = experiment.predict(x[None]).mean()
        swept = _sweeper(experiment.model, experiment.key).mean_rain(x, values)
        if not np.isfinite(swept).all():
            raise FailedRun(
                f"{experiment.name} gives rain that is not finite for inputs in [0, 1]."
            )
        write_arrays(path, {"curves": swept, "usual": usual})
    return read_arrays(path)


def _judged(
    experiment: Experiment,
    means: dict[str, np.ndarray],
    values: np.ndarray,
    shown: list[dict[str, Any]],
    table: curves.Expectations,
) -> dict[str, Any]:
    data, usual, features = experiment.dataset, float(means["usual"]), []
    if not means["curves"].any():
        raise FailedRun(f"{experiment.name} predicts no rain whatever it is given: it is dead.")
    for feature, curve, seen in zip(data.features, means["curves"], shown, strict=True):
        shape = curves.shape_of(curve, usual_rain=usual)
        expected = table.shape_for(feature.name, feature.variable)
        baseline = curves.baseline_of(curve, values, shape, seen["percentiles"])
        features.append(
            {
                "name": feature.name,
                "shape": shape,
                "expected": expected,
                "verdict": curves.verdict(shape, expected),
                # A feature that never varied is always 0, and any other baseline would credit it.
                "baseline": baseline if feature.high > feature.low else 0.0,
                "curve": curve.tolist(),
                **seen,
            }
        )
    baselines = np.array([feature["baseline"] for feature in features], np.float32)
    rain = experiment.predict(np.broadcast_to(baselines, (1, *data.shape)))
    return {
        "format": FORMAT,
        "model": experiment.name,
        "units": data.units,
        "simulated": data.simulated,
        "values": values.tolist(),
        "mean_rain": usual,
        "rain_at_baseline": float(rain.mean()),
        "most_rain_at_baseline": float(rain.max()),
        "baseline_is_dry": bool(abs(rain.mean()) <= curves.FLAT * abs(usual)),
        "against": [f["name"] for f in features if f["verdict"] == "against"],
        "ignored": [f["name"] for f in features if f["verdict"] == "ignored"],
        "features": features,
    }
