"""The columns that a master held before a run. No oracle need know them, so bounds must."""

import math
from collections.abc import Sequence

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances, without_rounding


class GivenColumns:
    """At a master's own duals, and at their blends, none of these has a negative reduced cost.

    So they need pricing only where a guess of the duals has given one of them such a cost.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = [column for column in columns if not column.is_unverified]
        self._blocks = {column.block for column in self._columns}
        self._table: ColumnTable | None = None
        self._can_be_negative = False

    def lower(self, least: list[float], duals: Duals, is_guess: bool) -> None:
        """Lower each block's `least` reduced cost to what these columns may have."""
        for block in self._blocks:
            least[block] = min(least[block], 0.0)
        if not self._columns or not (is_guess or self._can_be_negative):
            return
        table = self._table = self._table or ColumnTable(self._columns, len(duals.rows))
        costs = duals.cost_weight * table.costs - duals.rows @ table.coefficients
        terms = np.abs(table.costs) + np.abs(duals.rows) @ abs(table.coefficients)
        if len(duals.blocks):
            costs -= np.where(table.blocks < 0, 0.0, duals.blocks[table.blocks])
        if duals.added_rows or duals.decisions:
            costs += duals.added_costs(table)
        for place in (
            (without_rounding(costs, terms, Tolerances.optimality) < 0).nonzero()[0].tolist()
        ):
            column, self._can_be_negative = self._columns[place], True
            least[column.block] = (
                -math.inf if column.is_ray else min(least[column.block], costs[place])
            )
