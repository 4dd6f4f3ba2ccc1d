"""A linear program with a proximal term on its duals, which makes it a QP."""

import clarabel
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.master import ProximalTerm
from mgen.lp.program import LinearProgram


def solve_proximal(
    program: LinearProgram, term: ProximalTerm, soft: Indices, seconds: float
) -> tuple[Floats, Floats] | None:
    """The values and the row duals under the proximal term, or None if unsolved in `seconds`.

    The term covers the rows numbered in `soft`. In the primal, each of them gains a residual
    r_i, and the program becomes

        min costs · x + center · r + step/2 · ‖r‖²   s.t.  row_lower ≤ A x + r ≤ row_upper,

    whose duals on those rows are center + step · r.
    """
    n_variables = len(program.costs)
    (row_units, units), cost_unit = program.units, program.cost_unit
    soft_units = row_units[soft]
    region = program.units.scaled(program.snapshot()())
    limited = sparse.block_array(
        [
            [region.matrix, sparse.eye_array(len(row_units), format="csc")[:, soft]],
            [sparse.eye_array(n_variables), None],
        ],
        format="csr",
    )
    lower, upper = np.r_[region.row_lower, region.lower], np.r_[region.row_upper, region.upper]
    equal = lower == upper
    above, below = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.time_limit = False, seconds
    solution = clarabel.DefaultSolver(
        sparse.diags_array(
            np.r_[np.zeros(n_variables), term.step * soft_units**2 / cost_unit], format="csc"
        ),
        np.r_[program.costs * units, term.center * soft_units] / cost_unit,
        sparse.vstack([limited[equal], -limited[above], limited[below]], format="csc"),
        np.r_[upper[equal], -lower[above], upper[below]],
        [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(above.sum() + below.sum())],
        settings,
    ).solve()
    if solution.status not in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
        return None
    values, duals = np.array(solution.x)[:n_variables], np.zeros(len(lower))
    multipliers = np.split(np.array(solution.z), np.cumsum([equal.sum(), above.sum()]))
    for kind, sign, multiplier in zip((equal, above, below), (-1, 1, -1), multipliers, strict=True):
        duals[kind] += sign * multiplier
    # An interior point never reaches zero, and an idle column has to look idle.
    values[np.abs(values) < 1e-7 * np.abs(values).max(initial=0.0)] = 0.0
    return values * units, duals[: len(row_units)] * cost_unit / row_units
