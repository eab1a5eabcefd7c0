"""Training on a workspace's labels, and deciding whether the new model takes over."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from time import monotonic

import numpy as np

from db.store.state import current_model_id
from db.support.errors import UserError
from db.support.files import SCRATCH_PREFIX, whole
from db.support.progress import note
from db.workspace import Workspace
from phantomnet.data.cropper import Cropper, Judge
from phantomnet.data.crops import Bools, ExaminationBox
from phantomnet.data.folds import NEVER_HELD_OUT
from phantomnet.data.points import Points, Selection, labelled_points
from phantomnet.learning import learn
from phantomnet.model.classifier import Model
from phantomnet.model.design import DEFAULT_NODES, Design
from phantomnet.model.files import save_model
from phantomnet.model.versions import open_model, register, set_current, stored_file
from phantomnet.scores import Scores, tally

MIN_LABELS_PER_CLASS = 10
MAX_LABELS = 120_000
MAX_COMPARED = 20_000


@dataclass(frozen=True)
class Comparison:
    """The new model and the one that was current, on labels that neither learnt from."""

    model_id: int
    new: Scores
    old: Scores

    @property
    def worse(self) -> bool:
        return self.new.cost > self.old.cost


@dataclass(frozen=True)
class Training:
    """`held_out` scores each label by networks that never saw its day; None with too few days."""

    model_id: int
    arch: str
    path: Path
    current: bool
    phantom_labels: int
    rain_labels: int
    left_out: dict[str, int]
    epochs: int
    best_epoch: int
    calibrated: bool
    threshold: float
    held_out: Scores | None
    comparison: Comparison | None
    device: str
    seconds: float


def train(
    workspace: Workspace,
    *,
    arch: str | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    series: Sequence[str] = (),
    exclude: Sequence[str] = (),
    start: datetime | None = None,
    end: datetime | None = None,
    epochs: int | None = None,
    dense_layer_nodes: int = DEFAULT_NODES,
    examination_box: ExaminationBox | str | None = None,
    make_current: bool = False,
) -> Training:
    """Train a model on the workspace's labels and keep it there, with a copy at `out`.

    It becomes current unless it scores worse than the current one on labels that neither learnt
    from; `make_current` overrules that. `series` and `exclude` hold sites, products or series.
    `epochs` is an upper limit.
    """
    started = monotonic()
    if epochs is not None and epochs < 1:
        raise UserError(f"--epochs must be at least 1, not {epochs}.")
    if not 0 <= seed < 2**31:
        raise UserError(f"--seed must be 0 to {2**31 - 1}, not {seed}.")
    copy = _checked_output(Path(out).expanduser()) if out else None
    cropper = Cropper(workspace, Design.choose(arch, dense_layer_nodes, examination_box))
    with workspace.read() as connection:
        selection = Selection(series, exclude, start, end)
        points = labelled_points(connection, workspace.settings, selection)
    points, left_out = _usable(cropper, points)
    _require_enough(points, left_out)
    reason = f"past the limit of {MAX_LABELS:,} labels"
    points = points.keep(most_useful(points, MAX_LABELS, seed=seed), reason, left_out)

    model, probability = learn(cropper, points, seed=seed, epochs=epochs)
    tested, held_out = ~np.isnan(probability), None
    if tested.any():
        called = probability[tested] >= model.threshold
        held_out = Scores.of(tally(points.phantom[tested], called))
    comparison = _compare_with_current(workspace, model)

    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=workspace.root) as scratch:
        file = Path(scratch, "model.keras")
        save_model(model, file)
        model_id = register(workspace, model, file, asdict(held_out) if held_out else None)
        if current := make_current or not (comparison and comparison.worse):
            set_current(workspace, model_id)
        path = copy or stored_file(workspace, file)
        if copy:
            with whole(copy) as draft:
                shutil.copyfile(file, draft)

    from phantomnet.model.networks import DEVICE

    card = model.card
    return Training(
        model_id=model_id,
        arch=card.design.arch,
        path=path,
        current=current,
        phantom_labels=card.phantom_labels,
        rain_labels=card.rain_labels,
        left_out=left_out,
        epochs=len(card.history),
        best_epoch=card.best_epoch,
        calibrated=card.calibrated,
        threshold=model.threshold,
        held_out=held_out,
        comparison=comparison,
        device=DEVICE,
        seconds=round(monotonic() - started, 1),
    )


def _checked_output(path: Path) -> Path:
    """Find out before training, not after, that the file cannot be written."""
    if path.is_dir() or path.suffix.lower() in (".db", ".toml"):
        raise UserError(f"--out {path} cannot hold a model. Name a file such as phantom.keras.")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    return path


def _usable(cropper: Cropper, points: Points) -> tuple[Points, dict[str, int]]:
    """The points that one model can learn from, and how many others there are, by reason."""
    used = [cropper.series[series_id] for series_id in np.unique(points.series_id).tolist()]
    box = cropper.design.box
    for series in used:
        if box and (box.bottom >= series.picture.height or box.right >= series.picture.width):
            raise UserError(
                f"The examination box ({box}) does not lie in the picture of {series.name}, "
                f"which has {series.picture.width} columns and {series.picture.height} rows."
            )
    if len({(series.picture.km_per_pixel, series.top_level) for series in used}) > 1:
        raise UserError(
            "The labels are on series of different pixel sizes or scales "
            f"({', '.join(series.name for series in used)}), and a model serves only one. "
            "Choose with --series or --exclude."
        )
    left_out: dict[str, int] = {}
    points = points.keep(cropper.in_box(points), "outside the examination box", left_out)
    points = points.keep(cropper.visible(points), "hidden by the mask", left_out)
    return points, left_out


def most_useful(points: Points, limit: int, *, seed: int) -> Bools:
    """At most `limit` points: the classes in turn, each with people's answers first."""
    turn, rng = np.zeros(len(points), int), np.random.default_rng(seed)
    for side in (points.phantom, ~points.phantom):
        members = rng.permutation(np.flatnonzero(side))
        turn[members[np.argsort(~points.by_people[members], kind="stable")]] = range(len(members))
    chosen = np.zeros(len(points), bool)
    chosen[np.argsort(turn, kind="stable")[:limit]] = True
    return chosen


def _require_enough(points: Points, left_out: dict[str, int]) -> None:
    counts = {"phantom": int(points.phantom.sum()), "rain": int((~points.phantom).sum())}
    lacking = [
        f"{MIN_LABELS_PER_CLASS - count} more {name}"
        for name, count in counts.items()
        if count < MIN_LABELS_PER_CLASS
    ]
    if lacking:
        others = "".join(f" {count:,} others are {reason}." for reason, count in left_out.items())
        raise UserError(
            f"Training needs {' and '.join(lacking)} labels: there are {counts['phantom']:,} "
            f"phantom and {counts['rain']:,} rain, and it takes {MIN_LABELS_PER_CLASS} of each."
            f"{others} Labels on filtered products, such as DPQPE, do not count. Add some with "
            "`curate serve`, `curate labels import` or `curate autolabel`."
        )


def _compare_with_current(workspace: Workspace, model: Model) -> Comparison | None:
    with workspace.read() as connection:
        old_id = current_model_id(connection)
        if old_id is None:
            return None
        points = labelled_points(connection, workspace.settings)
    try:
        old_model, _ = open_model(workspace, old_id)
    except UserError as error:
        note(f"No comparison with the current model: {error}")
        return None

    judges = Judge(workspace, model), Judge(workspace, old_model)
    for judge in judges:
        points = points[judge.fits(points) & (judge.folds(points) != NEVER_HELD_OUT)]
        points = points[judge.visible(points)]
    if not len(points):
        return None
    points = points[:: -(-len(points) // MAX_COMPARED)]
    new, old = (
        Scores.of(tally(points.phantom, judge.blind_probability(points) >= judge.model.threshold))
        for judge in judges
    )
    return Comparison(old_id, new, old)
