"""The triplets as rows of a matrix problem, without a matrix or a difference vector for each."""

from functools import cached_property

import numpy as np

from mgen import Floats, Indices, MatrixRows, RowValues, compiled


class Triplets:
    """Sums over the triplets (m, 3), for any placing `points` (n, k) of their n points.

    For the triplet (i, j, k), u is point i less point k, and v is point i less point j.
    """

    def __init__(self, triplets: Indices) -> None:
        # Unsigned, so that the compiled loops need not allow for negative indices.
        self.triplets = np.ascontiguousarray(triplets, dtype=np.uint32)

    def distances(self, points: Floats) -> tuple[Floats, Floats]:
        """‖u‖² − ‖v‖² and ‖u‖² + ‖v‖², each of shape (m,)."""
        return _squared_distances(points, self.triplets)

    def scatter(self, points: Floats, weights: Floats, sign: float) -> Floats:
        """G of shape (n, k), such that Xᵀ G = Σ w_r (p uᵀ + sign · q vᵀ) for any X of n rows.

        Here p and q are the triplet's differences in X, as u and v are in `points`.
        """
        return _scatter(points, self.triplets, weights, sign)

    def outer_sum(self, points: Floats, weights: Floats, sign: float) -> Floats:
        """Σ w_r (u uᵀ + sign · v vᵀ), of shape (k, k)."""
        product = points.T @ self.scatter(points, weights, sign)
        return 0.5 * (product + product.T)


class TripletRows(Triplets, MatrixRows):
    """A_r = u uᵀ − v vᵀ, with u = x_i − x_k and v = x_i − x_j for the triplet r = (i, j, k).

    Triplets share points, so every operation projects the n points once and then reads rows.

    Parameters
    ----------
    points : array of shape (n, D)
    triplets : integer array of shape (m, 3)
    """

    def __init__(self, points: Floats, triplets: Indices) -> None:
        super().__init__(triplets)
        self.points = np.ascontiguousarray(points, dtype=float)
        self.n_rows, self.dimension = len(triplets), points.shape[1]

    @cached_property
    def sizes(self) -> Floats:
        """‖u‖² + ‖v‖², of shape (m,)."""
        return self.distances(self.points)[1]

    def at(self, factor: Floats) -> TripletValues:
        return TripletValues(self, self.points @ factor)

    def build_sum(self, weights: Floats) -> Floats:
        return self.outer_sum(self.points, weights, -1.0)

    def spread(self, weights: Floats) -> Floats:
        """Σ w_r (u uᵀ + v vᵀ), of shape (D, D)."""
        return self.outer_sum(self.points, weights, 1.0)

    def spread_diagonal(self, weights: Floats) -> Floats:
        """The diagonal of `spread`, of shape (D,)."""
        return np.einsum("ij,ij->j", self.points, self.scatter(self.points, weights, 1.0))

    def subset(self, rows: Indices) -> TripletRows:
        used, triplets = _renumber(self.triplets.take(rows, axis=0), len(self.points))
        return TripletRows(self.points.take(used, axis=0), triplets)


class TripletValues(RowValues):
    """The triplets under the metric L Lᵀ, from the projected points X L of shape (n, rank)."""

    def __init__(self, rows: TripletRows, projected: Floats) -> None:
        self._rows, self._projected = rows, projected
        self.values, self._sizes = rows.distances(projected)

    def multiply(self, weights: Floats) -> Floats:
        rows = self._rows
        return rows.points.T @ rows.scatter(self._projected, weights, -1.0)

    def sensitivities(self) -> Floats:
        return self._sizes * self._rows.sizes

    def curvature(self, weights: Floats, diagonal: bool) -> tuple[Floats, Floats]:
        rows = self._rows
        left = (rows.spread_diagonal if diagonal else rows.spread)(weights * self._sizes)
        right = rows.outer_sum(self._projected, weights * rows.sizes, 1.0)
        return left, right / (right.trace() or 1.0)


@compiled(fastmath=True)
def _squared_distances(points: Floats, triplets: Indices) -> tuple[Floats, Floats]:
    differences, sums = np.empty(len(triplets)), np.empty(len(triplets))
    for row in range(len(triplets)):
        anchor, near, far = triplets[row, 0], triplets[row, 1], triplets[row, 2]
        to_near = to_far = 0.0
        for axis in range(points.shape[1]):
            to_near += (points[anchor, axis] - points[near, axis]) ** 2
            to_far += (points[anchor, axis] - points[far, axis]) ** 2
        differences[row], sums[row] = to_far - to_near, to_far + to_near
    return differences, sums


@compiled(fastmath=True)
def _scatter(points: Floats, triplets: Indices, weights: Floats, sign: float) -> Floats:
    sums = np.zeros(points.shape)
    for row in range(len(triplets)):
        if weights[row] != 0.0:
            anchor, near, far = triplets[row, 0], triplets[row, 1], triplets[row, 2]
            near_weight, far_weight = sign * weights[row], weights[row]
            for axis in range(points.shape[1]):
                near_pull = near_weight * (points[anchor, axis] - points[near, axis])
                far_pull = far_weight * (points[anchor, axis] - points[far, axis])
                sums[anchor, axis] += near_pull + far_pull
                sums[near, axis] -= near_pull
                sums[far, axis] -= far_pull
    return sums


@compiled()
def _renumber(triplets: Indices, n_points: int) -> tuple[Indices, Indices]:
    """The points that the triplets use, and the triplets as positions in that list."""
    positions = np.zeros(n_points, dtype=np.uint32)  # one more than the position; 0 for unseen
    used = np.empty(min(triplets.size, n_points), dtype=np.int64)
    renumbered = np.empty(triplets.shape, dtype=np.uint32)
    count = 0
    for row in range(len(triplets)):
        for role in range(3):
            point = triplets[row, role]
            if positions[point] == 0:
                used[count] = point
                count += 1
                positions[point] = count
            renumbered[row, role] = positions[point] - 1
    return used[:count], renumbered
