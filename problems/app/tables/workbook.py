"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import openpyxl

from .delimited import as_columns
from .layout import ROWS_SAMPLED, Row, assemble, count_titles
from .options import ReadOptions
from .table import Table, as_text, folded, listed, quoted

MAX_CELLS = 50_000_000
_ZEROS = re.compile("00+")


class _Fraction(str):
    """The text of a stored number, whose point is a decimal point whatever other cells show."""


def read_workbook(source: str, content: bytes, options: ReadOptions, most_bytes: int) -> Table:
    """The table on the chosen sheet, or on the only one that holds a table."""
    try:
        if (
            sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).filelist)
            > most_bytes
        ):
            raise ValueError(f"it unpacks to more than {most_bytes:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _choose_sheet(book.worksheets, options.sheet)
            rows = list(_rows(sheet))
    except Exception as error:  # a damaged workbook raises errors of every kind
        raise ValueError(f"{source} cannot be read as an Excel workbook: {error}") from None
    if not rows:
        raise ValueError(f"{source}: the sheet {quoted(sheet.title)} is empty")
    widest = max(rows, key=lambda row: len(row.cells))
    width = len(widest.cells)
    if width * len(rows) > MAX_CELLS:
        raise ValueError(f"{source}, row {widest.number}: the sheet has over {MAX_CELLS:,} cells")
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    start = count_titles(rows[:ROWS_SAMPLED]) + 1
    rest = as_columns([row.cells for row in rows[start:]], width)
    table = assemble(source, rows[:start], rest, lambda row: f"row {rows[row].number}", options)
    used = filter(any, zip(*(row.cells for row in rows[start - 1 :]), strict=True))
    table.with_point = {c for c, cells in enumerate(used) if _Fraction in map(type, cells)}
    return table


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        chosen = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
    elif len(chosen := [sheet for sheet in sheets if sheet.sheet_state == "visible"]) > 1:
        # A sheet of notes has a single column, or a single row.
        sizes = [
            min(sum(min(len(row.filled) - 1, 1) for row in sample), 2) + bool(sample)
            for sample in (list(islice(_rows(sheet), ROWS_SAMPLED)) for sheet in chosen)
        ]
        chosen = [sheet for sheet, size in zip(chosen, sizes, strict=True) if size == max(sizes)]
    if len(chosen) != 1:
        titles = listed([quoted(sheet.title) for sheet in sheets])
        raise ValueError(f"choose one of its sheets with --sheet: {titles}")
    return chosen[0]


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state them wrongly
    count = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if (count := count + len(cells)) > MAX_CELLS:
            raise ValueError(f"at row {number} the sheet has over {MAX_CELLS:,} cells")
        if any(texts := [_text(cell) for cell in cells]):
            yield Row(number, texts[: Row(number, texts).reach])


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) is int and _ZEROS.fullmatch(cell.number_format):
        return f"{value:0{len(cell.number_format)}}"  # shown with leading zeros
    return _Fraction(value) if type(value) is float else as_text(value)
