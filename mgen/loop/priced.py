"""The columns that oracles return in one round: checked, and priced together."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mgen.contracts.column import Column, stacked
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem
from mgen.contracts.oracle import Priced
from mgen.contracts.table import ColumnTable


class PricedColumns:
    """The columns of all `answers`, in their order. Raises OracleError for a bad one.

    Parameters
    ----------
    answers : mapping from an oracle's position to its answer
    duals, master_duals : Duals
        Where the oracles priced, and where a column has to improve.
    name : function from an oracle's position to what messages call it

    Attributes
    ----------
    costs, at_master : list of float
        The reduced costs at `duals`, and at `master_duals`.
    """

    def __init__(
        self,
        master: MasterProblem[Any, Any],
        answers: Mapping[int, Priced[Any]],
        duals: Duals,
        master_duals: Duals,
        name: Callable[[int], str],
    ) -> None:
        self._master, self._duals, self._name = master, duals, name
        self.columns: list[Column] = []
        self._owners: list[int] = []
        for position, answer in answers.items():
            self.columns += answer.columns
            self._owners += [position] * len(answer.columns)
        self._blocks = self._owners if len(master.blocks) > 1 else [0] * len(self._owners)
        self._sizes: list[float] | None = None
        self._matrix = stacked(self.columns, len(duals.rows))
        self._table: ColumnTable | None = None
        self.costs = self._reduced_costs(duals)
        self.at_master = self.costs if duals is master_duals else self._reduced_costs(master_duals)

    def placed(self, place: int) -> Column:
        """This column, in the block of the oracle that returned it."""
        column, block = self.columns[place], self._blocks[place]
        if column.block != block:
            column = self.columns[place] = column.replace(block=block)
        return column

    def size(self, place: int) -> float:
        """The sum of the absolute terms in this column's reduced cost."""
        duals = self._duals
        if self._matrix is None or len(duals.blocks) < 2:
            size = duals.terms(self.columns[place], self._blocks[place])
        else:  # each block's best column is asked about
            if self._sizes is None:
                sizes = np.abs(self._matrix).dot(np.abs(duals.rows))
                sizes += np.abs([duals.cost_weight * column.cost for column in self.columns])
                self._sizes = (sizes + np.abs(duals.blocks[self._blocks])).tolist()
            size = self._sizes[place]
        if duals.added_rows:  # whose worth is what the other terms leave
            size += abs(
                duals.own_cost(self.columns[place], self._blocks[place]) - self.costs[place]
            )
        return size

    def _reduced_costs(self, duals: Duals) -> list[float]:
        costs = self._own_costs(duals)
        if not (costs and (duals.added_rows or duals.decisions)):
            return costs
        if self._table is None:
            self._table = ColumnTable(list(map(self.placed, range(len(costs)))), len(duals.rows))
        costs = (costs + duals.added_costs(self._table)).tolist()
        if math.inf in costs:
            column = self.columns[place := costs.index(math.inf)]
            broken = next(decision for decision in duals.decisions if not decision.allows(column))
            raise OracleError(
                f"oracle {self._name(self._owners[place])} returned {column!r}, which the "
                f"branching decision {broken!r} forbids. It must obey duals.decisions"
            )
        return costs

    def _own_costs(self, duals: Duals) -> list[float]:
        """Many dense columns take one matrix product, unless that shows a bad one among them."""
        if self._matrix is not None:
            costs = duals.cost_weight * np.array([column.cost for column in self.columns])
            costs -= self._matrix.dot(duals.rows)
            if math.isfinite(costs.sum()):
                return (costs - duals.blocks[self._blocks] if len(duals.blocks) else costs).tolist()
        found: list[float] = []
        try:
            for column, block in zip(self.columns, self._blocks, strict=True):
                if not isinstance(column, Column):
                    raise ValueError(f"it is a {type(column).__name__}, not an mgen.Column")
                if column.is_ray and not self._master.accepts_rays:
                    raise ValueError(f"{type(self._master).__name__} cannot hold a ray")
                if not math.isfinite(cost := duals.own_cost(column, block)):
                    part = "coefficients hold" if math.isfinite(column.cost) else "cost is"
                    raise ValueError(f"its {part} NaN or infinity")
                found.append(cost)
        except ValueError as fault:
            name = self._name(self._owners[len(found)])
            hint = ". Leave out duals.added_rows, which never lengthen a column"
            message = f"oracle {name} returned a bad column: {fault}"
            raise OracleError(message + hint * bool(duals.added_rows)) from None
        return found
