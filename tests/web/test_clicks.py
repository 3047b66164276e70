"""The batches in which the page stores marks and labels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask.storage import clicks
from lsml_dask.storage.clicks import Judgement, Label
from lsml_dask.storage.sealed import read_sealed
from lsml_dask.storage.store import Store
from tests.support import blobs, index

ENTRIES = [
    Judgement("1", "secret", True, by="night shift"),
    Judgement("2", "1", False, shown_by=2, against=1),
    Label("secret", "private kind", token="first"),
    Label("2", "jug"),
]


@pytest.fixture
def opened(store):
    index(blobs(12)[0], store, method="none")
    return Store.open(store)


def test_entries_come_back_as_saved_and_an_item_can_be_erased_from_them(opened):
    assert clicks.save_batch(opened, ENTRIES) == 1
    assert clicks.save_batch(opened, [Label("2", None)]) == 2
    entries = list(clicks.read_batches(opened, 1, 2))
    assert entries[:-1] == ENTRIES
    assert clicks.standing(entries) == {("1", "secret"): True, ("1", "2"): False}
    assert clicks.standing_labels(entries) == {"secret": "private kind"}

    batch = read_sealed(opened.files, "feedback/00000001.json")
    erased = clicks.without(batch, "secret".__eq__)
    assert "secret" not in str(erased) and "private kind" not in str(erased)
    assert [len(erased[section]) for section in ("judgements", "labels")] == [1, 1]
    assert clicks.without(batch, "other".__eq__) == batch


@given(st.lists(st.sampled_from(["jug", "bowl", None, "undo", "redo", "resend"]), max_size=12))
def test_a_history_of_labels_behaves_as_an_undo_stack(actions):
    history = []
    done = []
    undone = []
    for number, action in enumerate(actions):
        token = f"t{number}"
        if action == "undo" and done:
            undone.append((token, done.pop()))
            history.append(Label("1", None, token=token, undoes=undone[-1][1].token))
        elif action == "redo" and undone:
            undo_token, entry = undone.pop()
            done.append(entry)
            history.append(Label("1", None, token=token, undoes=undo_token))
        elif action == "resend" and history:
            history.append(history[number % len(history)])
        elif action in ("jug", "bowl", None):
            undone.clear()
            done.append(Label("1", action, token=token))
            history.append(done[-1])
        assert clicks.in_force(history) == done
