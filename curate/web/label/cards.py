"""What a page needs in order to show candidates, as JSON values. No model's opinion is in it."""

import hashlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from curate.queue.episodes import part_around
from curate.queue.pool import Pool
from curate.web.drawing import CROP_REACH, LOOP_REACH, LOOP_SECONDS, level_colours
from curate.web.label.gestures import stamp
from curate.web.pictures import MOST_TILES, frame_url
from db.radar.series import Series
from db.store.frames import frames_between
from db.store.pages import lit_candidates, standing_labels
from db.store.targets import site_targets
from db.store.twins import twin_frames, twin_of


def cards(
    connection: Connection, pool: Pool, offers: Iterable[tuple[int, str]], annotator: str
) -> dict[str, Any]:
    """For each (index, reason) a card, with the filmstrips and series that the cards name."""
    listed, strips, series = [], {}, {}
    for index, reason in offers:
        part = part_around(pool.episode, index, most=MOST_TILES)
        key, its = f"{pool.id[part.start]}-{pool.id[part.stop - 1]}", int(pool.series_id[index])
        if key not in strips:
            strips[key] = _strip(connection, pool, part, annotator)
        if its not in series:
            series[its] = _series(connection, pool.series[its], pool)
        candidate_id = int(pool.id[index])
        if any(member["id"] == candidate_id for member in strips[key]["members"]):
            listed.append({"id": candidate_id, "reason": reason, "strip": key})
    return {"cards": listed, "strips": strips, "series": series}


def standing_answers(connection: Connection, candidate_id: int) -> list[dict[str, Any]]:
    """Everyone's answer for a candidate. One marked `changed` was given for another echo."""
    echoes = [row.pixels for row in lit_candidates(connection, [candidate_id])]
    return [
        {
            "annotator": row.annotator,
            "answer": row.answer,
            "derived": row.derived,
            "in_run": row.in_run,
            "changed": row.pixels not in echoes,
        }
        for row in standing_labels(connection, [candidate_id])
    ]


def _strip(connection: Connection, pool: Pool, part: slice, annotator: str) -> dict[str, Any]:
    series, place = pool.series[pool.series_id[part.start]], pool.place_of(part.start)
    start, end = int(pool.time[part.start]), int(pool.time[part.stop - 1])
    frames = frames_between(connection, series, start - LOOP_SECONDS, end + LOOP_SECONDS)
    twins = twin_frames(connection, twin_of(series, pool.series.values()), start, end)
    ids = pool.id[part].tolist()
    by_frame = {row.frame_id: row for row in lit_candidates(connection, ids)}
    own = {
        row.candidate_id: row
        for row in standing_labels(connection, ids)
        if not row.derived and row.annotator == annotator
    }

    members, shown = [], []
    for number, frame in enumerate(frames):
        if candidate := by_frame.get(frame.id):
            mine, twin = own.get(candidate.id), twins.get(frame.time)
            shown.append(frame)
            members.append(
                {
                    "id": candidate.id,
                    "frame": number,
                    "level": candidate.level,
                    "stamp": stamp(candidate),
                    "twin": twin and frame_url(twin.id, twin.sha256),
                    "mine": mine and {"answer": mine.answer, "inRun": mine.in_run},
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


def _series(connection: Connection, series: Series, pool: Pool) -> dict[str, Any]:
    picture, twin = series.picture, twin_of(series, pool.series.values())
    return {
        "name": series.name,
        "timezone": series.site_facts.timezone,
        "credit": series.profile.credit,
        "top": picture.area.rows[0],
        "left": picture.area.cols[0],
        "centre": picture.centre,
        "km": picture.km_per_pixel,
        "cropReach": CROP_REACH,
        "loopReach": LOOP_REACH,
        "loopSeconds": LOOP_SECONDS,
        "colours": level_colours(series),
        "rates": series.scale.rates,
        "unit": series.scale.unit,
        "twin": twin and twin.product.split("_")[0],
        "targets": [
            {"name": target.name, **target.place._asdict()}
            for target in site_targets(connection, series.site)
        ],
    }
