"""Training the pixel network on points, regions and whole twins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from db.radar.cleaner import Cleaner, Domain, Terms
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.model_graphs import Graph, export_graph
from db.support.progress import note
from db.workspace import Workspace
from phantomnet.data.examples import Examples, Material, augmented, read_material
from phantomnet.data.folds import FOLDS, NEVER_HELD_OUT, UNSEEN, DayFolds, deal_days, folds_of
from phantomnet.data.frames import MAX_LABELLED_FRAMES, labelled_frames
from phantomnet.data.points import Points, labelled_points
from phantomnet.learning.plan import (
    MIN_LABELS_PER_CLASS,
    History,
    Learnt,
    Plan,
    credit,
    require_enough,
)
from phantomnet.model.baselines import best_cutoffs
from phantomnet.model.calibration import Calibration, calibrate
from phantomnet.model.classifier import Card, Model, blind_scores
from phantomnet.scores import Scores, tally

EPOCHS_FROM_A_MODEL, EPOCHS = 4, 8
COPIES_PER_EPOCH = 100
MEMORY_CELLS = 3000
CHECKED_EXAMPLES = 5000
# With this many examples, a workspace's answers weigh as much as the model that it starts from.
EVEN_EXAMPLES = 100
LEAST_ANCHOR_SHARE = 0.2
# A model takes on a new kind of echo only if it erases at most this share of its labelled rain.
MOST_ERASED = 0.05


def learn(workspace: Workspace, plan: Plan) -> Learnt:
    """Each of the five members is blind to one fold of days, which calibrates and scores it."""
    rng, left_out = np.random.default_rng(plan.seed), dict[str, int]()
    with workspace.read() as connection:
        points = labelled_points(connection, workspace.settings, plan.selection)
        frames = labelled_frames(connection, plan.selection, twins=plan.twins, rng=rng)
    read = np.isin(points.frame_id, [frame.id for frame in frames])
    points = points.keep(read, f"past the limit of {MAX_LABELLED_FRAMES:,} frames", left_out)
    if not frames:
        require_enough(points, left_out)
    advance = _stage(plan, "Reading frames", 0.0, 0.2, len(frames))
    material = read_material(frames, seed=plan.seed, advance=advance)
    require_enough(points, left_out, material.pixels.sum(0))

    epochs = plan.epochs or (EPOCHS_FROM_A_MODEL if plan.start else EPOCHS)
    advance = _stage(plan, "Making altered copies", 0.2, 0.45, COPIES_PER_EPOCH * epochs)
    copies = augmented(material, COPIES_PER_EPOCH * epochs, seed=plan.seed, advance=advance)
    own = material.examples
    days = _days(material, plan, rng)
    frame_folds = folds_of(days, material.sites, material.times)

    from phantomnet.learning.fitting import Anchor, Lessons, fit

    def lessons(examples: Examples) -> Lessons:
        return Lessons(examples, (frame_folds[examples.frames, None] == range(FOLDS)).any(1))

    # The frames as they are weigh a third as much as their copies, however many those are.
    weight = own.weight * np.float32(max(len(copies), 1) / own.weight.sum() / 3)
    pool, anchor = replace(own, weight=weight).joined(copies), None
    memory = pool.features[rng.permutation(len(pool))[:MEMORY_CELLS]]
    if start := plan.start:
        share = max(EVEN_EXAMPLES / (EVEN_EXAMPLES + len(own)), LEAST_ANCHOR_SHARE)
        anchor = Anchor(start.memory, share)
        memory = np.concatenate([start.memory, memory[: MEMORY_CELLS // 3]])
        memory = rng.permutation(memory)[:MEMORY_CELLS]
    history, check = History(plan, epochs), own[rng.permutation(len(own))[:CHECKED_EXAMPLES]]
    weights = fit(lessons(pool), lessons(check), anchor, history, rng)

    plan.on_progress(0.85, "Checking")
    card = _card(material, points, days, history)
    trained_on = np.union1d(points.keys, start.trained_on if start else points.keys)
    model = Model(card, weights, trained_on, memory=memory)
    model, held_out = _finished(model, material, frame_folds[own.frames[:, 0]], plan)
    return Learnt(model, held_out, points, left_out, material)


def _stage(plan: Plan, words: str, first: float, last: float, total: int) -> Callable[[int], None]:
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        plan.on_progress(first + (last - first) * done / total, words)

    if not plan.quiet:
        note(f"{words}: {total:,}")
    advance(0)
    return advance


def _days(material: Material, plan: Plan, rng: np.random.Generator) -> DayFolds:
    """A day that the starting model learnt from keeps its fold, as only that member is blind."""
    own, of = material.examples, material.examples.frames[:, 0]
    dealt = deal_days(material.sites[of], material.times[of], own.phantom, rng=rng)
    before = plan.start.card.days if plan.start else {}
    days = {site: dict(dates) for site, dates in before.items()}
    for site, dates in dealt.items():
        for date, fold in dates.items():
            known = days.setdefault(site, {})
            known[date] = fold if fold == NEVER_HELD_OUT else known.get(date, fold)
    return days


def _card(material: Material, points: Points, days: DayFolds, history: History) -> Card:
    plan, first = history.plan, material.frames[0].series
    start = plan.start.card if plan.start else None
    return Card(
        design=plan.design,
        km_per_pixel=first.picture.km_per_pixel,
        top_level=first.top_level,
        calibration=start.calibration if start else Calibration(),
        seed=plan.seed,
        phantom_labels=int(points.phantom.sum()),
        rain_labels=int((~points.phantom).sum()),
        days=days,
        cutoffs=best_cutoffs(material.rules, material.examples.phantom),
        history=history.found,
        best_epoch=history.epochs,
        credit=credit({one.series for one in material.frames}, start.credit if start else ""),
        domains=start.domains if start else (),
        started_from=plan.start.cleaner.sha256 if plan.start and plan.start.cleaner else None,
    )


def _finished(
    model: Model, material: Material, folds: Ints, plan: Plan
) -> tuple[Model, Scores | None]:
    """The model calibrated, told what it may judge, and exported; and its held-out scores."""
    own, tested, card = material.examples, folds != NEVER_HELD_OUT, model.card
    members = example_scores(own, lambda cells: model.network(cells[None, None])[1][0, 0].numpy())
    scores = blind_scores(plan.design, members, np.where(tested, folds, UNSEEN))
    calibrated = len(set(own.phantom[tested].tolist())) == 2
    calibration = card.calibration
    if calibrated:
        calibration = calibrate(scores[tested], own.phantom[tested], calibration)
    threshold = min(float(np.ceil(100 * calibration.threshold)), 99) / 100
    called = calibration.probability(scores) >= threshold
    held_out = Scores.of(tally(own.phantom[tested], called[tested])) if tested.any() else None

    changes = {"calibration": calibration, "calibrated": calibrated, "threshold": threshold}
    domains = dict.fromkeys([*card.domains, *_domains_shown(material, called, plan)])
    summary = _summary(material, held_out, plan)
    card = card.model_copy(update=changes | {"domains": tuple(domains), "summary": summary})
    model = replace(model, card=card)
    cleaner = Cleaner("", Terms(**card.model_dump()), Graph(export_graph(model.network)))
    return replace(model, cleaner=cleaner), held_out


def example_scores(examples: Examples, cell_scores: Callable[[Floats], Array]) -> Floats:
    """(n, members), given a function from cells' features to their (members, KINDS) scores."""
    parts = (examples[start : start + 20_000] for start in range(0, len(examples), 20_000))
    return np.concatenate(
        [
            cell_scores(part.features / np.float32(255))[np.arange(len(part)), :, part.kind]
            for part in parts
        ]
    )


def _domains_shown(material: Material, called: Bools, plan: Plan) -> list[Domain]:
    """The kinds of echo with enough labelled rain, of which the model keeps nearly all."""
    own, domains = material.examples, [Domain.of(one.series, one.time) for one in material.frames]
    shown = []
    for domain in dict.fromkeys(domains):
        rain = ~own.phantom & np.array([one == domain for one in domains])[own.frames[:, 0]]
        if not plan.start or (
            rain.sum() >= MIN_LABELS_PER_CLASS and called[rain].mean() <= MOST_ERASED
        ):
            shown += [domain] if rain.any() else []
    return shown


def _summary(material: Material, held_out: Scores | None, plan: Plan) -> str:
    sites, twins = len(set(material.sites)), any(frame.twin for frame in material.frames)
    learnt = (
        f"It learnt from {len(material.frames):,} frames of {sites} site{'s' * (sites > 1)}"
        f"{', starting from an earlier model' if plan.start else ''}."
    )
    if not held_out or None in (held_out.phantom_called_rain, held_out.rain_called_phantom):
        return f"{learnt} They were of too few days to test it."
    caveat = " Filtered twins gave answers and leave out doubtful echo, which flatters any model."
    return (
        f"{learnt} On a sample of {held_out.count:,} answered pixels, each judged by a member that "
        f"never saw its day, it left {held_out.phantom_called_rain:.1%} of the phantom and erased "
        f"{held_out.rain_called_phantom:.1%} of the rain.{caveat * twins}"
    )
