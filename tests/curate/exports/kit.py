"""Frames whose cleaning is beyond doubt, and ways to label and export them."""

import numpy as np
import xarray as xr

from curate.cli import main
from db.store.frames import good_frames
from db.store.labels import Label, add_labels
from db.store.series import find_series
from tests.pictures import grid, run

SPECKLE, STORM = np.s_[170:310, 170:310], np.s_[80:140, 200:260]
JANUARY = 184 * 24 * 60  # In minutes after the tests' START.


def night(seed=0):
    """Weak speckle around the radar, and a storm to the north of it."""
    levels = grid((80, 200, 60, 2), (90, 210, 40, 4), (100, 220, 20, 7))
    levels[SPECKLE] = np.random.default_rng(seed).random((140, 140)) < 0.3
    return levels


def answer(workspace, where, answer, *, frame=0, annotator="someone", derived=False):
    """Label the pixels `where` in the only series' frame of that number."""
    with workspace.write() as connection:
        series = find_series(connection)
        mask = np.zeros(series.picture.shape, bool)
        mask[where] = True
        frame_id = int(good_frames(connection, series).id[frame])
        add_labels(connection, [Label(frame_id, mask, answer, annotator, "page", derived)])


def export(folder, *options, name="out.nc"):
    done = run(main, "export", folder / name, *options, "-w", folder)
    return done, xr.load_dataset(folder / name, engine="zarr" if "zarr" in name else "netcdf4")


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
