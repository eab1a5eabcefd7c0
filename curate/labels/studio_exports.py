"""Reading Label Studio's annotations: its JSON, JSON-MIN and CSV exports, and its tasks."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

from curate.labels.parsing import MAX_LABEL_FILE_BYTES, LabelRow, parse_row, standard_columns
from db.store.labels.history import STUDIO_USER
from db.support.errors import UserError
from db.support.spreadsheets import time_spans
from db.support.tables import HEADER_WITHIN_LINES, Header, Rejection, find_header

Rows = list[LabelRow | Rejection]
# One annotation with its task's data, as a row of JSON-MIN has them.
Record = Mapping[str, Any]

_TAKEN_AS_THEY_ARE = ("row", "col", "size", "target", "series", "sampled")
_JSON = re.compile(r"\s*(\[\s*[{\]]|\{)")
_NOT_AN_EXPORT = "Export from Label Studio as JSON, JSON-MIN or CSV."


def is_export(head: Sequence[str]) -> bool:
    """Whether a file that starts with these lines is Label Studio's."""
    return bool(_JSON.match("".join(head)) or _csv_header(head))


def parse_export(lines: Iterable[str]) -> Rows:
    """The answers in an export, oldest first.

    Skips and tasks with no annotation give no row. In JSON, `line` counts tasks.
    """
    lines = iter(lines)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    if not _JSON.match("".join(head)) and (found := _csv_header(head)):
        return _rows(_csv_records(chain(head[found.line :], lines), *found))
    return _rows(_json_records("".join(chain(head, lines))))


def _csv_header(head: Sequence[str]) -> Header | None:
    return find_header(head, {"annotation_id", "annotator"}.issubset)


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
    lines: Iterable[str], header_line: int, header: list[str], separator: str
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
    answered = [one for one in cells if _answer(one[1]) or one[1].get("annotation_id")]
    return [_row(*one) for one in sorted(answered, key=lambda one: _age(one[1]))]


def _age(cells: Mapping[str, str]) -> tuple[float, int, str]:
    """A key to sort by. If a spreadsheet has respelt the times, annotation numbers decide."""
    spans, number = time_spans(cells.get("updated_at", "")), cells.get("annotation_id", "")
    year_first = cells.get("updated_at", "")[:4].isdecimal()
    return spans[0][0] if spans and year_first else 0, len(number), number


def _answer(cells: Mapping[str, str]) -> str:
    return cells.get("label") or cells.get("choice", "")


def _row(number: int, cells: Mapping[str, str]) -> LabelRow | Rejection:
    """One annotation as a row. Exports give only a user's number, so that is their name."""
    user = cells.get("annotator", "").removesuffix(".0")
    cells = dict(
        zip(standard_columns([name.lower() for name in cells]), cells.values(), strict=True)
    )
    own_task = re.match(r"(?P<series>\S+/\S+) (?P<time>\d{4}-\S+Z) ", cells.get("key", ""))
    return parse_row(
        number,
        {
            **{name: cells.get(name, "") for name in _TAKEN_AS_THEY_ARE},
            **(own_task.groupdict() if own_task else {}),
            "file": cells.get("file") or _picture(cells.get("image", "")),
            "label": _answer(cells),
            "annotator": f"{STUDIO_USER}{user}" if user.isdecimal() else user,
            "given_at": cells.get("updated_at", ""),
        },
    )


def _picture(image: str) -> str:
    """The file's path in the address of a task's picture: a local file, an upload or a URL."""
    if image.startswith("data:"):
        return ""
    if local := re.search(r"/data/local-files/\?d=([^&]*)", image):
        return unquote(local[1])
    path = unquote(re.sub(r"^\w+://[^/]*|[?#].*", "", image))
    return re.sub(r"^.*/data/upload/\d+/[0-9a-f]{8}-", "", path)
