"""A table's cells as they were written, whatever file they came from."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mgen import Floats, Indices

from . import numbers
from .numbers import MARKS, Cells

MAX_COLUMNS = 100_000
_NAMES_LISTED = 12
_ROWS_OF_EVIDENCE = 1000
_ROWS_FOR_THREADS = 4000


def folded(text: str) -> str:
    """The text without what people vary: letter case, spacing, coded accents, a full stop."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return " ".join(words).removesuffix(".")


def name_key(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return re.sub("[ _]", "", folded(name))


def quoted(text: str) -> str:
    """A user's text for a message: short, and with control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(texts: Sequence[str]) -> str:
    """The first few of the texts, for a message."""
    more = f" and {len(texts) - _NAMES_LISTED} more" if len(texts) > _NAMES_LISTED else ""
    return ", ".join(texts[:_NAMES_LISTED]) + more


@dataclass
class Table:
    """Columns of text, or of numbers where the file stores them as such.

    Attributes
    ----------
    source : the file's name, for messages
    names : the header, if there is one
    place : says where in the file a row stands, as "line 7"
    decimal : the decimal mark, if it is known
    is_point_usual : whether 1.234 is near one when nothing in the table says otherwise
    with_point : the columns whose decimal mark is a point in any case
    """

    source: str
    names: list[str] | None
    columns: list[Cells]
    place: Callable[[int], str]
    decimal: str | None = None
    is_point_usual: bool = True
    with_point: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.columns[0])

    def title(self, column: int) -> str:
        """The column's name in quotes, or its number from 1."""
        name = self.names[column] if self.names else ""
        return quoted(name) if name else str(column + 1)

    def error(self, row: int, column: int, fault: str) -> ValueError:
        """An error at this cell, for the caller to raise."""
        return ValueError(f"{self.source}, {self.place(row)}, column {self.title(column)}: {fault}")

    def find(self, name: str) -> int | None:
        """The column with this name, as it is spelled or else in another spelling."""
        found = self._by_name.get(name) or self._by_key.get(name_key(name), [])
        if len(found) > 1:
            places = " and ".join(str(column + 1) for column in found[:2])
            raise ValueError(f"{self.source}: columns {places} are both named {quoted(name)}")
        return found[0] if found else None

    def choose(self, name: str) -> int:
        """The column that a user means by a name, or by a number from 1."""
        if (column := self.find(name)) is not None:
            return column
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        known = f"no header, so give a number from 1 to {len(self.columns)}"
        if self.names:
            known = listed([quoted(each) for each in self.names])
        raise ValueError(f"{self.source} has no column {quoted(name)}. It has {known}")

    def texts(self, column: int) -> tuple[list[str], Indices]:
        """The column's distinct texts, trimmed, and each row's place among them."""
        cells = self.columns[column]
        values = pc.unique(cells)
        places = np.asarray(pc.index_in(cells, values))
        distinct: dict[str, int] = {}
        merged = [distinct.setdefault(as_text(each), len(distinct)) for each in values.to_pylist()]
        return list(distinct), np.array(merged)[places]

    def numbers(self, columns: Sequence[int]) -> dict[int, Floats | None]:
        """Each column as numbers with NaN where one is missing, or None if it holds other text."""
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if len(self) >= _ROWS_FOR_THREADS else map
            return dict(zip(columns, each(self._numbers, columns), strict=True))

    def _numbers(self, column: int) -> Floats | None:
        cells = self.columns[column]
        if not _is_text(cells):
            return np.asarray(cells, dtype=float)
        if len(marks := self._marks(column)) == 1:
            return numbers.parse(cells, marks[0])
        point, comma = (numbers.parse(cells, mark) for mark in MARKS)
        if point is None or comma is None:
            return comma if point is None else point
        differs = (point != comma) & ~np.isnan(point)
        if not differs.any() or self._marks_shown == {"."}:
            return point
        if self._marks_shown == {","}:
            return comma
        if not self._marks_shown and self.is_point_usual and not numbers.contains(cells, ","):
            return point
        row = int(differs.argmax())
        readings = f"{point[row]:g} or {comma[row]:g}"
        fault = f"{self._cell(row, column)} may be {readings}: give --decimal . or --decimal ,"
        raise self.error(row, column, fault)

    def share_of_numbers(self, column: int) -> float:
        """How many of the text column's cells are numbers, among those that are not missing."""
        present = numbers.without_missing(self.columns[column]).drop_null()
        return max(float(numbers.fits(present, mark).mean()) for mark in MARKS)

    def not_a_number(self, column: int, advice: str = "") -> ValueError:
        """The error for a column that `numbers` refused."""
        marks = self._marks(column)
        fits = max((numbers.fits(self.columns[column], mark) for mark in marks), key=np.sum)
        row = int(fits.argmin())
        cell = self._cell(row, column)
        if fits.all():
            return self.error(row, column, "the column mixes currencies")
        if numbers.is_number(as_text(self.columns[column][row].as_py())):
            return self.error(row, column, f"{cell} has another decimal mark than expected")
        return self.error(row, column, f"{cell} is not a number{advice}")

    def _marks(self, column: int) -> Sequence[str]:
        return "." if column in self.with_point else self.decimal or MARKS

    def _cell(self, row: int, column: int) -> str:
        return quoted(as_text(self.columns[column][row].as_py()))

    @cached_property
    def _marks_shown(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way."""
        shown = set()
        for column, cells in enumerate(self.columns):
            if column in self.with_point or not _is_text(cells):
                continue
            head = cells[:_ROWS_OF_EVIDENCE]
            possible = [mark for mark in MARKS if numbers.parse(head, mark) is not None]
            shown |= set(possible) if len(possible) == 1 else set()
        return shown

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _places(self.names or [])

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        return _places([name_key(name) for name in self.names or []])


def as_text(value: Any) -> str:
    """A stored value as it would stand in a CSV file."""
    return "" if value is None or value != value else str(value).strip()


def _is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def _places(names: list[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        places.setdefault(name, []).append(column)
    return places
