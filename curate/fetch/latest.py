"""Fetching from a server that shows only its latest picture, always at one address."""

from curate.fetch.recording import Recorder
from curate.fetch.sources import Source, code_at_source, fill
from curate.fetch.storage import FrameFolder
from curate.workspace.registration import CheckedFile
from db.support.http import Client, NotFound, Refusal
from db.support.times import DAY, MINUTE, iso

# How far ahead of this machine's a server's clock may be.
CLOCK_SLACK = 10 * MINUTE


def fetch_latest(client: Client, source: Source, recorder: Recorder, now: float) -> None:
    """Keep the picture that the source shows, unless its time is held. Fault if none comes.

    Its time is the last mark of the cadence before it was changed, less the shortest delay.
    """
    assert source.latest_url
    series = recorder.series
    offer = source.offers(series.product)[0]
    site = code_at_source(series.profile, series.site)
    url = fill(source.latest_url, site, offer.name or offer.product, int(now), source.zone)

    def read(body: bytes, modified: int | None) -> list[CheckedFile]:
        if modified is None:
            raise Refusal("a reply with no Last-Modified header, so its time is unknown")
        if not source.seconds.start + DAY < modified < now + CLOCK_SLACK:
            raise Refusal(f"a picture dated {iso(modified)}, which cannot be right")
        made = int(source.newest(modified))
        time = made - (made - source.offset_minutes * MINUTE) % source.steps[0]
        if time in recorder.held:
            return []
        return [FrameFolder(recorder.workspace, series).keep(body, time, composite=False)]

    try:
        recorder.add_frames(client.get_dated(url, read), source.name)
    except NotFound:
        raise Refusal("HTTP 404 Not Found") from None
