"""A pricing problem written in CVXPY."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.contracts.tolerances import Tolerances
from mgen.frontends.conic import ConicSolution, ConicSolver
from mgen.frontends.conic_program import LEAST_SHARE, ConicRegion, Objective, part_at
from mgen.frontends.cvxpy_arrays import Compiled, affine_vector
from mgen.frontends.cvxpy_parts import DISCRETE, check_parts, discrete_part
from mgen.frontends.cvxpy_points import Points
from mgen.lp.polyhedron import AffineMap, Polyhedron
from mgen.oracles.mip import MipOracle, check_row_count, unbounded_error
from mgen.oracles.wrapper import Wrapper

logger = logging.getLogger("mgen")


class CvxpyOracle(Wrapper):
    """Prices over the points that satisfy CVXPY constraints.

    CVXPY compiles the problem once, and each call changes only the objective. HiGHS solves a
    linear or mixed-integer problem. Clarabel solves any other, and then the oracle claims its dual
    bound, never exactness. A column's payload maps each variable's name to its value.

    Parameters
    ----------
    constraints : list of CVXPY constraints
    cost : number or scalar expression
        A point's cost, in the master's own sense: convex if it minimises, concave if it maximises.
    coefficients : affine expression of shape (n_rows,), or a list of them
        A point's coefficient in each row of the master. A matrix is read row by row.
    """

    def __init__(self, constraints: Sequence[Any] = (), *, cost: Any, coefficients: Any) -> None:
        cost = cp.Expression.cast_to_const(cost)
        coefficients = affine_vector(coefficients, "coefficients")
        if not (cost.is_scalar() and cost.is_real() and cost.is_dcp()):
            raise ValueError(
                "cost must be one convex or concave expression, by CVXPY's rules (DCP)"
            )
        sign = 1.0 if cost.is_convex() else -1.0
        problem = cp.Problem(cp.Minimize(cost if sign > 0 else -cost), list(constraints))
        check_parts(problem, coefficients, "CvxpyOracle", DISCRETE)
        if not problem.is_dcp():
            raise ValueError("the pricing constraints are not convex by CVXPY's rules (DCP)")
        variables = list({v.id: v for v in problem.variables() + coefficients.variables()}.values())
        is_linear = _is_piecewise_linear(problem, variables)
        if not is_linear and (part := discrete_part(problem, coefficients)):
            raise ValueError(f"a pricing problem with {part} must be piecewise linear")

        outputs = affine_vector([coefficients, *variables], "every variable")
        solver = cp.SCIPY if is_linear else cp.CLARABEL
        compiled = Compiled(problem.objective.expr, problem.constraints, outputs, solver)
        self._points = points = Points(compiled, variables, cost, sign)
        super().__init__(
            _Linear(compiled.polyhedron(), points)
            if is_linear
            else _Conic(compiled.conic_region(), points)
        )

    @property
    def name(self) -> str:
        return type(self).__name__

    def price(self, duals: Duals) -> Priced[Column]:
        check_row_count(self.name, len(self._points.coefficients.constants), duals)
        if self._points.sign * duals.cost_weight < 0 and not self._points.has_affine_cost:
            raise OracleError(
                f"the cost of oracle {self.name} must be convex when the master minimises, and "
                "concave when it maximises"
            )
        return super().price(duals)

    def load(self, payload: Mapping[str, Any]) -> None:
        """Give the variables the values in a column's payload."""
        self._points.load(payload)


class _Linear(MipOracle):
    """The piecewise linear problem, for HiGHS."""

    name = CvxpyOracle.__name__

    def __init__(self, region: Polyhedron, points: Points) -> None:
        self._points, objective = points, points.objective
        costs = sparse.csr_array(points.sign * objective.costs[None])
        cost = AffineMap(costs, np.array([points.sign * objective.offset]))
        super().__init__(region, cost, points.coefficients)

    def column(self, values: Floats) -> Column:
        return self._points.column(values)

    def values_in(self, payload: Any) -> Floats | None:
        """The payload's point, with the cheapest values for the variables that CVXPY added."""
        values = self._points.stated_values(payload)
        if values is None or not (is_added := np.isnan(values)).any():
            return values
        region = self.region
        lower, upper = (np.where(is_added, ends, values) for ends in (region.lower, region.upper))
        rest = MipOracle(replace(region, lower=lower, upper=upper), self.cost, self.coefficients)
        found = rest.price(Duals(0 * self.coefficients.constants, self._points.sign)).columns
        return found[0].payload if found else None


class _Conic(PricingOracle[Column, Duals]):
    """Any other convex problem, for Clarabel."""

    name = CvxpyOracle.__name__

    def __init__(self, region: ConicRegion, points: Points) -> None:
        self._points, self._transposed = points, points.coefficients.matrix.T.tocsr()
        sizes = region.likely_sizes(points.objective, points.coefficients.matrix)
        self._solver = ConicSolver(region, sizes)

    def price(self, duals: Duals) -> Priced[Column]:
        try:
            return self._price(duals, time.perf_counter() + duals.seconds_left)
        except TimeoutError:
            return Priced([])

    def revalidate(self, column: Column) -> Column | None:
        points, region, sizes = self._points, self._solver.region, self._solver.sizes
        if (stated := points.stated_values(column.payload)) is None:
            return None
        # The variables that CVXPY added have no values. With the others fixed there may be no
        # interior point, so find the nearest point: min t with |x − stated| ≤ t · sizes.
        known = np.flatnonzero(~np.isnan(stated))
        sizes = np.fmax(np.abs(stated), LEAST_SHARE * sizes)
        both, signs = np.tile(known, 2), np.repeat([1.0, -1.0], len(known))
        rows, last = np.arange(len(both)), np.full(len(both), len(sizes))
        parts = [part_at(rows, both, signs), part_at(rows, last, -sizes[both])]
        around = region.extended(1, parts, signs * stated[both])
        distance = Objective.linear(np.r_[0 * sizes, 1.0])
        nearest = ConicSolver(around, np.r_[sizes, 1.0]).solve(distance)
        if nearest.value > Tolerances.claim / 10:
            return None
        values = np.where(np.isnan(stated), nearest.values[:-1], stated)
        if not region.contains(values, np.maximum(sizes, nearest.sizes[:-1])):
            return None
        found = points.column(values.clip(*region.bounds))
        return found if math.isfinite(found.cost) else None

    def _price(self, duals: Duals, deadline: float) -> Priced[Column]:
        weight = self._points.sign * duals.cost_weight
        solution = self._solve(weight, duals.rows, deadline)
        if solution.status == "unbounded":
            solution = self._solve(0.0, 0 * duals.rows, deadline)
            if solution.status == "solved":
                raise unbounded_error(self.name)
        if solution.status == "infeasible":
            return Priced([], reduced_cost_bound=math.inf)
        if solution.status != "solved":
            logger.warning("CvxpyOracle: Clarabel found neither a point nor a proof of none")
            return Priced([])
        columns = self._columns(solution)
        if not columns and not weight:
            # A ray ignores the cost, and may reach the edge of its domain. A little cost does not.
            own_size = self._points.objective.size_at(solution.sizes) or 1.0
            weight = Tolerances.claim * (solution.cost_size or 1.0) / own_size
            columns = self._columns(self._solve(weight, duals.rows, deadline))
        found = [duals.reduced_cost(column.cost, column.coefficients) for column in columns]
        bound = min([solution.bound - duals.block_dual, *found])
        return Priced(columns, reduced_cost_bound=bound if bound > -math.inf else None)

    def _solve(self, weight: float, rows: Floats, deadline: float) -> ConicSolution:
        own, constants = self._points.objective, self._points.coefficients.constants
        objective = Objective(
            replace(own.quadratic, values=weight * own.quadratic.values),
            weight * own.costs - self._transposed @ rows,
            weight * own.offset - float(rows @ constants),
        )
        return self._solver.solve(objective, deadline)

    def _columns(self, solution: ConicSolution) -> list[Column]:
        """The solution's column, unless its cost is not finite."""
        if solution.status != "solved":
            return []
        region, values = self._solver.region, solution.values
        # With a huge weight, a master could make much of a value that should be zero.
        is_noise = np.abs(values) < Tolerances.feasibility / 10 * solution.sizes
        tidy = np.where(is_noise, 0.0, values).clip(*region.bounds)
        is_tidy_feasible = np.array_equal(tidy, values) or region.contains(tidy, solution.sizes)
        for point in [tidy, values] if is_tidy_feasible else [values]:
            if math.isfinite((column := self._points.column(point)).cost):
                return [column]
        return []


def _is_piecewise_linear(problem: cp.Problem, variables: list[cp.Variable]) -> bool:
    continuous = [each for each in problem.constraints if not isinstance(each, cp.FiniteSet)]
    return bool(
        problem.objective.expr.is_pwl()
        and cp.Problem(problem.objective, continuous).is_qp()
        and not any(v.attributes["PSD"] or v.attributes["NSD"] for v in variables)
    )
