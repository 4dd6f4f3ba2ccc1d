"""A convex master written in CVXPY."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.result import Result
from mgen.contracts.tolerances import Tolerances
from mgen.frontends.conic import ConicSolution, ConicSolver
from mgen.frontends.conic_program import ACCURACY, ConicRegion, Objective, with_entries
from mgen.frontends.cvxpy_arrays import Compiled, affine_vector
from mgen.frontends.cvxpy_parts import COMPLEX, check_parts
from mgen.masters.arguments import check_columns, check_costs, check_promises

_NEGLIGIBLE = Tolerances.feasibility
_LARGEST_ERROR = 1e-4  # relative to the objective's terms; beyond it a solution is not one


class CvxpyMaster(MasterProblem[Column, Duals]):
    """Solve `problem` with `activity = Σ weight_i · coefficients_i`, and weights ≥ 0.

    Σ weight_i · cost_i is added to the objective. CVXPY compiles the problem once; the columns are
    appended to its arrays, which Clarabel solves. When a run ends, the problem's variables hold
    the best solution.

    Parameters
    ----------
    problem : cvxpy.Problem
        Convex and continuous. It may minimise or maximise.
    activity : cvxpy.Variable of shape (n_rows,)
        Or any affine expression. A matrix is read row by row.
    columns, blocks, max_total_weight, min_column_cost
        See `LinearMaster`.
    """

    def __init__(
        self,
        problem: cp.Problem,
        activity: Any,
        *,
        columns: Iterable[Column] = (),
        blocks: int | Sequence[Block] = (),
        max_total_weight: float | None = None,
        min_column_cost: float | None = None,
    ) -> None:
        activity = affine_vector(activity, "activity")
        _check_problem(problem, activity)
        self.problem = problem
        self.maximize = isinstance(problem.objective, cp.Maximize)
        self.blocks = tuple(blocks) if isinstance(blocks, Iterable) else (Block(),) * blocks
        self.max_total_weight, self.min_column_cost = max_total_weight, min_column_cost
        self._sign = -1.0 if self.maximize else 1.0
        objective = -problem.objective.expr if self.maximize else problem.objective.expr
        self._compiled = Compiled(objective, problem.constraints, activity, cp.CLARABEL)
        self._own = self._compiled.objective
        self._n_rows = activity.size
        check_promises(self, may_be_negative=not problem.objective.expr.is_nonneg())

        # Our rows are `activity − Σ weight · coefficients = 0` and `block total − Σ weight = 0`.
        # The totals are variables, which follow the problem's own.
        n_own, n_blocks = len(self._own.costs), len(self.blocks)
        self._n_fixed = n_own + n_blocks
        totals = sparse.eye_array(n_blocks, self._n_fixed, k=n_own, format="csc")
        outputs = self._compiled.outputs
        self._head = self._with_totals()
        activities = _padded(outputs.matrix.tocsc(), self._n_rows, self._n_fixed)
        self._fixed_part = sparse.vstack([self._head.matrix, activities, totals], format="csc")
        self._fixed_part.sort_indices()
        self._activity_magnitudes = abs(outputs.matrix)
        self._fixed_sides = np.r_[self._head.sides, -outputs.constants, np.zeros(n_blocks)]
        self._matrix = sparse.csc_array((self._n_rows + n_blocks, 0))
        self._costs = np.zeros(0)
        self._was_feasible = False
        self.add_columns(list(columns))

    def add_columns(self, columns: Sequence[Column]) -> None:
        check_columns(self, columns, "column", self._n_rows)
        check_costs(self, columns)
        held = self._matrix
        added = np.zeros((len(columns), held.shape[0]))
        for position, column in enumerate(columns):
            added[position, : self._n_rows] = column.dense(self._n_rows)
            if self.blocks:
                added[position, self._n_rows + column.block] = 1.0
        # SciPy's hstack would take longer than a small solve.
        places, rows = added.nonzero()
        ends = held.nnz + np.count_nonzero(added, axis=1).cumsum()
        parts = (held.data, added[places, rows]), (held.indices, rows), (held.indptr, ends)
        shape = held.shape[0], held.shape[1] + len(columns)
        self._matrix = sparse.csc_array(tuple(map(np.concatenate, parts)), shape=shape)
        self._costs = np.r_[self._costs, [self._sign * column.cost for column in columns]]
        self._magnitudes = with_entries(self._matrix, np.abs(self._matrix.data))
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        kept = np.delete(np.arange(len(self._costs)), list(positions))
        self._matrix, self._costs = self._matrix[:, kept], self._costs[kept]
        self._magnitudes = self._magnitudes[:, kept]
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        deadline = request.deadline
        whole, objective = self._phase_two(np.arange(len(self._costs)))
        nearest = None if self._was_feasible else self._phase_one(whole, deadline)
        if nearest is None or not self._is_violated(nearest):
            solution = whole.solve(objective, deadline)
            self._was_feasible = self._is_accurate(solution)
            if self._was_feasible:
                duals = self._duals(solution, self._sign)
                solution, weights = self._without_idle_columns(solution, deadline)
                own_values = solution.values[: len(self._own.costs)]
                return MasterSolution(self._sign * solution.value, weights, duals, own_values)
            nearest = nearest or self._phase_one(whole, deadline)
            if solution.status == "unbounded" and not self._is_violated(nearest):
                return self._unbounded(whole, nearest, deadline)
        # Also where the columns reach only the edge of the objective's domain, as in log(0): the
        # violation is then zero, and its interior-point duals point into the domain.
        return self._ray(nearest)

    def finish(self, result: Result[Column, Duals]) -> None:
        if result.variables is not None:
            self._compiled.write_values(result.variables)
            return
        for variable in self.problem.variables():
            variable.value = None

    def _with_totals(self) -> ConicRegion:
        """The user's problem with one more variable for each block, held within its limits."""
        own = self._compiled.conic_region()
        lower = np.array([block.lower for block in self.blocks], dtype=float)
        upper = Tolerances.with_infinities([block.multiplicity for block in self.blocks])
        fixed, free = np.flatnonzero(lower == upper), np.flatnonzero(lower < upper)
        capped = free[upper[free] < np.inf]
        limited = len(self._own.costs) + np.r_[fixed, free, capped]
        signs = np.repeat([1.0, -1.0, 1.0], [len(fixed), len(free), len(capped)])
        shape = len(limited), self._n_fixed
        limits = sparse.csc_array((signs, (np.arange(len(limited)), limited)), shape=shape)
        widened = _padded(own.matrix, len(own.sides), self._n_fixed)
        return ConicRegion(
            sparse.vstack([widened, limits], format="csc"),
            np.r_[own.sides, upper[fixed], -lower[free], upper[capped]],
            own.cones.extended(len(fixed), len(free) + len(capped)),
        )

    def _region(self, matrix: sparse.csc_array) -> ConicRegion:
        """The constraints with these columns. The last rows are the links, then weights ≥ 0."""
        head, (n_links, n_weights) = self._head, matrix.shape
        size = self._n_fixed + n_weights
        # [[head, 0], [links, −matrix], [0, −I]], which SciPy's block_array is slow to build.
        fixed, ends, places = self._fixed_part, matrix.indptr[1:], np.arange(n_weights)
        values = np.insert(-matrix.data, ends, -1.0)
        rows = np.insert(matrix.indices + len(head.sides), ends, fixed.shape[0] + places)
        starts = np.append(fixed.indptr, fixed.nnz + ends + places + 1)
        content = np.append(fixed.data, values), np.append(fixed.indices, rows), starts
        return ConicRegion(
            sparse.csc_array(content, shape=(fixed.shape[0] + n_weights, size)),
            np.concatenate([self._fixed_sides, np.zeros(n_weights)]),
            head.cones.extended(n_links, n_weights),
        )

    def _phase_two(self, chosen: Indices) -> tuple[ConicSolver, Objective]:
        """The problem over these columns."""
        matrix = self._matrix if len(chosen) == len(self._costs) else self._matrix[:, chosen]
        region, own = self._region(matrix), self._own
        costs = np.concatenate([own.costs, np.zeros(len(self.blocks)), self._costs[chosen]])
        objective = Objective(_padded(own.quadratic, len(costs), len(costs)), costs, own.offset)
        return ConicSolver(region, region.likely_sizes(objective)), objective

    def _phase_one(self, whole: ConicSolver, deadline: float) -> ConicSolution:
        """Minimise the links' total violation, each in its own unit. The duals are a Farkas ray."""
        slack = sparse.eye_array(self._matrix.shape[0])
        region = self._region(sparse.hstack([self._matrix, slack, -slack], format="csc"))
        units = np.tile(self._link_units(whole.sizes), 2)
        sizes = np.r_[whole.sizes, units] if whole.is_scaled else None
        costs = np.r_[np.zeros(len(whole.sizes)), 1 / units]
        return ConicSolver(region, sizes).solve(Objective.linear(costs), deadline, ACCURACY)

    def _link_units(self, sizes: Floats) -> Floats:
        """The size of each activity and each block's total, where the variables have `sizes`."""
        outputs, n_own = self._compiled.outputs, len(self._own.costs)
        units = self._activity_magnitudes @ sizes[:n_own] + np.abs(outputs.constants)
        units = np.concatenate([units, sizes[n_own : self._n_fixed]])
        if not units.all():  # an activity that is always zero
            units = np.where(units > 0, units, self._magnitudes @ sizes[self._n_fixed :])
        return np.where(units > 0, units, 1.0)

    def _is_violated(self, nearest: ConicSolution) -> bool:
        return nearest.status == "infeasible" or nearest.bound > max(nearest.error, _NEGLIGIBLE)

    def _is_accurate(self, solution: ConicSolution) -> bool:
        size = abs(solution.value) + (solution.cost_size or 1.0)
        return solution.status == "solved" and solution.error <= _LARGEST_ERROR * size

    def _unbounded(
        self, whole: ConicSolver, nearest: ConicSolution, deadline: float
    ) -> MasterSolution[Duals]:
        """A ray of the objective proves unboundedness only together with a feasible point."""
        answer = self._ray(nearest)
        if whole.solve(Objective.linear(0 * whole.sizes), deadline).status == "solved":
            answer.objective = -self._sign * math.inf
        return answer

    def _ray(self, nearest: ConicSolution) -> MasterSolution[Duals]:
        if nearest.status != "solved":
            # Infeasible whatever the activity, so no column can help. Or undecided: a ray of zero
            # proves nothing and prices nothing, and the run stalls.
            violation = float(nearest.status == "infeasible")
            duals = Duals(np.zeros(self._n_rows), 0.0, np.zeros(len(self.blocks)), violation)
            return MasterSolution(None, np.zeros(len(self._costs)), duals)
        weights = nearest.values[self._n_fixed :][: len(self._costs)]
        weights = np.where(self._seems_idle(nearest), 0.0, weights)
        return MasterSolution(None, weights, self._duals(nearest, 0.0))

    def _duals(self, solution: ConicSolution, cost_weight: float) -> Duals:
        links = solution.duals[len(self._head.sides) :][: self._matrix.shape[0]]
        blocks = links[self._n_rows :]
        return Duals(links[: self._n_rows], cost_weight, blocks, solution.bound)

    def _seems_idle(self, solution: ConicSolution) -> Any:
        """Of a weight and its reduced cost, one tends to zero. This says where it is the weight."""
        n_links, n_weights = self._matrix.shape
        weights = (solution.values / solution.sizes)[self._n_fixed :][:n_weights]
        duals = solution.duals[len(self._head.sides) :]
        reduced_costs = duals[n_links:][:n_weights]
        terms = self._magnitudes.T @ np.abs(duals[:n_links]) + reduced_costs
        return weights * terms <= reduced_costs * weights.max(initial=0.0)

    def _without_idle_columns(
        self, solution: ConicSolution, deadline: float
    ) -> tuple[ConicSolution, Floats]:
        """An interior point weights every column. Give the idle ones exactly zero."""
        weights = solution.values[self._n_fixed :].clip(min=0.0)
        is_idle = self._seems_idle(solution)
        if not is_idle.any():
            return solution, weights
        dropped = np.where(is_idle, weights, 0.0)
        units, costs = self._link_units(solution.sizes), np.abs(self._costs)
        lost, used = (self._magnitudes @ part / units for part in (dropped, weights))
        if lost.max() <= _NEGLIGIBLE * used.max() and (
            costs @ dropped <= _NEGLIGIBLE * (costs @ weights + abs(solution.value))
        ):
            return solution, weights - dropped
        kept = np.flatnonzero(~is_idle)
        solver, objective = self._phase_two(kept)
        sparser = solver.solve(objective, deadline)
        if sparser.value > solution.value + solution.error + _NEGLIGIBLE * abs(solution.value):
            return solution, weights
        weights = np.zeros(len(weights))
        weights[kept] = sparser.values[self._n_fixed :].clip(min=0.0)
        return sparser, weights


def _check_problem(problem: cp.Problem, activity: Any) -> None:
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"the problem must be a cvxpy.Problem, not {type(problem).__name__}")
    check_parts(problem, activity, "CvxpyMaster", COMPLEX)
    if not problem.is_dcp():
        raise ValueError("the master is not convex by CVXPY's rules (DCP)")
    if not {v.id for v in activity.variables()} & {v.id for v in problem.variables()}:
        raise ValueError("activity does not appear in the problem")


def _padded(matrix: sparse.csc_array, n_rows: int, n_columns: int) -> sparse.csc_array:
    starts = np.append(matrix.indptr, np.full(n_columns - matrix.shape[1], matrix.nnz))
    return sparse.csc_array((matrix.data, matrix.indices, starts), shape=(n_rows, n_columns))
