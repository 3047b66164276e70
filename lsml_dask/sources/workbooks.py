"""The cells of an `.xlsx` workbook, as text."""

import datetime
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile
from zlib import error as ZlibError

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text
from lsml_dask.sources.delimited import Row

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCOMPUTED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f\b(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
_LONGEST_FORMULA = 1 << 16
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


@dataclass(frozen=True)
class Worksheet:
    sheet: Any

    def rows(self) -> Iterator[Row]:
        self.sheet.reset_dimensions()  # some programs state a size that is too small
        return (Row(number, list(map(_shown, cells))) for number, cells in enumerate(self.sheet.iter_rows(), 1))

    def data(self, first_row: int, wanted: list[int]) -> Iterator[Row]:
        """A cell that is merged down a column stands in each of its rows."""
        merged, uncomputed = self._found[_MERGED], self._found[_UNCOMPUTED]
        for name in uncomputed:
            if (place := coordinate_to_tuple(name))[0] >= first_row and place[1] - 1 in wanted:
                raise InputError(f"cell {name}: its formula was never computed. Save the workbook in a spreadsheet.")
        last_rows = {(top, left - 1): bottom for left, top, _, bottom in map(range_boundaries, merged)}
        carried: dict[int, tuple[int, str]] = {}
        for row in self.rows():
            for at in wanted:
                if (row.number, at) in last_rows and row.number >= first_row:
                    carried[at] = last_rows[row.number, at], row.cell(at)
                elif at in carried and row.number <= carried[at][0] and row.filled:
                    row.cells.extend([""] * (at + 1 - len(row.cells)))
                    row.cells[at] = carried[at][1]
            yield row

    @cached_property
    def _found(self) -> dict[re.Pattern[bytes], dict[str, None]]:
        """openpyxl tells of neither unless it holds the whole sheet in memory, twice."""
        found, text = {_MERGED: dict[str, None](), _UNCOMPUTED: dict[str, None]()}, b""
        with self.sheet._get_source() as xml:
            while more := xml.read(4 << 20):
                text = text[-_LONGEST_FORMULA:] + more
                for pattern, names in found.items():
                    names |= dict.fromkeys(name.decode() for name in pattern.findall(text))
        return found


@contextmanager
def worksheets(file: BinaryIO) -> Iterator[list[Worksheet]]:
    """Hidden sheets come last."""
    try:
        try:
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        except (KeyError, ValueError, OSError) as error:
            raise BadZipFile(error) from None
        yield [Worksheet(sheet) for sheet in sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible")]
    except (BadZipFile, ParseError, ZlibError) as error:
        raise InputError(f"is not a readable .xlsx workbook: {error}") from None


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = cell_text(value)
    is_padded = text.isdigit() and not cell.number_format.strip("0")  # 7, shown as 007
    return text.zfill(len(cell.number_format)) if is_padded else text
