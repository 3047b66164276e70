"""The cells of an `.xlsx` workbook, as text."""

import datetime
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import openpyxl
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text
from lsml_dask.tables.delimited import Row

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_FIXED = re.compile(r"0\.(0+)")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


@dataclass(frozen=True)
class Worksheet:
    sheet: Any  # openpyxl's
    archive: ZipFile
    member: str  # the sheet's XML in the archive
    awaits_recalculation: bool  # the program that wrote it left its formulas to the spreadsheet

    def rows(self) -> Iterator[Row]:
        self.sheet.reset_dimensions()  # some programs state a size that is too small
        return (Row(number, list(map(_shown, cells))) for number, cells in enumerate(self.sheet.iter_rows(), 1))

    def data(self, first_row: int, wanted: list[int]) -> Iterator[Row]:
        """Yield the rows of data. A cell that is merged down a column stands in each of its rows."""
        merged_to = self._scan(first_row, wanted)
        carried: dict[int, tuple[int, str]] = {}  # by column: the last row of a merged cell, and its text
        for row in self.rows():
            if row.number < first_row:
                continue
            for at in wanted:
                if (row.number, at) in merged_to:
                    carried[at] = merged_to[row.number, at], row.cell(at)
                elif at in carried and row.number <= carried[at][0] and row.filled:
                    row.cells.extend([""] * (at + 1 - len(row.cells)))
                    row.cells[at] = carried[at][1]
            yield row

    def _scan(self, first_row: int, wanted: list[int]) -> dict[tuple[int, int], int]:
        """Return the last row of each merged cell, by its row and position. Refuse a wanted formula with no value.

        openpyxl tells of neither unless it holds the whole sheet in memory, twice.
        """
        merged_to = {}
        number = 0
        with self.archive.open(self.member) as xml:
            for _, element in ElementTree.iterparse(xml):
                if element.tag == f"{_MAIN}mergeCell":
                    left, top, _, bottom = range_boundaries(element.attrib["ref"])
                    merged_to[top, left - 1] = bottom
                elif element.tag == f"{_MAIN}row":
                    number = int(element.get("r", number + 1))
                    for at in self._uncomputed(element):
                        if number >= first_row and at in wanted:
                            raise InputError(
                                f"cell {get_column_letter(at + 1)}{number}: its formula was never computed. "
                                "Open the workbook in a spreadsheet, recalculate it and save it."
                            )
                    element.clear()
        return merged_to

    def _uncomputed(self, row: ElementTree.Element) -> Iterator[int]:
        """Yield the positions of a row's formulas that have no value, or only the 0 that stands in for one."""
        for at, cell in enumerate(row):
            if cell.find(f"{_MAIN}f") is None:
                continue
            value = cell.findtext(f"{_MAIN}v", "")
            is_missing = not value and cell.get("t") != "str"
            if is_missing or (self.awaits_recalculation and value in ("", "0")):
                yield coordinate_to_tuple(cell.attrib["r"])[1] - 1 if "r" in cell.attrib else at


@contextmanager
def worksheets(file: BinaryIO) -> Iterator[list[Worksheet]]:
    """Open the sheets of a workbook, with the hidden ones last."""
    try:
        try:
            sheets = _open(file)
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, OSError) as error:
            raise BadZipFile(error) from None
        yield sorted(sheets, key=lambda worksheet: worksheet.sheet.sheet_state != "visible")
    except (BadZipFile, ElementTree.ParseError, ZlibError) as error:
        raise InputError(f"is not a readable .xlsx workbook: {error}") from None


def _open(file: BinaryIO) -> list[Worksheet]:
    archive = ZipFile(file)
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    if not book.tag.startswith(_MAIN):
        raise InputError('is in the Strict Open XML format. Save it as "Excel Workbook (.xlsx)" or as CSV.')
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"]).lstrip("/") for link in relations}
    members = {sheet.get("name"): targets.get(sheet.get(_RELATION), "") for sheet in book.iter(f"{_MAIN}sheet")}
    if not (sheets := openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets):
        raise InputError("has no sheet of cells.")
    return [Worksheet(sheet, archive, members[sheet.title], _awaits_recalculation(archive, book)) for sheet in sheets]


def _awaits_recalculation(archive: ZipFile, book: ElementTree.Element) -> bool:
    """Tell whether a workbook asks to be computed on opening; or by hand, with no record of having been."""
    options = next((element.attrib for element in book.iter(f"{_MAIN}calcPr")), {})
    is_left_to_the_user = options.get("calcMode") == "manual" and "xl/calcChain.xml" not in archive.namelist()
    return is_left_to_the_user or options.get("fullCalcOnLoad") in ("1", "true")


def _shown(cell: Any) -> str:
    """Return the text of a cell as a spreadsheet shows it."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = cell_text(value)
    if isinstance(value, float) and not value.is_integer() and (fixed := _FIXED.fullmatch(cell.number_format)):
        shown = f"{value:.{len(fixed[1])}f}"  # 1987.1, shown as 1987.10
        return shown if float(shown) == value else text
    is_padded = text.isdigit() and not cell.number_format.strip("0")  # 7, shown as 007
    return text.zfill(len(cell.number_format)) if is_padded else text
