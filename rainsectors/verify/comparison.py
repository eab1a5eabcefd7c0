"""Whether a newly trained model should take over from the one in use."""

from typing import Any

import numpy as np

from db.support.arrays import Array, Floats, Ints
from db.support.errors import UserError
from db.workspace import Workspace
from rainsectors.dataset.files import Split, place_of
from rainsectors.features.views import View
from rainsectors.features.windows import season
from rainsectors.forecast.defaults import source_for
from rainsectors.model import versions
from rainsectors.model.files import BUILT_IN
from rainsectors.model.nowcaster import Model
from rainsectors.verify.baselines import from_frames

COMPARED_TIMES = 500


def compare(workspace: Workspace, model: Model, validation: Split) -> tuple[bool, list[str]]:
    """Whether `model` takes over, and why.

    Its rival is the model that forecasts for these series now. Both are scored on the same
    validation windows, each from the inputs that it was trained on. A workspace's first model for
    a series takes over from the built-in one in any case.
    """
    sources = [source.model_dump() for source in model.card.sources]
    rival, notes = next(  # The built-in model reads any series.
        (one, problems)
        for one, problems in versions.models_in_use(workspace, model.card.sites)
        if any(_reads(one, source) for source in sources)
    )
    first = rival.path == BUILT_IN and not versions.built_in_is_chosen(workspace)
    windows = validation[~rival.card.has_seen(validation)]
    windows = windows if len(windows) else validation
    served = [rival.card.serves(place_of(place)) for place in windows.places]
    if len(windows) and not np.take(served, windows.target).any():
        return True, notes
    windows = windows[np.take(served, windows.target)].sampled(COMPARED_TIMES)
    theirs = forecasts_for(workspace, rival, windows) if len(windows) else None
    name = "the built-in model" if rival.path == BUILT_IN else "the current model"
    if theirs is None:
        cannot = f"No validation window can compare it with {name}, which stays in use."
        return first, notes if first else [
            *notes,
            cannot,
        ]

    weights = ~np.isnan(theirs + windows.y) * windows.weight[:, None]
    new, old = (
        np.average(np.nan_to_num(one - windows.y) ** 2, weights=weights)
        for one in (model.predict(windows), theirs)
    )
    scores = f"On validation its Brier score is {new:.4f}, and that of {name} {old:.4f}"
    if new <= old:
        return True, [*notes, f"{scores}: lower is better."]
    if first:
        return True, [*notes, f"{scores}, which is better. `rainsectors use built-in` goes back."]
    stays = f"{scores}, which is better and stays in use."
    return False, [*notes, stays]


def forecasts_for(workspace: Workspace, model: Model, windows: Split) -> Floats | None:
    """(N, 10) from the dataset if it has the model's inputs, else from the workspace's frames."""
    try:
        return model.predict(windows)
    except UserError:
        if not all(_reads(model, source) for source in windows.manifest["sources"]):
            return None

    def run(view: View, x: Array, places: Ints, times: Array) -> Floats:
        feed = model.feeder(view.describe([""] * len(view.places)))
        return model.run(feed(np.divide(x, 255, dtype=np.float32), places), season(times)[:, None])

    return from_frames(
        workspace,
        windows,
        run,
        recipe=model.card.recipe,
        source_of=lambda series: source_for(workspace, model, series),
        on_radar=model.card.centred_on == "radar",
    )


def _reads(model: Model, source: dict[str, Any]) -> bool:
    return not model.card.misfit(source["series"], source["kind"], source["heavy_level"])
