"""Fetching the last hour from the first feed that has it, with as few requests as will do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from curate.fetch.choices import no_live_feed
from curate.fetch.client import Access
from curate.live.radars import Radar, products_to_ask
from db.radar.series import Series
from db.store.frames import frames_between
from db.store.series import all_series
from db.store.state import recall, remember
from db.support.errors import UserError
from db.support.progress import note
from db.support.times import MINUTE, to_datetime
from db.workspace import Workspace
from rainsectors.features.windows import SLOTS, STEP

# A feed with no frame this new is taken to be down. Trying it then costs only a few requests.
FRESH = 24 * MINUTE
ASK_EVERY = 50


class FeedsDown(Exception):
    """No feed has a fresh frame. The text says why."""


@dataclass(frozen=True)
class Feeds:
    """The products of some radars, the best first."""

    workspace: Workspace
    radars: Sequence[Radar]
    product: str | None
    profile: str | Path | None
    access: Access | None
    clock: Callable[[], float]

    def fetch(self) -> tuple[Radar, Series]:
        """The first that has fresh frames, with its last hour in the workspace."""
        feeds = self._in_order()
        for radar, product in feeds:
            found = self._newest(radar, product)
            if found and 0 <= self.clock() - self._asked_at(found[0]) < ASK_EVERY:
                return radar, found[0]
        for radar, product in feeds:
            started = self.clock()
            problems = self._ask(radar, product, started - FRESH)
            if found := self._newest(radar, product):
                series, newest = found
                if not 0 <= started - self._asked_at(series) < FRESH / 2:
                    note(f"Fetching the last hour of {product} from {radar.name}.")
                    self._ask(radar, product, newest // STEP * STEP - SLOTS * STEP + 1)
                with self.workspace.write() as connection:
                    remember(connection, _asked_key(series), self.clock())
                return radar, series
            if problems:
                raise FeedsDown(" ".join(problems))
            note(f"{radar.name} has no recent {product}.")
        names = " or ".join(radar.name for radar in self.radars)
        raise FeedsDown(
            f"No frame of the last {FRESH // MINUTE} minutes has come from {names}. "
            "The radar or the service may be down: try again later."
        )

    def _in_order(self) -> list[tuple[Radar, str]]:
        with self.workspace.read() as connection:
            held = all_series(connection)
        if self.product:
            profile = self.radars[0].profile
            asked = Series(0, self.radars[0].site, profile.product_code(self.product), profile)
            if objection := no_live_feed(asked, self.clock()):
                raise UserError(objection)
            return [(radar, asked.product) for radar in self.radars]
        usual = self.workspace.settings.product
        return [
            (radar, product)
            for radar in self.radars
            for product in products_to_ask(radar, held, usual=usual, now=self.clock())
        ]

    def _ask(self, radar: Radar, product: str, since: float) -> list[str]:
        """Returns what is wrong with the service, if it failed."""
        from curate.fetch.watch import watch  # A forecast from frames at hand is spared this.

        [update] = watch(
            self.workspace,
            site=radar.site,
            product=product,
            start=to_datetime(since),
            profile=self.profile,
            once=True,
            access=self.access,
            clock=self.clock,
        )
        return update.problems if update.failed else []

    def _newest(self, radar: Radar, product: str) -> tuple[Series, int] | None:
        """The series and the time of its newest frame, if that is fresh."""
        now = int(self.clock())
        with self.workspace.read() as connection:
            for series in all_series(connection):
                if (series.site, series.product) == (radar.site, product):
                    fresh = frames_between(connection, series, now - FRESH, now)
                    return (series, fresh[-1].time) if fresh else None
        return None

    def _asked_at(self, series: Series) -> float:
        with self.workspace.read() as connection:
            return recall(connection, _asked_key(series)) or 0


def _asked_key(series: Series) -> str:
    return f"forecast/asked/{series.name}"
