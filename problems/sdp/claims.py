"""The check of "optimal" and "infeasible" on the SDP as it was given."""

import math

import numpy as np
from scipy.linalg import lapack

from mgen import Floats, Tolerances

from .accuracy import Allowance
from .program import SDP
from .rows import SparseValues

LARGEST_DENSE = 200
_MACHINE_ROUNDING = math.ulp(1.0)


def solution_fault(program: SDP, values: SparseValues, allowed: Floats) -> str | None:
    """Why X = L Lᵀ, which is semidefinite by its form, is no solution. None if it is one."""
    excess = program.excess(values.values[1:])
    if (is_met := excess <= allowed).all():
        return None
    return f"constraint {is_met.argmin()} is missed by {excess[is_met.argmin()]:.2g}"


def dual_bound(program: SDP, values: SparseValues, duals: Floats) -> float:
    """The bound on ±⟨C, X⟩ from feasible duals (m,), less the rounding that huge ones magnify."""
    return program.dual_objective(duals) - _MACHINE_ROUNDING * float(
        np.abs(duals) @ values.sizes[1:]
    )


def gap_fault(
    program: SDP, values: SparseValues, allowance: Allowance, duals: Floats | None, gap: float
) -> str | None:
    """Why feasible duals (m,) do not prove X optimal, to the relative `gap` or the allowed one."""
    if duals is None:
        return "the duals are not feasible"
    objective, bound = program.sign * values.values[0], dual_bound(program, values, duals)
    if (
        abs(objective - bound)
        <= max(allowance.gap, gap * max(abs(objective), abs(bound)))
        < math.inf
    ):
        return None
    return f"the duals leave a gap of {abs(objective - bound):.2g}"


def is_dual_feasible(program: SDP, duals: Floats, scales: Floats, leeway: float) -> bool:
    """Whether S = ±C − Σ y_i A_i ⪰ 0, up to the rounding of its terms.

    The test is on D S D + `leeway` · I, for D = diag(`scales`). A Cholesky factorisation is as
    accurate in a row of small terms as in one of large terms, which an eigensolver is not.
    """
    weights = np.concatenate([[program.sign], -duals])
    slack = program.rows.build_sum(weights) * scales * scales[:, None]
    terms = program.rows.terms_by_axis(weights, scales)
    slack.flat[:: len(slack) + 1] += leeway + Tolerances.rounding * terms
    return bool(np.isfinite(slack).all()) and not lapack.dpotrf(slack.T, overwrite_a=True)[1]


def excludes_every_matrix(program: SDP, duals: Floats, worst: float) -> bool:
    """Whether feasible duals (m,) prove a bound past `worst`, the highest value of ±⟨C, X⟩.

    Sides that contradict each other only in their last digits prove nothing.
    """
    terms = duals * program.priced_sides(duals)
    return bool(terms.sum() - worst > Tolerances.feasibility * np.abs(terms).sum())
