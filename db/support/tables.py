"""Reading a CSV table as people save it: any separator, a title above the header, empty rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, tee
from typing import NamedTuple

HEADER_WITHIN_LINES = 50
MOST_LINES_IN_A_ROW = 200


@dataclass(frozen=True)
class Rejection:
    line: int
    cause: str


class Header(NamedTuple):
    line: int
    columns: list[str]
    separator: str


@lru_cache(1024)
def column_name(cell: str) -> str:
    """In lower case, with `_` between words: `Rain (mm)` gives `rain_mm`."""
    return re.sub(r"[\s()-]+", "_", cell.strip(" \t\xa0#')").lower())


def find_header(head: Sequence[str], fits: Callable[[list[str]], object]) -> Header | None:
    """The first of these lines whose column names `fits` accepts, with any separator."""
    for number, line in enumerate(head, 1):
        for separator in ",;\t| ":
            columns = _column_names(line, separator)
            if fits(columns):
                return Header(number, columns, separator)
    return None


def table_rows(
    lines: Iterator[str], header: Header, is_row: Callable[[list[str]], bool]
) -> Iterator[tuple[int, list[str]] | Rejection]:
    """The line number and cells of each row in the `lines` after the header, or why it is bad.

    A row has one cell for each column. Empty rows, comments and repeats of the header are skipped.
    `is_row` says whether some cells make a good row, which exposes a stray quote.
    """
    width, separator = len(header.columns), header.separator
    rest: Iterator[tuple[int, str]] = enumerate(lines, header.line + 1)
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
            if whole := _row_of_many_lines(chain([line], following), separator, is_row):
                cells, count = whole
                list(islice(rest, count - 1))
            del ahead, following  # An unused copy from `tee` would keep every later line.
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[width:]):
            yield Rejection(number, f"it has {len(cells)} cells under {width} columns")
        elif not all(map(_is_heading, cells, header.columns)):
            yield number, cells[:width] + [""] * (width - len(cells))


def _is_heading(cell: str, name: str) -> bool:
    return column_name(cell) == name


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True))


def _column_names(line: str, separator: str) -> list[str]:
    try:
        return list(map(column_name, _cells(line, separator)))
    except csv.Error:
        return []


def _row_of_many_lines(
    lines: Iterator[str], separator: str, is_row: Callable[[list[str]], bool]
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
    alone = (line.replace('"', "").strip().split(separator) for line in seen)
    rows = sum(map(is_row, islice(alone, reader.line_num)))
    return None if rows > 1 else (cells, reader.line_num)
