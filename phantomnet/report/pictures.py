"""The pictures of the audit page, each as a `data:` address, so that the page is one file."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from db.radar.levels import HIDDEN, Levels
from db.radar.series import Series
from phantomnet.data.crops import Floats, Ints, echo_of
from phantomnet.model.classifier import Card

PHANTOM_RGB, RAIN_RGB = (213, 94, 0), (0, 114, 178)

_SIZE_INCHES = (6.0, 2.8)


def crop_picture(levels: Levels, series: Series) -> str:
    """The crop in the profile's own colours, on white, with hidden pixels grey."""
    palette = np.full((256, 3), 255, np.uint8)
    palette[HIDDEN] = 175
    for legend in reversed(series.profile.legends):
        for colour, level in legend.level_of.items():
            palette[level] = list(bytes.fromhex(colour))
    return _png(palette[levels])


def saliency_picture(effect: Floats, levels: Levels) -> str:
    """Orange speaks for phantom and blue for rain, scaled to the strongest; echo shows faintly."""
    strength = np.sqrt(np.abs(effect) / max(np.abs(effect).max(), 1e-9))[..., None]
    colour = np.where(effect[..., None] > 0, PHANTOM_RGB, RAIN_RGB)
    ground = np.where(echo_of(levels) > 0, 225, 255)[..., None]
    return _png((strength * colour + (1 - strength) * ground).astype(np.uint8))


def month_chart(counts: Mapping[str, Mapping[str, int]]) -> str:
    """Phantom verdicts of each named model, by `YYYY-MM`."""
    known = sorted({month for by_month in counts.values() for month in by_month})
    months = np.arange(np.datetime64(known[0]), np.datetime64(known[-1]) + 1).astype(str).tolist()
    heights = {name: [found.get(month, 0) for month in months] for name, found in counts.items()}
    return _bars(heights, months, "Month", every=-(-len(months) // 6))


def hour_chart(counts: Mapping[str, list[int]]) -> str:
    return _bars(counts, [f"{hour:02}" for hour in range(24)], "Hour of day (UTC)", every=3)


def _bars(heights: Mapping[str, list[int]], ticks: list[str], title: str, *, every: int) -> str:
    figure = Figure(figsize=_SIZE_INCHES, layout="constrained")
    axes, places, width = figure.subplots(), np.arange(len(ticks)), 0.8 / len(heights)
    for index, (name, values) in enumerate(heights.items()):
        axes.bar(places - 0.4 + (index + 0.5) * width, values, width, label=name)
    axes.set_xticks(places[::every], ticks[::every])
    axes.set(xlabel=title, ylabel="Called phantom", xlim=(-1, len(ticks)))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return _svg(figure)


def training_chart(card: Card) -> str:
    figure = Figure(figsize=_SIZE_INCHES, layout="constrained")
    axes, epochs = figure.subplots(), np.arange(1, len(card.history) + 1)
    axes.plot(epochs, [epoch.loss for epoch in card.history], ".-", label="Training")
    if card.history[0].held_out_loss is not None:
        held_out = np.array([epoch.held_out_loss for epoch in card.history])
        axes.plot(epochs, held_out, ".-", label="Days held out")
    axes.axvline(card.best_epoch, color="grey", linestyle=":", label="Epoch kept")
    classic = card.design.arch == "classic"
    axes.set(xlabel="Epoch", ylabel="Cross-entropy" if classic else "Expected error", ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return _svg(figure)


def _png(rgb: Ints) -> str:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "png")
    return _address("image/png", buffer)


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _address("image/svg+xml", buffer)


def _address(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
