"""Reading a label file: a CSV table, or plain `PATH y` lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from db.store.labels import Answer
from db.support.errors import UserError
from db.support.spreadsheets import from_text
from db.support.times import parse_time

MAX_LABEL_FILE_BYTES = 256 << 20
HEADER_WITHIN_LINES = 50

_ANSWERS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "phantom"), "y"),
    **dict.fromkeys(("n", "no", "rain"), "n"),
    **dict.fromkeys(("u", "unsure", "?"), "unsure"),
}
_COLUMNS = {
    "path": "file",
    "filename": "file",
    "file_name": "file",
    "column": "col",
    "answer": "label",
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_PLAIN = re.compile(
    r"""["']?(?P<file>.*\.(?:gif|png|webp))["']?"""
    r"""(?:[\s,;|"']+(?P<row>-?\d+)[\s,;|"']+(?P<col>-?\d+))?"""
    r"""(?:[\s,;|:"']+(?P<label>.*))?""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LabelRow:
    """One answer as a file gives it. What the file leaves out is None."""

    line: int
    file: str
    answer: Answer
    pixel: tuple[int, int] | None = None
    size: int | None = None
    target: str | None = None
    series: str | None = None
    time: int | None = None
    annotator: str | None = None
    derived: bool = False
    given_at: float | None = None
    in_run: bool = False
    sampled: bool = False


@dataclass(frozen=True)
class Rejection:
    line: int
    cause: str


def read_label_text(path: Path) -> str:
    if path.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_LABEL_FILE_BYTES >> 20} MB. Split it into parts.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def parse_labels(text: str) -> Iterator[LabelRow | Rejection]:
    """Each row of a label file, or why it is bad. Titles, comments and empty rows are skipped."""
    lines = io.StringIO(text).readlines()
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for separator in ",;\t| ":
            header = _header(line, separator)
            if "file" in header and ("label" in header or "row" in header):
                return _table(lines[number:], number, header, separator)
    return _plain_lines(lines)


def _header(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    names = [re.sub(r"[\s-]+", "_", cell.strip(" \t\xa0#'").lower()) for cell in cells]
    return [_COLUMNS.get(name, name) for name in names]


def _table(
    lines: list[str], header_line: int, header: list[str], separator: str
) -> Iterator[LabelRow | Rejection]:
    if "label" not in header or ("row" in header) != ("col" in header):
        raise UserError(
            f"Line {header_line} names the columns {', '.join(header)}. "
            "A label file needs file and label, and row and col together."
        )
    for name in ("file", "row", "col", "label"):
        if header.count(name) > 1:
            raise UserError(f"Line {header_line} has two '{name}' columns. Remove one.")
    # Line by line, so that a stray quote spoils one row and not all that follow.
    for number, line in enumerate(lines, header_line + 1):
        try:
            (cells,) = csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True)
        except csv.Error as error:
            yield Rejection(number, f"it is not a CSV row ({error})")
            continue
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            yield Rejection(number, f"it has {len(cells)} cells under {len(header)} columns")
        elif _header(line, separator) != header if "label" in line.lower() else True:
            yield parse_row(number, dict(zip(header, cells, strict=False)))


def _plain_lines(lines: Iterable[str]) -> Iterator[LabelRow | Rejection]:
    started = False
    for number, line in enumerate(lines, 1):
        line = line.strip().strip(",;| \t").strip()
        if not line or line.startswith("#"):
            continue
        if match := _PLAIN.fullmatch(line[:5000]):
            started = True
            cells = match.groupdict("")
            yield parse_row(number, cells | {"label": cells["label"].strip("\"'")})
        elif started or line.rsplit(None, 1)[-1].lower() in ("y", "n"):
            yield Rejection(number, "it names no picture; write `PATH y` or `PATH n`")


def parse_row(line: int, cells: dict[str, str]) -> LabelRow | Rejection:
    """One row from its cells by column name."""

    def text(name: str) -> str:
        return from_text(cells.get(name, ""))

    def number(name: str) -> int:
        if not (match := re.fullmatch(r"([+-]?\d{1,9})(?:[.,]00?)?", text(name))):
            raise UserError(f"{name} '{text(name)}' is not a whole number")
        return int(match[1])

    def flag(name: str) -> bool:
        if text(name).lower() not in _TRUTHS:
            raise UserError(f"{name} '{text(name)}' is not true or false")
        return _TRUTHS[text(name).lower()]

    try:
        if not text("file"):
            raise UserError("it names no file")
        if text("label").lower() not in _ANSWERS:
            raise UserError(f"label '{text('label')}' is not y (phantom), n (rain) or unsure")
        row = LabelRow(
            line,
            text("file"),
            _ANSWERS[text("label").lower()],
            pixel=(number("row"), number("col")) if text("row") or text("col") else None,
            size=number("size") if text("size") else None,
            target=text("target") or None,
            series=text("series") or None,
            annotator=text("annotator") or None,
            derived=flag("derived"),
            in_run=flag("in_run"),
            sampled=flag("sampled"),
        )
    except UserError as fault:
        return Rejection(line, str(fault))
    if text("given_at"):
        with suppress(UserError):  # A spreadsheet may have respelt it; the answer still holds.
            return replace(row, given_at=parse_time(text("given_at")).timestamp())
    return row
