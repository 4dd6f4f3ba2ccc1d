"""The kernel matrix of a training set, served in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

import mgen
from mgen import Floats, Indices, raise_if_stopped

from ..cores import n_threads, share, slices
from . import compiled
from .functions import KernelFunction, Points

STORED_FORMULA: compiled.Formula = (compiled.STORED, 0.0, 0.0, 0)
_FEW_FEATURES = 32  # up to here, a row computed alone costs no more than its share of a block


class Kernel(ABC):
    """A symmetric matrix K of shape (n, n). A subclass needs only `block` and `diagonal`.

    Attributes
    ----------
    is_psd : bool or None
        Whether K is known to be positive semidefinite. None has the solver test it.
    is_thread_safe : bool
        Whether several threads may call `block` at once.
    is_costly : bool
        Whether a value costs so much that all of K is best stored, if it fits.
    """

    is_psd: bool | None = None
    is_thread_safe: bool = True
    is_costly: bool = False

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats:
        """K[rows][:, columns], as doubles."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """The diagonal of K, of shape (n,)."""

    def table(self) -> tuple[Floats, compiled.Formula] | None:
        """An array from which compiled code can make single rows of K cheaply, if there is one."""
        return None

    def gram(self, rows: Indices) -> Floats:
        """K[rows][:, rows], from the blocks of one triangle."""
        if len(rows) <= 256:
            return np.require(self.block(rows, rows), float, ["C", "W"])
        matrix = np.empty((len(rows), len(rows)))

        def fill(parts: tuple[slice, slice]) -> None:
            down, across = parts
            block = self.block(rows[down], rows[across])
            matrix[across, down] = block.T
            matrix[down, across] = block

        parts = slices(len(rows), 256 if len(rows) < 2000 else 500)
        share(fill, combinations_with_replacement(parts, 2), self.is_thread_safe)
        return matrix

    def times(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """K[rows][:, columns] @ weights, of shape (len(rows),)."""
        total = np.zeros(len(rows))

        def add(part: slice) -> None:
            for some in slices(len(columns), 256):
                raise_if_stopped()
                total[part] += weights[some] @ self.block(columns[some], rows[part])

        is_shared = self.is_thread_safe and len(rows) * len(columns) > 1e5
        share(add, slices(len(rows), 2048, n_threads() if is_shared else 1), is_shared)
        return total


class PointKernel(Kernel):
    """A named kernel function on the points (n, D), as the user gave them."""

    def __init__(self, function: KernelFunction, points: Points) -> None:
        self.function = function
        self.points = function.prepare(points)
        self.is_psd = function.is_psd
        self.is_costly = not function.is_dense or points.shape[1] >= 256

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.function.matrix(self.points[rows], self.points[columns])

    def diagonal(self) -> Floats:
        return self.function.diagonal(self.points)

    def table(self) -> tuple[Floats, compiled.Formula] | None:
        is_cheap = self.function.is_dense and self.points.shape[1] <= _FEW_FEATURES
        return (self.points, self.function.formula) if is_cheap else None

    def times(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        right, total = self.points[columns], np.empty(len(rows))
        # The rows are copied a part at a time, so that wide data is not held twice.
        longest = max(2**23 // self.points.shape[1], 2048) if self.function.is_dense else 2**20
        for part in slices(len(rows), longest):
            total[part] = self.function.times(self.points[rows[part]], right, weights)
        return total


class StoredKernel(Kernel):
    """A matrix (n, n) that is held whole."""

    def __init__(self, matrix: Floats, is_psd: bool | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix, dtype=float)
        self.is_psd = is_psd

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return compiled.gather(self.matrix, rows, columns)

    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def table(self) -> tuple[Floats, compiled.Formula]:
        return self.matrix, STORED_FORMULA


class CallableKernel(Kernel):
    """A user's `function(left, right)` on samples of any kind, held in an array or a list."""

    is_thread_safe = False
    is_costly = True

    def __init__(self, function: Callable[[Any, Any], Any], samples: Any) -> None:
        self.function = function
        self.samples = samples

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return call_kernel(self.function, take(self.samples, rows), take(self.samples, columns))

    def diagonal(self) -> Floats:
        rows = np.arange(count(self.samples))
        parts = [rows[part] for part in slices(len(rows), 64)]
        return np.concatenate([self.block(part, part).diagonal() for part in parts])


def count(samples: Any) -> int:
    """How many samples an array, a sparse matrix or a list holds."""
    return samples.shape[0] if hasattr(samples, "shape") else len(samples)


def take(samples: Any, rows: Indices) -> Any:
    """These rows of an array, a sparse matrix, a table or a list."""
    if hasattr(samples, "iloc"):
        return samples.iloc[rows]
    return samples[rows] if hasattr(samples, "shape") else [samples[row] for row in rows]


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    """A user's kernel between two sets of samples, checked."""
    values = function(left, right)
    block = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    if block.shape != (shape := (count(left), count(right))):
        raise ValueError(f"the kernel returned shape {block.shape}, where {shape} is needed")
    if not np.isfinite(block).all():
        raise ValueError("the kernel returned NaN or infinity")
    return block


def is_psd(matrix: Floats) -> bool:
    """Whether the matrix is symmetric and positive semidefinite, to single-precision rounding."""
    rounding = 1e-6 * np.abs(matrix.diagonal()).max() + 1e-300
    if np.abs(matrix - matrix.T).max() > 10 * rounding:
        return False
    shifted = matrix + rounding * np.sqrt(len(matrix)) * np.eye(len(matrix))
    try:
        # NumPy's factorisation lets Ctrl-C through, while SciPy's holds the GIL.
        mgen.interruptible_if_long(lambda: np.linalg.cholesky(shifted), len(matrix) ** 3 / 3)
    except np.linalg.LinAlgError:
        return False
    return True
