"""Making a series' mask, from overlay files or from its frames, and drawing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from sqlalchemy import select

from curate.pictures.formats import MAX_PICTURE_BYTES, DamagedPicture, open_picture
from db import schema
from db.radar.places import Target
from db.radar.series import Series
from db.store.masks import Mask, learn_mask, save_mask, stored_mask
from db.store.series import find_series
from db.store.targets import site_targets
from db.support.errors import UserError, unknown_choice
from db.support.files import whole
from db.workspace import Workspace

MOST_HIDDEN_SHARE = 0.5
OVERLAY_SUFFIXES = (".gif", ".png", ".webp")

_VISIBLE, _MASKED, _UNOBSERVED, _TARGET = "#ffffff", "#1f3a5f", "#d9d9d9", "#d55e00"


@dataclass(frozen=True)
class MaskReport:
    """`new` says whether this version was just made. Pixels are counted within the radar's range.

    `hidden_targets` are wholly under the mask, so that no dataset can be built for them.
    """

    series: str
    version: int
    new: bool
    origin: str
    hidden_pixels: int
    hidden_share: float
    hidden_targets: list[str]
    picture: str


def make_mask(
    workspace: Workspace,
    overlays: Sequence[str | Path] = (),
    *,
    series: str | None = None,
    site: str | None = None,
    learn: bool = False,
    picture: str | Path | None = None,
) -> MaskReport:
    """Store the series' next mask and draw it. One equal to the latest makes no new version.

    It hides what the transparent `overlays` (files or folders) draw on. With none, or with `learn`
    as well, it hides the pixels hidden in at least half of some month's archive frames.
    Datasets and models keep the mask they were made with.
    """
    _check_picture_name(picture)
    files = _overlay_files(overlays)
    with workspace.read() as connection:
        chosen = find_series(connection, series, site=site, settings=workspace.settings)
        learnt = learn_mask(connection, chosen) if learn or not files else None
    if learnt is None and (learn or not files):
        raise UserError(
            f"{chosen.name} has no archive frames to learn a mask from, and live frames alone need "
            "none. To make one all the same, give overlay files: `curate mask FILE...`."
        )
    layers = [read_overlay(file, chosen) for file in files]
    origins = [file.name for file in files]
    if learnt is not None:
        layers.append(learnt)
        origins.append("learnt from archive frames")
    hidden = np.logical_or.reduce([chosen.picture.unobserved(), *layers])
    with workspace.write() as connection:
        latest = stored_mask(connection, chosen)
        if latest and np.array_equal(latest.hidden, hidden):
            mask = latest
        else:
            mask = save_mask(connection, chosen, hidden, origin=", ".join(origins))
    return _describe(workspace, chosen, mask, picture, new=mask is not latest)


def show_mask(
    workspace: Workspace,
    *,
    series: str | None = None,
    site: str | None = None,
    version: int | None = None,
    picture: str | Path | None = None,
) -> MaskReport:
    """Draw a stored mask, by default the latest."""
    _check_picture_name(picture)
    table = schema.masks
    with workspace.read() as connection:
        chosen = find_series(connection, series, site=site, settings=workspace.settings)
        versions = connection.scalars(select(table.c.version).where(table.c.series_id == chosen.id))
        known = list(versions)
        if not known:
            raise UserError(f"{chosen.name} has no mask yet. Make one with `curate mask`.")
        if version is not None and version not in known:
            raise unknown_choice("mask version", str(version), map(str, known))
        mask = stored_mask(connection, chosen, version)
    assert mask
    return _describe(workspace, chosen, mask, picture, new=False)


def read_overlay(path: Path, series: Series) -> NDArray[np.bool_]:
    """(rows, cols): the pixels that are not wholly transparent.

    The file has the size of the series' whole picture, or of its map.
    """
    with path.open("rb") as stream:
        data = stream.read(MAX_PICTURE_BYTES + 1)
    try:
        image = open_picture(data)
    except DamagedPicture as damage:
        raise UserError(f"{path} cannot be an overlay: {damage.detail}.") from None
    drawn = np.zeros(series.picture.shape, bool)
    area = drawn[series.picture.area.slices]
    part = {area.shape: area, drawn.shape: drawn}.get(image.size[::-1])
    if part is None:
        raise UserError(
            f"{path} is {image.width}x{image.height} pixels, but the pictures of {series.name} are "
            f"{series.picture.width}x{series.picture.height}. Give that site's overlay files."
        )
    part[:] = np.asarray(image.convert("RGBA").getchannel("A")) > 0
    if area.mean() > MOST_HIDDEN_SHARE:
        raise UserError(
            f"{path} covers {area.mean():.0%} of the map. An overlay is transparent except for its "
            "lines and names. To learn a mask from archive frames, run `curate mask` with no file."
        )
    return drawn


def draw_mask(series: Series, mask: Mask, targets: Sequence[Target] = ()) -> Image.Image:
    """The map area: masked pixels dark, those out of range grey, and targets ringed."""
    (top, _), (left, _) = series.picture.area.rows, series.picture.area.cols
    kinds = mask.hidden + series.picture.unobserved().astype(np.uint8)
    plain = Image.fromarray(kinds[series.picture.area.slices])
    plain.putpalette(bytes.fromhex("".join((_VISIBLE, _MASKED, _UNOBSERVED)).replace("#", "")))
    zoom = max(1, 1000 // plain.width)
    width, height = plain.width * zoom, plain.height * zoom
    image = Image.new("RGB", (width, height + 36), _VISIBLE)
    image.paste(plain.resize((width, height), Image.Resampling.NEAREST))
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for _, name, (row, col, size) in targets:
        x, y = (col - left + size / 2) * zoom, (row - top + size / 2) * zoom
        radius = size * zoom / 2 + 8
        pen.circle((x, y), radius, outline=_TARGET, width=3)
        pen.text(
            (x + radius + 4, y), name, _TARGET, font, "lm", stroke_width=3, stroke_fill="white"
        )
    caption = f"{series.name}, mask {mask.version}. Dark: hidden. Grey: out of range."
    pen.text((8, height + 18), caption, "black", font, "lm")
    return image


def _overlay_files(overlays: Sequence[str | Path]) -> list[Path]:
    files = []
    for path in map(Path, overlays):
        inside = sorted(path.iterdir()) if path.is_dir() else []
        pictures = [
            file
            for file in inside
            if file.suffix.lower() in OVERLAY_SUFFIXES and not file.name.startswith(".")
        ]
        if path.is_dir() and not pictures:
            raise UserError(f"{path} holds no GIF, PNG or WebP file. Check the path.")
        files += pictures or [path]
    return files


def _check_picture_name(picture: str | Path | None) -> None:
    if picture and Path(picture).suffix.lower() != ".png":
        raise UserError(f"{picture} cannot be the picture. Give a file name that ends in .png.")


def _describe(
    workspace: Workspace, series: Series, mask: Mask, picture: str | Path | None, *, new: bool
) -> MaskReport:
    table = schema.masks
    this = (table.c.series_id == series.id, table.c.version == mask.version)
    with workspace.read() as connection:
        targets = site_targets(connection, series.site)
        origin = connection.execute(select(table.c.origin).where(*this)).scalar_one()
    name = f"{series.site}-{series.product}-{mask.version}.png"
    path = Path(picture or workspace.root / "masks" / name)
    with whole(path) as draft:
        draw_mask(series, mask, targets).save(draft)
    hidden = mask.hidden[~series.picture.unobserved()]
    return MaskReport(
        series.name,
        mask.version,
        new,
        origin,
        int(hidden.sum()),
        round(float(hidden.mean()), 4),
        [target.name for target in targets if mask.hidden[target.place.slices].all()],
        str(path),
    )
