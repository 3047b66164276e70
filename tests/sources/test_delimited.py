import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.sources import delimited

CELLS = st.text('ab,;"\r\né', max_size=4)


def read(text, separator=",", width=2, head=0):
    tables = delimited.tables(text[:head], io.StringIO(text[head:], newline=""), separator, width, [0, 1])
    return [list(row.values()) for table in tables for row in table.to_pylist()]


@settings(max_examples=200)
@given(
    st.lists(st.lists(CELLS, max_size=4)), st.sampled_from(",;"), st.integers(2, 3), st.integers(1, 40), st.booleans()
)
def test_rows_of_any_length_read_as_written_wherever_a_chunk_ends(
    monkeypatch, rows, separator, width, chunk, quote_all
):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    csv.writer(file := io.StringIO(), delimiter=separator, quoting=int(quote_all)).writerows(rows)
    expected = [[number, *[*row, "", ""][:2]] for number, row in enumerate(rows, 1)]
    assert read(file.getvalue(), separator, width, head=chunk // 2) == expected


def test_a_space_may_come_before_a_quotation_mark():
    assert read('a, "b ""c"""\nd, "e,f"\r"g", " h"') == [[1, "a", 'b "c"'], [2, "d", "e,f"], [3, "g", " h"]]


@pytest.mark.parametrize("row", ['"c,d', 'c,"d', 'c,d,"e'])
@pytest.mark.parametrize("chunk", [3, 1000])
def test_an_open_quotation_mark_is_refused_by_its_row(monkeypatch, row, chunk):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    with pytest.raises(InputError, match="row 2: a quotation mark"):
        read(f"a,b\n{row}\nx,y\nx,y\n")


def test_a_cell_may_be_long():
    assert read(f'a,"{"x" * 300_000}"\nb,c\n')[1] == [2, "b", "c"]
