"""The SDP solver as a custom solver of CVXPY."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.constraints import NonNeg, SvecPSD, Zero
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from scipy import sparse

from mgen import Indices, Status

from .program import SDP
from .solve import solve_sdp
from .trace import UnboundedTraceError


class CvxpySDPSolver(ConicSolver):
    """Use as `problem.solve(solver=CvxpySDPSolver(), **options)`, with `solve_sdp`'s options.

    The problem must be linear apart from PSD constraints. Every variable must be an entry of a PSD
    matrix or have a bound of its own, and the trace of all these must be bounded.

    CVXPY hands over min c · x with A x + s = b and s in cones. Here each x_j is written in terms
    of one entry of s, and the cones become the blocks of one matrix X.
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

    def solve_via_data(
        self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
    ) -> dict[str, Any]:
        cones, sides, costs = data[self.DIMS], data[settings.B], data[settings.C]
        matrix = sparse.csr_array(data[settings.A])
        matrix.eliminate_zeros()
        n_linear = cones.zero + cones.nonneg
        pivots = _pivot_rows(matrix, sides, cones.zero, n_linear)
        slacks, size = _slacks(len(sides), pivots[pivots < n_linear], cones.psd, n_linear)
        # x = origin + variables · vec X, and the other rows say what is left of A x + s = b.
        coefficients = matrix.data[matrix.indptr[pivots]]
        origin = sides[pivots] / coefficients
        variables = sparse.diags_array(-1 / coefficients) @ slacks[pivots]
        others = np.setdiff1d(np.arange(len(sides)), pivots)
        upper = (sides - matrix @ origin)[others]
        lower = np.where((cones.zero <= others) & (others < n_linear), -np.inf, upper)
        cost = (sparse.csr_array(costs[None]) @ variables).reshape((size, size))
        program = SDP(cost, (matrix @ variables + slacks)[others], lower, upper)

        options = {name: value for name, value in solver_opts.items() if name != "use_quad_obj"}
        try:
            result = solve_sdp(program, **{"progress": verbose, **options})
        except UnboundedTraceError as error:
            raise cp.SolverError(f"mgen: {error}") from None
        if result.status is Status.INFEASIBLE and "trace_bound" not in options:
            return {"status": cp.INFEASIBLE}
        if result.objective is None or result.is_trace_bound_active:
            raise cp.SolverError(f"mgen ended as {result.status}: {result.message}")

        point = origin + variables @ (result.factor @ result.factor.T).ravel()
        duals = np.full(len(sides), np.nan)
        if result.duals is not None:
            duals[pivots], duals[others] = 0.0, -result.duals[: len(others)]
            duals[pivots] = -(costs + matrix.T @ duals) / coefficients  # from c + Aᵀ duals = 0
        return {
            "status": cp.OPTIMAL if result.status is Status.OPTIMAL else cp.USER_LIMIT,
            "value": costs @ point,
            "primal": point,
            "eq_dual": duals[: cones.zero],
            "ineq_dual": duals[cones.zero :],
        }


def _pivot_rows(matrix: Any, sides: Any, n_equations: int, n_linear: int) -> Indices:
    """For each variable, a cone's row that holds it alone: a PSD one, or else its nearest to 0."""
    rows = np.flatnonzero(np.diff(matrix.indptr) == 1)
    rows = rows[rows >= n_equations]
    rows = rows[np.lexsort((np.abs(sides[rows]), rows < n_linear))]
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
