"""The data that the page shows of each attributed sample and of their mean, in everyday units."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from fastapi import HTTPException

from db.support.scores import plain, ratio
from raincheck.analysis.attribution import SIGN_NOTE
from raincheck.analysis.attribution_store import AttributionStore
from raincheck.analysis.geometry import SEGMENT
from raincheck.data.sources import Feature
from raincheck.reports import colours, words
from raincheck.storage import digest
from raincheck.viewer import grid_images
from raincheck.viewer.maps import MapRequest

AGGREGATE = "mean"
OBJECTIVES = ("prediction", "error")
KM_A_DEGREE = 111.2
#: The sums over each segment that the page is sent as they are.
SENT = [*OBJECTIVES, "known", "inputs_known", "true_rain"]
SENT += ["predicted_rain", "baseline_rain", "predicted_error", "baseline_error"]


class SampleViews:
    """Each attributed sample by its number, and their mean as AGGREGATE, in one form."""

    def __init__(self, store: AttributionStore, found: dict[str, Any]) -> None:
        self.store, self.found, self.data = store, found, store.experiment.dataset
        self.all: list[int] = found["sample_numbers"]
        #: Names these results. It changes with the model, the data, the baseline and the samples.
        self.run = digest(store.folder.parts[-2:], self.all)
        self._load, self._lock = lru_cache(maxsize=8)(self._read), threading.Lock()

    def overview(self) -> dict[str, Any]:
        data, found = self.data, self.found
        units = words.rain_units(data.about())
        return {
            "run": self.run,
            "model": found["model"],
            "model_key": self.store.experiment.results.name,
            "dataset": data.path.name,
            "label": data.label,
            "simulated": data.simulated,
            "credit": data.credit,
            "units": {"prediction": units, "error": words.squared(units)},
            "note": SIGN_NOTE,
            "segment": SEGMENT,
            "segments": [size // SEGMENT for size in data.shape[:2]],
            "colours": {"rain": list(colours.RAIN.items()), "other": colours.NEUTRAL}
            | colours.SIGNED,
            "features": list(map(self._about, data.shown_features, found["baseline"])),
            "samples": [
                {"key": str(n), "time": str(data.time[n]), "valid": str(data.time[n] + data.lead)}
                | {"rain": rain, "row": int(data.row[n]), "col": int(data.col[n])}
                for n, rain in zip(self.all, found["sample_rain"], strict=True)
            ],
        }

    def totals(self, key: str) -> dict[str, Any]:
        """Sums over each segment. `inputs` and `ranges` are in each feature's everyday units."""
        view = self[key]
        features = self.data.features
        means = np.moveaxis(ratio(view["inputs"], view["inputs_known"]), -1, 0)
        inputs = np.stack(list(map(_everyday, features, means)), axis=-1) * view["inputs_known"]
        grids: dict[str, Any] = {name: view[name] for name in SENT}
        grids["inputs"] = np.nan_to_num(inputs)
        grids["ranges"] = list(map(_everyday, features, view["ranges"]))
        return {name: plain(values) for name, values in grids.items()} | self._place(key)

    def input_picture(self, key: str, index: int) -> bytes:
        view, feature = self[key], self.data.features[index]
        values = view["x"][..., index]
        if self._drawn_as_rain(feature):
            return self.rain_picture(feature.physical(values))
        return grid_images.feature(values, view["ranges"][index])

    def rain_picture(self, values: np.ndarray) -> bytes:
        return grid_images.rain(values / self.data.from_rate(1))

    def request(self, key: str, top: int, left: int, bottom: int, right: int) -> MapRequest:
        rows, cols = (size // SEGMENT for size in self.data.shape[:2])
        if not (0 <= top <= bottom < rows and 0 <= left <= right < cols):
            raise HTTPException(422, f"The selection must lie within {rows}x{cols} segments.")
        return MapRequest(self._numbers(key), (top, left, bottom, right), self.found["steps_asked"])

    def __getitem__(self, key: str) -> dict[str, Any]:
        with self._lock:  # A page asks for all of a sample's pictures at once.
            return self._load(key)

    def _numbers(self, key: str) -> tuple[int, ...]:
        found = [number for number in self.all if key in (AGGREGATE, str(number))]
        if not found:
            raise HTTPException(404, "That sample has not been attributed.")
        return tuple(found)

    def _read(self, key: str) -> dict[str, Any]:
        numbers = list(self._numbers(key))
        view = self.store.mean(numbers) if key == AGGREGATE else self.store.read(numbers[0])
        flat = view["x"].reshape(-1, len(self.data.features))
        mean = ratio(np.nansum(flat, 0, float), np.isfinite(flat).sum(0))
        view["ranges"] = np.stack([np.fmin.reduce(flat), mean, np.fmax.reduce(flat)], axis=1)
        return view

    def _about(self, feature: Feature, baseline: float) -> dict[str, Any]:
        return {
            "name": feature.name,
            "long_name": feature.long_name,
            "units": words.everyday_units(feature.units)[1],
            "baseline": float(_everyday(feature, np.array(baseline))),
            "is_rain": self._drawn_as_rain(feature),
        }

    def _drawn_as_rain(self, feature: Feature) -> bool:
        is_rate = self.data.is_rain(feature) and feature.units == self.data.units == "mm/h"
        return is_rate or self.data.is_label(feature)

    def _place(self, key: str) -> dict[str, Any]:
        """The tile's corner and width and each segment's centre, as far as they are known."""
        data, numbers = self.data, list(self._numbers(key))
        corners = set(zip(data.row[numbers].tolist(), data.col[numbers].tolist(), strict=True))
        place: dict[str, Any] = {"corner": None, "lat": None, "lon": None}
        place["cell_km"] = data.spacing_km
        if len(corners) > 1:
            return place
        (place["corner"],) = corners
        if data.grid.placed:
            middles = SEGMENT * (np.indices(np.array(data.shape[:2]) // SEGMENT) + 0.5) - 0.5
            lat, lon = data.grid.lat_lon(*(middles + np.reshape(place["corner"], (2, 1, 1))))
            by_degrees = KM_A_DEGREE * data.grid.cell_width * np.cos(np.radians(lat.mean()))
            place |= {
                "lat": plain(lat),
                "lon": plain(lon),
                "cell_km": data.spacing_km or by_degrees,
            }
        return place


def _everyday(feature: Feature, scaled: np.ndarray) -> np.ndarray:
    return words.everyday_units(feature.units)[0] * feature.physical(scaled)
