"""Reading a TOML file into a checked model."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from db.support.errors import UserError

MAX_TOML_BYTES = 1 << 20
MAX_DEPTH = 16

_KEY_PART = r"""\.[ \t]*(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_DEPTH}}}")


class Section(BaseModel):
    """A table of a TOML file. An unknown key is an error, so that a typo is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Model = TypeVar("Model", bound=Section)


def read_toml(path: Path, model: type[Model]) -> Model:
    """A file that a person has edited, checked against `model`."""
    return checked(read_table(path), model, name=str(path))


def read_table(path: Path) -> dict[str, Any]:
    """A file that a person has edited, as plain values."""
    with path.open("rb") as file:
        data = file.read(MAX_TOML_BYTES + 1)
    if len(data) > MAX_TOML_BYTES:
        raise UserError(f"{path} is over 1 MB, too large to be settings or a profile.")
    try:
        text = data.decode("utf-8-sig")
        # The parser's memory grows with the square of the number of dots in a key.
        if _LONG_KEY.search(text):
            raise RecursionError
        table = tomllib.loads(text)
        _check_limits(table, MAX_DEPTH)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise UserError(f"{path} nests keys or lists over {MAX_DEPTH} deep.") from None
    except ValueError:
        raise UserError(f"{path} has a whole number of over 18 digits.") from None
    return table


def checked(table: dict[str, Any], model: type[Model], *, name: str) -> Model:
    """`table` as a `model`. `name` says in an error what needs the correction."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise UserError(f"{name} needs a correction: {_describe(error)}.") from None


def _check_limits(value: Any, depth: int) -> None:
    """Raise RecursionError if the value nests too deeply, and ValueError for a huge integer."""
    if depth < 0:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > 63:
        raise ValueError
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_limits(item, depth - 1)


def _describe(error: ValidationError) -> str:
    """The first few faults, each with its key."""
    wording = {"extra_forbidden": "is not a known key", "missing": "is missing"}
    faults = []
    for fault in error.errors()[:5]:
        key = ".".join(map(str, fault["loc"]))
        cause = wording.get(fault["type"]) or f"({fault['msg'].removeprefix('Value error, ')})"
        faults.append(f"`{key}` {cause}" if key else cause[1:-1])
    return "; ".join(faults)
