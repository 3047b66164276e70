import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.sources import delimited
from lsml_dask.sources.delimited import Extent

CELLS = st.text('ab,;"\r\né', max_size=4)


def read(text, separator=",", width=2, head=0):
    tables = delimited.tables(text[:head], io.StringIO(text[head:], newline=""), separator, Extent(1, width), [0, 1])
    return [list(row.values()) for table in tables for row in table.to_pylist()]


@settings(max_examples=200)
@given(st.lists(st.lists(CELLS, max_size=4)), st.integers(1, 40), st.booleans())
def test_rows_of_any_length_read_as_written_wherever_a_chunk_ends(monkeypatch, rows, chunk, quote_all):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(delimited, "_are_rows", lambda *_: False)  # random lines resemble each other too often
    csv.writer(file := io.StringIO(), quoting=int(quote_all)).writerows(rows)
    expected = [[number, *[*row, "", ""][:2]] for number, row in enumerate(rows, 1) if "".join(row).strip()]
    assert read(file.getvalue(), ",", 4, head=chunk // 2) == expected


def test_a_space_may_come_before_a_quotation_mark():
    assert read('a, "b ""c"""\nd, "e,f"\r"g", " h"') == [[1, "a", 'b "c"'], [2, "d", "e,f"], [3, "g", " h"]]


@pytest.mark.parametrize("row", ['"c,d', 'c,"d', 'c,d,"e'])
@pytest.mark.parametrize("chunk", [3, 1000])
def test_an_open_quotation_mark_is_refused_by_its_row(monkeypatch, row, chunk):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    with pytest.raises(InputError, match="row 2: a quotation mark"):
        read(f"a,b\n{row}\nx,y\nx,y\n")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        '1|bowl|"Blue jug\n2|jug|\n3|jug|12" wide',
        '1|bowl|"Blue jug\n2|jug\n3|jug|about 12"',
        '1|bowl|"\n2|jug|"',  # ditto marks
        'one|"bowl|\ntwo|jug|\nthree|jug"|',
        '1|"bowl|12" wide',
    ],
)
def test_stray_quotation_marks_that_would_join_rows_are_refused(rows, separator):
    with pytest.raises(InputError, match="row 3: a quotation mark would join"):
        read(f'0|jug|"two\nlines"\n\n{rows}\n4|jug|\n'.replace("|", separator), separator, 3)


def test_quotation_marks_inside_a_cell_and_lines_of_prose_are_text():
    text = '1,"Untitled" (1987),\n2,12" jug,"Blue\nchipped, old, mended"\n3,"Jo\nFlat 2, High Street",\n'
    assert read(text, width=3) == [
        [1, "1", '"Untitled" (1987)'],
        [2, "2", '12" jug'],
        [3, "3", "Jo\nFlat 2, High Street"],
    ]


def test_a_cell_may_be_long():
    assert read(f'a,"{"x" * 300_000}"\nb,c\n')[1] == [2, "b", "c"]
