"""The kinds of generated row that mgen can see into.

Each gives a column its coefficient, as any function may. But an oracle can read these, and mgen
computes them for many rows and columns at once.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Flags, Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.points import variable_entries
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances

Condition = tuple[int, float, float]  # a variable, and the least and the most that it may be


class Box(NamedTuple):
    """The columns of `block`, or of all blocks, whose variables meet every condition.

    A condition is (variable, lower, upper). The variables of a plain column are its coefficients.
    """

    conditions: tuple[Condition, ...]
    block: int | None = None

    def __call__(self, column: Column) -> float:
        """1 if the column lies in the box, else 0. So a box can serve as a `Row`'s coefficient."""
        values = _variables_in(column, self.block)
        return values is not None and all(
            low <= values.get(place, 0) <= high for place, low, high in self.conditions
        )


@dataclass(frozen=True, eq=False)
class Linear:
    """Σ weights[variable] · variable, for the columns of `block` or of all blocks. A ray gets 0.

    The variables are a `Point`'s, such as a route's arcs, or a plain column's coefficients. An
    oracle prices all such rows through `duals.variable_prices`.
    """

    weights: Mapping[int, float]
    block: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", dict(self.weights))
        if not all(place >= 0 and math.isfinite(value) for place, value in self.weights.items()):
            raise ValueError("Linear needs variable numbers from 0 up, with finite weights")

    def __call__(self, column: Column) -> float:
        values = _variables_in(column, self.block) or {}
        return sum(value * self.weights.get(place, 0.0) for place, value in values.items())


@dataclass(frozen=True)
class SubsetRow:
    """⌊share · the sum of a column's coefficients in these rows⌋."""

    rows: tuple[int, ...]
    share: float = 0.5

    def __call__(self, column: Column) -> float:
        entries = zip(*(part.tolist() for part in column.entries()), strict=True)
        total = sum(value for row, value in entries if row in self.rows)
        return math.floor(self.share * total + Tolerances.feasibility)


class Boxes:
    """Boxes as flat arrays. The conditions of box k stand from starts[k] to starts[k + 1]."""

    def __init__(self, boxes: Iterable[Box]) -> None:
        self.members = list(boxes)
        self.starts = np.cumsum([0, *(len(box.conditions) for box in self.members)])
        flat = np.array([part for box in self.members for part in box.conditions], dtype=float)
        places, self.lower, self.upper = flat.reshape(-1, 3).T.copy()
        self.variables = places.astype(np.int64)
        self._blocks = _block_numbers(self.members)
        # Each box's conditions, as (longest, n_boxes). Shorter boxes get one that always holds.
        slots = self.starts[:-1] + np.arange(np.diff(self.starts).max(initial=0))[:, None]
        self._slots = np.where(slots < self.starts[1:], slots, len(places))

    def where_all(self, holds: Flags) -> Flags:
        """From (n_conditions, ...), whether all of each box's hold, as (n_boxes, ...)."""
        padded = np.concatenate([holds, np.ones((1, *holds.shape[1:]), dtype=bool)])
        return padded[self._slots].all(axis=0)

    def entries(self, table: ColumnTable) -> Flags:
        """Which box holds which column, as (n_boxes, n_columns)."""
        if not (is_ours := _is_in_block(self._blocks, table)).any():
            return is_ours
        values = table.variables_at(self.variables)
        holds = (values >= self.lower[:, None]) & (values <= self.upper[:, None])
        return self.where_all(holds) & is_ours


class Linears:
    """Several `Linear`s as one sparse matrix."""

    def __init__(self, members: Iterable[Linear]) -> None:
        members = list(members)
        self._weights = _weight_matrix([member.weights for member in members])
        self._blocks = _block_numbers(members)

    def entries(self, table: ColumnTable) -> Floats:
        """As (n_members, n_columns)."""
        return _product(self._weights, table.variables) * _is_in_block(self._blocks, table)

    def prices(self, duals: Floats, block: int, n_variables: int) -> Floats:
        """Σ dual · weights over the members that count this block, as (n_variables,)."""
        prices = (duals * ((self._blocks < 0) | (self._blocks == block))) @ self._weights
        return np.pad(prices, (0, n_variables))[:n_variables]


class SubsetRows:
    """Several `SubsetRow`s as one sparse matrix."""

    def __init__(self, members: Iterable[SubsetRow]) -> None:
        self._shares = _weight_matrix([dict.fromkeys(each.rows, each.share) for each in members])

    def entries(self, table: ColumnTable) -> Floats:
        """As (n_members, n_columns)."""
        return np.floor(_product(self._shares, table.coefficients) + Tolerances.feasibility)


def at_least(variable: int, value: float) -> Condition:
    """The condition variable ≥ value."""
    return variable, value, math.inf


def below(variable: int, value: float) -> Condition:
    """The condition variable < value, for integers."""
    return variable, -math.inf, value - 1


def _variables_in(column: Column, block: int | None) -> dict[int, float] | None:
    """The nonzero variables, or None for a ray and for a column of another block."""
    if column.is_ray or block not in (None, column.block):
        return None
    return dict(zip(*(part.tolist() for part in variable_entries(column)), strict=True))


def _block_numbers(members: Iterable[Box | Linear]) -> Indices:
    return np.array([-1 if member.block is None else member.block for member in members], int)


def _is_in_block(blocks: Indices, table: ColumnTable) -> Flags:
    """As (len(blocks), n_columns), where block −1 takes all columns but rays."""
    own = table.blocks
    is_inside = blocks[:, None] == own
    is_inside[blocks < 0] = own >= 0
    return is_inside


def _weight_matrix(weights: list[Mapping[int, float]]) -> sparse.csr_array:
    entries = [(np.fromiter(each, int), np.fromiter(each.values(), float)) for each in weights]
    width = max(max(each, default=0) for each in weights) + 1
    return Nonzeros.of_columns(entries, width).transposed().to_sparse()


def _product(weights: sparse.csr_array, matrix: Nonzeros) -> Floats:
    """weights @ matrix, where either may stop short of the other's last variable."""
    kept, shape = matrix.rows < weights.shape[1], (weights.shape[1], matrix.shape[1])
    starts = matrix.columns[kept].searchsorted(np.arange(shape[1] + 1))
    return (
        weights @ sparse.csc_array((matrix.values[kept], matrix.rows[kept], starts), shape)
    ).toarray()
