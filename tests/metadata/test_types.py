"""A column as a spreadsheet writes it gets the values that its owner meant, or a message that names the cell."""

import csv
from datetime import date, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.compute.workspace import Workspace
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.metadata.conditions import Condition, holding
from lsml_dask.metadata.importing import import_extras
from lsml_dask.sources.extras import sheet_extras
from lsml_dask.sources.sheets import Column


def imported(path):
    extras = sheet_extras(str(path), {"id": Column(["id"])})
    found = import_extras(extras, "", Lookup.of(keys_of(["0"])), np.empty(0, np.uint64), Workspace().shelf())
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
        (["1'234.50", "$3.00", "($1,000.00)", "-£4"], [1234.5, 3.0, -1000.0, -4.0]),
        (["12,50 €", "15%"], [12.5, 0.15]),
        (["TRUE", "false"], [True, False]),
        (["2021-03-04", "2021/3/14"], MARCH),
        (["04/03/2021", "14/03/2021"], MARCH),
        (["3/4/2021", "3/14/2021 0:00"], MARCH),
        (["04.03.2021", "14-Mar-2021"], MARCH),
        (["March 4, 2021", "14 mar 2021"], MARCH),
        (["3/14/2021 12:30 AM", "2021-03-04T12:00:00+01:00"], [datetime(2021, 3, 14, 0, 30), datetime(2021, 3, 4, 11)]),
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


def test_a_workbook_keeps_its_types_and_a_misfit_is_named(tmp_path):
    book, rows = openpyxl.Workbook(), [["007", 1.234, MARCH[0], True, 1900], [8, 2, MARCH[1], False, 1901]]
    for row in [["id", "price", "made", "sold", "year"], *rows, [9, None, None, None, "c. 1900"]]:
        book.active.append(row)
    book.save(tmp_path / "things.xlsx")
    table, notes = imported(tmp_path / "things.xlsx")
    assert list(table[:1].to_pylist()[0].values()) == ["007", 1.234, MARCH[0], True, "1900"]
    assert "year is kept as text, since row 4 holds 'c. 1900'" in notes[0]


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


@pytest.mark.parametrize(
    "values, conditions, passing",
    [
        (pa.array([0.1, 0.2], pa.float32()), ["x=0.1"], [0]),
        (pa.array([2**62, 2**62 + 1]), [f"x>{10**17}", "x!=3"], [0, 1]),
        (pa.array([10**17, 10**17 + 1]), [f"x={10**17 + 1}"], [1]),
        (pa.array([1, 2, 3], pa.uint8()), ["x>-1", "x<2.5"], [0, 1]),
        (pa.array([datetime(2021, 3, 4, 23), datetime(2021, 3, 5, 1)]), ["x<=2021-03-04"], [0]),
        (pa.array(MARCH), ["x>2021-03-04 12:00"], [1]),
        (pa.array(["e\u0301", "a=b", "c"]), ["x=é", "X == a=b"], [0, 1]),
        (pa.array(["a", "b"]), ["x!=a"], [1, 2]),
    ],
)
def test_conditions_compare_as_a_person_would(values, conditions, passing):
    parsed = [Condition.parse(text, pa.schema({"x": values.type})) for text in conditions]
    assert np.flatnonzero(holding(parsed, values)).tolist() == passing  # the last stands for no value
