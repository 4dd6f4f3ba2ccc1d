"""Rows that are generated while solving."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Aggregate, Column, expand


@dataclass(frozen=True, eq=False)
class Row:
    """lower ≤ Σ coefficient(column) · weight + variables · (ordinary variables) ≤ upper.

    Attributes
    ----------
    coefficient : function from a column to a number, or None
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


class Candidate(NamedTuple):
    """A solution of the master, as the separation callback sees it."""

    objective: float
    columns: Sequence[Column]
    weights: Floats
    variables: Floats | None

    def expand(self) -> list[tuple[Any, float]]:
        """The solution as (original column, weight) pairs."""
        return expand(self.columns, self.weights)


def with_rows(column: Column, n_kept: int, rows: Sequence[Row]) -> Column:
    """The column cut to its first `n_kept` coefficients, followed by its entries in `rows`."""
    resized = column.resized(n_kept, np.array([row.entry(column) for row in rows]))
    if isinstance(resized, Aggregate):
        resized.parts = [with_rows(part, n_kept, rows) for part in resized.parts]
    return resized
