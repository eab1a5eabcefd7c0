"""Saliency maps for the viewer: computed in the background, kept on disk, dropped when unwanted."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from db.support.errors import UserError
from raincheck.analysis.attribution_store import AttributionStore
from raincheck.analysis.geometry import region_of
from raincheck.storage import digest, read_arrays, write_arrays

log = logging.getLogger(__name__)

CACHE_BYTES = 2_000_000_000
#: Maps are dropped if no tab has asked for them this long. A background tab asks once a minute.
FORGOTTEN_AFTER_SECONDS = 90


@dataclass(frozen=True)
class MapRequest:
    """The mean over `numbers` of the maps for the segments (top, left, bottom, right)."""

    numbers: tuple[int, ...]
    box: tuple[int, int, int, int]
    steps: int | None = None


@dataclass
class MapJob:
    progress: float = 0.0
    problem: str | None = None


class _Unwanted(Exception):
    """Every tab that asked for these maps has moved on."""


class MapCache:
    def __init__(self, store: AttributionStore) -> None:
        self.store, self.folder = store, store.folder / "maps"
        self._jobs: dict[MapRequest, MapJob] = {}
        self._wanted: dict[str, tuple[MapRequest, float]] = {}
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(2)
        self._read = lru_cache(maxsize=4)(read_arrays)

    def load_model(self) -> None:
        """In the background, while the page is first looked at. A failure shows with the maps."""
        self._pool.submit(lambda: self.store.experiment.model)

    def ready(self, request: MapRequest) -> dict[str, np.ndarray] | None:
        """The maps `prediction` and `error`, with each feature's `peaks` and `sums`."""
        with self._lock, suppress(FileNotFoundError):
            return self._read(self._path(request))
        return None

    def ask(self, request: MapRequest, *, tab: str) -> MapJob:
        """Start or follow the work. A tab wants one set of maps at a time."""
        with self._lock:
            self._wanted[tab] = (request, time.monotonic())
            if request not in self._jobs and not self._path(request).exists():
                self._jobs[request] = MapJob()
                self._pool.submit(self._run, request, self._jobs[request])
            job = self._jobs.get(request, MapJob(progress=1.0))
            if job.problem:  # The problem is reported once, and the next request tries again.
                del self._jobs[request]
            return job

    def close(self) -> None:
        with self._lock:
            self._wanted.clear()
        self._pool.shutdown(cancel_futures=True)

    def _path(self, request: MapRequest) -> Path:
        return self.folder / f"{digest(request)}.npz"

    def _run(self, request: MapRequest, job: MapJob) -> None:
        try:
            write_arrays(self._path(request), self._compute(request, job))
            self._trim()
        except _Unwanted:
            pass
        except Exception as error:  # Any error must reach the page, or it would wait for ever.
            if not isinstance(error, UserError | OSError):
                log.exception("The maps failed.")
            job.problem = f"The maps could not be made: {error}"
            return
        with self._lock:
            del self._jobs[request]

    def _compute(self, request: MapRequest, job: MapJob) -> dict[str, np.ndarray]:
        def advance(done: int, part: float) -> None:
            job.progress = (done + part) / len(request.numbers)
            since = time.monotonic() - FORGOTTEN_AFTER_SECONDS
            with self._lock:
                if not any(what == request and at > since for what, at in self._wanted.values()):
                    raise _Unwanted

        shape = self.store.experiment.dataset.shape
        region = region_of(shape, *request.box)
        means = np.zeros((2, *shape), np.float32)
        for done, number in enumerate(request.numbers):
            advance(done, 0.0)
            found = self.store.maps(
                number,
                region,
                of_error=True,
                steps=request.steps,
                on_progress=partial(advance, done),
            )
            means += np.stack([found.prediction, found.error]) / len(request.numbers)
        # Three digits are enough for a picture, so each map is stored in 16 bits, as shares of its
        # peak.
        peaks = np.abs(means).max((1, 2), keepdims=True)
        shares = (means / np.where(peaks, peaks, 1)).astype(np.float16)
        summary = {"peaks": peaks[:, 0, 0], "sums": means.sum((1, 2), dtype=float)}
        return {"prediction": shares[0], "error": shares[1], **summary}

    def _trim(self) -> None:
        with self._lock:
            files = sorted(self.folder.glob("[!.]*.npz"), key=lambda path: -path.stat().st_mtime)
            sizes = np.cumsum([path.stat().st_size for path in files])
            for path in files[max(1, int(np.searchsorted(sizes, CACHE_BYTES))) :]:
                path.unlink()
