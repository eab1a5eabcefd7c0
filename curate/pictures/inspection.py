"""What one picture file is."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from curate.pictures.decoding import Decoder, colour_codes, colour_name
from curate.pictures.formats import (
    MAX_PICTURE_BYTES,
    UNKNOWN_LEGEND,
    WRONG_SIZE,
    DamagedPicture,
    open_picture,
)
from curate.pictures.names import NameReader, identify
from curate.profiles import profiles_to_try
from db.radar.levels import HIDDEN
from db.store.frames import GOOD
from db.support.times import iso

MOST_COLOURS = 40


@dataclass
class Inspection:
    """`level_counts` are pixels at level 1 and up. `colours` is filled where no profile fits."""

    file: str
    health: str = GOOD
    detail: str = ""
    profile: str | None = None
    site: str | None = None
    product: str | None = None
    time: str | None = None
    composite: bool = False
    style: str | None = None
    legend_colours: int | None = None
    level_counts: list[int] = field(default_factory=list)
    hidden_pixels: int | None = None
    size: tuple[int, int] | None = None
    colours: dict[str, int] = field(default_factory=dict)


def inspect_picture(path: str | Path, *, profile: str | Path | None = None) -> Inspection:
    """Name, health and levels of a file, by `profile` or the built-in one that fits."""
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_PICTURE_BYTES + 1)
    readers = [NameReader(one) for one in profiles_to_try(None, profile)]
    index, identity = identify(str(Path(path).absolute()), readers)
    found = Inspection(str(path))
    if identity:
        readers = [readers[index]]
        found.site, found.product, found.composite = (
            identity.site,
            identity.product,
            identity.composite,
        )
        found.time = iso(identity.time)

    faults = []
    for reader in readers:
        try:
            levels, found.legend_colours, archive = Decoder(reader.profile).decode(
                data, composite=found.composite
            )
        except DamagedPicture as fault:
            faults.append(fault)
            continue
        counts = np.bincount(levels[reader.profile.picture.area.slices].ravel(), minlength=256)
        top_level = len(next(iter(reader.profile.scales.values())).rates)
        found.profile, found.style = reader.profile.name, "archive" if archive else "live"
        found.level_counts = counts[1 : top_level + 1].tolist()
        found.hidden_pixels = int(counts[HIDDEN])
        found.size = levels.shape[1], levels.shape[0]
        return found

    nearest = min(faults, key=lambda fault: fault.health == WRONG_SIZE)
    found.health, found.detail = nearest.health, nearest.detail
    if nearest.health in (WRONG_SIZE, UNKNOWN_LEGEND):
        with suppress(DamagedPicture):
            image = open_picture(data)
            codes, counts = np.unique(colour_codes(image), return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:MOST_COLOURS]
            found.size = image.size
            found.colours = {colour_name(int(codes[i])): int(counts[i]) for i in commonest}
    return found
