"""A workspace's nowcasters: every one is kept, and one is current."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from db.store.models import ModelStore
from db.store.state import recall, remember
from db.support.errors import UserError
from db.support.files import sha256_of
from db.support.models.versions import (
    ModelChoice,
    Version,
    choose_version,
    file_named,
    in_order_of_use,
)
from db.workspace import Workspace
from rainsectors.model.files import BUILT_IN, shared_model
from rainsectors.model.nowcaster import Model

# The key of the workspace's state that holds what `use` was last given, until training moves on.
CHOSEN = "chosen nowcaster"


@dataclass(frozen=True)
class Nowcasters:
    """`versions` are oldest first. `current` is a number, or `built-in`.

    `problems` names each file that cannot be used, and says what to do about it.
    """

    versions: list[Version]
    current: int | str
    problems: list[str]


def list_models(workspace: Workspace) -> Nowcasters:
    """Every nowcaster that the workspace keeps."""
    versions, problems = _versions(workspace)
    for version in versions:
        try:
            _load(version)
        except UserError as error:
            problems.append(str(error))
    in_use = [] if _chosen(workspace) == BUILT_IN else in_order_of_use(versions)
    current = in_use[0].id if in_use else BUILT_IN
    return Nowcasters([replace(v, current=v.id == current) for v in versions], current, problems)


def use_model(workspace: Workspace, model: int | str | Path) -> Nowcasters:
    """Make forecasts come from this model: a number, `previous`, `built-in` or a file."""
    chosen: int | str = BUILT_IN
    if _resolved(workspace, model) != BUILT_IN:
        file = file_named(model)
        version = keep(workspace, file) if file else _named(workspace, model)
        _load(version)
        _register(workspace).make_current(chosen := version.id)
    with workspace.write() as connection:
        remember(connection, CHOSEN, chosen)
    return list_models(workspace)


def keep(workspace: Workspace, file: Path, *, current: bool = False) -> Version:
    """Add a copy of a model file to the workspace's versions."""
    model, store = shared_model(file), _register(workspace)
    version = store.add(file, arch=model.card.design.arch, details=model.card.summary())
    if current:
        store.make_current(version.id)
        with workspace.write() as connection:
            remember(connection, CHOSEN, None)
    return version


def find_model(workspace: Workspace | None, model: Model | ModelChoice) -> Model:
    """The model that a file, `built-in`, or in a workspace a number or `previous`, stands for."""
    if isinstance(model, Model):
        return model
    if workspace is None:
        return shared_model(str(model))
    if _resolved(workspace, model) == BUILT_IN:
        return shared_model(BUILT_IN)
    file = file_named(model)
    return shared_model(file) if file else _load(_named(workspace, model))


def models_in_use(workspace: Workspace, sites: set[str]) -> Iterator[tuple[Model, list[str]]]:
    """The models to try for `sites`, each with the damaged files that were passed over before it.

    The one chosen with `use` leads. Those trained at one of the sites follow, then the rest, each
    the more lately current the sooner. The built-in one comes last.
    """
    (versions, problems), chosen = _versions(workspace), _chosen(workspace)

    def rank(version: Version) -> tuple[bool, bool]:
        own = {name.partition("/")[0] for name in version.details["series"].split(", ")}
        return version.id != chosen, not sites & own

    for version in [] if chosen == BUILT_IN else sorted(in_order_of_use(versions), key=rank):
        try:
            model = _load(version)
        except UserError as error:
            problems = [*problems, str(error)]
        else:
            yield model, problems
    yield shared_model(BUILT_IN), problems


def current_nowcaster(workspace: Workspace) -> Model:
    return next(models_in_use(workspace, set()))[0]


def all_models(workspace: Workspace) -> list[Model]:
    """Every version that can be read, the latest first."""
    found = []
    for version in reversed(_versions(workspace)[0]):
        with suppress(UserError):
            found.append(_load(version))
    return found


def built_in_is_chosen(workspace: Workspace) -> bool:
    return _chosen(workspace) == BUILT_IN


def _chosen(workspace: Workspace) -> int | str | None:
    with workspace.read() as connection:
        chosen: int | str | None = recall(connection, CHOSEN)
    return chosen


def _resolved(workspace: Workspace, choice: ModelChoice) -> ModelChoice:
    """`built-in` for a `previous` that goes back before the first model."""
    if choice == "previous" and not built_in_is_chosen(workspace):
        return BUILT_IN if len(in_order_of_use(_versions(workspace)[0])) == 1 else choice
    return choice


def _named(workspace: Workspace, choice: ModelChoice) -> Version:
    if str(choice).lower() == "previous" and built_in_is_chosen(workspace):
        choice = "current"
    return choose_version(_versions(workspace)[0], choice)


def _load(version: Version) -> Model:
    return shared_model(version.intact_path("rainsectors"))


def _versions(workspace: Workspace) -> tuple[list[Version], list[str]]:
    """The recorded versions, then the folder's other models; and its files that are no model.

    The first release recorded none, and a user may copy one in. Those count as used in the order
    of their training. They are recorded at the next change, so that a forecast writes nothing.
    """
    store = ModelStore.nowcast(workspace)
    versions, unrecorded, problems = store.versions(), [], []
    for path in sorted({*store.folder.glob("[!.]*")} - {version.path for version in versions}):
        try:
            if path.is_file():
                unrecorded.append((shared_model(path).card, path))
        except UserError as error:
            problems.append(f"{error} Forecasts do without it.")
    for card, path in sorted(unrecorded, key=lambda one: one[0].trained):
        if (sha256 := sha256_of(path).hex()) not in (version.sha256 for version in versions):
            number = 1 + max((version.id for version in versions), default=0)
            turn = 1 + max((version.turn for version in versions), default=0)
            arch, details = card.design.arch, card.summary()
            versions.append(Version(number, arch, path, sha256, card.trained, False, turn, details))
    return versions, problems


def _register(workspace: Workspace) -> ModelStore:
    """The store, once it has recorded all of `_versions`."""
    store = ModelStore.nowcast(workspace)
    for version in _versions(workspace)[0][len(store.versions()) :]:
        store.make_current(store.add(version.path, arch=version.arch, details=version.details).id)
    return store
