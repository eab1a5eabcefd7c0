"""Rank features by their segment totals over many samples, and say which could go."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from db.support.intervals import interval
from db.support.scores import plain, ratio
from raincheck.analysis.geometry import SEGMENT
from raincheck.analysis.sampling import is_sure, score_draws

#: Each class of a segment's mean true rain, and the rate at which it begins.
INTENSITIES_MM_H = {"dry": 0.0, "light": 0.1, "moderate": 1.0, "heavy": 2.5}
#: A feature is idle if its share of all attribution is under IDLE / the number of features.
IDLE = 0.1
LEADING = 5
PIXELS, UNSIGNED, PREDICTION, ERROR = range(4)
#: What `totals` sums, by the names that the means have in the findings.
TOTALS = ("mean_rain", "rain_at_baseline", "true_rain", "mean_error", "error_at_baseline")


def tally(
    prediction: np.ndarray, error: np.ndarray, rain: np.ndarray, classes: list[float]
) -> np.ndarray:
    """One sample's totals as sums that add up, shaped (intensities, PIXELS to ERROR, features).

    `rain` is the truth as `geometry.by_segment` gives it, and `classes` are the values at which
    the intensities begin. Only pixels of known rain count, so a segment's prediction is weighted by
    its share of them.
    """
    known = np.isfinite(rain).sum((1, 3))
    mean = np.nansum(rain, (1, 3)) / np.maximum(known, 1)
    kind = np.digitize(mean, classes[1:])
    counted = prediction * (known / (rain.shape[1] * rain.shape[3]))[..., None]
    parts = np.array([np.broadcast_to(known[..., None], error.shape), abs(counted), counted, error])
    return np.array([parts[:, kind == index].sum(1) for index in range(len(classes))])


def totals(sample: Mapping[str, np.ndarray]) -> np.ndarray:
    """The TOTALS that one sample's attributions explain, and last the number of known pixels.

    `sample` has the arrays of `segment_sums`. Predictions are weighted as in `tally`, so that the
    features' parts add up to these totals.
    """
    share = sample["known"] / SEGMENT**2
    sums = [sample["predicted_rain"] * share, sample["baseline_rain"] * share]
    sums += [sample[name] for name in ("true_rain", "predicted_error", "baseline_error", "known")]
    return np.sum(sums, axis=(1, 2))


def rank(
    tallies: np.ndarray, times: np.ndarray, names: list[str], *, early: bool = False
) -> dict[str, Any]:
    """The findings of all samples' tallies. Attributions are means per pixel.

    A feature hurts if the whole interval of its error attribution is above zero, and helps if it
    is below. An idle one is too slight to do either. The findings are `settled` if resampled
    days give every feature the same verdict, and the same five leading features in each order.
    """
    overall = tallies.sum(1)
    table, slight = _means(overall.sum(0)), IDLE / len(names)
    shares, errors = (score_draws(score, overall, times, early=early) for score in (_share, _error))
    features, unsettled = [], []
    for index, name in enumerate(names):
        row = {key: values[index] for key, values in table.items()}
        spread = interval(errors[:, index])
        low, high = spread or (0, 0)
        idle = (row["share"] or 0) < slight
        effect = "idle" if idle else "hurts" if low > 0 else "helps" if high < 0 else "unclear"
        features.append(
            {"name": name, **row, "error_interval": spread and list(spread), "effect": effect}
        )
        if not spread or effect == "unclear" or not is_sure((shares[:, index] < slight) == idle):
            unsettled.append(name)
    total = overall.sum(0)
    leaders_sure = _lead_alike(-shares, -_share(total)) and _lead_alike(errors, _error(total))
    by_intensity = {
        kind: {"pixels": int(sums[PIXELS, 0]), **_means(sums), **_orders(sums, names)}
        for kind, sums in zip(INTENSITIES_MM_H, tallies.sum(0), strict=True)
        if sums[PIXELS, 0]
    }
    orders = _orders(overall.sum(0), names)
    effects = {feature["name"]: feature["effect"] for feature in features}
    hurting = [name for name in orders["by_error"][::-1] if effects[name] == "hurts"]
    unused = [name for name in names if effects[name] == "idle"]
    verdicts = {"hurt": hurting, "idle": unused, "could_prune": hurting + unused}
    doubts = {"unsettled": unsettled, "settled": leaders_sure and not unsettled}
    return {**orders, **verdicts, **doubts, "features": features, "by_intensity": by_intensity}


def _share(sums: np.ndarray) -> np.ndarray:
    return ratio(sums[..., UNSIGNED, :], sums[..., UNSIGNED, :].sum(-1, keepdims=True))


def _error(sums: np.ndarray) -> np.ndarray:
    return ratio(sums[..., ERROR, :], sums[..., PIXELS, :])


def _lead_alike(draws: np.ndarray, estimate: np.ndarray) -> bool:
    """Whether the draws put the same features lowest, in the same order."""
    drawn, found = (np.argsort(keys, kind="stable")[..., :LEADING] for keys in (draws, estimate))
    return is_sure((drawn == found).all(-1))


def _means(sums: np.ndarray) -> dict[str, list[float | None]]:
    return {
        "share": plain(_share(sums)),
        "prediction": plain(ratio(sums[PREDICTION], sums[PIXELS])),
        "error": plain(_error(sums)),
    }


def _orders(sums: np.ndarray, names: list[str]) -> dict[str, list[str]]:
    """Most influential first, and most helpful first."""
    keys = {"by_prediction": -sums[UNSIGNED], "by_error": sums[ERROR]}
    return {
        title: [names[i] for i in np.argsort(key, kind="stable")] for title, key in keys.items()
    }
