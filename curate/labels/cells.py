"""The two cells of a label file that people do not type: a row's `id` and its `region`."""

import base64
import io
import re
import struct
import zlib
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from db.store.labels import StoredLabel
from db.store.labels.history import name_key
from db.support.arrays import Bools
from db.support.errors import UserError

# A time in seconds since 1970, as a float, is a whole number of these parts of a second.
_TICKS = 2**22
_ID = re.compile(r"id([0-9a-f]{8})-([0-9a-f]{1,16})(?:-([0-9a-f]{8}))?", re.IGNORECASE)


class RowId(NamedTuple):
    """What an export says of a row, in a form that no spreadsheet spells differently.

    `token` identifies the label in the workspace that exported it. `given_at` is its exact time.
    `region` is a checksum of the region that was exported, and None for a point.
    """

    token: int
    given_at: float
    region: int | None

    def __str__(self) -> str:
        region = "" if self.region is None else f"-{self.region:08x}"
        return f"id{self.token:08x}-{max(round(self.given_at * _TICKS), 0):x}{region}"

    @classmethod
    def parse(cls, cell: str) -> Self | None:
        """None for any other text, as a user's file may have an `id` column of its own."""
        if not (match := _ID.fullmatch(cell)):
            return None
        region = int(match[3], 16) if match[3] else None
        return cls(int(match[1], 16), int(match[2], 16) / _TICKS, region)


def label_token(label: StoredLabel, annotator: str, derived: bool) -> int:
    """A checksum of a stored label and of the annotator that its row names.

    A row that is edited to name someone else then matches no label, and counts as a new one.
    """
    facts = struct.pack("<qdd?", label.id, label.stored_at, label.given_at, derived)
    return zlib.crc32(facts + name_key(annotator).encode())


def region_checksum(mask: Bools) -> int:
    return zlib.crc32(np.packbits(mask).data)


def region_cell(mask: Bools) -> str:
    """A region as the text of one cell: a PNG of the whole picture, white on black, in base64."""
    stream = io.BytesIO()
    Image.fromarray(mask).save(stream, "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def region_mask(cell: str, echo: Bools) -> Bools:
    """The pixels that a cell marks, in a picture that has this `echo`.

    They are the white ones or, on a transparent background, those that are drawn.
    """
    try:
        with PngImageFile(io.BytesIO(base64.b64decode(cell))) as image:
            if image.size[::-1] != echo.shape:
                raise UserError(
                    f"its region is for pictures of {image.width}x{image.height} pixels"
                )
            grey, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA")), 2, 0)
    except (ValueError, OSError, SyntaxError):
        raise UserError("its region is cut short, or is not a PNG picture in base64") from None
    drawn = alpha > 127
    darkest, lightest = int(grey[drawn].min(initial=255)), int(grey[drawn].max(initial=0))
    if lightest <= darkest:
        return drawn & (lightest > 0 or not drawn.all())
    white = drawn & (grey > (darkest + lightest) / 2)
    border = np.concatenate([white[0], white[-1], white[:, 0], white[:, -1]])
    if (border.mean() > 0.75 or white.mean() > 0.9) and (white & ~echo).any():
        raise UserError(
            "its region seems to be drawn dark on a white background, but white marks a region; "
            "draw it white on a black or transparent background"
        )
    return white
