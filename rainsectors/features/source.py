"""The series that a dataset is built from, and how their frames are to be read."""

from collections.abc import Sequence
from dataclasses import dataclass

from db.radar.series import Series
from db.store.masks import Mask, current_mask
from db.store.series import find_series
from db.support.errors import listed
from db.workspace import Workspace


@dataclass(frozen=True)
class FrameSource:
    """With `clean`, phantom rain is taken out of each frame before the `mask` is applied."""

    series: Series
    mask: Mask
    clean: bool


def find_sources(
    workspace: Workspace, series: str | Sequence[str] | None, *, clean: bool
) -> list[FrameSource]:
    """One for each series named, in the order of their names; with no name, the only series."""
    with workspace.read() as connection:
        names: list[str] = listed(series)
        found = [find_series(connection, one, settings=workspace.settings) for one in names or [""]]
    distinct = sorted({one.name: one for one in found}.items())
    return [FrameSource(one, current_mask(workspace, one), clean) for _, one in distinct]
