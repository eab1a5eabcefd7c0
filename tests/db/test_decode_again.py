"""The migration that marks the files which an earlier release decoded otherwise."""

from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from curate.workspace.importing import import_pictures
from db.store.files.records import stale_files
from db.workspace import Workspace
from tests.curate.profiles.test_checks import PROFILE, draw


@pytest.mark.parametrize(("background", "stale"), [("other", 1), ("transparent", 0)])
def test_only_frames_of_shaded_relief_are_to_be_decoded_again(tmp_path, background, stale):
    draw(tmp_path / "rain-20240101-0000.png")
    (tmp_path / "p.toml").write_text(PROFILE.replace("transparent", background))
    workspace = Workspace(tmp_path / "w", create=True)
    import_pictures(workspace, tmp_path, profile=tmp_path / "p.toml")
    with workspace.write() as connection:
        with Operations.context(MigrationContext.configure(connection)):
            import_module("db.migrations.versions.0006_decode_again").upgrade()
        assert len(stale_files(connection)) == stale
