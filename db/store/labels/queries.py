"""What the queue, the pages and the reports ask about labels."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from sqlalchemy import Connection, func, insert, literal, select

from db import schema
from db.radar.places import Place
from db.radar.series import Series
from db.store.candidates import AT_CANDIDATE, Scope, candidate_places
from db.store.columns import Ids, read_columns
from db.store.labels.history import is_live, same_name
from db.store.labels.records import REVIEW, Answer, Labels, StoredLabel, read_labels
from db.store.labels.votes import place_votes
from db.support.arrays import Ints
from db.support.workers import chunks

_labels, _candidates = schema.labels.c, schema.candidates.c


@dataclass(frozen=True)
class LabelCount:
    """`kind` is `point` or `region`."""

    kind: str
    derived: bool
    source: str
    answer: Answer
    annotator: str
    count: int


def label_counts(
    connection: Connection,
    series: Series | None = None,
    start: int | None = None,
    end: int | None = None,
) -> list[LabelCount]:
    """How many labels of each kind stand, by default in the whole workspace."""
    labels = read_labels(connection, series, start, end).standing()
    rows = labels.rows("size", "derived", "source", "answer", "annotator")
    counts = Counter(("point" if size else "region", *rest) for size, *rest in rows)
    return list(starmap(LabelCount, ((*kind, count) for kind, count in sorted(counts.items()))))


def count_labels(connection: Connection) -> int:
    """How many labels stand, points and regions together."""
    return len(read_labels(connection).standing())


def labels_set_aside(connection: Connection) -> list[tuple[float, Place]]:
    """When and where each label was given that has no frame, as its picture is forgotten."""
    query = select(*schema.labels.c["given_at", "row", "col", "size"]).filter_by(frame_id=None)
    return [(given_at, Place(*place)) for given_at, *place in connection.execute(query)]


def frames_of_several_people(connection: Connection) -> list[int]:
    """The ids of the frames that more than one person may have labelled.

    After a rename, the same name may be another person's in a later batch.
    """
    name, batch = _labels.annotator, func.coalesce(_labels.batch_id, 0)
    query = select(_labels.frame_id).where(~_labels.derived).group_by(_labels.frame_id)
    query = query.having((func.min(name) != func.max(name)) | (func.min(batch) != func.max(batch)))
    return list(filter(None, connection.scalars(query)))


def candidate_votes(connection: Connection, scope: Scope) -> tuple[Ints, Labels]:
    """Each voter's answer for these candidates: the candidate's id, and the label that gives it."""
    places = candidate_places(connection, scope)
    index, labels = place_votes(connection, places).by_voter()
    return places.id[index], labels


def candidate_answers(connection: Connection, ids: Ids) -> dict[int, list[StoredLabel]]:
    """Everyone's answers, oldest first, for those of these candidates that have any."""
    voted, labels = candidate_votes(connection, Scope(ids=ids))
    order, answers = np.lexsort((labels.id, labels.given_at)), defaultdict(list)
    for candidate_id, label in zip(voted[order].tolist(), labels[order], strict=True):
        answers[candidate_id].append(label)
    return dict(answers)


def answered_since(connection: Connection, revision: int) -> Ints:
    """The candidates with a person's standing answer from a batch after `revision`."""
    query = select(_labels.frame_id).where(_labels.batch_id > revision, ~_labels.derived)
    if not (frame_ids := list(filter(None, connection.scalars(query)))):
        return np.zeros(0, np.int64)
    voted, labels = candidate_votes(connection, Scope(frame_ids=frame_ids))
    return np.unique(voted[(labels.batch_id > revision) & ~labels.derived])


def reviewed_by(connection: Connection, annotator: str) -> Ints:
    """The candidates whose standing answer by this person was given in review."""
    query = select(_labels.frame_id).where(_labels.source == REVIEW)
    frame_ids = list(filter(None, connection.scalars(query)))
    voted, labels = candidate_votes(connection, Scope(frame_ids=frame_ids))
    own = np.array([same_name(name, annotator) for name in labels.annotator], bool)
    return voted[own & ~labels.derived & (labels.source == REVIEW)]


def batch_labels(
    connection: Connection, batch_id: int
) -> list[tuple[int | None, int | None, bool]]:
    """The frame id, candidate id and `sampled` of a batch's labels, with any random pick first."""
    query = select(_labels.frame_id, _candidates.id, _labels.sampled)
    query = query.outerjoin_from(schema.labels, schema.candidates, AT_CANDIDATE)
    query = query.where(_labels.batch_id == batch_id).order_by(_labels.sampled.desc(), _labels.id)
    return [(frame_id, one, sampled) for frame_id, one, sampled in connection.execute(query)]


def record_training(connection: Connection, model_id: int, candidate_ids: Ints) -> None:
    """Note that a model learnt from these candidates' labels, so that it is not tested on them."""
    theirs = select(literal(model_id), _labels.id).join(schema.candidates, AT_CANDIDATE)
    link = insert(schema.model_labels).prefix_with("OR IGNORE")
    for some in chunks(candidate_ids.tolist(), 10_000):
        rows = theirs.where(_candidates.id.in_(some))
        connection.execute(link.from_select(["model_id", "label_id"], rows))


def unseen_random_picks(connection: Connection, model_id: int | None) -> Ints:
    """The candidates that people answered as random picks, and this model did not learn from."""
    labelled = select(_candidates.id).join_from(schema.labels, schema.candidates, AT_CANDIDATE)
    picks = labelled.where(_labels.sampled, ~_labels.derived, is_live())
    learnt = labelled.join(schema.model_labels).where(schema.model_labels.c.model_id == model_id)
    return np.setdiff1d(
        read_columns(connection, picks)["id"], read_columns(connection, learnt)["id"]
    )
