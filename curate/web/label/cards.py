"""What a page needs in order to show candidates, as JSON values.

A card is one candidate that is offered for an answer. Its filmstrip holds the candidates of the
same episode. The model's opinion is left out, so that it does not sway the annotator.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from curate.queue.episodes import part_around
from curate.queue.pool import Pool
from curate.web.drawing import CROP_REACH, LOOP_REACH, LOOP_SECONDS
from curate.web.label.answers import answer_states, stamp
from curate.web.pictures import MOST_TILES, describe_series, frame_url
from db.store.frames import frames_between
from db.store.pages import candidate_rows
from db.store.twins import twin_frames, twin_of


def cards(
    connection: Connection,
    pool: Pool,
    offers: Iterable[tuple[int, str]],
    annotator: str,
    *,
    waiting: set[int] | None,
) -> dict[str, Any]:
    """A card for each (index in the pool, reason) in `offers`, and their filmstrips and series.

    `waiting` is None outside review, and there holds the ids that wait for this reviewer.
    """
    listed, strips = [], {}
    for index, reason in offers:
        part = part_around(pool.episode, index, most=MOST_TILES)
        key = f"{pool.id[part.start]}-{pool.id[part.stop - 1]}"
        if key not in strips:
            strips[key] = _strip(connection, pool, part)
        candidate_id = int(pool.id[index])
        if any(member["id"] == candidate_id for member in strips[key]["members"]):
            listed.append({"id": candidate_id, "reason": reason, "strip": key})
    members = [member for strip in strips.values() for member in strip["members"]]
    states = answer_states(connection, [one["id"] for one in members], annotator, waiting=waiting)
    for member in members:
        member["state"] = states[member["id"]]
    named = {strip["series"] for strip in strips.values()}
    return {"cards": listed, "strips": strips, "series": series_facts(connection, pool, named)}


def series_facts(connection: Connection, pool: Pool, ids: Iterable[int]) -> dict[int, Any]:
    reaches = {"cropReach": CROP_REACH, "loopReach": LOOP_REACH, "loopSeconds": LOOP_SECONDS}
    return {
        one: describe_series(connection, pool.series[one]) | reaches | {"id": one} for one in ids
    }


def _strip(connection: Connection, pool: Pool, part: slice) -> dict[str, Any]:
    """The filmstrip of these candidates. `before` and `after` count the rest of their episode."""
    series, place = pool.series[pool.series_id[part.start]], pool.place_of(part.start)
    start, end = int(pool.time[part.start]), int(pool.time[part.stop - 1])
    frames = frames_between(connection, series, start - LOOP_SECONDS, end + LOOP_SECONDS)
    twins = twin_frames(connection, twin_of(series, pool.series.values()), start, end)
    by_frame = {row.frame_id: row for row in candidate_rows(connection, pool.id[part].tolist())}

    members, shown = [], []
    for number, frame in enumerate(frames):
        if candidate := by_frame.get(frame.id):
            twin = twins.get(frame.time)
            shown.append(frame)
            members.append(
                {
                    "id": candidate.id,
                    "frame": number,
                    "level": candidate.level,
                    "stamp": stamp(candidate),
                    "twin": twin and frame_url(twin.id, twin.sha256),
                }
            )
    version = hashlib.sha256(b"".join(frame.sha256 for frame in shown)).hexdigest()[:10]
    where = f"row={place.row}&col={place.col}&size={place.size}"
    episode = pool.episode[part.start]
    first, stop = pool.episode.searchsorted([episode, episode + 1]).tolist()
    return {
        "series": series.id,
        **place._asdict(),
        "frames": [{"time": one.time, "url": frame_url(one.id, one.sha256)} for one in frames],
        "members": members,
        "tiles": f"/tiles.png?frames={'-'.join(str(one.id) for one in shown)}&{where}&v={version}",
        "before": part.start - first,
        "after": stop - part.stop,
    }
