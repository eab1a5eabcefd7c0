"""Scoring a newly trained nowcaster beside the models that it would replace."""

import numpy as np

from db.store.models import ModelStore
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.errors import UserError
from db.support.models.versions import Errors, model_name
from db.workspace import Workspace
from rainsectors.dataset.arrays import Split, place_of
from rainsectors.features.views import View
from rainsectors.features.windows import season
from rainsectors.forecast.defaults import source_for
from rainsectors.model.nowcaster import Model
from rainsectors.model.versions import models_in_use
from rainsectors.verify.baselines import from_frames

COMPARED_TIMES = 500

UNTESTED = (
    "It could not be tested: that takes validation windows with and without rain, from days that "
    "neither it nor the model in use has learnt from. Add later days with rain, and train again."
)


def compare(workspace: Workspace, model: Model, validation: Split) -> Errors | None:
    """The Brier scores of `model` and of its rivals. None if there is no fair test.

    A place's rival is the model that forecasts for it now, from the inputs that it was trained on.
    Windows that either has learnt from are left out. Dry windows alone are no test, since a model
    that never forecasts rain would win it.
    """
    rivals = _rivals(workspace, validation)
    fair = ~model.card.has_seen(validation)
    for rival, places in rivals.items():
        fair &= ~(places[validation.target] & rival.card.has_seen(validation))
    windows = validation[fair].sampled(COMPARED_TIMES)

    names = {str(one.path): model_name(one.id) for one in ModelStore.nowcast(workspace).versions()}
    theirs, compared = np.full(windows.y.shape, np.nan), []
    for rival, places in rivals.items():
        here = places[windows.target]
        found = _forecasts(workspace, rival, windows[here]) if here.any() else None
        if found is not None:
            theirs[here] = found
            compared.append(names.get(str(rival.path), model_name(None)))
    known = ~np.isnan(theirs + windows.y)
    if len(np.unique(windows.y[known])) < 2:
        return None
    weights = known * windows.weight[:, None]
    new, old = (
        float(np.average(np.nan_to_num(one - windows.y) ** 2, weights=weights))
        for one in (model.predict(windows), theirs)
    )
    cases = f"{known.any(axis=1).sum():,} validation windows"
    return Errors(" and ".join(compared), cases, "Brier score", new, old)


def _rivals(workspace: Workspace, windows: Split) -> dict[Model, Bools]:
    """Each model in use, with the dataset's places that it forecasts for."""
    rivals: dict[Model, Bools] = {}
    for source in windows.manifest["sources"]:
        name = source["series"]
        left = np.array([place["series"] == name for place in windows.places])
        for rival, _ in models_in_use(workspace, {name.partition("/")[0]}):
            if not rival.card.misfit(name, source["kind"], source["heavy_level"]):
                served = left & [rival.card.serves(place_of(place)) for place in windows.places]
                rivals[rival] = rivals.get(rival, served) | served
                left &= ~served
    return rivals


def _forecasts(workspace: Workspace, model: Model, windows: Split) -> Floats | None:
    """(N, 10) from the dataset if it has the model's inputs, else from the workspace's frames."""

    def run(view: View, x: Array, places: Ints, times: Array) -> Floats:
        feed = model.feeder(view.describe([""] * len(view.places)))
        return model.run(feed(np.divide(x, 255, dtype=np.float32), places), season(times)[:, None])

    try:
        return model.predict(windows)
    except UserError:
        return from_frames(
            workspace,
            windows,
            run,
            recipe=model.card.recipe,
            source_of=lambda series: source_for(workspace, model, series, (None, None)),
            on_radar=model.card.centred_on == "radar",
        )
