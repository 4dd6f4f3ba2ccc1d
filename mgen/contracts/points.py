"""Columns that come from a subproblem's own variables."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.nonzeros import Entries


class Point(Column):
    """A column that knows the values of its subproblem's integer variables.

    Branching then acts on these, where for a plain column it acts on the coefficients. Points of
    one block with equal `variables` may be mixed, since they differ only in continuous variables.
    Give `variables` as an array, or for many zeros as a mapping or a SciPy sparse vector, which
    is kept as a dict.
    """

    def __init__(
        self, cost: float, coefficients: Any, variables: Any, *, payload: Any = None
    ) -> None:
        super().__init__(cost, coefficients, payload=payload)
        self.variables: Any
        if isinstance(variables, np.ndarray | list | tuple):
            self.variables = np.array(variables, dtype=float)
        else:
            places, values = Column(0, variables).entries()
            self.variables = dict(zip(places.tolist(), values.tolist(), strict=True))

    def variables_key(self) -> Hashable:
        """Equal for points that may be mixed."""
        is_dense = isinstance(self.variables, np.ndarray)
        return self.block, self.variables.tobytes() if is_dense else tuple(self.variables.items())

    def key(self) -> Hashable:
        if self._key is None:
            self._key = hash((super().key(), self.variables_key()))
        return self._key


class Ray(Column):
    """A direction in which a block is unbounded. It stays out of the block's convexity row.

    Its reduced cost leaves out the block's dual, and its weight need never be whole.
    """

    is_ray = True

    def key(self) -> Hashable:
        return "ray", super().key()


def variable_entries(column: Column) -> Entries:
    """The numbers and the values of the nonzero variables, on which branching acts."""
    if not isinstance(column, Point):
        return column.entries()
    if isinstance(variables := column.variables, dict):
        return np.fromiter(variables, int), np.fromiter(variables.values(), float)
    places = variables.nonzero()[0]
    return places, variables[places]


def variables_of(columns: Sequence[Column], n_rows: int) -> Floats:
    """The variables as (len(columns), n_variables), padded with zeros."""
    vectors = [c.variables if isinstance(c, Point) else c.dense(n_rows) for c in columns]
    lengths = (max(each, default=-1) + 1 if type(each) is dict else len(each) for each in vectors)
    table = np.zeros((len(vectors), max(lengths, default=0)))
    for row, vector in zip(table, vectors, strict=True):
        if type(vector) is dict:
            row[list(vector)] = list(vector.values())
        else:
            row[: len(vector)] = vector
    return table
