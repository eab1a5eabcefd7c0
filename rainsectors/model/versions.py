"""A workspace's nowcasters: every one is kept, and one is current."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from db.store.models import ModelStore
from db.support.errors import UserError
from db.support.models.versions import BUILT_IN, ModelChoice, Version, file_named
from db.workspace import Workspace
from rainsectors.model.nowcaster import Model
from rainsectors.model.saving import shared_model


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
    versions, problems = [], []
    for version in ModelStore.nowcast(workspace).versions():
        try:
            versions.append(replace(version, details=_load(version).card.summary()))
        except UserError as error:
            versions.append(version)
            problems.append(str(error))
    return Nowcasters(versions, next((v.id for v in versions if v.current), BUILT_IN), problems)


def use_model(workspace: Workspace, model: int | str | Path) -> Nowcasters:
    """Make forecasts come from this model: a number, `previous`, `built-in` or a file."""
    if file := file_named(model):
        model = keep(workspace, file).id
    find_model(workspace, model)  # A damaged model is refused before anything changes.
    ModelStore.nowcast(workspace).make_current(model, chosen=True)
    return list_models(workspace)


def keep(workspace: Workspace, file: Path) -> Version:
    """Add a copy of a model file to the workspace's versions. It is not yet current."""
    card = shared_model(file).card
    return ModelStore.nowcast(workspace).add(file, arch=card.design.arch, details=card.summary())


def find_model(workspace: Workspace | None, model: Model | ModelChoice) -> Model:
    """The model that a file, `built-in`, or in a workspace a number or `previous`, stands for."""
    if isinstance(model, Model):
        return model
    if (file := file_named(model)) or workspace is None:
        return shared_model(file or str(model).lower())
    return _load(ModelStore.nowcast(workspace).find(model))


def models_in_use(workspace: Workspace, sites: set[str]) -> Iterator[tuple[Model, list[str]]]:
    """The models to try for `sites`, each with the damaged files that were passed over before it.

    One chosen with `use` leads. Those trained at one of the sites follow, then the rest; within
    each group, the one that was current most recently is first. The built-in one comes last.
    """
    store, problems = ModelStore.nowcast(workspace), list[str]()
    usage, versions = store.usage(), {one.id: one for one in store.versions()}

    def rank(model_id: int) -> tuple[bool, bool]:
        series = versions[model_id].details["series"].split(", ")
        chosen = usage.chosen and model_id == usage.current
        return not chosen, not any(name.partition("/")[0] in sites for name in series)

    for model_id in sorted(usage.own, key=rank):
        try:
            model = _load(versions[model_id])
        except UserError as error:
            problems = [*problems, str(error)]
        else:
            yield model, problems
    yield shared_model(BUILT_IN), problems


def all_models(workspace: Workspace) -> list[Model]:
    """Every version that can be read, the latest first."""
    found = []
    for version in reversed(ModelStore.nowcast(workspace).versions()):
        with suppress(UserError):
            found.append(_load(version))
    return found


def _load(version: Version | None) -> Model:
    return shared_model(version.intact_path("rainsectors") if version else BUILT_IN)
