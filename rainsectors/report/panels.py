"""Drawing a frame and its features side by side, in one palette that a GIF holds exactly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from db.radar.levels import HIDDEN, Levels
from db.radar.places import Place
from db.radar.series import Series
from db.support.arrays import Array
from rainsectors.features import boards
from rainsectors.features.sectors import SECTORS, Dartboard

SIDE, GAP, LINE = 440, 10, 22
BOARD = 88

# The palette: values from 0 to 1, then the rest.
SHADES = 240
PAPER, INK, UNSEEN, RULE, MARK = range(SHADES, SHADES + 5)
_RAMP = {
    0: (255, 255, 255), 0.004: (214, 232, 250), 0.25: (70, 150, 230), 0.5: (40, 180, 100),
    0.7: (250, 215, 40), 0.85: (235, 80, 30), 1: (130, 20, 120),
}  # fmt: skip
_OTHERS = [(244, 245, 247), (27, 34, 48), (190, 194, 203), (160, 168, 184), (220, 0, 60)]
_SHARES = np.linspace(0, 1, SHADES)
_RAMPED = [
    np.interp(_SHARES, list(_RAMP), channel) for channel in zip(*_RAMP.values(), strict=True)
]
PALETTE = np.vstack([np.transpose(_RAMPED), _OTHERS]).astype(np.uint8).tobytes()


def shade(shares: Array) -> NDArray[np.uint8]:
    """The palette index for each share from 0 to 1. Only a share of exactly 0 is white."""
    return np.ceil(np.minimum(shares, 1) * (SHADES - 1)).astype(np.uint8)


class Sheet:
    """Draws the pictures of one series and place."""

    def __init__(self, series: Series, place: Place) -> None:
        self._series, self._place, self._font = series, place, ImageFont.load_default(13)
        area = series.picture.area
        sides = np.array([area.rows[1] - area.rows[0], area.cols[1] - area.cols[0]]) + 1
        self._scale, self._corner = SIDE / sides.max(), complex(area.cols[0], area.rows[0])
        rows, cols = (np.arange(int(side * self._scale)) + 0.5 for side in sides)
        self._shown = np.ix_(
            area.rows[0] + (rows / self._scale).astype(int),
            area.cols[0] + (cols / self._scale).astype(int),
        )

    def dartboard(
        self, levels: Levels, board: Dartboard, row: NDArray[np.uint8], names: Sequence[str]
    ) -> Image.Image:
        """The radar, then each feature of `row` painted over its sectors."""
        sector = board.sector[self._shown]
        inside = sector >= 0
        edges = np.zeros(sector.shape, bool)
        edges[1:] |= (sector[1:] != sector[:-1]) & inside[1:] & inside[:-1]
        edges[:, 1:] |= (sector[:, 1:] != sector[:, :-1]) & inside[:, 1:] & inside[:, :-1]
        found = {"radar: level / top level": self._radar(levels)}
        for name, values in zip(names, row.reshape(SECTORS, -1).T, strict=True):
            painted = np.where(inside, shade(values / 255)[sector], np.uint8(UNSEEN))
            found[name] = self._marked(np.where(edges, np.uint8(RULE), painted))
        return self._tiled(found)

    def upwind(
        self, levels: Levels, track: NDArray[np.complex64], row: NDArray[np.uint8]
    ) -> Image.Image:
        """The radar with `track` (boards, steps; x + iy in pixels), then the boards of `row`."""
        radar = self._radar(levels)
        draw, points = ImageDraw.Draw(radar), (track - self._corner) * self._scale
        draw.line([(p.real, p.imag) for p in points.ravel()], INK, 2)
        for hour, point in enumerate(points[1:].mean(axis=1), 1):
            draw.circle((point.real, point.imag), 8, PAPER, INK)
            draw.text((point.real, point.imag), str(hour), INK, self._font, "mm")

        size = 60 + boards.BOARDS * (BOARD + 4), LINE + len(boards.CHANNELS) * (BOARD + 20)
        grid = Image.new("P", size, PAPER)
        draw = _pen(grid)
        for index, board in enumerate(shade(row.reshape(boards.SHAPE) / 255)):
            x = 60 + index * (BOARD + 4) + BOARD // 2
            draw.text((x, 8), f"hour {index}" if index else "target", INK, self._font, "mm")
            for channel, name in enumerate(boards.CHANNELS):
                y = LINE + channel * (BOARD + 20) + BOARD // 2
                draw.text((4, y), name, INK, self._font, "lm")
                _small_board(draw, x, y, board[:, channel].tolist())
        legend = (
            "rings: 1.4 to 64 km; wedges: upwind at the top; squares: peak, first, last, picture"
        )
        return self._tiled({"radar, and where each hour's air is now": radar, legend: grid})

    def captioned(self, picture: Image.Image, text: str) -> Image.Image:
        """With a title above, and the scale and credit below."""
        page = Image.new("P", (picture.width, picture.height + 2 * LINE + GAP), PAPER)
        page.putpalette(PALETTE)
        page.paste(picture, (0, LINE + 4))
        draw, bottom = _pen(page), page.height - LINE
        draw.text((GAP, 6), f"{self._series.name}   {text}", INK, self._font)
        page.paste(
            Image.fromarray(np.tile(np.arange(SHADES, dtype=np.uint8), (12, 1))), (24, bottom)
        )
        draw.text((GAP, bottom - 2), "0", INK, self._font)
        scale = f"1   grey: hidden   {self._series.profile.credit}"
        draw.text((30 + SHADES, bottom - 2), scale, INK, self._font)
        return page

    def _radar(self, levels: Levels) -> Image.Image:
        shown = levels[self._shown]
        shades = shade(shown / self._series.top_level)
        return self._marked(np.where(shown == HIDDEN, np.uint8(UNSEEN), shades))

    def _marked(self, shades: NDArray[np.uint8]) -> Image.Image:
        image, (row, col, size) = Image.fromarray(shades), self._place
        middle = (complex(col + size / 2, row + size / 2) - self._corner) * self._scale
        ImageDraw.Draw(image).circle((middle.real, middle.imag), 5, None, MARK, 2)
        return image

    def _tiled(self, panels: dict[str, Image.Image]) -> Image.Image:
        """The panels in one picture: two by two if there are four, else in one row."""
        across = 2 if len(panels) == 4 else len(panels)
        widths = [one.width + GAP for one in panels.values()][:across]
        height = max(one.height for one in panels.values()) + LINE + 4
        page = Image.new("P", (GAP + sum(widths), height * (len(panels) // across)), PAPER)
        for index, (title, panel) in enumerate(panels.items()):
            x, y = GAP + sum(widths[: index % across]), height * (index // across)
            _pen(page).text((x, y + 4), title, INK, self._font)
            page.paste(Image.frombytes("P", panel.size, panel.tobytes()), (x, y + LINE))
        return page


def _pen(image: Image.Image) -> ImageDraw.ImageDraw:
    draw = ImageDraw.Draw(image)
    draw.fontmode = "1"  # Smoothed edges would blend palette indices, not colours.
    return draw


def _small_board(draw: ImageDraw.ImageDraw, x: int, y: int, shades: list[int]) -> None:
    """One channel of one board, in the order of `boards.SECTOR_NAMES`."""
    rings, reach = len(boards.RADII_KM), BOARD // 2
    for quarter, fill in enumerate(shades[rings : rings + 4]):
        box = x - reach, y - reach, x + reach, y + reach
        draw.pieslice(box, 225 + 90 * quarter, 315 + 90 * quarter, fill, RULE)
    for ring in reversed(range(rings)):
        draw.circle((x, y), (ring + 1) * reach // (rings + 2), shades[ring], RULE)
    for index, fill in enumerate(shades[rings + 4 :]):
        left = x - 26 + 13 * index
        draw.rectangle((left, y + reach + 3, left + 11, y + reach + 14), fill, RULE)
