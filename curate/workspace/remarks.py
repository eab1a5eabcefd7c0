"""What looks wrong after an import although each file is good, for the user to judge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from curate.pictures.unknown_colours import UnknownColour, unknown_colours
from db.radar.levels import highest_level
from db.radar.profile import Profile
from db.store.files.records import repeated_files
from db.store.grids import file_grid, unpack
from db.store.lettering import always_lit
from db.store.masks import overlay_mask
from db.store.series import all_series, series_by_id
from db.support.times import MINUTE, iso
from db.workspace import Workspace

SERIES_TO_SEARCH = 4


@dataclass(frozen=True)
class Repeat:
    """The first two `files` with the same bytes, their `times`, and how many `copies` there are."""

    files: tuple[str, str]
    times: tuple[str, str]
    minutes_apart: int
    copies: int

    def __str__(self) -> str:
        hours, minutes = divmod(self.minutes_apart, 60)
        apart = f"{hours} h" if not minutes else f"{self.minutes_apart} min"
        more = f", and {self.copies - 2:,} more" if self.copies > 2 else ""
        return f"{self.files[0]} and {self.files[1]}, {apart} apart{more}"


@dataclass(frozen=True)
class AlwaysLit:
    """How many `pixels` of a series show echo in every frame, as lettering would.

    They are `hidden`, unless the user has made a mask that leaves them visible.
    """

    series: str
    pixels: int
    hidden: bool

    def __str__(self) -> str:
        show = f"`curate mask --show --series {self.series}` draws them"
        hide = f"`curate mask --use 0 --series {self.series}` hides them"
        state = f"now hidden; {show}" if self.hidden else f"not under your mask; {hide}"
        return f"{self.series}: {self.pixels:,} pixels, {state}"


RIVAL_ADVICE = "If a site or product was wrong, import those files again with the right one."
REPEAT_ADVICE = (
    "Names in local time, or a stuck feed, would do that. Take the wrong ones out with "
    "`curate forget PATH...`."
)


def repeated_pictures(workspace: Workspace, span: tuple[int, int] | None = None) -> list[Repeat]:
    """Pictures that stand under several times, near `span` or anywhere.

    A dry picture that recurs often is left out: where no time is printed, all dry ones are equal.
    """
    repeats = []
    with workspace.read() as connection:
        known = series_by_id(connection)
        for group in repeated_files(connection, span):
            by_time = {record.time or 0: record for record in reversed(group)}
            early, late = sorted(by_time)[:2]
            first = by_time[early]
            packed = file_grid(connection, first.series_id, first.time, first.grid_sha256)
            if len(by_time) > 2 and packed:
                levels = unpack(packed, known[first.series_id or 0].picture.shape)
                if not highest_level(levels.tobytes()):
                    continue
            one, other = (str(workspace.full_path(by_time[at].path)) for at in (early, late))
            times = iso(early), iso(late)
            repeats.append(Repeat((one, other), times, (late - early) // MINUTE, len(by_time)))
    return repeats


def always_lit_pixels(workspace: Workspace, codes: Collection[tuple[str, str]]) -> list[AlwaysLit]:
    """An entry for each of these series, given as site and product, that has such pixels."""
    found = []
    with workspace.read() as connection:
        for series in all_series(connection):
            if (series.site, series.product) in codes:
                lit = always_lit(connection, series) & ~series.picture.unobserved()
                if lit.any():
                    hidden = bool(overlay_mask(connection, series).hidden[lit].all())
                    found.append(AlwaysLit(series.name, int(lit.sum()), hidden))
    return found


def colours_in_no_legend(
    hidden: Sequence[tuple[Profile, Mapping[str, int]]],
) -> list[UnknownColour]:
    """The colours that behave like echo. `hidden` counts each file's hidden pixels, by series.

    The search reads files again, so it takes only those few series whose counts vary most.
    """

    def variation(counts: Mapping[str, int]) -> int:
        return max(counts.values()) - min(counts.values()) * (len(counts) > 1)

    suspects = sorted(hidden, key=lambda one: -variation(one[1]))[:SERIES_TO_SEARCH]
    found = [one for profile, counts in suspects for one in unknown_colours(profile, counts)]
    worst = {one.colour: one for one in sorted(found, key=lambda one: one.pixels)}
    return sorted(worst.values(), key=lambda one: -one.pixels)
