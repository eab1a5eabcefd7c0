"""The pictures of the audit page, each as a `data:` address, so that the page is one file."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from db.radar.levels import HIDDEN, Levels
from db.radar.series import Series
from db.support.arrays import Floats
from db.support.reports import embedded
from phantomnet.data.crops import echo_of
from phantomnet.model.classifier import Card

PHANTOM_RGB, RAIN_RGB = (213, 94, 0), (0, 114, 178)

_SIZE_INCHES = (6.0, 2.8)


def levels_picture(levels: Levels, series: Series) -> str:
    """In the profile's own colours, on white, with hidden pixels grey."""
    palette = np.full((256, 3), 255, np.uint8)
    palette[1 : series.top_level + 1] = [list(bytes.fromhex(colour)) for colour in series.colours]
    palette[HIDDEN] = 175
    return embedded(palette[levels])


def saliency_picture(effect: Floats, levels: Levels) -> str:
    """Orange speaks for phantom and blue for rain, scaled to the strongest; echo shows faintly."""
    strength = np.sqrt(np.abs(effect) / max(np.abs(effect).max(), 1e-9))[..., None]
    colour = np.where(effect[..., None] > 0, PHANTOM_RGB, RAIN_RGB)
    ground = np.where(echo_of(levels) > 0, 225, 255)[..., None]
    return embedded((strength * colour + (1 - strength) * ground).astype(np.uint8))


def month_chart(counts: Mapping[str, Mapping[str, int]]) -> str:
    """Phantom verdicts of each named model, by `YYYY-MM`."""
    known = sorted({month for by_month in counts.values() for month in by_month})
    months = np.arange(np.datetime64(known[0]), np.datetime64(known[-1]) + 1).astype(str).tolist()
    heights = {name: [found.get(month, 0) for month in months] for name, found in counts.items()}
    return _bars(heights, months, "Month", every=-(-len(months) // 6))


def hour_chart(counts: Mapping[str, list[int]]) -> str:
    return _bars(counts, [f"{hour:02}" for hour in range(24)], "Hour of day (UTC)", every=3)


def _bars(heights: Mapping[str, list[int]], ticks: list[str], title: str, *, every: int) -> str:
    figure = Figure(figsize=_SIZE_INCHES)
    axes, places, width = figure.subplots(), np.arange(len(ticks)), 0.8 / len(heights)
    for index, (name, values) in enumerate(heights.items()):
        axes.bar(places - 0.4 + (index + 0.5) * width, values, width, label=name)
    axes.set_xticks(places[::every], ticks[::every])
    axes.set(xlabel=title, ylabel="Called phantom", xlim=(-1, len(ticks)))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.legend(loc="outside upper center", ncols=3)
    return embedded(figure)


def training_chart(card: Card) -> str:
    figure = Figure(figsize=_SIZE_INCHES)
    axes, epochs = figure.subplots(), np.arange(1, len(card.history) + 1)
    axes.plot(epochs, [epoch.loss for epoch in card.history], ".-", label="Training")
    if card.history[0].held_out_loss is not None:
        held_out = np.array([epoch.held_out_loss for epoch in card.history])
        axes.plot(epochs, held_out, ".-", label="Days held out")
    axes.axvline(card.best_epoch, color="grey", linestyle=":", label="Epoch kept")
    axes.set(xlabel="Epoch", ylabel=card.design.network.loss, ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3)
    return embedded(figure)
