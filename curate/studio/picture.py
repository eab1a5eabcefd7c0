"""One picture with all that the labelling page shows of a candidate."""

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont
from sqlalchemy import Connection

from curate.pictures.zones import time_zone
from curate.web.drawing import CROP_REACH, LOOP_SECONDS, Painter
from db.radar.levels import Levels
from db.radar.places import Place
from db.radar.series import Series
from db.store.frames import frames_between
from db.store.grids import read_grids
from db.store.twins import twin_frames
from db.support.times import MINUTE, to_datetime

PANEL, GAP, LINE = 400, 8, 22
WIDTH = 3 * PANEL + 4 * GAP
MOST_NEIGHBOURS = 13
SWATCH = 30

Corner = tuple[int, int]


def context_picture(
    connection: Connection, painter: Painter, twin: Series | None, time: int, place: Place
) -> Image.Image:
    """The whole radar, the crop and the filtered twin; under them the half hour either side.

    Label Studio plays no loop, so the neighbouring frames stand in a row.
    """
    series = painter.series
    frames = frames_between(connection, series, time - LOOP_SECONDS, time + LOOP_SECONDS)
    nearest = sorted(frames, key=lambda frame: abs(frame.time - time))[:MOST_NEIGHBOURS]
    ids = [frame.id for frame in nearest]
    grids = read_grids(connection, ids, series.picture.shape)
    by_time = {frame.time: levels for frame, levels in zip(nearest, grids, strict=True)}
    small = min((WIDTH - GAP) // len(by_time) - GAP, 160)

    sheet = _Sheet(painter, place, height=PANEL + small + 5 * LINE + 2 * GAP)
    top = LINE + GAP
    sheet.text((GAP, GAP), _heading(series, time, place))
    sheet.whole((GAP, top), by_time[time])
    sheet.crop((PANEL + 2 * GAP, top), PANEL, by_time[time], "This frame")
    corner = 2 * PANEL + 3 * GAP, top
    if twin and (same_time := twin_frames(connection, twin, time, time)):
        (levels,) = read_grids(connection, [same_time[time].id], twin.picture.shape)
        sheet.crop(corner, PANEL, levels, f"{twin.product}: phantoms removed")
    else:
        sheet.text(corner, "No filtered frame at this time")
    top += PANEL + LINE + GAP
    for number, (when, levels) in enumerate(sorted(by_time.items())):
        title = f"{(when - time) // MINUTE:+} min" if when != time else "this frame"
        sheet.crop((GAP + number * (small + GAP), top), small, levels, title)
    sheet.legend((GAP, top + small + LINE + GAP))
    return sheet.image


def _heading(series: Series, time: int, place: Place) -> str:
    utc, zone = to_datetime(time), series.site_facts.timezone
    local = f", {utc.astimezone(time_zone(zone)):%a %H:%M %Z} local" if zone else ""
    return f"{series.name}, pixel {place.row},{place.col}, {utc:%Y-%m-%d %H:%M} UTC{local}"


@lru_cache(256)
def _lettering(text: str, size: int) -> Image.Image:
    """A caption as a picture. It is cached, since most recur and drawing text is slow."""
    font = ImageFont.load_default(size)
    mask = Image.new("L", (int(font.getlength(text)) + 2, size + 5))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    return mask


class _Sheet:
    def __init__(self, painter: Painter, place: Place, *, height: int) -> None:
        self.painter, self.place, self.picture = painter, place, painter.series.picture
        self.image = Image.new("RGB", (WIDTH, height), "white")

    def text(self, corner: Corner, text: str, size: int = 15) -> None:
        self.image.paste("black", corner, _lettering(text, size))

    def whole(self, corner: Corner, levels: Levels) -> None:
        whole, area = self.painter.whole(levels), self.picture.area
        scale = PANEL / max(whole.size)
        self._panel(corner, whole, scale, (area.rows[0], area.cols[0]), "Whole radar")

    def crop(self, corner: Corner, side: int, levels: Levels, title: str) -> None:
        crop = self.painter.crops([levels], self.place, reach=CROP_REACH)
        origin = self.place.row - CROP_REACH, self.place.col - CROP_REACH
        self._panel(corner, crop, side / crop.width, origin, title)

    def legend(self, corner: Corner) -> None:
        x, y = corner
        for colour, rate in self.painter.series.legend:
            self.image.paste(f"#{colour}", (x, y, x + SWATCH, y + 10))
            self.text((x, y + 12), f"{rate:g}", 12)
            x += SWATCH
        series = self.painter.series
        note = f"{series.scale.unit}      Ring: the place. Cross: the station.      "
        self.text((x + GAP, y + 12), note + series.profile.credit, 12)

    def _panel(
        self, corner: Corner, source: Image.Image, scale: float, origin: Corner, title: str
    ) -> None:
        """`origin` is the row and column of the source's first pixel."""
        size = round(source.width * scale), round(source.height * scale)
        panel = source.resize(size, Image.Resampling.NEAREST).convert("RGB")
        pen = ImageDraw.Draw(panel)

        def middle(place: Place) -> tuple[float, float]:
            half = place.size / 2
            return (place.col - origin[1] + half) * scale, (place.row - origin[0] + half) * scale

        radius = 0.71 * self.place.size * scale + 6
        pen.circle(middle(self.place), radius + 1, outline="black", width=4)
        pen.circle(middle(self.place), radius, outline="white", width=2)
        if self.picture.centre:
            x, y = middle(Place(*self.picture.centre))
            for colour, width in (("black", 4), ("white", 2)):
                pen.line((x - 7, y, x + 7, y), colour, width)
                pen.line((x, y - 7, x, y + 7), colour, width)
        self.image.paste(panel, corner)
        self.text((corner[0], corner[1] + size[1] + 2), title)
