"""Two small made-up radars whose file names say only the time, so that imports can go wrong."""

import numpy as np
from PIL import Image

from curate.workspace.importing import import_pictures
from db.store.frames import good_frames
from db.store.grids import read_grids
from db.store.series import all_series
from db.support.times import to_datetime
from tests.pictures import START

SIDE = 48
COLOURS = ["ffffff", "99ccff", "0099ff", "00ff66", "ffcc00"]
PROFILE = """
name = "small"
names = ["%Y%m%d%H%M.png"]
[picture]
width = 48
height = 48
km_per_pixel = 4
centre = [24, 24]
background = ["ffffff"]
hide = [{hide}]
[[legends]]
colours = {colours}
[scales.rain]
rates = {rates}
[products]
RAW = {{ scale = "rain" }}
CLEAN = {{ scale = "rain", filtered = true }}
[sites]
EAST = {{ lat = 45.0, lon = -63.0 }}
WEST = {{ lat = 46.0, lon = -66.0 }}
"""


def write_profile(path, *, hide="", colours=COLOURS[1:], rates=(0.1, 1, 2, 8), east_lat=45.0):
    text = PROFILE.format(hide=hide, colours=colours, rates=list(rates[: len(colours)]))
    path.write_text(text.replace("lat = 45.0", f"lat = {east_lat}"))
    return path


def showers(seed):
    """Levels in blocks of 4 x 4 pixels, of which about half are wet."""
    blocks = np.random.default_rng(seed).choice(5, (12, 12), p=[0.5, 0.2, 0.1, 0.1, 0.1])
    return np.kron(blocks, np.ones((4, 4))).astype(np.uint8)


def write_pictures(folder, frames):
    """`frames` maps minutes after START to levels. Returns the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{to_datetime(START + 60 * minute):%Y%m%d%H%M}.png" for minute in frames]
    for path, levels in zip(paths, frames.values(), strict=True):
        image = Image.fromarray(levels)
        image.putpalette(bytes.fromhex("".join(COLOURS)))
        image.save(path)
    return paths


def bring_in(workspace, paths, series, profile):
    site, product = series.split("/")
    return import_pictures(workspace, paths, site=site, product=product, profile=profile)


def stored_frames(workspace):
    """By series and minute after START, the bytes of each frame's grid."""
    found = {}
    with workspace.read() as connection:
        for series in all_series(connection):
            frames = good_frames(connection, series)
            grids = read_grids(connection, frames.id, series.picture.shape)
            minutes = ((frames.time - START) // 60).tolist()
            found[series.name] = dict(zip(minutes, map(np.ndarray.tobytes, grids), strict=True))
    return found


def as_stored(frames):
    return {minute: levels.tobytes() for minute, levels in frames.items()}
