"""Made-up pictures, and workspaces that hold them."""

import json
from datetime import UTC, datetime

import numpy as np
from click.testing import CliRunner

from curate.demo.drawing import draw_frame
from curate.workspace.importing import import_pictures
from db.support.times import to_datetime
from db.workspace import Workspace

START = int(datetime(2024, 7, 1, tzinfo=UTC).timestamp())


def grid(*patches):
    """Dry (480, 480) levels with squares of echo, each given as (row, col, size, level)."""
    levels = np.zeros((480, 480), np.uint8)
    for row, col, size, level in patches:
        levels[row : row + size, col : col + size] = level
    return levels


def frame_name(minute, site="CASFT", product="CAPPI_RAIN"):
    """The Datamart's name for the frame `minute` minutes after START."""
    time = to_datetime(START + 60 * minute)
    if product == "DPQPE_RAIN":
        return f"{time:%Y%m%dT%H%M}Z_MSC_Radar-DPQPE_{site}_Rain.gif"
    return f"{time:%Y%m%d%H%M}_{site}_{product.replace('CAPPI', 'CAPPI_1.5')}.gif"


def write_frames(folder, frames, *, site="CASFT", product="CAPPI_RAIN", archive=False):
    """`frames` maps minutes after START to levels. Returns the paths."""
    folder.mkdir(parents=True, exist_ok=True)
    drawn, paths = {}, []
    for minute, levels in frames.items():
        if id(levels) not in drawn:
            drawn[id(levels)] = draw_frame(levels, archive=archive)
        paths.append(folder / frame_name(minute, site, product))
        paths[-1].write_bytes(drawn[id(levels)])
    return paths


def workspace_with(folder, frames, **options):
    """The workspace at `folder`, with these frames written inside it and imported."""
    workspace = Workspace(folder, create=True)
    import_pictures(workspace, write_frames(folder / "pictures", frames, **options))
    return workspace


def run(main, *arguments, fails=False):
    """Run a command with --json. Returns its object, or its message if it `fails`."""
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.stderr if fails else json.loads(result.stdout)
