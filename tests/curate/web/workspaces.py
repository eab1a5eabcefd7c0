"""Small workspaces with candidates, labels and a model's verdicts."""

from collections import namedtuple

import numpy as np
from sqlalchemy import insert, select, update

from db import schema
from db.store.labels import Label, add_labels, standing_regions
from db.store.truth import Basis, load_candidates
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


def answer(workspace, annotator, answers, source="file", **options):
    """Store `answers`, a mapping from candidate id to answer."""
    labels = [Label(*one, annotator, source, **options) for one in answers.items()]
    with workspace.write() as connection:
        add_labels(connection, labels)


def stored_labels(workspace):
    with workspace.read() as connection:
        return connection.execute(select(schema.labels).order_by(schema.labels.c.id)).all()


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
        for one in trained_on:
            shaped = {"model_id": model_id, "candidate_id": one, "role": "train"}
            connection.execute(insert(schema.model_candidates).values(shaped))
