"""Reading a label file: a CSV table, or plain `PATH y` lines."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from curate.labels.cells import RowId
from db.store.labels import Answer
from db.support.errors import UserError
from db.support.spreadsheets import from_text
from db.support.tables import HEADER_WITHIN_LINES, Header, Rejection, find_header, table_rows

MAX_LABEL_FILE_BYTES = 256 << 20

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


def parse_labels(lines: Iterable[str]) -> Iterator[LabelRow | Rejection]:
    """Each row of a label file, or why it is bad. Titles, comments and empty rows are skipped."""
    lines = iter(lines)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if header := find_header(head, _is_header):
        return _table(chain(head[header.line :], lines), header)
    return _plain_lines(chain(head, lines))


def _is_header(names: list[str]) -> bool:
    columns = {_COLUMNS.get(name, name) for name in names}
    return "file" in columns and bool(columns & {"label", "row", "x"})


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


def _table(lines: Iterator[str], header: Header) -> Iterator[LabelRow | Rejection]:
    columns = _checked_columns([_COLUMNS.get(name, name) for name in header.columns], header.line)

    def parsed(line: int, cells: list[str]) -> LabelRow | Rejection:
        return parse_row(line, dict(zip(columns, cells, strict=False)))

    for row in table_rows(lines, header, lambda cells: isinstance(parsed(0, cells), LabelRow)):
        yield row if isinstance(row, Rejection) else parsed(*row)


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
