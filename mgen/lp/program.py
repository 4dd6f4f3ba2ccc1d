"""A linear program that grows and shrinks on one kept HiGHS model."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import highspy
import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError
from mgen.contracts.nonzeros import Nonzeros
from mgen.lp import claims, highs
from mgen.lp.method import Method
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.refinement import LinearSolution, solve_checked
from mgen.lp.scaling import Units, column_units, is_ordinary, power_of_two, units_of

# Costs are scaled so that the largest in use lies in this range, far above HiGHS's tolerance.
_COST_RANGE = (2.0, 2048.0)
_COST_TARGET = 32.0


class LinearProgram:
    """min costs · x, subject to row_lower ≤ A x ≤ row_upper and lower ≤ x ≤ upper.

    While the program is infeasible, the model minimises the total violation of the rows instead
    (phase one). Those duals are a Farkas ray that points at every violated row at once, and no
    big-M is involved. Its arrays are replaced and never edited, so a `snapshot` copies nothing.
    """

    def __init__(self, row_lower: Floats, row_upper: Floats) -> None:
        self.row_lower, self.row_upper = row_lower, row_upper
        self.costs, self.lower, self.upper = np.zeros(0), np.zeros(0), np.zeros(0)
        self._parts = [Nonzeros.of_columns([], len(row_lower))]  # of the matrix, joined on demand
        self.units, self.cost_unit = Units(np.ones(len(row_lower)), np.ones(0)), 1.0
        self._is_scaled = False  # the units suit the data
        self._is_blank = np.ones(len(row_lower), dtype=bool)  # rows whose unit knows no entry
        self._model, self._method = highs.new_model(), Method()
        self._is_loaded = self._in_phase_one = False
        self._n_helpers = 0  # variables that stand before ours in the model

    def snapshot(self) -> Callable[[], Polyhedron]:
        """The feasible set as it is now, which is put together only if it is asked for."""
        limits = self.row_lower, self.row_upper, self.lower, self.upper
        return partial(_region, tuple(self._parts), *limits)

    @property
    def nonzeros(self) -> Nonzeros:
        """The matrix A."""
        shape = len(self.row_lower), len(self.costs)
        if len(self._parts) > 1 or self._parts[0].shape != shape:
            self._parts = [Nonzeros.joined(self._parts, shape)]
        return self._parts[0]

    def add_variables(self, costs: Floats, lower: Floats, upper: Floats, matrix: Nonzeros) -> None:
        """Append the columns of `matrix`, whose entries come column by column.

        The basis stays primal feasible, so the primal simplex goes on.
        """
        first, rows, owners, values = len(self.costs), matrix.rows, matrix.columns, matrix.values
        starts = owners.searchsorted(np.arange(len(costs) + 1))
        self._parts.append(Nonzeros(rows, first + owners, values, (0, 0)))
        self.costs = np.concatenate([self.costs, costs])
        self.lower = np.concatenate([self.lower, lower])
        self.upper = np.concatenate([self.upper, upper])
        self._method.n_new += len(costs)

        sizes = np.abs(values) / self.units.rows[rows]
        units = column_units(owners, sizes, len(costs))
        self.units = Units(self.units.rows, np.concatenate([self.units.variables, units]))
        if self._is_scaled and (is_first := self._is_blank[rows]).any():
            largest = np.zeros(len(self._is_blank))
            np.maximum.at(largest, rows[is_first], (sizes * units[owners])[is_first])
            self._is_scaled &= bool(is_ordinary(largest).all())
        self._is_blank[rows] = False
        self._is_loaded &= self._is_scaled
        if self._is_loaded:
            self._send(slice(first, None), starts, rows, values * units[owners])

    def add_rows(self, lower: Floats, upper: Floats, matrix: Floats) -> None:
        """Append the rows of `matrix` (k, n_variables). The basis stays dual feasible."""
        first, (rows, variables) = len(self.row_lower), matrix.nonzero()
        values = matrix[rows, variables]
        self._parts.append(Nonzeros(first + rows, variables, values, (0, 0)))
        self.row_lower = np.concatenate([self.row_lower, lower])
        self.row_upper = np.concatenate([self.row_upper, upper])

        values = values * self.units.variables[variables]
        units = 1 / column_units(rows, np.abs(values), len(lower))
        self.units = Units(np.concatenate([self.units.rows, units]), self.units.variables)
        counts = np.bincount(rows, minlength=len(lower))
        self._is_blank = np.concatenate([self._is_blank, counts == 0])
        self._is_loaded &= not self._in_phase_one
        if self._is_loaded:
            status = self._model.addRows(
                len(lower), lower / units, upper / units,
                len(values), counts.cumsum() - counts, variables + self._n_helpers,
                values / units[rows],
            )  # fmt: skip
            self._note_change(status, highs.DUAL_SIMPLEX)

    def remove_variables(self, positions: Indices) -> None:
        """Drop the variables at these ascending positions."""
        if self._is_loaded:
            self._note_change(self._model.deleteCols(len(positions), positions + self._n_helpers))
        is_kept = np.ones(len(self.costs), dtype=bool)
        is_kept[positions] = False
        self._parts = [self.nonzeros.with_columns(is_kept)]
        self.costs, self.lower = self.costs[is_kept], self.lower[is_kept]
        self.upper = self.upper[is_kept]
        self.units = Units(self.units.rows, self.units.variables[is_kept])

    def remove_rows(self, positions: Indices) -> None:
        """Drop the rows at these ascending positions."""
        self._is_loaded &= not self._in_phase_one
        if self._is_loaded:
            self._note_change(self._model.deleteRows(len(positions), positions))
        is_kept = np.ones(len(self.row_lower), dtype=bool)
        is_kept[positions] = False
        self._parts = [self.nonzeros.with_rows(is_kept)]
        self.row_lower, self.row_upper = self.row_lower[is_kept], self.row_upper[is_kept]
        self._is_blank = self._is_blank[is_kept]
        self.units = Units(self.units.rows[is_kept], self.units.variables)

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        """Give all variables these bounds."""
        changed = np.flatnonzero((lower != self.lower) | (upper != self.upper))
        self.lower, self.upper = lower, upper
        if self._is_loaded and len(changed):
            units = self.units.variables[changed]
            ends = lower[changed] / units, upper[changed] / units
            status = self._model.changeColsBounds(len(changed), changed + self._n_helpers, *ends)
            self._note_change(status, highs.DUAL_SIMPLEX)

    def set_costs(self, positions: Indices, costs: Floats) -> None:
        """Give the variables at these positions these costs."""
        if not np.array_equal(self.costs[positions], costs):
            self.costs = self.costs.copy()
            self.costs[positions] = costs
            if self._is_loaded:
                self._send_costs(positions)

    def set_sides(self, lower: Floats, upper: Floats) -> None:
        """Give all rows these sides. Those that are infinite must stay so."""
        changed = np.flatnonzero((lower != self.row_lower) | (upper != self.row_upper))
        self.row_lower, self.row_upper = lower, upper
        for row in changed.tolist() if self._is_loaded else ():
            unit = self.units.rows[row]
            status = self._model.changeRowBounds(row, lower[row] / unit, upper[row] / unit)
            self._note_change(status, highs.DUAL_SIMPLEX)

    def is_basic(self) -> np.ndarray:
        """Which variables are in the kept basis. Dropping any other leaves it valid."""
        flags = np.zeros(self._n_helpers + len(self.costs), dtype=bool)
        if self._is_loaded:
            status, members = self._model.getBasicVariables()  # type: ignore[attr-defined]
            flags[members[members >= 0]] = status == highspy.HighsStatus.kOk
        return flags[self._n_helpers :]

    def solve(self, deadline: float, is_strict: bool = False) -> LinearSolution:
        """Solve from the kept basis. Raises TimeoutError at the `time.perf_counter()` deadline.

        With `is_strict`, an answer that fails the check on the unscaled data is refined.
        """
        answer = None
        with suppress(MasterError):
            answer = self._solve_on_kept_model(deadline)
        if answer is not None and not is_strict:
            return answer
        region = self.snapshot()()
        if answer is None or answer.fault(region, self.costs, claims.ACCURATE):
            answer = solve_checked(region, self.costs, deadline) or answer
        if answer is None:
            raise MasterError(
                "HiGHS could not solve the master, from a warm or from a cold start. Look for "
                "numbers of very different sizes within one row"
            )
        return answer

    def solve_with(
        self, surcharges: Floats, duals: Floats, deadline: float
    ) -> LinearSolution | None:
        """The last phase again, unchecked, with each cost raised by this share of its terms."""
        if not self._is_loaded:
            return None
        everything, unit = np.arange(len(self.costs)), 1 if self._in_phase_one else self.cost_unit
        terms = np.abs(duals) @ abs(self.nonzeros)
        terms += 0.0 if self._in_phase_one else np.abs(self.costs)
        self._send_costs(everything, surcharges * terms * self.units.variables / unit)
        try:
            status, values, duals = self._run(deadline)
        except MasterError, TimeoutError:
            return None
        finally:
            if self._is_loaded:
                self._send_costs(everything)
        if status != highs.ModelStatus.kOptimal:
            return None
        return LinearSolution(
            "infeasible" if self._in_phase_one else "optimal", values, duals * unit
        )

    def _solve_on_kept_model(self, deadline: float) -> LinearSolution | None:
        """None where the program seems unbounded, or HiGHS contradicts itself."""
        if not self._is_loaded:
            self._load(self._in_phase_one)
        if not self._in_phase_one:
            with suppress(MasterError):  # phase one decides whether the LP is infeasible
                if optimum := self._optimize(deadline):
                    return optimum
            self._load(phase_one=True)
        status, values, ray = self._run(deadline)
        if status != highs.ModelStatus.kOptimal:
            self._is_loaded = False
            return None
        if self._model.getObjectiveValue() > highs.ROBUST_TOLERANCE:
            return LinearSolution("infeasible", values, ray)
        self._load(phase_one=False)
        return self._optimize(deadline)

    def _optimize(self, deadline: float) -> LinearSolution | None:
        """Phase two, solved again if the costs that turn out to matter were badly scaled."""
        for _ in range(4):
            unit = self.cost_unit
            status, values, duals = self._run(deadline)
            if status != highs.ModelStatus.kOptimal:
                return None
            if not self._fit_cost_unit(values != 0):
                break
            self._send_costs(np.arange(len(self.costs)))
        return LinearSolution("optimal", values, duals * unit)

    def _fit_cost_unit(self, in_use: np.ndarray) -> bool:
        """Choose the unit of cost, and say whether it changed."""
        sizes = np.abs(self.costs) * self.units.variables
        size = sizes.max(where=in_use, initial=0.0) or sizes.min(where=sizes > 0, initial=np.inf)
        if size == np.inf or _COST_RANGE[0] <= size / self.cost_unit <= _COST_RANGE[1]:
            return False
        self.cost_unit = float(power_of_two(size / _COST_TARGET))
        return True

    def _scaled_costs(self, chosen: Indices | slice) -> Floats:
        weight = 0.0 if self._in_phase_one else 1 / self.cost_unit
        return highs.finite_costs(weight * self.costs[chosen] * self.units.variables[chosen])

    def _send_costs(self, positions: Indices, extra: Floats | float = 0.0) -> None:
        costs = self._scaled_costs(positions) + extra
        self._model.changeColsCost(len(positions), positions + self._n_helpers, costs)

    def _run(self, deadline: float) -> tuple[highs.ModelStatus, Floats, Floats]:
        seconds = max(deadline - time.perf_counter(), 0.0)
        try:
            status = self._method.run(self._model, len(self.row_lower), seconds)
        except KeyboardInterrupt:
            self._model, self._is_loaded = highs.new_model(), False  # the old one may still run
            raise
        self._model.setOptionValue("simplex_strategy", highs.PRIMAL_SIMPLEX)
        solution = self._model.getSolution()
        values = highs.without_noise(solution.col_value)[self._n_helpers :] * self.units.variables
        values = np.minimum(np.maximum(values, self.lower), self.upper)
        return status, values, highs.without_noise(solution.row_dual) / self.units.rows

    def _note_change(self, status: highspy.HighsStatus, method: int | None = None) -> None:
        """A change that HiGHS refuses, such as a huge entry, calls for new units."""
        if status == highspy.HighsStatus.kError:
            self._is_loaded = self._is_scaled = False
        elif method is not None:
            self._model.setOptionValue("simplex_strategy", method)

    def _load(self, phase_one: bool) -> None:
        """Write the whole program into the model."""
        matrix = self.nonzeros
        if not self._is_scaled:
            self.units, self._is_scaled = units_of(self.snapshot()()), True
        model, units = self._model, self.units.rows
        self._is_loaded, self._in_phase_one = False, phase_one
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
        self._is_loaded, self._n_helpers = True, model.getNumCol()
        rows, variables, values = matrix.rows, matrix.columns, matrix.values
        order = variables.argsort(kind="stable")
        starts = variables[order].searchsorted(np.arange(len(self.costs) + 1))
        values = values * self.units.variables[variables]
        self._send(slice(None), starts, rows[order], values[order])
        if not self._is_loaded:
            raise MasterError("HiGHS refused a column")

    def _send(self, chosen: slice, starts: Indices, rows: Indices, values: Floats) -> None:
        """Append these variables to the model. Their `values` are in the variables' units."""
        units = self.units.variables[chosen]
        status = self._model.addCols(
            len(units), self._scaled_costs(chosen),
            self.lower[chosen] / units, self.upper[chosen] / units,
            len(values), starts[:-1], rows, values / self.units.rows[rows],
        )  # fmt: skip
        self._note_change(status)


def _region(parts: Sequence[Nonzeros], *limits: Floats) -> Polyhedron:
    nonzeros = Nonzeros.joined(parts, (len(limits[0]), len(limits[2])))
    return Polyhedron.of_nonzeros(nonzeros, *limits, np.zeros(len(limits[2]), dtype=bool))
