"""Whether a picture file is whole: it opens, and it ends where its format says."""

import io
from collections.abc import Callable
from pathlib import Path

from PIL import GifImagePlugin, Image, PngImagePlugin, WebPImagePlugin

from db.radar.profile import MAX_SIDE_PIXELS
from db.support.errors import UserError

MAX_PICTURE_BYTES = 64 << 20
SUFFIXES = (".gif", ".png", ".webp")

EMPTY = "empty"
TRUNCATED = "truncated"
CORRUPT = "corrupt"
NOT_AN_IMAGE = "not an image"
WRONG_SIZE = "wrong size"
UNKNOWN_LEGEND = "unknown legend"

_SIGNATURES = {b"GIF89a": "GIF", b"GIF87a": "GIF", b"\x89PNG\r\n\x1a\n": "PNG", b"RIFF": "WEBP"}
# `Image.open` warns of a huge picture, and that warning cannot be silenced for one thread alone.
_READERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "GIF": GifImagePlugin.GifImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
}


class DamagedPicture(UserError):
    """`health` is one of the reasons above, and `detail` what was found."""

    def __init__(self, health: str, detail: str) -> None:
        super().__init__(f"The picture is {health}: {detail}.")
        self.health, self.detail = health, detail


def read_bytes(path: str | Path) -> bytes:
    """A picture file's bytes, or enough of them to show that it is too large."""
    with Path(path).open("rb") as stream:
        return stream.read(min(Path(path).stat().st_size, MAX_PICTURE_BYTES + 1))


def open_picture(data: bytes, shape: tuple[int, int] | None = None) -> Image.Image:
    """The decoded picture. With `shape`, one of other (rows, cols) is refused before decoding."""
    kind = _whole_format(data)
    try:
        image = _READERS[kind](io.BytesIO(data))
        if max(image.size) > MAX_SIDE_PIXELS:
            raise Image.DecompressionBombError
        if shape and image.size != shape[::-1]:
            found, wanted = f"{image.width}x{image.height}", f"{shape[1]}x{shape[0]}"
            raise DamagedPicture(WRONG_SIZE, f"it is {found} pixels, not {wanted}")
        image.load()
    except Image.DecompressionBombError:
        raise DamagedPicture(WRONG_SIZE, "it has far more pixels than any radar picture") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        health = TRUNCATED if "truncated" in str(error) else CORRUPT
        raise DamagedPicture(health, f"its {kind} data cannot be decoded") from None
    return image


def _whole_format(data: bytes) -> str:
    """The name of the file's format, once it is known to end where that format says."""
    if not data:
        raise DamagedPicture(EMPTY, "it has no bytes")
    if len(data) > MAX_PICTURE_BYTES:
        raise DamagedPicture(WRONG_SIZE, f"it is over {MAX_PICTURE_BYTES >> 20} MB")
    kind = next(
        (kind for start, kind in _SIGNATURES.items() if start.startswith(data[: len(start)])), None
    )
    if kind is None or (kind == "WEBP" and not b"WEBP".startswith(data[8:12])):
        is_page = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        raise DamagedPicture(
            NOT_AN_IMAGE, "it is a web page" if is_page else "it is no GIF, PNG or WebP"
        )
    end = {"GIF": _gif_end, "PNG": _png_end, "WEBP": _webp_end}[kind](data)
    if end > len(data):
        raise DamagedPicture(TRUNCATED, f"it ends early, after {len(data):,} bytes")
    if end < len(data):
        raise DamagedPicture(CORRUPT, f"{len(data) - end:,} bytes follow its end")
    return kind


def _gif_end(data: bytes) -> int:
    """Where the file should end, by its blocks' lengths. Pillow accepts some truncated files."""

    def colour_table(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    pictures = 0
    try:
        at = 13 + colour_table(data[10])
        while data[at] != 0x3B:
            if data[at] == 0x21:
                at += 2
            elif data[at] == 0x2C:
                at += 11 + colour_table(data[at + 9])
                pictures += 1
            else:
                raise DamagedPicture(CORRUPT, f"byte {at:,} begins no GIF block")
            while length := data[at]:
                at += length + 1
            at += 1
    except IndexError:
        return len(data) + 1
    if pictures != 1:
        raise DamagedPicture(WRONG_SIZE, f"it holds {pictures} pictures, not one")
    return at + 1


def _png_end(data: bytes) -> int:
    at = 8
    while at + 12 <= len(data):
        if data[at + 4 : at + 8] == b"IEND":
            return at + 12
        at += 12 + int.from_bytes(data[at : at + 4], "big")
    return len(data) + 1


def _webp_end(data: bytes) -> int:
    return max(8 + int.from_bytes(data[4:8], "little"), 12)
