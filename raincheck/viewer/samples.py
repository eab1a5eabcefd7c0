"""What the page is told of the attributed samples and their mean, in the weather's own units."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from fastapi import HTTPException

from db.support.scores import plain, ratio
from raincheck.analysis.attribution import SIGN_NOTE, AttributionStore
from raincheck.analysis.geometry import SEGMENT, by_segment
from raincheck.data.sources import Feature
from raincheck.reports import colours, words
from raincheck.storage import digest, read_arrays
from raincheck.viewer import pictures
from raincheck.viewer.maps import MapRequest

AGGREGATE = "mean"
OBJECTIVES = ("prediction", "error")
KM_A_DEGREE = 111.2


class SampleViews:
    """Each attributed sample by its number, and their mean as AGGREGATE, in one form."""

    def __init__(self, store: AttributionStore, found: dict[str, Any]) -> None:
        self.store, self.found, self.data = store, found, store.experiment.dataset
        self.all: list[int] = found["sample_numbers"]
        #: Changes with the model, the data, the baseline and the samples.
        self.run = digest(store.folder.parts[-2:], self.all)
        self._load, self._lock = lru_cache(maxsize=8)(self._read), threading.Lock()

    def overview(self) -> dict[str, Any]:
        data, found = self.data, self.found
        return {
            "run": self.run,
            "model": found["model"],
            "model_key": self.store.experiment.results.name,
            "dataset": data.path.name,
            "label": data.label,
            "simulated": data.simulated,
            "credit": data.credit,
            "units": {"prediction": data.units, "error": words.squared(data.units)},
            "note": SIGN_NOTE,
            "segment": SEGMENT,
            "segments": [size // SEGMENT for size in data.shape[:2]],
            "rain_at_baseline": found["rain_at_baseline"],
            "colours": {"rain": list(colours.RAIN.items()), "other": colours.NEUTRAL}
            | colours.SIGNED,
            "features": list(map(self._about, data.features, found["baseline"])),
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
        inputs = np.stack(list(map(_everyday, features, np.moveaxis(view["x"], -1, 0))), axis=-1)
        grids: dict[str, Any] = {name: view[name] for name in (*OBJECTIVES, "gap", "steps")} | {
            "predicted": _segment_sums(view["predicted"])[0],
            **dict(zip(("truth", "known"), _segment_sums(view["rain"]), strict=True)),
            **dict(zip(("inputs", "inputs_known"), _segment_sums(inputs), strict=True)),
            "ranges": list(map(_everyday, features, view["ranges"])),
        }
        return {name: plain(values) for name, values in grids.items()} | self._place(key)

    def input_picture(self, key: str, index: int) -> bytes:
        view, feature = self[key], self.data.features[index]
        values = view["x"][..., index]
        if self._drawn_as_rain(feature):
            return pictures.rain(feature.physical(values))
        return pictures.feature(values, view["ranges"][index])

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
        view: dict[str, Any] = {}
        if key == AGGREGATE:
            view |= read_arrays(self.store.aggregate(self.all))
        else:
            (number,) = self._numbers(key)
            sample = self.data.sample(number)
            view |= read_arrays(self.store.record(number))
            view |= {"x": np.where(sample.missing, np.nan, sample.x), "rain": sample.rain}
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
        return self.data.is_rain(feature) and feature.units == self.data.units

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


def _segment_sums(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's sum and count of known cells."""
    return np.nansum(by_segment(cells), (1, 3)), np.isfinite(by_segment(cells)).sum((1, 3))
