"""The one store of columns: their numbers side by side, so that one pass tests them all."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Flags, Floats, Indices
from mgen.contracts.column import Aggregate, Column, stacked
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.points import Point, variable_entries

_MOST_REMEMBERED = 1000  # functions of the columns


class ColumnTable:
    """A view of a list of columns. Append to that list freely, but remove through `keep`.

    Each column is read once, when its numbers are first asked for.
    """

    def __init__(self, columns: Sequence[Column], n_rows: int) -> None:
        self.columns, self.n_rows = columns, n_rows
        self._vectors: dict[int, tuple[object, np.ndarray]] = {}
        self._matrices: dict[Callable[..., Nonzeros], Nonzeros] = {}

    def __len__(self) -> int:
        return len(self.columns)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_vectors": {}}  # its keys are addresses in this process

    @property
    def costs(self) -> Floats:
        """Of shape (n_columns,)."""
        return self.each(_cost)

    @property
    def blocks(self) -> Indices:
        """Of shape (n_columns,), with −1 for a ray."""
        return self.each(_block, dtype=int)

    @property
    def aggregates(self) -> list[int]:
        """Their positions. An aggregate has no variables of its own, so ask its parts."""
        return self.each(_is_aggregate, dtype=bool).nonzero()[0].tolist()

    @property
    def coefficients(self) -> Nonzeros:
        """Of shape (n_rows, n_columns), column by column."""
        return self._matrix(coefficients_of)

    @property
    def variables(self) -> Nonzeros:
        """Each `Point`'s variables, and any other column's coefficients, column by column."""
        has_points = self.each(_is_point, dtype=bool).any()
        return self._matrix(_variables_of) if has_points else self.coefficients

    def variables_at(self, places: Indices) -> Floats:
        """These variables of every column, as (len(places), n_columns)."""
        table = self.variables
        slots = np.full(max(table.shape[0], places.max(initial=0) + 1), len(places))
        slots[places] = np.arange(len(places))
        values = np.zeros((len(places) + 1, len(self)))  # the last row takes all other variables
        values[slots[table.rows], table.columns] = table.values
        return values[slots[places]]

    def each(
        self, function: Callable[[Any], Any], owner: object = None, dtype: type = float
    ) -> np.ndarray:
        """`function(column)` for every column. It is remembered for `owner`, or for `function`."""
        owner = function if owner is None else owner
        known = self._vectors.pop(id(owner), (owner, None))[1]
        if known is None:
            known = np.fromiter(map(function, self.columns), dtype, len(self))
        elif len(known) < len(self):
            known = np.append(known, np.fromiter(map(function, self.columns[len(known) :]), dtype))
        self._vectors[id(owner)] = owner, known  # held, so that no other object gets its address
        if len(self._vectors) > _MOST_REMEMBERED:
            del self._vectors[next(iter(self._vectors))]
        return known

    def keep(self, is_kept: Flags) -> None:
        """Hear that all other columns leave the list."""
        for key, (owner, known) in self._vectors.items():
            self._vectors[key] = owner, known[is_kept[: len(known)]]
        for read, matrix in self._matrices.items():
            self._matrices[read] = matrix.with_columns(is_kept[: matrix.shape[1]])

    def _matrix(self, read: Callable[[Sequence[Column], int], Nonzeros]) -> Nonzeros:
        known = self._matrices.get(read)
        if known is None:
            known = self._matrices[read] = read(self.columns, self.n_rows)
        elif (first := known.shape[1]) < len(self):
            new = read(self.columns[first:], self.n_rows)
            new.columns += first
            shape = max(known.shape[0], new.shape[0]), len(self)
            known = self._matrices[read] = Nonzeros.joined([known, new], shape)
        return known


def coefficients_of(columns: Sequence[Column], n_rows: int) -> Nonzeros:
    """As (n_rows, len(columns)), column by column."""
    if (matrix := stacked(columns, n_rows)) is not None:
        return Nonzeros.of_dense(matrix).transposed()
    return Nonzeros.of_columns([column.entries() for column in columns], n_rows)


def _variables_of(columns: Sequence[Column], n_rows: int) -> Nonzeros:
    matrix = Nonzeros.of_columns(list(map(variable_entries, columns)), n_rows)
    matrix.shape = int(matrix.rows.max(initial=-1)) + 1, len(columns)
    return matrix


def _cost(column: Column) -> float:
    return column.cost


def _block(column: Column) -> int:
    return -1 if column.is_ray else column.block


def _is_point(column: Column) -> bool:
    return isinstance(column, Point)


def _is_aggregate(column: Column) -> bool:
    return isinstance(column, Aggregate)
