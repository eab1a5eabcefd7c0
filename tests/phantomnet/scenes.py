"""Simulated frames with known answers, and small drawn crops."""

import shutil
from functools import cache

import numpy as np

from curate.demo.weather import Weather
from db.radar.places import Place
from db.store.frames import good_frames
from db.store.labels import Label, add_labels
from db.store.series import find_series
from db.workspace import Workspace
from phantomnet.data.crops import REACH, SIDE, Crops
from tests.pictures import START, workspace_with

weather = cache(Weather)


def night_minutes(days):
    return [1440 * day + 60 * hour for day in days for hour in (4, 7)]


def simulated(folder, days, *, site="CASFT", per_class=12, flip=False, seed=0, annotator="a"):
    """A workspace with two frames for each of these nights, and labels at level-1 pixels."""
    truth = {minute: weather().at(START + 60 * minute) for minute in night_minutes(days)}
    workspace = workspace_with(folder, {key: pair[0] for key, pair in truth.items()}, site=site)
    rng, answers = np.random.default_rng(seed), {}
    with workspace.write() as connection:
        series = find_series(connection, f"{site}/CAPPI_RAIN")
        frames = good_frames(connection, series)
        ids = dict(zip(frames.time.tolist(), frames.id.tolist(), strict=True))
        for minute, (levels, phantom) in truth.items():
            for answer, side in zip("ny" if flip else "yn", (phantom, ~phantom), strict=True):
                pixels = np.argwhere((side & (levels == 1))[90:390, 90:390]) + 90
                for row, col in rng.permutation(pixels)[:per_class].tolist():
                    answers[ids[START + 60 * minute], Place(row, col)] = answer
        labels = (Label(*key, answer, annotator, "test") for key, answer in answers.items())
        add_labels(connection, labels)
    return workspace


def twinned(folder, days, *, site="CASFT"):
    """A workspace with a frame and its filtered twin for each of these nights, and no label."""
    truth = {minute: weather().at(START + 60 * minute) for minute in night_minutes(days)[::2]}
    workspace_with(folder, {key: levels for key, (levels, _) in truth.items()}, site=site)
    filtered = {key: levels * ~phantom for key, (levels, phantom) in truth.items()}
    return workspace_with(folder, filtered, site=site, product="DPQPE_RAIN")


def copy_of(workspace, folder):
    return Workspace(shutil.copytree(workspace.root, folder))


def rows(workspace, sql):
    with workspace.read() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(sql)]


def crops_of(*levels, bearing=(60.0, 0.0)):
    return Crops(np.stack(levels).astype(np.uint8), np.tile(bearing, (len(levels), 1)))


def shower(radius=14):
    """A smooth disc with a stronger core, whose level-1 rim covers the middle of the crop."""
    distance = np.hypot(*np.ogrid[-REACH : REACH + 1, -REACH - 8 : REACH - 7])
    return np.ceil(2.2 * (1 - distance / radius)).clip(0).astype(np.uint8)


def speckle(density=0.3, seed=0):
    levels = (np.random.default_rng(seed).random((SIDE, SIDE)) < density).astype(np.uint8)
    levels[REACH, REACH] = 1
    return levels
