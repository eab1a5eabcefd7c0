"""The migration that marks the files which an earlier release decoded otherwise."""

from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from PIL import Image

from curate.workspace.check import check_workspace
from curate.workspace.forgetting import forget_pictures
from curate.workspace.importing import import_pictures
from db.store.files.records import stale_files
from db.workspace import Workspace
from tests.curate.profiles.test_checks import PROFILE, draw


def stale_after_upgrade(workspace):
    with workspace.write() as connection:
        with Operations.context(MigrationContext.configure(connection)):
            import_module("db.migrations.versions.0006_decode_again").upgrade()
        return stale_files(connection)


@pytest.mark.parametrize(("background", "stale"), [("other", 1), ("transparent", 0)])
def test_only_frames_of_shaded_relief_are_to_be_decoded_again(tmp_path, background, stale):
    draw(tmp_path / "rain-20240101-0000.png")
    (tmp_path / "p.toml").write_text(PROFILE.replace("transparent", background))
    workspace = Workspace(tmp_path / "w", create=True)
    import_pictures(workspace, tmp_path, profile=tmp_path / "p.toml")
    assert len(stale_after_upgrade(workspace)) == stale


def test_a_forgotten_frame_of_shaded_relief_is_marked_too(tmp_path):
    draw(picture := tmp_path / "rain-20240101-0000.png")
    (tmp_path / "p.toml").write_text(PROFILE.replace("transparent", "other"))
    workspace = Workspace(tmp_path / "w", create=True)
    import_pictures(workspace, picture, profile=tmp_path / "p.toml")
    forget_pictures(workspace, picture)
    stale_after_upgrade(workspace)
    picture.unlink()  # So it cannot be decoded, and must still be waiting.
    forget_pictures(workspace, undo=True)
    with workspace.read() as connection:
        assert len(stale_files(connection)) == 1


def test_a_picture_that_was_refused_for_its_no_data_colour_becomes_a_frame(tmp_path):
    draw(tmp_path / "rain-20240101-0000.png")
    refused = Image.new("RGBA", (40, 30), "#7f7f7f")
    refused.paste((0, 0, 0, 0), (0, 0, 10, 30))
    refused.save(tmp_path / "rain-20240101-0010.png")
    (tmp_path / "p.toml").write_text(PROFILE)
    workspace = Workspace(tmp_path / "w", create=True)
    assert import_pictures(workspace, tmp_path, profile=tmp_path / "p.toml").damaged == 1
    # Release 0.2 left the same record even if the profile named the grey.
    with workspace.write() as connection:
        grey = """json_set(profile, '$.picture.no_data', json('["7f7f7f"]'))"""
        connection.exec_driver_sql(f"UPDATE series SET profile = {grey}")
    assert [one.path[-8:] for one in stale_after_upgrade(workspace)] == ["0010.png"]
    assert check_workspace(workspace, mend=True).frames == 2
