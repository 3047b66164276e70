import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import arrays
from lsml_dask.numbering import Numbering


def columns(most):
    runs = st.lists(st.tuples(st.integers(-1, most - 4), st.integers(1, 4)), max_size=8)
    return runs.map(lambda drawn: [first + step * (first >= 0) for first, length in drawn for step in range(length)])


def of(numbers):
    return Numbering.of(np.array(numbers, np.int64))


def distinct(numbers):
    return list(dict.fromkeys(number for number in numbers if number >= 0))


@given(columns(20), st.data())
def test_it_reads_as_its_array_does(numbers, data):
    ours = of(numbers)
    span = slice(*data.draw(st.slices(len(numbers))).indices(len(numbers))[:2])
    assert ours[:].tolist() == ours[np.arange(len(numbers))].tolist() == numbers
    assert span.start < 0 or span.stop < 0 or ours[span].tolist() == numbers[span]
    assert ours.equals(Numbering.of_runs(*ours.runs.T)) and ours.equals(Numbering.joined(ours.batches(3)))
    assert ours.missing()[:].tolist() == [row for row, number in enumerate(numbers) if number < 0]
    assert ours.numbers()[:].tolist() == [number for number in numbers if number >= 0]
    assert ours.repeats() == (len(distinct(numbers)) < len(ours.present()))


@given(columns(20), columns(12), columns(30))
def test_each_operation_is_that_on_lists(numbers, rows, values):
    numbers = (numbers + [-1] * 12)[:12]
    chosen = distinct(rows)
    assert of(numbers).take(of(rows)).equals(of([numbers[row] if row >= 0 else -1 for row in rows]))
    assert of([-1, *chosen]).inverse(12).equals(of([chosen.index(n) + 1 if n in chosen else -1 for n in range(12)]))
    assert of(sorted(chosen)).rank(np.arange(13)).tolist() == [sum(row < n for row in chosen) for n in range(13)]
    values = (values + [5] * 12)[: len(chosen)]
    expected = np.array(numbers)
    expected[chosen] = values
    assert (changed := of(numbers).put(of(chosen), of(values))).equals(of(expected))
    assert changed.differences(of(numbers)).equals(of(np.flatnonzero(expected != numbers)))


def test_its_size_follows_the_change_and_not_the_length():
    rows = Numbering.counting(10**12).without(of([5, 10**9]))
    assert len(rows.runs) == 5 and rows.numbers().inverse(10**12)[np.array([4, 5, 10**10])].tolist() == [
        4,
        -1,
        10**10 - 2,
    ]


@given(st.lists(st.integers(0, 30)), st.lists(st.integers(-1, 31)))
def test_searching_a_table_by_blocks_equals_searching_it_whole(monkeypatch, table, values):
    monkeypatch.setattr(arrays, "_SEARCH_ROWS", 3)
    table = np.sort(np.array(table, int))
    values = np.array(values, int)
    assert arrays.insertion_points(table, values).tolist() == np.searchsorted(table, values).tolist()
