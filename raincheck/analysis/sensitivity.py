"""`sensitivity`: sweep each feature over many samples, judge the curves and derive a baseline."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from db.support.atomic_writes import always
from db.support.errors import UserError, listed
from db.support.progress import progress
from db.support.splits import SPLITS
from raincheck.analysis import curves, distribution
from raincheck.analysis.sampling import by_day, how_it_ended
from raincheck.data.dataset import Dataset
from raincheck.errors import FailedRun, refuse_newer
from raincheck.model.experiment import Experiment
from raincheck.reports import words
from raincheck.results import Result
from raincheck.storage import digest, read_arrays, read_json, write_arrays, write_bytes, write_json
from raincheck.tasks import Workers, workers

FORMAT = 2
RESULT = "sensitivity.json"
FIRST_LOOK, MOST_SAMPLES = 16, 1000
#: A default run predicts at most this many pixels, as many as 64 full sweeps of HRRR's 56 fields.
MOST_PIXELS = 64 * 56 * 11 * 256**2
SAMPLES_FOR_THE_DATA, CELLS_FOR_THE_DATA = 500, 400_000

#: (positions in the order of samples, features) -> (samples, features, points) mean rain.
Sweep = Callable[[range, list[int]], np.ndarray]


def sensitivity(
    dataset: Dataset | Path | str,
    models: Any = None,
    *,
    split: str = "validation",
    samples: int | None = None,
    points: int = 11,
    even: bool = False,
    seed: int = 0,
    expectations: Path | str | None = None,
    results: Path | str | None = None,
    scheduler: str | None = None,
) -> Result:
    """Mean rain as each feature's whole field goes through its usual values.

    `models` is one model or a list of them. The values lie where the training data do; with
    `even`, they are evenly spaced from the least to the greatest, as in the article. Each feature
    is swept on samples drawn by `seed` until the shape of its curve is settled, or else on just
    `samples` of them. Finished sweeps are kept, so a second run only judges the curves again.

    Returns the `report`'s path and, in `models`, each feature's curve, shape, verdict and baseline.
    """
    from raincheck.reports.pages import write_sensitivity

    if (samples is not None and samples < 1) or not 3 <= points <= 101:
        raise UserError("Give at least 1 sample, and from 3 to 101 points.")
    data = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    experiments = _experiments(data, models, results)
    table = curves.Expectations(Path(expectations or _editable_expectations(data)))
    available = data.shuffled(split, seed).tolist()
    numbers = available[: samples or MOST_SAMPLES]
    shared = [path for experiment in experiments for path in experiment.shared_paths(scheduler)]
    found = []
    with workers(scheduler, shared=shared) as pool:
        shown = _what_the_data_show(experiments[0], pool, points=points, even=even)
        values = np.array([seen["values"] for seen in shown])
        for experiment in experiments:
            usual = _usual_rain(experiment, numbers, pool)
            swept = _swept(
                experiment, numbers, values, usual["mean_rain"], pool, stopping=not samples
            )
            used = max(curve.samples for curve in swept)
            settled = all(curve.settled for curve in swept)
            run = {
                "split": split,
                "samples": used,
                "samples_available": len(available),
                "ended": how_it_ended(used, len(available), asked=bool(samples), settled=settled),
                "resampled": "days" if by_day(data.time[numbers[:used]]) else "times",
                "even": even,
            }
            found.append(_judged(experiment, swept, usual, shown, table) | run)
            write_json(experiment.results / RESULT, found[-1])
    report = write_sensitivity(data, found, experiments[0].results)
    return Result({"report": str(report), "models": found}, words.of_sweeps)


def sweep_until_settled(
    sweep: Sweep, times: np.ndarray, *, features: int, usual_rain: float, most_sweeps: int
) -> list[curves.Curve]:
    """Double the samples of the features whose shape is in doubt, while `most_sweeps` allows.

    `times` are those of the samples, in the order in which they are taken.
    """
    rows: dict[int, list[np.ndarray]] = {feature: [] for feature in range(features)}
    found: dict[int, curves.Curve] = {}
    doubtful, done, left = list(rows), 0, most_sweeps
    while doubtful:
        most = min(len(times), max(done + left // len(doubtful), FIRST_LOOK))
        count = min(max(2 * done, FIRST_LOOK), most)
        swept = sweep(range(done, count), doubtful)
        left -= (count - done) * len(doubtful)
        for column, feature in enumerate(doubtful):
            rows[feature].extend(swept[:, column])
            found[feature] = curves.Curve.of(
                np.array(rows[feature]), times[:count], usual_rain=usual_rain, early=count < most
            )
        doubtful, done = [f for f in doubtful if count < most and not found[f].settled], count
    return list(found.values())


def stored_sensitivity(experiment: Experiment) -> dict[str, Any] | None:
    if not (path := experiment.results / RESULT).exists():
        return None
    result = read_json(path)
    refuse_newer(result, known=FORMAT, what=str(path))
    return result


def _experiments(data: Dataset, models: Any, results: Path | str | None) -> list[Experiment]:
    experiments: list[Experiment] = []
    for model in listed(models) or [None]:
        experiment = Experiment.of(data, model, results)
        if any(experiment.name == other.name for other in experiments):
            experiment = replace(experiment, name=f"{experiment.name} ({len(experiments) + 1})")
        experiments.append(experiment)
    return experiments


def _editable_expectations(data: Dataset) -> Path:
    path = data.path / curves.BUILT_IN_EXPECTATIONS.name
    if not path.exists():
        with suppress(OSError):  # A dataset may be someone else's, and read-only.
            write_bytes(path, curves.BUILT_IN_EXPECTATIONS.read_bytes())
    return path if path.exists() else curves.BUILT_IN_EXPECTATIONS


def _what_the_data_show(
    experiment: Experiment, pool: Workers, *, points: int, even: bool
) -> list[dict[str, Any]]:
    data = experiment.dataset
    path = experiment.results.parent / f"data-{digest(data.id, points, even)}.json"
    if not path.exists():
        # A dataset built only to test a model has no training split.
        split = next(name for name in SPLITS if data.in_split(name).any())
        numbers = data.split(split, at_most=SAMPLES_FOR_THE_DATA).tolist()
        draw = partial(_cells, data=data, count=CELLS_FOR_THE_DATA // len(numbers))
        *columns, rain = np.concatenate(list(pool.map(draw, numbers, doing="Reading the data"))).T
        shown = [distribution.describe(one, rain, points=points, even=even) for one in columns]
        write_bytes(path, json.dumps(shown).encode(), supersedes=always)
    return read_json(path)


def _cells(number: int, *, data: Dataset, count: int) -> np.ndarray:
    return distribution.some_cells(data.sample(number), count, np.random.default_rng(number))


def _usual_rain(experiment: Experiment, numbers: list[int], pool: Workers) -> dict[str, float]:
    """The mean predicted and true rain, at the cells where the true rain is known.

    They are taken over every sample that the run may take, so that a "flat" curve means the same
    whenever the run stops.
    """
    numbers = sorted(numbers)
    path = experiment.results / f"usual-rain-{digest(numbers)[:8]}.npz"
    if not path.exists():
        sums = pool.map(partial(_rain_sums, experiment=experiment), numbers, doing="Predicting")
        predicted, true, cells = np.sum(list(sums), axis=0)
        write_arrays(path, {"mean_rain": predicted / cells, "true_rain": true / cells})
    return {name: float(mean) for name, mean in read_arrays(path).items()}


def _rain_sums(number: int, *, experiment: Experiment) -> list[float]:
    sample = experiment.dataset.sample(number)
    known = np.isfinite(sample.rain)
    predicted = experiment.predict(sample.x[None])[0]
    return [predicted[known].sum(), sample.rain[known].sum(dtype=float), known.sum()]


def _swept(
    experiment: Experiment,
    numbers: list[int],
    values: np.ndarray,
    usual: float,
    pool: Workers,
    *,
    stopping: bool,
) -> list[curves.Curve]:
    data, (features, points) = experiment.dataset, values.shape
    times, total = data.time[numbers], len(numbers) * features
    most = max(MOST_PIXELS // (points * data.shape[0] * data.shape[1]), FIRST_LOOK * features)
    title = f"Sweeping {experiment.name}" + " (may end sooner)" * stopping
    with progress(title, min(total, most) if stopping else total) as advance:

        def sweep(positions: range, chosen: list[int]) -> np.ndarray:
            task = partial(_sweep, experiment=experiment, values=values, features=chosen)
            rows = []
            for row in pool.results(task, [numbers[position] for position in positions]):
                rows.append(row)
                advance(len(chosen))
            return np.array(rows)

        if stopping:
            return sweep_until_settled(
                sweep, times, features=features, usual_rain=usual, most_sweeps=most
            )
        by_feature = sweep(range(len(numbers)), list(range(features))).swapaxes(0, 1)
        return [curves.Curve.of(rows, times, usual_rain=usual, early=False) for rows in by_feature]


@lru_cache(maxsize=2)
def _sweeper(model: Any, _key: str) -> Any:
    from raincheck.gradients import Sweeper

    return Sweeper(model)


def _sweep(
    number: int, *, experiment: Experiment, values: np.ndarray, features: list[int]
) -> np.ndarray:
    """(features, points). A sample's file has NaN for the features not yet swept on it."""
    path = experiment.results / f"sweeps-{digest(values.tolist())[:8]}" / f"{number}.npz"
    swept = read_arrays(path)["curves"] if path.exists() else np.full(values.shape, np.nan)
    if to_do := {feature: values[feature] for feature in features if np.isnan(swept[feature, 0])}:
        x = experiment.dataset.sample(number).x
        swept[list(to_do)] = _sweeper(experiment.model, experiment.key).mean_rain(x, to_do)
        if not np.isfinite(swept[features]).all():
            raise FailedRun(
                f"{experiment.name} gives rain that is not finite for inputs in [0, 1]."
            )
        write_arrays(path, {"curves": swept})
    return swept[features]


def _judged(
    experiment: Experiment,
    swept: list[curves.Curve],
    usual: dict[str, float],
    shown: list[dict[str, Any]],
    table: curves.Expectations,
) -> dict[str, Any]:
    data, features = experiment.dataset, []
    if not any(curve.rain.any() for curve in swept):
        raise FailedRun(f"{experiment.name} predicts no rain whatever it is given: it is dead.")
    for feature, curve, seen in zip(data.shown_features, swept, shown, strict=True):
        is_rain = data.is_rain(feature)
        expected = table.shape_for(feature.name, feature.variable, *["rain"] * is_rain)
        baseline, reason = curves.baseline_of(
            curve, seen["values"], seen["percentiles"], is_rain=is_rain
        )
        if feature.low == feature.high:  # A constant is scaled to 0, and must get no attribution.
            baseline, reason = 0.0, "its only value"
        features.append(
            {
                **feature.with_baseline(baseline),
                "baseline_reason": reason,
                "shape": curve.shape,
                "expected": expected,
                "verdict": curves.verdict(curve.shape, expected),
                "settled": curve.settled,
                "samples": curve.samples,
                "curve": curve.rain.tolist(),
                "curve_interval": curve.band,
                "physical_values": feature.physical(seen["values"]).tolist(),
                **seen,
            }
        )
    baselines = np.array([feature["baseline"] for feature in features], np.float32)
    rain = experiment.predict(np.broadcast_to(baselines, (1, *data.shape)))
    return {
        "format": FORMAT,
        "model": experiment.name,
        **data.about(),
        **usual,
        "rain_at_baseline": float(rain.mean()),
        "most_rain_at_baseline": float(rain.max()),
        "baseline_is_dry": curves.is_dry(float(rain.mean()), usual["mean_rain"]),
        "against": [f["name"] for f in features if f["verdict"] == "against"],
        "ignored": [f["name"] for f in features if f["verdict"] == "ignored"],
        "unsettled": [f["name"] for f in features if not f["settled"]],
        "features": features,
    }
