"""Whether frames that were read fit the series of their name, and that series' profile."""

from dataclasses import replace

from curate.numeric.description import SeriesDescription
from curate.workspace.requests import ImportReport, NumericSeries
from db.radar.geography import map_grid
from db.radar.profile import Profile
from db.radar.series import Series
from db.store.series import all_series, has_frames
from db.support.errors import argument
from db.support.grids.errors import UnusableGrid
from db.workspace import Workspace


class SeriesMatcher:
    """All series of a site share one grid. The first frames of a site settle which."""

    def __init__(self, workspace: Workspace, report: ImportReport) -> None:
        with workspace.read() as connection:
            held = [one for one in all_series(connection) if has_frames(connection, one)]
        self._series = {one.name: one for one in held}
        self._matched: set[SeriesDescription] = set()
        self._report = report

    def profile_for(self, offered: SeriesDescription) -> Profile:
        """The profile under which to record the frames. UnusableGrid if they do not fit."""
        if offered not in self._matched:
            series = self._series[offered.name] = self._match(offered)
            self._matched.add(offered)
            others = [one for one in self._report.numeric if one.series != series.name]
            self._report.numeric = [*others, NumericSeries.of(series)]
        return self._series[offered.name].profile

    def _match(self, offered: SeriesDescription) -> Series:
        elsewhere = f"to import it apart, give another {argument('site')}"
        for other in self._series.values():
            if other.site != offered.site:
                continue
            if not other.profile.numbers:
                raise UnusableGrid(f"{other.name} holds pictures of its site; {elsewhere}")
            if not (grid := map_grid(other)).coincides_with(offered.grid):
                ours, theirs = (f"{one.rows} x {one.cols} cells" for one in (offered.grid, grid))
                change = f"has {ours}, not {theirs}" if ours != theirs else "lies elsewhere"
                raise UnusableGrid(
                    f"its grid is not that of {other.name}: it {change}; {elsewhere}"
                )
        if not (held := self._series.get(offered.name)):
            return Series(0, offered.site, offered.product, offered.profile())
        return replace(held, profile=_updated(held, offered).profile())


def _updated(held: Series, offered: SeriesDescription) -> SeriesDescription:
    """A series keeps its grid, and whatever else the new frames do not speak of."""
    assert held.profile.numbers
    before, now = held.profile.numbers, offered.numbers
    apart = f"to import it apart, give another {argument('product')}"
    if before.exported != now.exported:
        raise UnusableGrid(f"an export and its source cannot both be {held.name}; {apart}")
    if before.period_minutes not in (None, now.period_minutes):
        advice = apart if now.period_minutes else f"if it does too, give {argument('stamp')}"
        raise UnusableGrid(f"{held.name} holds periods of {before.period_minutes} min; {advice}")
    return replace(
        offered,
        grid=map_grid(held),
        filtered=held.filtered if offered.filtered is None else offered.filtered,
        credit=held.profile.credit or offered.credit,
        licence=held.profile.licence or offered.licence,
    )
