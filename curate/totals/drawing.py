"""Maps of rain totals as a picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter

from curate.exports.sheets import Sheet
from curate.totals.areas import Area
from curate.web.drawing import Painter
from db.radar.levels import rate_text
from db.support.arrays import Bools, Floats

STEPS_MM = [step * 10.0**power for power in range(-1, 5) for step in (1, 2, 3, 5)]
# fmt: off
COLOURS = (
    "dcecf7", "b3d7f0", "7db8e6", "4a90d9", "2a62b8", "2a9d6a", "7fc84a", "eee030", "f7a01e",
    "e8501e", "b5174e", "6a1a8a",
)
# fmt: on
NO_DATA = "a0a0a0"


def draw_totals(
    painter: Painter,
    maps: Sequence[tuple[str, Floats]],
    *,
    title: str,
    places: Sequence[Area] = (),
    notes: Sequence[str] = (),
    unit: str = "mm",
) -> Image.Image:
    """One panel for each caption and its (rows, cols) of the map area in `unit`, on one scale.

    NaN is grey. `curate.exports.sheets.map_painter` makes the painter.
    """
    # A few extreme pixels must not take up the scale.
    highest = max(np.quantile(np.nan_to_num(mm), 0.9995) for _, mm in maps)
    top = max(int(np.searchsorted(STEPS_MM, highest, "right")), len(COLOURS))
    steps = STEPS_MM[top - len(COLOURS) : top]
    legend = [(colour, f"from {rate_text(mm)}") for colour, mm in zip(COLOURS, steps, strict=True)]
    sheet = Sheet(
        painter.series, title, unit, [(NO_DATA, "no data"), *legend], places, notes, len(maps)
    )
    colours = np.array([list(bytes.fromhex(one)) for one in (NO_DATA, *COLOURS)])
    page, (ground, lines) = sheet.blank(), _pale_map(painter)
    for panel, (caption, mm) in enumerate(maps):
        step = np.searchsorted(steps, np.nan_to_num(mm), "right")
        pixels = np.where((mm < steps[0])[..., None], ground[..., None], colours[step])
        pixels[lines] = pixels[lines] * 0.7
        sheet.put(page, panel, Image.fromarray(pixels.astype(np.uint8)), caption)
    return page


def _pale_map(painter: Painter) -> tuple[Floats, Bools]:
    """The base map in greys that cannot pass for rain, and its coasts and other lines."""
    grey = np.array(
        painter.whole(np.zeros(painter.series.picture.shape, np.uint8)).convert("L"), int
    )
    lightest_around = maximum_filter(grey, 3)
    return 225 + grey * 30 / 255, lightest_around - grey > 20
