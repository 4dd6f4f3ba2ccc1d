"""The columns that oracles return in one round: checked, and priced together."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column, stacked
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem
from mgen.contracts.oracle import Priced
from mgen.contracts.questions import block_dual, size_of_terms

_FEWEST_IN_A_BATCH = 5


class Offers:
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
        self.costs, self.at_master = self._in_a_batch(master_duals) or self._singly(master_duals)
        if duals.decisions and self.columns:
            entries = self._decision_entries()
            self.costs = (self.costs - duals.decision_rows @ entries).tolist()
            self.at_master = (self.at_master - master_duals.decision_rows @ entries).tolist()

    def placed(self, place: int) -> Column:
        """This column, in the block of the oracle that returned it."""
        column, block = self.columns[place], self._blocks[place]
        if column.block != block:
            column = self.columns[place] = column.replace(block=block)
        return column

    def size(self, place: int) -> float:
        """The sum of the absolute terms in this column's reduced cost."""
        if self._sizes is not None:
            return self._sizes[place]
        return size_of_terms(self.columns[place], self._duals, self._blocks[place])

    def _in_a_batch(self, master_duals: Duals) -> tuple[list[float], list[float]] | None:
        """Many dense columns take one matrix product. None unless all are such, and sound."""
        duals, columns = self._duals, self.columns
        if len(columns) < _FEWEST_IN_A_BATCH or duals.added_rows:
            return None
        if (matrix := stacked(columns, len(duals.rows))) is None:
            return None
        costs = np.array([duals.cost_weight * column.cost for column in columns])
        blocks = np.array(self._blocks) if len(duals.blocks) else None

        def reduced_costs(at: Duals) -> list[float]:
            reduced = costs - matrix.dot(at.rows)
            return (reduced if blocks is None else reduced - at.blocks[blocks]).tolist()

        first = reduced_costs(duals)
        if not math.isfinite(sum(first)):
            return None
        if blocks is not None and len(duals.blocks) > 1:  # each block's best column needs its size
            terms = np.abs(matrix).dot(np.abs(duals.rows))
            self._sizes = (np.abs(costs) + terms + np.abs(duals.blocks[blocks])).tolist()
        return first, first if duals is master_duals else reduced_costs(master_duals)

    def _singly(self, master_duals: Duals) -> tuple[list[float], list[float]]:
        first = self._checked_costs(self._duals)
        return first, first if self._duals is master_duals else self._checked_costs(master_duals)

    def _checked_costs(self, duals: Duals) -> list[float]:
        costs: list[float] = []
        try:
            for column, block in zip(self.columns, self._blocks, strict=True):
                if not isinstance(column, Column):
                    raise ValueError(f"it is a {type(column).__name__}, not an mgen.Column")
                cost = duals.cost_weight * column.cost - column.dot(duals.rows)
                if not column.is_ray:
                    cost -= block_dual(duals, block)
                elif not self._master.accepts_rays:
                    raise ValueError(f"{type(self._master).__name__} cannot hold a ray")
                if not math.isfinite(cost):
                    part = "coefficients hold" if math.isfinite(column.cost) else "cost is"
                    raise ValueError(f"its {part} NaN or infinity")
                if duals.added_rows:
                    _check_added_rows(column, duals)
                costs.append(cost)
        except ValueError as fault:
            message = (
                f"oracle {self._name(self._owners[len(costs)])} returned a bad column: {fault}"
            )
            if duals.added_rows:
                message += ". It must price the generated rows in duals.added_rows too"
            raise OracleError(message) from None
        return costs

    def _decision_entries(self) -> Floats:
        """The columns' entries in the decisions' rows. Refuses a column that is forbidden."""
        decisions = self._duals.decisions
        columns: Sequence[Column] = [self.placed(place) for place in range(len(self.columns))]
        allowed, entries = decisions.judge(columns, len(self._duals.rows))
        if not allowed.all():
            place = int(allowed.argmin())
            broken = next(decision for decision in decisions if not decision.allows(columns[place]))
            raise OracleError(
                f"oracle {self._name(self._owners[place])} returned {columns[place]!r}, which the "
                f"branching decision {broken!r} forbids. It must obey duals.decisions"
            )
        return entries


def _check_added_rows(column: Column, duals: Duals) -> None:
    given = column.dense(len(duals.rows))[-len(duals.added_rows) :]
    for row, value in zip(duals.added_rows, given.tolist(), strict=True):
        if not math.isclose(value, row.entry(column), rel_tol=1e-9, abs_tol=1e-12):
            raise ValueError(f"it has {value:g} in a row that gives it {row.entry(column):g}")
