"""A convex master written in CVXPY."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.result import Result
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances
from mgen.frontends.conic import ConicSolution, ConicSolver
from mgen.frontends.conic_program import ACCURACY, ConicRegion, Objective, part_at
from mgen.frontends.cvxpy_arrays import Compiled, affine_vector
from mgen.frontends.cvxpy_parts import COMPLEX, check_parts
from mgen.lp.clarabel import one_sided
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

        # The links are `activity − Σ weight · coefficients = 0` and `block total − Σ weight = 0`.
        # The totals are variables, which follow the problem's own, and the weights follow them.
        outputs, each = self._compiled.outputs, np.arange(len(self.blocks))
        n_own, self._n_links = len(self._own.costs), self._n_rows + len(each)
        self._n_fixed = n_own + len(each)
        parts = Nonzeros.of_sparse(outputs.matrix), part_at(self._n_rows + each, n_own + each, 1.0)
        self._links = Nonzeros.joined(parts, (self._n_links, self._n_fixed))
        self._link_sides = np.r_[-outputs.constants, np.zeros(len(each))]
        places, signs, sides, n_equalities = one_sided(
            np.array([block.lower for block in self.blocks], dtype=float),
            Tolerances.with_infinities([block.multiplicity for block in self.blocks]),
        )
        limits = part_at(np.arange(len(places)), n_own + places, signs)
        self._head = self._compiled.conic_region().extended(
            len(each), [limits], sides, n_equalities
        )
        self._table = ColumnTable(self.columns, self._n_rows)
        self._was_feasible = False
        self.add_columns(list(columns))

    def add_columns(self, columns: Sequence[Column]) -> None:
        check_columns(self, columns, "column", self._n_rows)
        check_costs(self, columns)
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._table.keep(~np.isin(np.arange(len(self.columns)), positions))
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        deadline = request.deadline
        self._read_columns()
        whole, objective = self._phase_two(self._matrix, self._costs)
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

    def _read_columns(self) -> None:
        """Set the weights' costs, and their entries in the links."""
        table = self._table
        counted = np.flatnonzero(table.blocks >= 0) if self.blocks else np.zeros(0, dtype=int)
        parts = table.coefficients, part_at(self._n_rows + table.blocks[counted], counted, 1.0)
        self._matrix = Nonzeros.joined(parts, (self._n_links, len(table)))
        self._costs = self._sign * table.costs

    def _region(self, matrix: Nonzeros) -> ConicRegion:
        """The constraints with these columns. The last rows are the links, then weights ≥ 0."""
        each = np.arange(matrix.shape[1])
        parts = [
            self._links,
            part_at(matrix.rows, self._n_fixed + matrix.columns, -matrix.values),
            part_at(self._n_links + each, self._n_fixed + each, -1.0),
        ]
        sides = np.concatenate([self._link_sides, np.zeros(len(each))])
        return self._head.extended(len(each), parts, sides, self._n_links)

    def _phase_two(self, matrix: Nonzeros, costs: Floats) -> tuple[ConicSolver, Objective]:
        """The problem over these columns."""
        region, own = self._region(matrix), self._own
        costs = np.concatenate([own.costs, np.zeros(len(self.blocks)), costs])
        objective = Objective(replace(own.quadratic, shape=(len(costs),) * 2), costs, own.offset)
        return ConicSolver(region, region.likely_sizes(objective)), objective

    def _phase_one(self, whole: ConicSolver, deadline: float) -> ConicSolution:
        """Minimise the links' total violation, each in its own unit. The duals are a Farkas ray."""
        (n_links, n_weights), each = self._matrix.shape, np.arange(2 * self._n_links)
        slacks = part_at(each % n_links, n_weights + each, np.where(each < n_links, 1.0, -1.0))
        matrix = Nonzeros.joined([self._matrix, slacks], (n_links, n_weights + len(each)))
        units = np.tile(self._link_units(whole.sizes), 2)
        sizes = np.r_[whole.sizes, units] if whole.is_scaled else None
        violation = Objective.linear(np.r_[np.zeros(len(whole.sizes)), 1 / units])
        return ConicSolver(self._region(matrix), sizes).solve(violation, deadline, ACCURACY)

    def _link_units(self, sizes: Floats) -> Floats:
        """The size of each activity and each block's total, where the variables have `sizes`."""
        units = abs(self._links) @ sizes + np.abs(self._link_sides)
        if not units.all():  # an activity that is always zero
            units = np.where(units > 0, units, abs(self._matrix) @ sizes[self._n_fixed :])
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
        links = solution.duals[len(self._head.sides) :][: self._n_links]
        blocks = links[self._n_rows :]
        return Duals(links[: self._n_rows], cost_weight, blocks, solution.bound)

    def _seems_idle(self, solution: ConicSolution) -> Flags:
        """Of a weight and its reduced cost, one tends to zero. This says where it is the weight."""
        n_links, n_weights = self._matrix.shape
        weights = (solution.values / solution.sizes)[self._n_fixed :][:n_weights]
        duals = solution.duals[len(self._head.sides) :]
        reduced_costs = duals[n_links:][:n_weights]
        terms = np.abs(duals[:n_links]) @ abs(self._matrix) + reduced_costs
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
        lost, used = (abs(self._matrix) @ part / units for part in (dropped, weights))
        if lost.max() <= _NEGLIGIBLE * used.max() and (
            costs @ dropped <= _NEGLIGIBLE * (costs @ weights + abs(solution.value))
        ):
            return solution, weights - dropped
        solver, objective = self._phase_two(
            self._matrix.with_columns(~is_idle), self._costs[~is_idle]
        )
        sparser = solver.solve(objective, deadline)
        if sparser.value > solution.value + solution.error + _NEGLIGIBLE * abs(solution.value):
            return solution, weights
        weights = np.zeros(len(weights))
        weights[~is_idle] = sparser.values[self._n_fixed :].clip(min=0.0)
        return sparser, weights


def _check_problem(problem: cp.Problem, activity: Any) -> None:
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"the problem must be a cvxpy.Problem, not {type(problem).__name__}")
    check_parts(problem, activity, "CvxpyMaster", COMPLEX)
    if not problem.is_dcp():
        raise ValueError("the master is not convex by CVXPY's rules (DCP)")
    if not {v.id for v in activity.variables()} & {v.id for v in problem.variables()}:
        raise ValueError("activity does not appear in the problem")
