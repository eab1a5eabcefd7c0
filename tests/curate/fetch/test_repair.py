import os

import pytest
from sqlalchemy import insert, select

from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.demo.server import RadarServer
from db import schema
from db.store.candidate_view import load_candidates
from db.workspace import Workspace
from tests.curate.fetch.kit import (
    Scripted,
    counts,
    curate,
    digests,
    outages,
    period,
    picture,
    reply,
    served,
    stored,
)
from tests.curate.web.workspaces import label_candidates
from tests.pictures import frame_name, grid, run

ALL = range(0, 61, 6)
COUNTS = ("damaged", "missing", "repaired", "still_damaged", "unavailable", "failed")


def name(minute):
    return frame_name(minute, product="DPQPE_RAIN")


def imported(folder, pictures):
    """The user's own files in `folder`/own, imported into the workspace `folder`/w."""
    (folder / "own").mkdir()
    for file, data in pictures.items():
        (folder / "own" / file).write_bytes(data)
    run(main, "import", folder / "own", "-w", folder / "w")
    return folder / "w"


def without(*minutes):
    return served(minute for minute in ALL if minute not in minutes)


@pytest.fixture
def worn(tmp_path):
    """Minute 0 was imported cut short, 12 is missing, 24 has since been emptied, and 36 is gone."""
    folder = imported(tmp_path, without(12) | {name(0): picture(0)[:900]})
    (tmp_path / "own" / name(24)).write_bytes(b"")
    (tmp_path / "own" / name(36)).unlink()
    return folder


def test_a_dry_run_lists_the_damage_and_touches_nothing(worn):
    before = run(main, "status", "-w", worn)
    with RadarServer(served(ALL)) as server:
        done = curate(server, worn, "repair", "--dry-run")
    assert counts(done, "damaged", "missing", "repaired", "unavailable") == (3, 1, 0, 0)
    assert [file["health"] for file in done["files"]] == ["truncated", "empty", "vanished"]
    assert [(gap["from"], gap["frames"]) for gap in done["gaps"]] == [("2024-07-01T00:12:00Z", 1)]
    assert not server.requests
    assert run(main, "status", "-w", worn) == before


@pytest.mark.parametrize("route", ["page", "image", "datamart"])
def test_repair_mends_everything_and_leaves_the_users_files_alone(worn, route):
    own = {path: path.read_bytes() for path in (worn.parent / "own").iterdir()}
    with RadarServer(served(ALL), routes=[route]) as server:
        done = curate(server, worn, "repair")
        assert counts(done["months"][0], "month", *COUNTS) == ("2024-07", 3, 1, 4, 0, 0, 0)
        server.requests.clear()
        assert counts(curate(server, worn, "repair"), *COUNTS) == (0,) * 6
    assert not server.requests
    assert stored(worn) == digests(ALL)
    assert {path: path.read_bytes() for path in (worn.parent / "own").iterdir()} == own


@pytest.mark.parametrize("route", ["page", "image", "datamart"])
def test_an_outage_is_not_asked_for_again_unless_told(tmp_path, route):
    folder = imported(tmp_path, without(18))
    source = ("--source", "datamart" if route == "datamart" else "archive")
    with RadarServer(without(18), routes=[route]) as server:
        assert counts(curate(server, folder, "repair", *source), *COUNTS) == (0, 1, 0, 0, 1, 0)
    with RadarServer(served(ALL), routes=[route]) as server:
        assert curate(server, folder, "repair", *source)["unavailable"] == 1
        assert curate(server, folder, "repair", *source, "--dry-run")["unavailable"] == 1
        assert not server.requests
        assert curate(server, folder, "repair", *source, "--ask-again")["repaired"] == 1
    assert outages(folder) == []


@pytest.mark.parametrize("fault", ["500", "html", "empty", "cut short", "reset"])
@pytest.mark.parametrize("source", ["archive", "datamart"])
def test_a_failing_server_is_not_taken_for_an_outage(tmp_path, source, fault):
    folder = imported(tmp_path, without(18))
    with RadarServer(served(ALL), fault_share=1, faults=[fault]) as server:
        done = curate(server, folder, "repair", "--source", source, fails=True)
        assert counts(done, "repaired", "unavailable", "failed") == (0, 0, 1)
        server.fault_share = 0
        assert curate(server, folder, "repair", "--source", source)["repaired"] == 1


def test_a_service_that_moved_is_not_taken_for_an_outage(tmp_path):
    folder = imported(tmp_path, without(18))
    with RadarServer({}, routes=[]) as server:
        assert "probably moved" in curate(server, folder, "repair", fails=True)["stderr"]
    assert outages(folder) == []


def test_a_picture_that_the_server_has_damaged_too_stays_damaged(tmp_path):
    pictures = served(ALL) | {name(18): picture(18)[:-1]}
    folder = imported(tmp_path, pictures)
    with RadarServer(pictures) as server:
        done = curate(server, folder, "repair")
    assert counts(done, *COUNTS) == (1, 0, 0, 1, 0, 1)
    assert done["causes"] == {"a truncated picture": 1}
    assert not list(folder.rglob("*.gif"))


def test_a_failure_at_the_end_of_a_download_is_left_for_repair(tmp_path):
    options = ("--site", "CASFT", "--source", "datamart")
    with Scripted(served(ALL), lambda c: c.path.endswith(name(60)) and reply(c, 500)) as server:
        assert curate(server, tmp_path, "download", *options, *period(0, 60))["failed"] == 1
        server.script = lambda _: False
        assert curate(server, tmp_path, "repair", *options)["repaired"] == 1
    assert stored(tmp_path) == digests(ALL)


def test_a_fetched_file_with_other_bytes_is_damaged_even_if_it_decodes(tmp_path):
    with RadarServer(served(ALL)) as server:
        curate(server, tmp_path, "download", "--site", "CASFT", *period(0, 60))
        next(tmp_path.rglob(name(6))).write_bytes(picture(99))
        path = next(tmp_path.rglob(name(12)))
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert [file["health"] for file in curate(server, tmp_path, "repair")["files"]] == [
            "altered"
        ]
        assert curate(server, tmp_path, "repair", "--verify")["repaired"] == 1
    assert stored(tmp_path) == digests(ALL)


def test_a_file_that_the_user_mended_is_taken_without_a_request(tmp_path):
    folder = imported(tmp_path, served(ALL) | {name(18): b""})
    (tmp_path / "own" / name(18)).write_bytes(picture(18))
    with RadarServer({}) as server:
        assert counts(curate(server, folder, "repair"), "damaged", "missing") == (0, 0)
    assert stored(folder) == digests(ALL)
    assert not server.requests


def test_a_long_gap_is_repaired_only_within_from_and_to(tmp_path):
    later = range(12_000, 12_061, 6)
    folder = imported(tmp_path, served([*ALL, *later]))
    with RadarServer(served(range(0, 400, 6))) as server:
        assert len(curate(server, folder, "repair")["long_gaps"]) == 1
        assert not server.requests
        assert curate(server, folder, "repair", *period(0, 90))["repaired"] == 5
    assert stored(folder) == digests([*range(0, 91, 6), *later])


@pytest.mark.parametrize(("level", "disputed"), [(1, False), (4, True)])
def test_labels_are_kept_and_go_to_review_if_the_echo_changed(tmp_path, level, disputed):
    folder = imported(tmp_path, served(ALL) | {name(18): draw_frame(grid((204, 264, 2, 1)))})
    workspace = Workspace(folder)
    with workspace.write() as connection:
        [candidate] = connection.scalars(select(schema.candidates.c.id))
        label_candidates(connection, "someone", {candidate: "y"}, source="page")
        model = {"path": "", "sha256": b"", "arch": "", "threshold": 0.5, "details": {}}
        connection.execute(insert(schema.models).values(current=False, created_at=0, **model))
        connection.execute(insert(schema.verdicts).values((candidate, 1, 0.9)))
    (tmp_path / "own" / name(18)).unlink()
    with RadarServer({name(18): draw_frame(grid((204, 264, 2, level), (9, 200, 5, 3)))}) as server:
        assert curate(server, folder, "repair")["repaired"] == 1
    with workspace.read() as connection:
        found = load_candidates(connection, workspace.settings)
        assert not connection.execute(select(schema.verdicts)).all()
    assert [*found.id, *found.phantom, *found.level, *found.disputed] == [
        candidate,
        1,
        level,
        disputed,
    ]
