"""The check of "optimal" and "infeasible" on the SDP as it was given."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from mgen import Floats, Tolerances

from .accuracy import Allowance
from .program import SDP
from .rows import SparseValues

LARGEST_DENSE = 200
_MACHINE_ROUNDING = np.finfo(float).eps


def solution_fault(program: SDP, values: SparseValues, allowance: Allowance) -> str | None:
    """Why X = L Lᵀ, which is semidefinite by its form, is no solution. None if it is one."""
    excess = program.excess(values.values[1:])
    if (is_met := excess <= allowance.violations).all():
        return None
    return f"constraint {is_met.argmin()} is missed by {excess[is_met.argmin()]:.2g}"


def gap_fault(
    program: SDP, values: SparseValues, allowance: Allowance, duals: Floats, gap: float
) -> str | None:
    """Why the dual objective of `duals` (m,) does not meet X's objective within the `gap`."""
    objective, bound = program.sign * values.values[0], program.dual_objective(duals)
    allowed = max(allowance.gap, gap * max(abs(objective), abs(bound)))
    rounding = _MACHINE_ROUNDING * np.abs(duals) @ values.sizes[1:]
    if abs(objective - bound) <= allowed < math.inf and rounding <= allowed:
        return None
    return f"the duals leave a gap of {abs(objective - bound) + rounding:.2g}"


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
