"""Training the pixel network on points, regions and whole twins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from db.radar.cleaner import Cleaner, Domain, Terms
from db.radar.levels import Levels
from db.support.arrays import Array, Bools, Floats, Ints
from db.support.models.graphs import Graph, export_graph
from db.support.progress import note
from db.workspace import Workspace
from phantomnet.data.examples import Examples, Material, augmented, read_material, unanswered_cells
from phantomnet.data.folds import FOLDS, NEVER_HELD_OUT, UNSEEN, DayFolds, deal_days, folds_of
from phantomnet.data.frames import MAX_LABELLED_FRAMES, labelled_frames
from phantomnet.data.points import Points, labelled_points
from phantomnet.learning.plan import (
    MIN_LABELS_PER_CLASS,
    MIN_PIXELS_PER_CLASS,
    History,
    Learnt,
    Plan,
    credit,
    require_enough,
)
from phantomnet.model.baselines import best_cutoffs
from phantomnet.model.calibration import STRONG_DOUBT, Calibration, calibrate
from phantomnet.model.classifier import Card, Model, blind_scores
from phantomnet.scores import Scores, tally

EPOCHS_FROM_A_MODEL, EPOCHS = 4, 8
COPIES_PER_EPOCH = 100
MEMORY_CELLS = 3000
CHECKED_EXAMPLES = 5000
# With this many examples, a workspace's answers weigh as much as the model that it starts from.
EVEN_EXAMPLES = 100
LEAST_ANCHOR_SHARE = 0.2
# What the frames as they are weigh beside their copies, however many those are.
OWN_WEIGHT, CORRECTION_OWN_WEIGHT = 1 / 3, 10
MOST_CORRECTED_FRAMES, CORRECTION_ANCHOR_SHARE = 200, 0.8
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
    correcting = _is_correction(plan, material)
    if not correcting:
        require_enough(points, left_out, material.pixels.sum(0))

    epochs = plan.epochs or (EPOCHS_FROM_A_MODEL if plan.start else EPOCHS)
    advance = _stage(plan, "Making altered copies", 0.2, 0.45, COPIES_PER_EPOCH * epochs)
    copies = augmented(material, COPIES_PER_EPOCH * epochs, seed=plan.seed, advance=advance)
    own, days = material.examples, _days(material, plan, rng)
    frame_folds = folds_of(days, material.sites, material.times)
    share = CORRECTION_OWN_WEIGHT if correcting else OWN_WEIGHT
    pool = replace(own, weight=own.weight * (share * max(len(copies), 1) / own.weight.sum()))
    pool = pool.joined(copies)

    from phantomnet.learning.fitting import Anchor, Lessons, fit

    def lessons(examples: Examples) -> Lessons:
        return Lessons(examples, (frame_folds[examples.frames, None] == range(FOLDS)).any(1))

    start, anchor = plan.start, None
    if start and correcting:
        nearby = unanswered_cells(material, MEMORY_CELLS, rng)
        anchor = Anchor(np.concatenate([start.memory, nearby]), CORRECTION_ANCHOR_SHARE)
    elif start:
        share = max(EVEN_EXAMPLES / (EVEN_EXAMPLES + len(own)), LEAST_ANCHOR_SHARE)
        anchor = Anchor(start.memory, share)
    memory = _memory(pool, start, rng)
    history, check = History(plan, epochs), own[rng.permutation(len(own))[:CHECKED_EXAMPLES]]
    weights = fit(lessons(pool), lessons(check), anchor, history, rng, balanced=not correcting)

    plan.on_progress(0.85, "Checking")
    trained_on = np.union1d(points.keys, start.trained_on if start else points.keys)
    model = Model(_card(material, points, days, history), weights, trained_on, memory=memory)
    model, held_out = _finished(model, material, frame_folds[own.frames[:, 0]], plan)
    return Learnt(model, held_out, points, left_out, material)


def _is_correction(plan: Plan, material: Material) -> bool:
    """Whether the lessons are regions in a few frames of a kind that the starting model judges.

    Such answers are picked where it errs and may all be of one class, so they are neither balanced
    nor used to calibrate, and the echo around them is held to what the starting model said.
    """
    cleaner, frames = plan.start.cleaner if plan.start else None, material.frames
    if not cleaner or len(frames) > MOST_CORRECTED_FRAMES:
        return False
    both_classes = material.pixels.sum(0).min() >= MIN_PIXELS_PER_CLASS
    return (
        len(material.examples) >= MIN_LABELS_PER_CLASS
        and any(one.labels and one.labels.masks for one in frames)
        and not (both_classes and any(one.twin for one in frames))
        and not any(cleaner.objection(one.series, one.time) for one in frames)
    )


def _memory(pool: Examples, start: Model | None, rng: np.random.Generator) -> Levels:
    """Some of the new cells, and three times as many of those that the starting model kept."""
    memory = pool.features[rng.permutation(len(pool))[:MEMORY_CELLS]]
    if not start:
        return memory
    both = np.concatenate([start.memory, memory[: MEMORY_CELLS // 3]])
    return rng.permutation(both)[:MEMORY_CELLS]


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

    def cell_scores(features: Floats) -> Floats:
        return model.network(features[None, None])[1].numpy()[0, 0] - STRONG_DOUBT

    members = example_scores(own, cell_scores)
    scores = blind_scores(plan.design, members, np.where(tested, folds, UNSEEN))
    calibrated = len(set(own.phantom[tested].tolist())) == 2
    calibration = card.calibration
    if calibrated and not _is_correction(plan, material):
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
    """The kinds of echo with enough labelled rain, of which the model keeps nearly all.

    A model that started from none has nothing else to judge, and takes each kind that had rain.
    """
    own, domains = material.examples, [Domain.of(one.series, one.time) for one in material.frames]
    shown = []
    for domain in dict.fromkeys(domains):
        rain = ~own.phantom & np.array([one == domain for one in domains])[own.frames[:, 0]]
        kept = rain.sum() >= MIN_LABELS_PER_CLASS and called[rain].mean() <= MOST_ERASED
        if kept if plan.start else rain.any():
            shown.append(domain)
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
