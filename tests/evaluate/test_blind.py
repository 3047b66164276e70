"""The blind check: its statistics, and its questions on a real store."""

from dataclasses import replace

import numpy as np
import pytest

from lsml_dask import InputError
from lsml_dask.evaluate.blind import Tally, share_of
from lsml_dask.search.blind import BlindCheck, last_outcome, opponent, outcome
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import index, masked_blobs, matrix, nearest

POINTS, LABELS = masked_blobs(400)
TAUGHT = 120


@pytest.mark.parametrize("chance", [0.5, 0.9])
def test_an_interval_that_is_read_after_every_throw_rarely_ever_misses(chance):
    throws = np.arange(1, 61)
    bounds = np.array([[share_of(min(hits, count), count)[1:] for hits in range(61)] for count in throws])
    hits = np.cumsum(np.random.default_rng(0).random((4000, 60)) < chance, axis=1)
    low, high = np.moveaxis(bounds[throws - 1, hits], -1, 0)
    assert 0.005 < ((chance < low) | (chance > high)).any(axis=1).mean() <= 0.05


def test_only_queries_with_one_right_result_tell_the_sides_apart():
    assert Tally(both=3, first_only=12, second_only=1).better == 0
    assert Tally(first_only=1, second_only=12, neither=500).better == 1
    assert not Tally(first_only=4).is_settled
    assert Tally(both=150, first_only=1, second_only=1).is_level and not Tally(0, 40, 40, 0).is_level


def test_the_answers_that_are_said_to_settle_it_do_so():
    tally = Tally(both=10, first_only=6, second_only=2, neither=2)
    growth = 1 + tally.queries_to_settle() / tally.queries
    assert Tally(*(growth * count for count in (10, 6, 2, 2))).better == 0
    assert Tally(*(0.7 * growth * count for count in (10, 6, 2, 2))).better is None


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    """Build a store whose first generation was taught nothing, and whose second has new ids and labels."""
    folder = tmp_path_factory.mktemp("blind")
    np.savez(folder / "x.npz", X=POINTS, ids=[f"old name {row}" for row in range(len(POINTS))])
    index(folder / "x.npz", folder / "store")
    plain = matrix(folder / "store")
    labels = {str(row): LABELS[row] for row in range(TAUGHT)}
    np.savez(folder / "x.npz", X=POINTS, ids=list(map(str, range(len(POINTS)))))
    index(folder / "x.npz", folder / "store", labels=labels, method="rca")
    return Store.open(folder / "store"), nearest(plain, 10), nearest(matrix(folder / "store"), 10)


def check_of(store):
    return BlindCheck(Searcher(store.generation()), Searcher(opponent(store, store.generation())))


def test_questions_are_untaught_shuffled_and_from_one_generation_each(twice):
    store, old, new = twice
    questions = check_of(store).questions(30, 0, lambda name: int(name) % 2 == 0)
    sides = []
    for query, candidates in questions:
        assert int(query) >= TAUGHT and int(query) % 2
        sides.append([(int(name) in new[int(query)]) - (int(name) in old[int(query)]) for name in candidates])
    assert len(questions) == 30 and sides.count([1, -1]) + sides.count([-1, 1]) == 30
    assert 8 < sides.count([1, -1]) < 22
    assert check_of(store).questions(5, 0, lambda name: True) == []
    assert opponent(store, store.generation(1)) is None
    with pytest.raises(InputError, match="only one of the two"):
        check_of(store).answer("200", "200", True)


def test_a_judge_finds_the_better_generation_and_the_store_says_so(twice, lsml):
    store = twice[0]
    check = check_of(store)
    answers = []
    assert last_outcome(store.generation()) is None
    while not outcome(answers, 1, 2).is_settled:
        judged = {name for answer in answers for name in answer.ids}
        for query, candidates in check.questions(5, len(answers), judged.__contains__):
            answers += [check.answer(query, name, bool(LABELS[int(query)] == LABELS[int(name)])) for name in candidates]
    save_batch(store, answers)
    found = last_outcome(store.generation())
    assert found.better == 2 and found.answers == len(answers) <= 60
    assert "generation 2 was better than generation 1" in found.sentence
    assert lsml("evaluate", store.url).out == f"{found.sentence}\n", "its answers must not be scored as later marks"
    assert lsml("evaluate", store.url, "--json").json["blind_check"] == found.as_json()
    assert found.sentence in lsml("info", store.url).out
    later, earlier = found.as_json()["shares"]
    assert later["low"] < later["share"] <= later["high"] and later["share"] > earlier["share"]


def test_a_check_belongs_to_a_fit_and_not_to_the_generations_around_it(store, lsml):
    for method in ("none", "lsml", "rca"):
        index(POINTS[:99], store, labels=LABELS[:99], method=method)
    wins = [
        Judgement(str(row), str(side), side == 3, shown_by=side, against=5 - side)
        for row in range(9)
        for side in (2, 3)
    ]
    save_batch(Store.open(store), wins)
    lsml("rollback", store, 1)
    index(POINTS[:100], store, no_refit=True)
    lsml("rollback", store, 2, "--learning-only")
    found = {number: last_outcome(Store.open(store).generation(number)) for number in range(1, 6)}
    assert {number: check.better for number, check in found.items() if check} == {2: 3, 3: 3, 5: 3}


def test_an_answer_counts_until_it_is_undone_and_only_with_its_partner():
    first = Judgement("q", "new", True, shown_by=2, against=1, token="t")
    second = Judgement("q", "old", False, shown_by=1, against=2)
    in_the_open = Judgement("q", "old", True)
    assert outcome([first], 1, 2).answers == 0
    assert outcome([first, second, in_the_open], 1, 2).tally == Tally(first_only=1)
    assert outcome([first, second, Judgement("q", "new", None, undoes="t")], 1, 2).answers == 0
    assert outcome([first, replace(second, against=3)], 1, 2).answers == 0
    assert "neither generation 2 nor 1 is surely better yet" in outcome([first, second], 1, 2).sentence
