import numpy as np
import pytest

import curate
from curate import UserError
from curate.cli import main
from db.store.gauges import standing_readings
from db.support.times import iso
from tests.pictures import run

HEADER = "station,lat,lon,date,rain_mm\n"
CLEAN = HEADER + "Tàrrega,41.5,-1.25,2026-03-12,8.2\nTàrrega,41.5,-1.25,2026-03-13,0\n"
EXPECTED = [
    ("Tàrrega", 41.5, -1.25, "03-12T00:00", "03-13T00:00", 8.2),
    ("Tàrrega", 41.5, -1.25, "03-13T00:00", "03-14T00:00", 0),
]


@pytest.fixture
def workspace(tmp_path):
    return curate.Workspace(tmp_path, create=True)


def give(workspace, text, name="gauges.csv", **options):
    (workspace.root / name).write_text(text, options.get("encoding", "utf-8"))
    return curate.import_gauges(workspace, workspace.root / name, **options)


def held(workspace):
    with workspace.read() as connection:
        stations, readings = standing_readings(connection)
    rows = readings.rows("station", "start", "end", "rain_mm")
    return [(*stations[at], iso(start)[5:16], iso(end)[5:16], mm) for at, start, end, mm in rows]


def one_gauge(workspace, rows, **options):
    """The start, end and amount of each reading."""
    give(workspace, "time,rain\n" + "\n".join(rows), position=(41, 1), **options)
    return [row[3:] for row in held(workspace)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy gauges\n\nName;Latitude;Longitude;Datum;Niederschlag (mm)\r\n"
        "Tàrrega;41,5;-1,25;12.03.2026;8,2\r\n;;;;\r\nTàrrega;41,5;-1,25;13.03.2026;0\r\n",
        "PRCP\tDATE\tSTATION\tLAT\tLON\n"
        "8.2\t3/12/26\tTàrrega\t41.5 N\t1.25 W\nT\t3/13/26\tTàrrega\t\t\n",
        "Station Name,Latitude (y),Longitude (x),Year,Month,Day,Total Rain (mm),Total Precip (mm)\n"
        "Tàrrega,41.5,-1.25,2026,3,13,0,0\nTàrrega,41.5,-1.25,2026,3,12,1,8.2\n",
        CLEAN.replace("2026-03-12", "12 Mar 2026").replace("2026-03-13", "20260313"),
        CLEAN.replace("2026-03-12", "46093").replace("2026-03-13", "46094"),
        CLEAN.replace("-12,", "-12 00:00:00,").replace("-13,", "-13 00:00:00,"),
        CLEAN.replace("date", "time")
        .replace("-13,", "-13 24:00,")
        .replace("-12,", "-13T01:00+01:00,"),
        CLEAN + CLEAN,
        CLEAN.replace("rain_mm\n", "rain\n,deg,deg,,[cm]\n").replace("8.2", "0.82"),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(workspace, text):
    assert not give(workspace, text).problems
    assert held(workspace) == EXPECTED


def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(workspace):
    cases = [
        (CLEAN.replace("2026-03-12", "01/02/2026").replace("2026-03-13", "02/02/2026"), "dates"),
        (HEADER + "a,41,1,2026-03-12 09:50,1\n", "period"),
        ("date,rain\n2026-03-12,1\n", "position"),
        (CLEAN.replace("date", "Date (LST)"), "timezone"),
        (CLEAN.replace("rain_mm", "wet"), "columns"),
    ]
    answers = "day-first", "1h", (41, 1), "Europe/Madrid", {"amount": "Wet"}
    for (text, option), answer in zip(cases, answers, strict=True):
        with pytest.raises(UserError, match=option):
            give(workspace, text)
        assert give(workspace, text, **{option: answer}).standing
    (workspace.root / "latin.csv").write_text(CLEAN, "latin-1")
    with pytest.raises(UserError, match="latin-1"):
        curate.import_gauges(workspace, workspace.root / "latin.csv")
    assert give(workspace, CLEAN, encoding="latin-1").readings == 2


def test_bad_rows_are_set_aside_with_their_lines_and_blanks_are_not_dry(workspace):
    cells = ["1", "-999", "999.9", "", "wet", "2"]
    rows = [f"a,41,1,2026-03-{day},{cell}" for day, cell in enumerate(cells, 11)]
    rows += ["a,41,1,2026-03-16,3", "a,41,1,someday,1", "b,4100,1,2026-03-11,1"]
    done = give(workspace, HEADER + "\n".join(rows))
    assert [problem.line for problem in done.problems] == [3, 4, 6, 7, 8, 9, 10]
    assert (done.blank, [row[-1] for row in held(workspace)]) == (1, [1])


def test_a_stated_day_zone_and_unit_hold_across_a_clock_change(workspace):
    options = {"timezone": "Europe/Madrid", "day_starts": "09:00", "units": "in"}
    assert one_gauge(workspace, ["2026-03-28,1", "2026-03-29,0.5"], **options) == [
        ("03-28T08:00", "03-29T07:00", 25.4),
        ("03-29T07:00", "03-30T07:00", 12.7),
    ]


def test_the_repeated_hour_of_autumn_gives_two_readings(workspace):
    rows = [f"2026-10-25 0{hour}:00,{mm}" for mm, hour in enumerate([1, 2, 2, 3])]
    found = one_gauge(workspace, rows, timezone="Europe/Madrid")
    assert [(end[6:8], mm) for _, end, mm in found] == [("23", 0), ("00", 1), ("01", 2), ("02", 3)]


def test_a_period_follows_the_cadence_and_never_spans_a_gap(workspace):
    minutes = [*range(60, 420, 60), 540, *range(550, 640, 10), 700, 710]
    found = one_gauge(workspace, [f"2026-03-12 {at // 60}:{at % 60:02},1" for at in minutes])
    periods = [f"{start[6:]} {end[6:]}" for start, end, _ in found]
    assert periods[:2] == ["00:00 01:00", "01:00 02:00"]
    assert periods[6:8] == ["08:50 09:00", "09:00 09:10"]
    assert periods[-2:] == ["11:30 11:40", "11:40 11:50"]


def test_a_mistake_and_its_correction_leave_what_the_right_import_would(workspace):
    give(workspace, CLEAN, timezone="Pacific/Auckland", units="mm")
    assert give(workspace, CLEAN).replaced == 2
    assert give(workspace, CLEAN, "copy.csv").known
    assert held(workspace) == EXPECTED
    give(workspace, CLEAN.replace("-1.25", "1.25") + "Stray,41,1,2026-03-13,5\n")
    give(workspace, CLEAN + "\n")
    assert held(workspace) == EXPECTED


def test_a_later_table_replaces_only_the_stations_and_times_that_it_covers(workspace):
    give(workspace, CLEAN)
    give(workspace, HEADER + "TÀRREGA,41.5,-1.25,2026-03-13,\nTÀRREGA,41.5,-1.25,2026-03-14,4\n")
    give(workspace, HEADER + "Tàrrega,50,8,2026-03-12,7\n", "another network.csv")
    assert [row[-1] for row in held(workspace)] == [8.2, 7, 4]


def test_scattered_corrections_keep_the_readings_between_them_and_a_copy_does_not(workspace):
    def days(numbers, mm):
        return HEADER + "".join(f"a,41,1,2026-03-{day},{mm}\n" for day in numbers)

    give(workspace, days(range(11, 16), 1))
    assert give(workspace, days([11, 15], 2), "corrections.csv").replaced == 2
    assert [row[-1] for row in held(workspace)] == [2, 1, 1, 1, 2]
    give(workspace, days([11, 12, 14, 15], 3), "copy.csv")
    assert [row[-1] for row in held(workspace)] == [3] * 4


def test_running_totals_are_refused_and_the_same_rain_in_steps_is_not(workspace):
    steps = np.random.default_rng(0).choice([0, 0, 0.2, 0.4, 1], 48)

    def table(name, amounts):
        rows = (f"2026-03-12 {at // 6}:{at % 6}0,{mm:.1f}" for at, mm in enumerate(amounts))
        return "\n".join([f"time,{name}", *rows])

    for text in (table("Precip. Accum.", steps.cumsum()), table("Hourly Rain (mm)", steps)):
        with pytest.raises(UserError, match="running totals"):
            give(workspace, text, position=(41, 1))
        assert give(workspace, text, position=(41, 1), period="10min").readings == 48
    assert give(workspace, table("Precip. Accum.", steps), position=(41, 1)).readings == 48


@pytest.mark.parametrize(
    ("text", "options", "last_period"),
    [
        # Local standard time stays four hours behind in July.
        (
            "Date/Time (LST),rain\n2024-07-11 08:00,1\n2024-07-11 09:00,1",
            {"timezone": "America/Halifax"},
            ("07-11T12:00", "07-11T13:00"),
        ),
        (
            "year,month,day,hour,minute,rain\n2024,7,11,0,0,1\n2024,7,11,0,5,2",
            {},
            ("07-11T00:00", "07-11T00:05"),
        ),
        ("date,rain\n2024-07-11 00:00,1", {"period": "1h"}, ("07-10T23:00", "07-11T00:00")),
        (
            "time,rain\n2024-07-11 09:00,1\n2024-07-12 09:00,1",
            {"day_starts": "09:00"},
            ("07-11T09:00", "07-12T09:00"),
        ),
        (
            "date,rain\n2024-07-11,1",
            {"day_starts": "09:00", "stamp": "end"},
            ("07-10T09:00", "07-11T09:00"),
        ),
    ],
)
def test_stamps_give_their_periods(workspace, text, options, last_period):
    assert not give(workspace, text, position=(41, 1), **options).problems
    assert held(workspace)[-1][3:5] == last_period


def test_a_daily_station_among_hourly_ones_keeps_its_days(workspace):
    rows = [f"hourly,41,1,2026-03-12 {hour}:00,0" for hour in range(10)]
    rows += [f"daily,42,1,2026-03-{day} 09:00,20" for day in (12, 13)]
    give(workspace, HEADER + "\n".join(rows))
    assert held(workspace)[-1][3:] == ("03-12T09:00", "03-13T09:00", 20)


def test_imports_are_listed_undone_brought_back_and_backed_up(workspace, tmp_path):
    give(workspace, CLEAN)
    give(workspace, CLEAN.replace("8.2", "9"))
    backup = curate.back_up(workspace)
    assert run(main, "gauges", "undo", "-w", tmp_path)["number"] == 2
    assert held(workspace) == EXPECTED
    listed = run(main, "gauges", "list", "-w", tmp_path)["imports"]
    assert [(one["standing"], one["undone"]) for one in listed] == [(2, False), (0, True)]
    assert "no import 2 to undo" in run(main, "gauges", "undo", 2, "-w", tmp_path, fails=True)
    run(main, "gauges", "undo", "--redo", "-w", tmp_path)
    assert held(workspace) == held(curate.Workspace(backup)) != EXPECTED
