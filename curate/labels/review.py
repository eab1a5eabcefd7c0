"""How good the labels and the model are: what needs a second look, agreement and accuracy."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sqlalchemy import Connection

from curate.labels.regions import pixel_agreement, region_disputes
from curate.queue.pool import Pool, load_pool
from db.store.candidates import Scope
from db.store.labels import REVIEW, standing_votes
from db.store.labels.answers import unseen_random_picks
from db.store.labels.history import name_key
from db.store.labels.regions import read_regions
from db.store.truth import Basis
from db.store.verdicts import give_verdicts
from db.support.arrays import Bools, Ints
from db.workspace import Workspace

CONFIDENT = 0.9
Z_95 = 1.959964


@dataclass(frozen=True)
class Agreement:
    """Two annotators on the `count` candidates that both called phantom or rain.

    `kappa` is None where both gave only one and the same answer, so chance explains it all. The
    last three give the same for the `pixels` that both have answered with regions.
    """

    first: str
    second: str
    count: int
    agreed: int
    kappa: float | None
    pixels: int
    pixels_agreed: int
    pixel_kappa: float | None


@dataclass(frozen=True)
class Accuracy:
    """The current model against people's answers for random picks, with a 95% interval."""

    count: int
    accuracy: float
    low: float
    high: float
    rain: int
    rain_called_phantom: int


@dataclass(frozen=True)
class LabelReport:
    """How many candidates people have `answered`, and how many wait for `review`.

    People have also given `regions`, and those of `frames_to_review` frames wait for review.
    """

    answered: int
    review: int
    regions: int
    frames_to_review: int
    agreement: list[Agreement]
    model: int | None
    accuracy: Accuracy | None


def label_report(workspace: Workspace) -> LabelReport:
    """The figures that /label and /review show."""
    give_verdicts(workspace)
    with workspace.read() as connection:
        pool = load_pool(connection, workspace.settings)
        return LabelReport(
            answered=int(np.count_nonzero(pool.answers)),
            review=len(review_order(connection, pool)),
            regions=sum(not one.derived for one in read_regions(connection, Scope())),
            frames_to_review=sum(1 for _ in region_disputes(connection)),
            agreement=agreements(connection),
            model=pool.model_id,
            accuracy=model_accuracy(connection, pool),
        )


def contradicted(pool: Pool) -> Bools:
    """Labelled candidates whose other answer the model gives at least 90%, and calls for."""
    sure_of_rain = (pool.probability <= 1 - CONFIDENT) & (pool.probability < pool.threshold)
    sure_of_phantom = pool.probability >= max(CONFIDENT, pool.threshold)
    return pool.labelled & np.where(pool.phantom, sure_of_rain, sure_of_phantom)


def review_order(connection: Connection, pool: Pool) -> Ints:
    """Indices of what needs a second look: undecided, then outvoted, then contradicted.

    A candidate leaves once its newest answer was given in review and people's answers settle it.
    """
    doubted = pool.disputed | contradicted(pool)
    votes = standing_votes(connection, Scope(ids=pool.id[doubted]), derived=False)
    votes = votes[np.lexsort((-votes.id, -votes.given_at))]
    newest = votes[np.unique(votes.candidate_id, return_index=True)[1]]
    reviewed = (newest.source == REVIEW) & (newest.answer != "unsure") & ~newest.changed
    by_people = pool.basis == Basis.PEOPLE
    listed = np.flatnonzero(doubted & ~(by_people & pool.among(newest.candidate_id[reviewed])))
    urgency = np.where(pool.disputed, by_people, 3 - by_people)
    gap = np.where(pool.disputed, 0, np.abs(pool.probability - pool.phantom))
    return listed[np.lexsort((-gap[listed], urgency[listed]))]


def agreements(connection: Connection) -> list[Agreement]:
    """Each pair of annotators. Answers given in review, with the others' in view, do not count."""
    votes = standing_votes(connection, Scope(), derived=False, blind=True)
    votes = votes[votes.answer != "unsure"]
    _, of_vote, voters = np.unique(votes.candidate_id, return_inverse=True, return_counts=True)
    votes = votes[voters[of_vote] > 1]
    answers = defaultdict(list)  # Each candidate's votes come in the order of their names.
    for candidate_id, *vote in votes.rows("candidate_id", "annotator", "answer"):
        answers[candidate_id].append(vote)
    tables: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for given in answers.values():
        for (first, one), (second, other) in combinations(given, 2):
            tables[first, second][one + other] += 1
    by_pixel, pairs = pixel_agreement(connection), {}
    for first, second in (*by_pixel, *tables):
        pairs[name_key(first), name_key(second)] = first, second
    by_pixel = {(name_key(one), name_key(other)): table for (one, other), table in by_pixel.items()}
    return [
        Agreement(
            first, second, *_figures(tables[first, second]), *_figures(by_pixel.get(key, Counter()))
        )
        for key, (first, second) in sorted(pairs.items())
    ]


def _figures(table: Counter[str]) -> tuple[int, int, float | None]:
    return table.total(), table["yy"] + table["nn"], cohen_kappa(table)


def cohen_kappa(table: Counter[str]) -> float | None:
    """(observed - chance) / (1 - chance) agreement, from counts of `yy`, `yn`, `ny` and `nn`.

    It is low when one answer is rare, even if few answers differ.
    """
    yy, yn, ny, nn = (table[cell] for cell in ("yy", "yn", "ny", "nn"))
    spread = (yy + yn) * (yn + nn) + (yy + ny) * (ny + nn)
    return 2 * (yy * nn - yn * ny) / spread if spread else None


def model_accuracy(connection: Connection, pool: Pool) -> Accuracy | None:
    """None until people have settled a random pick that did not shape the current model."""
    picks = pool.among(unseen_random_picks(connection, pool.model_id))
    fair = picks & (pool.basis == Basis.PEOPLE) & ~np.isnan(pool.probability)
    if not (count := int(fair.sum())):
        return None
    phantom, called = pool.phantom[fair], pool.probability[fair] >= pool.threshold
    right = int((phantom == called).sum())
    rain, erased = int((~phantom).sum()), int((~phantom & called).sum())
    return Accuracy(count, right / count, *wilson_interval(right, count), rain, erased)


def wilson_interval(right: float, count: float) -> tuple[float, float]:
    """The 95% score interval of a share. Unlike the normal one, it holds near 0 and 1."""
    middle = (right + Z_95**2 / 2) / (count + Z_95**2)
    half = Z_95 * math.sqrt(right * (count - right) / count + Z_95**2 / 4) / (count + Z_95**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)
