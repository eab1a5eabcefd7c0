"""Score a model beside zero rain and the dataset's rival forecast, on the same pixels."""

from pathlib import Path
from typing import Any

import numpy as np

from db.support.intervals import interval
from db.support.progress import tracked
from db.support.scores import plain, ratio
from raincheck.analysis.sampling import by_day, resampled_days
from raincheck.data.dataset import Dataset
from raincheck.errors import FailedRun
from raincheck.model.experiment import Experiment
from raincheck.reports import terminal
from raincheck.results import Result

THRESHOLDS_MM_H = (0.1, 1.0, 2.5)
PIXELS, SQUARED, ABSOLUTE, FORECAST, TRUTH, EVENTS = range(6)


def tally(forecast: np.ndarray, truth: np.ndarray, thresholds: list[float]) -> np.ndarray:
    """Sums that add up across samples: PIXELS to TRUTH, then hits and errors per threshold."""
    error = forecast.astype(float) - truth
    sums = [error.size, (error**2).sum(), abs(error).sum(), forecast.sum(), truth.sum()]
    for threshold in thresholds:
        said, fell = forecast >= threshold, truth >= threshold
        sums += [(said & fell).sum(), (said ^ fell).sum()]
    return np.array(sums, float)


def scores(sums: np.ndarray) -> dict[str, Any]:
    """Bias is forecast over true rain; CSI is hits / (hits + misses + false alarms)."""
    hits, wrong = sums[EVENTS::2], sums[EVENTS + 1 :: 2]
    return {
        "mse": plain(ratio(sums[SQUARED], sums[PIXELS])),
        "mae": plain(ratio(sums[ABSOLUTE], sums[PIXELS])),
        "bias": plain(ratio(sums[FORECAST], sums[TRUTH])),
        "csi": dict(zip(map(str, THRESHOLDS_MM_H), plain(ratio(hits, hits + wrong)), strict=True)),
    }


def evaluate(dataset: Dataset | Path | str, model: Any = None, *, split: str = "holdout") -> Result:
    """Scores of the model, of zero rain and of the rival, with 95% intervals.

    All are scored where both the rain and the rival's forecast are known. `model_skill` is
    1 - the model's MSE / that forecast's MSE: above 0, the model is the better. The thresholds of
    `csi` are in mm/h, also where the rain is an amount.
    """
    experiment = Experiment.of(dataset, model)
    data = experiment.dataset
    numbers = data.split(split)
    thresholds = [data.from_rate(rate) for rate in THRESHOLDS_MM_H]

    def tallies(number: int) -> np.ndarray:
        sample, rival = data.sample(number), data.rival(number)
        forecasts = [
            experiment.predict(sample.x[None])[0],
            np.zeros_like(rival),
            np.nan_to_num(rival),
        ]
        known = np.isfinite(sample.rain)
        places = (known & np.isfinite(rival), known)
        return np.array(
            [[tally(f[at], sample.rain[at], thresholds) for f in forecasts] for at in places]
        )

    found = np.array([tallies(one) for one in tracked(numbers.tolist(), "Scoring", len(numbers))])
    if not found[:, 1, 0, FORECAST].any():
        raise FailedRun(
            f"{experiment.name} predicts no rain in the whole {split} split: it is dead."
        )
    has_rival = found[:, 0, 0, PIXELS].any()
    names = ["model", "zero rain", *([f"rival: {data.rival_name}"] if has_rival else [])]
    sums = found[:, 0 if has_rival else 1]
    scored = sums[:, 0, PIXELS] > 0
    times = data.time[numbers[scored]]
    totals, draws = sums.sum(0), resampled_days(sums[scored], times)
    table = {}
    for row, name in enumerate(names):
        errors = ratio(draws[:, row, SQUARED], draws[:, row, PIXELS])
        table[name] = scores(totals[row]) | {"mse_interval": _interval(errors)}
        if row:
            table[name]["model_skill"] = plain(1 - ratio(*totals[[0, row], SQUARED]))
            skills = 1 - ratio(draws[:, 0, SQUARED], draws[:, row, SQUARED])
            table[name]["model_skill_interval"] = _interval(skills)
    result = {
        "model": experiment.name,
        "split": split,
        "samples": int(scored.sum()),
        "samples_without_rival": int((~scored).sum()),
        "pixels": int(totals[0, PIXELS]),
        **data.about(),
        "resampled": "days" if by_day(times) else "times",
        "scores": table,
    }
    return Result(result, terminal.evaluated)


def _interval(scores: np.ndarray) -> list[float] | None:
    return list(interval(scores) or ()) or None
