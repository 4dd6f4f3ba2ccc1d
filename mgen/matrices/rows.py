"""Rows that are linear in a symmetric matrix."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats, Indices

# Up to this dimension a D × D matrix and its eigenvalues cost less than iterating around them.
DENSE_LIMIT = 1024
_UPDATES_BETWEEN_REBUILDS = 20


class RowValues(ABC):
    """The rows at one matrix M = L Lᵀ, with L of shape (D, rank).

    Attributes
    ----------
    values : array of shape (m,)
        ⟨A_r, M⟩.
    """

    values: Floats

    @abstractmethod
    def multiply(self, weights: Floats) -> Floats:
        """(Σ w_r A_r) L, of shape (D, rank)."""

    @abstractmethod
    def sensitivities(self) -> Floats:
        """About ‖A_r L‖², of shape (m,). It only sets step lengths."""

    @abstractmethod
    def curvature(self, weights: Floats, diagonal: bool) -> tuple[Floats, Floats]:
        """(left, right) with Σ w_r vec(A_r L) vec(A_r L)ᵀ about left ⊗ right, to precondition.

        `left` has shape (D, D), or (D,) when only its diagonal is asked for. `right` has shape
        (rank, rank) and trace one.
        """


class MatrixRows(ABC):
    """Symmetric D × D matrices A_1 … A_m, known only through the operations below."""

    n_rows: int
    dimension: int
    _cached: tuple[Floats, Floats, int] | None = None  # weights, their sum, updates since a rebuild

    @abstractmethod
    def at(self, factor: Floats) -> RowValues:
        """The rows at L Lᵀ, for L = `factor` of shape (D, rank)."""

    @abstractmethod
    def build_sum(self, weights: Floats) -> Floats:
        """Σ w_r A_r, of shape (D, D)."""

    @abstractmethod
    def subset(self, rows: Indices) -> MatrixRows:
        """These rows alone, at a cost that does not depend on the others."""

    @property
    def is_dense(self) -> bool:
        """Whether D × D matrices are cheap enough to use freely."""
        return self.dimension <= DENSE_LIMIT

    def operator(self, weights: Floats) -> Any:
        """Σ w_r A_r as a SciPy `LinearOperator`. Override it to give a sparse CSR array."""
        from scipy.sparse.linalg import LinearOperator

        size, in_use = self.dimension, weights.nonzero()[0]
        rows, weights = self.subset(in_use), weights[in_use]

        def multiply(vectors: Floats) -> Floats:
            return rows.at(np.ascontiguousarray(vectors).reshape(size, -1)).multiply(weights)

        return LinearOperator((size, size), multiply, matmat=multiply, dtype=float)

    def weighted_sum(self, weights: Floats) -> Floats:
        """As `build_sum`, but updated from the last call, whose weights mostly stay the same."""
        if self._cached is not None:
            old_weights, matrix, updates = self._cached
            changed = (weights != old_weights).nonzero()[0]
            if not len(changed):
                return matrix
            if updates < _UPDATES_BETWEEN_REBUILDS and 8 * len(changed) < self.n_rows:
                change = self.subset(changed).build_sum(weights[changed] - old_weights[changed])
                updated = matrix + change
                # An update that cancels most of the sum would leave mostly its rounding.
                if np.abs(updated).max() > 1e-2 * np.abs(change).max():
                    self._cached = weights.copy(), updated, updates + 1
                    return updated
        self._cached = weights.copy(), self.build_sum(weights), 0
        return self._cached[1]
