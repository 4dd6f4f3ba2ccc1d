"""Sparse matrices and operators as the rows of matrix generation."""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import mgen
from mgen import Floats, Indices, Tolerances

_N_PROBES = 16
_QUICKER_DENSE = 150  # up to this dimension, a dense product costs less than making a CSR array


class SparseRows(mgen.MatrixRows):
    """Symmetric matrices, stored over the union of their patterns.

    Parameters
    ----------
    table : CSR array of shape (m, len(places))
        Each matrix's entries.
    places : array
        The entries' ascending positions, row · dimension + column, in both triangles.
    operators : mapping from row number to LinearOperator
        The matrices known only by their products, whose rows of `table` are empty.
    """

    def __init__(
        self, table: Any, places: Indices, dimension: int, operators: Mapping[int, Any]
    ) -> None:
        self.table, self.places, self.operators = table, places, operators
        self.n_rows, self.dimension = table.shape[0], dimension
        self.first, self.second = np.divmod(places, dimension)
        self.is_crowded = 8 * len(places) > dimension**2  # then dense products are faster
        self.is_full = len(places) == dimension**2
        self._starts = np.searchsorted(self.first, np.arange(dimension + 1))
        self._transposed = table.T
        self._last_sizes: tuple[Floats, Floats] | None = None

    @property
    def is_dense(self) -> bool:
        return False  # `at` is cheaper than a dense sum at every size

    def at(self, factor: Floats) -> SparseValues:
        return SparseValues(self, factor)

    def sparse_sum(self, weights: Floats) -> Any:
        """Σ w_r A_r without the operators, as a CSR array."""
        content = self._transposed @ weights, self.second, self._starts
        return sparse.csr_array(content, shape=(self.dimension, self.dimension))

    def dense_sum(self, weights: Floats) -> Floats:
        """The same, of shape (D, D)."""
        total = entries = self._transposed @ weights
        if not self.is_full:
            total = np.zeros(self.dimension**2)
            total[self.places] = entries
        return total.reshape(self.dimension, -1)

    def build_sum(self, weights: Floats) -> Floats:
        total = self.dense_sum(weights)
        for row, operator in self.operators.items():
            total += weights[row] * (operator @ np.eye(self.dimension))
        return total

    def weighted_sum(self, weights: Floats) -> Floats:
        return self.build_sum(weights)

    def operator(self, weights: Floats) -> Any:
        return super().operator(weights) if self.operators else self.sparse_sum(weights)

    def subset(self, rows: Indices) -> SparseRows:
        numbered = enumerate(rows.tolist())
        operators = {new: self.operators[old] for new, old in numbered if old in self.operators}
        return SparseRows(self.table[rows], self.places, self.dimension, operators)

    def congruent(self, scales: Floats) -> SparseRows:
        """The matrices D A_r D, for D = diag(`scales`)."""
        products = scales[self.first] * scales[self.second]
        table = self._with_entries(self.table.data * products[self.table.indices])
        stretch = aslinearoperator(sparse.diags_array(scales))
        operators = {row: stretch @ each @ stretch for row, each in self.operators.items()}
        return SparseRows(table, self.places, self.dimension, operators)

    @cached_property
    def magnitudes(self) -> Any:
        """`table` without its signs."""
        return self._with_entries(np.abs(self.table.data))

    @cached_property
    def squares(self) -> Any:
        """`table`, with each entry squared."""
        return self._with_entries(np.square(self.table.data))

    def _with_entries(self, entries: Floats) -> Any:
        table = copy.copy(self.table)
        table.data = entries
        return table

    @cached_property
    def norms(self) -> Floats:
        """The Frobenius norms, of shape (m,). An operator's is estimated from random products."""
        norms = np.sqrt(self.squares @ np.ones(len(self.places)))
        for row, operator in self.operators.items():
            norms[row] = np.linalg.norm(operator @ self._probes) / math.sqrt(_N_PROBES)
        return norms

    def sizes(self, diagonal: Floats) -> Floats:
        """The sizes (m,) of the terms T_jk = |A_jk| √(X_jj X_kk), for this diagonal of X.

        A size is Σ T_jk. In a dense matrix most terms cancel, so it is at most √D ‖T‖.
        An operator's is an estimate of ‖T‖.
        """
        if self._last_sizes is not None:  # a fixed diagonal is asked about again and again
            last, sizes = self._last_sizes
            if (np.abs(diagonal - last) <= Tolerances.feasibility * last).all():
                return sizes
        lengths = np.sqrt(diagonal)
        products = lengths[self.first] * lengths[self.second]
        sizes = self.magnitudes @ products
        if self.is_crowded:
            sizes = np.minimum(sizes, np.sqrt(self.dimension * (self.squares @ products**2)))
        for row, operator in self.operators.items():
            probed = lengths[:, None] * (operator @ (lengths[:, None] * self._probes))
            sizes[row] = np.linalg.norm(probed) / math.sqrt(_N_PROBES)
        self._last_sizes = diagonal.copy(), sizes
        return sizes

    @cached_property
    def _probes(self) -> Floats:
        return np.random.default_rng(0).normal(size=(self.dimension, _N_PROBES))

    def terms_by_axis(self, weights: Floats, scales: Floats) -> Floats:
        """The row sums (D,) of Σ |w_r| |S A_r S|, for S = diag(`scales`), without the operators."""
        table = self.magnitudes
        terms = np.repeat(np.abs(weights), np.diff(table.indptr)) * table.data
        terms = np.bincount(table.indices, terms, len(self.places)) * scales[self.second]
        return scales * np.bincount(self.first, terms, self.dimension)


class SparseValues(mgen.RowValues):
    """`SparseRows` at L Lᵀ."""

    def __init__(self, rows: SparseRows, factor: Floats) -> None:
        self._rows, self._factor = rows, np.ascontiguousarray(factor)
        if rows.is_crowded:
            entries = (self._factor @ self._factor.T).ravel()
            entries = entries if rows.is_full else entries.take(rows.places)
        else:
            entries = _entries(self._factor, rows.first, rows.second)
        self.values = rows.table @ entries
        operators = rows.operators if factor.size else {}  # SciPy's fail on the factor of X = 0
        self._products = {row: operator @ factor for row, operator in operators.items()}
        for row, product in self._products.items():
            self.values[row] = np.vdot(factor, product)

    @cached_property
    def sizes(self) -> Floats:
        """The sizes (m,) of the values' terms, as `SparseRows.sizes` has them."""
        return self._rows.sizes(np.einsum("ij,ij->i", self._factor, self._factor))

    def multiply(self, weights: Floats) -> Floats:
        rows = self._rows
        is_dense = rows.is_crowded or rows.dimension <= _QUICKER_DENSE
        total = (rows.dense_sum if is_dense else rows.sparse_sum)(weights) @ self._factor
        for row, product in self._products.items():
            total += weights[row] * product
        return total

    def sensitivities(self) -> Floats:
        lengths = np.square(self._factor).sum(axis=1)
        squares = self._rows.squares @ lengths[self._rows.second]
        for row, product in self._products.items():
            squares[row] = np.vdot(product, product)
        return squares

    def curvature(self, weights: Floats, diagonal: bool) -> tuple[Floats, Floats]:
        size, rank = self._factor.shape
        left = np.full(size, weights @ self.sensitivities() / size)  # the isotropic estimate
        return left if diagonal else np.diag(left), np.eye(rank) / rank


@mgen.compiled(fastmath=True)
def _entries(factor: Floats, first: Indices, second: Indices) -> Floats:
    """The entries (first, second) of L Lᵀ."""
    entries = np.empty(len(first))
    for place in range(len(first)):
        left, right, total = factor[first[place]], factor[second[place]], 0.0
        for axis in range(len(left)):
            total += left[axis] * right[axis]
        entries[place] = total
    return entries
