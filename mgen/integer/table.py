"""The entries of many columns side by side, so that one pass tests them all."""

from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.branching import Flags, blocks_of
from mgen.contracts.column import Column
from mgen.contracts.nonzeros import Entries, stack
from mgen.contracts.points import Point


class ColumnTable:
    """The columns' blocks, coefficients and variables.

    Attributes
    ----------
    blocks : array of shape (n_columns,)
    largest : array of shape (n_rows,)
        Each row's largest coefficient so far. Infinite once one was negative or not whole.
    """

    def __init__(self, n_rows: int) -> None:
        self.blocks, self.largest = np.zeros(0, dtype=int), np.zeros(n_rows)
        self._coefficients, self._variables = _Nonzeros(), _Nonzeros()

    def catch_up(self, held: Sequence[Column]) -> None:
        """Take in the columns that were appended since the last call."""
        first = len(self.blocks)
        if not (columns := held[first:]):
            return
        entries = [column.entries() for column in columns]
        self.blocks = np.append(self.blocks, blocks_of(columns))
        rows, values = self._coefficients.append(first, entries)
        np.maximum.at(
            self.largest, rows, np.where((values < 0) | (values % 1 != 0), np.inf, values)
        )
        own = [
            (places := column.variables.nonzero()[0], column.variables[places])
            if isinstance(column, Point)
            else plain
            for column, plain in zip(columns, entries, strict=True)
        ]
        self._variables.append(first, own)

    def keep(self, is_kept: Flags) -> None:
        """Drop all other columns."""
        self.blocks = self.blocks[is_kept]
        self._coefficients.keep(is_kept)
        self._variables.keep(is_kept)

    def variables_at(self, places: Indices) -> Floats:
        """These variables of every column, as (len(places), n_columns)."""
        table = self._variables
        distinct, repeats = np.unique(places, return_inverse=True)
        slots = np.full(max(table.places.max(initial=0), places.max(initial=0)) + 1, len(distinct))
        slots[distinct] = np.arange(len(distinct))
        values = np.zeros((len(distinct) + 1, len(self.blocks)))  # the last row takes all others
        values[slots[table.places], table.owners] = table.values
        return values[repeats]

    def beyond(self, limits: Floats) -> Indices:
        """The positions of the columns with a coefficient above its row's limit."""
        table = self._coefficients
        return table.owners[table.values > limits[table.places]]


class _Nonzeros:
    def __init__(self) -> None:
        self.owners, self.places = np.zeros((2, 0), dtype=int)
        self.values = np.zeros(0)

    def append(self, first: int, entries: Sequence[Entries]) -> Entries:
        starts, places, values = stack(entries)
        owners = np.repeat(first + np.arange(len(entries)), np.diff(starts))
        self.owners, self.places = np.append(self.owners, owners), np.append(self.places, places)
        self.values = np.append(self.values, values)
        return places, values

    def keep(self, is_kept: Flags) -> None:
        kept = is_kept[self.owners]
        self.owners = (is_kept.cumsum() - 1)[self.owners[kept]]
        self.places, self.values = self.places[kept], self.values[kept]
