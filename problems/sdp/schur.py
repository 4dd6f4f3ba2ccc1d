"""The constraints of an SDP as an interior-point method uses them: on whole matrices."""

from typing import Any

import numpy as np
from scipy import sparse

import mgen
from mgen import Floats, Indices

from .rows import SparseRows


def work_of_a_step(rows: SparseRows) -> float:
    """About how many multiplications an interior-point step takes."""
    counts = np.diff(rows.table.indptr)[1:].astype(float)
    counts[[row - 1 for row in rows.operators if row]] = rows.dimension**2
    forming = np.minimum(*_forming_work(counts, rows.dimension)).sum()
    return float(forming + len(counts) ** 3 / 6 + 12 * rows.dimension**3)


def _forming_work(counts: Floats, size: int) -> tuple[Floats, float]:
    """For a row of M, by entries and by products. A multiplication outside BLAS counts as 30."""
    by_entries = np.where(counts <= size, 15.0 * counts * counts[counts <= size].sum(), np.inf)
    return by_entries, 2.0 * size**3 + 20 * counts.sum() + 3e5


class SchurComplement:
    """Forms M_ij = ⟨A_i, X A_j Z⁻¹⟩: entry by entry for sparse A_j, else by matrix products.

    Its A_i are the constraints numbered in `used` (k,), times `scales` (k,).
    """

    def __init__(self, rows: SparseRows, used: Indices, scales: Floats) -> None:
        size = self._size = rows.dimension
        content = rows.table.data, rows.places[rows.table.indices], rows.table.indptr
        table = sparse.csr_array(content, shape=(rows.n_rows, size**2))
        for row in rows.operators.keys() - {0}:
            entries = (rows.operators[row] @ np.eye(size)).ravel()
            places = np.full(size**2, row), np.arange(size**2)
            table = table + sparse.csr_array((entries, places), shape=table.shape)
        self._table = table = table[used + 1]
        counts = np.diff(table.indptr)
        owners = np.repeat(np.arange(len(used)), counts)
        table.data *= scales[owners]
        self._transposed = table.T

        is_dense = np.greater(*_forming_work(counts, size))
        self._dense_rows = np.flatnonzero(is_dense).tolist()
        first, second = np.divmod(table.indices.astype(np.int64), size)
        values = np.where(first == second, 0.5, 1.0) * table.data
        kept = ~is_dense[owners] & (first <= second)
        self._entries = owners[kept], first[kept], second[kept], values[kept]

    def values(self, matrix: Any) -> Floats:
        """⟨A_i, matrix⟩, of shape (k,)."""
        return self._table @ matrix.ravel()

    def weighted_sum(self, weights: Floats) -> Floats:
        """Σ w_i A_i, of shape (n, n)."""
        return (self._transposed @ weights).reshape(self._size, -1)

    def at(self, matrix: Floats, inverse: Floats) -> Floats:
        """M (k, k) for X and Z⁻¹. Only its upper triangle is whole."""
        table, size = self._table, len(matrix)
        system = _sparse_part(matrix, inverse, *self._entries, table.shape[0])
        for row in self._dense_rows:
            dense, own = np.zeros(size**2), slice(*table.indptr[row : row + 2])
            dense[table.indices[own]] = table.data[own]
            system[row] = system[:, row] = self.values(matrix @ dense.reshape(size, -1) @ inverse)
        return system


@mgen.compiled(fastmath=True)
def _sparse_part(
    matrix: Floats,
    inverse: Floats,
    owners: Indices,
    first: Indices,
    second: Indices,
    values: Floats,
    count: int,
) -> Floats:
    """M, where A_i is the sum of value · (e_first e_secondᵀ + its transpose) over its entries."""
    system = np.zeros((count, count))
    start = 0  # of this owner's entries
    for entry in range(len(owners)):
        if owners[entry] != owners[start]:
            start = entry
        matrix_first, matrix_second = matrix[first[entry]], matrix[second[entry]]
        inverse_first, inverse_second = inverse[first[entry]], inverse[second[entry]]
        line, value = system[owners[entry]], values[entry]
        for other in range(start, len(owners)):
            row, column = np.uint64(first[other]), np.uint64(second[other])
            line[np.uint64(owners[other])] += (value * values[other]) * (
                matrix_first[row] * inverse_second[column]
                + matrix_first[column] * inverse_second[row]
                + matrix_second[row] * inverse_first[column]
                + matrix_second[column] * inverse_first[row]
            )
    return system
