"""Tables in each format and dialect."""

import csv
import datetime
import io
import re
import tempfile
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.sources.sheets import Column, open_sheet

COLUMNS = {"id": Column(["id"]), "label": Column(["label"])}
ROWS = st.lists(st.tuples(*[st.text("ab0 ,;|\t\"'\né", max_size=5)] * 2), min_size=1, max_size=8)


def read(path):
    with open_sheet(str(path), COLUMNS) as sheet:
        return [(row["id"], row["label"]) for table in sheet.tables() for row in table.to_pylist()]


def workbook(path, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


@st.composite
def saved(draw, folder, rows):
    """The table in some format and dialect, and whether that can hold any text."""
    order = draw(st.permutations(range(3)))
    table = [
        [row[at] for at in order]
        for row in [draw(st.sampled_from([("id", "label", "note"), ("ID", "Label", "x")])), *rows]
    ]
    if (kind := draw(st.sampled_from(["quoted", "quoted", "unquoted", "xlsx", "parquet"]))) == "parquet":
        pq.write_table(pa.table({name: cells for name, *cells in zip(*table, strict=True)}), folder / "t.parquet")
        return folder / "t.parquet", True
    table = draw(st.sampled_from([[], [["Labels, March"], []]])) + table + draw(st.sampled_from([[], [[], [""] * 3]]))
    if kind == "xlsx":
        return workbook(folder / "t.xlsx", table), True
    separator, end, text = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n", "\r"])), io.StringIO()
    if kind == "quoted":
        for row in table:
            csv.writer(line := io.StringIO(), delimiter=separator, quoting=draw(st.integers(0, 1))).writerow(row)
            text.write(line.getvalue().removesuffix("\r\n") + end)
    else:
        separator = separator.replace(",", "\t")  # only files of other separators are written with no quoting
        text.writelines(separator.join(re.sub(f"[\n{separator}]", "", cell) for cell in row) + end for row in table)
    (folder / "t.csv").write_bytes(text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"]))))
    return folder / "t.csv", kind == "quoted"


@settings(max_examples=200)
@given(ROWS, st.data())
def test_a_table_reads_back_as_written_or_is_refused(cells, data):
    rows = [(f"{number}.jpg", label, note) for number, (label, note) in enumerate(cells)]
    with tempfile.TemporaryDirectory() as folder:
        path, is_exact = data.draw(saved(Path(folder), rows))
        try:
            found = read(path)
        except InputError as error:
            event("refused")
            assert re.search(r"t\.csv, row \d+: a quotation mark", str(error))
            assert not is_exact or any("\n" in label + note for label, note in cells)
            return

    def kept(text):  # with no quoting, a cell cannot hold a separator, and quotation marks around it are the format's
        return text if is_exact else re.sub(r'[\s,;|"]', "", text)

    assert [(name, kept(label)) for name, label in found] == [(name, kept(label)) for name, label, _ in rows]


def test_rows_that_were_sorted_above_the_header_are_read(tmp_path):
    (tmp_path / "t.csv").write_text("Exported,2024\na.jpg,jug\nid,label\nx.jpg,bowl\n")
    assert read(tmp_path / "t.csv") == [("a.jpg", "jug"), ("x.jpg", "bowl")]


def test_a_workbook_that_understates_its_size_is_read_whole(tmp_path):
    rows = [(f"{number}.jpg", "jug") for number in range(12)]
    whole = zipfile.ZipFile(workbook(tmp_path / "whole.xlsx", [("id", "label"), *rows]))
    with zipfile.ZipFile(tmp_path / "short.xlsx", "w") as short:
        for name in whole.namelist():
            short.writestr(name, whole.read(name).replace(b'ref="A1:B13"', b'ref="A1:A4"'))
    assert b"A1:A4" in zipfile.ZipFile(tmp_path / "short.xlsx").read("xl/worksheets/sheet1.xml")
    assert read(tmp_path / "short.xlsx") == rows


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    def change(sheet):
        sheet.merge_cells("B2:B3")
        sheet["A2"].number_format = "000"

    rows = [("id", "label"), (7, "jug"), (8.0, None), (9, None), (10, datetime.date(2024, 1, 2))]
    expected = [("007", "jug"), ("8", "jug"), ("9", ""), ("10", "2024-01-02")]
    assert read(workbook(tmp_path / "t.xlsx", rows, change)) == expected


def test_a_formula_with_no_value_is_refused_only_where_it_is_read(tmp_path):
    assert read(workbook(tmp_path / "t.xlsx", [("id", "label", "note"), (1, "jug", "=B2")])) == [("1", "jug")]
    with pytest.raises(InputError, match=r"t\.xlsx, cell B3: its formula"):
        read(workbook(tmp_path / "t.xlsx", [("id", "label"), (1, "jug"), (2, "=B2")]))


def test_a_second_sheet_of_the_same_columns_is_warned_of(tmp_path, caplog):
    path = workbook(tmp_path / "t.xlsx", [("id", "label"), (1, "jug")], lambda own: own.parent.copy_worksheet(own))
    assert read(path) == [("1", "jug")] and "'Sheet Copy'" in caplog.text
