"""Triplets as rows over a Gram matrix: those of PSDBoost, with the identity for the points."""

import numpy as np
from scipy import sparse

from mgen import Floats, Indices, MatrixRows, RowValues

from ..psdboost.rows import Triplets

# The operator is sparse, so dense eigenproblems stop paying far sooner than they do for features.
_DENSE_LIMIT = 200


class GramRows(Triplets, MatrixRows):
    """A_r = u uᵀ − v vᵀ, with u = e_i − e_k and v = e_i − e_j for the triplet r = (i, j, k).

    A factor (n, rank) of the Gram matrix is itself the objects' embedding.
    """

    def __init__(self, triplets: Indices, n_objects: int) -> None:
        super().__init__(triplets)
        self.n_rows, self.dimension = len(triplets), n_objects

    @property
    def is_dense(self) -> bool:
        return self.dimension <= _DENSE_LIMIT

    def at(self, factor: Floats) -> GramValues:
        return GramValues(self, np.ascontiguousarray(factor))

    def operator(self, weights: Floats) -> sparse.csr_array:
        return self.laplacian(weights, -1.0)

    def build_sum(self, weights: Floats) -> Floats:
        return self.operator(weights).toarray()

    def subset(self, rows: Indices) -> GramRows:
        return GramRows(self.triplets.take(rows, axis=0), self.dimension)

    def laplacian(self, weights: Floats, sign: float) -> sparse.csr_array:
        """Σ w_r (u uᵀ + sign · v vᵀ): the Laplacian of the graph of the triplets' pairs."""
        anchors, near, far = self.triplets[weights != 0].T.astype(np.int32)
        weights = weights[weights != 0]
        pairs = np.r_[anchors, anchors], np.r_[near, far]
        links = sparse.csr_array((np.r_[sign * weights, weights], pairs), (self.dimension,) * 2)
        links = links + links.T
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


class GramValues(RowValues):
    """The triplets under an embedding of shape (n, rank)."""

    def __init__(self, rows: GramRows, embedding: Floats) -> None:
        self._rows, self._embedding = rows, embedding
        self.values, self._sizes = rows.distances(embedding)

    def multiply(self, weights: Floats) -> Floats:
        return self._rows.scatter(self._embedding, weights, -1.0)

    def sensitivities(self) -> Floats:
        return 4 * self._sizes

    def curvature(self, weights: Floats, diagonal: bool) -> tuple[Floats, Floats]:
        left = self._rows.laplacian(weights * self._sizes, 1.0)
        right = self._rows.outer_sum(self._embedding, weights, 1.0)
        return left.diagonal() if diagonal else left.toarray(), right / (right.trace() or 1.0)
