"""Finding the picture and the place that a row of a label file means."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from sqlalchemy import Connection

from curate.labels.parsing import LabelRow
from curate.pictures.names import NameReader, identify
from curate.workspace.finding import absolute
from curate.workspace.importing import import_pictures, name_readers
from db.radar.places import Place
from db.radar.series import Series
from db.store.files.records import FileRecord, files_by_path
from db.store.frames import GOOD, NamedFrame, named_frames
from db.store.series import all_series
from db.store.targets import find_targets
from db.support.errors import UserError, argument
from db.support.parts import join_part, split_part
from db.support.spreadsheets import time_spans
from db.support.workers import chunks
from db.workspace import Workspace

LARGEST_PLACE = 64


class Mention(NamedTuple):
    """How a row names its picture: the cells `file`, `series` and `time`."""

    file: str
    series: str
    time: str


class Pictured(NamedTuple):
    """The picture's file, and the frame of its time, which a better picture may hold."""

    series: Series
    frame_id: int
    file_id: int


class Locator:
    """Imports the pictures that lie where a label file says, and finds each that it mentions.

    `site`, `product` and `profile` fill in what a picture's name lacks, and `target` is the place
    of rows that give none. `imported` counts the new frames.
    """

    def __init__(
        self,
        workspace: Workspace,
        folder: Path,
        mentions: Iterable[Mention],
        *,
        target: str | None,
        site: str | None,
        product: str | None,
        profile: str | Path | None,
    ) -> None:
        self._target, self._places = target, dict[tuple[str, str | None], Place]()
        mentions = list(mentions)
        self._on_disk = {one.file: path for one in mentions if (path := _find(one.file, folder))}
        by_series = defaultdict(set)
        for one in mentions:
            if one.file in self._on_disk:
                by_series[_codes(one) or (site, product)].add(self._on_disk[one.file])
        self.imported = sum(
            import_pictures(
                workspace,
                sorted(paths),
                site=codes[0],
                product=codes[1],
                profile=profile,
                only_new=True,
            ).good
            for codes, paths in by_series.items()
        )

        self._readers = name_readers(workspace, site=site, product=product, profile=profile)
        stored = {
            name: join_part(workspace.stored_path(path), _split(name)[1])
            for name, path in self._on_disk.items()
        }
        with workspace.read() as connection:
            self._series = {series.id: series for series in all_series(connection)}
            own = {one.name: NameReader(one.profile) for one in self._series.values()}
            self._names = {
                one: identify(
                    str(self._on_disk.get(one.file, one.file)),
                    [own[one.series]] if one.series in own else self._readers,
                )[1]
                for one in mentions
            }
            records: dict[str, FileRecord] = {}
            for some in chunks(list(stored.values()), 5000):
                records |= files_by_path(connection, some)
            self._records = {name: records.get(path) for name, path in stored.items()}
            times = [one.time for one in (*self._names.values(), *records.values()) if one]
            times += [time for one in mentions for time in _stated_times(one)]
            self._frames: dict[int | None, list[NamedFrame]] = defaultdict(list)
            for frame in named_frames(connection, times=[one for one in times if one is not None]):
                self._frames[frame.time].append(frame)

    def picture(self, mention: Mention) -> Pictured:
        """A UserError gives the cause if there is none."""
        frame = self._by_path(mention) or self._by_name(mention)
        return Pictured(self._series[frame.series_id], frame.id, frame.file_id)

    def place(self, connection: Connection, row: LabelRow, series: Series) -> Place:
        if row.pixel is None:
            key = series.site, row.target or self._target
            if key not in self._places:
                (target,) = find_targets(connection, series.site, [key[1]] if key[1] else [])
                self._places[key] = target.place
            return self._places[key]
        place = Place(*row.pixel, 1 if row.size is None else row.size)
        if not place.fits(series.picture.shape) or place.size > LARGEST_PLACE:
            raise UserError(
                f"pixel {place.row},{place.col} of size {place.size} is off the picture"
            )
        return place

    def _by_path(self, mention: Mention) -> NamedFrame | None:
        if not (file := self._records.get(mention.file)):
            return None
        if file.forgotten:
            raise UserError(
                f"{mention.file} was forgotten; `curate forget --undo PATH` brings it back"
            )
        for frame in self._frames[file.time]:
            if frame.series_id == file.series_id:
                return frame._replace(file_id=file.id) if file.grid_sha256 else frame
        if file.health != GOOD:
            raise UserError(
                f"{mention.file} is damaged ({file.health}); repair it and import again"
            )
        return None

    def _by_name(self, mention: Mention) -> NamedFrame:
        identity, codes = self._names[mention], _codes(mention)
        if identity:
            times, (site, product) = [identity.time], codes or (identity.site, identity.product)
        elif times := _stated_times(mention):
            site, product = codes or (None, None)
        else:
            raise UserError(f"{mention.file} is not the name of a radar picture with its time")
        found = [
            frame
            for time in times
            for frame in self._frames[time]
            if self._series[frame.series_id].matches(site, product)
            if (identity and site and product) or _base_name(frame.path) == _base_name(mention.file)
        ]
        if len(found) == 1:
            return found[0]
        if found or (mention.file in self._on_disk and not (site and product)):
            options = f"{argument('site')} and {argument('product')}"
            raise UserError(f"{mention.file} does not say its series; give {options}")
        if mention.file in self._on_disk:
            raise UserError(f"{mention.file} could not be read; `curate import` it to see why")
        raise UserError(
            f"{mention.file} is not beside the label file, nor among the imported frames; "
            "`curate import` its folder first"
        )


def _codes(mention: Mention) -> tuple[str | None, str | None] | None:
    site, slash, product = mention.series.partition("/")
    return (site, product) if slash else None


def _split(name: str) -> tuple[str, str]:
    """A file's path, and which of its frames is meant. A stray `//` in a path names no frame."""
    path, part = split_part(name)
    return (path, part) if PureWindowsPath(path).suffix else (name, "")


def _base_name(name: str) -> str:
    return PureWindowsPath(_split(name)[0]).name.lower()


def _stated_times(mention: Mention) -> list[int]:
    """The times that a row may mean, by the part of a file that it names or by its `time`."""
    part = _split(mention.file)[1]
    spans = time_spans(part) if part[:4].isdecimal() else ()
    return list({int(start) for start, _ in (*spans, *time_spans(mention.time))})


def _find(name: str, folder: Path) -> Path | None:
    """The file, seen from `folder`. A list that has moved with it may still give its old folder."""
    spelt = folder / _split(name)[0].replace("\\", "/")
    # Unlike the method of Path, this function takes any text without an error.
    return next(map(absolute, filter(os.path.isfile, (spelt, folder / spelt.name))), None)
