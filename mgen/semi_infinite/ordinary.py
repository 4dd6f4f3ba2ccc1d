"""Ordinary constraints and bounds, given as to `scipy.optimize.linprog`."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.lp.polyhedron import is_empty


class Ordinary:
    """All of them as `rows @ x >= sides`. An equation is two opposite rows."""

    def __init__(
        self, n_variables: int, A_ub: Any, b_ub: Any, A_eq: Any, b_eq: Any, bounds: Any
    ) -> None:
        A_ub, b_ub = _checked_rows(A_ub, b_ub, n_variables, "ub")
        A_eq, b_eq = _checked_rows(A_eq, b_eq, n_variables, "eq")
        self.lower, self.upper = _checked_bounds(bounds, n_variables)
        identity = np.eye(n_variables)
        sides = np.concatenate([-b_ub, b_eq, -b_eq, self.lower, -self.upper])
        self._is_finite = np.isfinite(sides)
        self._starts = [0, *accumulate([len(b_ub), *[len(b_eq)] * 2, *[n_variables] * 2])]
        self.rows = np.concatenate([-A_ub, A_eq, -A_eq, identity, -identity])[self._is_finite]
        self.sides = sides[self._is_finite]

    def violation(self, x: Floats) -> float:
        """The largest violation at x, or 0."""
        return float((self.sides - self.rows @ x).max(initial=0.0))

    def marginals(self, multipliers: Floats) -> dict[str, Floats]:
        """The objective's derivatives by b_ub, b_eq and the bounds, from the rows' multipliers."""
        full = np.zeros(len(self._is_finite))
        full[self._is_finite] = multipliers
        at_most, above, below, lower, upper = (full[a:b] for a, b in pairwise(self._starts))
        return {"ineqlin": 0 - at_most, "eqlin": above - below, "lower": lower, "upper": 0 - upper}


def _checked_rows(matrix: Any, sides: Any, n_variables: int, kind: str) -> tuple[Floats, Floats]:
    if matrix is None and sides is None:
        return np.zeros((0, n_variables)), np.zeros(0)
    if matrix is None or sides is None:
        raise ValueError(f"A_{kind} and b_{kind} must be given together")
    matrix = np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)
    sides = np.atleast_1d(Tolerances.with_infinities(sides).squeeze())
    if sides.ndim != 1 or matrix.shape != (len(sides), n_variables):
        raise ValueError(
            f"A_{kind} and b_{kind} must have the shapes (m, {n_variables}) and (m,), "
            f"not {matrix.shape} and {sides.shape}"
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"A_{kind} holds NaN or infinity")
    for first in np.flatnonzero(is_empty(sides if kind == "eq" else np.array(-np.inf), sides)):
        raise ValueError(
            f"b_{kind}[{first}] is {sides[first]}, which no x can meet. A side of 1e20 is infinite"
        )
    return matrix, sides


def _checked_bounds(bounds: Any, n_variables: int) -> tuple[Floats, Floats]:
    if bounds is None:
        return np.full(n_variables, -np.inf), np.full(n_variables, np.inf)
    try:
        given = np.array(bounds, dtype=object)
        if given.shape not in ((2,), (1, 2), (n_variables, 2)):
            raise ValueError
        is_open = np.equal(given, np.array(None))
        ends = np.where(is_open, (-np.inf, np.inf), given).astype(float)
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must be one pair (low, high) or {n_variables} of them, with None for no "
            f"bound, not {bounds!r}"
        ) from None
    lower, upper = np.broadcast_to(Tolerances.with_infinities(ends), (n_variables, 2)).T
    for first in np.flatnonzero(is_empty(lower, upper)):
        raise ValueError(
            f"variable {first} has the bounds [{lower[first]}, {upper[first]}], "
            "between which no number lies"
        )
    return lower, upper
