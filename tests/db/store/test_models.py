import pytest

from db.store.models import ModelStore, Usage
from db.support.errors import UserError
from db.support.models.versions import Errors
from db.workspace import Workspace


@pytest.fixture(params=[ModelStore.phantom, ModelStore.nowcast])
def store(tmp_path, request):
    """Three versions, whose files hold `one`, `two` and `three`. None is current."""
    store = request.param(Workspace(tmp_path / "workspace", create=True))
    columns = {"threshold": 0.5} if store.package == "phantomnet" else {}
    for text in ("one", "two", "three"):
        (tmp_path / "trial.keras").write_text(text)
        store.add(tmp_path / "trial.keras", arch="toy", details={"says": text}, **columns)
    return store


def test_every_version_is_kept_although_they_came_under_one_name(store):
    kept = [(one.id, one.intact_path("toy").read_text()) for one in store.versions()]
    assert kept == [(1, "one"), (2, "two"), (3, "three")]


def test_previous_is_the_model_that_was_current_before(store):
    for model_id in (3, 1, 1):
        store.make_current(model_id)
    assert store.usage().own == [1, 3]
    assert [store.find(word).id for word in (None, "Previous", "2")] == [1, 3, 2]
    with pytest.raises(UserError, match="Choose from: 1, 2, 3, built-in, current, previous"):
        store.find(7)


@pytest.mark.parametrize("earlier", [[], [1, "Built-In"], [1, 0]])
def test_previous_leads_back_to_the_built_in_model(store, earlier):
    for choice in (*earlier, 2):
        store.make_current(choice)
    assert store.usage().own == [2]
    store.make_current("previous")
    assert store.find(None) is None and not any(one.current for one in store.versions())
    assert store.find("previous").id == 2


def test_choosing_the_built_in_model_while_it_is_current_can_be_taken_back(store):
    for choice in ("built-in", "previous"):
        store.make_current(choice, chosen=True)
    assert store.usage() == Usage()


def test_previous_leaves_what_was_there_before_the_mistake(store):
    store.make_current(1)
    store.make_current(2)
    store.make_current(3, chosen=True)
    store.make_current("previous", chosen=True)
    assert store.usage() == Usage(2, [1], chosen=False)
    store.make_current("previous")
    assert store.usage() == Usage(3, [2, 1], chosen=True)


@pytest.mark.parametrize(
    ("new", "anyway", "current", "said"),
    [
        (0.081, False, False, "worse than the built-in model: its error is 0.0810 against 0.0630"),
        (None, False, False, "does not take over. It never rained. To take"),
        (0.063, False, True, "as good as"),
        (0.05, False, True, "better than"),
        (0.081, True, True, "worse than"),
    ],
)
def test_even_a_first_model_takes_over_only_if_it_proves_no_worse(
    store, new, anyway, current, said
):
    errors = new and Errors("the built-in model", "9 cases", "error", new, 0.063)
    took, outcome = store.take_over(1, errors, untested="It never rained.", anyway=anyway)
    assert took == store.versions()[0].current == current and said in outcome
    assert (f"`{store.package} use 1" in outcome) != current


def test_a_damaged_file_is_refused_until_it_is_added_again(store, tmp_path):
    third = store.versions()[2]
    third.path.write_text("thr")
    with pytest.raises(UserError, match=r"model 3.*missing or has changed"):
        third.intact_path("toy")
    assert store.add(tmp_path / "trial.keras", arch="toy", details={}) == third
    assert third.intact_path("toy").read_text() == "three"
