"""What an import is asked to do, and what it reports, whichever reader does the work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from curate.numeric.options import NumericOptions
from curate.pictures.unknown_colours import UnknownColour
from curate.workspace.registration import Tally
from curate.workspace.remarks import AlwaysLit, Repeat
from db.radar.series import Series
from db.store.files.forgotten import ReturnRule
from db.workspace import Workspace


@dataclass(frozen=True)
class ImportRequest:
    """The arguments of `import_pictures`. Of the `options`, pictures take only site and product."""

    workspace: Workspace
    options: NumericOptions
    profile: str | Path | None
    only_new: bool
    returns: ReturnRule


@dataclass(frozen=True)
class NumericSeries:
    """How the numbers of a series were taken. `held` says in words what its files hold.

    With `period_minutes`, each frame is timed by the end of such a period.
    """

    series: str
    held: str
    period_minutes: int | None
    rows: int
    cols: int
    km_per_pixel: float
    placed: bool

    @classmethod
    def of(cls, series: Series) -> Self:
        assert series.profile.numbers
        picture, held = series.picture, series.profile.numbers.held
        geometry = *picture.shape, picture.km_per_pixel, bool(picture.projection)
        return cls(series.name, held, series.period_minutes, *geometry)

    def __str__(self) -> str:
        cells = f"{self.rows} x {self.cols} cells of {self.km_per_pixel:.3g} km"
        return f"{self.series}: {self.held}, {cells}{'' if self.placed else ', with no place'}"


@dataclass(repr=False)
class ImportReport(Tally):
    """`unplaced` lists the files that were not recorded, each with the cause, and `ignored` counts
    by suffix those that are no radar. `stale` frames keep the grid of an earlier profile, as
    their files are gone. `repeats` are pictures that stand under several times. `unknown_colours`
    move like echo but are in no legend; they and the pixels that are `always_lit` are hidden.

    A file of many frames counts once for each. `numeric` describes each series of numeric radar
    that got frames. Left out of such files were `forecasts` in archives, and frames that are wholly
    `unobserved`. Frames that are `gone` from a file that has changed were forgotten.
    """

    stale: int = 0
    unplaced: list[dict[str, str]] = field(default_factory=list)
    ignored: list[dict[str, str | int]] = field(default_factory=list)
    repeats: list[Repeat] = field(default_factory=list)
    unknown_colours: list[UnknownColour] = field(default_factory=list)
    always_lit: list[AlwaysLit] = field(default_factory=list)
    numeric: list[NumericSeries] = field(default_factory=list)
    forecasts: int = 0
    unobserved: int = 0
    gone: int = 0

    def leave_out(self, path: str, cause: str) -> None:
        self.unplaced.append({"file": path.encode(errors="replace").decode(), "cause": cause})
