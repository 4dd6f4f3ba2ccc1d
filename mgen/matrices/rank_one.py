"""The column of matrix generation."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.tolerances import Tolerances
from mgen.matrices.rows import MatrixRows
from mgen.numerics.long_calls import interruptible_if_long


class RankOne(Column):
    """The matrix z zᵀ of a unit vector z, which is the column's `payload`.

    Its coefficients zᵀ A_r z are computed only if a master asks for them.
    """

    cost = 0.0

    def __init__(self, vector: Floats, rows: MatrixRows) -> None:
        self.payload = vector
        self.rows = rows

    @cached_property
    def coefficients(self) -> Floats:
        return self.rows.at(self.payload[:, None]).values

    def dot(self, rows: Floats) -> float:
        if self.rows.is_dense:
            return float(self.payload @ self.rows.weighted_sum(rows) @ self.payload)
        return float(self.rows.at(self.payload[:, None]).values @ rows)

    def magnitude(self, rows: Floats) -> float:
        return float(np.abs(self.rows.at(self.payload[:, None]).values) @ np.abs(rows))

    def key(self) -> int:
        return id(self)

    def plain(self) -> Column:
        return Column(0, self.coefficients, payload=self.payload).replace(block=self.block)

    @classmethod
    def compress(
        cls, columns: Sequence[Self], weights: Floats, n_rows: int
    ) -> tuple[Sequence[Self], Floats]:
        """At most D eigenvectors give the same matrix."""
        rows = columns[0].rows
        if len(columns) <= rows.dimension:
            return super().compress(columns, weights, n_rows)
        vectors, weights = spectral_form(factor_of(columns, weights))
        return [cls(vector, rows) for vector in vectors.T], weights

    def __repr__(self) -> str:
        return f"RankOne({np.array2string(self.payload, threshold=8, precision=4)})"


def factor_of(columns: Sequence[Column], weights: Floats) -> Floats:
    """L of shape (D, len(columns)) with L Lᵀ = Σ weight · z zᵀ, for z the columns' payloads."""
    return np.array([column.payload for column in columns]).T * np.sqrt(weights)


def spectral_form(factor: Floats) -> tuple[Floats, Floats]:
    """The eigenvectors (D, rank) and the positive eigenvalues, descending, of L Lᵀ."""
    decompose = partial(np.linalg.svd, factor, full_matrices=False)
    vectors, lengths, _ = interruptible_if_long(decompose, 20 * factor.size * min(factor.shape))
    rank = np.count_nonzero(lengths > Tolerances.rounding * lengths[0])
    return vectors[:, :rank], lengths[:rank] ** 2
