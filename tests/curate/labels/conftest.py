import shutil

import pytest

from curate.workspace.importing import import_pictures
from db.workspace import Workspace
from tests.pictures import grid, write_frames

DRIZZLE = grid((200, 260, 10, 1))


@pytest.fixture(scope="package")
def drizzle(tmp_path_factory):
    """A workspace to copy: three frames, ten minutes apart, whose pictures lie elsewhere."""
    folder = tmp_path_factory.mktemp("drizzle")
    workspace = Workspace(folder / "w", create=True)
    import_pictures(
        workspace, write_frames(folder / "private", dict.fromkeys((0, 10, 20), DRIZZLE))
    )
    return workspace.root


@pytest.fixture
def workspace(drizzle, tmp_path):
    return Workspace(shutil.copytree(drizzle, tmp_path / "w"))


@pytest.fixture
def other(drizzle, tmp_path):
    return Workspace(shutil.copytree(drizzle, tmp_path / "other"))
