"""The named kernel functions, on dense or sparse points."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from mgen import Floats, raise_if_stopped

from ..cores import n_threads, share, slices
from ..dense import dense
from . import compiled

KINDS = {
    "linear": compiled.LINEAR,
    "poly": compiled.POLYNOMIAL,
    "rbf": compiled.RBF,
    "sigmoid": compiled.SIGMOID,
}
_FEW_NONZEROS = 0.25
Points = Any  # (n, D): an array or a CSR matrix of doubles


@dataclass(frozen=True, eq=False)
class KernelFunction:
    """xᵀz, (γ xᵀz + coef0)^degree, exp(−γ‖x − z‖²) or tanh(γ xᵀz + coef0).

    Build it with `fitted_to`, and pass all points through `prepare` before any other method.

    Attributes
    ----------
    name : "linear", "poly", "rbf" or "sigmoid"
    center : array of shape (D,), or None
        Subtracted from every point, so that a far origin costs no digits. It changes no RBF value,
        and an SVM's bias absorbs what it changes in the linear kernel.
    is_dense : bool
        Whether prepared points are dense.
    """

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    center: Floats | None = None
    is_dense: bool = True

    @classmethod
    def fitted_to(
        cls,
        points: Points,
        name: str,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
    ) -> Self:
        """Choose the centre, the storage and a `gamma` of "scale" or "auto" for these points."""
        if name not in KINDS:
            raise ValueError(f"the kernel must be one of {list(KINDS)}, not {name!r}")
        n_points, n_features = points.shape
        if gamma == "scale":
            variance = _variance(points) if name != "linear" else 0.0
            gamma = 1 / (n_features * variance) if variance else 1.0
        elif gamma == "auto":
            gamma = 1 / n_features
        is_dense = True
        if sparse.issparse(points):
            size = n_points * n_features
            is_dense = size <= 2e7 and size <= 50 * points.nnz  # BLAS beats a sparse product
        center = None
        if name in ("linear", "rbf"):
            center = np.asarray(points.mean(axis=0)).ravel()
            if not is_dense:  # only a column that is mostly filled can be far from the origin
                center *= np.bincount(points.indices, minlength=n_features) > n_points / 2
            elif name == "rbf" and _is_mostly_zero(sample := dense(points[:: 1 + n_points // 200])):
                center *= np.count_nonzero(sample, axis=0) > len(sample) / 2
        return cls(name, float(gamma), int(degree), float(coef0), center, is_dense)

    @property
    def formula(self) -> compiled.Formula:
        """What the compiled loops take."""
        return KINDS[self.name], self.gamma, self.coef0, self.degree

    @property
    def is_psd(self) -> bool:
        """Whether every matrix of this kernel is positive semidefinite."""
        return self.name != "sigmoid" and (self.name != "poly" or self.coef0 >= 0)

    def prepare(self, points: Points) -> Points:
        """The points, centred and in the chosen storage."""
        if self.is_dense:
            points = points.toarray() if sparse.issparse(points) else points
            centered = points if self.center is None else points - self.center
            return np.require(centered, float, ["C", "W"])
        points = sparse.csr_array(points)
        if self.center is not None and self.center.any():
            ones = sparse.csr_array(np.ones((points.shape[0], 1)))
            points = points - ones @ sparse.csr_array(self.center[None])
        return points

    def diagonal(self, points: Points) -> Floats:
        """k(x, x) for each point, of shape (n,)."""
        if self.name == "rbf":
            return np.ones(points.shape[0])
        values = squared_norms(points)
        compiled.apply_to_row(values, 0.0, values, self.formula)
        return values

    def matrix(self, left: Points, right: Points) -> Floats:
        """k(left_i, right_j), of shape (m, n)."""
        if self.is_dense and (scratch := _scratch_for(left)) is not None:
            block = np.empty((len(left), len(right)))
            compiled.multiply_nonzeros(left, right, block, scratch)
        elif self.is_dense:
            block = left @ right.T
        else:
            block = np.zeros((left.shape[0], right.shape[0]))
            compiled.add_sparse_products(_arrays(left), _arrays(right.tocsc()), block)
        if self.name != "linear":
            compiled.apply_to_block(block, squared_norms(left), squared_norms(right), self.formula)
        return block

    def times(self, left: Points, right: Points, weights: Floats) -> Floats:
        """`matrix(left, right) @ weights`, for weights (n,) or (n, k), without the matrix."""
        if self.name == "linear":
            return left @ (right.T @ weights)
        (n_left, n_features), n_right = left.shape, right.shape[0]
        table = weights.ravel() if weights.size == n_right else weights
        table = np.require(table, float, ["C", "W"])
        total = np.zeros((n_left, *table.shape[1:]))
        norms = squared_norms(right)
        # Ctrl-C waits for one compiled call, so that takes about a tenth of a second.
        widest = max(2**21 // (n_features + 40), 512) if self.is_dense else 1024

        def add(part: slice) -> None:
            rows = left[part]
            for columns in slices(n_right, widest):
                raise_if_stopped()
                if self.is_dense:
                    sides = rows, squared_norms(rows), right[columns], norms[columns]
                    scratch = _scratch_for(rows)
                    compiled.add_product(*sides, table[columns], self.formula, total[part], scratch)
                else:
                    total[part] += self.matrix(rows, right[columns]) @ table[columns]

        is_large = n_left * n_right * (n_features + 40) > 1e7
        share(add, slices(n_left, 1024, n_threads() if is_large else 1), is_large)
        return total.reshape(n_left, *weights.shape[1:])


def squared_norms(points: Points) -> Floats:
    """‖x‖² for each point, of shape (n,)."""
    if isinstance(points, np.ndarray):
        return np.einsum("ij,ij->i", points, points)
    return np.asarray(points.multiply(points).sum(axis=1)).ravel()


def _is_mostly_zero(points: Floats) -> bool:
    """Whether skipping the zeros, as of one-hot features, beats BLAS."""
    sample = points[:: 1 + len(points) // 16]
    return 48 <= points.shape[1] <= 1024 and bool(np.mean(sample != 0) < _FEW_NONZEROS)


def _scratch_for(left: Floats) -> Floats | None:
    """Room for `compiled.multiply_nonzeros`, if that pays for these points."""
    is_worth = len(left) >= 128 and _is_mostly_zero(left)
    return np.empty((left.shape[1], 264)) if is_worth else None  # 256 would clash in the cache


def _arrays(matrix: Points) -> compiled.Compressed:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data


def _variance(points: Points) -> float:
    """The variance of all entries, zeros included."""
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(points):
            if not points.has_canonical_format:
                points = points.copy()
                points.sum_duplicates()
            size = math.prod(points.shape)
            mean = points.data.sum() / size
            variance = (((points.data - mean) ** 2).sum() + (size - points.nnz) * mean**2) / size
        else:
            variance = points.var()
    if not math.isfinite(variance):
        raise ValueError("the variance of X overflows: scale the features")
    return float(variance)
