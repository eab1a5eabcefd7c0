"""Training a nowcaster on a dataset."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from db.radar.places import Place
from db.support.errors import UserError, argument
from db.support.model_files import SUFFIX
from db.support.times import parse_time, to_seconds
from db.workspace import Workspace
from rainsectors.dataset.files import Split, dataset_id, load, load_mask, verify
from rainsectors.model.architectures import DEFAULT_ARCH, Epoch, NetworkDesign, find_architecture
from rainsectors.model.files import beside, models_folder, save_model
from rainsectors.model.nowcaster import Model, NowcasterCard, feeder, input_shape

if TYPE_CHECKING:
    from rainsectors.model.fitting import Examples


@dataclass(frozen=True)
class Training:
    """`model` is the file written, `best_epoch` counts from 1, and `notes` are cautions."""

    model: Path
    arch: str
    parameters: int
    windows: dict[str, int]
    any_target: bool
    best_epoch: int
    history: list[dict[str, Any]] = field(repr=False)
    seconds: float
    notes: list[str]


def train(
    dataset: str | Path,
    *,
    workspace: Workspace | None = None,
    out: str | Path | None = None,
    arch: str = DEFAULT_ARCH,
    epochs: int | None = None,
    dense: int | None = None,
    recurrent: int | None = None,
    joined: int | None = None,
    dropout: float | None = None,
    batch_norm: bool = False,
    members: int | None = None,
    seed: int = 0,
) -> Training:
    """Learn from the training windows, and keep the epoch that does best on validation.

    The model is written to `out` and to the `workspace`, where it becomes the one that `predict`
    and `/forecast` use; with neither, beside the dataset. Sizes left out are the `arch`'s own.
    """
    started = time.monotonic()
    epochs = find_architecture(arch).epochs if epochs is None else epochs
    if epochs < 1:
        raise UserError(f"{argument('epochs', epochs)}: there must be at least 1.")
    if not 0 <= seed < 2**32:
        raise UserError(f"{argument('seed', seed)}: a seed is from 0 to 4294967295.")
    learn, check = (load(dataset, split, borrowed=True) for split in ("train", "validation"))
    verify(dataset)
    _require_learnable(dataset, learn, arch)
    sizes = {"dense": dense, "recurrent": recurrent, "joined": joined, "members": members}
    design = _design(arch, learn, sizes | {"dropout": dropout, "batch_norm": batch_norm})
    paths = _destinations(dataset, workspace, out, arch)

    from rainsectors.model.fitting import fit

    examples = (_examples(design, windows) for windows in (learn, check))
    weights, history, best = fit(design, *examples, epochs=epochs, seed=seed)
    model = Model(_card(design, learn, history, best), weights, load_mask(dataset))
    for path in paths:
        save_model(model, path)
    return Training(
        model=paths[-1],
        arch=arch,
        parameters=sum(one.size for one in weights),
        windows={"train": len(learn), "validation": len(check)},
        any_target=model.card.any_target,
        best_epoch=best,
        history=[epoch.model_dump() for epoch in history],
        seconds=round(time.monotonic() - started, 1),
        notes=_notes(learn, check),
    )


def _require_learnable(dataset: str | Path, learn: Split, arch: str) -> None:
    if not len(learn):
        raise UserError(f"{dataset} has no training windows. Build it with another --train range.")
    shared = learn.manifest["centred_on"] == "radar" and len(learn.manifest["targets"]) > 1
    if shared and not find_architecture(arch).pools:
        raise UserError(
            f"The targets of {dataset} share the radar's dartboard, so the classic network cannot "
            "tell them apart. Build it with one --target or with --borrow, or leave out --arch."
        )


def _design(arch: str, learn: Split, given: dict[str, Any]) -> NetworkDesign:
    how = find_architecture(arch)
    chosen = how.sizes | {name: value for name, value in given.items() if value is not None}
    if "members" not in how.sizes and chosen.get("members", 1) != 1:
        raise UserError(f"The {arch} network is a single one. Leave out {argument('members')}.")
    season = len(np.unique(learn.season)) >= how.seasons
    shape = input_shape(arch, learn.manifest["settings"]["recipe"])
    try:
        return NetworkDesign.model_validate(
            {"arch": arch, "shape": shape, "season": season, **chosen}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{argument(str(first['loc'][0]), first['input'])}: {first['msg']}."
        ) from None


def _destinations(
    dataset: str | Path, workspace: Workspace | None, out: str | Path | None, arch: str
) -> list[Path]:
    name = f"{Path(dataset).resolve().name.lstrip('.')}-{arch}{SUFFIX}"
    paths = [models_folder(workspace) / name] if workspace else []
    paths += [Path(out)] if out else []
    for path in paths:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give --out a file, such as {path / name}.")
        path.parent.mkdir(parents=True, exist_ok=True)  # Fails now, not after the training.
    return paths or [beside(dataset)]


def _examples(design: NetworkDesign, windows: Split) -> "Examples":
    from rainsectors.model.fitting import Examples

    manifest = windows.manifest
    recipe, km = manifest["settings"]["recipe"], manifest["kind"]["km_per_pixel"]
    feed = feeder(design, recipe, windows.places, km_per_pixel=km)
    return Examples(
        lambda which: feed(windows.inputs(which), windows.target[which]),
        windows.season,
        windows.y,
        windows.weight,
    )


def _card(design: NetworkDesign, learn: Split, history: list[Epoch], best: int) -> NowcasterCard:
    manifest = learn.manifest
    return NowcasterCard(
        design=design,
        recipe=manifest["settings"]["recipe"],
        **{key: manifest[key] for key in ("centred_on", "series", "kind", "heavy_level", "mask")},
        targets={t["name"]: Place(t["row"], t["col"], t["size"]) for t in manifest["targets"]},
        any_target=bool(manifest["borrowed_windows"]["train"]),
        dataset=dataset_id(manifest),
        windows=len(learn),
        learnt_from=[
            (to_seconds(parse_time(start)), to_seconds(parse_time(end)))
            for start, end in manifest["ranges"]["train"]
        ],
        history=history,
        best_epoch=best,
        trained=datetime.now(UTC),
    )


def _notes(learn: Split, check: Split) -> list[str]:
    notes = []
    wet_days = len(np.unique(learn.time[learn.y[:, 0] > 0].astype("datetime64[D]")))
    if wet_days < 10:
        more = "more days" if learn.manifest["borrowed"] else "more days, or --borrow 40,"
        notes.append(
            f"It rained on {wet_days} of the training days, which is little to learn from. "
            f"A dataset with {more} will do better."
        )
    if not len(check):
        notes.append("There are no validation windows, so the last epoch was kept unchecked.")
    return notes
