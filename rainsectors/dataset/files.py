"""A dataset folder: writing it whole, and loading a split."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from db.support.arrays import Array, Bools
from db.support.errors import UserError, unknown_choice
from db.support.files import always, sha256_of, whole
from rainsectors.dataset.outcomes import OUTPUTS
from rainsectors.dataset.splits import SPLITS
from rainsectors.features.windows import SLOTS, season

FORMAT = 1
MANIFEST, FEATURES, MASK = "manifest.json", "features.npy", "mask.npy"
_NEEDED = {
    "series", "kind", "credit", "settings", "centred_on", "heavy_level", "mask", "targets",
    "borrowed", "borrowed_windows", "ranges",
}  # fmt: skip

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

    `season` is (N, 1) and `y` (N, 10), both float32. `target` (N,) indexes `places`.
    `weight` (N,) is above 1 for dry windows that stand for thinned ones. `now` (N, 2) says whether
    the latest input frame has rain and heavy rain at the target.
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
        return f"<Split of {len(self):,} windows of {self.manifest['series']}{span}>"

    def __getitem__(self, which: slice | Array) -> "Split":
        """Some of the windows."""
        columns = [field.name for field in fields(self)][2:]
        return replace(self, **{name: getattr(self, name)[which] for name in columns})

    @property
    def places(self) -> list[dict[str, Any]]:
        """The manifest's targets, then its borrowed places."""
        return [*self.manifest["targets"], *self.manifest["borrowed"]]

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


def read_manifest(folder: str | Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((Path(folder) / MANIFEST).read_text("utf-8"))
        newer = manifest["dataset_format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(
            f"{folder} is not a dataset. Make one with `curate build-dataset`."
        ) from None
    if newer:
        raise UserError(f"{folder} was built by a newer release. Upgrade radar-curate to open it.")
    return manifest


def load(folder: str | Path, split: str = "train", *, borrowed: bool | None = None) -> Split:
    """The `train`, `validation` or `holdout` windows of a dataset, ready for Keras.

    Windows of borrowed places come with `train` only, unless `borrowed` says otherwise.
    """
    if split not in SPLITS:
        raise unknown_choice("split", split, SPLITS)
    folder, manifest = Path(folder), read_manifest(folder)
    try:
        features = np.load(folder / FEATURES, mmap_mode="r")
        windows = np.load(folder / f"{split}.npy")
        intact = sha256_of(folder / f"{split}.npy").hex() == manifest["files"][f"{split}.npy"]
        intact &= manifest.keys() >= _NEEDED
        if not (split == "train" if borrowed is None else borrowed):
            windows = windows[windows["target"] < len(manifest["targets"])]
    except (OSError, ValueError, EOFError, KeyError, IndexError, TypeError):
        intact = False
    if not intact:
        raise _damaged(folder)
    return Split(
        manifest,
        features,
        rows=windows["rows"],
        season=season(windows["time"])[:, None],
        y=windows["y"].astype(np.float32),
        time=windows["time"].astype("datetime64[s]"),
        target=windows["target"],
        weight=np.ascontiguousarray(windows["weight"]),
        now=windows["now"],
    )


def verify(folder: str | Path) -> None:
    """Check the features and the mask against the manifest, which `load` is too quick to do."""
    files = read_manifest(folder)["files"]
    for path in (Path(folder) / FEATURES, Path(folder) / MASK):
        if not path.is_file() or sha256_of(path).hex() != files.get(path.name):
            raise _damaged(folder)


def load_mask(folder: str | Path) -> Bools:
    """(rows, cols): the pixels that were hidden when the features were made."""
    return np.asarray(np.load(Path(folder) / MASK), bool)


def dataset_id(manifest: dict[str, Any]) -> str:
    """The same for datasets with the same contents."""
    return hashlib.sha256(json.dumps(manifest["files"]).encode()).hexdigest()


def _damaged(folder: str | Path) -> UserError:
    return UserError(f"The dataset {folder} is damaged or incomplete. Copy or build it again.")


def require_replaceable(folder: Path) -> None:
    """Refuse a path that holds anything but an earlier dataset."""
    if not folder.exists():
        return
    ours = {MANIFEST, FEATURES, MASK, *(f"{split}.npy" for split in SPLITS)}
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    if others := sorted(names - ours):
        raise UserError(
            f"{folder} exists and holds more than a dataset ({others[0]}). Choose another name."
        )
    if names:
        read_manifest(folder)


def write_dataset(
    folder: Path,
    describe: Callable[[], dict[str, Any]],
    *,
    windows: NDArray[np.void],
    features: Iterable[NDArray[np.uint8]],
    shape: tuple[int, int],
    mask: Bools,
) -> dict[str, Any]:
    """`features` come in pieces that add up to `shape`; `describe` is called after the last.

    Returns the manifest as written.
    """
    require_replaceable(folder)
    with whole(folder, supersedes=always) as draft:
        draft.mkdir()
        with (draft / FEATURES).open("wb") as stream:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)
            for piece in features:
                stream.write(piece.tobytes())
        np.save(draft / MASK, mask)
        for index, split in enumerate(SPLITS):
            np.save(draft / f"{split}.npy", windows[windows["split"] == index])
        files = {path.name: sha256_of(path).hex() for path in sorted(draft.iterdir())}
        manifest = {"dataset_format": FORMAT, **describe(), "files": files}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")
    return manifest
