"""Training on a workspace's labels, and deciding whether the new model takes over."""

import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from time import monotonic

from db.radar.cleaner import BUILT_IN
from db.store.models import ModelStore
from db.store.verdicts import give_verdicts
from db.support.errors import UserError, argument
from db.support.files import scratch_folder, whole
from db.support.models.files import SUFFIX
from db.support.models.versions import Errors, ModelChoice, model_name
from db.support.progress import note
from db.support.times import When
from db.workspace import Workspace
from phantomnet.data.crops import ExaminationBox
from phantomnet.data.points import Names, Selection
from phantomnet.learning.comparison import Comparison, compare
from phantomnet.learning.plan import Learnt, OnProgress, Plan
from phantomnet.model.classifier import Model
from phantomnet.model.design import DEFAULT_NODES, Design
from phantomnet.model.files import save_model
from phantomnet.model.versions import open_model, register
from phantomnet.scores import Scores


@dataclass(frozen=True)
class Training:
    """`outcome` says in a sentence whether the model took over, and why.

    The labels are those of candidates; the pixels also count regions and twins. `held_out` scores
    answers by members that never saw their day, and is None with too few days. `not_judged` names
    the labelled echo that the model will still leave alone.
    """

    model_id: int
    arch: str
    path: Path
    current: bool
    outcome: str
    phantom_labels: int
    rain_labels: int
    phantom_pixels: int
    rain_pixels: int
    left_out: dict[str, int]
    not_judged: list[str]
    epochs: int
    best_epoch: int
    calibrated: bool
    threshold: float
    held_out: Scores | None = field(repr=False)
    comparison: Comparison | None = field(repr=False)
    device: str
    seconds: float


def train(
    workspace: Workspace,
    *,
    arch: str | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    series: Names = (),
    exclude: Names = (),
    start: When | None = None,
    end: When | None = None,
    start_from: int | str | Path | None = BUILT_IN,
    twins: bool = True,
    epochs: int | None = None,
    dense_layer_nodes: int = DEFAULT_NODES,
    examination_box: ExaminationBox | str | None = None,
    make_current: bool = False,
    quiet: bool = False,
    on_progress: OnProgress | None = None,
) -> Training:
    """Train a model on the workspace's labels and twins, and keep it there, with a copy at `out`.

    It starts from the model `start_from`, or from none if that is None. It becomes current if it
    scores no worse than the current one on answers that neither learnt from; `make_current`
    overrules that. `series` and `exclude` hold sites, products or series. `on_progress` is called
    with the share that is done and a few words. The classic network takes no start and no twins.
    """
    started, progress = monotonic(), on_progress or (lambda share, words: None)
    if epochs is not None and epochs < 1:
        raise UserError(f"{argument('epochs', epochs)} is too few: it takes at least 1.")
    if not 0 <= seed < 2**31:
        raise UserError(f"{argument('seed', seed)} is not 0 to {2**31 - 1}.")
    workspace.require_writable()
    copy = _checked_output(Path(out).expanduser()) if out else None
    design = Design.choose(arch, dense_layer_nodes, examination_box)
    selection = Selection(series or (), exclude or (), start, end)
    first = _starting_model(workspace, start_from)
    plan = Plan(design, selection, seed, epochs, first, twins, quiet, progress)

    with scratch_folder(workspace.root) as scratch:
        learnt: Learnt = resolve_name(str(design.network.learn))(workspace, plan)
        model, file = learnt.model, scratch / f"model{SUFFIX}"
        comparison = _compare_with_current(workspace, learnt, plan)
        save_model(model, file)
        held_out = asdict(learnt.held_out) if learnt.held_out else None
        version = register(workspace, model, file, held_out)
    if copy:
        with whole(copy) as draft:
            shutil.copyfile(version.path, draft)
    current, outcome = ModelStore.phantom(workspace).take_over(
        version.id,
        _errors(comparison) if comparison else None,
        untested="the answers are from too few days to hold any out",
        anyway=make_current,
    )
    if current:
        progress(0.9, "Judging candidates")
        give_verdicts(workspace)
    progress(1.0, "Done")

    from phantomnet.model.networks import DEVICE

    card, material = model.card, learnt.material
    pixels = material.pixels.sum(0).tolist() if material else (0, 0)
    return Training(
        model_id=version.id,
        arch=design.arch,
        path=copy or version.path,
        current=current,
        outcome=outcome,
        phantom_labels=card.phantom_labels,
        rain_labels=card.rain_labels,
        phantom_pixels=pixels[0],
        rain_pixels=pixels[1],
        left_out=learnt.left_out,
        not_judged=_not_judged(learnt),
        epochs=len(card.history),
        best_epoch=card.best_epoch,
        calibrated=card.calibrated,
        threshold=model.threshold,
        held_out=learnt.held_out,
        comparison=comparison,
        device=DEVICE,
        seconds=round(monotonic() - started, 1),
    )


def _checked_output(path: Path) -> Path:
    """Find out before training, not after, that the file cannot be written."""
    if path.is_dir() or path.suffix.lower() in (".db", ".toml"):
        raise UserError(
            f"{argument('out', str(path))} cannot hold a model. Name a file such as phantom.keras."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    return path


def _starting_model(workspace: Workspace, choice: ModelChoice) -> Model | None:
    if str(choice).lower() == "none":
        return None
    model, _ = open_model(workspace, choice)
    if not model.cleaner:
        raise UserError(
            f"{argument('start_from', str(choice))} is a {model.design.arch} network, and only a "
            f"pixel network can be started from. Use {argument('start_from', BUILT_IN)}."
        )
    return model


def _compare_with_current(workspace: Workspace, learnt: Learnt, plan: Plan) -> Comparison | None:
    try:
        old, old_id = open_model(workspace)
    except UserError as error:
        note(f"{error} The new model is compared with the built-in one instead.")
        old, old_id = open_model(workspace, BUILT_IN)
    assert old_id is not None
    return compare(workspace, learnt, plan, old, old_id)


def _not_judged(learnt: Learnt) -> list[str]:
    cleaner, material = learnt.model.cleaner, learnt.material
    if not (cleaner and material):
        return []
    reasons = (cleaner.objection(frame.series, frame.time) for frame in material.frames)
    return list(dict.fromkeys(filter(None, reasons)))


def _errors(found: Comparison) -> Errors:
    cases = f"{found.new.count:,} labelled pixels and points"
    measure = "count of mistakes, with erased rain counted double,"
    return Errors(model_name(found.model_id), cases, measure, found.new.cost, found.old.cost)
