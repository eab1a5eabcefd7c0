"""Why a file of gridded numbers cannot be used.

Each message is a clause about the file, such as "it has no time". The caller names the file.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from db.support.errors import DamagedFile, UserError

# The largest composite that we know of, MRMS at half a kilometre, has 98 million cells.
MOST_CELLS = 100_000_000
MOST_TIMES = 10_000_000


class UnusableGrid(UserError):
    """The file may be whole, but it holds no observed rain or leaves something unsaid."""


class DamagedGrid(UnusableGrid, DamagedFile):
    """The file is cut short, or is not what its first bytes claim."""


class ForecastGrid(UnusableGrid):
    """The file holds a forecast, which must never be taken for an observation."""

    def __init__(self, cause: str = "it is a forecast, not an observation") -> None:
        super().__init__(cause)


def check_size(rows: int, cols: int) -> None:
    """Refuse a grid from its header alone, before any memory is taken for it."""
    if rows * cols > MOST_CELLS:
        raise UnusableGrid(
            f"its header claims {rows:,} x {cols:,} cells, and the limit is {MOST_CELLS:,} a frame"
        )
    if min(rows, cols) < 2:
        raise UnusableGrid(f"it has {rows} x {cols} cells, which is no map")


@contextmanager
def reading(format_name: str) -> Iterator[None]:
    """Turns whatever a library raises for a broken file into a DamagedGrid."""
    try:
        yield
    except (UserError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # The libraries share no type of error, and document none.
        if "truncated" in str(error) or isinstance(error, EOFError):
            raise DamagedGrid(f"it is truncated: its {format_name} data end early") from error
        detail = str(error).partition("\n")[0][:200] or type(error).__name__
        raise DamagedGrid(
            f"it is truncated or damaged: its {format_name} data cannot be read ({detail})"
        ) from error
