"""Filters, groups and refining, against the slow and obvious answer."""

import json
import operator
import weakref
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import InputError, open_index
from lsml_dask.search import answering, grouping, retrieving
from lsml_dask.search.examples import Examples
from tests import references
from tests.support import blobs, index, overlap

COUNT = 6000
OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass
class Archive:
    store: object
    index: object
    points: np.ndarray
    table: pd.DataFrame

    def expected(self, row, k, passes=True, group_by=None):
        order = np.argsort(np.linalg.norm(self.points - self.points[row], axis=1))
        order = order[(np.broadcast_to(passes, len(order)) & (np.arange(len(order)) != row))[order]]
        if group_by:
            values = self.table[group_by].iloc[order]
            order = order[(values.isna() | ~values.duplicated()).to_numpy()]
        return self.table.index[order[:k]].tolist()


def archive_in(folder, count, **options):
    """Build an archive in two nights, so that it has a delta and items that have moved."""
    points, labels = blobs(count, 6, 5, spread=0.5)
    rng = np.random.default_rng(1)
    columns = {
        "region": [f"r{label}" for label in labels],
        "year": pd.array(np.where(rng.random(count) < 0.1, None, rng.integers(1900, 2000, count)), "Int64"),
        "object": [None if row % 50 == 0 else f"o{row // 5 // 4}-{row % 5}" for row in range(count)],
        "decade": labels * 4 + np.digitize(points[:, 0], [-1, 0, 1]),
        "mostly": np.where(rng.random(count) < 0.01, np.arange(count), -1),
        "rare": np.arange(count) % (count // 6) == 7,
    }
    table = pd.DataFrame(columns, [f"item {row}" for row in range(count)])
    store = folder / "store"
    first = slice(count - count // 30)
    index(points[first], store, ids=table.index[first], metadata=table, method="none", dim=0, **options)
    index(points[20:], store, ids=table.index[20:], no_refit=True)
    return Archive(store, open_index(store), points[20:], table[20:])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return archive_in(tmp_path_factory.mktemp("small"), 900)


@pytest.fixture(scope="module")
def celled(tmp_path_factory):
    return archive_in(tmp_path_factory.mktemp("celled"), COUNT, set={"graph": {"exact_below": 1, "cell_rows": 8}})


def ids(results):
    return [result.id for result in results]


columns = st.sampled_from([None, "region", "year", "object"])


@given(st.integers(0, 879), st.integers(1, 40), st.sampled_from([*OPERATORS, "!=", None]), columns, columns, columns)
def test_any_mix_of_filters_and_groups_gives_the_obvious_answer(small, row, k, sign, same, different, group_by):
    table = small.table
    passes = np.ones(880, bool)
    if sign:
        equal = (table.year == 1950).fillna(False)
        passes &= np.array(~equal if sign == "!=" else OPERATORS[sign](table.year, 1950).fillna(False), bool)
    for column, wanted in ((same, True), (different, False)):
        if column:
            shares = table[column].notna() & (table[column] == table[column].iloc[row])
            passes &= np.array(shares.fillna(False), bool) == wanted
    how = {"where": sign and f"year {sign} 1950", "same": same, "different": different, "group_by": group_by}
    assert ids(small.index.query(id=table.index[row], k=k, **how)) == small.expected(row, k, passes, group_by)


@pytest.mark.parametrize(
    "how, passing",
    [
        ({"where": "year<1950"}, lambda table, row: (table.year < 1950).fillna(False)),
        ({"where": ["year=1901", "year=1902"]}, lambda table, row: table.year.isin([1901, 1902])),
        ({"where": "rare=true"}, lambda table, row: table.rare),
        ({"where": "year="}, lambda table, row: table.year.isna()),
        ({"different": "region"}, lambda table, row: table.region != table.region.iloc[row]),
        ({"same": "region", "where": "year!="}, lambda t, row: (t.region == t.region.iloc[row]) & t.year.notna()),
    ],
)
def test_among_cells_a_filter_finds_k_however_rare_or_far(celled, how, passing):
    rows = range(0, COUNT - 20, 97)
    found = [ids(results) for results in celled.index.query_batch(ids=celled.table.index[rows], **how)]
    truth = [celled.expected(row, 20, np.array(passing(celled.table, row), bool)) for row in rows]
    assert list(map(len, found)) == list(map(len, truth)) and overlap(truth, found) > 0.95
    assert found[3] == ids(celled.index.query(id=celled.table.index[rows[3]], **how))


def test_a_value_that_fills_the_results_is_left_out_of_the_index(small, monkeypatch):
    monkeypatch.setattr(answering, "_COMMON", 1)
    monkeypatch.setattr(answering, "SPARE", 8)
    monkeypatch.setattr(retrieving, "SPARE", 8)
    regions = small.table.region
    found = small.index.query_batch(ids=small.table.index[:9], different=["region", "object"])
    assert list(map(ids, found)) == [small.expected(n, 20, np.array(regions != regions.iloc[n])) for n in range(9)]


def test_the_table_of_items_that_share_a_value_is_whole(small, lsml, tmp_path):
    lsml("neighbors", small.store, tmp_path / "same.parquet", "--same", "object")
    lists = pd.read_parquet(tmp_path / "same.parquet").groupby("id").neighbor_id.agg(list)
    assert len(lists) == small.table.object.count()
    assert lists["item 31"] == ids(small.index.query(id="item 31", same="object"))


@pytest.mark.parametrize("column", ["region", "decade", "mostly"])
def test_groups_are_found_behind_huge_ones_alone_and_in_a_batch(celled, column):
    rows = range(0, COUNT - 20, 499)
    found = list(map(ids, celled.index.query_batch(ids=celled.table.index[rows], k=8, group_by=column)))
    assert overlap([celled.expected(row, 8, group_by=column) for row in rows], found) > 0.97
    assert found[3] == ids(celled.index.query(id=celled.table.index[rows[3]], k=8, group_by=column))


def test_groups_that_fill_the_longest_list_leave_the_index(small, monkeypatch):
    monkeypatch.setattr(grouping, "_LONGEST_FOR_FEW", 64)
    assert ids(small.index.query(id="item 21", k=6, group_by="region")) == small.expected(1, 6, group_by="region")


def test_the_command_the_table_and_python_agree(small, lsml, tmp_path):
    flags = "-k", 4, "--where", "year>=1920", "--different", "object", "--group-by", "region", "--column", "year"
    assert lsml("neighbors", small.store, tmp_path / "all.parquet", *flags).status == 0
    lists = pd.read_parquet(tmp_path / "all.parquet").groupby("id")
    for name in small.table.index[::200]:
        results = small.index.query(id=name, k=4, where="year>=1920", different="object", group_by="region")
        years = small.table.year[ids(results)].tolist()
        printed = [{**found._asdict(), "metadata": {"year": year}} for found, year in zip(results, years, strict=True)]
        assert lsml("query", small.store, "--id", name, "--json", *flags).json["results"] == printed
        table = lists.get_group(name)
        assert (table.neighbor_id.tolist(), table.year.tolist()) == (ids(results), years) and len(years) == 4


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--where", "colour=red"], "no column 'colour'. The columns are: region (text), year (number)"),
        (["--group-by", "colour"], "folder (text), duplicate (text)"),
        (["--column", "colour"], "no column 'colour'"),
        (["--where", "year>old"], "year takes a value such as 1900"),
        (["--where", "year>1,900"], "year takes a value such as 1900"),
        (["--where", "rare=perhaps"], "true or false"),
        (["--where", "region>5"], "region holds text, such as 'r"),
        (["--where", "year"], "is no condition"),
        (["--where", "year=1 or __import__('os')"], "year takes a value"),
        (["--like", "item 31", "--unlike", "item 31"], "Leave one out"),
        (["--unlike", "nobody"], "No item has the id 'nobody'"),
    ],
)
def test_a_bad_query_is_refused_with_what_there_is(small, lsml, flags, words):
    assert words in lsml("query", small.store, "--id", "item 30", *flags).refusal


def test_a_new_vector_takes_filters_but_has_no_values_of_its_own(small):
    found = small.index.query(small.points[5] + 1e-3, where="region!=r0", k=5)
    assert ids(found) == small.expected(5, 5, (small.table.region != "r0").to_numpy())
    with pytest.raises(InputError, match="Search by its id"):
        small.index.query(small.points[5], same="region")


def test_marks_are_obeyed_within_a_filter(tmp_path):
    points = np.arange(30.0)[:, None] ** 1.1
    sides = {"side": ["even", "odd"] * 15}
    index(points, tmp_path, metadata=sides, pairs=[(0, 28, 1), (0, 29, 1), (0, 2, 0)], method="none")
    assert ids(open_index(tmp_path).query(id=0, k=3, where="side=even")) == ["4", "6", "28"]
    assert ids(open_index(tmp_path).query(id=0, k=2, group_by="side")) == ["28", "29"]


def test_examples_refine_a_search_and_leave_its_results(tmp_path, lsml):
    points, labels = blobs(1200, 8, 6, spread=2.0)
    index(points, tmp_path, method="none", metadata={"half": np.arange(1200) < 600})
    opened = open_index(tmp_path)
    gains = []
    for row in range(24):
        shown, unrefined = np.split(np.array(ids(opened.query(id=row, k=40)), int), [10])
        liked = labels[shown] == labels[row]
        results = opened.query(id=row, k=30, like=shown[liked], unlike=shown[~liked])
        refined = np.array(ids(results), int)
        assert not {row, *shown} & {*refined} and (np.diff([result.distance for result in results]) >= 0).all()
        gains.append(np.mean(labels[refined] == labels[row]) - np.mean(labels[unrefined] == labels[row]))
    assert np.mean(gains) > 0.05
    alone = opened.query(like=[3, 9, 15], unlike=4, where="half=no")
    assert len(alone) == 20 and min(map(int, ids(alone))) >= 600
    ran = lsml("query", tmp_path, "--like=3", "--like=9", "--like=15", "--unlike=4", "--where=half=no", "--json")
    assert json.loads(ran.out)["results"] == [result._asdict() for result in alone]


@given(st.integers(1, 4), st.integers(0, 4), st.integers(12, 40), st.sampled_from([12, 70]), st.integers(0, 9))
def test_refining_is_the_recipe_written_out(liked, unliked, count, width, seed):
    points = 100 + np.random.default_rng(seed).normal(size=(liked + unliked + count, width)) * np.arange(1, width + 1)
    found = Examples(points[:liked], points[liked:-count]).order(points[-count:])
    assert np.abs(np.argsort(found) - np.argsort(references.refined_order(points, liked, unliked))).mean() < 0.5


@pytest.mark.parametrize("count", [0, 1, 2, 30])
def test_refining_among_copies_is_harmless(count):
    with np.errstate(all="raise", under="ignore"):
        assert sorted(Examples(np.ones((2, 3)), np.ones((1, 3))).order(np.ones((count, 3)))) == list(range(count))


def test_crossing_out_a_copy_of_the_query_leaves_its_neighbours_in_order():
    points = blobs(200)[0]
    plain = Examples(points[:1], points[:0]).order(points[1:])
    assert overlap([plain[:10]], [Examples(points[:1], points[:1] + 1e-3).order(points[1:])[:10]]) >= 0.9


def test_a_searcher_and_its_chunks_are_freed_as_soon_as_it_is_dropped(small):
    opened = open_index(small.store)
    opened.query(id="item 30", where="year>1950", same="region", group_by="duplicate").to_arrow()
    held = [weakref.ref(part) for part in (opened._searcher, opened._searcher.metadata, opened._searcher.space(True))]
    del opened
    assert [part() for part in held] == [None] * 3
