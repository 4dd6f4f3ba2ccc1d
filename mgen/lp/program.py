"""A linear program that grows and shrinks on one kept HiGHS model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import highspy
import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError, UndecidedError
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances
from mgen.lp import highs
from mgen.lp.method import Method
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.refinement import LinearSolution, solve_checked
from mgen.lp.scaling import Units, are_ordinary, column_units, is_ordinary, power_of_two, units_of

# Costs are scaled so that the largest in use lies in this range, far above HiGHS's tolerance.
_COST_RANGE = (2.0, 2048.0)
_COST_TARGET = 32.0
# HiGHS's tolerances are absolute, and 1e-10 at least. Duals near 1000 make that 1e-13 of them.
_PRESCALED_UNIT = 2.0**-10
_PRESCALED_OPTIONS = {"dual_feasibility_tolerance": 1e-10, "simplex_scale_strategy": 0}


class LinearProgram:
    """min costs · x, subject to row_lower ≤ A x ≤ row_upper and lower ≤ x ≤ upper.

    While the program is infeasible, the model minimises the total violation of the rows instead
    (phase one). Those duals are a Farkas ray that points at every violated row at once, and no
    big-M is involved. Its arrays are replaced and never edited, so a `snapshot` copies nothing.

    With `is_prescaled`, the caller has brought the entries and the duals near 1. The data are then
    taken as they are, and reduced costs hold to 1e-13.
    """

    def __init__(self, row_lower: Floats, row_upper: Floats, is_prescaled: bool = False) -> None:
        self.row_lower, self.row_upper = row_lower, row_upper
        self.costs = self.lower = self.upper = np.zeros(0)
        self._parts = [Nonzeros.of_columns([], len(row_lower))]  # of the matrix, joined on demand
        self._is_prescaled = self._is_scaled = is_prescaled  # scaled: the units suit the data
        self.units = Units(np.ones(len(row_lower)), np.ones(0))
        self._has_units = False  # other than 1. Without them, a small LP saves much arithmetic
        self.cost_unit = self._violation_unit = _PRESCALED_UNIT if is_prescaled else 1.0
        self._is_blank = np.ones(len(row_lower), dtype=bool)  # rows whose unit knows no entry
        self._options = _PRESCALED_OPTIONS if is_prescaled else {}
        self._model, self._method = highs.new_model(**self._options), Method()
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
        self._parts.append(Nonzeros(rows, first + owners, values, (0, 0)))
        self.costs = np.concatenate([self.costs, costs])
        self.lower = np.concatenate([self.lower, lower])
        self.upper = np.concatenate([self.upper, upper])
        self._method.n_new += len(costs)
        units = np.ones(len(costs)) if self._is_prescaled else self._fit_units(matrix, len(costs))
        self._is_blank[rows] = False
        self.units = Units(self.units.rows, np.concatenate([self.units.variables, units]))
        self._is_loaded &= self._is_scaled
        if self._is_loaded:
            self._send(first, rows, owners, values)

    def _fit_units(self, matrix: Nonzeros, count: int) -> Floats:
        """The units of new variables. A row's first entries may call for new units all round."""
        rows, owners, sizes = matrix.rows, matrix.columns, np.abs(matrix.values)
        if self._has_units:
            sizes /= self.units.rows[rows]
        if are_ordinary(sizes):
            return np.ones(count)
        units, self._has_units = column_units(owners, sizes, count), True
        is_first, largest = self._is_blank[rows], np.zeros(len(self._is_blank))
        np.maximum.at(largest, rows[is_first], (sizes * units[owners])[is_first])
        self._is_scaled &= bool(is_ordinary(largest).all())
        return units

    def add_rows(self, lower: Floats, upper: Floats, matrix: Floats) -> None:
        """Append the rows of `matrix` (k, n_variables). The basis stays dual feasible."""
        first, (rows, variables) = len(self.row_lower), matrix.nonzero()
        values = matrix[rows, variables]
        self._parts.append(Nonzeros(first + rows, variables, values, (0, 0)))
        self.row_lower = np.concatenate([self.row_lower, lower])
        self.row_upper = np.concatenate([self.row_upper, upper])

        largest, units = np.abs(matrix).max(axis=1, initial=0.0), np.ones(len(lower))
        if self._has_units or not (self._is_prescaled or are_ordinary(largest)):
            values = values * self.units.variables[variables]
            units, self._has_units = 1 / column_units(rows, np.abs(values), len(lower)), True
            lower, upper, values = lower / units, upper / units, values / units[rows]
        self.units = Units(np.concatenate([self.units.rows, units]), self.units.variables)
        self._is_blank = np.concatenate([self._is_blank, largest == 0])
        self._is_loaded &= not self._in_phase_one
        if self._is_loaded:
            status = self._model.addRows(
                len(lower), lower, upper, len(values),
                rows.searchsorted(np.arange(len(lower))), variables + self._n_helpers, values,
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
        answer = self.attempt(deadline)
        has_answered = answer is not None
        if answer is not None and answer.status == "unbounded":
            answer = None  # it has to come with a checked ray
        if answer is not None and not is_strict:
            return answer
        region = self.snapshot()()
        if answer is None or answer.fault(region, self.costs, Tolerances.accuracy):
            answer = solve_checked(region, self.costs, deadline) or answer
        if answer is None:
            raise (UndecidedError if has_answered else MasterError)(
                "HiGHS could not solve the master, from a warm or from a cold start. Look for "
                "numbers of very different sizes within one row"
            )
        return answer

    def solve_with(
        self, surcharges: Floats, duals: Floats, deadline: float
    ) -> LinearSolution | None:
        """The last phase again, unchecked, with each cost raised by this share of its terms."""
        terms = np.abs(duals) @ abs(self.nonzeros)
        costs = 0.0 if self._in_phase_one else self.costs
        try:
            return self.attempt_at(costs + surcharges * (terms + np.abs(costs)), deadline)
        except TimeoutError:
            return None

    def attempt(self, deadline: float) -> LinearSolution | None:
        """As `solve`, but unchecked, and without a ray if unbounded. None if HiGHS fails."""
        if not self._is_loaded:
            self._scale()
            # A row without entries holds or fails by its sides alone, which spares HiGHS some runs.
            ray = 1.0 * (self.row_lower > 0) - (self.row_upper < 0)
            if not len(self.costs):
                status: Any = "infeasible" if ray.any() else "optimal"
                return LinearSolution(status, self.costs, ray / self.units.rows)
            if not self._load(phase_one=self._in_phase_one or bool(ray[self._is_blank].any())):
                return None
        if not self._in_phase_one:
            if answer := self._optimize(deadline):
                return answer
            if not self._load(phase_one=True):  # which decides whether the LP is infeasible
                return None
        if (answer := self._run(deadline)) is None or answer.status == "unbounded":
            self._is_loaded = False
            return None
        if self._model.getObjectiveValue() * self._violation_unit > highs.ROBUST_TOLERANCE:
            return answer
        return self._optimize(deadline) if self._load(phase_one=False) else None

    def attempt_at(self, costs: Floats, deadline: float) -> LinearSolution | None:
        """The last phase's optimum under other costs, or None. Phase one adds the violation."""
        if not self._is_loaded:
            return None
        everything = np.arange(len(costs))
        self._send_costs(everything, costs)
        try:
            answer = self._run(deadline)
        finally:
            if self._is_loaded:
                self._send_costs(everything)
        return None if answer is None or answer.status == "unbounded" else answer

    def primal_ray(self) -> Floats:
        """HiGHS's direction (n_variables,), unchecked, after an attempt that ended "unbounded"."""
        model: Any = self._model  # highspy's type stubs lack this method
        ray = np.array(model.getPrimalRay()[2])[self._n_helpers :]
        return highs.without_noise(ray / (np.abs(ray).max() or 1.0)) * self.units.variables

    def _optimize(self, deadline: float) -> LinearSolution | None:
        """Phase two, solved again if the costs that turn out to matter were badly scaled."""
        for _ in range(4):
            answer = self._run(deadline)
            if not (answer and answer.status == "optimal" and self._fit_cost_unit(answer.values)):
                break
            self._send_costs(np.arange(len(self.costs)))
        return answer

    def _fit_cost_unit(self, values: Floats) -> bool:
        """Choose the unit of cost for the variables in use, and say whether it changed."""
        if self._is_prescaled:
            return False
        sizes = np.abs(self.costs * self.units.variables if self._has_units else self.costs)
        used = sizes[values.nonzero()]
        size = used[used.argmax()] if len(used) else 0.0
        size = size or sizes.min(where=sizes > 0, initial=np.inf)
        if size == np.inf or _COST_RANGE[0] <= size / self.cost_unit <= _COST_RANGE[1]:
            return False
        self.cost_unit = float(power_of_two(size / _COST_TARGET))
        return True

    def _scaled_costs(self, chosen: Indices | slice, costs: Floats | None = None) -> Floats:
        """`costs` as HiGHS sees them. By default they are those of the present phase."""
        if costs is None:
            costs = 0 * self.costs[chosen] if self._in_phase_one else self.costs[chosen]
        if self._has_units:
            costs = costs * self.units.variables[chosen]
        return highs.finite_costs(costs / self._objective_unit)

    @property
    def _objective_unit(self) -> float:
        return self._violation_unit if self._in_phase_one else self.cost_unit

    def _send_costs(self, positions: Indices, costs: Floats | None = None) -> None:
        scaled = self._scaled_costs(positions, costs)
        self._model.changeColsCost(len(positions), positions + self._n_helpers, scaled)

    def _run(self, deadline: float) -> LinearSolution | None:
        """Phase one's optimum is called "infeasible". None if HiGHS has no optimum and no ray."""
        try:
            status = self._method.run(self._model, len(self.row_lower), deadline)
        except MasterError:
            return None
        except KeyboardInterrupt:  # the old model may still run
            self._model, self._method = highs.new_model(**self._options), Method()
            self._is_loaded = False
            raise
        values, duals = highs.solution_of(self._model)
        values, duals = values[self._n_helpers :], duals * self._objective_unit
        if self._has_units:
            values, duals = values * self.units.variables, duals / self.units.rows
        values = np.minimum(np.maximum(values, self.lower), self.upper)
        if status == highs.ModelStatus.kOptimal:
            return LinearSolution("infeasible" if self._in_phase_one else "optimal", values, duals)
        is_unbounded = status == highs.ModelStatus.kUnbounded
        return LinearSolution("unbounded", values, duals) if is_unbounded else None

    def _note_change(self, status: highspy.HighsStatus, method: int | None = None) -> None:
        """A change that HiGHS refuses, such as a huge entry, calls for new units."""
        if status == highspy.HighsStatus.kError:
            self._is_loaded, self._is_scaled = False, self._is_prescaled
        elif method is not None:
            self._method.simplex = method

    def _scale(self) -> None:
        if not self._is_scaled:
            self.units, self._is_scaled = units_of(self.snapshot()()), True
            self._has_units = bool((np.concatenate(self.units) != 1).any())

    def _load(self, phase_one: bool) -> bool:
        """Write the whole program into the model, and say whether HiGHS took it."""
        matrix, model = self.nonzeros, self._model
        self._is_loaded, self._in_phase_one = False, phase_one
        model.clearModel()
        lower, upper = self.row_lower / self.units.rows, self.row_upper / self.units.rows
        if model.addRows(len(lower), lower, upper, 0, [], [], []) == highspy.HighsStatus.kError:
            return False
        # Dense prescaled programs with far more variables than rows suit the primal method.
        self._method.simplex = highs.PRIMAL_SIMPLEX if self._is_prescaled else highs.DUAL_SIMPLEX
        # HiGHS does not solve a model without variables, so one fixed at zero is always there.
        model.addVar(0.0, 0.0)
        if phase_one:
            sides, rows = np.isfinite([lower, upper]).nonzero()
            ones = np.ones(len(rows))
            model.addCols(
                len(rows), ones / self._violation_unit, 0 * ones, np.inf * ones,
                len(rows), np.arange(len(rows)), rows, ones - 2 * sides,
            )  # fmt: skip
        else:
            self._fit_cost_unit(np.ones(len(self.costs)))
        self._is_loaded, self._n_helpers = True, model.getNumCol()
        order = matrix.columns.argsort(kind="stable")
        self._send(0, matrix.rows[order], matrix.columns[order], matrix.values[order])
        return self._is_loaded

    def _send(self, first: int, rows: Indices, owners: Indices, values: Floats) -> None:
        """Append the variables from `first` on to the model. `owners` ascend, and count from it."""
        lower, upper = self.lower[first:], self.upper[first:]
        if self._has_units:
            units = self.units.variables[first:]
            lower, upper = lower / units, upper / units
            values = values * units[owners] / self.units.rows[rows]
        status = self._model.addCols(
            len(lower), self._scaled_costs(slice(first, None)), lower, upper,
            len(values), owners.searchsorted(np.arange(len(lower))), rows, values,
        )  # fmt: skip
        self._note_change(status)


def _region(parts: Sequence[Nonzeros], *limits: Floats) -> Polyhedron:
    nonzeros = Nonzeros.joined(parts, (len(limits[0]), len(limits[2])))
    return Polyhedron.of_nonzeros(nonzeros, *limits, np.zeros(len(limits[2]), dtype=bool))
