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
import xlsxwriter
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st

from lsml_dask import InputError
from lsml_dask.tables.headers import Column
from lsml_dask.tables.sheets import open_sheet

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
    """Save the table in some format and dialect, and tell whether that can hold any text."""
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
    separator = draw(st.sampled_from(",;\t|"))
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = io.StringIO()
    if kind == "quoted":
        for row in table:
            csv.writer(line := io.StringIO(), delimiter=separator, quoting=draw(st.integers(0, 1))).writerow(row)
            text.write(line.getvalue().removesuffix("\r\n") + end)
    else:
        separator = separator.replace(",", "\t")  # only files of other separators are written with no quoting
        text.writelines(separator.join(re.sub(f"[\n{separator}]", "", cell) for cell in row) + end for row in table)
    (folder / "t.csv").write_bytes(text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig"]))))
    return folder / "t.csv", kind == "quoted"


@settings(max_examples=80)
@given(ROWS, st.data())
def test_a_table_reads_back_as_written_or_is_refused(cells, data):
    rows = [(f"{number}.jpg", label, note) for number, (label, note) in enumerate(cells)]
    with tempfile.TemporaryDirectory() as folder:
        path, is_exact = data.draw(saved(Path(folder), rows))
        try:
            found = read(path)
        except InputError as error:
            event("refused")
            assert re.search(r"t\.csv, row \d+: ", str(error))
            assert not is_exact
            return

    if not is_exact:  # with no quoting, a pair of stray quotation marks is valid CSV, and means something else
        assume(not any(cell.lstrip(" \t;|\n").startswith('"') for row in cells for cell in row))

    def essential(text):  # and a cell cannot hold a separator
        return text.strip() if is_exact else re.sub(r"[\s,;|]", "", text)

    assert [(name, essential(label)) for name, label in found] == [(name, essential(label)) for name, label, _ in rows]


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


def test_a_workbook_keeps_the_zeros_that_it_shows_and_rounds_nothing(tmp_path):
    def change(sheet):
        sheet["A3"].number_format = sheet["B3"].number_format = "0.00"

    rows = [("id", "label"), (1987.1, "jug"), (1987.1, 0.125)]
    assert read(workbook(tmp_path / "t.xlsx", rows, change)) == [("1987.1", "jug"), ("1987.10", "0.125")]


def test_a_formula_with_no_value_is_refused_only_where_it_is_read(tmp_path):
    assert read(workbook(tmp_path / "t.xlsx", [("id", "label", "note"), (1, "jug", "=B2")])) == [("1", "jug")]
    with pytest.raises(InputError, match=r"t\.xlsx, cell B3: its formula"):
        read(workbook(tmp_path / "t.xlsx", [("id", "label"), (1, "jug"), (2, "=B2")]))


@pytest.mark.parametrize(("value", "is_read"), [(0, False), ("", False), ("jug", True)])
@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_a_formula_that_waits_for_a_spreadsheet_has_no_value(tmp_path, value, is_read, mode):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.set_calc_mode(mode)
        book.add_worksheet("About").write_formula("A1", "=1+1")
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["id", "label"])
        sheet.write("A2", 1)
        sheet.write_formula("B2", '=LOWER("JUG")', None, value)
    if is_read:
        assert read(tmp_path / "t.xlsx") == [("1", "jug")]
    else:
        with pytest.raises(InputError, match="cell B2: its formula"):
            read(tmp_path / "t.xlsx")


def test_workbooks_of_other_formats_are_refused_with_the_way_out(tmp_path):
    usual = zipfile.ZipFile(workbook(tmp_path / "usual.xlsx", [("id", "label")]))
    namespaces = b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
    with zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in usual.namelist():
            strict.writestr(name, usual.read(name).replace(*namespaces))
    for name, words in (("strict.xlsx", "Strict Open XML"), ("t.ods", "Save it as .xlsx")):
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)


def test_the_folders_of_a_dataset_keep_their_spelling(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2, 3], "label": ["007", "7", "a/b c"]}), tmp_path / "t", ["label"])
    assert sorted(read(tmp_path / "t")) == [("1", "007"), ("2", "7"), ("3", "a/b c")]


def test_a_second_sheet_of_the_same_columns_is_warned_of(tmp_path, caplog):
    path = workbook(
        tmp_path / "t.xlsx", [("id", "label"), (1, "jug")], lambda sheet: sheet.parent.copy_worksheet(sheet)
    )
    assert read(path) == [("1", "jug")] and "'Sheet Copy'" in caplog.text
