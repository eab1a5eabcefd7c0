"""Rank features by their segment totals over many samples, and say which could go."""

from typing import Any

import numpy as np

from db.support.intervals import interval
from db.support.scores import plain, ratio
from raincheck.analysis.sampling import resampled_days

#: Each class of a segment's mean true rain, and where it begins.
INTENSITIES = {"dry": 0.0, "light": 0.1, "moderate": 1.0, "heavy": 2.5}
#: A feature is idle if its share of all attribution is under this part of an even share.
IDLE = 0.1
PIXELS, UNSIGNED, PREDICTION, ERROR = range(4)


def tally(prediction: np.ndarray, error: np.ndarray, rain: np.ndarray) -> np.ndarray:
    """One sample's totals as sums that add up: (intensities, the four above, features).

    `rain` is the truth as `geometry.by_segment` gives it. Pixels are those of known rain, and
    a segment's prediction counts in proportion to them.
    """
    known = np.isfinite(rain).sum((1, 3))
    mean = np.nansum(rain, (1, 3)) / np.maximum(known, 1)
    kind = np.digitize(mean, list(INTENSITIES.values())[1:])
    counted = prediction * (known / (rain.shape[1] * rain.shape[3]))[..., None]
    parts = np.array([np.broadcast_to(known[..., None], error.shape), abs(counted), counted, error])
    return np.array([parts[:, kind == index].sum(1) for index in range(len(INTENSITIES))])


def rank(tallies: np.ndarray, times: np.ndarray, names: list[str]) -> dict[str, Any]:
    """The findings of all samples' tallies. Attributions are means per pixel.

    A feature hurts if the whole 95% interval of its error attribution is above zero, and helps
    if it is below. An idle one is too slight to do either.
    """
    overall = tallies.sum(1)
    table, draws = _means(overall.sum(0)), resampled_days(overall, times)
    features = []
    for index, name in enumerate(names):
        row = {key: values[index] for key, values in table.items()}
        spread = plain(interval(ratio(draws[:, ERROR, index], draws[:, PIXELS, index])) or [0, 0])
        effect = "hurts" if spread[0] > 0 else "helps" if spread[1] < 0 else "unclear"
        idle = (row["share"] or 0) < IDLE / len(names)
        features.append(
            {"name": name, **row, "error_interval": spread, "effect": "idle" if idle else effect}
        )
    by_intensity = {
        kind: {"pixels": int(sums[PIXELS, 0]), **_means(sums), **_orders(sums, names)}
        for kind, sums in zip(INTENSITIES, tallies.sum(0), strict=True)
        if sums[PIXELS, 0]
    }
    orders = _orders(overall.sum(0), names)
    effects = {feature["name"]: feature["effect"] for feature in features}
    hurting = [name for name in orders["by_error"][::-1] if effects[name] == "hurts"]
    unused = [name for name in names if effects[name] == "idle"]
    verdicts = {"hurt": hurting, "idle": unused, "could_prune": hurting + unused}
    return {**orders, **verdicts, "features": features, "by_intensity": by_intensity}


def _means(sums: np.ndarray) -> dict[str, list[float | None]]:
    return {
        "share": plain(ratio(sums[UNSIGNED], sums[UNSIGNED].sum())),
        "prediction": plain(ratio(sums[PREDICTION], sums[PIXELS])),
        "error": plain(ratio(sums[ERROR], sums[PIXELS])),
    }


def _orders(sums: np.ndarray, names: list[str]) -> dict[str, list[str]]:
    """Most influential first, and most helpful first."""
    keys = {"by_prediction": -sums[UNSIGNED], "by_error": sums[ERROR]}
    return {
        title: [names[i] for i in np.argsort(key, kind="stable")] for title, key in keys.items()
    }
