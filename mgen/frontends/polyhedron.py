"""The feasible set of an LP or MIP, as arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mgen.contracts.arrays import Floats


@dataclass(frozen=True)
class AffineMap:
    """`matrix @ x + constants`, of shapes (n_outputs, n_variables) and (n_outputs,)."""

    matrix: sparse.csr_array
    constants: Floats

    def __call__(self, values: Floats) -> Floats:
        return self.matrix @ values + self.constants


@dataclass(frozen=True)
class Polyhedron:
    """row_lower ≤ matrix @ x ≤ row_upper and lower ≤ x ≤ upper, with x whole where `is_integer`."""

    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    is_integer: NDArray[np.bool_]

    def rounded(self, values: Floats) -> Floats:
        """A solver's values, exactly within their bounds and exactly whole where they must be."""
        values = np.clip(values, self.lower, self.upper)
        return np.where(self.is_integer, values.round(), values) + 0.0

    def violation(self, values: Floats) -> float:
        """The largest violation of a row, relative to its terms where they exceed one."""
        activity = self.matrix @ values
        excess = np.maximum(self.row_lower - activity, activity - self.row_upper)
        terms = np.maximum(abs(self.matrix) @ np.abs(values), 1.0)
        return float((excess / terms).max(initial=0.0))
