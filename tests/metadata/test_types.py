"""A column as a spreadsheet writes it gets the values that its owner meant, or a message that names the cell."""

import csv
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.compute.workspace import Workspace
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.metadata.coded import Coded
from lsml_dask.metadata.conditions import Condition, holding
from lsml_dask.metadata.importing import import_extras
from lsml_dask.tables.extras import sheet_extras
from lsml_dask.tables.headers import Column
from lsml_dask.tables.matching import Matcher


def imported(path):
    extras = sheet_extras(str(path), {"id": Column(["id"])})
    found = import_extras(extras, Matcher(Lookup.of(keys_of(map(str, range(400)))), "", str), Workspace().shelf())
    return pa.parquet.read_table(pa.BufferReader(found.parts[0].tobytes())), found.notes


def read(folder, cells, separator=",", **others):
    with open(path := folder / "table.csv", "w", newline="") as file:
        rows = zip(range(len(cells)), cells, *others.values(), strict=True)
        csv.writer(file, delimiter=separator).writerows([["Our things"], [], ["ID", "x", *others], *rows])
    return imported(path)[0]["x"].to_pylist()


MARCH = [date(2021, 3, 4), date(2021, 3, 14)]


@pytest.mark.parametrize(
    "cells, values",
    [
        (["1", " -2 ", "", "−3", "N/A"], [1, -2, None, -3, None]),
        (["１２．５", "#DIV/0!"], [12.5, None]),
        (["007", "12"], ["007", "12"]),
        (["+4930123", "12345678901234567890"], ["+4930123", "12345678901234567890"]),
        (["NA", "NO", ""], ["NA", "NO", None]),
        (["1.5", "2", ".5", "1E+03"], [1.5, 2.0, 0.5, 1000.0]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,200", "1,234,567"], [1200, 1234567]),
        (["1,200", "12,5"], [1.2, 12.5]),
        (["1.200", "1.234,50"], [1200.0, 1234.5]),
        (["1\u202f234,5", "7"], [1234.5, 7.0]),
        (["1'234.50", "$3.00", "($1,000.00)", "-$4"], [1234.5, 3.0, -1000.0, -4.0]),
        (["$3", "€3"], ["$3", "€3"]),
        (["1987.1", "1987.10"], ["1987.1", "1987.10"]),
        (["1987.9", "1987.10"], ["1987.9", "1987.10"]),
        (["9.5", "12.50", "7"], [9.5, 12.5, 7.0]),
        (["123456789012345678", "123456789012345679"], [123456789012345678, 123456789012345679]),
        (["123456789012345679", "2.5"], ["123456789012345679", "2.5"]),
        (["1900", "(1946)", "1950", "1960"], [1900, 1946, 1950, 1960]),
        (["300", "(1946)", "45", "1960"], [300, None, 45, 1960]),
        (["1900", "c. 1850", "1950", "1960"], [1900, None, 1950, 1960]),
        (["10115", "20095", "80331", "01067"], ["10115", "20095", "80331", "01067"]),
        (["12", "13", "14", "14a"], ["12", "13", "14", "14a"]),
        (["1900", "1850c", "1950", "1960"], [1900, None, 1950, 1960]),
        (["3"] * 60 + ["3k"], [3] * 60 + [None]),
        (["123456789.012345678", "123456789.012345679"], ["123456789.012345678", "123456789.012345679"]),
        (["0.1234567890123456789", "0.5"], [0.1234567890123456789, 0.5]),
        (["1,5", "2.5"], ["1,5", "2.5"]),
        (["Zu\u0308rich ", "Zürich"], ["Zürich", "Zürich"]),
        (["Tea\xa0bowl", "Tea bowl\u200b"], ["Tea bowl", "Tea bowl"]),
        (["2021:03:04 10:30:00", "0000:00:00 00:00:00"], [datetime(2021, 3, 4, 10, 30), None]),
        (["Thu, 04 Mar 2021 10:30:00 GMT"], [datetime(2021, 3, 4, 10, 30)]),
        (["2021-03-04", "2021-03-14", "2021-03-04", "2021-02-30"], [*MARCH, MARCH[0], None]),
        (["12,50 €", "15%"], [12.5, 0.15]),
        (["TRUE", "false"], [True, False]),
        (["2021-03-04", "2021/3/14"], MARCH),
        (["04/03/2021", "14/03/2021"], MARCH),
        (["3/4/2021", "3/14/2021 0:00"], MARCH),
        (["04.03.2021", "14-Mar-2021"], MARCH),
        (["March 4, 2021", "14 mar 2021"], MARCH),
        (["3/14/2021 12:30 AM", "2021-03-04T12:00:00+01:00"], ["2021-03-14T00:30:00", "2021-03-04T12:00:00+01:00"]),
        (["1987.12.4", "1987.12.5"], ["1987.12.4", "1987.12.5"]),
        (["2021-02-30", "=1+1"], ["2021-02-30", "=1+1"]),
    ],
)
def test_cells_mean_what_their_owner_meant(tmp_path, cells, values):
    found = read(tmp_path, cells)
    assert found == values and list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    "cells, separator, words",
    [
        (["300", "1,200"], ",", "row 5: x is '1,200', which could be 1.2 or 1200"),
        (["300", "1.200"], ";", "row 5: x is '1.200'"),
        (["1/1/2021", "3/4/2021"], ",", "row 5: x is '3/4/2021', which could be 2021-03-04 or 2021-04-03"),
        (["3/14/21", "4-Mar-21"], ",", "row 4: x is '3/14/21', which could be a date of any century"),
    ],
)
def test_an_ambiguous_cell_is_named(tmp_path, cells, separator, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, cells, separator)


def test_a_late_cell_counts_as_much_as_an_early_one(tmp_path):
    assert read(tmp_path, [*map(str, range(300)), "2.5"])[-2:] == [299.0, 2.5]
    assert read(tmp_path, [*["1,200"] * 300, "2,5"])[-2:] == [1.2, 2.5]
    assert read(tmp_path, [*["4/3/2021"] * 300, "14/3/2021"])[-2:] == MARCH


def test_other_columns_settle_what_one_leaves_open(tmp_path):
    assert read(tmp_path, ["1.200", "3"], ";", price=["1,5", "2"]) == [1200, 3]
    assert read(tmp_path, ["4/3/2021"], sold=["25/3/2021"]) == MARCH[:1]


def test_a_workbook_keeps_its_types_and_an_odd_cell_is_named(tmp_path):
    book = openpyxl.Workbook()
    rows = [["007", 1.234, MARCH[0], True, 1900, "1,5"], *([n, 2, MARCH[1], False, 1901] for n in range(2))]
    for row in [["id", "price", "made", "sold", "year", "size"], *rows, [9, None, None, None, "c. 1900"]]:
        book.active.append(row)
    book.save(tmp_path / "things.xlsx")
    table, notes = imported(tmp_path / "things.xlsx")
    assert list(table[:1].to_pylist()[0].values()) == ["007", 1.234, MARCH[0], True, 1900, 1.5]
    assert "year is a number column, and has no value for 1 odd cell: 'c. 1900' in row 5" in notes[-1]


def test_text_from_parquet_is_normalised_too(tmp_path):
    tags = pa.array([["e\u0301 "], None, []], pa.large_list(pa.large_string()))
    place = pa.array(["e\u0301", "", "é"]).dictionary_encode()
    pa.parquet.write_table(pa.table({"id": [0, 1, 2], "tags": tags, "place": place}), tmp_path / "t.parquet")
    table = imported(tmp_path / "t.parquet")[0]
    assert (table["tags"].to_pylist(), table["place"].to_pylist()) == ([["é"], None, []], ["é", None, "é"])


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", "."), ("", ",")]),
    st.integers(0, 4),
)
def test_numbers_in_any_locale_are_read_back_or_refused(tmp_path_factory, numbers, marks, places):
    values = [number / 10**places for number in numbers]
    cells = [f"{value:,.{places}f}".translate({ord(","): marks[0], ord("."): marks[1]}) for value in values]
    try:
        assert read(tmp_path_factory.mktemp("locale"), cells, ";" if marks[1] == "," else ",") == values
    except InputError as error:
        assert "could be" in str(error) and places in (0, 3)


NEW_YORK = pa.array(
    [datetime(2021, 3, 5, hour, 30, tzinfo=UTC) for hour in (4, 6)], pa.timestamp("s", "America/New_York")
)
TAGS = pa.array([["beach"], ["big dog", "beach"], ["city", None], [], None])


def passing(values, conditions, field=None):
    parsed = [Condition.parse(text, pa.schema([field or pa.field("x", values.type)])) for text in conditions]
    return np.flatnonzero(holding(parsed, Coded.of(pa.chunked_array([values])))).tolist()


@pytest.mark.parametrize(
    "values, conditions, expected",
    [
        (pa.array([0.1, 0.2], pa.float32()), ["x=0.1"], [0]),
        (pa.array(np.array([0.5, 2], "f2")), ["x<1"], [0]),
        (pa.array([2**62, 2**62 + 1]), [f"x>{10**17}", "x!=3"], [0, 1]),
        (pa.array([10**17, 10**17 + 1]), [f"x={10**17 + 1}"], [1]),
        (pa.array([1, 2, 3], pa.uint8()), ["x>-1", "x<2.5"], [0, 1]),
        (pa.array([datetime(2021, 3, 4, 23), datetime(2021, 3, 5, 1)]), ["x<=2021-03-04"], [0]),
        (pa.array(MARCH), ["x>2021-03-04 12:00"], [1]),
        (pa.array(["e\u0301", "a=b", "c"]), ["x=é", "X == a=b"], [0, 1]),
        (pa.array(["a", "b", None]), ["x!=a"], [1, 2]),
        (pa.array([10**18 + 1, 10**18 + 2]), [f"x>{10**18 + 1}.5"], [1]),
        (pa.array([Decimal(10**20), Decimal(10**20 + 1)]), [f"x={10**20 + 1}"], [1]),
        (pa.array([date(2021, 6, 30), date(2021, 7, 31), date(2022, 1, 1)]), ["x>2021-06", "x<=2021"], [1]),
        (pa.array([datetime(2021, 3, 4), datetime(2021, 3, 4, 9)]), ["x=2021:03:04 00:00"], [0]),
        (NEW_YORK, ["x=2021-03-04"], [0]),
        (NEW_YORK, ["x=2021-03-05T04:30Z"], [0]),
        (pa.array(["apple", "Zebra", "Émile"]), ["x<M"], [0, 2]),
        (pa.array(["Beach, sunset", "beaches", "sunset", None]), ["x~SUNSET beach"], [0]),
        (pa.array(["Søren’s café", "青花瓷器", None]), ["x!~soren's cafe", "x!~花瓷"], [2]),
        (TAGS, ["x=beach"], [0, 1]),
        (TAGS, ["x!=beach"], [2, 3, 4]),
        (TAGS, ["x="], [3, 4]),
        (TAGS, ["x~dog beach"], [1]),
        (pa.array([[1, 9], [4], None]), ["x>5"], [0]),
    ],
)
def test_conditions_compare_as_a_person_would(values, conditions, expected):
    assert passing(values, conditions) == expected


def test_times_in_several_zones_keep_their_own_days_and_their_order(tmp_path):
    read(tmp_path, ["2021-03-04T23:30-05:00", "2021-03-05 00:30 +0900", "2021-03-04T23:30Z"])
    table = imported(tmp_path / "table.csv")[0]
    for condition, expected in (("x=2021-03-04", [0, 2]), ("x>=2021-03-05", [1]), ("x<2021-03-04T20:00Z", [1])):
        assert passing(table["x"].combine_chunks(), [condition], table.field("x")) == expected


@pytest.mark.parametrize(
    ("cells", "condition"),
    [
        (["9", "10", "some"], "x<10"),
        (["2021-07", "2021-11"], "x>=2021-8"),
        (["9 cm", "10 cm"], "x>a"),
        (["April", "March"], "x<March"),
    ],
)
def test_numbers_and_dates_are_never_compared_by_the_alphabet(cells, condition):
    with pytest.raises(InputError, match="has no order"):
        passing(pa.array(cells), [condition])


@pytest.mark.parametrize(
    ("cells", "condition", "words"),
    [
        (["beach", "beach, sunset", "dog;Beach"], "x=beach", "misses 2 items such as 'beach, sunset'. .* x~beach"),
        (["Withdrawn", "shown"], "x!=withdrawn", "lets through 1 item .* x!~withdrawn"),
        (["blue jug"], "x=jug", "x~jug"),
        (["jug", "blue jug"], "x=jug", "^None$"),
    ],
)
def test_equality_points_to_words_where_it_misses_what_was_meant(cells, condition, words):
    parsed = Condition.parse(condition, pa.schema({"x": pa.string()}))
    assert re.search(words, str(parsed.hint(Coded.of(pa.chunked_array([cells])))))
