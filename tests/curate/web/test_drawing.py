import io
import shutil
from dataclasses import replace

import numpy as np
from PIL import Image

from curate.profiles import load_profile
from curate.web.drawing import Painter, base_map
from curate.workspace.importing import import_pictures
from db.radar.levels import HIDDEN
from db.radar.profile import Bitmap
from db.store.series import find_series
from db.workspace import Workspace
from tests.curate.web.client import serving
from tests.pictures import grid, workspace_with
from tests.shared import RADAR, needs_data

LEVEL_1, LEVEL_4, LAND = (0x99, 0xCC, 0xFF), (0x00, 0xCC, 0x00), (0x99, 0x99, 0x66)


def picture(workspace, path):
    with serving(workspace) as client:
        return np.asarray(Image.open(io.BytesIO(client.get(path).content)).convert("RGB"))


def test_a_frame_is_drawn_from_its_grid_when_its_file_has_gone(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid((100, 200, 3, 4))})
    shutil.rmtree(tmp_path / "pictures")
    drawn = picture(workspace, "/frames/1.png")
    assert drawn.shape == (480, 480, 3)
    assert np.argwhere((drawn == LEVEL_4).all(2)).tolist() == [
        [row, col] for row in (100, 101, 102) for col in (200, 201, 202)
    ]
    assert tuple(drawn[150, 200]) == LAND
    assert drawn[470, 470].sum() < sum(LAND)  # Out of range is not dry.


def test_tiles_have_the_place_in_their_middle_even_at_the_maps_edge(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid((240, 5, 2, 1)), 10: grid((240, 5, 2, 4))})
    tiles = picture(workspace, "/tiles.png?frames=2-1&row=240&col=5&size=2")
    assert tiles.shape == (42, 84, 3)
    assert (tiles[20:22, 20:22] == LEVEL_4).all() and (tiles[20:22, 62:64] == LEVEL_1).all()
    assert (tiles == LEVEL_4).all(2).sum() == 4


@needs_data
def test_real_frames_look_as_published_within_range(tmp_path):
    paths = sorted((RADAR / "maritimes-2024/CASGO/CAPPI").glob("20240711*00_*.gif"))
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, paths)
    published = np.asarray(Image.open(paths[-1]).convert("RGB"))[80:400, 80:400]
    drawn = picture(workspace, f"/frames/{len(paths)}.png")[80:400, 80:400]
    assert (drawn == published).all(2).mean() > 0.99


def test_town_names_keep_their_colour_even_if_it_is_one_of_the_legends(tmp_path):
    names = np.zeros((480, 580), bool)
    names[60, 240:260] = True
    profile = load_profile("eccc")
    lettered = profile.picture.model_copy(update={"fixed": Bitmap.of(names)})
    workspace = workspace_with(tmp_path, {0: names[:, :480] * np.uint8(4)}, archive=True)
    with workspace.read() as connection:
        stored = find_series(connection)
        series = replace(stored, profile=profile.model_copy(update={"picture": lettered}))
        painter = Painter(series, base_map(workspace, connection, series))
    drawn = np.asarray(painter.whole(np.full((480, 580), HIDDEN, np.uint8)).convert("RGB"))
    assert (drawn[60, 240:260] == LEVEL_4).all()
    assert (drawn[120:132, 150:180] == 255).all(2).sum() > 30  # The white name of Alder.
    assert drawn[150, 200].sum() < sum(LAND)


def test_a_map_whose_background_is_any_other_colour_keeps_its_own(tmp_path):
    profile = load_profile("eccc")
    relief = profile.picture.model_copy(update={"background": ("other",)})
    workspace = workspace_with(tmp_path, {0: grid((100, 200, 3, 4))})
    with workspace.read() as connection:
        stored = find_series(connection)
        series = replace(stored, profile=profile.model_copy(update={"picture": relief}))
        painter = Painter(series, base_map(workspace, connection, series))
    drawn = np.asarray(painter.whole(np.zeros((480, 580), np.uint8)).convert("RGB"))
    assert tuple(drawn[150, 200]) == LAND
    assert tuple(drawn[101, 201]) == (255, 255, 255)  # No picture shows the ground under this rain.
