"""`attribute`: explain many samples, keep each one's result, and put them together."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from db.support.errors import UserError, argument
from db.support.progress import note, progress
from db.support.scores import plain, ratio
from raincheck.analysis import geometry, ranking
from raincheck.analysis.sampling import by_day, how_it_ended
from raincheck.analysis.sensitivity import sensitivity, stored_sensitivity
from raincheck.data.dataset import Dataset
from raincheck.errors import refuse_newer
from raincheck.model.experiment import Experiment
from raincheck.reports import words
from raincheck.results import Result
from raincheck.storage import digest, read_arrays, read_json, write_arrays, write_json
from raincheck.tasks import Workers, workers

FORMAT = 1
RESULT = "attribution.json"
FIRST_LOOK, MOST_SAMPLES = 32, 200
#: One step costs a pass over the tile for each feature, and about this many more.
SHARED_PASSES = 6
#: Fewer steps than USUAL_STEPS are taken where a run could not otherwise stay within MOST_PIXELS.
FEWEST_STEPS, USUAL_STEPS = 16, 128
#: The pixels that a default run may pass over: 128 samples of HRRR's size, at the fewest steps.
MOST_PIXELS = 128 * FEWEST_STEPS * (56 + SHARED_PASSES) * 256**2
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
        """Those of this model's last finished run, and its findings."""
        if not (path := experiment.results / RESULT).exists():
            raise UserError(
                f"{experiment.name} has no attributions on this dataset yet. Run `raincheck "
                "attribute` first, with the same model and folder for results."
            )
        found = read_json(path)
        refuse_newer(found, known=FORMAT, what=str(path))
        return cls(experiment, found["baseline"], found.get("steps", found["steps_asked"])), found

    def record(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def aggregate(self, numbers: list[int]) -> Path:
        return self.folder / f"mean-{digest(numbers)[:8]}.npz"

    def tally(self, number: int) -> np.ndarray:
        record, rain = read_arrays(self.record(number)), self.experiment.dataset.rain(number)
        return ranking.tally(record["prediction"], record["error"], geometry.by_segment(rain))

    def maps(
        self,
        number: int,
        region: np.ndarray,
        *,
        of_error: bool,
        steps: int | None,
        on_progress: Any = None,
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
            steps=steps,
            on_progress=on_progress,
        )


def attribute_samples(
    dataset: Dataset | Path | str,
    model: Any = None,
    *,
    split: str = "holdout",
    samples: int | None = None,
    max_rain: float = 3.5,
    steps: int | None = None,
    exact: bool = False,
    seed: int = 0,
    results: Path | str | None = None,
    scheduler: str | None = None,
) -> Result:
    """Attribute samples drawn at random, write the report, and return the findings.

    Samples are drawn by `seed` until the verdicts are settled, or else just `samples` of them.
    Those whose mean rain is over `max_rain` are passed over and counted: their squared errors
    would outweigh all the rest. Steps are added until every segment's parts add up within 1%,
    but large samples get as few as 16 unless `exact` is set or `steps` is given. The baseline is
    that of `sensitivity`, which is run first if need be. Finished samples are kept, so a stopped
    run carries on.
    """
    from raincheck.reports.pages import write_attribution

    if any(count is not None and count < 1 for count in (samples, steps)):
        raise UserError("Give at least 1 sample and 1 step.")
    experiment = Experiment.of(dataset, model, results)
    data = experiment.dataset
    order = data.shuffled(split, seed).tolist()
    wanted = max(samples or 0, SAMPLES_FOR_THE_BORDER)
    drawn = _not_too_wet(data, order, wanted, max_rain)
    swept = stored_sensitivity(experiment) or _sweep_first(data, model, split, results, scheduler)
    baseline = [feature["baseline"] for feature in swept["features"]]
    usual_steps, most_samples = affordable(data.shape)
    store = AttributionStore(experiment, baseline, steps or (None if exact else usual_steps))
    planned = drawn[: samples or most_samples]
    with workers(scheduler, shared=experiment.shared_paths(scheduler)) as pool:
        ranked = _ranked(store, planned, pool, stopping=samples is None)
        squares = pool.map(partial(_squares, experiment=experiment), drawn, doing="Predicting")
        border = geometry.weak_border(*np.asarray(sum(squares))) | {"samples": len(drawn)}
    used = ranked["samples"]
    seen = len(order) if used == len(drawn) < wanted else order.index(drawn[used - 1]) + 1
    numbers = sorted(planned[:used])
    gathered, influence, mean_x = _gather(store, numbers)
    for row, feature, start, mean in zip(
        ranked["features"], data.features, baseline, mean_x, strict=True
    ):
        row |= feature.with_baseline(start) | {"mean_value": plain(feature.physical(mean))}
    found = {
        "format": FORMAT,
        "model": experiment.name,
        **data.about(),
        "spacing_km": data.spacing_km,
        "split": split,
        "samples_available": len(order),
        "ended": how_it_ended(seen, len(order), asked=bool(samples), settled=used < len(planned)),
        "left_out_too_wet": seen - used,
        "max_rain": float(max_rain),
        "note": SIGN_NOTE,
        **ranked,
        **gathered,
        "border": border,
        **{key: swept[key] for key in ("rain_at_baseline", "mean_rain", "baseline_is_dry")},
        "baseline": baseline,
        "steps_asked": steps,
        "steps": store.steps,
        "sample_numbers": numbers,
    }
    write_json(experiment.results / RESULT, found)
    report = write_attribution(data, found, influence, experiment.results)
    return Result({"report": str(report), **found}, words.of_attribution)


def affordable(shape: tuple[int, int, int]) -> tuple[int | None, int]:
    """The steps and most samples of a default run. None is as many steps as each sample needs."""
    steps_in_all = MOST_PIXELS // (shape[0] * shape[1] * (shape[2] + SHARED_PASSES))
    steps = max(steps_in_all // MOST_SAMPLES // FEWEST_STEPS, 1) * FEWEST_STEPS
    samples = min(max(steps_in_all // steps, FIRST_LOOK), MOST_SAMPLES)
    return None if steps >= USUAL_STEPS else steps, samples


def rank_until_settled(
    tallies_of: Callable[[range], list[np.ndarray]],
    times: np.ndarray,
    names: list[str],
    *,
    first: int,
) -> dict[str, Any]:
    """Double the samples from the `first` look on. `times` are theirs, in the order of taking."""
    tallies: list[np.ndarray] = []
    while True:
        count = min(max(2 * len(tallies), first), len(times))
        tallies += tallies_of(range(len(tallies), count))
        found = ranking.rank(np.array(tallies), times[:count], names, early=count < len(times))
        if found["settled"] or count == len(times):
            return {"samples": count, **found}


def _sweep_first(
    data: Dataset, model: Any, split: str, results: Path | str | None, scheduler: str | None
) -> dict[str, Any]:
    note("No sensitivity curves yet: sweeping first, for the baseline.")
    split = "validation" if data.in_split("validation").any() else split
    swept = sensitivity(data, [model], split=split, results=results, scheduler=scheduler)
    return swept["models"][0]


def _not_too_wet(data: Dataset, order: list[int], count: int, max_rain: float) -> list[int]:
    numbers = list(islice((n for n in order if np.nanmean(data.rain(n)) <= max_rain), count))
    if not numbers:
        raise UserError(
            f"No sample is left: {len(order)} have mean rain over {max_rain} {data.units}. "
            f"Raise {argument('max_rain')}."
        )
    return numbers


def _ranked(
    store: AttributionStore, numbers: list[int], pool: Workers, *, stopping: bool
) -> dict[str, Any]:
    data = store.experiment.dataset
    to_do = {number for number in numbers if not store.record(number).exists()}
    with progress("Attributing" + " (may end sooner)" * stopping, len(to_do)) as advance:

        def tallies_of(positions: range) -> list[np.ndarray]:
            chosen = [numbers[position] for position in positions]
            for _ in pool.results(
                partial(_explain, store=store), [n for n in chosen if n in to_do]
            ):
                advance(1)
            return [store.tally(number) for number in chosen]

        first = FIRST_LOOK if stopping else len(numbers)
        return rank_until_settled(tallies_of, data.time[numbers], data.names, first=first)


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
    maps = store.maps(
        number, geometry.region_of(predicted.shape, *wettest * 2), of_error=False, steps=store.steps
    )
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


def _gather(
    store: AttributionStore, numbers: list[int]
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """More findings, the summed map of influence and each feature's mean. Stores the mean maps."""
    data = store.experiment.dataset
    sums: dict[str, Any] = defaultdict(float)
    gaps, rains = [], []
    for number in numbers:
        record, sample = read_arrays(store.record(number)), data.sample(number)
        gaps.append(float(record["gap"]))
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
        "median_gap": float(np.median(gaps)),
        "mean_steps": float(means["steps"]),
        "resampled": "days" if by_day(data.time[numbers]) else "times",
        "influence": geometry.reach(sums["influence"]),
        "sample_rain": rains,
    }
    mean_x = ratio(*(sums[key].sum((0, 1), dtype=float) for key in ("x", "x_known")))
    return found, sums["influence"], mean_x
