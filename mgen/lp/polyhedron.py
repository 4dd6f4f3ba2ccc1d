"""The feasible set of an LP or MIP, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import highspy
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.tolerances import without_rounding
from mgen.lp import highs


@dataclass(frozen=True)
class AffineMap:
    """`matrix @ x + constants`, of shapes (n_outputs, n_variables) and (n_outputs,)."""

    matrix: sparse.csr_array
    constants: Floats

    def __call__(self, values: Floats) -> Floats:
        terms = self._magnitudes @ np.abs(values) + np.abs(self.constants)
        return without_rounding(self.matrix @ values + self.constants, terms)

    @cached_property
    def _magnitudes(self) -> sparse.csr_array:
        return abs(self.matrix)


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
        values = np.minimum(np.maximum(values, self.lower), self.upper)
        return np.where(self.is_integer, values.round(), values) + 0.0

    def violation(self, values: Floats) -> float:
        """The largest violation of a row, relative to its terms where they exceed one."""
        activity = self.matrix @ values
        excess = np.maximum(self.row_lower - activity, activity - self.row_upper)
        terms = np.maximum(self.magnitudes @ np.abs(values), 1.0)
        return float((excess / terms).max(initial=0.0))

    @cached_property
    def magnitudes(self) -> sparse.csr_array:
        """|matrix|."""
        return abs(self.matrix)

    def cone(self) -> Polyhedron:
        """The directions in which the LP relaxation has no end."""
        limits = self.row_lower, self.row_upper, self.lower, self.upper
        row_lower, row_upper, lower, upper = (np.where(np.isinf(end), end, 0.0) for end in limits)
        return Polyhedron(self.matrix, row_lower, row_upper, lower, upper, self.is_integer & False)

    def part(self, rows: Indices, variables: Indices | slice = slice(None)) -> Polyhedron:
        """These rows over these variables."""
        return Polyhedron(
            self.matrix[rows][:, variables],
            self.row_lower[rows],
            self.row_upper[rows],
            self.lower[variables],
            self.upper[variables],
            self.is_integer[variables],
        )

    @property
    def ample_seconds(self) -> float:
        """A limit for a search that may not end: HiGHS can follow a ray for ever in one node."""
        return 0.5 + 0.005 * self.matrix.nnz

    def can_grow(self, is_chosen: NDArray[np.bool_]) -> bool:
        """Whether some chosen variable has no end in the LP relaxation."""
        is_open = is_chosen & (np.isinf(self.lower) | np.isinf(self.upper))
        if not is_open.any():
            return False
        # A random objective, or its negative, improves along any such direction.
        costs = is_open * np.random.default_rng(0).uniform(1, 2, len(is_open))
        return any(sign * costs @ self.steepest_direction(sign * costs) < -1e-9 for sign in (1, -1))

    def steepest_direction(self, costs: Floats) -> Floats:
        """The cheapest direction in which the LP relaxation has no end, with entries up to ±1."""
        sides = (np.where(np.isinf(side), side, 0.0) for side in (self.row_lower, self.row_upper))
        row_lower, row_upper = sides
        lower, upper = -1.0 * np.isinf(self.lower), 1.0 * np.isinf(self.upper)
        cone = Polyhedron(self.matrix, row_lower, row_upper, lower, upper, self.is_integer & False)
        model = cone.to_highs()
        model.changeColsCost(len(costs), np.arange(len(costs)), costs)
        highs.run(model, np.inf)
        return cone.rounded(np.array(model.getSolution().col_value)[:-1])

    def to_highs(self) -> highspy.Highs:
        """A model without an objective. Its last variable is an extra one."""
        integers = np.flatnonzero(self.is_integer)
        options: dict[str, Any] = {}
        if len(integers):
            options = {
                "presolve": "choose",
                "primal_feasibility_tolerance": 1e-7,
                "dual_feasibility_tolerance": 1e-7,
                "mip_abs_gap": 0.0,
                "mip_improving_solution_save": True,
                # Their fixed cost outweighs the search on a model that is solved many times.
                "mip_heuristic_run_feasibility_jump": False,
                "mip_allow_restart": False,
            }
        model, matrix = highs.new_model(**options), self.matrix
        # HiGHS does not solve a model without variables, so one fixed at zero is always there.
        lower, upper = np.r_[self.lower, 0.0], np.r_[self.upper, 0.0]
        statuses = (
            model.addVars(len(lower), lower, upper),
            model.addRows(
                matrix.shape[0], self.row_lower, self.row_upper,
                matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data,
            ),
            model.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8)),
        )  # fmt: skip
        if highspy.HighsStatus.kError in statuses:
            raise ValueError("HiGHS refused the model: look for huge coefficients or bounds")
        return model
