"""Which model, series and targets a forecast is for, when some of them are left out."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from db.radar.places import Target
from db.radar.series import Series
from db.settings import Settings
from db.store.series import matching_series
from db.store.targets import site_targets
from db.support.errors import UserError, unknown_choice
from db.workspace import Workspace
from rainsectors.model.files import kept_models, load_model, model_files
from rainsectors.model.nowcaster import Model, NowcasterCard

NO_MODEL = (
    "This workspace has no nowcaster yet. Run `curate build-dataset rain-set --recipe nowcast "
    "--borrow 40`, then `rainsectors train rain-set`."
)


class Choice(NamedTuple):
    model: Model
    series: Series
    targets: list[Target]


def choose(
    workspace: Workspace,
    *,
    model: Model | str | Path | None,
    series: str | None,
    targets: Sequence[str],
) -> Choice:
    """With no `model`, the latest trained that fits; if none does, the latest one's objection."""
    settings = workspace.settings
    with workspace.read() as connection:
        found = matching_series(connection, series)
        if model is not None:
            model = model if isinstance(model, Model) else load_model(model)
            return Choice(model, *_fit(connection, settings, model.card, found, targets))
        objections = []
        for path, card in kept_models(workspace).items():
            try:
                fitting = _fit(connection, settings, card, found, targets)
            except UserError as objection:
                objections.append(objection)
            else:
                return Choice(load_model(path), *fitting)
    if objections:
        raise objections[0]
    for path in model_files(workspace):
        load_model(path)  # None of them can be read, and this says why.
    raise UserError(NO_MODEL)


def servable(workspace: Workspace) -> list[tuple[str, str]]:
    """Each series and target that the workspace's models can forecast, the latest's first."""
    pairs = []
    cards = kept_models(workspace).values()
    with workspace.read() as connection:
        known = matching_series(connection) if cards else []
        for card in cards:
            for series in sorted(known, key=lambda one: one.site != card.site):
                if not _misfit(card, series):
                    served = _served(_targets(connection, card, series), card)
                    served.sort(key=lambda target: target.name not in card.targets)
                    pairs += [(series.name, target.name) for target in served]
    return list(dict.fromkeys(pairs))


def _misfit(card: NowcasterCard, series: Series) -> str | None:
    return card.misfit(series.name, series.kind, series.heavy_level)


def _targets(connection: Connection, card: NowcasterCard, series: Series) -> dict[str, Target]:
    """The site's targets by lower-case name, and the model's own where the site lacks them."""
    known = {target.name.casefold(): target for target in site_targets(connection, series.site)}
    if series.site == card.site or not known:
        places = {target.place for target in known.values()}
        for name, place in card.targets.items():
            if place not in places:
                known.setdefault(name.casefold(), Target(series.site, name, place))
    return known


def _served(targets: dict[str, Target], card: NowcasterCard) -> list[Target]:
    return [target for target in targets.values() if card.serves(target.place)]


def _fit(
    connection: Connection,
    settings: Settings,
    card: NowcasterCard,
    found: list[Series],
    names: Sequence[str],
) -> tuple[Series, list[Target]]:
    fitting = [series for series in found if not _misfit(card, series)]
    if not fitting:
        raise UserError(_misfit(card, found[0]))
    wanted = {name.casefold(): name for name in names}
    fitting = [
        s for s in fitting if wanted.keys() <= _targets(connection, card, s).keys()
    ] or fitting
    for site in (card.site, settings.site):
        fitting = [series for series in fitting if series.matches(site, None)] or fitting
    if len(fitting) > 1:
        choices = ", ".join(series.name for series in fitting)
        raise UserError(f"The model fits several series. Choose one with --series: {choices}.")

    known = _targets(connection, card, fitting[0])
    for key, name in wanted.items():
        if key not in known:
            raise unknown_choice(
                f"{fitting[0].site} target", name, (t.name for t in known.values())
            )
    chosen = [known[key] for key in wanted] or _served(known, card) or list(known.values())
    for target in chosen:
        card.require_serves(target.name, target.place)
    return fitting[0], chosen
