"""Columns that come from a subproblem's own variables."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column


class Point(Column):
    """A column that knows the values of its subproblem's integer variables.

    Branching then acts on these, where for a plain column it acts on the coefficients. Points of
    one block with equal `variables` may be mixed, since they differ only in continuous variables.
    """

    def __init__(
        self, cost: float, coefficients: Any, variables: ArrayLike, *, payload: Any = None
    ) -> None:
        super().__init__(cost, coefficients, payload=payload)
        self.variables = np.array(variables, dtype=float)

    def key(self) -> Hashable:
        if self._key is None:
            self._key = hash((super().key(), self.variables.tobytes()))
        return self._key


class Ray(Column):
    """A direction in which a block is unbounded. It stays out of the block's convexity row.

    Its reduced cost leaves out the block's dual, and its weight need never be whole.
    """

    is_ray = True

    def key(self) -> Hashable:
        return "ray", super().key()


def variables_of(columns: Sequence[Column], n_rows: int, width: int = 0) -> Floats:
    """What branching acts on, as (len(columns), at least `width`), padded with zeros."""
    vectors = [
        column.variables if isinstance(column, Point) else column.dense(n_rows)
        for column in columns
    ]
    lengths = set(map(len, vectors))
    if len(lengths) == 1 and width <= len(vectors[0]):
        return np.array(vectors)
    table = np.zeros((len(vectors), max([width, *lengths])))
    for row, vector in zip(table, vectors, strict=True):
        row[: len(vector)] = vector
    return table
