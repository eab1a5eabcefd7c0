"""Reading Label Studio's annotations: its JSON, JSON-MIN and CSV exports, and its tasks."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from curate.labels.files import (
    HEADER_WITHIN_LINES,
    MAX_LABEL_FILE_BYTES,
    LabelRow,
    Rejection,
    parse_row,
)
from db.support.errors import UserError
from db.support.times import parse_time, to_seconds

Rows = list[LabelRow | Rejection]
# One annotation with its task's data, as a row of JSON-MIN has them.
Record = Mapping[str, Any]

_TAKEN_AS_THEY_ARE = ("row", "col", "size", "target", "series", "sampled")
_NOT_AN_EXPORT = "Export from Label Studio as JSON, JSON-MIN or CSV."


def parse_export(text: str) -> Rows | None:
    """The answers in an export, oldest first; None if the text is no export.

    Skips and tasks with no annotation give no row. In JSON, `line` counts tasks.
    """
    if re.match(r"\s*(\[\s*[{\]]|\{)", text):
        return _rows(_json_records(text))
    lines = io.StringIO(text).readlines()
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for separator in ",;\t":
            cells = (cell.strip().strip("\"'").lower() for cell in line.split(separator))
            header = [re.sub(r"[\s-]+", "_", cell) for cell in cells]
            if {"annotation_id", "annotator"} <= set(header):
                return _rows(_csv_records(lines[number + 1 :], number + 1, header, separator))
    return None


def task_rows(number: int, data: Record, annotations: Iterable[Record]) -> Rows:
    """The answers of one task, oldest first."""
    return _rows((number, record) for record in _flattened(data, annotations))


def _json_records(text: str) -> Iterator[tuple[int, Record]]:
    try:
        tasks = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The file is not whole JSON ({error}). {_NOT_AN_EXPORT}") from None
    for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        try:
            full = "annotations" in task and "data" in task
            records = list(_flattened(task["data"], task["annotations"])) if full else [{**task}]
        except (TypeError, KeyError, AttributeError):
            raise UserError(f"Entry {number} is no Label Studio task. {_NOT_AN_EXPORT}") from None
        yield from ((number, record) for record in records)


def _csv_records(
    lines: list[str], header_line: int, header: list[str], separator: str
) -> Iterator[tuple[int, Record]]:
    csv.field_size_limit(MAX_LABEL_FILE_BYTES)  # A task may hold its picture in a cell.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            record = dict(zip(header, cells, strict=False))
            if record.get("annotator", "").strip().lower() != "annotator":
                yield header_line + reader.line_num, record
    except csv.Error as error:
        raise UserError(f"Line {header_line + reader.line_num} is not CSV ({error}).") from None


def _flattened(data: Record, annotations: Iterable[Record]) -> Iterator[Record]:
    for annotation in annotations:
        choices = [
            choice
            for result in annotation.get("result") or ()
            for choice in result.get("value", {}).get("choices", ())
        ]
        user = annotation.get("completed_by")
        if not annotation.get("was_cancelled"):
            yield {
                **data,
                "label": " ".join(choices),
                "annotator": user.get("id") if isinstance(user, dict) else user,
                "annotation_id": annotation.get("id"),
                "updated_at": annotation.get("updated_at"),
            }


def _rows(records: Iterable[tuple[int, Record]]) -> Rows:
    cells = (
        (number, {name: str(value).strip() for name, value in record.items() if value is not None})
        for number, record in records
    )
    rows = [_row(*one) for one in cells if _answer(one[1]) or one[1].get("annotation_id")]
    # Where a spreadsheet has respelt the times, annotation numbers still give the order.
    rows.sort(key=lambda one: (getattr(one[1], "given_at", None) or 0, len(one[0]), one[0]))
    return [row for _, row in rows]


def _answer(cells: Mapping[str, str]) -> str:
    return cells.get("label") or cells.get("choice", "")


def _row(number: int, cells: Mapping[str, str]) -> tuple[str, LabelRow | Rejection]:
    """Users are named by number, which is all that exports give, so a pull names them alike."""
    user = cells.get("annotator", "").removesuffix(".0")
    row = parse_row(
        number,
        {
            **{name: cells.get(name, "") for name in _TAKEN_AS_THEY_ARE},
            "file": cells.get("file") or _picture(cells.get("image", "")),
            "label": _answer(cells),
            "annotator": f"studio-{user}" if user.isdecimal() else user,
        },
    )
    if isinstance(row, LabelRow):
        with suppress(UserError):
            row = replace(row, given_at=parse_time(cells.get("updated_at", "")).timestamp())
        if own_task := re.match(r"(\S+/\S+) (\d{4}-\S+Z) ", cells.get("key", "")):
            with suppress(UserError):
                row = replace(row, series=own_task[1], time=to_seconds(parse_time(own_task[2])))
    return cells.get("annotation_id", ""), row


def _picture(image: str) -> str:
    """The path in the address of a picture that Label Studio serves, or was given by address."""
    if image.startswith("data:"):
        return ""
    if local := re.search(r"/data/local-files/\?d=([^&]*)", image):
        return unquote(local[1])
    path = unquote(re.sub(r"^\w+://[^/]*|[?#].*", "", image))
    return re.sub(r"^.*/data/upload/\d+/[0-9a-f]{8}-", "", path)
