import random
from base64 import b64encode
from zoneinfo import ZoneInfo

import pytest

from curate.demo.server import archive_page
from curate.fetch.archive_page import read_page
from db.support.http import Fault
from db.support.times import HOUR, iso, parse_time, to_seconds
from tests.shared import RADAR, needs_data

TORONTO = ZoneInfo("America/Toronto")


def page_of(*captions):
    images = ",\n".join(
        f"'data:image/gif;base64,{b64encode(b'picture %d' % n).decode()}'"
        for n in range(len(captions))
    )
    info = ", ".join(f"'DPQPE - Rain - {one}, {n + 1}/21'" for n, one in enumerate(captions))
    script = f"imageArray = [];\nimageArray = [{images},\n];\nanimationInfo = [{info}];"
    return f"<html><script>{script}\nimageArray = [];</script></html>".encode()


def times_on(page, start, zone=TORONTO):
    start = to_seconds(parse_time(start))
    return [iso(time)[5:16] for time in read_page(page, start, start + 2 * HOUR, zone)]


@pytest.mark.parametrize("zone", [TORONTO, None])
@pytest.mark.parametrize(
    ("start", "captions", "expected"),
    [
        ("2024-04-06T01:54", ["2024-04-05, 21:54 EDT"], ["04-06T01:54"]),
        (  # A frame missing from the middle.
            "2024-07-10T12:00",
            ["2024-07-10, 08:00 EDT", "2024-07-10, 08:12 EDT", "2024-07-10, 10:00 EDT"],
            ["07-10T12:00", "07-10T12:12", "07-10T14:00"],
        ),
        (  # Day zero, and the first of the month before.
            "2023-12-01T04:00",
            ["2023-12-00, 23:54 EST", "2023-11-01, 00:00 EST"],
            ["12-01T04:54", "12-01T05:00"],
        ),
        (
            "2023-12-31T23:00",
            ["2023-12-31, 18:54 EST", "2024-01-00, 19:00 EST"],
            ["12-31T23:54", "01-01T00:00"],
        ),
        (  # The clocks go forward.
            "2024-03-10T06:00",
            ["2024-03-10, 01:54 EST", "2024-03-10, 03:00 EDT"],
            ["03-10T06:54", "03-10T07:00"],
        ),
        (  # They go back, and 01:30 comes twice.
            "2024-11-03T05:00",
            ["2024-11-03, 01:30 EDT", "2024-11-03, 01:00 EST", "2024-11-03, 01:30 EST"],
            ["11-03T05:30", "11-03T06:00", "11-03T06:30"],
        ),
        ("2024-11-03T05:00", ["2024-11-03, 01:30 EST"], ["11-03T06:30"]),
        ("2024-07-10T12:00", ["2024-07-10, 09:36 NDT"], ["07-10T12:06"]),
    ],
)
def test_captions_give_the_right_utc_times(start, captions, expected, zone):
    assert times_on(page_of(*captions), start, zone) == expected


@pytest.mark.parametrize("name", ["", " EDT"])
def test_the_sites_zone_and_the_order_settle_a_repeated_hour_that_captions_do_not(name):
    page = page_of(f"2024-11-03, 01:54{name}", f"2024-11-03, 01:00{name}")
    assert times_on(page, "2024-11-03T05:00") == ["11-03T05:54", "11-03T06:00"]


@pytest.mark.parametrize(
    "page",
    [
        page_of("2024-11-03, 01:30"),  # Either of two hours.
        page_of("2024-11-03, 09:30 EST"),
        page_of("2024-10-14, 01:30 EDT"),
        page_of("soon"),
        page_of("2024-11-03, 01:30 EDT").replace(b"animationInfo", b"other"),
        b"",
        b"<html><title>Down for maintenance</title></html>",
    ],
)
def test_a_page_that_leaves_doubt_is_a_fault(page):
    with pytest.raises(Fault):
        times_on(page, "2024-11-03T05:00")


@needs_data
def test_the_real_error_page_is_not_taken_for_an_outage():
    with pytest.raises(Fault, match="error page"):
        times_on((RADAR / "variants" / "error-page.gif").read_bytes(), "2024-11-03T05:00")


def test_a_page_with_no_list_has_no_frames():
    assert times_on(archive_page({}, TORONTO), "2024-11-03T05:00") == []


def pictures_on(page, *asked):
    return {time: shown.data for time, shown in read_page(page, *asked).items()}


def random_page(dice):
    turns = ["2024-03-10T07:00", "2024-11-03T06:00", "2024-01-01T03:00", "2024-03-01T05:00"]
    start = to_seconds(parse_time(dice.choice(turns))) + 1800 * dice.randint(-10, 10)
    zone = ZoneInfo(f"America/{dice.choice(['Toronto', 'St_Johns', 'Regina', 'Vancouver'])}")
    times = range(start, start + 2 * HOUR + 1, dice.choice([360, 600]))
    pictures = {time: dice.randbytes(20) for time in times if dice.random() < 0.7}
    return archive_page(pictures, zone), pictures, (start, start + 2 * HOUR, zone)


def test_any_page_around_the_turns_of_clock_and_month_reads_back():
    dice = random.Random(1)
    for _ in range(1000):
        page, pictures, asked = random_page(dice)
        assert pictures_on(page, *asked) == pictures


def test_no_cut_of_a_page_gives_other_frames_or_passes_for_an_outage():
    page, pictures, asked = random_page(random.Random(2))
    for length in range(page.index(b"<html") + 5, len(page)):
        try:
            assert pictures_on(page[:length], *asked) == pictures
        except Fault:
            assert length <= page.rindex(b"]")


def test_mangled_pages_give_a_fault_or_ordered_times_near_the_interval():
    dice, faults = random.Random(3), 0
    pieces = [b"'", b'"', b"]", b"[", b",", b"imageArray = [", b"99", b"\xff\x00", b"=", b"EST"]
    for _ in range(3000):
        page, _, (start, end, zone) = random_page(dice)
        mangled = bytearray(page)
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(mangled))
            mangled[at : at + dice.choice([0, 1, 30])] = dice.choice([*pieces, dice.randbytes(1)])
        try:
            times = list(read_page(bytes(mangled), start, end, zone))
        except Fault:
            faults += 1
        else:
            assert times == sorted(times)
            assert all(start - 600 <= time <= end + 600 for time in times)
    assert 300 < faults < 2900
