"""CSV files, with any usual separator.

Python's csv module reads the first rows, which settle the layout, and Arrow reads the rest. Rows
that it would not read alike, and the search for a fault's line, are left to the csv module.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .layout import ROWS_SAMPLED, Row, assemble, count_titles, usual_width
from .numbers import Cells, is_number
from .options import ReadOptions
from .table import MAX_COLUMNS, Table

_SEPARATORS = "\t;,| "  # the first wins a tie
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECLARATION = re.compile(r'"?sep=(.)"?[;,\t]*(?=[\r\n])', re.IGNORECASE)  # as Excel reads it
_CELLS_SCORED = 50  # of each row


def read_delimited(
    source: str, text: str, options: ReadOptions, utf8: memoryview | None = None
) -> Table:
    """The table in a text. Where the text's bytes are at hand, `utf8` saves a copy."""
    separator = options.separator
    if declared := _DECLARATION.match(text):
        separator, text, utf8 = separator or declared[1], text[declared.end() :], None
    separator = separator or _find_separator(source, text)
    n_quotes = text.count('"') if '"' in text else 0
    # With a quote left open, the rest of the file would become one cell.
    from_top = partial(_Rows, source, text, separator, is_strict=n_quotes % 2 == 1)
    sample = list(islice(from_top(), ROWS_SAMPLED))
    if not sample:
        raise ValueError(f"{source} is empty")

    rows = from_top()
    top = list(islice(rows, count_titles(sample) + 1))
    body = sample[len(top) :]
    width = usual_width([*body, top[-1]] if len(body) > 1 else body or top)
    if width > MAX_COLUMNS:
        raise rows.error(top[-1].number, f"more than {MAX_COLUMNS:,} columns")
    if len(top[-1].cells) < width and any(row.reach > len(top[-1].cells) for row in body):
        raise rows.error(top[-1].number, _miscount(top[-1], width))
    has_commas = n_quotes > 0 if separator == "," else "," in text
    if separator != ";" and not has_commas:
        options = replace(options, decimal=options.decimal or ".")

    def place(row: int) -> str:
        return f"line {next(islice(from_top(), row, None)).number}"

    rest = None
    if n_quotes % 2 == 0 and not _has_padding(text, separator, n_quotes > 0):
        start = len(text[: rows.offset].encode())
        below = pa.py_buffer(text.encode() if utf8 is None else utf8)[start:]
        rest = _read_at_once(below, separator, width, n_quotes > 0)
    table = assemble(source, top, rest or _read_by_row(rows, width), place, options)
    table.is_point_usual = separator != ";"
    return table


class _Rows(Iterator[Row]):
    """The rows that are not empty. `offset` is where in the text the next begins."""

    def __init__(self, source: str, text: str, separator: str, is_strict: bool = False) -> None:
        self.source, self.offset = source, 0
        lines = self._lines(text, separator == " ")
        self._reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=True, strict=is_strict
        )

    def _lines(self, text: str, is_aligned: bool) -> Iterator[str]:
        for line in _LINE.finditer(text):
            self.offset = line.end()
            yield line[0].replace("\t", " ").strip() + "\n" if is_aligned else line[0]

    def __next__(self) -> Row:
        while True:
            number = self._reader.line_num + 1
            try:
                cells = list(map(str.strip, next(self._reader)))
            except csv.Error as error:
                raise self.error(
                    number, f"a quote is left open, or a cell is too long ({error})"
                ) from None
            if any(cells):
                return Row(number, cells)

    def error(self, line: int, fault: str) -> ValueError:
        return ValueError(f"{self.source}, line {line}: {fault}")


def _find_separator(source: str, text: str) -> str:
    """Of those that split most rows, the one that leaves the largest share of numbers."""
    shares: dict[str, float] = {}
    rows_alike: dict[str, int] = {}
    for separator in _SEPARATORS:
        if separator not in text:
            continue
        sample: list[Row] = []
        with suppress(ValueError):  # a wrong separator may misplace the quotes
            sample.extend(islice(_Rows(source, text, separator), ROWS_SAMPLED))
        body = sample[len(sample) // 2 :]
        split = [row for row in body if len(row.cells) > 1]
        if not split or 2 * len(split) < len(body) + (separator == " "):
            continue
        cells = [cell for row in split for cell in row.filled[:_CELLS_SCORED]]
        width = usual_width(split)
        alike = sum(len(row.cells) == width for row in sample)
        if separator == " " and shares:
            # Spaces occur within cells, so they need every rival to be a decimal comma.
            is_stray = any(c[-1] == "," or ("," in c and not is_number(c)) for c in cells)
            if set(shares) != {","} or is_stray or alike < rows_alike[","]:
                continue
        shares[separator], rows_alike[separator] = sum(map(is_number, cells)) / len(cells), alike
    if shares.get(" ", 0) == shares.get(",") != 0:
        raise ValueError(f"{source}: commas or spaces may separate its fields. Give --separator")
    scores = shares if any(shares.values()) else rows_alike
    return max(scores, key=lambda separator: scores[separator], default=",")


def _read_at_once(
    content: pa.Buffer, separator: str, width: int, has_quotes: bool
) -> list[Cells] | None:
    """The columns without the empty rows, if every row has `width` cells."""
    names = [str(column) for column in range(width)]
    as_text = dict.fromkeys(names, pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**22, 4096 * width)),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=as_text, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    is_empty = pa.scalar(True)
    for cells in table.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        if not pc.any(is_empty).as_py():
            return list(table.columns)
    return list(table.filter(pc.invert(is_empty)).columns)


def _has_padding(text: str, separator: str, has_quotes: bool) -> bool:
    """Whether spaces align the columns or precede a quote. Arrow would take them for text."""
    if separator == " ":
        gaps = ("  ", "\t", "\n ", "\r ", " \n", " \r")
        return text.endswith(" ") or any(gap in text for gap in gaps)
    late_quote = f'[\r\n{re.escape(separator)}] +"'
    return has_quotes and " " in text and ' "' in text and re.search(late_quote, text) is not None


def _read_by_row(rows: _Rows, width: int) -> list[Cells]:
    """The columns. Empty cells may follow a row's last, or be left out under an empty column."""
    grid, shortest = [], None
    for row in rows:
        if len(row.cells) > width and row.reach > width:
            raise rows.error(row.number, _miscount(row, width))
        if len(row.cells) < (len(shortest.cells) if shortest else width):
            shortest = row
        grid.append(row.cells + [""] * (width - len(row.cells)))
    if shortest and any(any(cells[len(shortest.cells) :]) for cells in grid):
        raise rows.error(shortest.number, _miscount(shortest, width))
    return as_columns(grid, width)


def as_columns(grid: list[list[str]], width: int) -> list[Cells]:
    """The first `width` columns of rows that are at least so long."""
    return [pa.chunked_array([[cells[c] for cells in grid]], pa.string()) for c in range(width)]


def _miscount(row: Row, width: int) -> str:
    return f"{len(row.cells)} fields, but the other rows have {width}"
