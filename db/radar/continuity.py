"""Finding the frames that do not continue the weather of the frames around them.

Echo is weighed by the square root of its rate, so that neither drizzle nor hail decides alone. An
*amount* of 1 is then 1 km² at 1 mm/h, or half of that area at 4 mm/h. Weather moves, grows and
decays, so a change counts only beyond what those could do in the time between two frames.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from db.radar.levels import HIDDEN, Levels, rate_table
from db.radar.series import Series
from db.support.arrays import Array, Floats
from db.support.times import HOUR, MINUTE, NEVER

DROPOUT, MISSING_SECTOR, FLOOD = "dropout", "missing sector", "flood"
DISCONTINUITY, SPOKE = "discontinuity", "spoke"

# Frames further apart than this are not compared.
NEIGHBOURHOOD = HOUR
# A map that went blank in mid-storm is believed again after this long.
LONGEST_DROPOUT = 3 * HOUR

CELL_KM, POINTS_PER_CELL_SIDE = 8, 4
# The weight of 1 mm/h in a byte. It makes 32 mm/h the most that counts.
UNIT_WEIGHT, LEAST_RATE_MM_H = 45, 0.1
FASTEST_KM_H = 80
# From one frame to the next, real echo may gain or lose this factor in weight.
GROWTH, DECAY = 2, 6
# Echo is lost, and has not just moved, only where under this share of it is left within reach.
THIN_SHARE = 0.75
# A fault is at least this amount, this share of all echo, and this multiple of the usual change
# between the frames before it. The last keeps a night of flickering clutter from being all faults.
LEAST_AMOUNT, LEAST_SHARE, LEAST_MULTIPLE = 500, 0.015, 4
# That amount holds between neighbours this far apart, and grows in step with a longer time.
USUAL_SPAN = 12 * MINUTE
# A fault must be this large if it has no frame after it, or no echo before it.
LARGE_AMOUNT = 2500
# A frame is blank if it has under that amount, and under this share of the echo before it.
BLANK_SHARE = 0.05
# A spoke is this long, has no longer gap, and has this many times the weight of its neighbours.
SPOKE_KM, SPOKE_GAP_KM, SPOKE_FACTOR = 60, 10, 1.5
# In an unfiltered product, weaker spokes are left to the cleaning, which keeps the frame.
SPOKE_MM_H, UNFILTERED_SPOKE_MM_H = 0.3, 8
# Some radar of a wide composite nearly always has a spoke, which is no reason to drop the rest.
WIDEST_MAP_FOR_SPOKES_KM2 = 500_000
# Real echo has edges in at least this many columns. A test card or a drawn square has fewer.
FEWEST_EDGE_COLUMNS = 20


class Fault(NamedTuple):
    """The frame of `time` is suspect once the frame of `since` has come, and until that of `until`.

    `amount` is how much echo is wrong.
    """

    time: int
    reason: str
    amount: int
    since: int
    until: int = NEVER


@dataclass(frozen=True, eq=False)
class Outline:
    """A frame, coarsely. `points` are weights about 2 km apart, and `cells` are amounts.

    `unseen` is infinite for the cells that are mostly hidden, and 0 for the rest. `change` is the
    amount by which the frame differs from the one before.
    """

    time: int
    levels: Levels
    points: Levels
    cells: Floats
    unseen: Floats
    total: float
    change: float = 0
    _within_reach: dict[int, Floats] = field(default_factory=dict)

    def within_reach(self, time: int) -> Floats:
        """For each cell, the most echo that could have moved between there and here by `time`."""
        side = _side_of_reach(abs(time - self.time))
        if side not in self._within_reach:
            self._within_reach[side] = cv2.dilate(self.cells, _square(side)) + self.unseen
        return self._within_reach[side]


def looks_like_weather(levels: Levels) -> bool:
    """Whether the echo has the ragged shape of real echo."""
    left, right = levels[:, :-1], levels[:, 1:]
    edges = (left != right) & (left != HIDDEN) & (right != HIDDEN)
    return bool(np.count_nonzero(edges.any(axis=0)) >= FEWEST_EDGE_COLUMNS)


class Continuity:
    """The judge of one series' frames."""

    def __init__(self, series: Series) -> None:
        self._area, km = series.picture.area.slices, series.picture.km_per_pixel
        height, width = (km * (part.stop - part.start) for part in self._area)
        cell_km = max(CELL_KM, km)
        self._size = max(1, round(width / cell_km)), max(1, round(height / cell_km))
        self._point_km = cell_km / POINTS_PER_CELL_SIDE
        self._cell_km2 = height * width / (self._size[0] * self._size[1])
        self._finds_spokes = height * width <= WIDEST_MAP_FOR_SPOKES_KM2
        spoke_mm_h = SPOKE_MM_H if series.filtered else UNFILTERED_SPOKE_MM_H
        self._spoke_weight = int(UNIT_WEIGHT * spoke_mm_h**0.5)
        rates = np.nan_to_num(rate_table(series.scale.rates))
        weights = UNIT_WEIGHT * np.sqrt(np.maximum(rates, LEAST_RATE_MM_H)) * (rates > 0)
        self._weights = weights.round().clip(max=255).astype(np.uint8)

    def faults(self, frames: Iterable[tuple[int, Levels]]) -> Iterator[Fault]:
        """Those of the frames, which are (time, grid) in time order.

        Frames are taken one at a time, so what is known at any moment rests on no later frame.
        The newest is judged by earlier ones alone, and is judged again when the next one comes.
        Until some frame has looked like real weather, nothing is a fault.
        """
        trusted: list[Outline] = []
        before_dropout: Outline | None = None
        doubt: Fault | None = None
        real = False
        for time, levels in frames:
            if doubt:  # A frame that comes after an outage cannot lift it.
                yield doubt._replace(until=time) if time - doubt.time <= NEIGHBOURHOOD else doubt
            frame, doubt = self._outline(time, levels), None
            if before_dropout and _still_blank(frame, before_dropout):
                yield Fault(time, DROPOUT, round(before_dropout.total), since=time)
                continue
            before_dropout = None
            if trusted and time - trusted[-1].time > NEIGHBOURHOOD:
                trusted = []
            trusted = [one for one in trusted if trusted[-1].time - one.time <= NEIGHBOURHOOD]
            if trusted and trusted[-1].total and _repeats(frame, trusted[-1]):
                continue  # Whether the feed is frozen is another rule's question.
            real = real or (frame.total > 0 and looks_like_weather(levels))
            if trusted and real:
                found = self._interruption(trusted, frame)
                yield from found
                del trusted[len(trusted) - len(found) :]
                frame, doubt = _after(trusted, frame)
                if not found and (fault := _bad_start(trusted, frame)):
                    yield fault
                    trusted = [replace(trusted[1], change=frame.change)]
            # A single frame may itself be a flood, so it cannot make real echo count as blank.
            proven = doubt and (len(trusted) > 1 or not looks_like_weather(levels))
            if doubt and proven and _still_blank(frame, trusted[-1]):
                yield doubt
                before_dropout, doubt = trusted[-1], None
            else:
                trusted.append(frame)
        if doubt:
            yield doubt

    def _outline(self, time: int, levels: Levels) -> Outline:
        size = [POINTS_PER_CELL_SIDE * side for side in self._size]
        sample = cv2.resize(levels[self._area], size, interpolation=cv2.INTER_NEAREST)
        points: Array = cv2.LUT(sample, self._weights)
        seen = _cell_means((sample != HIDDEN).view(np.uint8) * np.uint8(255))
        mostly_seen = seen >= 128
        scale = np.float32(255 * self._cell_km2 / UNIT_WEIGHT) / np.maximum(seen, 1)
        cells = _cell_means(points) * scale * mostly_seen
        unseen = np.where(mostly_seen, np.float32(0), np.float32(np.inf))
        return Outline(time, levels, points, cells, unseen, float(cells.sum()))

    def _interruption(self, trusted: list[Outline], after: Outline) -> list[Fault]:
        """The last of the `trusted` frames, if they only interrupt what `after` takes up again."""
        for first in range(len(trusted) - 1, 0, -1):
            earlier, run = trusted[:first], trusted[first:]
            if len(run) > 1 and not _set_apart(run, after):
                continue
            found = []
            for frame in run:
                if not (fault := self._between(earlier, frame, after)):
                    break
                found.append(fault)
            else:
                return found
        return []

    def _between(self, earlier: list[Outline], frame: Outline, after: Outline) -> Fault | None:
        """What the frame lacks that both its neighbours have, or has that neither could explain."""
        before = earlier[-1]
        lost = _lost_between(before, frame, after)
        possible = np.maximum(before.within_reach(frame.time), after.within_reach(frame.time))
        gained = _excess(frame.cells, GROWTH * possible)
        # The further apart the neighbours are, the more they share by chance.
        least = max(_least_fault(earlier), LEAST_AMOUNT * (after.time - before.time) / USUAL_SPAN)
        reason = _reason(frame, before, lost, gained, least)
        may_be_spoke = self._finds_spokes and reason in (None, FLOOD) and gained < LARGE_AMOUNT
        spoke = self._spoke(before, frame, after) if may_be_spoke else 0
        reason, amount = (SPOKE, spoke) if spoke else (reason, round(lost + gained))
        # Neighbours that differ more from each other prove nothing: the later may be the bad one.
        if not reason or max(_jump(before, after)) > max(amount, 2 * least):
            return None
        return Fault(frame.time, reason, amount, since=after.time)

    def _spoke(self, before: Outline, frame: Outline, after: Outline) -> int:
        """The amount of a long, straight line of strong echo in this frame alone; 0 with none."""
        length = round(SPOKE_KM / self._point_km)
        strong = frame.points >= self._spoke_weight
        if np.count_nonzero(strong) < length:
            return 0
        new = strong & _stands_out(frame.points, np.maximum(before.points, after.points))
        if np.count_nonzero(new) < length:
            return 0
        gap = SPOKE_GAP_KM / self._point_km
        lines = cv2.HoughLinesP(
            new.view(np.uint8), 1, np.pi / 180, round(0.7 * length), None, length, gap
        )
        if lines is None:
            return 0
        on_lines = np.zeros_like(frame.points)
        cv2.polylines(on_lines, list(lines.reshape(-1, 2, 2)), False, 1, 2)
        # A narrow squall line is new where it stands too, but it stood nearby a moment ago.
        reach = round(1.5 * FASTEST_KM_H * (frame.time - before.time) / HOUR / self._point_km)
        nearby = cv2.dilate(on_lines, _square(2 * reach + 1)) > 0
        own = frame.points[new & (on_lines > 0)]
        left_behind = (_stands_out(one.points, frame.points) & nearby for one in (before, after))
        if min(map(np.count_nonzero, left_behind)) > 0.75 * len(own):
            return 0
        return round(int(own.sum()) / UNIT_WEIGHT * self._point_km**2)


def _lost_between(before: Outline, frame: Outline, after: Outline) -> float:
    """The amount that both neighbours have in the same cells, and the frame lacks.

    Showers that follow one another pass the same cell by chance. The frame then has its echo a
    little way off, so a cell counts only where the frame has less all around it too.
    """
    common = np.minimum(before.cells, after.cells)
    side = _side_of_reach(max(frame.time - before.time, after.time - frame.time))
    thinner = cv2.blur(frame.cells - THIN_SHARE * common, (side, side)) < 0
    return _excess(common * thinner, DECAY * frame.cells + frame.unseen)


def _bad_start(trusted: list[Outline], third: Outline) -> Fault | None:
    """The fault of a frame with none before it, judged backwards from the two that follow."""
    if len(trusted) != 2 or third.time - trusted[0].time > NEIGHBOURHOOD:
        return None
    first, second = trusted
    _, fault = _after([third, replace(second, change=third.change)], first)
    return fault and fault._replace(since=third.time)


def _set_apart(run: list[Outline], after: Outline) -> bool:
    """Whether these frames both begin and end with a large jump."""
    least = LARGE_AMOUNT / 2  # A jump is measured leniently, as all echo near by could explain it.
    return run[0].change >= least and max(_jump(run[-1], after)) >= least


def _jump(before: Outline, frame: Outline) -> tuple[float, float]:
    """The amounts lost and gained from one frame to the next."""
    lost = _excess(before.cells, GROWTH * frame.within_reach(before.time))
    return lost, _excess(frame.cells, GROWTH * before.within_reach(frame.time))


def _after(earlier: list[Outline], frame: Outline) -> tuple[Outline, Fault | None]:
    """The frame with its `change`, and the fault that the `earlier` frames alone show in it."""
    before = earlier[-1]
    lost, gained = _jump(before, frame)
    frame = replace(frame, change=max(lost, gained))
    least = max(LARGE_AMOUNT, _least_fault(earlier), before.total / 4)
    reason = _reason(frame, before, lost, gained, least)
    if not reason:
        return frame, None
    return frame, Fault(frame.time, reason, round(lost + gained), since=frame.time)


def _least_fault(earlier: list[Outline]) -> float:
    changes = [one.change for one in earlier]
    # The largest change may be a fault's. But echo that has only just appeared proves little.
    usual_change = max(sorted(changes)[-2:][0], changes[-1])
    floor = LEAST_AMOUNT if earlier[-1].total else LARGE_AMOUNT
    return max(floor, LEAST_SHARE * earlier[-1].total, LEAST_MULTIPLE * usual_change)


def _reason(
    frame: Outline, before: Outline, lost: float, gained: float, least: float
) -> str | None:
    if lost + gained < least:
        return None
    if min(lost, gained) >= max(least / 2, (lost + gained) / 10):
        return DISCONTINUITY
    if gained > lost:
        return FLOOD
    return DROPOUT if frame.total < before.total / 5 else MISSING_SECTOR


def _still_blank(frame: Outline, before: Outline) -> bool:
    expected = before.cells[frame.unseen == 0].sum()
    blank = frame.total < min(BLANK_SHARE * expected, LARGE_AMOUNT)
    return blank and frame.time - before.time <= LONGEST_DROPOUT


def _repeats(frame: Outline, before: Outline) -> bool:
    return frame.total == before.total and np.array_equal(frame.levels, before.levels)


def _side_of_reach(seconds: int) -> int:
    """The side, in cells, of the square in which echo can move from its middle in this time."""
    return 2 * max(1, round(FASTEST_KM_H * seconds / HOUR / CELL_KM)) + 1


def _stands_out(points: Levels, others: Levels) -> Array:
    return points > cv2.convertScaleAbs(cv2.dilate(others, _square(3)), alpha=SPOKE_FACTOR)


def _excess(amounts: Floats, allowed: Floats) -> float:
    return float(np.maximum(amounts - allowed, 0).sum())


def _cell_means(points: Array) -> Array:
    for _ in range(2):  # Halving twice is several times as fast as quartering.
        points = cv2.resize(points, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return points


@cache
def _square(side: int) -> Levels:
    return np.ones((side, side), np.uint8)
