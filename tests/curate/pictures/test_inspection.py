import numpy as np
from click.testing import CliRunner
from PIL import Image

from curate.cli import main
from curate.pictures.comparison import GAP, HIDDEN_COLOUR, LINE, level_ramp
from tests.pictures import grid, run, write_frames
from tests.shared import RADAR, needs_data

KOREAN = RADAR / "other-agencies/korea/RDR_PSN_202306230000.png"
KOREA = """
name = "kma"
names = ["RDR_{site}_%Y%m%d%H%M.png"]
names_timezone = "Asia/Seoul"
picture = { width = 516, height = 516, km_per_pixel = 1, background = ["ffffff"] }
scales.rain.rates = { first = 0.1, factor = 1.5 }
products.RAIN.scale = "rain"
[[legends]]
colours = ["00c8ff", "009bf5", "004af5", "00ff00", "00be00", "008c00", "005a00", "ffff00",
    "ffdc1f", "f9cd00", "e0b900", "ccaa00", "ff6600", "ff3200", "d20000"]
"""


def test_the_drawing_shows_levels_dry_and_hidden_beside_the_picture(tmp_path):
    [path] = write_frames(tmp_path, {0: grid((200, 200, 9, 3))})
    run(main, "inspect", path, "--picture", tmp_path / "a.png")
    decoded = np.asarray(Image.open(tmp_path / "a.png"))[LINE + GAP // 2 :, 580 + 2 * GAP :]
    shown = [bytes(decoded[pixel]).hex() for pixel in ((204, 204), (100, 240), (30, 30))]
    assert shown == [level_ramp(14)[2], "ffffff", HIDDEN_COLOUR]


def test_with_no_profile_every_colour_is_listed(tmp_path):
    Image.fromarray(np.arange(125, dtype=np.uint8).reshape(5, 25)).save(tmp_path / "a.png")
    assert len(run(main, "inspect", tmp_path / "a.png")["colours"]) == 125
    text = CliRunner().invoke(main, ["inspect", str(tmp_path / "a.png")]).stdout
    assert all(f"{grey:02x}" * 3 in text for grey in range(125))


@needs_data
def test_the_korean_frame_has_its_time_and_is_refused_one_step_off_its_legend(tmp_path):
    (profile := tmp_path / "kma.toml").write_text(KOREA)
    found = run(main, "inspect", KOREAN, "--profile", profile)
    assert (found["time"], sum(found["level_counts"])) == ("2023-06-22T15:00:00Z", 2282)

    pixels = np.array(Image.open(KOREAN))
    pixels[(pixels != 255).any(axis=2)] ^= 1
    Image.fromarray(pixels).save(tmp_path / KOREAN.name)
    message = run(
        main, "import", tmp_path / KOREAN.name, "--profile", profile, "-w", tmp_path, fails=True
    )
    assert "2,282 pixels have 15 unknown colours" in message
    assert "019af4 (nearest 009bf5)" in message
