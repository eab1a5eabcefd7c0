"""Checking fetched pictures and writing them, under names that never come from the server."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from curate.fetch.sources import all_sources, fill
from curate.pictures.decoding import Decoder
from curate.pictures.formats import CORRUPT, TRUNCATED, UNKNOWN_LEGEND, WRONG_SIZE
from curate.pictures.names import UTC_NAME, Identity, NameReader
from curate.workspace.registration import CheckedFile, check_bytes
from db.radar.series import Series
from db.store.frames import GOOD
from db.store.targets import site_targets
from db.support.errors import UserError
from db.support.http import Fault, Refusal
from db.workspace import Workspace

FOLDER = "frames"

_PLAIN_PATH = re.compile(r"[\w+-][\w .+-]*(/[\w+-][\w .+-]*)*", re.ASCII)
_SAMPLE_TIME = 1_700_000_000 // 3600 * 3600


class BadPicture(Fault):
    """A damaged picture. Unlike other faults, it says nothing about the rest of the service."""


class FrameFolder:
    """The folder of one series, frames/SITE/PRODUCT/YYYY/MM/DD. Threads may share it."""

    def __init__(self, workspace: Workspace, series: Series) -> None:
        self._series = series
        self._folder = workspace.root / FOLDER / series.site / series.product
        self._decoder = Decoder(series.profile)
        self._templates = {composite: _template(series, composite) for composite in (False, True)}
        with workspace.read() as connection:
            self._places = [target.place for target in site_targets(connection, series.site)]

    def check(self, data: bytes, time: int, *, composite: bool) -> CheckedFile:
        series = self._series
        name = fill(self._templates[composite], series.site, series.product, time)
        identity = Identity(series.site, series.product, time, composite)
        file = check_bytes(data, str(self._folder / name), identity, self._decoder, self._places)
        if file.health in (TRUNCATED, CORRUPT):
            raise BadPicture(f"a {file.health} picture")
        if file.health in (WRONG_SIZE, UNKNOWN_LEGEND):
            raise Refusal(f"a picture that does not fit the profile: {file.detail}")
        if file.health != GOOD:
            raise Fault(f"a reply that is {file.health}")
        return file

    def keep(self, data: bytes, time: int, *, composite: bool) -> CheckedFile:
        """Write the picture whole, if it is good. It has yet to be recorded."""
        file = self.check(data, time, composite=composite)
        path = Path(file.path)
        # The draft's name is fixed, so that the run after a crash takes over what was left.
        draft = path.with_name(f".{path.stem}.part")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            with suppress(FileNotFoundError):  # Another run has just put the same frame there.
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        file.mtime_ns = path.stat().st_mtime_ns
        return file


def _template(series: Series, composite: bool) -> str:
    """A pattern for file names that `curate import` can read back, if possible the agency's own."""
    reader = NameReader(series.profile, series.site, series.product)
    wanted = Identity(
        series.profile.site_code(series.site), series.product, _SAMPLE_TIME, composite
    )
    for name in _names(series):
        template = name if "/" in name else f"%Y/%m/%d/{name}"
        sample = fill(template, series.site, series.product, _SAMPLE_TIME)
        if _PLAIN_PATH.fullmatch(sample) and reader.read(sample) == wanted:
            return template
    if composite:
        return _template(series, False).replace("%d/", "%d/composite/", 1)
    raise UserError(
        f"None of the `names` of profile '{series.profile.name}' can name a downloaded frame. "
        "Add a plain one, such as %Y%m%d%H%M.png."
    )


def _names(series: Series) -> Iterator[str]:
    """Patterns that a downloaded frame might be named by, the most natural first."""
    if series.profile.names_timezone:
        yield re.sub(r"[\[\]]", "", UTC_NAME.replace(".png", Path(series.profile.names[0]).suffix))
        return
    for source in all_sources(series.profile):
        for offer in source.offers(series.product):
            address = (source.url or "").replace("{product}", offer.name or offer.product)
            if "?" not in address:
                yield PurePosixPath(address).name
    for name in series.profile.names:
        yield re.sub(r"\[[^\]]*\]|\*", "", name)
        yield re.sub(r"\[[^\]]*\]|\*", "", re.sub(r"\[([^\]]*)\]", r"\1", name, count=1))
        yield re.sub(r"[\[\]]", "", name).replace("*", "0")
