"""A series' frames laid out as the inputs of windows, for a dataset and a forecast alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from db.radar.cadence import Times
from db.store.frames import Coverage, Frames
from rainsectors.dataset.windows import input_frames


@dataclass(frozen=True)
class Timeline:
    """For each issue time, the indices into `frames` of its six inputs; -1 for an empty slot."""

    frames: Frames
    issued: Times
    inputs: NDArray[np.int64]

    @classmethod
    def of(cls, frames: Frames, issued: Times, times: Coverage) -> "Timeline":
        """`times` is the coverage of the whole series, which says how old a frame may be."""
        cadence = times.cadence[np.searchsorted(times.known, frames.time)]
        return cls(frames, issued, input_frames(issued, frames.time, cadence))

    @property
    def whole(self) -> NDArray[np.bool_]:
        """Which issue times have all six inputs."""
        return np.asarray((self.inputs >= 0).all(axis=1))

    @property
    def first_input(self) -> Times:
        return np.where(self.whole, self.frames.time[self.inputs[:, 0]], -1)

    @property
    def last_input(self) -> Times:
        return np.where(self.whole, self.frames.time[self.inputs[:, -1]], -1)

    def frames_in(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> NDArray[np.bool_]:
        """Which frames are an input at any of the issue times `which`."""
        inputs = self.inputs[which]
        return np.bincount(inputs[inputs >= 0], minlength=len(self.frames)) > 0
