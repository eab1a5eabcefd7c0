"""A long archive made from the real frames: re-dated, no two alike, with damage and gaps."""

import io
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from curate.profiles import load_profile
from tests import pictures
from tests.pictures import frame_name
from tests.shared import RADAR

START = datetime(2015, 5, 1, tzinfo=UTC)  # From May, the built-in model judges the echo.
PALETTE_AT = 13
MARKS = [(60, 240), (420, 240)]


def templates():
    """Each real frame with two map pixels on palette entries of their own.

    Changing those entries then changes the pixels, which is far quicker than encoding again.
    """
    found = []
    paths = [*RADAR.glob("maritimes-2024/**/*.gif"), *RADAR.glob("canada-2025/**/*.gif")]
    for path in sorted(paths):
        with Image.open(path) as image:
            free = [index for index, count in enumerate(image.histogram()) if not count][:2]
            if len(free) < 2:
                continue
            marked = image.copy()
        marked.putpalette(bytes(marked.getpalette()).ljust(768, b"\0"))
        for (row, col), index in zip(MARKS, free, strict=True):
            marked.putpixel((col, row), index)
        stream = io.BytesIO()
        marked.save(stream, "GIF", optimize=False, interlace=False)
        found.append((stream.getvalue(), free))
    return found


def make_archive(folder: Path, count: int, *, first: int = 0, twins: bool = False) -> None:
    """`count` good frames, 10 minutes apart, in `folder`/good, from slot number `first` on.

    One slot in 200 is a gap and one in 200 is a truncated file in `folder`/damaged. `twins` are
    named as the filtered product, and show the picture of the slot after theirs.
    """
    sources = templates()
    colours = [bytes.fromhex(colour) for colour in load_profile("eccc").legends[0].colours]
    random, slot, made = np.random.default_rng(first), first, 0
    while made < count:
        lap, which = divmod(slot + twins, len(sources))
        data, free = bytearray(sources[which][0]), sources[which][1]
        for index, colour in zip(free, divmod(lap, len(colours)), strict=True):
            data[PALETTE_AT + 3 * index : PALETTE_AT + 3 * index + 3] = colours[colour]
        time, luck = START + timedelta(minutes=10 * slot), random.integers(200)
        slot += 1
        if luck == 0:
            continue
        path = folder / ("damaged" if luck == 1 else "good") / f"{time:%Y/%m}"
        path.mkdir(parents=True, exist_ok=True)
        name = frame_name(_minute(time), product="DPQPE_RAIN" if twins else "CAPPI_RAIN")
        (path / name).write_bytes(data[: len(data) // 2] if luck == 1 else data)
        made += luck != 1


def last_hours(product, *, site="CASGO"):
    """For a loopback server: two hours of Gore's flood of July 2024, as if they were the last."""
    paths = sorted(RADAR.glob(f"maritimes-2024/CASGO/**/20240711*{product[:5]}*"))[150:170]
    newest = _minute(datetime.now(UTC)) // 6 * 6
    return {
        frame_name(newest - 6 * age, site, product): path
        for age, path in enumerate(reversed(paths))
    }


def _minute(time):
    return int(time.timestamp() - pictures.START) // 60
