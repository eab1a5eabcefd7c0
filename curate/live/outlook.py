"""A forecast for one place, and how it is said in a sentence or a line."""

from dataclasses import dataclass
from typing import Any

from rainsectors import Forecasts
from rainsectors.report.terminal import in_words, percent

LIKELY, UNLIKELY = 0.6, 0.2


@dataclass(frozen=True, repr=False)
class Outlook:
    """`forecasts` has one time and one target. If there is no forecast, `reason` says why.

    `radar` is `distance_km` from the `place`. `newest_frame` is in seconds since 1970.
    """

    place: str
    radar: str
    distance_km: float | None
    forecasts: Forecasts | None = None
    newest_frame: int | None = None
    reason: str | None = None

    @property
    def rain(self) -> list[float]:
        """The chance of rain in each of the next five hours; empty if there is no forecast."""
        return [] if self.forecasts is None else self.forecasts.probability.ravel()[::2].tolist()

    @property
    def doubts(self) -> dict[str, str]:
        """The reasons to doubt it: a sentence for each kind, such as `not cleaned`."""
        return {doubt.kind: doubt.text for doubt in self.forecasts.doubts} if self.forecasts else {}

    @property
    def sentence(self) -> str:
        """When rain is first likely, or else in which hour it is likeliest; then any doubts."""
        if self.reason or self.forecasts is None:
            return f"No forecast. {self.reason}"
        return " ".join([self._headline(self.forecasts), *self.doubts.values()])

    def _headline(self, forecasts: Forecasts) -> str:
        what, rain = forecasts.falling.capitalize(), self.rain
        if max(rain) < UNLIKELY:
            return f"{what} is {in_words(max(rain))} in the next five hours."
        likely = (hour for hour, chance in enumerate(rain) if chance > LIKELY)
        hour = next(likely, rain.index(max(rain)))
        when = f"in {hour} to {hour + 1} hours" if hour else "in the next hour"
        words = in_words(rain[hour]).replace("even odds", "as likely as not")
        heavy = forecasts.probability.ravel()[2 * hour + 1]
        warning = f", and may be heavy ({percent(heavy)})" if heavy >= UNLIKELY else ""
        return f"{what} is {words} {when} ({percent(rain[hour])}){warning}."

    @property
    def line(self) -> str:
        """Short enough for a desktop bar. The kinds of any doubts follow in brackets."""
        if self.reason or self.forecasts is None:
            return "No forecast"
        chances = " ".join(map(percent, self.rain))
        doubts = f" ({', '.join(self.doubts)})" if self.doubts else ""
        return f"{self.forecasts.falling.capitalize()} by hour: {chances}{doubts}"

    def to_json(self) -> dict[str, Any]:
        """What `rainsectors predict --json` prints, with the radar and the sentence."""
        where = {"radar": self.radar, "distance_km": self.distance_km}
        found = (
            {"forecasts": [], "doubts": []} if self.forecasts is None else self.forecasts.to_json()
        )
        return found | where | {"reason": self.reason, "sentence": self.sentence}

    def __repr__(self) -> str:
        return f"<Outlook from {self.radar}: {self.sentence}>"
