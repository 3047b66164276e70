"""A run says what it learned, and never passes over feedback in silence."""

import re

import numpy as np
import pytest

from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import index, judged_lists, masked_blobs, name_of, write_pairs


@pytest.fixture
def judged(tmp_path):
    points, labels = masked_blobs()
    np.save(tmp_path / "x.npy", points)
    similar, dissimilar = judged_lists(points, labels, 60)
    rows = [*((a, b, 1) for a, b in similar), *((a, b, 0) for a, b in dissimilar)]
    (tmp_path / "clicks.csv").write_text("".join(f"{a},{b},{mark}\n" for a, b, mark in rows))
    return tmp_path / "x.npy"


def test_a_run_ends_in_plain_words_and_leaves_the_methods_to_info(judged, store, lsml):
    assert "no marks or labels" in lsml("index", judged, "--store", store).out.splitlines()[-1]
    ran = lsml("index", judged, "--store", store, "--pairs", judged.with_name("clicks.csv"))
    words, _, churn = ran.out.splitlines()[-1].partition(" About ")
    assert re.match(r"Learned from \d+ marks\. .* items that you did not judge\.$", words)
    assert re.fullmatch(r"\d+ in 10 results are new\.", churn)
    info = lsml("info", store).out
    assert "contrastive" not in ran.out + ran.err and "contrastive,lsml" in info and words in info
    again = lsml("index", judged, "--store", store, "--json").json
    assert (again["verdict"], again["refitted"], again["churn"]) == (words, False, 0)


@pytest.mark.parametrize(
    ("method", "unused"),
    [
        ("none", "labels or similar pairs or dissimilar pairs or weights or triplets"),
        ("rca", "dissimilar pairs or weights or triplets"),
        ("lsml", "triplets"),
        ("contrastive,lsml", None),
    ],
)
def test_feedback_that_the_method_cannot_use_is_named(photos, store, tmp_path, method, unused):
    a, b, c, d = map(name_of, (0, 3, 1, 4))
    (tmp_path / "pairs.csv").write_text(f"a,b,similar,weight\n{a},{b},1,3\n{a},{c},0,1\n")
    (tmp_path / "triplets.csv").write_text(f"query,closer,farther\n{c},{d},{a}\n")
    outcome = index(photos, store, method=method, pairs=tmp_path / "pairs.csv", triplets=tmp_path / "triplets.csv")
    assert re.findall(r"learns nothing from (.*?)\.", " ".join(outcome.notes)) == [unused] * bool(unused)
    assert "2 marks and 1 triplet" in outcome.verdict


def test_a_changed_weight_is_learned(photos, store, tmp_path):
    for weight, committed in ((2, True), (2, False), (3, True)):
        (tmp_path / "log.csv").write_text(
            f"a,b,weight\n{name_of(0)},{name_of(3)},{weight}\n{name_of(1)},{name_of(4)},1"
        )
        assert index(photos, store, method="lsml", pairs=tmp_path / "log.csv").committed == committed


def test_new_feedback_without_a_refit_is_a_warning_until_it_is_learned(photos, taught, tmp_path, lsml):
    save_batch(Store.open(taught), [Judgement(name_of(0), name_of(1), False)])
    ran = lsml("index", photos, "--store", taught, "--no-refit", "--pairs", write_pairs(tmp_path / "new.csv", 20))
    assert all(words in ran.err for words in ("it is not learned", "new.csv, which is new", "1 later batch"))
    assert "Kept what generation 1 learned" in ran.out and "Not learned yet: " in lsml("info", taught).out
    index(photos, taught)
    assert lsml("info", taught, "--json").json["unlearned"] == []


def test_a_list_that_is_given_anew_names_what_it_drops(photos, taught, tmp_path, caplog):
    more = write_pairs(tmp_path / "more.csv", 3, 20)
    index(photos, taught, pairs=[tmp_path / "pairs.csv", more], exclude="drafts")
    assert "dropped" not in caplog.text
    index(photos, taught, pairs=more, exclude="raw")
    assert f"dropped: {tmp_path / 'pairs.csv'}." in caplog.text


def test_a_parameter_has_one_spelling(photos, taught, lsml):
    for options, expected in [
        ({"set": "lsml.n_neighbors=5"}, ["lsml.n_neighbors=5"]),
        ({"set": ["LSML.n-neighbors=7", "kernel_rca.shrinkage=2"]}, ["kernel-rca.shrinkage=2", "lsml.n_neighbors=7"]),
        ({"unset": "lsml.n-neighbors"}, ["kernel-rca.shrinkage=2"]),
    ]:
        index(photos, taught, **options)
        assert lsml("info", taught, "--json").json["settings"]["set"] == expected


def test_feedback_from_python_is_called_by_its_argument(photos, store):
    pairs = [(name_of(number), name_of(number + 3)) for number in range(12)]
    index(photos, store, pairs=pairs[:10], method="lsml")
    assert (
        index(photos, store, pairs=pairs).reason == "Refitted for the feedback: the argument pairs=, which has changed."
    )
