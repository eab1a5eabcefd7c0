"""Reading a TOML file into a checked model."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from db.support.errors import UserError

MAX_TOML_BYTES = 1 << 20


class Section(BaseModel):
    """A table of a TOML file. An unknown key is an error, so that a typo is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Model = TypeVar("Model", bound=Section)


def read_toml(path: Path, model: type[Model]) -> Model:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise UserError(f"{path} is over 1 MB, too large to be settings or a profile.")
    try:
        return model.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise UserError(f"{path} needs a correction: {describe(error)}.") from None


def describe(error: ValidationError) -> str:
    """The first few faults, each with its key."""
    wording = {"extra_forbidden": "is not a known key", "missing": "is missing"}
    faults = []
    for fault in error.errors()[:5]:
        key = ".".join(map(str, fault["loc"]))
        cause = wording.get(fault["type"]) or f"({fault['msg'].removeprefix('Value error, ')})"
        faults.append(f"`{key}` {cause}" if key else cause[1:-1])
    return "; ".join(faults)
