"""Rows that are generated while solving: lazy rows, cuts, and those of branching decisions."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.coefficients import Box, Boxes, Linear, Linears, SubsetRow, SubsetRows
from mgen.contracts.column import Aggregate, Column, expand
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances

_BATCHES: dict[type, Any] = {Box: Boxes, Linear: Linears, SubsetRow: SubsetRows}


@dataclass(frozen=True, eq=False)
class Row:
    """lower ≤ Σ coefficient(column) · weight + variables · (ordinary variables) ≤ upper.

    It never lengthens a column. An oracle finds it in `duals.added_rows`.

    Attributes
    ----------
    coefficient : Linear, Box, SubsetRow, any function from a column to a number, or None
        It is called on original columns, so it can read their payloads. With None the row binds
        only the ordinary variables, and oracles never see it.
    lower, upper : float
    variables : array of shape (n_variables,), or None for zeros
    payload : any
    """

    coefficient: Callable[[Any], float] | None = None
    lower: float = -math.inf
    upper: float = math.inf
    variables: ArrayLike | None = None
    payload: Any = None

    def __post_init__(self) -> None:
        if not (self.lower <= self.upper and self.lower < math.inf and self.upper > -math.inf):
            raise ValueError(f"no number lies between a row's bounds [{self.lower}, {self.upper}]")
        if not (self.coefficient is None or callable(self.coefficient)):
            raise TypeError("a row's first argument is a function of a column: see variables=")
        if self.variables is not None:  # a copy, since a callback may reuse its buffer
            object.__setattr__(self, "variables", np.array(self.variables, dtype=float))

    def entry(self, column: Column) -> float:
        """The column's coefficient in this row."""
        if self.coefficient is None:
            return 0.0
        if isinstance(column, Aggregate):
            return float(column.shares @ [self.entry(part) for part in column.parts])
        value = float(self.coefficient(column))
        if not math.isfinite(value):
            raise ValueError(f"a generated row gives the coefficient {value} to {column!r}")
        return value


class Rows(tuple[Row, ...]):
    """Generated rows, which give their entries for a whole table of columns."""

    def entries(self, table: ColumnTable) -> Floats:
        """As (n_rows, n_columns)."""
        entries = np.zeros((len(self), len(table)))
        for places, part in self._parts(table, np.ones(len(self))):
            entries[places] = part
        return entries

    def worth(self, duals: Floats, table: ColumnTable) -> Floats:
        """`duals @ entries(table)`, without a call of any function whose dual is zero."""
        worth = np.zeros(len(table))
        for places, part in self._parts(table, duals):
            worth += duals[places] @ part
        return worth

    def activities(self, candidate: Candidate, n_rows: int) -> tuple[Floats, Floats]:
        """Each row's value at the candidate, and the sum of its absolute terms."""
        pairs = candidate.expand()
        values = np.array([weight for _, weight in pairs], dtype=float)
        entries = self.entries(ColumnTable([column for column, _ in pairs], n_rows))
        if candidate.variables is not None:
            entries = np.hstack([entries, self.on_variables(len(candidate.variables))])
            values = np.concatenate([values, candidate.variables])
        return entries @ values, np.abs(entries) @ np.abs(values)

    def on_variables(self, n_variables: int) -> Floats:
        """The ordinary variables' entries, as (n_rows, n_variables)."""
        entries = np.zeros((len(self), n_variables))
        for own, row in zip(entries, self, strict=True):
            if row.variables is not None:
                if np.shape(row.variables) != own.shape:
                    raise ValueError("a generated row needs one entry for each ordinary variable")
                own[:] = row.variables
        if not np.isfinite(entries).all():
            raise ValueError("a generated row holds NaN or infinity")
        return entries

    @cached_property
    def sides(self) -> Floats:
        """The lower and the upper ones, as (2, n_rows)."""
        sides = [(row.lower, row.upper) for row in self]
        return Tolerances.with_infinities(sides).reshape(-1, 2).T

    @cached_property
    def batches(self) -> dict[type, tuple[list[int], Any]]:
        """For each kind that mgen can see into, the rows' positions and their one batch."""
        places: dict[type, list[int]] = {}
        for place, row in enumerate(self):
            if (kind := type(row.coefficient)) in _BATCHES:
                places.setdefault(kind, []).append(place)
        return {
            kind: (own, _BATCHES[kind]([self[place].coefficient for place in own]))
            for kind, own in places.items()
        }

    def _parts(self, table: ColumnTable, wanted: Floats) -> Iterator[tuple[list[int], Floats]]:
        """The positions and the entries of at least those rows where `wanted` is not zero."""
        for places, batch in self.batches.values():
            entries = batch.entries(table).astype(float)
            for position in table.aggregates:
                column = table.columns[position]
                entries[:, position] = [self[place].entry(column) for place in places]
            yield places, entries
        for place in wanted.nonzero()[0].tolist():
            row = self[place]
            if row.coefficient is not None and type(row.coefficient) not in _BATCHES:
                yield [place], table.each(row.entry, row.coefficient)[None]


class Candidate(NamedTuple):
    """A solution of the master, as a callback sees it."""

    objective: float
    columns: Sequence[Column]
    weights: Floats
    variables: Floats | None

    def expand(self) -> list[tuple[Any, float]]:
        """The solution as (original column, weight) pairs."""
        return expand(self.columns, self.weights)
