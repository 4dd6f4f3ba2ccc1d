"""The check of a claim on the data as given: a solution, a bound, an optimum, or a ray.

The problem is min costs · x over a `Polyhedron`. Each sum is judged by its own terms, so the
verdict is the same in any units. A fault is a phrase for a message, and None means that all holds.
"""

import math

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp.polyhedron import Polyhedron

_TYPED = 1e-7  # the rounding of a fraction that was typed with eight digits
EXACT_INTEGERS = 2.0**53  # floats below this hold every integer


def solution_fault(
    region: Polyhedron, values: Floats, tolerance: float = Tolerances.feasibility
) -> str | None:
    """What keeps `values` (n_variables,) from being feasible."""
    if not ((region.lower <= values) & (values <= region.upper)).all():
        return "a variable lies outside its bounds"
    if (values[region.is_integer] % 1).any():
        return "an integer variable has a fractional value"
    is_violated = violated_rows(region, values, tolerance)
    return f"the solution violates row {is_violated.argmax()}" if is_violated.any() else None


def violated_rows(region: Polyhedron, values: Floats, tolerance: float) -> np.ndarray:
    """Which rows `values` violate. Integer variables must already be rounded."""
    activity, terms = region.nonzeros @ values, region.magnitudes @ np.abs(values)
    excess = np.maximum(region.row_lower - activity, activity - region.row_upper)
    is_violated = excess > tolerance * terms
    if not region.is_integer.any():
        return is_violated
    is_in_doubt = (excess > 0) | (
        (terms >= EXACT_INTEGERS) & (excess > -Tolerances.accuracy * terms)
    )
    is_discrete = region.magnitudes @ (~region.is_integer & (values != 0)) == 0
    for row in np.flatnonzero(is_discrete & is_in_doubt).tolist():
        is_violated[row] = _is_violated_by_integers(region, row, values, excess[row], terms[row])
    return is_violated


def _is_violated_by_integers(
    region: Polyhedron, row: int, values: Floats, excess: float, terms: float
) -> bool:
    """No solver's error is in such a row, so only the data's rounding is allowed, if any."""
    if excess > _TYPED * terms:
        return True
    own = slice(*region.matrix.indptr[row : row + 2])
    entries, used = region.matrix.data[own], values[region.matrix.indices[own]]
    entries, used = entries[used != 0], used[used != 0]
    lower, upper = float(region.row_lower[row]), float(region.row_upper[row])
    if lower == upper and (lower % 1 or (entries % 1).any()):
        return False  # 3 · 0.33333333 = 1 has to hold, or no rounded equation could
    if (entries % 1).any() or np.abs(entries).max(initial=0.0) >= EXACT_INTEGERS:
        return excess > Tolerances.accuracy * terms
    activity = sum(int(entry) * int(value) for entry, value in zip(entries, used, strict=True))
    # A side such as 30 · 0.1 stands for the integer that it misses by rounding.
    below, above = (
        Tolerances.accuracy * abs(side) if side % 1 > 0 else 0.0 for side in (lower, upper)
    )
    return not lower - below <= activity <= upper + above


def reduced_costs(region: Polyhedron, costs: Floats, duals: Floats, tolerance: float) -> Floats:
    """costs − Aᵀ duals, with zero where that is within the tolerance of its terms."""
    terms = np.abs(costs) + np.abs(duals) @ region.magnitudes
    return without_rounding(costs - duals @ region.nonzeros, terms, tolerance)


def dual_terms(region: Polyhedron, costs: Floats, duals: Floats, tolerance: float) -> Floats:
    """The terms of the lower bound that `duals` (n_rows,) prove. −inf marks a missing limit.

    With d = costs − Aᵀ duals, costs · x = duals · A x + d · x. Each term of that sum is least at
    one of the row's sides, or of the variable's bounds.
    """
    prices = np.concatenate([duals, reduced_costs(region, costs, duals, tolerance)])
    lower, upper = region.limits
    return prices * np.where(prices > 0, lower, np.where(prices < 0, upper, 0.0))


def optimum_fault(
    region: Polyhedron, costs: Floats, values: Floats, duals: Floats, tolerance: float
) -> str | None:
    """What keeps `duals` from proving that `values` are optimal."""
    if fault := solution_fault(region, values, tolerance):
        return fault
    terms = dual_terms(region, costs, duals, tolerance)
    if (bound := terms.sum()) == -math.inf:
        return "the duals leave a negative reduced cost"
    size = (np.abs(costs) + np.abs(duals) @ region.magnitudes) @ np.abs(values)
    if abs(costs @ values - bound) > tolerance * size:
        return "the objective and the duals' bound differ"
    return None


def infeasibility_fault(region: Polyhedron, ray: Floats, tolerance: float) -> str | None:
    """What keeps `ray` (n_rows,) from being a Farkas ray: duals that prove 0 · x > 0."""
    terms = dual_terms(region, np.zeros(len(region.lower)), ray, tolerance)
    is_proof = terms.sum() > Tolerances.accuracy * np.abs(terms).sum()
    return None if is_proof else "the Farkas ray does not prove that the rows contradict each other"


def unboundedness_fault(
    region: Polyhedron, costs: Floats, ray: Floats, tolerance: float
) -> str | None:
    """What keeps `ray` (n_variables,) from being an improving direction without an end."""
    if solution_fault(region.cone(), ray, tolerance):
        return "the ray leaves the feasible set"
    is_improving = costs @ ray < -tolerance * (np.abs(costs) @ np.abs(ray))
    return None if is_improving else "the ray does not improve the objective"
