"""The feasible set of an LP or MIP, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances, without_rounding

_LIMITS = ("row_lower", "row_upper", "lower", "upper")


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

    @cached_property
    def magnitudes(self) -> sparse.csr_array:
        """|matrix|."""
        return abs(self.matrix)

    @cached_property
    def nonzeros(self) -> Nonzeros:
        """The matrix, in the form whose products have the least overhead."""
        return Nonzeros.of_sparse(self.matrix)

    @staticmethod
    def of_nonzeros(nonzeros: Nonzeros, *limits: Any) -> Polyhedron:
        """As the constructor, but `matrix` is built only if someone asks for it."""
        region = object.__new__(_LazyPolyhedron)
        vars(region).update(zip((*_LIMITS, "is_integer"), limits, strict=True), nonzeros=nonzeros)
        return region

    def replace(self, **limits: Any) -> Polyhedron:
        """A copy with other sides, bounds or integrality, which shares the matrix."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), nonzeros=self.nonzeros, **limits)
        return twin

    @property
    def limits(self) -> tuple[Floats, Floats]:
        """The lower and the upper limits of the rows and then of the variables."""
        lower, upper = (self.row_lower, self.lower), (self.row_upper, self.upper)
        return np.concatenate(lower), np.concatenate(upper)

    def relaxed(self) -> Polyhedron:
        """The LP relaxation."""
        return self.replace(is_integer=np.zeros_like(self.is_integer))

    def cone(self) -> Polyhedron:
        """The directions in which the LP relaxation has no end."""
        limits = {name: getattr(self, name) for name in _LIMITS}
        zeroed = {name: np.where(np.isinf(ends), ends, 0.0) for name, ends in limits.items()}
        return self.relaxed().replace(**zeroed)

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

    def with_rows(self, matrix: Any, lower: ArrayLike, upper: ArrayLike) -> Polyhedron:
        """The points that also satisfy lower ≤ matrix @ x ≤ upper."""
        return Polyhedron(
            sparse.vstack([self.matrix, sparse.csr_array(matrix)], format="csr"),
            np.append(self.row_lower, lower),
            np.append(self.row_upper, upper),
            self.lower,
            self.upper,
            self.is_integer,
        )

    def normalized(self) -> Polyhedron:
        """The same set, with ±inf for limits of 1e20, and integer bounds on integer variables."""
        limits = {name: Tolerances.with_infinities(getattr(self, name)) for name in _LIMITS}
        inward = integer_bounds(limits["lower"], limits["upper"])
        for name, ends in zip(("lower", "upper"), inward, strict=True):
            limits[name] = np.where(self.is_integer, ends, limits[name])
        return self.replace(**limits)

    @property
    def has_empty_interval(self) -> bool:
        """Whether no number lies within some row's sides, or some variable's bounds."""
        return bool(is_empty(*self.limits).any())


class _LazyPolyhedron(Polyhedron):
    @cached_property
    def matrix(self) -> sparse.csr_array:
        return self.nonzeros.to_sparse()


def is_empty(lower: Floats, upper: Floats) -> NDArray[np.bool_]:
    """Which intervals hold no number."""
    return ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)


def integer_bounds(lower: Any, upper: Any) -> tuple[Floats, Floats]:
    """The least and the greatest integer in each interval. 30 · 0.1 counts as 3."""
    margin = Tolerances.feasibility
    return np.ceil(lower - margin) + 0.0, np.floor(upper + margin) + 0.0
