"""Choosing a few of a folder's pictures to work a profile out from."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from curate.pictures.colours import Codes, read_codes
from curate.pictures.formats import SUFFIXES, DamagedPicture
from curate.pictures.names import compile_name, time_of
from curate.profiles.name_patterns import guess_patterns, shape_of
from db.radar.profile import Box
from db.support.arrays import Bools, spread
from db.support.errors import UserError
from db.support.times import DAY, HOUR, MINUTE, to_datetime

PICTURES, MOST_PIXELS = 20, 30_000_000
# The most names to find a pattern in, files to compare by size, and kinds of name to try.
NAMES_TO_READ, FILES_TO_WEIGH, OTHER_SHAPES = 200, 2000, 12
SMALLEST_SIDE = 16
STEADY_SHARE = 0.8
# Logos and borders stand within this many pixels of the edge.
MARGIN = 20

_LEGEND_NAME = re.compile("legend|leyenda|legenda|scale|colou?r|key", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class PictureSample:
    """Pictures of one size, out of the `count` whose names are of the folder's commonest kind.

    `codes` is (pictures, rows, cols). `others` has one file of each other kind of name, a legend's
    first. `patterns` are the ways in which the names may be read, the likeliest first; `unmatched`
    counts the pictures that it does not fit. If it has a {site}, `site` is the sample's.
    """

    paths: list[str]
    codes: Codes
    count: int
    patterns: list[str]
    site: str | None
    times: list[int]
    others: list[str]
    unmatched: int

    @cached_property
    def usual(self) -> Codes:
        """Each pixel's colour in most of the pictures, where it has one."""
        return np.sort(self.codes, axis=0)[len(self.codes) // 2]

    @cached_property
    def steady(self) -> Bools:
        """The pixels that hardly ever change; all of them, if there is one picture."""
        return np.count_nonzero(self.codes == self.usual, axis=0) >= STEADY_SHARE * len(self.codes)

    def weather(self, *, outside: Box | None) -> Bools:
        """The pixels where a legend's colour is likely to be echo, and not a logo or a border."""
        found = ~self.steady
        found[MARGIN:-MARGIN, MARGIN:-MARGIN] |= len(self.codes) == 1
        if outside:
            found[outside.slices] = False
        return found

    @property
    def name_choices(self) -> dict[str, str]:
        """If there are several `patterns`, the date in words on which each begins the pictures."""
        rivals = self.patterns if len(self.patterns) > 1 else []
        days = [(one, to_datetime(time)) for one in rivals for time in _times(self.paths, one)[:1]]
        return {pattern: f"{day.day} {day:%B %Y}" for pattern, day in days}

    @property
    def span_seconds(self) -> int:
        return self.times[-1] - self.times[0] if self.times else 0

    @property
    def cadence_minutes(self) -> int | None:
        """The commonest step between frames, if the names show one."""
        steps = np.rint(np.diff(self.times) / MINUTE).astype(int)
        steps = steps[(steps > 0) & (steps <= DAY // MINUTE)]
        counts = np.bincount(steps, minlength=1)
        step = int(counts.argmax())
        # One long gap between two pictures is no cadence.
        return step if counts[step] > 1 or 0 < step <= HOUR // MINUTE else None


def take_sample(folder: str | Path) -> PictureSample:
    """Some pictures spread over the folder's time, and the largest files, which show most rain."""
    root = Path(folder).expanduser().absolute()
    ranked = _by_shape(root)
    ranked.sort(key=lambda group: (_is_legend(group[0], root), -len(group), -_size(group[0])))
    tried = (
        (paths, guess_patterns(spread(paths, NAMES_TO_READ))) for paths in ranked[:OTHER_SHAPES]
    )
    paths, patterns = next((pair for pair in tried if pair[1]), (ranked[0], []))
    by_size = sorted(spread(paths, FILES_TO_WEIGH), key=_size, reverse=True)
    chosen = dict.fromkeys([*by_size[: PICTURES // 3], *spread(paths, PICTURES - PICTURES // 3)])
    pictures = _read(list(chosen))
    rest = [group for group in ranked if group is not paths]
    rest.sort(key=lambda group: (not _is_legend(group[0], root), len(group)))
    frames = [group for group in rest if not _is_legend(group[0], root)]
    with_sites = [_with_site(pattern, frames) for pattern in patterns]
    pattern, site = with_sites[0] if patterns else (None, None)
    unmatched = [one for one in frames if len(one) > 1 and not _times(one[:1], pattern or "%s")]
    return PictureSample(
        list(pictures),
        np.stack(list(pictures.values())),
        len(paths),
        [pattern for pattern, _ in with_sites],
        site,
        _times([*paths[:FILES_TO_WEIGH], paths[-1]], pattern) if pattern else [],
        [group[0] for group in rest[:OTHER_SHAPES]],
        sum(map(len, unmatched)),
    )


def _by_shape(root: Path) -> list[list[str]]:
    """The pictures under `root`, in groups whose paths differ only in their digits."""
    if not root.exists():
        raise UserError(f"{root} does not exist. Check the path.")
    groups = defaultdict(list, {"": [str(root)]} if root.is_file() else {})
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                path = f"{parent}{os.sep}{name}"
                groups[shape_of(path)].append(path)
    if not groups:
        raise UserError(
            f"There is no GIF, PNG or WebP picture in {root}. "
            "JPEG cannot be read, as it blurs a legend's colours."
        )
    return [sorted(paths) for paths in groups.values()]


def _is_legend(path: str, root: Path) -> bool:
    return bool(_LEGEND_NAME.search(path.removeprefix(str(root))))


def _size(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def _read(paths: Sequence[str]) -> dict[str, Codes]:
    """By path, the different pictures of the commonest size."""
    pictures: dict[str, Codes] = {}
    fault = ""
    for path in paths:
        try:
            codes = read_codes(path)
        except (OSError, DamagedPicture) as error:
            fault = f"{path}: {error}"
            continue
        if not any(np.array_equal(codes, other) for other in pictures.values()):
            pictures[path] = codes
        if len(pictures) * codes.size >= MOST_PIXELS:
            break
    if not pictures:
        raise UserError(f"None of the pictures tried can be read. {fault}")
    [(shape, _)] = Counter(codes.shape for codes in pictures.values()).most_common(1)
    if min(shape) < SMALLEST_SIDE:
        raise UserError(
            f"{paths[0]} is {shape[1]}x{shape[0]} pixels, too small for a radar picture."
        )
    return {path: codes for path, codes in pictures.items() if codes.shape == shape}


def _with_site(pattern: str, others: Sequence[list[str]]) -> tuple[str, str | None]:
    """The pattern with {site} for the one word, if any, in which other files' names differ."""
    firsts = [group[0] for group in others[:NAMES_TO_READ] if not _times(group[:1], pattern)]
    best: tuple[str, str | None] = pattern, None
    most = 0
    for word in re.finditer(r"(?<![%A-Za-z0-9])[A-Za-z][A-Za-z0-9]{1,19}", pattern):
        wider = pattern[: word.start()] + "{site}" + pattern[word.end() :]
        if (count := sum(bool(_times([path], wider)) for path in firsts)) > most:
            best, most = (wider, word[0].upper()), count
    return best


def _times(paths: Sequence[str], pattern: str) -> list[int]:
    expression, depth, times = compile_name(pattern), pattern.count("/") + 1, set()
    for path in paths:
        if match := expression.fullmatch("/".join(path.split(os.sep)[-depth:])):  # noqa: PTH206
            with suppress(ValueError):
                times.add(int(time_of(match.groupdict()).timestamp()))
    return sorted(times)
