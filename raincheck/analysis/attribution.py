"""`attribute`: explain many samples, keep each one's result, and put them together."""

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
from raincheck.analysis.attribution_store import FORMAT, RESULT, AttributionStore
from raincheck.analysis.curves import is_dry
from raincheck.analysis.sampling import by_day, how_it_ended
from raincheck.analysis.sensitivity import sensitivity, stored_sensitivity
from raincheck.data.dataset import Dataset
from raincheck.model.experiment import Experiment
from raincheck.reports import words
from raincheck.results import Result
from raincheck.storage import read_arrays, write_json
from raincheck.tasks import Workers, workers

FIRST_LOOK, MOST_SAMPLES = 32, 200
#: One step costs a pass over the tile for each feature, and about this many that they all share.
SHARED_PASSES = 6
#: Fewer steps than USUAL_STEPS are taken where a run could not otherwise stay within MOST_PIXELS.
FEWEST_STEPS, USUAL_STEPS = 16, 128
#: A default run processes at most this many pixels: 128 samples of HRRR's size at the fewest steps.
MOST_PIXELS = 128 * FEWEST_STEPS * (56 + SHARED_PASSES) * 256**2
#: The weak border is measured on more samples than are explained. One line of pixels sees little
#: rain in each sample, and measuring it takes only a prediction.
SAMPLES_FOR_THE_BORDER = 200
MAX_RAIN_MM_H = 3.5
SIGN_NOTE = "A negative error attribution means that the feature reduced the error."


def attribute_samples(
    dataset: Dataset | Path | str,
    model: Any = None,
    *,
    split: str = "holdout",
    samples: int | None = None,
    max_rain: float | None = None,
    steps: int | None = None,
    exact: bool = False,
    seed: int = 0,
    results: Path | str | None = None,
    scheduler: str | None = None,
) -> Result:
    """Attribute samples drawn at random, write the report, and return the findings.

    Samples are drawn by `seed` until the verdicts are settled, or else just `samples` of them.
    Those whose mean rain is over `max_rain` are passed over and counted: their squared errors
    would outweigh all the rest. It is in the dataset's units, and by default equals 3.5 mm/h.
    Steps are added until every segment's parts add up within 1%, but large samples get as few as
    16 unless `exact` is set or `steps` is given. The baseline is that of `sensitivity`, which is
    run first if need be. Finished samples are kept, so a stopped run carries on.
    """
    from raincheck.reports.pages import write_attribution

    if any(count is not None and count < 1 for count in (samples, steps)):
        raise UserError("Give at least 1 sample and 1 step.")
    experiment = Experiment.of(dataset, model, results)
    data = experiment.dataset
    order = data.shuffled(split, seed).tolist()
    max_rain = _default_max_rain(data, order) if max_rain is None else max_rain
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
    means = store.mean(numbers)
    mean_x = ratio(means["inputs"].sum((0, 1)), means["inputs_known"].sum((0, 1)))
    for row, feature, start, mean in zip(
        ranked["features"], data.shown_features, baseline, mean_x, strict=True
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
        **_gather(store, numbers),
        "mean_steps": float(means["steps"]),
        "influence": geometry.reach(means["influence"]),
        "border": border,
        "baseline": baseline,
        "steps_asked": steps,
        "steps": store.steps,
        "sample_numbers": numbers,
    }
    write_json(experiment.results / RESULT, found)
    report = write_attribution(data, found, means["influence"], experiment.results)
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
    """Rank the `first` samples, then twice as many and so on, until the findings are settled.

    `times` are the samples' times, in the order in which they are taken.
    """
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


def _default_max_rain(data: Dataset, numbers: list[int]) -> float:
    """The usual limit on a sample's mean rain, or if all are over it, one that lets all pass."""
    limit, means = data.from_rate(MAX_RAIN_MM_H), []
    for number in numbers:
        means.append(float(np.nanmean(data.rain(number))))
        if means[-1] <= limit:
            return limit
    return max(means)


def _not_too_wet(data: Dataset, order: list[int], count: int, max_rain: float) -> list[int]:
    numbers = list(islice((n for n in order if np.nanmean(data.rain(n)) <= max_rain), count))
    if not numbers:
        raise UserError(
            f"No sample is left: {len(order)} have mean rain over {max_rain:.3g} "
            f"{words.rain_units(data.about())}. Raise {argument('max_rain')}."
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
            for _ in pool.results(store.explain, [n for n in chosen if n in to_do]):
                advance(1)
            return [_tally(store, number) for number in chosen]

        first = FIRST_LOOK if stopping else len(numbers)
        return rank_until_settled(tallies_of, data.time[numbers], data.names, first=first)


def _tally(store: AttributionStore, number: int) -> np.ndarray:
    data, record = store.experiment.dataset, read_arrays(store.record(number))
    rain = geometry.by_segment(data.rain(number))
    classes = [data.from_rate(rate) for rate in ranking.INTENSITIES_MM_H.values()]
    return ranking.tally(record["prediction"], record["error"], rain, classes)


def _squares(number: int, *, experiment: Experiment) -> np.ndarray:
    """Each pixel's squared error, of the model and of zero rain."""
    sample = experiment.dataset.sample(number)
    return np.nan_to_num([experiment.predict(sample.x[None])[0] - sample.rain, sample.rain]) ** 2


def _gather(store: AttributionStore, numbers: list[int]) -> dict[str, Any]:
    """The findings that need every sample: the totals that the features explain, and the gaps."""
    data = store.experiment.dataset
    gaps, rains, totals = [], [], np.zeros(len(ranking.TOTALS) + 1)
    for sample in map(store.read, numbers):
        gaps.append(float(sample["gap"]))
        rains.append(float(np.nanmean(sample["rain"])))
        totals += ranking.totals(sample)
    means = dict(zip(ranking.TOTALS, plain(totals[:-1] / totals[-1]), strict=True))
    return {
        **means,
        "baseline_is_dry": is_dry(means["rain_at_baseline"], means["mean_rain"]),
        "largest_gap": max(gaps),
        "median_gap": float(np.median(gaps)),
        "resampled": "days" if by_day(data.time[numbers]) else "times",
        "sample_rain": rains,
    }
