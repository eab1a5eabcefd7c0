"""`attribute`: explain many samples, keep each one's result, and put them together."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError
from db.support.progress import note
from db.support.scores import ratio
from raincheck.analysis import geometry, ranking
from raincheck.analysis.sampling import by_day
from raincheck.analysis.sensitivity import sensitivity, stored_sensitivity
from raincheck.data.dataset import Dataset
from raincheck.errors import refuse_newer
from raincheck.model.experiment import Experiment
from raincheck.storage import digest, read_arrays, read_json, write_arrays, write_json
from raincheck.tasks import workers

FORMAT = 1
RESULT = "attribution.json"
SAMPLES_FOR_A_BASELINE = 100
#: A line of pixels is a small sample of weather, and the border costs only predictions.
SAMPLES_FOR_THE_BORDER = 200
SIGN_NOTE = "A negative error attribution means that the feature reduced the error."


class AttributionStore:
    """The stored attributions of one model from one baseline, at one setting of steps."""

    def __init__(self, experiment: Experiment, baseline: list[float], steps: int | None) -> None:
        self.experiment, self.baseline, self.steps = (
            experiment,
            np.array(baseline, np.float32),
            steps,
        )
        self.folder = experiment.results / f"attributions-{digest(baseline, steps)[:8]}"

    @classmethod
    def latest(cls, experiment: Experiment) -> tuple["AttributionStore", dict[str, Any]]:
        """The last finished store of this model, and its findings."""
        if not (path := experiment.results / RESULT).exists():
            raise UserError(
                f"{experiment.name} has no attributions on this dataset yet. Run `raincheck "
                "attribute` with the same --model and --results first."
            )
        found = read_json(path)
        refuse_newer(found.get("format"), known=FORMAT, what=str(path))
        return cls(experiment, found["baseline"], found["steps_asked"]), found

    def record(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def aggregate(self, numbers: list[int]) -> Path:
        return self.folder / f"mean-{digest(numbers)[:8]}.npz"

    def maps(
        self, number: int, region: np.ndarray, *, of_error: bool, on_progress: Any = None
    ) -> Any:
        """One sample's saliency maps for a region."""
        from raincheck.gradients.saliency import attribute

        sample = self.experiment.dataset.sample(number)
        return attribute(
            self.experiment.model,
            sample.x,
            sample.baseline(self.baseline),
            label=sample.rain if of_error else None,
            region=region,
            steps=self.steps,
            on_progress=on_progress,
        )


def attribute_samples(
    dataset: Path | str,
    model: Any = None,
    *,
    split: str = "holdout",
    samples: int = 200,
    max_rain: float = 3.5,
    steps: int | None = None,
    results: Path | str | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Attribute samples drawn at random, write the report, and return the findings.

    Samples whose mean rain is over `max_rain` are passed over and counted: their squared errors
    would outweigh all the rest. The baseline is that of `sensitivity`, which is run first on 100
    samples if need be. Finished samples are kept, so a stopped run carries on.
    """
    from raincheck.reports.pages import write_attribution

    experiment = Experiment.of(dataset, model, results)
    data = experiment.dataset
    numbers, too_wet = _draw(data, split, samples, max_rain)
    if (swept := stored_sensitivity(experiment)) is None:
        note("No sensitivity curves yet: sweeping first, for the baseline.")
        options: dict[str, Any] = {"results": results, "scheduler": scheduler}
        options["split"] = "validation" if data.in_split("validation").any() else split
        swept = sensitivity(dataset, [model], samples=SAMPLES_FOR_A_BASELINE, **options)["models"][
            0
        ]
    baseline = [feature["baseline"] for feature in swept["features"]]
    store = AttributionStore(experiment, baseline, steps)
    to_do = [number for number in numbers if not store.record(number).exists()]
    with workers(scheduler, shared=experiment.shared_paths(scheduler)) as pool:
        list(pool.map(partial(_explain, store=store), to_do, doing="Attributing"))
        many, _ = _draw(data, split, max(samples, SAMPLES_FOR_THE_BORDER), max_rain)
        squares = sum(
            pool.map(partial(_squares, experiment=experiment), many, doing="Measuring the border")
        )
    found, influence = _gather(store, numbers)
    found = {
        "format": FORMAT,
        "model": experiment.name,
        "split": split,
        "samples": len(numbers),
        "left_out_too_wet": too_wet,
        "max_rain": float(max_rain),
        "units": data.units,
        "spacing_km": data.spacing_km,
        "simulated": data.simulated,
        "note": SIGN_NOTE,
        **found,
        "border": geometry.weak_border(*np.asarray(squares)) | {"samples": len(many)},
        **{key: swept[key] for key in ("rain_at_baseline", "mean_rain", "baseline_is_dry")},
        "baseline": baseline,
        "steps_asked": steps,
        "sample_numbers": numbers,
    }
    report = write_attribution(data, found, influence, experiment.results)
    write_json(experiment.results / RESULT, found)
    return {"report": str(report), **found}


def _draw(data: Dataset, split: str, samples: int, max_rain: float) -> tuple[list[int], int]:
    numbers: list[int] = []
    too_wet = 0
    for number in data.shuffled(split).tolist():
        if len(numbers) >= samples:
            break
        if np.nanmean(data.rain(number)) > max_rain:
            too_wet += 1
        else:
            numbers.append(number)
    if not numbers:
        raise UserError(
            f"No sample is left: {too_wet} have mean rain over {max_rain} {data.units}. "
            "Raise --max-rain or --samples."
        )
    return sorted(numbers), too_wet


def _explain(number: int, *, store: AttributionStore) -> None:
    """Every segment's totals, and the map of one wet segment to show where influence lies."""
    from raincheck.gradients.totals import segment_totals

    experiment = store.experiment
    sample = experiment.dataset.sample(number)
    predicted = experiment.predict(sample.x[None])[0]
    baseline = sample.baseline(store.baseline)
    totals = segment_totals(
        experiment.model, sample.x, baseline, label=sample.rain, steps=store.steps
    )
    wettest = geometry.wettest_segment(predicted)
    maps = store.maps(number, geometry.region_of(predicted.shape, *wettest * 2), of_error=False)
    record = {
        "prediction": totals.prediction,
        "error": totals.error,
        "gap": totals.gap,
        "steps": totals.steps,
        "predicted": predicted.astype(np.float32),
        "influence": geometry.centred(abs(maps.prediction).sum(-1), wettest),
    }
    write_arrays(store.record(number), record)


def _squares(number: int, *, experiment: Experiment) -> np.ndarray:
    """Each pixel's squared error, of the model and of zero rain."""
    sample = experiment.dataset.sample(number)
    return np.nan_to_num([experiment.predict(sample.x[None])[0] - sample.rain, sample.rain]) ** 2


def _gather(store: AttributionStore, numbers: list[int]) -> tuple[dict[str, Any], np.ndarray]:
    """The findings and the summed map of influence. Means are stored for the viewer."""
    data = store.experiment.dataset
    sums: dict[str, Any] = defaultdict(float)
    tallies, gaps, steps, rains = [], [], [], []
    for number in numbers:
        record, sample = read_arrays(store.record(number)), data.sample(number)
        by_segment = geometry.by_segment(sample.rain)
        tallies.append(ranking.tally(record["prediction"], record["error"], by_segment))
        gaps.append(float(record["gap"]))
        steps.append(int(record["steps"]))
        rains.append(float(np.nanmean(sample.rain)))
        record["rain"], record["rain_known"] = np.nan_to_num(sample.rain), np.isfinite(sample.rain)
        record["x"], record["x_known"] = np.where(sample.missing, 0, sample.x), ~sample.missing
        for key, value in record.items():
            sums[key] += value.astype(np.float32)
    means = {key: sums[key] / len(numbers) for key in ("prediction", "error", "predicted", "steps")}
    means |= {key: ratio(sums[key], sums[f"{key}_known"]) for key in ("x", "rain")}
    write_arrays(store.aggregate(numbers), means | {"gap": max(gaps)})
    found = {
        "largest_gap": max(gaps),
        "mean_steps": float(np.mean(steps)),
        "resampled": "days" if by_day(data.time[numbers]) else "times",
        **ranking.rank(np.array(tallies), data.time[numbers], data.names),
        "influence": geometry.reach(sums["influence"]),
        "sample_rain": rains,
    }
    return found, sums["influence"]
