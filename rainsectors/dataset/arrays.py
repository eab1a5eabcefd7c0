"""A dataset folder: its arrays, and loading a split."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from db.radar.places import Place
from db.support.arrays import Array, Bools
from db.support.errors import unknown_choice
from db.support.splits import SPLITS
from rainsectors.dataset.manifest import (
    SECTORS,
    Manifest,
    damaged,
    read_manifest,
    require_intact,
)
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.features.windows import SLOTS, season
from rainsectors.release_0_1.datasets import upgrade_manifest

FEATURES = "features.npy"
_NEEDED = {
    "series", "kind", "credit", "settings", "centred_on", "heavy_level", "mask", "targets",
    "borrowed", "borrowed_windows", "ranges", "sources", "recipe", "cleaned",
}  # fmt: skip

# What a manifest says of each series under `sources`, and of the first at its top as well.
SOURCE_KEYS = ("series", "kind", "credit", "heavy_level", "mask", "frames")

# The stored y-value of an hour with too few frames.
UNKNOWN = 255

# One window. `rows` point into the features, so that a frame is stored once, not six times.
WINDOW = np.dtype(
    [
        ("time", "<i8"),
        ("target", "<i4"),
        ("split", "u1"),
        ("rows", "<i4", SLOTS),
        ("now", "u1", 2),
        ("y", "u1", len(OUTPUTS)),
        ("weight", "<f4"),
    ]
)


@dataclass(frozen=True)
class Split:
    """The N windows of one split, in time order.

    `season` is (N, 1) and `y` (N, 10), both float32; `y` is NaN in an hour that is not known.
    `target` (N,) indexes `places`.
    `weight` (N,) is above 1 for dry windows that also count for those left out. `now` (N, 2) says
    whether the latest input frame has rain and heavy rain at the target.
    """

    manifest: dict[str, Any]
    features: NDArray[np.uint8]
    rows: NDArray[np.int32]
    season: NDArray[np.float32]
    y: NDArray[np.float32]
    time: NDArray[np.datetime64]
    target: NDArray[np.int32]
    weight: NDArray[np.float32]
    now: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        span = f", {self.time[0]} to {self.time[-1]}" if len(self) else ""
        return f"<Split of {len(self):,} windows of {self.series}{span}>"

    def __getitem__(self, which: slice | Array) -> "Split":
        """Some of the windows."""
        columns = [field.name for field in fields(self)][2:]
        return replace(self, **{name: getattr(self, name)[which] for name in columns})

    @property
    def places(self) -> list[dict[str, Any]]:
        """The manifest's targets, then its borrowed places."""
        return [*self.manifest["targets"], *self.manifest["borrowed"]]

    @property
    def series(self) -> str:
        """The names of the dataset's series, with commas between."""
        return ", ".join(source["series"] for source in self.manifest["sources"])

    def sampled(self, most: int) -> "Split":
        """The windows of at most `most` of the issue times, spread evenly."""
        times = np.unique(self.time)
        picked = np.linspace(0, len(times) - 1, min(most, len(times))).astype(int)
        return self[np.isin(self.time, times[picked])]

    def inputs(self, which: slice | Array) -> NDArray[np.float32]:
        """`x[which]`, read from disk without building all of `x`."""
        return np.divide(self.features[self.rows[which]], 255, dtype=np.float32)

    @cached_property
    def x(self) -> NDArray[np.float32]:
        """(N, 6, F) in [0, 1], sector by sector. It takes 29 kB a window at F = 1,200."""
        x = np.empty((*self.rows.shape, self.features.shape[1]), np.float32)
        for start in range(0, len(x), 256):
            x[start : start + 256] = self.inputs(slice(start, start + 256))
        return x


def place_of(described: dict[str, Any]) -> Place:
    """The pixels of one of a manifest's places."""
    return Place(described["row"], described["col"], described["size"])


def sector_manifest(folder: str | Path) -> Manifest:
    """The manifest of a dataset of sector features, in today's format."""
    manifest = read_manifest(folder, SECTORS)
    try:
        if manifest[SECTORS.key] == 1:
            manifest = upgrade_manifest(manifest)
    except (KeyError, TypeError):
        raise damaged(folder) from None
    if not manifest.keys() >= _NEEDED:
        raise damaged(folder)
    return manifest


def load(
    folder: str | Path, split: str = "train", *, borrowed: bool | None = None, partial: bool = False
) -> Split:
    """The `train`, `validation` or `holdout` windows of a dataset, ready for Keras.

    Windows of borrowed places come with `train` only, unless `borrowed` says otherwise or
    there is no target. `partial` adds the windows that lack some hours, whose y-values are NaN.
    """
    if split not in SPLITS:
        raise unknown_choice("split", split, SPLITS)
    folder, manifest = Path(folder), sector_manifest(folder)
    require_intact(folder, manifest, [f"{split}.npy"])
    try:
        features = np.load(folder / FEATURES, mmap_mode="r")
        windows = np.load(folder / f"{split}.npy")
        if not partial:
            windows = windows[(windows["y"] != UNKNOWN).all(axis=1)]
        if not (borrowed or not manifest["targets"] or (borrowed is None and split == "train")):
            windows = windows[windows["target"] < len(manifest["targets"])]
    except (OSError, ValueError, EOFError, KeyError, IndexError, TypeError):
        raise damaged(folder) from None
    return Split(
        manifest,
        features,
        rows=windows["rows"],
        season=season(windows["time"])[:, None],
        y=np.where(windows["y"] == UNKNOWN, np.float32("nan"), windows["y"]),
        time=windows["time"].astype("datetime64[s]"),
        target=windows["target"],
        weight=np.ascontiguousarray(windows["weight"]),
        now=windows["now"],
    )


def verify(folder: str | Path) -> None:
    """Check the features and the masks against the manifest, which `load` skips for speed."""
    manifest = sector_manifest(folder)
    masks = (f"{mask_name(index)}.npy" for index in range(len(manifest["sources"])))
    require_intact(folder, manifest, [FEATURES, *masks])


def load_masks(folder: str | Path) -> dict[str, Bools]:
    """By series, (rows, cols): the pixels that were hidden when the features were made."""
    return {
        source["series"]: np.asarray(np.load(Path(folder) / f"{mask_name(index)}.npy"), bool)
        for index, source in enumerate(sector_manifest(folder)["sources"])
    }


def mask_name(index: int) -> str:
    """What a dataset or a model file calls the mask of its series number `index`."""
    return f"mask-{index + 1}" if index else "mask"


def dataset_id(manifest: dict[str, Any]) -> str:
    """A hash that is the same for datasets with the same contents."""
    return hashlib.sha256(json.dumps(manifest["files"]).encode()).hexdigest()


def write_arrays(
    folder: Path,
    *,
    windows: Array,
    features: Iterable[NDArray[np.uint8]],
    shape: tuple[int, int],
    masks: Sequence[Bools],
) -> None:
    """All of a dataset but its manifest and card. `features` come in pieces that make `shape`."""
    with (folder / FEATURES).open("wb") as stream:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        for piece in features:
            stream.write(piece.tobytes())
    for index, hidden in enumerate(masks):
        np.save(folder / f"{mask_name(index)}.npy", hidden)
    for index, split in enumerate(SPLITS):
        np.save(folder / f"{split}.npy", windows[windows["split"] == index])
