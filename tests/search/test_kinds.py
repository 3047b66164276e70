"""What the Kinds screen is told, with the page's labels as they stand."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lsml_dask.errors import InputError
from lsml_dask.index.built_in import Outlier
from lsml_dask.search.kinds import Kinds
from lsml_dask.storage.store import Store
from tests.support import SMALL_CELLS, blobs, index

POINTS, CLASSES = blobs(400, 16, 8, spread=0.5)
POINTS[399] = 40
POINTS[[390, 391]] = POINTS[6] + [[0.001], [0.004]]
CLASSES[[390, 391]] = CLASSES[6]


def truth(*items):
    return {str(item): f"kind {CLASSES[int(item)]}" for item in items}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    store = tmp_path_factory.mktemp("kinds") / "store"
    index(POINTS, store, method="none")
    return Kinds(Store.open(store).generation())


def test_the_first_groups_are_one_of_each_kind(kinds):
    groups = kinds.groups({}, 8)
    assert len(set(truth(*(group.id for group in groups)).values())) == 8 and groups[:3] == kinds.groups({}, 8)[:3]
    for group in groups:
        assert len(group.members) == 11 and group.id not in group.members and group.label is None
        assert len(set(truth(group.id, *group.members).values())) == 1
    assert groups[0].id not in [group.id for group in kinds.groups({}, 8, skipped=[groups[0].id, "no such"])]


def test_later_rounds_offer_what_no_name_covers_and_then_guess(kinds):
    labels = truth(*(item for group in kinds.groups({}, 5) for item in (group.id, *group.members[::4])))
    later = kinds.groups(labels, 3)
    assert not set(truth(*(group.id for group in later)).values()) & set(labels.values())
    assert [group.label for group in later] == [None] * 3

    labels |= truth(*(group.id for group in later))
    last = [group for group in kinds.groups(labels, 10) if group.id != "399"]
    assert not labels.keys() & {item for group in last for item in (group.id, *group.members)}
    assert all(group.label in (truth(group.id)[group.id], None) for group in last)
    assert sum(group.label is not None for group in last) >= 5


def test_one_name_finds_more_of_its_kind(kinds):
    found = kinds.predicted(truth(3), "kind 3", 40, surest_first=True)
    assert set(truth(*(guess.id for guess in found)).values()) == {"kind 3"} and len(found) == 40
    with pytest.raises(InputError, match="No item has the label 'other'"):
        kinds.predicted(truth(3), "other", 40)


def test_the_review_starts_with_the_least_sure_and_the_wrong_label(kinds):
    labels = truth(*range(48)) | {"9": "kind 2", "50": "misspelt", "no such": "kind 1"}
    confidences = [guess.confidence for guess in kinds.predicted(labels, "kind 1", 1000)]
    assert confidences == sorted(confidences) and 40 <= len(confidences) <= 46
    first, *_, last = kinds.doubted(labels, 1000)
    assert first[:3] == ("9", "kind 2", "kind 1") and first.doubt > 0.9 and last.given == "misspelt"
    listed = kinds.kinds(labels)
    assert [kind.given for kind in listed] == [6, 5, 7, 6, 6, 6, 6, 6, 1]
    assert listed[0].example == "0" and listed[0].predicted == pytest.approx(44, abs=3)


def test_the_page_has_the_last_word_over_published_labels(store, tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n0,a\n1,b\n2,c\n")
    index(POINTS[:20], store, labels=tmp_path / "labels.csv", method="none")
    kinds = Kinds(Store.open(store).generation())
    assert [kind[:2] for kind in kinds.kinds({"1": None, "2": "a", "3": "D"})] == [("a", 2), ("D", 1)]
    assert len(kinds.groups({}, 100)) == 17 and kinds.groups(dict.fromkeys(map(str, range(20)), "a"), 5) == []


def test_a_mark_parts_two_copies_at_once(kinds):
    assert kinds.copies([], 0, 10) == (1, [["6", "390", "391"]]) and kinds.copies([], 1, 10) == (1, [])
    assert kinds.copies([("6", "391"), ("6", "no such")], 0, 10) == (1, [["6", "390"]])
    assert kinds.copies([("6", "391"), ("390", "6"), ("390", "391")], 0, 10) == (0, [])


@pytest.mark.parametrize("count", [0, 1001])
def test_a_bad_count_is_refused(kinds, count):
    with pytest.raises(InputError, match="from 1 to 1,000"):
        kinds.groups({}, count)


def test_oddness_is_the_distance_to_the_nearest_five_also_for_placed_items(store, tmp_path):
    points = np.vstack([blobs(1200, 8, 8)[0], np.full((2, 8), 30)])
    for count in (1200, 1202):
        np.save(tmp_path / "in.npy", points[:count])
        index(tmp_path / "in.npy", store, method="none", refit="never", set=SMALL_CELLS)
    generation = Store.open(store).generation()
    expected = np.sort(cdist(points, points), axis=1)[:, 1:6].mean(axis=1)
    whole = Outlier(generation).take(np.arange(1202)).to_numpy()
    assert generation.deltas and np.median(whole / expected) == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(Outlier(generation).take(np.array([1201, 5])), whole[[1201, 5]], rtol=1e-5)
    assert Kinds(generation).oddest(2) == [("1200", whole[1200]), ("1201", whole[1201])]
