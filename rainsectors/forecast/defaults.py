"""Which model, series and targets a forecast is for, when some of them are left out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from db.radar.places import Target
from db.radar.series import Series
from db.store.frames import frame_times
from db.store.masks import Mask, current_mask, present_mask, require_visible
from db.store.series import all_series, matching_series
from db.store.targets import find_targets, site_targets
from db.support.errors import UserError, argument, unknown_choice
from db.support.models.versions import ModelChoice
from db.support.times import HOUR
from db.workspace import Workspace
from rainsectors.features.source import FrameSource
from rainsectors.model.nowcaster import Model, NowcasterCard
from rainsectors.model.versions import find_model, models_in_use

Period = tuple[int | None, int | None]


class ForecastChoice(NamedTuple):
    """`problems` are the workspace's model files that had to be passed over."""

    model: Model
    source: FrameSource
    targets: list[Target]
    problems: list[str]


def choose(
    workspace: Workspace,
    *,
    model: Model | ModelChoice,
    series: str | None,
    targets: Sequence[str | Target],
    period: Period | None = None,
) -> ForecastChoice:
    """With no `model`, the first in use that serves the targets, which may be the built-in one.

    Of a site's products, one with frames in the `period` is taken, or else the freshest.
    """
    with workspace.read() as connection:
        found = matching_series(connection, series)
        found = _narrowed(found, lambda one: all(_has(connection, one, t) for t in targets))
        given = None if model is None else find_model(workspace, model)
        found = _narrowed(found, lambda one: not (given and given.card.misfit_of(one)))
        found, objections = _with_frames(connection, found, period), []
        in_use = models_in_use(workspace, {one.site for one in found})
        learnt_sites: set[str] = set()
        for tried, problems in [(given, [])] if given else in_use:
            learnt_sites |= {one.site for one in tried.card.sources if one.targets}
            try:
                chosen = _series_for(workspace, connection, tried.card, found, learnt_sites)
                source = source_for(workspace, tried, chosen, period)
                served = _targets_for(connection, tried.card, source, targets)
            except UserError as objection:
                objections.append(objection)
            else:
                return ForecastChoice(tried, source, served, problems)
    raise objections[-1]


def servable(workspace: Workspace) -> list[tuple[str, str]]:
    """Each series and target that can be forecast, those of the current model's sites first."""
    with workspace.read() as connection:
        every = all_series(connection)
        targets = {one.site: site_targets(connection, one.site) for one in every}
        every = [one for one in every if targets[one.site]]
        fresh = {one.name for one in _with_frames(connection, every, None)}
    models = [model for model, _ in models_in_use(workspace, set(targets))]
    card, pairs = models[0].card, []
    every.sort(
        key=lambda one: (one.site not in card.sites, one.name not in fresh, not one.filtered)
    )
    for series in every:
        fitting = [one.card for one in models if not one.card.misfit_of(series)]
        hidden = present_mask(workspace, series).hidden
        for target in sorted(targets[series.site], key=lambda t: t.name not in card.targets):
            served = any(one.serves(target.place) for one in fitting)
            if served and not hidden[target.place.slices].all():
                pairs.append((series.name, target.name))
    return pairs


def source_for(
    workspace: Workspace, model: Model, series: Series, period: Period | None
) -> FrameSource:
    """How to read the series so that its frames are masked and cleaned as in the model's training.

    Overlays differ between sites, so a mask stored in the model is used only at its own site.
    Elsewhere the bad ground is that of the `period`, or with none that of the present.
    """
    of_site = [one.series for one in model.card.sources_at(series) if one.series in model.masks]
    if not of_site:
        if period:
            mask = current_mask(workspace, series, start=period[0], end=period[1])
        else:
            mask = present_mask(workspace, series)
        return FrameSource(series, mask, model.card.cleaned)
    hidden = model.masks[series.name if series.name in of_site else of_site[0]]
    return FrameSource(series, Mask(0, hidden | series.picture.unobserved()), model.card.cleaned)


def _narrowed(found: list[Series], test: Callable[[Series], object]) -> list[Series]:
    """Those that pass the test, or all if none does."""
    return [*filter(test, found)] or found


def _has(connection: Connection, series: Series, target: str | Target) -> bool:
    if isinstance(target, Target):
        return target.site == series.site
    return target.casefold() in (t.name.casefold() for t in site_targets(connection, series.site))


def _with_frames(
    connection: Connection, found: list[Series], period: Period | None
) -> list[Series]:
    """Of each site's series, those with frames in the period, or in the site's last hour."""
    kept = []
    for site in dict.fromkeys(one.site for one in found):
        here = [one for one in found if one.site == site]
        if len(here) > 1:
            times = [frame_times(connection, one) for one in here]
            first, last = period or (max(one.max(initial=0) for one in times) - HOUR, None)
            inside = [
                ((one >= (first or 0) - HOUR) & (one <= (last or one))).any() for one in times
            ]
            here = [one for one, has in zip(here, inside, strict=True) if has] or here
        kept += here
    return kept


def _series_for(
    workspace: Workspace,
    connection: Connection,
    card: NowcasterCard,
    found: list[Series],
    learnt_sites: set[str],
) -> Series:
    """The series to forecast from, among those `found` that the model can read.

    `learnt_sites` are the sites whose targets this model, or one preferred to it, was trained on.
    """
    settings, fitting = workspace.settings, [one for one in found if not card.misfit_of(one)]
    if not fitting:
        raise UserError(card.misfit_of(found[0]))
    for test in (
        lambda one: _known_targets(connection, card, one),
        lambda one: card.keeps_masks and one.site in card.sites,
        lambda one: one.matches(settings.site, None),
        lambda one: one.site in learnt_sites,
    ):
        fitting = _narrowed(fitting, test)
    if len({one.site for one in fitting}) > 1:
        names = ", ".join(one.name for one in fitting)
        raise UserError(f"Several series fit. Choose one with {argument('series')}: {names}.")
    return min(
        fitting,
        key=lambda one: (
            one.name not in (source.series for source in card.sources),
            not one.matches(None, settings.product),
            one.scale.unit != "mm/h",
            not one.filtered,
        ),
    )


def _known_targets(connection: Connection, card: NowcasterCard, series: Series) -> list[Target]:
    """The site's targets, or while it has none, those that the model was trained on there."""
    own = {name: place for one in card.sources_at(series) for name, place in one.targets.items()}
    learnt = [Target(series.site, name, place) for name, place in own.items()]
    return site_targets(connection, series.site) or learnt


def _targets_for(
    connection: Connection, card: NowcasterCard, source: FrameSource, asked: Sequence[str | Target]
) -> list[Target]:
    site, hidden = source.series.site, source.mask.hidden
    known = {one.name.casefold(): one for one in _known_targets(connection, card, source.series)}
    chosen = []
    for target in asked:
        if isinstance(target, str) and target.casefold() not in known:
            raise unknown_choice(f"{site} target", target, (one.name for one in known.values()))
        chosen.append(known[target.casefold()] if isinstance(target, str) else target)
    if not asked:
        every = [*known.values()] or find_targets(connection, site)  # It says how to add one.
        visible = [one for one in every if not hidden[one.place.slices].all()]
        chosen = [one for one in visible if card.serves(one.place)] or every
    for target in chosen:
        if target.site != site or not target.place.fits(hidden.shape):
            raise UserError(f"Target '{target.name}' does not lie on the map of {site}.")
        card.require_serves(target.name, target.place)
        require_visible(target, hidden, source.mask)
    return list(dict.fromkeys(chosen))
