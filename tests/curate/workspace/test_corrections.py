"""Frames follow their files, and labels follow their pictures."""

import shutil

import numpy as np
import pytest

import rainsectors
from curate.cli import main
from curate.labels.derived import autolabel
from curate.workspace.check import check_workspace
from curate.workspace.forgetting import forget_pictures
from curate.workspace.importing import import_pictures
from curate.workspace.status import workspace_status
from curate.workspace.targets import add_target
from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.store import labels as store
from db.store.candidate_view import load_candidates
from db.store.frames import good_frames
from db.store.series import all_series, find_series
from db.support.errors import UserError
from db.workspace import Workspace
from tests.curate.workspace.sites import (
    COLOURS,
    as_stored,
    bring_in,
    showers,
    stored_frames,
    write_pictures,
    write_profile,
)
from tests.pictures import START, run
from tests.shared import RADAR, needs_data


def wet_corner(seed):
    levels = showers(seed)
    levels[:4, :4] = 1
    return levels


EAST = {minute: wet_corner(minute) for minute in range(0, 100, 10)}
WEST = {minute: wet_corner(1000 + minute) for minute in range(0, 100, 10)}


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "small.toml")


@pytest.fixture
def workspace(tmp_path, profile):
    """It holds the folder `east`. The folder `west` lies ready."""
    workspace = Workspace(tmp_path / "w", create=True)
    write_pictures(tmp_path / "west", WEST)
    bring_in(workspace, write_pictures(tmp_path / "east", EAST), "EAST/RAW", profile)
    return workspace


def answer(workspace, name, answer, minutes):
    """Label the corner of whatever these frames show, as the page does."""
    with workspace.write() as connection:
        series = find_series(connection, name)
        frames = good_frames(connection, series)
        ids = frames.id[np.isin(frames.time, [START + 60 * one for one in minutes])].tolist()
        store.add_labels(
            connection, [store.Label(one, Place(1, 1), answer, "ann", "page") for one in ids]
        )


def answers(workspace):
    with workspace.read() as connection:
        names = {series.id: series.name for series in all_series(connection)}
        found = load_candidates(connection, workspace.settings, labelled=True)
    assert not found.disputed.any()
    return {
        (names[series_id], (time - START) // 60): "y" if phantom else "n"
        for series_id, time, phantom in zip(found.series_id, found.time, found.phantom, strict=True)
    }


@pytest.mark.parametrize("right", ["WEST/RAW", "EAST/CLEAN"])
def test_a_corrected_import_moves_frames_and_labels_and_brings_back_the_displaced(
    workspace, profile, tmp_path, right
):
    answer(workspace, "EAST/RAW", "y", EAST)
    shutil.rmtree(tmp_path / "east")
    assert len(bring_in(workspace, tmp_path / "west", "EAST/RAW", profile).conflicts) == 10
    shown = stored_frames(workspace)["EAST/RAW"]
    displaced = [minute for minute in WEST if shown[minute] == WEST[minute].tobytes()]
    assert 0 < len(displaced) < 10
    answer(workspace, "EAST/RAW", "n", displaced)
    assert [one.kind for one in check_workspace(workspace).notes].count("rival") == 10

    report = bring_in(workspace, tmp_path / "west", right, profile)

    assert (report.good, report.moved, report.moved_from) == (10, 10, ["EAST/RAW"])
    assert stored_frames(workspace) == {"EAST/RAW": as_stored(EAST), right: as_stored(WEST)}
    assert answers(workspace) == {("EAST/RAW", minute): "y" for minute in EAST} | {
        (right, minute): "n" for minute in displaced
    }
    assert check_workspace(workspace).ok


def test_a_series_that_was_a_mistake_goes_with_its_last_file(workspace, profile, tmp_path):
    bring_in(workspace, tmp_path / "east", "WEST/CLEAN", profile)
    assert [one.name for one in workspace_status(workspace).series] == ["WEST/CLEAN"]


def test_only_an_option_moves_a_file_and_not_the_settings(workspace, tmp_path):
    (workspace.root / "curate.toml").write_text('site = "WEST"\nproduct = "RAW"\n')
    report = import_pictures(Workspace(workspace.root), [tmp_path / "east", tmp_path / "west"])
    assert (report.good, report.skipped, report.moved) == (10, 10, 0)
    assert stored_frames(workspace) == {"EAST/RAW": as_stored(EAST), "WEST/RAW": as_stored(WEST)}


def test_pictures_that_moved_on_the_disk_keep_their_labels(workspace, profile, tmp_path):
    answer(workspace, "EAST/RAW", "y", [0])
    report = bring_in(workspace, (tmp_path / "east").rename(tmp_path / "new"), "WEST/RAW", profile)
    assert (report.moved, answers(workspace)) == (10, {("WEST/RAW", 0): "y"})
    assert stored_frames(workspace) == {"WEST/RAW": as_stored(EAST)}


def test_a_corrected_time_zone_moves_frames_and_labels(workspace, profile, tmp_path):
    answer(workspace, "EAST/RAW", "y", [0])
    profile.write_text('names_timezone = "America/Halifax"\n' + profile.read_text())
    assert import_pictures(workspace, tmp_path / "east", profile=profile).moved == 10
    later = {minute + 180: levels for minute, levels in EAST.items()}
    assert stored_frames(workspace) == {"EAST/RAW": as_stored(later)}
    assert answers(workspace) == {("EAST/RAW", 180): "y"}


def test_a_changed_profile_decodes_its_whole_series_again(workspace, profile, tmp_path):
    answer(workspace, "EAST/RAW", "y", [0])
    write_profile(profile, hide="{ rows = [40, 47], cols = [0, 47] }")
    report = import_pictures(workspace, next((tmp_path / "east").iterdir()), profile=profile)
    assert (report.decoded_again, report.skipped) == (10, 0)
    boxed = {minute: levels.copy() for minute, levels in EAST.items()}
    for levels in boxed.values():
        levels[40:] = HIDDEN
    assert stored_frames(workspace) == {"EAST/RAW": as_stored(boxed)}
    assert answers(workspace) == {("EAST/RAW", 0): "y"}
    assert import_pictures(workspace, tmp_path / "east").skipped == 10


def test_no_cache_outlives_a_changed_legend(tmp_path, profile):
    paths = write_pictures(
        tmp_path / "in", {minute: showers(minute) for minute in range(0, 400, 10)}
    )
    swapped = write_profile(tmp_path / "swapped.toml", colours=COLOURS[:0:-1])
    built = []
    for name, profiles in (("a", [swapped, profile]), ("b", [profile])):
        workspace = Workspace(tmp_path / name, create=True)
        for one in profiles:
            bring_in(workspace, paths, "EAST/CLEAN", one)
            add_target(workspace, "farm", pixel=(20, 20))
            out = tmp_path / f"set-{len(built)}"
            rainsectors.build_dataset(workspace, out, train="2024")
            built.append(np.asarray(rainsectors.load(out, "train").x[:]).tobytes())
    assert built[0] != built[1] == built[2]


def test_frames_whose_files_are_gone_are_named_until_they_are_decoded(workspace, profile, tmp_path):
    first = min((tmp_path / "east").iterdir())
    away = first.rename(tmp_path / first.name)
    fewer = write_profile(tmp_path / "fewer.toml", colours=COLOURS[1:4])
    with pytest.raises(UserError, match=f"1 are gone, such as {first}"):
        import_pictures(workspace, tmp_path / "east", profile=fewer)
    write_profile(profile, hide="{ rows = [40, 47], cols = [0, 47] }")
    assert import_pictures(workspace, tmp_path / "east", profile=profile).stale == 1
    assert [one.kind for one in check_workspace(workspace).problems] == ["frame"]
    away.rename(first)
    assert workspace_status(workspace).next_step.command.startswith("curate check --mend")
    assert check_workspace(workspace, mend=True).ok


def test_forgetting_is_undone_without_the_files(workspace, profile, tmp_path):
    bring_in(workspace, tmp_path / "west", "WEST/RAW", profile)
    answer(workspace, "WEST/RAW", "n", [0, 10])
    before, where = (stored_frames(workspace), answers(workspace)), ("-w", workspace.root)

    done = run(main, "forget", "--series", "west", "--to", "2024-07-01T00:00", *where)
    assert (done["files"], done["frames"], done["labels"]) == (1, 1, 1)
    assert len(list((tmp_path / "west").iterdir())) == 10
    shutil.rmtree(tmp_path / "west")
    assert run(main, "forget", tmp_path / "west", *where)["series"] == {"WEST/RAW": 9}
    assert (stored_frames(workspace), answers(workspace)) == ({"EAST/RAW": as_stored(EAST)}, {})

    assert [run(main, "forget", "--undo", *where)["files"] for _ in range(2)] == [9, 1]
    assert (stored_frames(workspace), answers(workspace)) == before
    assert "no forgotten file" in run(main, "forget", "--undo", *where, fails=True)


def test_forgetting_one_copy_keeps_the_labels_and_importing_brings_them_back(
    workspace, profile, tmp_path
):
    answer(workspace, "EAST/RAW", "y", [0])
    copy = shutil.copytree(tmp_path / "east", tmp_path / "east copy")
    assert bring_in(workspace, copy, "EAST/RAW", profile).skipped == 10
    assert forget_pictures(workspace, tmp_path / "east").frames == 0
    assert answers(workspace) == {("EAST/RAW", 0): "y"}
    assert forget_pictures(workspace, copy).labels == 1
    bring_in(workspace, copy, "WEST/RAW", profile)
    assert answers(workspace) == {("WEST/RAW", 0): "y"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--series"),
        (["west", "eas"], "no file to forget"),
        (["--series", "RAW"], "EAST/RAW, WEST/RAW"),
    ],
)
def test_forget_takes_nothing_that_was_not_clearly_named(
    workspace, profile, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    bring_in(workspace, tmp_path / "west", "WEST/RAW", profile)
    assert cause in run(main, "forget", *arguments, "-w", workspace.root, fails=True)
    assert workspace_status(workspace).frames == 20


def test_a_region_follows_its_picture(workspace, profile, tmp_path):
    def regions():
        with workspace.read() as connection:
            return {
                series.name: len(
                    store.standing_regions(connection, good_frames(connection, series).id)
                )
                for series in all_series(connection)
            }

    with workspace.write() as connection:
        frame_id = int(good_frames(connection, find_series(connection)).id[0])
        store.add_labels(connection, [store.Label(frame_id, EAST[0] == 1, "y", "ann", "page")])
    forget_pictures(workspace, tmp_path / "east")
    bring_in(workspace, tmp_path / "west", "EAST/RAW", profile)
    assert regions() == {"EAST/RAW": 0}
    bring_in(workspace, tmp_path / "east", "WEST/RAW", profile)
    assert regions() == {"EAST/RAW": 0, "WEST/RAW": 1}


def test_labels_derived_from_the_wrong_twin_go_with_it(workspace, profile, tmp_path):
    bring_in(workspace, tmp_path / "west", "EAST/CLEAN", profile)
    autolabel(workspace)
    derived = workspace_status(workspace).labelled
    bring_in(workspace, tmp_path / "west", "WEST/CLEAN", profile)
    assert (derived > 0, workspace_status(workspace).labelled) == (True, 0)
    bring_in(workspace, tmp_path / "west", "EAST/CLEAN", profile)
    assert workspace_status(workspace).labelled == derived


def test_one_picture_under_two_times_is_remarked_on(workspace, profile, tmp_path):
    local = write_pictures(tmp_path / "local", {-180: EAST[0]})
    dry = write_pictures(tmp_path / "dry", dict.fromkeys((200, 210, 220), 0 * EAST[0]))
    (repeat,) = bring_in(workspace, local + dry, "EAST/RAW", profile).repeats
    assert (repeat.files[0], repeat.minutes_apart) == (str(local[0]), 180)
    assert [one.kind for one in check_workspace(workspace).notes] == ["repeat"]
    forget_pictures(workspace, local)
    assert check_workspace(workspace).notes == []


@needs_data
def test_chipman_imported_as_gore_and_corrected_leaves_no_trace(tmp_path):
    for site in ("CASGO", "CASCM"):
        (tmp_path / site).mkdir()
        for path in sorted(RADAR.glob(f"maritimes-2024/**/*{site}_CAPPI*"))[:10]:
            shutil.copy(path, tmp_path / site / f"{path.name[:12]}.gif")
    right = [("CASGO", "Gore"), ("CASCM", "CASCM")]
    for name, imports in (("a", [right[0], ("CASCM", "Gore"), right[1]]), ("b", right)):
        for folder, site in imports:
            options = ["--site", site, "--product", "CAPPI", "-w", tmp_path / name]
            run(main, "import", tmp_path / folder, *options)
    assert stored_frames(Workspace(tmp_path / "a")) == stored_frames(Workspace(tmp_path / "b"))


def test_a_profile_leaves_alone_the_known_files_whose_names_it_cannot_read(workspace, tmp_path):
    report = import_pictures(workspace, tmp_path / "east", profile="arso")
    assert (report.skipped, stored_frames(workspace)) == (10, {"EAST/RAW": as_stored(EAST)})
