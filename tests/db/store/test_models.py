import pytest

from db.store.models import ModelStore
from db.support.errors import UserError
from db.support.models.versions import choose_version, in_order_of_use
from db.workspace import Workspace


@pytest.fixture
def store(tmp_path):
    """Three versions, whose files hold `one`, `two` and `three`. None is current."""
    store = ModelStore.nowcast(Workspace(tmp_path / "workspace", create=True))
    for text in ("one", "two", "three"):
        (tmp_path / "trial.keras").write_text(text)
        store.add(tmp_path / "trial.keras", arch="toy", details={"says": text})
    return store


def test_every_version_is_kept_although_they_came_under_one_name(store):
    kept = [(one.id, one.intact_path("toy").read_text()) for one in store.versions()]
    assert kept == [(1, "one"), (2, "two"), (3, "three")]


def test_previous_is_the_model_that_was_current_before(store):
    for model_id in (3, 1, 1):
        store.make_current(model_id)
    versions = store.versions()
    assert [one.id for one in in_order_of_use(versions)] == [1, 3]
    assert [choose_version(versions, word).id for word in (None, "Previous", "2")] == [1, 3, 2]
    with pytest.raises(UserError, match="Choose from: 1, 2, 3, current, previous"):
        choose_version(versions, 7)


def test_a_damaged_file_is_refused_until_it_is_added_again(store, tmp_path):
    third = store.versions()[2]
    third.path.write_text("thr")
    with pytest.raises(UserError, match=r"model 3.*missing or has changed"):
        third.intact_path("toy")
    assert store.add(tmp_path / "trial.keras", arch="toy", details={}) == third
    assert third.intact_path("toy").read_text() == "three"
