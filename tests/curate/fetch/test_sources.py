import io
import re
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from PIL import Image

from curate.cli import main
from curate.fetch.sources import fill
from curate.profiles import load_profile
from db.radar.geography import pixel_of
from db.radar.series import Series
from db.support.times import DAY, to_datetime
from tests.curate.fetch.kit import Scripted, counts, curate, period, reply, stored
from tests.pictures import START, run

WINTER = to_datetime(START - 180 * DAY)
MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "profiles.md"


def example_profile(folder, *changes):
    """The manual's example, saved as a user would."""
    text = re.search(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "harbour.toml").write_text(text, "utf-8")
    return folder / "harbour.toml"


def harbour_server(kind="PNG"):
    image, stream = Image.new("RGBA", (400, 400)), io.BytesIO()
    image.paste("#2060ff", (150, 150, 153, 152))
    image.save(stream, kind, lossless=True)

    def script(client):
        there = re.fullmatch(r"/radar/HBR/2024/07/01/00\d[05]\.png", client.path)
        return reply(client, 200, stream.getvalue()) if there else reply(client, 404)

    return Scripted({}, script)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF"])
def test_the_manuals_profile_downloads_and_repairs_transparent_pictures(tmp_path, kind):
    profile, folder = example_profile(tmp_path), tmp_path / "w"
    with harbour_server(kind) as server:
        done = curate(server, folder, "download", "--profile", profile, *period(0, 55))
        assert counts(done, "downloaded", "failed", "unavailable") == (12, 0, 0)
        [path] = folder.rglob("HBR_202407010025.png")
        assert run(main, "inspect", path, "--profile", profile)["level_counts"] == [0, 6, 0, 0, 0]
        path.unlink()
        assert curate(server, folder, "repair")["repaired"] == 1
    added = run(main, "target", "add", "quay", "--lat", 50.1, "--lon", -5, "-w", folder)
    assert (added["row"], added["col"]) == (177, 200)  # 11.1 km north, at 0.5 km a pixel.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("delay_minutes", "delay"), "`delay` is not a known key"),
        (("radar/{site}", "radar/{station}"), "{station} is not a field"),
        (('%H%M.png"\n', 'latest.png"\n'), "must give the day and hour"),
        (("https://radar", "radar"), "must begin with https://"),
        (("delay_minutes = [2, 4]", 'products = [{ product = "HAIL" }]'), "HAIL is not among"),
        (('["{site}_%Y', '["../../../../{site}_%Y'), "can name a downloaded frame"),
    ],
)
def test_a_mistake_in_a_source_is_named(tmp_path, change, message):
    options = ("--profile", example_profile(tmp_path, change), "--source", "service", *period(0, 5))
    with harbour_server() as server:
        assert message in curate(server, tmp_path / "w", "download", *options, fails=True)["stderr"]
    assert not server.paths


def test_addresses_in_local_time_are_asked_for_so_and_stored_under_utc_names(tmp_path):
    zone = "cadence_minutes = [5]", 'cadence_minutes = [5]\nnames_timezone = "America/St_Johns"'
    profile = example_profile(tmp_path, zone)
    with harbour_server() as server:  # It has the first hour of 1 July, by the names.
        curate(server, tmp_path / "a", "download", "--profile", profile, *period(150, 160))
    run(main, "import", tmp_path / "a/frames", "--profile", profile, "-w", tmp_path / "b")
    assert sorted(stored(tmp_path / "b")) == [150, 155, 160]


def test_fields_are_filled_in_utc():
    assert (
        fill("{site}/{product}/%j/%-d/%H%M%%20", "A", "{site}.%y", START) == "A/A.24/183/1/0000%20"
    )


def test_every_canadian_site_has_a_name_a_zone_and_a_position_that_agree():
    profile = load_profile("eccc")
    for code, site in profile.sites.items():
        assert profile.site_code(site.name.lower()) == code
        hours = ZoneInfo(site.timezone).utcoffset(WINTER).total_seconds() / 3600
        assert abs(hours - site.lon / 15) < 1.5


def test_ottawa_lies_near_its_built_in_pixel():
    row, col = pixel_of(Series(0, "CASFT", "CAPPI_RAIN", load_profile("eccc")), 45.42, -75.70)
    assert abs(complex(row - 204.5, col - 264.5)) < 12  # The pixel is in the city's west end.
