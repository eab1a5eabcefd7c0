"""Small workspaces with candidates, labels and a model's verdicts."""

from collections import namedtuple

import numpy as np
from sqlalchemy import insert, select, update

from db import schema
from db.radar.places import Place
from db.store.candidate_view import Basis, load_candidates
from db.store.candidates import AT_CANDIDATE, Scope, candidate_places
from db.store.labels import Label, add_labels, record_training, standing_regions
from tests.pictures import grid, workspace_with

DRY = grid()
WEAK = grid((190, 250, 30, 1))  # Over `ottawa`, the target built in for CASFT.
STRONG = grid((190, 250, 30, 4))


def episodes(folder, *lengths):
    """Episodes of weak echo at `ottawa`, of these lengths, with a dry frame after each."""
    frames = [levels for length in lengths for levels in [WEAK] * length + [DRY]]
    return workspace_with(folder, {10 * number: one for number, one in enumerate(frames)})


Truth = namedtuple("Truth", "id truth basis answers")


def truths(workspace):
    """Each candidate's `Truth`, in time order. What is unresolved has no truth or basis."""
    with workspace.read() as connection:
        found = load_candidates(connection, workspace.settings)
    return [
        Truth(
            int(found.id[index]),
            "phantom" if found.phantom[index] else "rain" if found.rain[index] else None,
            Basis(found.basis[index]).name.lower() if found.basis[index] else None,
            int(found.answers[index]),
        )
        for index in np.lexsort((found.id, found.time))
    ]


def people_say(workspace):
    """For each candidate in time order, y or n by people's answers, or else a dash."""
    letters = {("people", "phantom"): "y", ("people", "rain"): "n"}
    return "".join(letters.get((row.basis, row.truth), "-") for row in truths(workspace))


def candidates(workspace):
    return [row.id for row in truths(workspace)]


def label_candidates(connection, annotator, answers, source="file", **options):
    """Store `answers`, a mapping from candidate id to answer, as labels of their places."""
    rows = candidate_places(connection, Scope(ids=list(answers))).rows(
        "id", "frame_id", *Place._fields
    )
    where = {one: (frame_id, Place(*place)) for one, frame_id, *place in rows}
    labels = [
        Label(*where[one], said, annotator, source, **options) for one, said in answers.items()
    ]
    return add_labels(connection, labels)


def answer(workspace, annotator, answers, source="file", **options):
    with workspace.write() as connection:
        label_candidates(connection, annotator, answers, source, **options)


def stored_labels(workspace):
    """All points, each with the `candidate_id` of its place."""
    query = select(schema.labels, schema.candidates.c.id.label("candidate_id"))
    query = query.outerjoin(schema.candidates, AT_CANDIDATE).where(schema.labels.c.size > 0)
    with workspace.read() as connection:
        return connection.execute(query.order_by(schema.labels.c.id)).all()


def stored_regions(workspace):
    with workspace.read() as connection:
        return standing_regions(connection, connection.scalars(select(schema.frames.c.id)).all())


def give_model(workspace, probabilities, *, threshold=0.5, trained_on=()):
    """Make a new model current, with these verdicts by candidate id."""
    facts = {"path": "none", "sha256": b"", "arch": "none", "created_at": 0, "details": {}}
    with workspace.write() as connection:
        connection.execute(update(schema.models).values(current=False))
        model = insert(schema.models).values(threshold=threshold, current=True, **facts)
        model_id = connection.scalar(model.returning(schema.models.c.id))
        connection.execute(
            insert(schema.verdicts).values(model_id=model_id),
            [{"candidate_id": one, "probability": p} for one, p in probabilities.items()],
        )
        record_training(connection, model_id, np.array(trained_on, int))
