"""Reading a label file: a CSV table, or plain `PATH y` lines."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, tee, zip_longest
from typing import NamedTuple

from curate.labels.cells import RowId
from db.store.labels import Answer
from db.support.errors import UserError
from db.support.spreadsheets import from_text

MAX_LABEL_FILE_BYTES = 256 << 20
HEADER_WITHIN_LINES = 50
MOST_LINES_IN_A_ROW = 200

_ANSWERS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "phantom"), "y"),
    **dict.fromkeys(("n", "no", "rain"), "n"),
    **dict.fromkeys(("u", "unsure", "?"), "unsure"),
}
_COLUMNS = {
    **dict.fromkeys(("path", "filename", "file_name"), "file"),
    "answer": "label",
}
# Pictures count x to the right and y downwards, from the top-left corner.
_AXES = {
    **dict.fromkeys(("y", "py", "pixel_y", "y_pixel", "y_px", "pixel_row"), "row"),
    **dict.fromkeys(
        ("x", "px", "pixel_x", "x_pixel", "x_px", "pixel_col", "pixel_column", "column"), "col"
    ),
}
# Words in a column's name that suggest a position. If we ignored such a column, its labels would
# all land on the target.
_POSITION = re.compile(
    r"[xyijrc]\d?|[xy]{2}|[cp]?[xy](min|max|pos|coord|pix)?|(pix(el)?|pos|coords?)[xy]?|rows?|cols?"
    r"|columns?|lat|latitude|lon|long|lng|longitude|latlon|easting|northing|azimuth|bearing|left"
    r"|top|pixels|position|coordinates?|location|place|point|b?box|geometry|wkt"
)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_PLAIN = re.compile(
    r"""["']?(?P<file>.*\.(?:gif|png|webp))["']?"""
    r"""(?:[\s,;|"']+(?P<row>-?\d+)[\s,;|"']+(?P<col>-?\d+))?"""
    r"""(?:[\s,;|:"']+(?P<label>.*))?""",
    re.IGNORECASE,
)


@dataclass(slots=True)
class LabelRow:
    """One answer as a file gives it. What the file leaves out is None or empty.

    `time` and `given_at` are as the file spells them. An export adds the row's `id`, `exported_as`
    (the label that it wrote) and, for an answer that was `reviewed`, the `first_label` before it.
    `region` is None if the file has no such column.
    """

    line: int
    file: str
    answer: Answer
    pixel: tuple[int, int] | None
    size: int | None
    region: str | None
    target: str
    series: str
    time: str
    annotator: str
    derived: bool
    given_at: str
    in_run: bool
    sampled: bool
    reviewed: bool
    first_label: Answer | None
    exported_as: Answer | None
    id: RowId | None


@dataclass(frozen=True)
class Rejection:
    line: int
    cause: str


class Header(NamedTuple):
    line: int
    columns: list[str]
    separator: str


def find_header(head: Sequence[str], *wanted: set[str]) -> Header | None:
    """The first of these lines that has a column out of each set of `wanted` names."""
    for number, line in enumerate(head, 1):
        for separator in ",;\t| ":
            columns = _column_names(line, separator)
            if all(names & set(columns) for names in wanted):
                return Header(number, columns, separator)
    return None


def parse_labels(lines: Iterable[str]) -> Iterator[LabelRow | Rejection]:
    """Each row of a label file, or why it is bad. Titles, comments and empty rows are skipped."""
    lines = iter(lines)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if header := find_header(head, {"file"}, {"label", "row", "x"}):
        return _table(chain(head[header.line :], lines), *header)
    return _plain_lines(chain(head, lines))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True))


def _column_names(line: str, separator: str) -> list[str]:
    try:
        cells = _cells(line, separator)
    except csv.Error:
        return []
    names = [re.sub(r"[\s()-]+", "_", cell.strip(" \t\xa0#')").lower()) for cell in cells]
    return [_COLUMNS.get(name, name) for name in names]


def standard_columns(names: Sequence[str]) -> list[str]:
    """The names, with `x`, `y` and the like as `col` and `row`. Other positions are refused."""
    if {"row", "col"} <= set(names):
        return list(names)
    names = [_AXES.get(name, name) for name in names]
    unclear = [one for one in names if any(map(_POSITION.fullmatch, one.split("_")))]
    if unclear and not {"row", "col", "target", "region"} & set(names):
        raise UserError(
            f"These columns may give a place: {', '.join(unclear)}. Give places as row and col, in "
            "pixels from the picture's top-left corner, or remove the columns if every label is "
            "for a target."
        )
    return names


def _checked_columns(header: list[str], line: int) -> list[str]:
    """The standard names of the columns. A header that lacks or doubles one is refused."""
    columns = standard_columns(header)
    if "label" not in columns or ("row" in columns) != ("col" in columns):
        raise UserError(
            f"Line {line} names the columns {', '.join(header)}. "
            "A label file needs file and label, and row and col together."
        )
    for name in ("file", "row", "col", "label", "annotator"):
        if columns.count(name) > 1:
            raise UserError(f"Line {line} has two columns that give the {name}. Remove one.")
    return columns


def _table(
    lines: Iterator[str], header_line: int, header: list[str], separator: str
) -> Iterator[LabelRow | Rejection]:
    columns = _checked_columns(header, header_line)
    rest: Iterator[tuple[int, str]] = enumerate(lines, header_line + 1)
    while found := next(rest, None):
        number, line = found
        try:
            cells = _cells(line, separator)
        except csv.Error as error:
            yield Rejection(number, f"it is not a CSV row ({error})")
            continue
        if line.count('"') % 2:
            rest, ahead = tee(rest)
            following = (text for _, text in islice(ahead, MOST_LINES_IN_A_ROW))
            if whole := _row_of_many_lines(chain([line], following), separator, columns):
                cells, count = whole
                list(islice(rest, count - 1))
            del ahead, following  # An unused copy from `tee` would keep every later line.
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(columns) :]):
            yield Rejection(number, f"it has {len(cells)} cells under {len(columns)} columns")
            continue
        row = parse_row(number, dict(zip_longest(columns, cells, fillvalue="")))
        if isinstance(row, LabelRow) or _column_names(line, separator) != header:
            yield row


def _row_of_many_lines(
    lines: Iterator[str], separator: str, columns: Sequence[str]
) -> tuple[list[str], int] | None:
    """The cells and the number of lines of a row with a quoted line break.

    None if the quote is a stray one, which would otherwise swallow the good rows after it.
    """
    lines, seen = tee(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    split = (line.replace('"', "").strip().split(separator) for line in seen)
    alone = (parse_row(0, dict(zip(columns, one, strict=False))) for one in split)
    rows = sum(isinstance(row, LabelRow) for row in islice(alone, reader.line_num))
    return None if rows > 1 else (cells, reader.line_num)


def _plain_lines(lines: Iterable[str]) -> Iterator[LabelRow | Rejection]:
    started, title = False, ""
    for number, line in enumerate(lines, 1):
        line = line.strip().strip(",;| \t").strip()
        if not line or line.startswith("#"):
            continue
        if match := _PLAIN.fullmatch(line[:5000]):
            if match["row"] and not started:
                _require_row_first(title)
            started = True
            cells = match.groupdict("")
            yield parse_row(number, cells | {"label": cells["label"].strip("\"'")})
        elif started or line.rsplit(None, 1)[-1].lower() in ("y", "n"):
            yield Rejection(number, "it names no picture; write `PATH y` or `PATH n`")
        else:
            title = line


def _require_row_first(title: str) -> None:
    """Refuse a header that we do not know if it puts other positions first than row and column."""
    names = re.split(r"\W+", title.lower())
    places = [_AXES.get(name, name) for name in names if _POSITION.fullmatch(name) or name in _AXES]
    if len(places) > 1 and places != ["row", "col"]:
        raise UserError(
            f"The header '{title[:200]}' is not understood. "
            "Call the columns file and label, and row and col (or y and x)."
        )


def parse_row(line: int, cells: Mapping[str, str]) -> LabelRow | Rejection:
    """One row from its cells by column name. Rows share equal values, which keeps them small."""
    get = cells.get
    try:
        if not get("file"):
            raise UserError("it names no file")
        if not (answer := _answer(get("label", ""))):
            raise UserError(f"label '{get('label', '')}' is not y (phantom), n (rain) or unsure")
        return LabelRow(
            line,
            _text(cells["file"]),
            answer,
            pixel=_pixel(get("row", ""), get("col", "")),
            size=_number("size", cells["size"]) if get("size") else None,
            region=get("region"),
            target=_text(get("target", "")),
            series=_text(get("series", "")),
            time=_text(get("time", "")),
            annotator=_text(get("annotator", "")),
            derived=_flag("derived", get("derived", "")),
            given_at=_text(get("given_at", "")),
            in_run=_flag("in_run", get("in_run", "")),
            sampled=_flag("sampled", get("sampled", "")),
            reviewed=_flag("reviewed", get("reviewed", "")),
            first_label=_answer(get("first_label", "")),
            exported_as=_answer(get("exported_as", "")),
            id=RowId.parse(get("id", "")),
        )
    except UserError as fault:
        return Rejection(line, str(fault))


@lru_cache(4096)
def _text(cell: str) -> str:
    return sys.intern(from_text(cell))


@lru_cache(64)
def _answer(cell: str) -> Answer | None:
    return _ANSWERS.get(cell.lower())


@lru_cache(64)
def _flag(name: str, cell: str) -> bool:
    if cell.lower() not in _TRUTHS:
        raise UserError(f"{name} '{cell}' is not true or false")
    return _TRUTHS[cell.lower()]


def _pixel(row: str, col: str) -> tuple[int, int] | None:
    return (_number("row", row), _number("col", col)) if row or col else None


@lru_cache(8192)
def _number(name: str, cell: str) -> int:
    if not (match := re.fullmatch(r"([+-]?\d{1,9})(?:[.,]00?)?", from_text(cell))):
        raise UserError(f"{name} '{cell}' is not a whole number of pixels")
    return int(match[1])
