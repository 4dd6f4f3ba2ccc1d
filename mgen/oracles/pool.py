"""A memory of past columns."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced, PricingOracle, as_oracle


class ColumnPool(PricingOracle[Any, Duals]):
    """Remember every column that `oracle` returns, and ask it only when none of them improves.

    It pays when pricing is costly and columns come round again: under `max_columns`, or when one
    pool serves several runs over the same set of columns.

    Parameters
    ----------
    oracle : PricingOracle or function
    size : int
        The most columns remembered for a block. The oldest are forgotten first.
    n_columns : int
        The most columns taken from the pool at once.
    """

    def __init__(self, oracle: OracleLike, size: int = 10_000, n_columns: int = 10) -> None:
        if size < 1 or n_columns < 1:
            raise ValueError("a pool's size and n_columns must be at least 1")
        self.oracle = as_oracle(oracle)
        self.obeys_boxes = self.oracle.obeys_boxes
        self.has_whole_costs = self.oracle.has_whole_costs
        self.size, self.n_columns = size, n_columns
        self._shelves: dict[int, _Shelf] = defaultdict(_Shelf)

    @property
    def name(self) -> str:
        return self.oracle.name

    @property
    def is_built_in(self) -> bool:
        return self.oracle.is_built_in

    def revalidate(self, column: Any) -> Any:
        return self.oracle.revalidate(column)

    def price(self, duals: Duals) -> Priced[Any]:
        shelf = self._shelves[duals.block]
        if shelf.layout != (layout := (len(duals.rows), duals.added_rows)):
            shelf = self._shelves[duals.block] = _Shelf(layout)  # its columns no longer fit
        if improving := [c for c in shelf.best(duals, self.n_columns) if duals.improves(c)]:
            return Priced(improving)
        answer = self.oracle.price(duals)
        columns = getattr(answer, "columns", ())
        shelf.add([column for column in columns if isinstance(column, Column)], self.size)
        return answer


class _Shelf:
    """One block's columns, with their entries side by side so that one pass prices them all."""

    def __init__(self, layout: object = None) -> None:
        self.layout = layout
        self.columns: list[Column] = []
        self.keys: set[Hashable] = set()
        self.costs, self.values = np.zeros(0), np.zeros(0)
        self.owners, self.rows = np.zeros(0, dtype=int), np.zeros(0, dtype=int)

    def best(self, duals: Duals, count: int) -> list[Column]:
        worth = np.bincount(self.owners, self.values * duals.rows[self.rows], len(self.columns))
        order = np.argsort(duals.cost_weight * self.costs - worth)[:count]
        return [self.columns[position] for position in order]

    def add(self, columns: Sequence[Column], size: int) -> None:
        fresh = {column.key(): column for column in columns}
        new = [column for key, column in fresh.items() if key not in self.keys]
        entries = [column.entries() for column in new]
        owners = len(self.columns) + np.arange(len(new))
        self.owners = np.r_[self.owners, owners.repeat([len(rows) for rows, _ in entries])]
        self.rows = np.concatenate([self.rows, *(rows for rows, _ in entries)])
        self.values = np.concatenate([self.values, *(values for _, values in entries)])
        self.costs = np.r_[self.costs, [column.cost for column in new]]
        self.columns += new
        self.keys.update(fresh)
        if (excess := len(self.columns) - size) > 0:
            self.keys.difference_update(c.key() for c in self.columns[:excess])
            kept = self.owners >= excess
            self.owners, self.rows = self.owners[kept] - excess, self.rows[kept]
            self.values, self.costs = self.values[kept], self.costs[excess:]
            del self.columns[:excess]
