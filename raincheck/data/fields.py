"""The table of HRRR fields, and the `.idx` inventories in which they are looked up."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from db.support.errors import UserError
from db.support.grids.grib import INSTANT, open_grib, spans
from db.support.toml import read_table
from raincheck.errors import DamagedFile

BUILT_IN = Path(__file__).with_name("fields.toml")
FieldChoice = str | Path | Sequence[str] | None
#: A field is the value at one instant or a statistic of the last hour. Of the kinds that a file
#: has, the first in this order is used.
STATISTICS = ("max", "min", "ave", "acc")
Fill = Literal["mean", "lowest", "highest"]


@dataclass(frozen=True)
class Entry:
    """One line of an inventory. `end` is None for the last, which runs to the end of the file."""

    start: int
    end: int | None
    run: str
    variable: str
    level: str
    period: str

    @property
    def kind(self) -> str | None:
        """INSTANT, one of STATISTICS if it is taken over an hour, or else None."""
        if re.fullmatch(r"anl|\d+ (hour|day) fcst", self.period):
            return INSTANT
        span = re.fullmatch(r"(\d+)-(\d+) hour (\w+) fcst", self.period)
        return span[3] if span and int(span[2]) - int(span[1]) == 1 else None

    def is_hour_of_rain(self, ending: int) -> bool:
        """Whether this is the forecast rain of the hour that ends `ending` hours into the run."""
        return (self.variable, self.period) == ("APCP", f"{ending - 1}-{ending} hour acc fcst")


class Field(BaseModel):
    """A row of the field table; fields.toml explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    index: str
    code: str
    surface: tuple[int, float]
    units: str = ""
    long_name: str = ""
    forecast_hour: NonNegativeInt = 0
    since: date | None = None
    absent: float | None = None
    fill: Fill = "mean"
    formerly: tuple[str, ...] = ()

    def kind_among(self, kinds: Collection[str | None]) -> str | None:
        """Which of the available kinds to use. If `index` states a kind, only that one will do."""
        stated = [word for word in STATISTICS if word in "".join(self.index.split(":")[2:])]
        return next((kind for kind in stated or (INSTANT, *STATISTICS) if kind in kinds), None)

    def entries_in(self, index: list[Entry]) -> list[Entry]:
        named = [entry for entry in index if self.names(entry)]
        kind = self.kind_among({entry.kind for entry in named})
        return [entry for entry in named if kind and entry.kind == kind]

    def names(self, entry: Entry) -> bool:
        """Whether the entry is of this variable and level, over whatever period."""
        variable, level, *_ = f"{self.index}:".split(":")
        unnamed = re.match(r"var discipline=(\d+) .*parmcat=(\d+) parm=(\d+)", entry.variable)
        found = ".".join(unnamed.groups()) if unnamed else entry.variable
        return found in (variable, self.code, *self.formerly) and entry.level == level

    def has_codes(self, code: str, surface: tuple[int, float]) -> bool:
        return code in (self.code, *self.formerly) and surface == self.surface


def hour_advice(names: Collection[str]) -> str:
    return (
        f"{', '.join(names)} spans a period, and is empty in HRRR's analysis. "
        "Give it `forecast_hour = 1` in the table of fields, and fetch again."
    )


def load_fields(choice: FieldChoice = None) -> tuple[Field, ...]:
    """All 56 built-in fields, those named in `a,b,c`, or those of a TOML file like fields.toml."""
    if isinstance(choice, Path) or (isinstance(choice, str) and choice.lower().endswith(".toml")):
        return _load_table(Path(choice))
    known = {field.name: field for field in _load_table(BUILT_IN)}
    names = [name.lower() for name in split_names(choice)] if choice else list(known)
    if unknown := [name for name in names if name not in known]:
        raise UserError(
            f"No built-in field is called {', '.join(unknown)}. There are: {', '.join(known)}."
        )
    return tuple(known[name] for name in names)


def split_names(choice: FieldChoice) -> list[str]:
    """Each name once, from a list or from `a,b,c`."""
    text = str(choice) if isinstance(choice, str | Path) else ",".join(choice or ())
    names = list(dict.fromkeys(filter(None, map(str.strip, re.split("[,;]", text)))))
    if not names:
        raise UserError(f"{text!r} names no field. Write them as a,b,c.")
    return names


def _load_table(path: Path) -> tuple[Field, ...]:
    fields = []
    for name, row in read_table(path).items():
        try:
            fields.append(Field.model_validate(row | {"name": name} if type(row) is dict else row))
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, (name, *problem["loc"])))
            raise UserError(f"{path}, {where}: {problem['msg']}. See {BUILT_IN}.") from error
    if not fields:
        raise UserError(f"{path} lists no field. See {BUILT_IN} for the form.")
    return tuple(fields)


def parse_index(content: bytes, *, name: str) -> list[Entry]:
    """The entries of an inventory, in file order."""
    rows: list[tuple[Any, ...]] = []
    for line in filter(str.strip, content.decode("utf-8", "replace").splitlines()):
        match = re.match(r"[\d.]+:(\d{1,15}):d=(\d+):([^:]+):([^:]+):([^:]+):", line)
        if not match:
            raise DamagedFile(f"{name} is not a GRIB index: it has the line {line[:60]!r}.")
        rows.append((int(match[1]), *match.groups()[1:]))
    if not rows:
        raise DamagedFile(f"{name} is empty.")
    starts = sorted({row[0] for row in rows})
    ends = dict(zip(starts, [*starts[1:], None], strict=True))
    return [Entry(start, ends[start], *words) for start, *words in sorted(rows)]


def format_index(entries: list[Entry], lengths: list[int]) -> bytes:
    """The inventory of a file that holds just these messages, end to end."""
    starts = accumulate(lengths, initial=0)
    return "".join(
        f"{number}:{start}:d={e.run}:{e.variable}:{e.level}:{e.period}:\n"
        for number, (e, start) in enumerate(zip(entries, starts, strict=False), start=1)
    ).encode()


def whole_index(path: Path) -> list[Entry]:
    """The entries of the `.idx` beside a file, if it lists just that file's messages; else none."""
    try:
        entries = parse_index(Path(f"{path}.idx").read_bytes(), name=path.name)
        with open_grib(path) as file:
            starts = [start for start, _ in spans(file, name=path.name)]
    except (FileNotFoundError, DamagedFile):
        return []
    return entries if starts == [entry.start for entry in entries] else []
