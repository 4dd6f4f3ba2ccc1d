"""A memory of past columns."""

from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced
from mgen.contracts.table import ColumnTable
from mgen.oracles.wrapper import Wrapper


class ColumnPool(Wrapper):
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
        super().__init__(oracle)
        self.size, self.n_columns = size, n_columns
        self._shelves: dict[tuple[int, int], tuple[list[Column], ColumnTable]] = {}

    def price(self, duals: Duals) -> Priced[Any]:
        if (label := (duals.block, len(duals.rows))) not in self._shelves:
            columns: list[Column] = []
            self._shelves[label] = columns, ColumnTable(columns, len(duals.rows))
        columns, table = self._shelves[label]
        costs = duals.cost_weight * table.costs - duals.rows @ table.coefficients
        if duals.added_rows or duals.decisions:
            costs += duals.added_costs(table)
        best = [columns[place] for place in costs.argsort()[: self.n_columns].tolist()]
        if improving := [column for column in best if self.improves(column, duals)]:
            return Priced(improving)

        answer = super().price(duals)
        known = {column.key() for column in columns}
        for column in getattr(answer, "columns", ()):
            if (
                isinstance(column, Column)
                and (own := column.replace(block=duals.block)).key() not in known
            ):
                columns.append(own)
                known.add(own.key())
        if (excess := len(columns) - self.size) > 0:
            table.keep(np.arange(len(columns)) >= excess)
            del columns[:excess]
        return answer
