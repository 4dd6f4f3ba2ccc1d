"""An LP solved until its answer passes the check on the data as given.

A solver's tolerances are absolute, so it overlooks whatever is small beside the rest. Iterative
refinement magnifies what is still wrong, and solves for the correction (Gleixner, Steffy and
Wolter, "Iterative refinement for linear programming", 2016).
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.errors import MasterError
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp import claims, highs
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.scaling import Units, cost_unit, power_of_two, units_of

_MOST_ROUNDS = 12
_SETTINGS: tuple[dict[str, Any], ...] = (
    {"simplex_strategy": highs.DUAL_SIMPLEX},
    {"simplex_strategy": highs.PRIMAL_SIMPLEX, "simplex_scale_strategy": 0},
    {"presolve": "on"},
)


class LinearSolution(NamedTuple):
    """`duals` of an infeasible LP are a Farkas ray; `values` of an unbounded one are feasible."""

    status: Literal["optimal", "infeasible", "unbounded"]
    values: Floats
    duals: Floats
    ray: Floats | None = None

    def fault(self, region: Polyhedron, costs: Floats, tolerance: float) -> str | None:
        """Why the status is not proven for min costs · x over the region, or None."""
        if self.status == "optimal":
            return claims.optimum_fault(region, costs, self.values, self.duals, tolerance)
        if self.status == "infeasible":
            return claims.infeasibility_fault(region, self.duals, tolerance)
        if self.ray is None:
            return "no ray shows that the objective has no end"
        fault = claims.solution_fault(region, self.values, tolerance)
        return fault or claims.unboundedness_fault(region, costs, self.ray, tolerance)


def solve_checked(region: Polyhedron, costs: Floats, deadline: float) -> LinearSolution | None:
    """min costs · x over the LP relaxation, or None if no answer passes the check.

    Raises TimeoutError at the `time.perf_counter()` deadline.
    """
    region, fallback = region.relaxed(), None
    n_rows, n_variables = region.matrix.shape
    scalings = units_of(region, keep_ordinary=False), Units(np.ones(n_rows), np.ones(n_variables))
    for settings in _SETTINGS:
        for units in scalings:
            scaled, scaled_costs = units.scaled(region), costs * units.variables
            for status, values, duals, ray in _answers(scaled, scaled_costs, settings, deadline):
                ray = None if ray is None else ray * units.variables
                answer = LinearSolution(status, values * units.variables, duals / units.rows, ray)
                if not answer.fault(region, costs, Tolerances.accuracy):
                    return answer
                if not (fallback or answer.fault(region, costs, Tolerances.feasibility)):
                    fallback = answer
    return fallback


def steepest_ray(region: Polyhedron, costs: Floats, deadline: float = np.inf) -> Floats | None:
    """A direction in which the LP relaxation has no end and `costs` fall, or None."""
    answer = solve_checked(region.cone(), costs, deadline)
    return None if answer is None else answer.ray


def can_grow(region: Polyhedron, is_chosen: np.ndarray) -> bool:
    """Whether some chosen variable has no end in the LP relaxation."""
    is_open = is_chosen & (np.isinf(region.lower) | np.isinf(region.upper))
    if not is_open.any():
        return False
    # A random objective, or its negative, improves along any such direction.
    costs = is_open * np.random.default_rng(0).uniform(1, 2, len(is_open))
    return any(steepest_ray(region, sign * costs) is not None for sign in (1, -1))


def _answers(
    region: Polyhedron, costs: Floats, settings: dict[str, Any], deadline: float
) -> Iterator[LinearSolution]:
    """What may be the optimum, then a Farkas ray, and then a point with a ray."""
    n_rows, n_variables = region.matrix.shape
    if optimum := _refined(region, costs, settings, deadline):
        yield LinearSolution("optimal", *optimum)

    identity, zeros = sparse.eye_array(n_rows), np.zeros(2 * n_rows)
    elastic = Polyhedron(  # with a variable for each way of violating a row
        sparse.hstack([region.matrix, identity, -identity], format="csr"),
        region.row_lower,
        region.row_upper,
        np.r_[region.lower, zeros],
        np.r_[region.upper, zeros + np.inf],
        np.zeros(n_variables + 2 * n_rows, dtype=bool),
    )
    if not (nearest := _refined(elastic, np.r_[0 * costs, zeros + 1], settings, deadline)):
        return
    values, duals = nearest[0][:n_variables], nearest[1]
    yield LinearSolution("infeasible", values, duals)

    cone = region.cone()
    short_rays = cone.replace(lower=cone.lower.clip(min=-1), upper=cone.upper.clip(max=1))
    if steepest := _refined(short_rays, costs, settings, deadline):
        yield LinearSolution("unbounded", values, np.zeros(n_rows), steepest[0])


def _refined(
    region: Polyhedron, costs: Floats, settings: dict[str, Any], deadline: float
) -> tuple[Floats, Floats] | None:
    """The values and the duals after the last correction that HiGHS found, if it found any.

    HiGHS holds A x − s = 0. So a row's activity s is a variable, whose sides are its bounds and
    whose dual is its reduced cost. Each round moves the origin to the present solution, and takes
    the reduced costs as costs.
    """
    n_rows, n_variables = region.matrix.shape
    lower, upper = np.r_[region.lower, region.row_lower], np.r_[region.upper, region.row_upper]
    matrix = sparse.hstack([region.matrix, -sparse.eye_array(n_rows)], format="csr")
    everything, zeros = np.arange(len(lower)), np.zeros(n_rows)
    homogeneous = Polyhedron(matrix, zeros, zeros, lower, upper, everything < 0)
    values, duals, best = np.zeros(n_variables), zeros, None
    primal_unit, dual_unit = 1.0, cost_unit(costs) * 32
    with suppress(MasterError):
        model = highs.model_of(homogeneous, **settings)
        for _ in range(_MOST_ROUNDS):
            below, above, prices = _residuals(region, costs, values, duals, lower, upper)
            if best is not None:
                primal_error = max(below.max(initial=0.0), -above.min(initial=0.0))
                is_wrong = np.where(prices > 0, below < 0, above > 0)  # it could move, and gain
                dual_error = np.abs(prices[is_wrong]).max(initial=0.0)
                if not (primal_error or dual_error):
                    break
                primal_unit = float(power_of_two(primal_error)) if primal_error else 1.0
                dual_unit = float(power_of_two(dual_error)) if dual_error else dual_unit
            model.changeColsBounds(len(lower), everything, below / primal_unit, above / primal_unit)
            model.changeColsCost(len(lower), everything, highs.finite_costs(prices / dual_unit))
            if highs.run(model, deadline) != highs.ModelStatus.kOptimal:
                break
            step, dual_step = highs.solution_of(model)
            values = region.rounded(_moved(values, primal_unit * step[:n_variables]))
            duals = _moved(duals, dual_unit * dual_step)
            best = values, duals
    return best


def _residuals(
    region: Polyhedron, costs: Floats, values: Floats, duals: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats, Floats]:
    """For the variables and then the rows: the ways to their two limits, and their prices."""
    tolerance = 0.1 * Tolerances.accuracy
    levels = np.r_[values, region.matrix @ values]
    terms = np.r_[np.abs(values), region.magnitudes @ np.abs(values)]
    below, above = (without_rounding(end - levels, terms, tolerance) for end in (lower, upper))
    return below, above, np.r_[claims.reduced_costs(region, costs, duals, tolerance), duals]


def _moved(numbers: Floats, step: Floats) -> Floats:
    """Their sum. What the step all but cancels was noise, and must become exactly zero."""
    return without_rounding(numbers + step, np.abs(step), Tolerances.feasibility)
