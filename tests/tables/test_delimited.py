import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.tables import delimited
from lsml_dask.tables.delimited import Dialect, Extent

CELLS = st.text('ab ,;"\r\né', max_size=5)


def read(text, separator=",", width=2, is_spaced=False):
    rows = delimited.rows(io.StringIO(text, newline=""), Dialect(separator, is_spaced), Extent(1, width))
    return [[row.number, row.cell(0), row.cell(1)] for row in rows]


@settings(max_examples=100)
@given(st.lists(st.lists(CELLS, max_size=4)), st.sampled_from(",;\t"), st.booleans())
def test_whatever_a_csv_writer_writes_is_read_back(rows, separator, quote_all):
    csv.writer(file := io.StringIO(), delimiter=separator, quoting=int(quote_all)).writerows(rows)
    assert read(file.getvalue(), separator, 4) == [[number, *[*row, "", ""][:2]] for number, row in enumerate(rows, 1)]


def test_a_quoted_cell_may_look_like_rows():
    assert read('1,"1,jug\n2,bowl\n3,cup"\n4,x\n') == [[1, "1", "1,jug\n2,bowl\n3,cup"], [2, "4", "x"]]


def test_a_space_may_come_before_a_quotation_mark():
    assert read('a, "b ""c"""\nd, "e,f"\r"g", " h"', is_spaced=True) == [
        [1, "a", 'b "c"'],
        [2, "d", "e,f"],
        [3, "g", " h"],
    ]


@pytest.mark.parametrize("row", ['"c,d', 'c,"d', 'c,d,"e'])
def test_an_open_quotation_mark_is_refused_by_its_row(row):
    with pytest.raises(InputError, match="row 2: a quotation mark"):
        read(f"a,b\n{row}\nx,y\nx,y\n")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("rows", ['1|bowl|"Blue jug\n2|jug|\n3|jug|12" wide', 'one|"bowl|\ntwo|jug|\n"three"|jug|'])
def test_a_stray_quotation_mark_that_would_join_rows_is_refused(rows, separator):
    with pytest.raises(InputError, match="row 3: a quotation mark opens a cell"):
        read(f'0|jug|"two\nlines"\n\n{rows}\n4|jug|\n'.replace("|", separator), separator, 3)


def test_quotation_marks_inside_a_cell_and_lines_of_prose_are_text():
    text = '1,"Untitled" (1987),\n2,12" jug,"Blue\nchipped, old, mended"\n3,"Jo\nFlat 2, High Street",\n'
    assert read(text, width=3) == [
        [1, "1", '"Untitled" (1987)'],
        [2, "2", '12" jug'],
        [3, "3", "Jo\nFlat 2, High Street"],
    ]


def test_a_cell_may_be_long_and_other_readers_keep_their_limit():
    limit = csv.field_size_limit()
    assert read(f'a,"{"x" * 300_000}"\nb,c\n')[1] == [2, "b", "c"]
    assert csv.field_size_limit() == limit < 300_000
