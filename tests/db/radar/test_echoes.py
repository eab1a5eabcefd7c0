import numpy as np

from curate.workspace.importing import import_pictures
from db.radar.echoes import echoes
from db.radar.levels import HIDDEN
from db.store.grids import read_grids
from db.workspace import Workspace
from tests.pictures import grid
from tests.shared import RADAR, needs_data


def test_speckle_is_one_echo_and_the_rain_beside_it_another():
    levels = grid((100, 200, 60, 1), (115, 215, 30, 4), (400, 400, 2, 1))
    levels[100:200, 100:199] = np.random.default_rng(0).random((100, 99)) < 0.15
    levels[130] = HIDDEN
    found, lit = echoes(levels), (levels > 0) & (levels != HIDDEN)
    assert ((found > 0) == lit).all()
    speckle, rain, dot = (
        np.unique(found[part][lit[part]]).item()
        for part in (np.s_[:300, :199], np.s_[:300, 200:], np.s_[300:])
    )
    assert len({speckle, rain, dot}) == 3


def test_a_dry_frame_has_no_echo():
    assert not echoes(grid()).any()


@needs_data
def test_a_night_of_birds_is_one_echo_with_its_dense_heart(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    import_pictures(workspace, [RADAR / "canada-2025/CASFT/202509020148_CASFT_CAPPI_1.5_RAIN.gif"])
    with workspace.read() as connection:
        (levels,) = read_grids(connection, [1], (480, 580))
    assert np.bincount(echoes(levels).ravel())[1:].max() > 0.99 * 23_726
