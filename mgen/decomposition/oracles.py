"""The oracles of a model's blocks: a knapsack where the block is one, and HiGHS otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced
from mgen.contracts.points import Point, Ray
from mgen.contracts.tolerances import without_rounding
from mgen.lp import claims
from mgen.lp.polyhedron import AffineMap, Polyhedron
from mgen.lp.refinement import steepest_ray
from mgen.oracles.knapsack import KnapsackOracle
from mgen.oracles.mip import MipOracle

_LARGEST_DENSE = 100_000  # entries of a linking matrix
_LARGEST_TABLE = 20_000_000
_REMEMBERED = 256

Memory = dict[tuple[Any, ...], list[Floats]]  # the solutions of recent pricing problems


def block_oracle(
    region: Polyhedron,
    costs: Floats,
    linking: sparse.csr_array,
    is_branched: Flags,
    n_columns: int,
    memory: Memory,
) -> KnapsackBlock | MipBlock:
    """The oracle of the points x of `region`, which cost costs · x and enter as linking @ x.

    Each column's payload is its x.
    """
    sides = region.row_lower, region.row_upper
    if len(sides[0]) == 1 and region.is_integer.all() and np.isinf(sides).sum() == 1:
        sign = 1.0 if sides[1][0] < np.inf else -1.0
        weights, side = sign * region.matrix.toarray()[0], sign * sides[int(sign > 0)][0]
        lightest = np.where(weights > 0, region.lower, region.upper)
        if np.isfinite(lightest).all() and not (weights % 1).any():
            # A side such as 30 · 0.1 stands for the integer that it misses by rounding.
            room = (
                np.floor(side + (side % 1 > 0) * claims.ACCURATE * abs(side)) - weights @ lightest
            )
            is_exact = np.abs(weights) @ (1 + np.abs(lightest)) < claims.EXACT_INTEGERS
            if is_exact and 0 <= room * len(weights) <= _LARGEST_TABLE:
                return KnapsackBlock(region, weights, room, lightest, costs, linking, n_columns)
    return MipBlock(region, costs, linking, is_branched, memory)


class KnapsackBlock(KnapsackOracle):
    """A block of one inequality. Each variable is counted from its lightest value."""

    def __init__(
        self,
        region: Polyhedron,
        weights: Floats,
        room: float,
        lightest: Floats,
        costs: Floats,
        linking: sparse.csr_array,
        n_columns: int,
    ) -> None:
        self._region, self._lightest, self._signs = region, lightest, np.sign(weights)
        super().__init__(
            np.abs(weights),
            room,
            bounds=region.upper - region.lower,
            cost=float(costs @ lightest),
            item_costs=costs * self._signs,
            n_columns=n_columns,
        )
        self._base, self._base_terms = linking @ lightest, abs(linking) @ np.abs(lightest)
        self._is_exact = not (linking.data % 1).any()
        entries = linking.tocoo()
        entries.data = entries.data * self._signs[entries.col]
        is_small = np.prod(linking.shape) <= _LARGEST_DENSE
        self._steps: Any = entries.toarray() if is_small else entries.tocsr()
        is_rising = ~np.isin(entries.row, entries.row[entries.data < 0])
        self._rising = entries.row[is_rising], entries.col[is_rising], entries.data[is_rising]

    def n_variables(self, duals: Duals) -> int:
        return len(self._signs)

    def useful_limits(self, limits: Floats) -> Floats:
        rows, items, steps = self._rising
        most = np.full(len(self._signs), np.inf)
        np.minimum.at(most, items, np.floor((limits - self._base)[rows] / steps + 1e-9))
        return most.clip(min=0)

    def worth(self, duals: Duals) -> tuple[Floats, float]:
        values = duals.rows @ self._steps - duals.cost_weight * self.item_costs
        return values, duals.cost_weight * self.cost - duals.block_dual - duals.rows @ self._base

    def column(self, values: Floats) -> Column:
        """The column of one point of the block."""
        return self.columns((values - self._lightest)[None] * self._signs + 0.0)[0]

    def revalidate(self, column: Column) -> Column | None:
        values = column.payload
        is_alike = isinstance(values, np.ndarray) and values.shape == self._signs.shape
        if column.is_ray or not is_alike or claims.solution_fault(self._region, values):
            return None
        return self.column(values)

    def columns(self, counts: Floats) -> list[Column]:
        costs = (self.cost + counts @ self.item_costs).tolist()
        coefficients = counts @ self._steps.T + self._base
        if not self._is_exact:
            terms = counts @ abs(self._steps).T + self._base_terms
            coefficients = without_rounding(coefficients, terms)
        points = self._lightest + counts * self._signs
        return [
            Point(cost, entries, packing, payload=point)
            for cost, entries, packing, point in zip(
                costs, coefficients, counts, points, strict=True
            )
        ]


class MipBlock(MipOracle):
    """Any block, on a kept HiGHS model. Where it is unbounded, the column is a ray.

    Blocks that differ only in the master's rows, and nodes that differ in another block, often
    pose the same problem. `memory`, which all blocks share, answers it the second time.
    """

    def __init__(
        self,
        region: Polyhedron,
        costs: Floats,
        linking: sparse.csr_array,
        is_branched: Flags,
        memory: Memory,
    ) -> None:
        cost = AffineMap(sparse.csr_array(costs[None]), np.zeros(1))
        super().__init__(region, cost, AffineMap(linking, np.zeros(linking.shape[0])))
        self._is_branched, self._memory = is_branched, memory
        matrix = region.matrix
        ends = region.row_lower, region.row_upper, region.lower, region.upper
        parts = [matrix.indptr, matrix.indices, matrix.data, *ends, region.is_integer]
        self._fingerprint = tuple(part.tobytes() for part in (*parts, is_branched))
        selection = sparse.eye_array(len(costs), format="csr")[is_branched.nonzero()[0]]
        self.branched = AffineMap(selection, np.zeros(selection.shape[0]))

    def n_variables(self, duals: Duals) -> int:
        return len(self.branched.constants)

    def price_within(self, duals: Duals, lower: Floats, upper: Floats) -> Priced[Column]:
        objective = self._objective(duals)[0] + 0.0
        key = self._fingerprint, objective.tobytes(), lower.tobytes(), upper.tobytes()
        if (points := self._memory.get(key)) is not None:
            return Priced(map(self.column, points), exact=True)
        answer = super().price_within(duals, lower, upper)
        if answer.exact:
            if len(self._memory) >= _REMEMBERED:
                self._memory.clear()
            self._memory[key] = [column.payload for column in answer.columns]
        return answer

    def column(self, values: Floats) -> Column:
        cost, coefficients = self.cost(values)[0], self.coefficients(values)
        return Point(cost, coefficients, values[self._is_branched], payload=values)

    def revalidate(self, column: Column) -> Column | None:
        ray = self.values_in(column.payload)
        if not column.is_ray or ray is None or ray.shape != self._costs.shape:
            return None if column.is_ray else super().revalidate(column)
        return None if claims.solution_fault(self.region.cone(), ray) else self._ray(ray)

    def _ray(self, direction: Floats) -> Ray:
        return Ray(self.cost(direction)[0], self.coefficients(direction), payload=direction)

    def _price_unbounded(
        self, objective: Floats, cell: Polyhedron, improving: Callable[[list[Floats]], list[Floats]]
    ) -> Priced[Column]:
        if (direction := steepest_ray(self.region, objective)) is not None:
            return Priced([self._ray(direction)])
        try:
            return super()._price_unbounded(objective, cell, improving)
        except OracleError:  # with no ray, only HiGHS's rounding made it unbounded
            return Priced([])
