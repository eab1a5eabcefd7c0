"""How good the labels and the model are: what needs a second look, agreement and accuracy."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from sqlalchemy import Connection

from db.radar.levels import lit
from db.store.candidate_view import Basis, Candidates, load_candidates
from db.store.candidates import Scope, candidate_places
from db.store.columns import Columns, Ids
from db.store.grids import read_grids
from db.store.labels import REVIEW, Labels, read_labels, same_name
from db.store.labels.history import name_key
from db.store.labels.queries import frames_of_several_people, unseen_random_picks
from db.store.labels.votes import PixelVotes, PlaceVotes, pixel_keys, place_votes
from db.store.models import current_model
from db.store.verdicts import give_verdicts
from db.support.arrays import Bools, Ints
from db.workspace import Workspace

CONFIDENT = 0.9
Z_95 = 1.959964
# Why an entry is on the review list, by urgency. People's labels come before derived ones.
REASONS = "undecided", "disputed", "contradicted", "contradicted"
REGIONS = -1


@dataclass(frozen=True)
class Agreement:
    """Two annotators on the `count` candidates that both called phantom or rain.

    `kappa` is None if both always gave one and the same answer, as it is then undefined. The last
    three fields give the same figures for the `pixels` that both have answered with regions.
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


@dataclass(frozen=True, eq=False, repr=False)
class ReviewList(Columns):
    """The sets of pixels that need a second look, the most urgent first.

    `index` is a candidate's index, or REGIONS for the disputed pixels of the regions in the frame.
    `urgency` is an index into REASONS.
    """

    frame_id: Ints
    index: Ints
    urgency: Ints

    @property
    def candidates(self) -> Ints:
        return self.index[self.index != REGIONS]

    @property
    def frames(self) -> Ints:
        """The ids of the frames with disputed regions."""
        return self.frame_id[self.index == REGIONS]


def label_report(workspace: Workspace) -> LabelReport:
    """The figures that /label and /review show."""
    give_verdicts(workspace)
    with workspace.read() as connection:
        candidates = load_candidates(connection, workspace.settings)
        regions, model = read_labels(connection, regions_only=True), current_model(connection)
        review = review_list(connection, candidates)
        return LabelReport(
            answered=int(np.count_nonzero(candidates.answers)),
            review=len(review.candidates),
            regions=int(np.count_nonzero(~regions.standing().derived)),
            frames_to_review=len(review.frames),
            agreement=agreements(connection),
            model=model.id if model else None,
            accuracy=model_accuracy(connection, candidates),
        )


def review_list(connection: Connection, candidates: Candidates) -> ReviewList:
    """What needs a second look: first the undecided, then the disputed, then the contradicted.

    A label is contradicted if the model gives the other answer, with at least 90%. Pixels leave the
    list once review has settled them (see `PixelVotes.settled`).
    """
    model, probability = current_model(connection), candidates.probability
    called = probability >= (model.threshold if model else 0.5)
    sure = np.where(called, probability >= CONFIDENT, probability <= 1 - CONFIDENT)
    contradicted = candidates.labelled & sure & (called != candidates.phantom)
    doubted = candidates.disputed | contradicted
    places = candidate_places(connection, Scope(ids=candidates.id[doubted]))
    votes = place_votes(connection, places)
    settled = votes.settled()
    done = votes.anywhere(settled) & ~votes.anywhere(votes.disputed() & ~settled)
    index = np.flatnonzero(doubted & ~np.isin(candidates.id, places.id[done]))
    by_people = candidates.basis == Basis.PEOPLE
    urgency = np.where(candidates.disputed, by_people, 3 - by_people)
    gap = np.where(candidates.disputed, 0, np.abs(probability - candidates.phantom))
    index = index[np.argsort(-gap[index], kind="stable")]
    entries = ReviewList(candidates.frame_id[index], index, urgency[index])

    frames = np.array([frame_id for frame_id, _ in region_disputes(connection)], np.int64)
    disputed = np.full_like(frames, REASONS.index("disputed"))
    entries = entries.joined(ReviewList(frames, np.full_like(frames, REGIONS), disputed))
    return entries[np.argsort(entries.urgency, kind="stable")]


def region_disputes(
    connection: Connection, annotator: str = "", frame_ids: Ids | None = None
) -> Iterator[tuple[int, Bools]]:
    """By frame id, the pixels of people's regions that are disputed and not settled by review.

    Pixels that `annotator` has reviewed are left out. So are those that someone answered singly as
    a point, since they come up as that candidate and no region could overrule the answer.
    """
    regions = read_labels(connection, frame_ids=frame_ids, regions_only=True)
    people = read_labels(connection, frame_ids=regions.frame_id, derived=False)
    for labels in _by_frame(people.standing()):
        split = len(set(labels.voter)) > 1 and len(set(labels.answer)) > 1
        doubted = split or (labels.changed | (labels.answer == "unsure")).any()
        if not (doubted and (labels.size == 0).any()):
            continue
        mask, votes = _region_votes(labels)
        own = np.array([same_name(name, annotator) for name in labels.annotator])
        reviewed = own & (labels.source == REVIEW) & ~labels.changed
        single = (labels.size > 0) & ~labels.in_run
        mask[mask.copy()] = (
            votes.disputed() & ~votes.settled() & (votes.count(reviewed | single) == 0)
        )
        if mask.any():
            (levels,) = read_grids(connection, labels.frame_id[:1], mask.shape)
            if (mask := mask & lit(levels)).any():
                yield int(labels.frame_id[0]), mask


def _by_frame(standing: Labels) -> Iterator[Labels]:
    _, starts, counts = np.unique(standing.frame_id, return_index=True, return_counts=True)
    return (standing[start : start + count] for start, count in zip(starts, counts, strict=True))


def _region_votes(labels: Labels) -> tuple[Bools, PixelVotes]:
    """The pixels that the regions among one frame's labels cover, and all the votes for them."""
    mask = np.any([one.mask for one in labels[labels.size == 0]], axis=0)
    return mask, PixelVotes(labels, pixel_keys(int(labels.frame_id[0]), *np.nonzero(mask)))


def agreements(connection: Connection) -> list[Agreement]:
    """Each pair of annotators. Answers given in review, with the others' in view, do not count."""
    labels = read_labels(connection, frame_ids=frames_of_several_people(connection), derived=False)
    labels = labels[labels.source != REVIEW].standing()
    places = candidate_places(connection, Scope(frame_ids=labels.frame_id))
    place, given = PlaceVotes(labels, places).by_voter()
    by_candidate = _pair_counts(place, given, np.arange(len(given)))
    by_pixel: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for regions in _by_frame(labels[labels.size == 0]):
        _, votes = _region_votes(regions)
        for pair, table in _pair_counts(votes.pixel, regions, votes.label).items():
            by_pixel[pair] += table
    pairs = sorted({*by_candidate, *by_pixel}, key=lambda pair: [*map(name_key, pair)])
    return [
        Agreement(a, b, *_figures(by_candidate[a, b]), *_figures(by_pixel[a, b])) for a, b in pairs
    ]


def _pair_counts(item: Ints, labels: Labels, label: Ints) -> dict[tuple[str, str], Counter[str]]:
    """For each pair of people, how many items they called `yy`, `yn`, `ny` and `nn`.

    Each entry of `item` numbers a candidate or pixel, and that of `label` says who voted for it.
    """
    names = dict(zip(labels.voter.tolist(), labels.annotator, strict=True))
    voter, vote = labels.voter[label], labels.vote[label]
    said = {
        name: {"y": item[(voter == one) & (vote > 0)], "n": item[(voter == one) & (vote < 0)]}
        for one, name in sorted(names.items())
    }
    tables: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for first, second in combinations(said, 2):
        for one, other in product("yn", repeat=2):
            if count := int(np.isin(said[first][one], said[second][other]).sum()):
                tables[first, second][one + other] = count
    return tables


def _figures(table: Counter[str]) -> tuple[int, int, float | None]:
    return table.total(), table["yy"] + table["nn"], cohen_kappa(table)


def cohen_kappa(table: Counter[str]) -> float | None:
    """(observed - chance) / (1 - chance) agreement, from counts of `yy`, `yn`, `ny` and `nn`.

    It is low when one answer is rare, even if few answers differ.
    """
    yy, yn, ny, nn = (table[cell] for cell in ("yy", "yn", "ny", "nn"))
    spread = (yy + yn) * (yn + nn) + (yy + ny) * (ny + nn)
    return 2 * (yy * nn - yn * ny) / spread if spread else None


def model_accuracy(connection: Connection, candidates: Candidates) -> Accuracy | None:
    """None until people have settled a random pick that the current model did not learn from."""
    if not (model := current_model(connection)):
        return None
    picks = np.isin(candidates.id, unseen_random_picks(connection, model.id))
    fair = picks & (candidates.basis == Basis.PEOPLE) & ~np.isnan(candidates.probability)
    if not (count := int(fair.sum())):
        return None
    phantom, called = candidates.phantom[fair], candidates.probability[fair] >= model.threshold
    right = int((phantom == called).sum())
    rain, erased = int((~phantom).sum()), int((~phantom & called).sum())
    return Accuracy(count, right / count, *wilson_interval(right, count), rain, erased)


def wilson_interval(right: float, count: float) -> tuple[float, float]:
    """The 95% score interval of a share. Unlike the normal one, it holds near 0 and 1."""
    middle = (right + Z_95**2 / 2) / (count + Z_95**2)
    half = Z_95 * math.sqrt(right * (count - right) / count + Z_95**2 / 4) / (count + Z_95**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)
