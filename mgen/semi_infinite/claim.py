"""An answer of the finite LP, with its check on the constraints as the user gave them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims
from mgen.lp.polyhedron import Polyhedron


@dataclass(eq=False)
class Claim:
    """An answer to min costs · x, subject to rows @ x ≥ sides.

    Attributes
    ----------
    n_ordinary : int
        So many of the first rows belong to no family.
    x : array of shape (n,)
        The optimum, or the ray of an unbounded LP.
    leeway : array of shape (n,)
        A row a may be violated by `|a| @ leeway`.
    multipliers : array of shape (n_rows,)
        The duals, or the Farkas ray of an infeasible LP.
    meets_costs : bool
        The multipliers seem to prove a bound. This test is quick, and `fault` has the last word.
    """

    costs: Floats
    rows: Floats
    sides: Floats
    n_ordinary: int
    status: Literal["optimal", "infeasible", "unbounded"]
    x: Floats
    leeway: Floats
    multipliers: Floats
    meets_costs: bool = False

    @cached_property
    def _region(self) -> Polyhedron:
        return region_of(self.rows, self.sides)

    @cached_property
    def fault(self) -> str | None:
        """What keeps the status from being proven, or None."""
        region, tolerance = self._region, Tolerances.feasibility
        if self.status == "optimal":
            return claims.optimum_fault(region, self.costs, self.x, self.multipliers, tolerance)
        if self.status == "infeasible":
            return claims.infeasibility_fault(region, self.multipliers, Tolerances.accuracy)
        return claims.unboundedness_fault(region, self.costs, self.x, tolerance)

    @cached_property
    def is_feasible(self) -> bool:
        """Whether x is a point that satisfies the ordinary rows. The search judges the others."""
        if self.status != "optimal":
            return False
        return self.fault is None or not self.violated()[: self.n_ordinary].any()

    def violated(self) -> np.ndarray:
        """Which rows x violates, or the ray leaves."""
        region = self._region if self.status == "optimal" else self._region.cone()
        return claims.violated_rows(region, self.x, Tolerances.feasibility)


def region_of(rows: Floats, sides: Floats, is_sparse: bool = False) -> Polyhedron:
    """rows @ x ≥ sides. The checks only multiply by the matrix, which is far quicker dense."""
    free = np.full(rows.shape[1], np.inf)
    limits = sides, np.full(len(sides), np.inf), -free, free, free < 0
    dense: Any = rows
    if is_sparse:
        return Polyhedron(sparse.csr_array(rows), *limits)
    return Polyhedron.of_nonzeros(dense, *limits)
