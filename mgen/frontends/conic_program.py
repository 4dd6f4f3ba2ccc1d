"""A cone program as arrays, and the check of each claim about it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.frontends.cones import Cones
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.scaling import is_ordinary, units_of

# An interior point is accurate to this share of a sum's terms. It never reaches zero, so a value
# counts there as at least a hundredth of its likely size: 1e-7 · 1e-2 is the usual tolerance.
ACCURACY = Tolerances.claim / 10
LEAST_SHARE = Tolerances.feasibility / ACCURACY
_ORDINARY_SIDES = 1e-5, 1e5


@dataclass(frozen=True)
class Objective:
    """½ xᵀ quadratic x + costs · x + offset."""

    quadratic: Nonzeros
    costs: Floats
    offset: float = 0.0

    def __call__(self, values: Floats) -> float:
        return float((0.5 * (self.quadratic @ values) + self.costs) @ values + self.offset)

    def curvatures(self, sizes: Floats) -> Floats:
        """The stored entries of `quadratic`, with the variables in units of `sizes`."""
        return self.quadratic.values * sizes[self.quadratic.rows] * sizes[self.quadratic.columns]

    def largest_terms(self, sizes: Floats) -> tuple[float, float]:
        """Of the linear and of the quadratic part, where the variables have these sizes."""
        linear, curved = self.costs * sizes, self.curvatures(sizes)
        return float(np.abs(linear).max(initial=0.0)), float(np.abs(curved).max(initial=0.0))

    def size_at(self, sizes: Floats) -> float:
        """The largest term of all."""
        return max(self.largest_terms(sizes))

    @classmethod
    def linear(cls, costs: Floats) -> Objective:
        """costs · x."""
        return cls(replace(Nonzeros.of_columns([], 0), shape=(len(costs), len(costs))), costs)


@dataclass(frozen=True)
class ConicRegion:
    """The points x for which sides − matrix @ x is in the cones."""

    matrix: Nonzeros
    sides: Floats
    cones: Cones

    def extended(
        self, n_variables: int, parts: list[Nonzeros], sides: Floats, n_equalities: int = 0
    ) -> ConicRegion:
        """With more variables, and more rows: Σ parts @ x ≤ sides, the first few with equality."""
        below = [replace(part, rows=part.rows + len(self.sides)) for part in parts]
        shape = len(self.sides) + len(sides), self.matrix.shape[1] + n_variables
        return ConicRegion(
            Nonzeros.joined([self.matrix, *below], shape),
            np.concatenate([self.sides, sides]),
            self.cones.extended(n_equalities, len(sides) - n_equalities),
        )

    def contains(self, values: Floats, sizes: Floats) -> bool:
        """Whether each row holds, to the accuracy of its own terms. `sizes` are the variables'."""
        terms = self.terms(np.abs(values) + LEAST_SHARE * sizes)
        return self.cones.contain(self.sides - self.matrix @ values, ACCURACY * terms)

    def terms(self, sizes: Floats) -> Floats:
        """The size of each row, where the variables have these sizes."""
        return self._magnitudes @ sizes + np.abs(self.sides)

    def prices(self, duals: Floats) -> tuple[Floats, Floats]:
        """matrixᵀ duals, and the size of its terms."""
        return duals @ self.matrix, np.abs(duals) @ self._magnitudes

    def dual_bound(
        self, objective: Objective, values: Floats, duals: Floats, cost_sizes: Floats
    ) -> float:
        """The bound that `duals` prove with the gradient at `values`, or −inf if they prove none.

        It is charged for what is left of gradient + matrixᵀ duals = 0. `cost_sizes` are the likely
        sizes of that sum's terms, for each variable.
        """
        curvature, (prices, terms) = objective.quadratic @ values, self.prices(duals)
        residual = np.abs(curvature + objective.costs + prices)
        terms += np.abs(objective.costs) + np.abs(curvature) + LEAST_SHARE * cost_sizes
        if (residual > ACCURACY * terms).any() or not self.cones.contain_duals(duals, ACCURACY):
            return -np.inf
        bound = objective.offset - 0.5 * curvature @ values - self.sides @ duals
        return float(bound - residual @ np.abs(values))

    def is_refuted_by(self, ray: Floats) -> bool:
        """Whether this is a Farkas ray: in the dual cones, matrixᵀ ray = 0 and sides · ray < 0."""
        tolerance = Tolerances.feasibility
        return bool(
            self.sides @ ray < -ACCURACY * (np.abs(self.sides) @ np.abs(ray))
            and not without_rounding(*self.prices(ray), tolerance).any()
            and self.cones.contain_duals(ray, tolerance)
        )

    def is_endless(self, ray: Floats, objective: Objective) -> bool:
        """Whether the objective falls without end along `ray`, from any point of the region."""
        tolerance, sizes, quadratic = Tolerances.feasibility, np.abs(ray), objective.quadratic
        return bool(
            objective.costs @ ray < -ACCURACY * (np.abs(objective.costs) @ sizes)
            and not without_rounding(quadratic @ ray, abs(quadratic) @ sizes, tolerance).any()
            and self.cones.contain(-(self.matrix @ ray), tolerance * (self._magnitudes @ sizes))
        )

    def likely_sizes(
        self, objective: Objective, outputs: sparse.csr_array | None = None
    ) -> Floats | None:
        """The variables' units, or None if all data are of ordinary size.

        They are those of an LP with one row for each cone. The objective, its gradient and any
        further `outputs` are rows too, since only they may tie a variable to the others.
        """
        matrix, cones, sides = self.matrix, self.cones, np.abs(self.sides)
        (n_rows, n_variables), entries = matrix.shape, self._magnitudes.values
        totals = [np.bincount(places, entries) for places in (matrix.rows, matrix.columns)]
        if outputs is not None:
            totals.append(np.bincount(outputs.indices, np.abs(outputs.data)))
        if (
            is_ordinary(np.concatenate(totals)).all()
            and sides.min(where=sides > 0, initial=1.0) >= _ORDINARY_SIDES[0]
            and sides.max(initial=0.0) <= _ORDINARY_SIDES[1]
        ):
            return None
        merged = replace(self._magnitudes, rows=cones.owners[matrix.rows]).to_sparse()
        ties = [sparse.csr_array(objective.costs[None]), *([] if outputs is None else [outputs])]
        stacked = sparse.csr_array(sparse.vstack([merged, objective.quadratic.to_sparse(), *ties]))
        upper = np.where(cones.is_linear, self.sides, np.bincount(cones.owners, sides, n_rows))
        row_lower, row_upper = np.full((2, stacked.shape[0]), [[-np.inf], [np.inf]])
        row_lower[:n_rows], row_upper[:n_rows] = np.where(cones.is_equality, upper, -np.inf), upper
        row_upper[n_rows:][:n_variables] = np.abs(objective.costs)
        free = np.full(n_variables, np.inf)
        linear = Polyhedron(stacked, row_lower, row_upper, -free, free, np.zeros(n_variables, bool))
        return units_of(linear, keep_ordinary=False).variables

    def telling_sizes(self, values: Floats) -> Floats:
        """For each variable, the least size at which it would outweigh the rest of a row."""
        rows, entries = self.matrix.rows, self._magnitudes.values
        is_shared = (np.bincount(rows)[rows] > 1) & (entries > 0)
        sizes = np.full(len(values), np.inf)
        shares = self.terms(values)[rows[is_shared]] / entries[is_shared]
        np.minimum.at(sizes, self.matrix.columns[is_shared], shares)
        return np.where(sizes < np.inf, sizes, 0.0)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The limits that linear rows with a single entry set on each variable."""
        matrix, cones = self.matrix, self.cones
        is_single = cones.is_linear[matrix.rows] & (np.bincount(matrix.rows)[matrix.rows] == 1)
        rows, columns, entries = (
            x[is_single] for x in (matrix.rows, matrix.columns, matrix.values)
        )
        limits, is_equality = self.sides[rows] / entries, cones.is_equality[rows]
        lower, upper = np.full((2, matrix.shape[1]), [[-np.inf], [np.inf]])
        np.maximum.at(lower, columns, np.where(is_equality | (entries < 0), limits, -np.inf))
        np.minimum.at(upper, columns, np.where(is_equality | (entries > 0), limits, np.inf))
        return lower, upper

    @cached_property
    def _magnitudes(self) -> Nonzeros:
        return abs(self.matrix)


def part_at(rows: Indices, columns: Indices, values: Floats | float) -> Nonzeros:
    """Some entries of a matrix, which gets its shape when the parts are joined."""
    return Nonzeros(rows, columns, np.full(len(rows), values), (0, 0))
