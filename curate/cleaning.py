"""Before-and-after pictures of cleaning, with no workspace."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import distance_transform_edt

from curate.pictures.formats import (
    SUFFIXES,
    UNKNOWN_LEGEND,
    WRONG_SIZE,
    DamagedPicture,
    open_picture,
    read_bytes,
)
from curate.pictures.inspection import read_picture
from curate.workspace.finding import FileFinder
from db.radar.cleaner import BUILT_IN, load_cleaner
from db.store.cleaning import CleanedFrame, clean_picture
from db.support.atomic_writes import whole
from db.support.errors import UserError, argument
from db.support.progress import tracked
from db.support.times import When, parse_time, to_seconds, utc_text
from db.support.workers import parallel_map

ENDING = "-cleaned.png"
GAP, LINE = 12, 28


@dataclass(frozen=True)
class CleanedPicture:
    """`drawing` shows `file` before and after. Of its `echo` pixels, `removed` were phantom.

    `kept_because` says why its echo was left as it is, if the model was not asked.
    """

    file: str
    drawing: str
    echo: int
    removed: int
    kept_because: str | None


@dataclass(frozen=True)
class CleanedPictures:
    """`model` is the model's SHA-256. `skipped` says why each other file was not drawn."""

    folder: str
    model: str
    pictures: list[CleanedPicture] = field(repr=False)
    skipped: dict[str, str]


def clean_pictures(
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    model: str | Path = BUILT_IN,
    profile: str | Path | None = None,
    time: When | None = None,
) -> CleanedPictures:
    """Draw each picture beside its cleaned self, as `NAME-cleaned.png` in the folder `out`.

    `paths` are files or folders. `time` is for pictures whose names give none: the model judges
    only the seasons that it was shown.
    """
    out, cleaner = Path(out), load_cleaner(model)
    given_time = None if time is None else to_seconds(parse_time(time))
    if out.is_file():
        raise UserError(f"{out} is a file. Give {argument('out')} a folder for the drawings.")
    finder = FileFinder(paths, SUFFIXES)
    files = [Path(path) for path, _ in finder if not path.endswith(ENDING)]
    if not files:
        raise UserError("There is no picture to clean. Give GIF, PNG or WebP files, or folders.")

    needs_profile = f"Pictures of another agency need {argument('profile')}."
    needs_time = f"Its name has no date, and the season matters: give {argument('time')}."

    def clean(job: tuple[Path, str]) -> CleanedPicture | str:
        file, name = job
        try:
            series, identity, decoded = read_picture(file, profile=profile)
        except DamagedPicture as fault:
            other_agency = fault.health in (WRONG_SIZE, UNKNOWN_LEGEND)
            return f"{fault} {needs_profile}" if other_agency else str(fault)
        seconds = identity.time if identity else given_time
        if seconds is None:
            return needs_time
        frame = clean_picture(decoded.levels, series, seconds, cleaner)
        reason = cleaner.objection(series, seconds)
        title = f"{series.site_facts.name or series.site}, {utc_text(seconds)}"
        original = open_picture(read_bytes(file))
        drawing = draw_before_and_after(original, frame, title, reason, series.profile.credit)
        with whole(out / name) as draft:
            drawing.save(draft)
        echo, removed = int(frame.echo.sum()), int(frame.removed.sum())
        return CleanedPicture(str(file), str(out / name), echo, removed, reason)

    done = CleanedPictures(str(out), cleaner.sha256, [], dict(finder.unreadable))
    results = parallel_map(clean, zip(files, _names(files), strict=True))
    for file, result in zip(files, tracked(results, "Cleaning", len(files)), strict=True):
        if isinstance(result, str):
            done.skipped[str(file)] = result
        else:
            done.pictures.append(result)
    if not done.pictures:
        raise UserError(f"{files[0]} cannot be cleaned. {done.skipped[str(files[0])]}")
    return done


def _names(files: Sequence[Path]) -> list[str]:
    """The drawings' names. Files whose own names are alike are told apart by their folders."""
    stems, root = Counter(file.stem for file in files), os.path.commonpath(files)
    return [
        (file.stem if stems[file.stem] == 1 else "-".join(file.relative_to(root).parts)) + ENDING
        for file in files
    ]


def draw_before_and_after(
    original: Image.Image, frame: CleanedFrame, title: str, reason: str | None, credit: str
) -> Image.Image:
    """The picture, and beside it the same with its phantom echo painted out."""
    before = Image.alpha_composite(
        Image.new("RGBA", original.size, "white"), original.convert("RGBA")
    )
    outcome = f"After: {frame.removed.sum():,} of {frame.echo.sum():,} pixels of echo were phantom"
    panels = {
        f"Before: {title}": before,
        f"Unchanged: {reason}" if reason else outcome: _without_phantoms(before, frame),
    }
    font = ImageFont.load_default(15)
    width = max(original.width, *(round(font.getlength(caption)) for caption in panels)) + GAP
    sheet = Image.new("RGB", (2 * width + GAP, original.height + 2 * LINE), "white")
    pen = ImageDraw.Draw(sheet)
    for left, (caption, panel) in zip((GAP, GAP + width), panels.items(), strict=True):
        pen.text((left, LINE // 2), caption, "black", font, anchor="lm")
        sheet.paste(panel, (left, LINE))
    pen.text((GAP, sheet.height - LINE // 2), credit, "#555555", font, anchor="lm")
    return sheet


def _without_phantoms(picture: Image.Image, frame: CleanedFrame) -> Image.Image:
    """Paint phantom echo in the colour of a dry pixel beside it, or else the commonest dry one."""
    pixels, dry = np.array(picture).view(np.uint32)[..., 0], frame.raw == 0
    if frame.removed.any() and dry.any():
        distance, nearest = distance_transform_edt(~dry, return_indices=True)
        colours, counts = np.unique(pixels[dry], return_counts=True)
        ground = np.where(distance < 2, pixels[tuple(nearest)], colours[counts.argmax()])
        pixels[frame.removed] = ground[frame.removed]
    return Image.frombytes("RGBA", picture.size, pixels.tobytes())
