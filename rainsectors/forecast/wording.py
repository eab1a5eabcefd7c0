"""What is said with a forecast: its cautions, or why there is none."""

import calendar

import numpy as np

from db.radar.cadence import Times
from db.radar.series import Series
from db.store.suspects import Suspect
from db.support.times import DAY, HOUR, MINUTE, iso, utc_text
from rainsectors.features.windows import RECENT, months_of
from rainsectors.model.nowcaster import NowcasterCard

NORTHERN_WINTER = (11, 12, 1, 2, 3, 4)
TROPICS_DEGREES = 30


def falling(series: Series, issued: Times) -> str:
    """What the echo is: `rain`, `snow`, or in winter `rain or snow`, which radar cannot tell."""
    if series.scale.unit == "cm/h":
        return "snow"
    lat = series.site_facts.lat
    winter = np.isin(months_of(issued), NORTHERN_WINTER) != (lat is not None and lat < 0)
    may_snow = lat is None or abs(lat) > TROPICS_DEGREES
    return "rain or snow" if may_snow and winter.any() else "rain"


def cautions(card: NowcasterCard, series: Series, issued: Times) -> list[str]:
    notes = []
    if unknown := sorted({*months_of(issued).tolist()} - {*card.months}):
        notes.append(
            f"The model has learnt only from {month_names(card.months)}, so trust it less in "
            f"{month_names(unknown)}."
        )
    what = falling(series, issued)
    if what == "rain or snow":
        notes.append("In winter these are the chances of rain or snow: radar cannot tell which.")
    elif what == "snow" and all(one.kind["unit"] != series.scale.unit for one in card.sources):
        notes.append("These are the chances of snow, from a model that has learnt only from rain.")
    return notes


def unseen(series: Series, names: list[str], *, composites: bool) -> str:
    """Why these targets have no forecast although there are frames."""
    if composites:
        return f"{series.site} is down, and none of its neighbours sees {' or '.join(names)}."
    return f"The frames of {series.name} have no data around {' or '.join(names)}."


def suspect(series: Series, frame: Suspect) -> str:
    return (
        f"The frame of {series.name} at {utc_text(frame.time)} is suspect ({frame.reason}), and "
        "too few are left without it. `curate quality` shows it."
    )


def frozen(series: Series, since: int) -> str:
    return f"{series.name} has stopped: it has repeated one picture since {utc_text(since)}."


def none_now(series: Series, times: Times, clock: int, *, needs: str, present: bool) -> str:
    """Why there is no forecast at `clock`, given the `times` of all good frames."""
    before = times[times <= clock]
    if not len(before):
        advice = frames_held(times) if len(times) else _how_to_get_frames(series)
        return f"{series.name} has no frame up to {utc_text(clock)}. {advice}"
    if clock - before[-1] > RECENT + 10 * MINUTE:
        if present:
            return (
                f"The latest frame of {series.name} is from {utc_text(before[-1])}, "
                f"{_age(clock - before[-1])} old. {_how_to_get_frames(series)}"
            )
        if before[-1] == times[-1]:
            return (
                f"{utc_text(clock)} is after the last frame of {series.name}. {frames_held(times)}"
            )
        after = utc_text(times[len(before)])
        return f"{series.name} has no frame between {utc_text(before[-1])} and {after}."
    held = ", ".join(iso(time)[11:16] for time in before[before > clock - HOUR])
    advice = f" {_how_to_get_frames(series)}" if present else ""
    return f"A forecast needs {needs}, and {series.name} has only those of {held} UTC.{advice}"


def frames_held(times: Times) -> str:
    return (
        f"Its frames run from {utc_text(times[0])} to {utc_text(times[-1])}." if len(times) else ""
    )


def month_names(months: list[int]) -> str:
    *others, last = (calendar.month_name[month] for month in months)
    return f"{', '.join(others)} and {last}" if others else last


def _how_to_get_frames(series: Series) -> str:
    if series.profile.sources:
        return f"`curate watch --site {series.site}` keeps the site's frames current."
    return "Bring in newer pictures with `curate import`."


def _age(seconds: int) -> str:
    minutes = seconds // MINUTE
    if minutes < 120:
        return f"{minutes} minutes"
    return f"{minutes // 60} hours" if minutes < 48 * 60 else f"{seconds // DAY:,} days"
