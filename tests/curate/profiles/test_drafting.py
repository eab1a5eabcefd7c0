import shutil
import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from curate.cli import main
from curate.pictures.inspection import inspect_picture, read_picture
from curate.profiles import load_profile
from curate.profiles.drafting import draft_profile
from curate.profiles.name_patterns import guess_patterns
from db.radar.levels import HIDDEN, rate_table
from db.support.errors import UserError
from db.support.times import iso
from tests.curate.profiles import agencies
from tests.curate.profiles.agencies import names, palette, showers, write_agency
from tests.pictures import run
from tests.shared import RADAR, needs_data

STYLES = "touching ruled boxed ticked numbered round apart pointed unequal blurred gradient".split()  # noqa: SIM905
TURNS = [None, *Image.Transpose]
OTHERS = RADAR / "other-agencies"


def finish(path, rates="{ first = 1, factor = 2 }", unit="mm/h", centre="[0, 0]", **changes):
    """Fill in a draft as a user would in an editor."""
    text = path.read_text()
    blanks = {"rates": rates, "unit": f'"{unit}"', "centre": centre, "km_per_pixel": 1}
    for key, value in (blanks | {"lat": 36.168, "lon": -83.402} | changes).items():
        text = text.replace(f'\n{key} = "?"', f"\n{key} = {value}")
    path.write_text(text)
    return path


@pytest.mark.parametrize("where", ["beside", "on", "file"])
@pytest.mark.parametrize("style", STYLES)
def test_a_legend_of_any_style_colours_and_turn_is_read_from_weak_to_strong(tmp_path, style, where):
    seed = 3 * STYLES.index(style) + len(where)
    colours = palette(85 if style == "gradient" else 6 + seed % 6, seed)
    options = {"turn": TURNS[seed % 8], "frames": 3 if seed % 5 else 1, "relief": seed % 7 == 0}
    write_agency(tmp_path, colours, style, where=where, **options)
    assert draft_profile(tmp_path, tmp_path / "isle.toml").legend == names(colours)


@pytest.mark.parametrize("relief", [False, True])
def test_a_finished_draft_decodes_every_pixel_of_the_map_and_nothing_else(tmp_path, relief):
    write_agency(tmp_path, palette(8, 0), "boxed", relief=relief)
    found = run(main, "profile", "draft", tmp_path, "--out", tmp_path / "isle.toml")
    assert (found["names"], found["cadence_minutes"]) == ("isle_%Y%m%d_%H%M.png", 5)
    with pytest.raises(UserError, match=r"fill in: picture.km_per_pixel, .*rates, .*ISLE.lon"):
        load_profile(tmp_path / "isle.toml")

    picture = tmp_path / "isle_20240701_1205.png"
    levels = read_picture(picture, profile=finish(tmp_path / "isle.toml")).decoded.levels
    inked = (np.asarray(Image.open(picture))[:, :200] == agencies.INK).all(axis=2)
    assert (levels[:, :200][~inked] == showers(1, 8)[~inked]).all()
    assert (levels[:, 200:] == HIDDEN).all()


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
def test_a_plotted_figure_gives_its_colour_bar_and_its_axes(tmp_path, orientation):
    agencies.write_plotted_agency(tmp_path, palette(9, 1), orientation)
    draft = draft_profile(tmp_path, tmp_path / "plot.toml")
    assert draft.legend == names(palette(9, 1))
    (top, bottom), (left, right) = draft.map["rows"], draft.map["cols"]
    assert abs((bottom - top) - (right - left)) <= 2 < top  # The axes are square.


def test_rain_in_large_pixels_is_not_taken_for_a_legend(tmp_path):
    coarse = showers(0, 12)[::4, ::4].repeat(4, 0).repeat(4, 1)
    agencies.draw_map(coarse, palette(12, 0)).save(tmp_path / "202407011200.png")
    draft = draft_profile(tmp_path, tmp_path / "isle.toml")
    assert (draft.legend, draft.to_fill[2]) == ([], "legends.colours")
    assert {names(palette(12, 0))[level - 1] for level in np.unique(coarse)[1:]} < set(
        draft.colours
    )


def test_with_no_legend_the_colours_are_listed_as_they_lie_in_the_echo(tmp_path):
    write_agency(tmp_path, palette(8, 1), "boxed", where="nowhere")
    draft_profile(tmp_path, tmp_path / "isle.toml")
    listed = tomllib.loads((tmp_path / "isle.toml").read_text())["legends"][0]["colours"]
    assert listed == ["?", *names(palette(8, 1))][: len(listed)]
    assert len(listed) > 6


@pytest.mark.parametrize("where", ["beside", "on"])
def test_a_grid_of_lines_is_not_taken_for_the_maps_frame(tmp_path, where):
    for path in write_agency(tmp_path, palette(6, 0), "boxed", where=where).iterdir():
        pixels = np.array(Image.open(path))
        pixels[25::50, :145] = pixels[:, 25:145:40] = 128
        Image.fromarray(pixels).save(path, compress_level=1)
    draft = draft_profile(tmp_path, tmp_path / "isle.toml")
    assert (draft.map["rows"], draft.map["cols"][0]) == ((0, 199), 0)


def test_a_draft_does_not_destroy_a_finished_profile(tmp_path):
    write_agency(tmp_path, palette(6, 0), "touching", frames=2)
    draft_profile(tmp_path, tmp_path / "isle.toml")
    finished = finish(tmp_path / "isle.toml").read_text()
    draft_profile(tmp_path, tmp_path / "isle.toml")
    assert (tmp_path / "isle.old-1.toml").read_text() == finished


@pytest.mark.parametrize(
    "pattern",
    [
        "radar_%Y-%m-%d_%H-%M.png",
        "%Y/%m/%d/%Hh%Mm.webp",
        "%Y%m%d/cappi2_%H%M.gif",
        "IDR663.T.%Y%m%d%H%M.png",
        "AQC%y%j%H%MF_00005.801.gif",
        "%d%m%Y_%H%M%S.png",
        "%m-%d-%Y %H.%M.png",
        "250km_%H%M_%y%m%d.png",
        "%s.png",
    ],
)
def test_the_time_is_found_in_names_of_many_forms(pattern):
    times = [datetime(2021, 3, 11, 22) + timedelta(seconds=9010 * step) for step in range(40)]  # noqa: DTZ001
    assert guess_patterns([f"/home/u2/{time.strftime(pattern)}" for time in times]) == [pattern]


@pytest.mark.parametrize(
    ("names", "patterns"),
    [
        (["07-11-2024_1200", "07-11-2024_1210"], ["%d-%m-%Y", "%m-%d-%Y"]),
        (["01-02-2024_1200", "01-03-2024_1200"], ["%m-%d-%Y", "%d-%m-%Y"]),
        (["240711_1200", "240711_1210"], ["%y%m%d", "%d%m%y"]),
        (["07-11-2024_2350", "07-12-2024_0000"], ["%m-%d-%Y"]),
        (["07-13-2024_1200", "07-13-2024_1210"], ["%m-%d-%Y"]),
        (["2024-07-11_1200", "2024-07-11_1210"], ["%Y-%m-%d"]),
    ],
)
def test_every_order_of_the_date_that_the_names_allow_is_found(names, patterns):
    found = guess_patterns([f"/a/{name}.png" for name in names])
    assert found == [f"{pattern}_%H%M.png" for pattern in patterns]


def test_a_draft_leaves_it_to_a_person_whether_day_or_month_comes_first(tmp_path):
    for path in list(write_agency(tmp_path, palette(6, 0), "boxed", frames=2).iterdir()):
        path.rename(path.with_name(path.name.replace("20240701", "07-11-2024")))
    draft = draft_profile(tmp_path, tmp_path / "isle.toml")
    assert (draft.names, draft.to_fill[0]) == (None, "names")
    assert "7 November 2024 (isle_%d-%m-%Y_%H%M.png) or 11 July 2024" in draft.notes[0]


@pytest.mark.parametrize(("shape", "no_data"), [("radars", ["7f7f7f"]), ("island", [])])
def test_what_surrounds_radars_is_hidden_and_a_dry_sea_is_not(tmp_path, shape, no_data):
    rows, cols = np.mgrid[-100:100, -100:100]
    if shape == "radars":
        inside = (np.hypot(rows + 40, cols + 40) < 42) | (np.hypot(rows - 20, cols - 15) < 45)
    else:
        inside = np.hypot(rows, cols) < 60 + 15 * np.sin(9 * np.arctan2(rows, cols))
    for path in write_agency(tmp_path, palette(6, 0), "boxed").iterdir():
        pixels = np.array(Image.open(path))
        pixels[:, :200][~inside] = 0x7F
        Image.fromarray(pixels).save(path, compress_level=1)
    draft = draft_profile(tmp_path, tmp_path / "isle.toml")
    assert (draft.no_data, "7f7f7f" in draft.background) == (no_data, not no_data)


def test_a_counter_is_no_time():
    assert guess_patterns([f"/a/frame_{number:04}.png" for number in range(30)]) == []
    paths = [f"/a/2024070112{number:02}_{7 * number + 100}.png" for number in range(30)]
    assert guess_patterns(paths) == ["%Y%m%d%H%M_*.png"]


@pytest.mark.parametrize(("name", "cause"), [("a.jpg", "JPEG"), ("a.png", "can be read")])
def test_a_folder_with_no_usable_picture_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"\xff\xd8")
    assert cause in run(
        main, "profile", "draft", tmp_path, "--out", tmp_path / "a.toml", fails=True
    )


@needs_data
@pytest.mark.parametrize("turn", [None, Image.ROTATE_90, Image.ROTATE_180, Image.TRANSVERSE])
@pytest.mark.parametrize(
    ("files", "profile", "legend"),
    [
        ("variants/XFT*", "eccc", 0),
        ("variants/*CASCV*RAIN_A11Y.gif", "eccc", 2),
        ("slovenia-2026/2026/07/19/00h[15]0m.webp", "arso", 0),
    ],
)
def test_real_legends_are_read_turned_and_recoloured(tmp_path, files, profile, legend, turn):
    def recoloured(rgb):
        return rgb if turn is None else rgb[..., [1, 2, 0]] ^ np.uint8(0xA5)

    for number, path in enumerate(sorted(RADAR.glob(files))):
        image = Image.fromarray(recoloured(np.asarray(Image.open(path).convert("RGB"))))
        image = image if turn is None else image.transpose(turn)
        image.save(tmp_path / f"20240701120{number}.png", compress_level=1)
    colours = [list(bytes.fromhex(one)) for one in load_profile(profile).legends[legend].colours]
    draft = draft_profile(tmp_path, tmp_path / "a.toml")
    assert draft.legend == names(recoloured(np.array(colours, np.uint8)))


@needs_data
def test_ridge_has_no_false_echo_and_loses_no_colour(tmp_path):
    draft = draft_profile(OTHERS / "nws-ridge", tmp_path / "mrx.toml")
    profile = finish(tmp_path / "mrx.toml", "{ first = -30, step = 5 }", "dBZ", "[275, 300]")
    for path in OTHERS.glob("nws-ridge/*N0R.gif"):
        counts = inspect_picture(path, profile=profile).level_counts
        assert not any(counts[16:])  # 50 dBZ and up.
        pixels = np.asarray(Image.open(path).convert("RGB"))[18:526, :560]
        for level in range(3, 9):
            drawn = (pixels == list(bytes.fromhex(draft.legend[level]))).all(axis=2).sum()
            assert counts[level] >= 0.99 * drawn
    assert draft.notes == []


@needs_data
def test_a_legend_file_takes_on_the_frames_own_shades(tmp_path):
    for path in sorted(OTHERS.glob("nws-ridge/*N0R.gif"))[:3]:
        Image.open(path).crop((0, 20, 560, 520)).save(tmp_path / path.name)
    shutil.copy(next(OTHERS.glob("nws-ridge/*Legend.gif")), tmp_path)
    legend = draft_profile(tmp_path, tmp_path / "mrx.toml").legend
    assert (len(legend), legend[0], legend[9], legend[21]) == (22, "ccffff", "0000fa", "fcfcfc")


@needs_data
def test_meteoswiss_frames_give_the_published_rates(tmp_path):
    draft = draft_profile(OTHERS / "meteoswiss", path := tmp_path / "ch.toml")
    assert draft.background == ["ffffff"]
    # Index 1 is dry too, and those above 250 are not used.
    unwanted = ('    "?"', '    "fffefe"', *(f'    "ff0{n}0{n}"' for n in range(1, 5)))
    lines = [line for line in path.read_text().splitlines() if not line.startswith(unwanted)]
    path.write_text("\n".join(lines).replace('["ffffff"]', '["ffffff", "fffefe"]'))

    def rate(index):
        return 12 * (10 ** ((index - 71.5) / 20) / 316) ** (2 / 3)

    finish(path, f"{{ first = {rate(2)}, factor = {rate(3) / rate(2)} }}")
    picture = OTHERS / "meteoswiss/AQC151351550F_00005.801.gif"
    series, identity, decoded = read_picture(picture, profile=path)
    indices = np.asarray(Image.open(picture)).astype(float)
    wanted = np.select([indices < 2, indices < 255], [0, rate(indices)], np.nan)
    np.testing.assert_allclose(rate_table(series.scale.rates)[decoded.levels], wanted, rtol=1e-5)
    assert (series.top_level, iso(identity.time)) == (249, "2015-05-15T15:50:00Z")
