"""Fetching from a server that has no address for each time, but one for its latest picture.

It may have a second address, for an animation of the pictures that lead up to the latest.
"""

import io
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageSequence
from PIL.GifImagePlugin import GifImageFile

from curate.fetch.recording import Recorder
from curate.fetch.sources import Source, code_at_source, fill
from curate.fetch.storage import BadPicture, FrameFolder
from curate.pictures.colours import colour_codes
from curate.workspace.registration import CheckedFile
from db.support.http import Client, Fault, NotFound, Refusal
from db.support.progress import note
from db.support.times import DAY, MINUTE, iso

# How far ahead of this machine's a server's clock may be.
CLOCK_SLACK = 10 * MINUTE
# An animation with more pictures than this is refused.
MOST_PICTURES = 200


def fetch_latest(client: Client, source: Source, recorder: Recorder, now: float) -> None:
    """Keep the latest picture, unless its time is held. It is a Fault if none comes.

    If the frame before it is lacking, the animation is fetched too.
    """
    assert source.latest_url
    series, step = recorder.series, source.steps[0]
    folder = FrameFolder(recorder.workspace, series)
    offer = source.offers(series.product)[0]
    site = code_at_source(series.profile, series.site)

    def fetch(address: str, split: Callable[[bytes], list[bytes]]) -> None:
        """`split` gives the pictures of a reply, the newest first."""

        def read(body: bytes, modified: int | None) -> list[CheckedFile]:
            newest = _time_of_picture(source, modified, now)
            pictures = {newest - age * step: data for age, data in enumerate(split(body))}
            recorder.wanted.update(pictures)
            return [
                folder.keep(data, time, composite=False)
                for time, data in pictures.items()
                if time not in recorder.held
            ]

        url = fill(address, site, offer.name or offer.product, int(now), source.zone)
        try:
            recorder.add_frames(client.get_dated(url, read), source.name)
        except NotFound:
            raise Refusal("HTTP 404 Not Found") from None

    fetch(source.latest_url, lambda body: [body])
    if source.animation_url and recorder.fetched and recorder.latest - step not in recorder.held:
        count = source.animation_minutes * MINUTE // step
        try:
            fetch(source.animation_url, lambda body: _split(body, series.picture.shape, count))
        except Fault as fault:  # This is no failure of the feed, as its latest picture came.
            note(f"The earlier pictures of {series.name} did not come: {fault}.")


def _time_of_picture(source: Source, modified: int | None, now: float) -> int:
    """The frame's time, worked out from when its file was `modified`.

    It is the last time on the source's cadence that is at least its shortest delay earlier.
    """
    if modified is None:
        raise Refusal("a reply with no Last-Modified header, so its time is unknown")
    if not source.seconds.start + DAY < modified < now + CLOCK_SLACK:
        raise Refusal(f"a picture dated {iso(modified)}, which cannot be right")
    made = int(source.newest(modified))
    return made - (made - source.offset_minutes * MINUTE) % source.steps[0]


def _split(body: bytes, shape: tuple[int, int], fewest: int) -> list[bytes]:
    """Each picture of an animated GIF as a file of its own, the newest first.

    Their times are found by counting back from the last, so an animation with under `fewest`
    pictures is refused: it does not say which are missing.
    """
    try:
        pictures = list(_pictures(body, shape))
    except (OSError, ValueError, SyntaxError, EOFError, IndexError):
        raise BadPicture("a damaged animation") from None
    # The last picture may be there several times, to make the loop pause on it.
    while len(pictures) > 1 and pictures[-1] == pictures[-2]:
        pictures.pop()
    if len(pictures) < fewest or not body.endswith(b";"):
        raise Refusal(f"an animation of only {len(pictures)} pictures")
    return pictures[::-1]


def _pictures(body: bytes, shape: tuple[int, int]) -> Iterator[bytes]:
    with GifImageFile(io.BytesIO(body)) as animation:
        if animation.size != shape[::-1] or animation.n_frames > MOST_PICTURES:
            raise Refusal("an animation that does not fit the profile")
        for picture in ImageSequence.Iterator(animation):
            yield _as_gif(picture.convert("RGB"))


def _as_gif(picture: Image.Image) -> bytes:
    """The palette is made here because Pillow's own changes some colours slightly."""
    colours = picture.getcolors(256)
    if colours is None:
        raise Refusal("an animation with over 256 colours in a picture")
    palette = np.unique(colour_codes(Image.fromarray(np.array([[c for _, c in colours]], "u1"))))
    indexed = Image.fromarray(np.searchsorted(palette, colour_codes(picture)).astype(np.uint8))
    indexed.putpalette(palette.astype("<u4").tobytes(), "RGBX")
    indexed.save(stream := io.BytesIO(), "GIF")
    return stream.getvalue()
