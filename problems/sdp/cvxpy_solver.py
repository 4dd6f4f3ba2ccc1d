"""The SDP solver as a custom solver of CVXPY."""

import math
import time
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.constraints import NonNeg, SvecPSD, Zero
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from cvxpy.reductions.solvers.solver import expand_cones
from scipy import sparse

from mgen import Floats, Indices, Status, Tolerances

from .program import SDP
from .result import SDPResult
from .solve import FEASIBILITY, GAP, solve_sdp
from .trace import UnboundedTraceError

_MOST_SOLVES = 3
_SHIFT_ROUNDING = Tolerances.feasibility  # of a bound: how exactly a variable beside it can be 0


class CvxpySDPSolver(ConicSolver):
    """Use as `problem.solve(solver=CvxpySDPSolver(), **options)`, with `solve_sdp`'s options.

    The problem must be linear apart from PSD constraints. Every variable must be an entry of a PSD
    matrix or have a bound of its own, and the trace of all these must be bounded.
    """

    SUPPORTED_CONSTRAINTS: Any = [Zero, NonNeg, SvecPSD]  # noqa: RUF012
    PSD_TRIANGLE_KIND: Any = SCS.PSD_TRIANGLE_KIND  # the lower triangle, column by column
    PSD_SQRT2_SCALING: Any = True

    def name(self) -> str:
        return "MGEN"

    def import_solver(self) -> None:
        """There is nothing more to import."""

    def cite(self, data: Any) -> str:
        return "@misc{mgen, title = {mgen: column and matrix generation}}"

    def can_solve(self, problem_form: Any) -> bool:
        """CVXPY would refuse a problem without saying why, so this raises an error that does."""
        known = frozenset(self.SUPPORTED_CONSTRAINTS)
        if unknown := expand_cones(problem_form.cones().copy(), known)[0] - known:
            names = ", ".join(sorted(cone.__name__ for cone in unknown))
            raise cp.SolverError(
                f"mgen cannot solve a problem that needs the cone {names}: it takes linear and "
                "semidefinite constraints, and those that CVXPY can write as such"
            )
        return super().can_solve(problem_form)

    def apply(self, problem: Any) -> Any:
        """Hand on the objective's constant too, since the gap is relative to the whole value."""
        data, inverse_data = super().apply(problem)
        data[settings.OFFSET] = inverse_data[settings.OFFSET]
        return data, inverse_data

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
    ) -> dict[str, Any]:
        options = {"progress": verbose, "gap": GAP, "feasibility": FEASIBILITY, **solver_opts}
        options.pop("use_quad_obj", None)
        model = _ConeProgram(data, data[self.DIMS])
        result, is_feasible, is_optimal = _solved(model, options)
        if result.status is Status.INFEASIBLE and not _has_trace_bound(options):
            return {"status": cp.INFEASIBLE}
        if result.objective is None and result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt  # there is no solution to keep
        if result.objective is None or result.is_trace_bound_active:
            raise cp.SolverError(f"mgen ended as {result.status}: {result.message}")
        if not is_feasible:
            raise cp.SolverError(
                "mgen's solution misses a constraint, since a variable's bound is too far from "
                "its value: give tighter bounds"
            )
        status = cp.OPTIMAL if is_optimal else cp.OPTIMAL_INACCURATE
        point, duals = model.point(result), model.duals(result)
        return {
            "status": status if result.status is Status.OPTIMAL else cp.USER_LIMIT,
            "value": model.costs @ point,
            "primal": point,
            "eq_dual": duals[: model.n_equations],
            "ineq_dual": duals[model.n_equations :],
        }


def _has_trace_bound(options: dict[str, Any]) -> bool:
    return (options.get("trace_bound") or math.inf) < Tolerances.infinite


def _solved(model: _ConeProgram, asked: dict[str, Any]) -> tuple[SDPResult, bool, bool]:
    """A result, and whether its x is feasible, and optimal, in the model's own terms.

    The SDP measures each variable from its bound. That inflates its terms and shifts its objective,
    so that it may have to be solved again, more closely.
    """
    options, started, kept = dict(asked), time.perf_counter(), None
    for _ in range(_MOST_SOLVES):
        try:
            result = solve_sdp(model.program, **options)
        except UnboundedTraceError as error:
            raise cp.SolverError(f"mgen: {error}") from None
        if result.objective is None:
            return kept or (result, False, False)
        point = model.point(result)
        overshoot = model.overshoot(point, asked["feasibility"])
        allowed = model.allowed_gap(point, asked["gap"], asked.get("absolute_gap"))
        is_optimal = result.bound is not None and abs(result.objective - result.bound) <= allowed
        if overshoot <= 1 or kept is None or not kept[1]:
            kept = result, overshoot <= 1, is_optimal
        if result.status is not Status.OPTIMAL or (overshoot <= 1 and is_optimal):
            break
        if overshoot > 1:
            options["feasibility"] = max(
                options["feasibility"] / (10 * overshoot), Tolerances.rounding
            )
        if not is_optimal:
            options |= {"gap": 0.0, "absolute_gap": allowed / 2}
        if asked.get("time_limit") is not None:
            options["time_limit"] = max(started + asked["time_limit"] - time.perf_counter(), 0.0)
    assert kept is not None
    return kept


class _ConeProgram:
    """CVXPY's min c · x + constant with A x + s = b and s in cones, and the same as an SDP.

    Each x_j is written in terms of one entry of s, its pivot, and the cones become the blocks of
    one matrix X. So x = origin + variables · vec X, and the other rows are the SDP's constraints.
    """

    def __init__(self, data: Any, cones: Any) -> None:
        self.costs, self.n_equations = data[settings.C], cones.zero
        self._constant, self._sides = float(data[settings.OFFSET]), data[settings.B]
        self._matrix = matrix = sparse.csr_array(data[settings.A])
        matrix.eliminate_zeros()
        numbers, n_linear = np.arange(len(self._sides)), cones.zero + cones.nonneg
        self._is_inequality = (cones.zero <= numbers) & (numbers < n_linear)
        is_idle = self._is_inequality & (self._sides >= Tolerances.infinite)
        if not (is_idle | (np.abs(self._sides) < Tolerances.infinite)).all():
            raise cp.SolverError("mgen takes a constant of 1e20 or more only as an idle limit")
        self._pivots = pivots = _pivot_rows(matrix, self._sides, is_idle, cones.zero, n_linear)
        slacks, size = _slacks(len(numbers), pivots[pivots < n_linear], cones.psd, n_linear)
        self._coefficients = matrix.data[matrix.indptr[pivots]]
        self._origin = self._sides[pivots] / self._coefficients
        self._variables = sparse.diags_array(-1 / self._coefficients) @ slacks[pivots]
        self._slacks, self._others = slacks, numbers[~is_idle & ~np.isin(numbers, pivots)]

        self._shifts = abs(matrix) @ np.abs(self._origin)
        upper = self._sides - matrix @ self._origin
        upper[np.abs(upper) <= Tolerances.rounding * self._shifts] = 0.0
        lower = np.where(self._is_inequality, -np.inf, upper)
        cost = (sparse.csr_array(self.costs[None]) @ self._variables).reshape((size, size))
        rows = (matrix @ self._variables + slacks)[self._others]
        self.program = SDP(cost, rows, lower[self._others], upper[self._others])

    @cached_property
    def _least_level(self) -> float:
        """The least size of x that a side tells of. Nothing so large passes for rounding."""
        sums = abs(self._matrix).sum(axis=1)
        is_telling = (self._sides != 0) & (sums > 0)
        return float(np.abs(self._sides[is_telling] / sums[is_telling]).min(initial=math.inf))

    def point(self, result: SDPResult) -> Floats:
        """x."""
        return self._origin + self._variables @ (result.factor @ result.factor.T).ravel()

    def duals(self, result: SDPResult) -> Floats:
        """One for each row of A, and NaN without a bound."""
        if result.duals is None:
            return np.full(len(self._sides), np.nan)
        duals = np.zeros(len(self._sides))
        duals[self._others] = -result.duals[: len(self._others)]
        # From c + Aᵀ duals = 0.
        duals[self._pivots] = -(self.costs + self._matrix.T @ duals) / self._coefficients
        return duals

    def overshoot(self, point: Floats, feasibility: float) -> float:
        """The largest violation of a linear row that the origin shifts, over what its terms allow.

        `solve_sdp` has judged the rows without a shift as they stand.
        """
        rows = self._others[
            (self._shifts > 0)[self._others] & (np.diff(self._slacks.indptr) == 0)[self._others]
        ]
        if not len(rows):
            return 0.0
        matrix, sides = self._matrix[rows], self._sides[rows]
        excess = matrix @ point - sides
        excess = np.where(self._is_inequality[rows], excess, np.abs(excess))
        allowed = feasibility * (abs(matrix) @ np.abs(point) + np.abs(sides))
        # In x − y = 0 every term may vanish, and x is known only to the rounding of its bound.
        floors = feasibility * self._least_level * abs(matrix).sum(axis=1)
        allowed += np.minimum(floors, _SHIFT_ROUNDING * self._shifts[rows]) * (sides == 0)
        return float((excess / allowed).max())

    def allowed_gap(self, point: Floats, gap: float, absolute_gap: float | None) -> float:
        """Infinite where the model's objective is the SDP's, whose gap `solve_sdp` has judged."""
        shift = self._constant + self.costs @ self._origin
        value = self._constant + self.costs @ point
        if abs(value) >= abs(value - shift):
            return math.inf
        if absolute_gap is None:
            # For a value of 0. Counting every cost as a small one keeps huge ones out of it.
            costs = np.sort(np.abs(self.costs[self.costs != 0]))
            small = costs[len(costs) // 10] * len(costs) if len(costs) else math.inf
            absolute_gap = Tolerances.claim * min(self._least_level * small, abs(shift))
        return max(gap * abs(value), absolute_gap)


def _pivot_rows(
    matrix: Any, sides: Floats, is_idle: Any, n_equations: int, n_linear: int
) -> Indices:
    """For each variable, a cone's row that holds it alone: a PSD one, or else its nearest to 0."""
    rows = np.flatnonzero((np.diff(matrix.indptr) == 1) & ~is_idle)
    rows = rows[rows >= n_equations]
    origins = sides[rows] / matrix.data[matrix.indptr[rows]]
    rows = rows[np.lexsort((np.abs(origins), rows < n_linear))]
    covered, chosen = np.unique(matrix.indices[matrix.indptr[rows]], return_index=True)
    if missing := matrix.shape[1] - len(covered):
        raise cp.SolverError(
            f"mgen needs every variable to be an entry of a PSD matrix or to have a bound of its "
            f"own, but {missing} are free (abs, max and norms add such variables)"
        )
    return rows[chosen]


def _slacks(n_rows: int, scalars: Indices, blocks: list[int], n_linear: int) -> tuple[Any, int]:
    """The map (n_rows, n²) from vec X to s, and n. Of the linear rows, only `scalars` are in X."""
    size, offset = len(scalars) + sum(blocks), len(scalars)
    places, values = [np.arange(offset) * (size + 1)], [np.ones(offset)]
    for block in blocks:
        first, second = np.triu_indices(block)
        places.append((offset + first) * size + offset + second)
        values.append(np.where(first == second, 1.0, math.sqrt(2)))
        offset += block
    content = np.concatenate(values), (np.r_[scalars, n_linear:n_rows], np.concatenate(places))
    return sparse.csr_array(content, shape=(n_rows, size**2)), size
