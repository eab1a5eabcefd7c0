import numpy as np
import pytest
from sqlalchemy import delete, insert, update
from sqlalchemy.exc import IntegrityError

from db import schema
from db.radar.places import Place
from db.store import columns
from db.store.candidate_view import Basis, load_candidates
from db.store.labels import Label, add_labels
from db.store.series import find_series
from tests.curate.web.workspaces import label_candidates
from tests.pictures import START, grid, workspace_with


def truth(folder, answers="", *, level=1, product="CAPPI_RAIN", probability=None, arch="texture"):
    """`answers` is like "ann:y rule:n"; a name starting with `rule` gives a derived label."""
    workspace = workspace_with(folder, {0: grid((204, 264, 1, level))}, product=product)
    with workspace.write() as connection:
        for name, answer in (pair.split(":") for pair in answers.split()):
            label_candidates(connection, name, {1: answer}, "file", derived=name.startswith("rule"))
        if probability is not None:
            for model_id, verdict in ((1, 1 - probability), (2, probability)):
                model = {"path": "", "sha256": b"", "arch": arch, "created_at": 0, "details": {}}
                connection.execute(
                    insert(schema.models).values(threshold=0.5, current=model_id == 2, **model)
                )
                connection.execute(insert(schema.verdicts).values((1, model_id, verdict, None)))
        found = load_candidates(connection, workspace.settings)
    state = "phantom" if found.phantom.item() else "rain" if found.rain.item() else None
    return state, state and Basis(found.basis.item()).name.lower(), found.disputed.item()


@pytest.mark.parametrize(
    ("answers", "options", "expected"),
    [
        ("", {}, (None, None, False)),
        ("", {"probability": 0.9}, ("phantom", "model", False)),
        ("", {"probability": 0.1}, ("rain", "model", False)),
        ("", {"probability": 0.9, "level": 2}, ("rain", "strong", False)),
        ("", {"probability": 0.9, "product": "DPQPE_RAIN"}, ("rain", "filtered", False)),
        ("", {"probability": 0.9, "level": 4, "arch": "pixel"}, ("phantom", "model", False)),
        ("", {"probability": 0.9, "level": 5, "arch": "pixel"}, ("rain", "strong", False)),
        ("", {"level": 2}, ("rain", "strong", False)),
        ("rule:y", {"level": 5}, ("phantom", "derived", False)),
        ("rule:y rule2:n", {}, ("rain", "derived", False)),
        ("ann:n rule:y", {}, ("rain", "people", False)),
        ("ann:n ann:y", {"product": "DPQPE_RAIN"}, ("phantom", "people", False)),
        ("ann:y bo:y cy:n", {}, ("phantom", "people", True)),
        ("ann:y ann:y bo:n rule:n", {}, ("rain", "derived", True)),
        ("ann:y ann:unsure", {}, (None, None, True)),
        ("ann:y bo:unsure", {}, ("phantom", "people", True)),
        ("ann:y ann:withdrawn", {"probability": 0.1}, ("rain", "model", False)),
    ],
)
def test_the_first_rule_that_applies_wins(tmp_path, answers, options, expected):
    assert truth(tmp_path, answers, **options) == expected


def test_a_changed_echo_keeps_its_label_and_goes_to_review(tmp_path):
    truth(tmp_path, "ann:y", probability=0.9)
    workspace = workspace_with(tmp_path, {0: grid((204, 264, 2, 1))})
    with workspace.write() as connection:
        found = load_candidates(connection, workspace.settings)
        assert found.phantom.item() and found.disputed.item() and np.isnan(found.probability.item())
        label_candidates(connection, "ann", {1: "y"}, "page")
        assert not load_candidates(connection, workspace.settings).disputed.item()


def test_labels_cannot_be_changed_deleted_or_doubled(tmp_path):
    workspace = workspace_with(tmp_path, {0: grid((204, 264, 1, 1))})
    with workspace.write() as connection:
        label = Label(1, Place(204, 264, 2), "y", "ann", "page", key="once")
        assert [add_labels(connection, [label]) for _ in range(2)] == [1, 0]
        for change in (delete(schema.labels), update(schema.labels).values(answer="n")):
            with pytest.raises(IntegrityError, match="append-only"):
                connection.execute(change)


def test_candidates_are_narrowed_by_series_time_id_and_label(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "ROWS_AT_A_TIME", 1)
    echo = grid((204, 264, 1, 1))
    workspace_with(tmp_path, {0: echo, 10: echo, 20: echo})
    workspace = workspace_with(tmp_path, {0: echo}, product="DPQPE_RAIN")
    with workspace.write() as connection:
        label_candidates(connection, "ann", {2: "y"}, "page")

        def ids(**options):
            return load_candidates(connection, workspace.settings, **options).id.tolist()

        assert ids(series=find_series(connection, "CAPPI_RAIN")) == [1, 2, 3]
        assert ids(start=START + 600, end=START + 1200) == [2, 3]
        assert ids(ids=[]) == []
        assert ids(ids=[4, 2, 99]) == [2, 4]
        assert ids(labelled=True) == [2]
