import numpy as np
from PIL import Image, ImageSequence

import curate
from curate.cli import main
from curate.exports import animation
from tests.curate.exports.kit import night
from tests.pictures import grid, run, workspace_with


def count(frame, colour):
    return int((np.asarray(frame.convert("RGB")) == list(bytes.fromhex(colour))).all(axis=2).sum())


def test_an_animation_shows_each_cleaned_frame_in_the_legends_colours(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid(), 10: night(), 30: grid((100, 100, 30, 7))})
    # Frames that are so unlike each other would be left out as suspect.
    curate.mark_frames(workspace, [f"2024-07-01T00:{minute:02}" for minute in (0, 10, 30)], "good")
    done = run(main, "export", tmp_path / "rain.gif", "-w", tmp_path)
    assert (done["written"], done["missing"]) == (3, 1)
    frames = ImageSequence.all_frames(Image.open(tmp_path / "rain.gif"))
    yellow, weak = ([count(frame, one) for frame in frames] for one in ("ffff33", "99ccff"))
    assert yellow[0] > 0  # The legend's own.
    assert np.subtract(yellow, yellow[0]).tolist() == [0, 20 * 20, 30 * 30]
    assert weak[1] - weak[0] == (night() == 1).sum() - done["cleaned"] < 500


def test_a_long_animation_is_thinned_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(animation, "MOST_FRAMES", 3)
    workspace = workspace_with(tmp_path, dict.fromkeys(range(0, 50, 10), grid()))
    assert curate.export_gif(workspace, tmp_path / "rain.gif").notes == ["One frame in 2 is shown."]
    assert Image.open(tmp_path / "rain.gif").n_frames == 3
