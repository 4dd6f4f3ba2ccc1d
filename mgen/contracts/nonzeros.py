"""A sparse matrix that costs nothing to build, to extend or to transpose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices

Entries = tuple[Indices, Floats]  # one column's rows and values
_NO_ROWS = np.zeros(0, dtype=int)


@dataclass(slots=True)
class Nonzeros:
    """A matrix as three arrays of one length, in any order.

    SciPy's matrices spend longer on checking their arguments than a small LP takes to solve.
    """

    rows: Indices
    columns: Indices
    values: Floats
    shape: tuple[int, int]

    __array_ufunc__ = None  # so that NumPy leaves `vector @ nonzeros` to this class

    @classmethod
    def of_columns(cls, entries: Sequence[Entries], n_rows: int) -> Nonzeros:
        """These columns side by side."""
        rows, values = zip(*entries, strict=True) if entries else ([_NO_ROWS], [_NO_ROWS * 0.0])
        columns = np.arange(len(rows)).repeat(list(map(len, rows)))
        return cls(np.concatenate(rows), columns, np.concatenate(values), (n_rows, len(entries)))

    @classmethod
    def of_dense(cls, matrix: Floats) -> Nonzeros:
        """Its nonzero entries, row by row."""
        places = (matrix != 0).ravel().nonzero()[0]
        rows, columns = np.divmod(places, max(matrix.shape[1], 1))
        return cls(rows, columns, matrix.ravel()[places], matrix.shape)

    @classmethod
    def of_sparse(cls, matrix: sparse.csr_array) -> Nonzeros:
        """The entries that it stores."""
        rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        return cls(rows, matrix.indices, matrix.data, matrix.shape)

    @classmethod
    def joined(cls, parts: Sequence[Nonzeros], shape: tuple[int, int]) -> Nonzeros:
        """The entries of all the parts, in their order."""
        rows = np.concatenate([part.rows for part in parts])
        columns = np.concatenate([part.columns for part in parts])
        return cls(rows, columns, np.concatenate([part.values for part in parts]), shape)

    def with_columns(self, is_kept: np.ndarray) -> Nonzeros:
        """Only these columns, numbered anew."""
        kept, numbers = is_kept[self.columns], is_kept.cumsum() - 1
        shape = self.shape[0], int(is_kept.sum())
        return Nonzeros(self.rows[kept], numbers[self.columns[kept]], self.values[kept], shape)

    def with_rows(self, is_kept: np.ndarray) -> Nonzeros:
        """Only these rows, numbered anew."""
        return self.transposed().with_columns(is_kept).transposed()

    def by_columns(self) -> Nonzeros:
        """With its entries in the order of their columns."""
        order = self.columns.argsort(kind="stable")
        return Nonzeros(self.rows[order], self.columns[order], self.values[order], self.shape)

    def transposed(self) -> Nonzeros:
        """A view with rows and columns swapped."""
        return Nonzeros(self.columns, self.rows, self.values, (self.shape[1], self.shape[0]))

    def to_sparse(self) -> sparse.csr_array:
        """As SciPy's matrix."""
        return sparse.csr_array((self.values, (self.rows, self.columns)), shape=self.shape)

    def __abs__(self) -> Nonzeros:
        return Nonzeros(self.rows, self.columns, np.abs(self.values), self.shape)

    def __matmul__(self, vector: np.ndarray) -> Floats:
        return _sums(self.rows, self.values * vector[self.columns], self.shape[0])

    def __rmatmul__(self, vector: np.ndarray) -> Floats:
        return _sums(self.columns, self.values * vector[self.rows], self.shape[1])


def _sums(owners: Indices, terms: Floats, count: int) -> Floats:
    return np.bincount(owners, terms, count).astype(float, copy=False)  # integers if it is empty
