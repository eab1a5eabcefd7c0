"""What to do next, for `curate status` and every page. Each command given works as it stands."""

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

import numpy as np
from sqlalchemy import Connection

from curate.fetch.sources import sources_of
from db.radar.cadence import Times
from db.radar.levels import HIDDEN
from db.radar.places import Place
from db.radar.series import Series
from db.store.files.forgotten import forgotten_times
from db.store.files.integrity import stale_frames
from db.store.frames import Coverage, frame_times, spread_frames
from db.store.grids import read_grids
from db.store.masks import nearest_visible, usually_hidden
from db.store.models import ModelStore
from db.store.outages import outages
from db.store.series import all_series
from db.store.targets import site_targets
from db.support.times import DAY, HOUR, MINUTE, iso
from db.workspace import Workspace

# A window takes an hour of frames before its time and five after, and each split needs some.
WINDOW_SECONDS = 6 * HOUR
FEWEST_HOURS_OF_WINDOWS = 18
FEWEST_WET_SHARE = 0.01
DAYS_TO_DOWNLOAD = 14


@dataclass(frozen=True)
class Step:
    """One sentence, with the `command` that does it and the `page` of `curate serve` that can."""

    text: str
    command: str | None = None
    page: str | None = None

    def __str__(self) -> str:
        return f"{self.text.removesuffix('.')}: `{self.command}`" if self.command else self.text


def next_step(workspace: Workspace) -> Step:
    """The one step towards a forecast by the user's own model, on the series that suits best."""
    with workspace.read() as connection:
        return next(main_steps(workspace, connection, all_series(connection)))


def main_steps(
    workspace: Workspace, connection: Connection, chosen: Sequence[Series]
) -> Iterator[Step]:
    """The next step, then any others that are open at the same stage."""
    times = {one: held for one in chosen if len(held := frame_times(connection, one))}
    if workspace.read_only:
        text = "This workspace is read-only, so make a copy of your own to work in."
        yield Step(text, workspace.command("curate backup FOLDER"))
    elif not times:
        text = "Bring in radar pictures from a folder."
        yield Step(text, workspace.command("curate import FOLDER"))
        text = "Or, where a radar has a live feed, fetch the last hour and get a forecast at once."
        yield Step(text, workspace.command("curate forecast --lat LAT --lon LON"))
    elif any(_can_be_decoded_again(workspace, connection, one) for one in times):
        text = "Bring the frames up to date with their files and their profile."
        yield Step(text, workspace.command("curate check --mend"))
    else:
        series = max(times, key=lambda one: _suitability(workspace, connection, one, times[one]))
        pooled = len(chosen) == len(all_series(connection)) and series.scale.unit == "mm/h"
        train = "rainsectors train" if pooled else f"rainsectors train --series {series.name}"
        yield from _towards_forecast(workspace, connection, series, times[series], train)


def repair_step(
    workspace: Workspace, connection: Connection, series: Series, held: Coverage
) -> Step | None:
    """The step that advises `curate repair`, if a server may have a frame that is lacking."""
    lacking, now = {*held.damaged.tolist(), *held.missing.tolist()}, time.time()
    lacking -= forgotten_times(connection, series)
    absent = outages(connection, series)
    for source in () if workspace.read_only else sources_of(series.profile, series.site):
        unasked = (one for one in lacking - absent[source.name] if one >= source.oldest(now))
        if source.having(series.product, unasked):
            text = "See which damaged or missing frames can be fetched."
            return Step(text, workspace.command("curate repair --dry-run"), "/coverage")
    return None


def judging_step(workspace: Workspace) -> Step:
    text = "Have the phantom model judge the unresolved candidates now, and not when first needed."
    return Step(text, workspace.command("phantomnet relabel"), "/label")


def review_step(workspace: Workspace) -> Step:
    text = "Settle the disputed labels on the page /review."
    return Step(text, workspace.command("curate serve"), "/review")


def _can_be_decoded_again(workspace: Workspace, connection: Connection, series: Series) -> bool:
    return any(workspace.full_path(path).exists() for path in stale_frames(connection, series))


def _suitability(
    workspace: Workspace, connection: Connection, series: Series, times: Times
) -> tuple[bool | float, ...]:
    """A sort key: how likely the user is to mean this series, then how much it has to train on."""
    hours = _hours_of_windows(times)
    has_target = bool(site_targets(connection, series.site))
    return (
        series.matches(workspace.settings.site, None),
        hours >= FEWEST_HOURS_OF_WINDOWS,
        has_target,
        series.matches(None, workspace.settings.product),
        series.scale.unit == "mm/h",
        hours,
        len(times),
    )


def _towards_forecast(
    workspace: Workspace, connection: Connection, series: Series, times: Times, train: str
) -> Iterator[Step]:
    targets = site_targets(connection, series.site)
    if not targets:
        row, col, _ = _example_place(connection, series)
        command = f"curate target add home --site {series.site} --pixel {row},{col}"
        text = "Name the place to forecast for; this pixel is only an example."
        yield Step(text, workspace.command(command), "/")
        return

    nowcasters = ModelStore.nowcast(workspace).versions()
    trained, own = bool(nowcasters), any(one.current for one in nowcasters)
    forecast = _forecast_step(workspace, series, times, own=own)
    if trained and forecast:
        yield forecast
        if any(
            one.live and one.having(series.product, [int(time.time())])
            for one in sources_of(series.profile, series.site)
        ):
            command = f"curate forecast --target {shlex.quote(targets[0].name)}"
            yield Step("Or fetch the last hour and forecast now.", workspace.command(command))
    elif _hours_of_windows(times) < FEWEST_HOURS_OF_WINDOWS:
        yield _more_frames(workspace, series, times, "a day or more of unbroken frames")
    elif not _has_rain_to_learn(connection, series):
        yield _more_frames(workspace, series, times, "frames of wet days")
    else:
        yield Step("Train a nowcaster on your own frames.", workspace.command(train))
    if forecast and not trained:
        yield forecast


def _example_place(connection: Connection, series: Series) -> Place:
    """A visible place near the middle of the map, but clear of the clutter at the radar."""
    area = series.picture.area
    row, col = sum(area.rows) // 2 - (area.rows[1] - area.rows[0]) // 16, sum(area.cols) // 2
    place = Place(row, col, 2)
    return nearest_visible(place, usually_hidden(connection, series)) or place


def _hours_of_windows(times: Times) -> float:
    """For how long a forecast could be issued and checked, in runs with no gap over an hour."""
    breaks = np.flatnonzero(np.diff(times) > HOUR)
    lengths = times[np.append(breaks, -1)] - times[np.append(0, breaks + 1)]
    return float(np.maximum(lengths - WINDOW_SECONDS, 0).sum() / HOUR)


def _has_rain_to_learn(connection: Connection, series: Series) -> bool:
    """Whether it rains in the earlier frames, which are the ones to be trained on."""
    frames = spread_frames(connection, series, 48)
    for levels in read_grids(connection, frames.id[: len(frames) // 2], series.picture.shape):
        seen = np.count_nonzero(levels != HIDDEN)
        if seen - np.count_nonzero(levels == 0) >= FEWEST_WET_SHARE * seen:
            return True
    return False


def _more_frames(workspace: Workspace, series: Series, times: Times, wanted: str) -> Step:
    text = f"To train a nowcaster of your own, bring in {wanted} of {series.name}."
    start, end = int(times[0]) - DAYS_TO_DOWNLOAD * DAY, int(times[0])
    for source in sources_of(series.profile, series.site):
        on_offer = len(source.having(series.product, [start, end])) == 2
        if on_offer and start >= source.oldest(time.time()):
            period = f"--from {iso(start)[:10]} --to {iso(end)[:10]}"
            command = f"curate download --site {series.site} --product {series.product} {period}"
            return Step(text, workspace.command(command))
    return Step(text, workspace.command("curate import FOLDER"))


def _forecast_step(workspace: Workspace, series: Series, times: Times, *, own: bool) -> Step | None:
    """For the last time that has a whole hour of frames behind it, or failing that two frames."""
    in_hour = np.arange(len(times)) - np.searchsorted(times, times - HOUR) + 1
    if in_hour.max() < 2:
        return None
    last = int(times[in_hour >= min(in_hour.max(), 6)][-1])
    command = f"rainsectors predict --series {series.name}"
    query = {"series": series.name}
    if time.time() - last > 15 * MINUTE:
        last += -last % (10 * MINUTE)  # Forecasts are issued at these marks only.
        query["time"] = iso(last)[:16]
        command += f" --from {iso(last)[:16]} --to {iso(last)[:16]}"
    text = f"Forecast with {'your' if own else 'the built-in'} nowcaster."
    return Step(text, workspace.command(command), f"/forecast?{urlencode(query)}")
