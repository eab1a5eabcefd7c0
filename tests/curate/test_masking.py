import numpy as np
import pytest
from PIL import Image

import rainsectors
from curate.cli import main
from curate.workspace.forgetting import forget_pictures
from curate.workspace.importing import import_pictures
from db.store.masks import current_mask
from db.store.series import find_series
from db.workspace import Workspace
from tests.pictures import frame_name, grid, run, workspace_with, write_frames
from tests.shared import RADAR, needs_data


def overlay(path, *boxes, size=(580, 480)):
    image = Image.new("RGBA", size)
    for box in boxes:
        image.paste("black", box)
    image.save(path)
    return path


def mask_of(workspace):
    with workspace.read() as connection:
        series = find_series(connection)
    return current_mask(workspace, series)


def test_a_mask_is_the_union_of_its_overlays_and_is_drawn(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid()})
    first = overlay(tmp_path / "a.png", (100, 200, 110, 210))
    second = overlay(tmp_path / "b.gif", (105, 200, 115, 210), size=(480, 480))
    done = run(main, "mask", first, second, "-w", tmp_path)
    assert (done["version"], done["hidden_pixels"], done["hidden_targets"]) == (1, 150, [])
    assert mask_of(workspace).hidden[200:210, 100:115].all()
    with Image.open(done["picture"]) as drawn:
        assert drawn.getpixel((2 * 105, 2 * 205)) != drawn.getpixel((2 * 125, 2 * 205))


def test_only_a_different_mask_is_a_new_version_and_old_ones_stay(tmp_path):
    workspace_with(tmp_path, {0: grid()}, archive=True)
    learnt = run(main, "mask", "-w", tmp_path)
    assert run(main, "mask", "-w", tmp_path) == {**learnt, "new": False}
    over_ottawa = overlay(tmp_path / "a.png", (264, 204, 266, 206))
    both = run(main, "mask", over_ottawa, "--learn", "-w", tmp_path)
    assert (both["version"], both["hidden_targets"]) == (2, ["ottawa"])
    assert both["hidden_pixels"] == learnt["hidden_pixels"] + 4
    assert run(main, "mask", "--version", 1, "-w", tmp_path) == {**learnt, "new": False}


def test_what_cannot_make_a_mask_is_explained(tmp_path):
    workspace_with(tmp_path, {0: grid()})
    (tmp_path / "page.gif").write_text("<html>")
    for arguments, message in [
        ([], "no archive frames"),
        (["--show"], "no mask yet"),
        ([tmp_path / "pictures"], "covers 100% of the map"),
        ([tmp_path / "page.gif"], "web page"),
        ([overlay(tmp_path / "small.png", size=(10, 10))], "10x10"),
        (["--picture", tmp_path / "curate.db"], "ends in .png"),
    ]:
        assert message in run(main, "mask", *arguments, "-w", tmp_path, fails=True)


@needs_data
@pytest.mark.parametrize("command", [True, False], ids=["from overlay files", "with no command"])
def test_a_live_frame_with_and_without_the_real_overlays_gives_identical_features(
    tmp_path, command
):
    live = RADAR / "canada-2025" / "CASFT" / "202509020148_CASFT_CAPPI_1.5_RAIN.gif"
    overlays = [*(RADAR / "overlays").glob("CASFT_*"), RADAR / "overlays" / "radar_circle.gif"]
    drawn = Image.open(live).convert("RGBA")
    for path in overlays:
        drawn.alpha_composite(Image.open(path).convert("RGBA"))
    drawn.convert("RGB").quantize(256).save(tmp_path / "drawn.gif")
    (tmp_path / "in").mkdir()
    for number in range(40):
        path = tmp_path / "drawn.gif" if number % 2 else live
        (tmp_path / "in" / frame_name(10 * number)).write_bytes(path.read_bytes())
    workspace = Workspace(tmp_path / "w", create=True)
    import_pictures(workspace, [tmp_path / "in"])
    run(main, "target", "add", "field", "--pixel", "305,300", "-w", workspace.root)
    if command:
        run(main, "mask", *overlays, "-w", workspace.root)
    options = {"targets": ["field"], "train": "2024", "unresolved": "rain"}
    rainsectors.build_dataset(workspace, tmp_path / "set", **options)
    features = np.asarray(rainsectors.load(tmp_path / "set", "train").x[:])[0]
    assert features[0].sum() > 50
    assert (features == features[0]).all()
    assert mask_of(workspace).version == 1


def test_the_automatic_mask_follows_the_frames_and_a_fixed_one_does_not(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid()})
    archive = write_frames(tmp_path / "old", {10: grid(), 20: grid()}, archive=True)
    assert mask_of(workspace).version == 0
    import_pictures(workspace, archive)
    overlays = mask_of(workspace)
    assert overlays.hidden[239, 280]
    forget_pictures(workspace, archive)
    assert mask_of(workspace).version == 0

    import_pictures(workspace, archive)
    run(main, "mask", "-w", tmp_path)
    forget_pictures(workspace, archive)
    assert mask_of(workspace).sha256 == overlays.sha256
    assert run(main, "mask", "--use", 0, "-w", tmp_path)["hidden_pixels"] == 0
    run(main, "mask", "--use", 1, "-w", tmp_path)
    assert mask_of(workspace).sha256 == overlays.sha256


@pytest.mark.parametrize("fault", ["resized", "drawn on"])
def test_one_spoilt_frame_among_live_ones_affects_only_itself(tmp_path, fault):
    frames = {10 * number: grid((100 + number, 200, 150, 2)) for number in range(20)}
    paths = write_frames(tmp_path / "in", frames)
    with Image.open(paths[7]) as opened:
        image = opened.convert("RGB")
    if fault == "resized":
        image = image.resize((1160, 960), Image.Resampling.BILINEAR)
        image = image.resize((580, 480), Image.Resampling.BILINEAR)
    else:
        image.paste("#123456", (200, 100, 320, 220))
    image.save(paths[7])
    workspace = Workspace(tmp_path, create=True)
    assert import_pictures(workspace, paths).good >= 19
    assert mask_of(workspace).version == 0


def test_lettering_is_hidden_by_default_shown_and_can_be_kept(tmp_path):
    strokes = [(100, col, 2, 11) for col in range(100, 200, 2)]
    frames = {10 * number: grid((300, 100 + 30 * number, 40, 2), *strokes) for number in range(3)}
    write_frames(tmp_path / "in", frames)
    found = run(main, "import", tmp_path / "in", "-w", tmp_path)
    assert found["always_lit"] == [{"series": "CASFT/CAPPI_RAIN", "pixels": 200, "hidden": True}]
    assert run(main, "mask", "--show", "-w", tmp_path)["hidden_pixels"] == 200
    assert run(main, "mask", "--keep-lit", "-w", tmp_path)["hidden_pixels"] == 0
    assert mask_of(Workspace(tmp_path)).hidden[100, 100:200].sum() == 0
