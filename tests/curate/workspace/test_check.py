import pytest
from sqlalchemy import delete, insert, update

from curate.cli import main
from curate.workspace.check import check_workspace
from db import schema
from tests.curate.web.workspaces import label_candidates
from tests.pictures import frame_name, grid, run, workspace_with


@pytest.fixture
def workspace(tmp_path):
    workspace = workspace_with(
        tmp_path / "w", {0: grid((204, 264, 2, 1)), 10: grid((204, 264, 3, 1))}
    )
    with workspace.write() as connection:
        label_candidates(connection, "ann", {1: "y"}, "page")
    return workspace


def test_a_damaged_grid_and_a_lost_candidate_are_found_and_mended(workspace):
    assert run(main, "check", "-w", workspace.root)["ok"]
    with workspace.write() as connection:
        connection.execute(
            update(schema.grids).where(schema.grids.c.frame_id == 1).values(data=b"?")
        )
        connection.execute(delete(schema.candidates).where(schema.candidates.c.id == 2))
    assert [one.kind for one in check_workspace(workspace).problems] == ["grid", "candidate"]
    assert "2 problems" in run(main, "check", "-w", workspace.root, fails=True)
    assert run(main, "check", "--mend", "-w", workspace.root)["ok"]
    status = run(main, "status", "-w", workspace.root)
    assert (status["candidates"], status["labelled"], status["disputed"]) == (2, 1, 0)


def test_a_lost_picture_is_a_note_and_a_changed_model_a_problem(workspace):
    (workspace.root / "pictures" / frame_name(0)).unlink()
    found = check_workspace(workspace)
    assert (found.ok, [one.kind for one in found.notes]) == (True, ["file"])
    (workspace.root / "m.keras").write_bytes(b"other bytes")
    with workspace.write() as connection:
        connection.execute(insert(schema.models).values((1, "m.keras", b"x", "", True, 0, {}, 0.5)))
    assert [(one.kind, one.cause) for one in check_workspace(workspace).problems] == [
        ("model", "it has changed")
    ]
