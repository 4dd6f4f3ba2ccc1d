"""A linear program with a proximal term on its duals, which makes it a QP."""

import clarabel
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.master import ProximalTerm
from mgen.lp.clarabel import one_sided, run_clarabel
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
    places, signs, sides, n_equalities = one_sided(*region.limits)
    solution = run_clarabel(
        sparse.diags_array(
            np.r_[np.zeros(n_variables), term.step * soft_units**2 / cost_unit], format="csc"
        ),
        np.r_[program.costs * units, term.center * soft_units] / cost_unit,
        (sparse.diags_array(signs, format="csr") @ limited[places]).tocsc(),
        sides,
        [clarabel.ZeroConeT(n_equalities), clarabel.NonnegativeConeT(len(sides) - n_equalities)],
        seconds,
    )
    if solution.status not in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
        return None
    values = np.array(solution.x)[:n_variables]
    duals = np.bincount(places, -signs * solution.z, limited.shape[0])
    # An interior point never reaches zero, and an idle column has to look idle.
    values[np.abs(values) < 1e-7 * np.abs(values).max(initial=0.0)] = 0.0
    return values * units, duals[: len(row_units)] * cost_unit / row_units
