"""Frame times that PyTorch can put in a batch. PyTorch itself is never imported here."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from db.support.arrays import Array

# The home of `default_collate_fn_map`, PyTorch's documented way to batch a type of one's own.
_COLLATE_MODULE = "torch.utils.data._utils.collate"


class FrameTimes(np.ndarray):
    """An array of datetime64. Tensors hold no dates, so a `DataLoader` batches it as seconds."""


def frame_times(seconds: Array) -> FrameTimes:
    """If the process has loaded PyTorch, this also tells it how to batch the result."""
    if pytorch := sys.modules.get(_COLLATE_MODULE):
        pytorch.default_collate_fn_map[FrameTimes] = _collate
        pytorch.default_collate_fn_map.setdefault(np.datetime64, _collate)  # For a single time.
    return seconds.astype("datetime64[s]").view(FrameTimes)


def _collate(batch: Sequence[FrameTimes], **_: Any) -> Any:
    """Batch times as seconds. Arrays computed from them keep their class, and may be numbers."""
    arrays = [np.asarray(one, np.int64 if one.dtype.kind in "mM" else None) for one in batch]
    return sys.modules[_COLLATE_MODULE].default_collate(arrays)
