"""`curate quality`: the findings for a workspace, their page, and people's marks on frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection

from curate.exports.sheets import map_painter
from curate.quality.findings import MEANINGS, BadGround, Findings, examine
from curate.quality.overview import draw_overview
from curate.web.drawing import png
from db.radar.cadence import Times
from db.store.frames import frame_times
from db.store.grids import read_grids
from db.store.series import find_series, matching_series
from db.store.suspects import BAD, GOOD, count_by_reason, save_marks
from db.support.atomic_writes import always, holds_all
from db.support.errors import UserError, listed, unknown_choice
from db.support.reports import write_page
from db.support.times import MINUTE, When, iso, parse_time, to_seconds, utc_text
from db.workspace import Workspace

PAGE = "quality.html"
MOST_RUNS_DRAWN = 20


@dataclass(frozen=True)
class SuspectFrame:
    """`rank` 1 is the worst of its series. It is `confirmed` if a person has marked it bad."""

    series: str
    time: str
    reason: str
    rank: int
    confirmed: bool


@dataclass(frozen=True)
class Quality:
    """What was found. `frames` counts each series' frames, and `page` is the file that shows it.

    `suspect` frames are left out of datasets, totals, training and forecasts, and `cleared` ones
    have been marked good. `blocked_beams` are bearings in degrees; they are not hidden.
    """

    frames: dict[str, int]
    suspect: list[SuspectFrame]
    cleared: list[SuspectFrame]
    ground: list[BadGround]
    blocked_beams: dict[str, list[int]]
    notes: list[str]
    page: str


def check_quality(
    workspace: Workspace, *, series: str | None = None, out: str | Path | None = None
) -> Quality:
    """Find the suspect frames and bad ground of every series, or of one, and write their page.

    The page is `out`, by default quality.html in the workspace. Other commands leave the same
    frames and ground out whether or not this has been run.
    """
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out} cannot be the page. Give a file name that ends in .html.")
    own_page = not (out or workspace.read_only)
    path = workspace.root / PAGE if own_page else Path(out or PAGE)
    quality, parts = Quality({}, [], [], [], {}, [], str(path)), []
    with workspace.read() as connection:
        for one in matching_series(connection, series):
            findings = examine(workspace, connection, one)
            parts.append(part := _page_part(workspace, connection, findings))
            _add(quality, findings, part["overview"].beams)
    context = {"parts": parts, "meanings": MEANINGS, "most": MOST_RUNS_DRAWN}
    write_page(
        path,
        "curate.quality",
        PAGE,
        context,
        filters={"clock": utc_text},
        supersedes=always if own_page else holds_all,
    )
    return quality


def _add(quality: Quality, findings: Findings, beams: list[int]) -> None:
    name = findings.series.name
    quality.frames[name], quality.blocked_beams[name] = len(findings.frames), beams
    quality.ground.extend(findings.ground)
    quality.notes.extend(f"{name}: {note}" for note in findings.notes)
    ranked = ((run, time) for run in findings.runs() for time in findings.frames.time[run.which])
    for rank, (run, time) in enumerate(ranked, 1):
        frame = SuspectFrame(name, iso(time), run.reason, rank, run.mark == BAD)
        (quality.cleared if run.mark == GOOD else quality.suspect).append(frame)


def _page_part(workspace: Workspace, connection: Connection, findings: Findings) -> dict[str, Any]:
    series, frames = findings.series, findings.frames
    painter = map_painter(workspace, connection, series)

    def picture(index: int) -> tuple[int, bytes]:
        (levels,) = read_grids(connection, [frames.id[index]], series.picture.shape)
        return frames.time[index], png(painter.whole(levels), effort=6)

    runs = [run for run in findings.runs() if run.mark != GOOD]
    return {
        "series": series,
        "frames": len(frames),
        "left_out": count_by_reason(findings.suspects),
        "sentences": [one.sentence for one in findings.ground] + findings.notes,
        "overview": draw_overview(workspace, connection, findings, painter),
        "more": len(runs[MOST_RUNS_DRAWN:]),
        "runs": [
            (run, frames.time[run.which], [at is not None and picture(at) for at in around])
            for run in runs[:MOST_RUNS_DRAWN]
            for around in [findings.around(run)]
        ],
    }


def mark_frames(
    workspace: Workspace,
    times: When | Sequence[When],
    mark: str | None,
    *,
    series: str | None = None,
) -> dict[str, str | None]:
    """Mark the frames of these times "bad" or "good", or with None leave them to the rules again.

    Returns the mark that each had before, by its time. A mark lapses while another picture has
    taken the frame's place.
    """
    if mark not in (BAD, GOOD, None):
        raise unknown_choice("mark", str(mark), (BAD, GOOD))
    with workspace.write() as connection:
        chosen = find_series(connection, series, settings=workspace.settings)
        held = frame_times(connection, chosen)
        named: list[When] = listed(times)
        found = [nearest_frame(held, time, chosen.name) for time in named]
        before = save_marks(connection, chosen, dict.fromkeys(held[found].tolist(), mark))
    return {iso(time): mark for time, mark in before.items()}


def nearest_frame(held: Times, time: When, name: str, *, within: float = MINUTE) -> int:
    """The index among `held` of the frame at this time, whose seconds need not be given."""
    seconds = to_seconds(parse_time(time))
    if not len(held):
        raise UserError(f"{name} has no frames yet.")
    nearest = int(np.abs(held - seconds).argmin())
    if abs(held[nearest] - seconds) >= within:
        raise UserError(
            f"{name} has no frame at {iso(seconds)}. The nearest is at {iso(held[nearest])}."
        )
    return nearest
