"""A linear program that grows and shrinks on one kept HiGHS model."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Literal, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError
from mgen.lp import highs
from mgen.lp.method import Method
from mgen.lp.scaling import OldUnits as Units

Entries = tuple[Indices, Floats]

# Costs are scaled so that the largest in use lies in this range, far above HiGHS's tolerance.
_COST_RANGE = (2.0, 2048.0)
_COST_TARGET = 32.0
_LARGEST_SCALED_COST = 1e17  # HiGHS takes 1e20 as infinite


class LinearSolution(NamedTuple):
    """`duals` of an infeasible program are a Farkas ray; `values` of an unbounded one, feasible."""

    status: Literal["optimal", "infeasible", "unbounded"]
    values: Floats
    duals: Floats


class LinearProgram:
    """min costs · x, subject to row_lower ≤ A x ≤ row_upper and lower ≤ x ≤ upper.

    While the program is infeasible, the model minimises the total violation of the rows instead
    (phase one). Those duals are a Farkas ray that points at every violated row at once, and no
    big-M is involved.
    """

    def __init__(self, row_lower: Floats, row_upper: Floats) -> None:
        self.row_lower, self.row_upper = row_lower, row_upper
        self.costs, self.lower, self.upper = np.zeros(0), np.zeros(0), np.zeros(0)
        self.entries: list[Entries] = []
        self.units = Units()
        self.units.add_rows(row_lower, row_upper)
        self.units.observe(np.zeros(0, dtype=int), np.zeros(0))
        self.cost_unit = 1.0
        self._model, self._method = highs.new_model(), Method()
        self._in_phase_one = False
        self._n_helpers = 0  # variables that stand before ours in the model
        self._is_loaded = False

    def matrix(self) -> sparse.csc_array:
        """A, of shape (n_rows, n_variables)."""
        starts, rows, values = stack(self.entries)
        return sparse.csc_array((values, rows, starts), (len(self.row_lower), len(self.entries)))

    def add_variables(
        self, costs: Floats, lower: Floats, upper: Floats, entries: Sequence[Entries]
    ) -> None:
        """Append variables. The basis stays primal feasible, so the primal simplex goes on."""
        starts, rows, values = stack(entries)
        if self.units.observe(rows, values):
            self._is_loaded = False
        if self._is_loaded:
            self._send(costs, lower, upper, starts, rows, values)
        self.costs = np.concatenate([self.costs, costs])
        self.lower = np.concatenate([self.lower, lower])
        self.upper = np.concatenate([self.upper, upper])
        self.entries.extend(entries)
        self._method.n_new += len(entries)

    def add_rows(self, lower: Floats, upper: Floats, matrix: Floats) -> None:
        """Append the rows of `matrix` (k, n_variables). The basis stays dual feasible."""
        first = len(self.row_lower)
        self.row_lower, self.row_upper = np.r_[self.row_lower, lower], np.r_[self.row_upper, upper]
        for position in np.flatnonzero(matrix.any(axis=0)):
            (rows, values), new = self.entries[position], np.flatnonzero(matrix[:, position])
            self.entries[position] = np.r_[rows, first + new], np.r_[values, matrix[new, position]]
        self.units.add_rows(lower, upper)
        if (
            self.units.observe(first + matrix.nonzero()[0], matrix[matrix != 0])
            or self._in_phase_one
        ):
            self._is_loaded = False
        if self._is_loaded:
            units = self.units.rows[first:]
            scaled = sparse.csr_array(matrix * self.units.variable / units[:, None])
            status = self._model.addRows(
                len(lower), lower / units, upper / units,
                scaled.nnz, scaled.indptr[:-1], scaled.indices + self._n_helpers, scaled.data,
            )  # fmt: skip
            highs.check(status, "a row: its coefficients are too large beside the others")
            self._model.setOptionValue("simplex_strategy", highs.DUAL_SIMPLEX)

    def remove_variables(self, positions: Indices) -> None:
        """Drop the variables at these ascending positions."""
        if self._is_loaded:
            status = self._model.deleteCols(len(positions), positions + self._n_helpers)
            highs.check(status, "to delete columns")
        self.costs = np.delete(self.costs, positions)
        self.lower = np.delete(self.lower, positions)
        self.upper = np.delete(self.upper, positions)
        for position in positions[::-1]:
            del self.entries[position]

    def keep_rows(self, n_rows: int) -> None:
        """Drop all rows but the first `n_rows`."""
        dropped = np.arange(n_rows, len(self.row_lower))
        self.row_lower, self.row_upper = self.row_lower[:n_rows], self.row_upper[:n_rows]
        self.units.keep_rows(n_rows)
        for position, (rows, values) in enumerate(self.entries):
            if len(rows) and rows[-1] >= n_rows:  # added rows come last in each variable
                self.entries[position] = rows[rows < n_rows], values[rows < n_rows]
        self._is_loaded &= not self._in_phase_one
        if self._is_loaded:
            highs.check(self._model.deleteRows(len(dropped), dropped), "to delete rows")

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        """Give all variables these bounds."""
        changed = np.flatnonzero((lower != self.lower) | (upper != self.upper))
        self.lower, self.upper = lower, upper
        if self._is_loaded and len(changed):
            ends = lower[changed] / self.units.variable, upper[changed] / self.units.variable
            self._model.changeColsBounds(len(changed), changed + self._n_helpers, *ends)
            self._model.setOptionValue("simplex_strategy", highs.DUAL_SIMPLEX)

    def set_costs(self, positions: Indices, costs: Floats) -> None:
        """Give the variables at these positions these costs."""
        if not np.array_equal(self.costs[positions], costs):
            self.costs[positions] = costs
            if self._is_loaded and not self._in_phase_one:
                scaled = self._scaled_costs(costs)
                self._model.changeColsCost(len(costs), positions + self._n_helpers, scaled)

    def set_sides(self, lower: Floats, upper: Floats) -> None:
        """Give all rows these sides. Those that are infinite must stay so."""
        changed = np.flatnonzero((lower != self.row_lower) | (upper != self.row_upper))
        self.row_lower, self.row_upper = lower, upper
        for row in changed.tolist() if self._is_loaded else ():
            unit = self.units.rows[row]
            self._model.changeRowBounds(row, lower[row] / unit, upper[row] / unit)
            self._model.setOptionValue("simplex_strategy", highs.DUAL_SIMPLEX)

    def is_basic(self) -> np.ndarray:
        """Which variables are in the kept basis. Dropping any other leaves it valid."""
        flags = np.zeros(self._n_helpers + len(self.costs), dtype=bool)
        if self._is_loaded:
            status, members = self._model.getBasicVariables()  # type: ignore[attr-defined]
            flags[members[members >= 0]] = status == highspy.HighsStatus.kOk
        return flags[self._n_helpers :]

    def solve(self, deadline: float) -> LinearSolution:
        """Solve from the kept basis. Raises TimeoutError at the `time.perf_counter()` deadline."""
        if not self._is_loaded:
            self._load(self._in_phase_one)
        if not self._in_phase_one:
            # HiGHS may fail to prove an LP infeasible. Phase one decides that, too.
            with suppress(MasterError):
                status, values, duals = self._optimize(deadline)
                if status == highs.ModelStatus.kOptimal:
                    return LinearSolution("optimal", values, duals)
            self._load(phase_one=True)

        status, values, ray = self._run(deadline)
        # A violation has a least value, so any other ending comes from rounding.
        if status != highs.ModelStatus.kOptimal:
            self._load(phase_one=True)
            _, values, ray = self._run(deadline)
        violation = self._model.getObjectiveValue()
        if violation > 100 * highs.FEASIBILITY_TOLERANCE:
            return LinearSolution("infeasible", values, ray)
        self._load(phase_one=False)
        status, optimum, duals = self._optimize(deadline)
        if status == highs.ModelStatus.kOptimal:
            return LinearSolution("optimal", optimum, duals)
        if status != highs.ModelStatus.kInfeasible:
            return LinearSolution("unbounded", values, np.zeros_like(ray))
        if violation > 0:
            return LinearSolution("infeasible", values, ray)
        raise MasterError("HiGHS finds the master both feasible and infeasible: rescale its rows")

    def _optimize(self, deadline: float) -> tuple[highs.ModelStatus, Floats, Floats]:
        """Phase two, solved again if the costs that turn out to matter were badly scaled."""
        status, values, duals = self._run(deadline)
        for _ in range(3):
            if status != highs.ModelStatus.kOptimal or not self._fit_cost_unit(values != 0):
                break
            ours = np.arange(len(self.costs)) + self._n_helpers
            self._model.changeColsCost(len(ours), ours, self._scaled_costs(self.costs))
            status, values, duals = self._run(deadline)
        return status, values, duals * self.cost_unit

    def _fit_cost_unit(self, in_use: np.ndarray) -> bool:
        """Choose the unit of cost, and say whether it changed."""
        sizes = np.abs(self.costs)
        size = sizes.max(where=in_use, initial=0.0) or sizes.min(where=sizes > 0, initial=np.inf)
        size *= self.units.variable
        if size == np.inf or _COST_RANGE[0] <= size / self.cost_unit <= _COST_RANGE[1]:
            return False
        old, self.cost_unit = self.cost_unit, 2.0 ** round(math.log2(size / _COST_TARGET))
        return self.cost_unit != old

    def _scaled_costs(self, costs: Floats) -> Floats:
        scaled = costs * (self.units.variable / self.cost_unit)
        return np.minimum(np.maximum(scaled, -_LARGEST_SCALED_COST), _LARGEST_SCALED_COST)

    def _run(self, deadline: float) -> tuple[highs.ModelStatus, Floats, Floats]:
        seconds = max(deadline - time.perf_counter(), 0.0)
        status = self._method.run(self._model, len(self.row_lower), seconds)
        self._model.setOptionValue("simplex_strategy", highs.PRIMAL_SIMPLEX)
        solution = self._model.getSolution()
        values = np.array(solution.col_value, float)[self._n_helpers :] * self.units.variable
        return status, values, np.array(solution.row_dual, float) / self.units.rows

    def _load(self, phase_one: bool) -> None:
        """Write the whole program into the model, in today's units."""
        model, units = self._model, self.units.rows
        model.clearModel()
        model.setOptionValue("simplex_strategy", highs.DUAL_SIMPLEX)
        lower, upper = self.row_lower / units, self.row_upper / units
        highs.check(model.addRows(len(units), lower, upper, 0, [], [], []), "a row")
        # HiGHS does not solve a model without variables, so one fixed at zero is always there.
        model.addVar(0.0, 0.0)
        if phase_one:
            for sign, side in ((1.0, lower), (-1.0, upper)):
                rows = np.flatnonzero(np.isfinite(side))
                ones = np.ones(len(rows))
                model.addCols(
                    len(rows), ones, 0 * ones, np.inf * ones,
                    len(rows), np.arange(len(rows)), rows, sign * ones,
                )  # fmt: skip
        else:
            self._fit_cost_unit(np.ones(len(self.costs), dtype=bool))
        self._in_phase_one, self._n_helpers = phase_one, model.getNumCol()
        self._send(self.costs, self.lower, self.upper, *stack(self.entries))
        self._is_loaded = True

    def _send(
        self,
        costs: Floats,
        lower: Floats,
        upper: Floats,
        starts: Indices,
        rows: Indices,
        values: Floats,
    ) -> None:
        unit = self.units.variable
        status = self._model.addCols(
            len(costs),
            np.zeros(len(costs)) if self._in_phase_one else self._scaled_costs(costs),
            lower / unit,
            upper / unit,
            len(values),
            starts[:-1],
            rows,
            values * unit / self.units.rows[rows],
        )
        highs.check(status, "a column: its coefficients are too large beside the others")


def stack(entries: Sequence[Entries]) -> tuple[Indices, Indices, Floats]:
    """Compressed sparse columns: starts, row numbers, values."""
    if not entries:
        return np.zeros(1, dtype=int), np.zeros(0, dtype=int), np.zeros(0)
    rows, values = zip(*entries, strict=True)
    starts = np.array([0, *accumulate(map(len, rows))])
    return starts, np.concatenate(rows), np.concatenate(values)
