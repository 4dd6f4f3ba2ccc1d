"""The knapsack oracle."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.numerics.knapsack import pack_by_frontier, pack_by_table

_MAX_TABLE_CELLS = 200_000_000


class KnapsackOracle(PricingOracle[Column, Duals]):
    """The exact oracle of packings: whole counts x with weights · x ≤ capacity, 0 ≤ x ≤ bounds.

    A packing's coefficients are x, one row an item, and it costs `cost` + item_costs · x.

    Parameters
    ----------
    weights : array of shape (n_items,)
        Whole numbers are fastest, and give many columns a call.
    capacity : number
    bounds : number, array of shape (n_items,), or None for as many as fit
    cost : float
    item_costs : number, or array of shape (n_items,)
    n_columns : int
        The most packings returned by one call.
    """

    def __init__(
        self,
        weights: ArrayLike,
        capacity: float,
        *,
        bounds: ArrayLike | None = None,
        cost: float = 1.0,
        item_costs: ArrayLike = 0.0,
        n_columns: int = 200,
    ) -> None:
        sizes = np.array(weights, dtype=float)
        if sizes.ndim != 1 or not ((sizes >= 0) & (sizes < np.inf)).all():
            raise ValueError("weights must be a vector of finite numbers that are not negative")
        if not 0 <= capacity < math.inf:
            raise ValueError(f"capacity must be a finite number >= 0, not {capacity!r}")
        if n_columns < 1:
            raise ValueError(f"n_columns must be at least 1, not {n_columns!r}")
        self.cost, self.n_columns = float(cost), n_columns
        self.item_costs = _one_each(item_costs, len(sizes), "item_costs")
        limits = _one_each(np.inf if bounds is None else bounds, len(sizes), "bounds")
        fitting = np.divide(capacity, sizes, out=np.full(len(sizes), np.inf), where=sizes > 0)
        limits = np.floor(np.minimum(limits, fitting * (1 + 1e-12)))
        if not ((limits >= 0) & (limits < np.inf)).all():
            raise ValueError("bounds must not be negative, and an item of weight 0 needs one")

        self._items, self._counts = _pieces(limits)
        self._weights, self._capacity = sizes[self._items] * self._counts, float(capacity)
        self._uses_table = False
        if (sizes == sizes.round()).all() and capacity < 2**53:
            unit = max(int(np.gcd.reduce(self._weights.astype(np.int64), initial=0)), 1)
            self._weights = self._weights.astype(np.int64) // unit
            self._capacity = min(int(capacity * (1 + 1e-12)) // unit, int(self._weights.sum()))
            self._uses_table = (len(self._items) + 16) * self._capacity <= _MAX_TABLE_CELLS

    def price(self, duals: Duals) -> Priced[Column]:
        n_items = len(self.item_costs)
        if len(duals.rows) != n_items:
            raise ValueError(
                f"there are {n_items} items, but the master has {len(duals.rows)} rows"
            )
        values = (duals.rows - duals.cost_weight * self.item_costs)[self._items] * self._counts
        useful = (values > 0).nonzero()[0]
        # From the worst ratio up, so that the further packings also hold the less wanted items.
        useful = useful[(-self._weights[useful] / values[useful]).argsort(kind="stable")]
        if self._uses_table:
            threshold = duals.cost_weight * self.cost - duals.block_dual
            packings = pack_by_table(
                values[useful],
                self._weights[useful],
                int(self._capacity),
                threshold,
                self.n_columns,
            )
        else:
            packings = pack_by_frontier(values[useful], self._weights[useful], self._capacity)

        packing, piece = packings.nonzero()
        cells = packing * n_items + self._items[useful[piece]]
        counts = np.bincount(cells, self._counts[useful[piece]], len(packings) * n_items)
        counts = counts.reshape(len(packings), n_items)
        costs = self.cost + counts @ self.item_costs
        return Priced(map(Column, costs.tolist(), counts), exact=True)


def _one_each(values: ArrayLike, n_items: int, name: str) -> Floats:
    array = np.array(values, dtype=float)
    if array.shape not in ((), (n_items,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number, or one for each of the {n_items} items")
    return array + np.zeros(n_items)


def _pieces(limits: Floats) -> tuple[Indices, Floats]:
    """Split each item into lots of 1, 2, 4, … and a rest, whose subsets give every count."""
    powers = np.exp2(np.arange(int(limits.max(initial=0)).bit_length()))
    lots = np.clip(limits[:, None] - (powers - 1), 0, powers)
    return lots.nonzero()[0], lots[lots > 0]
