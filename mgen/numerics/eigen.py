"""The top of a symmetric matrix's spectrum."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats


def top_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues, descending, and their eigenvectors (D, count)."""
    size = len(matrix)
    # A part of the spectrum is cheaper than the whole only when it is a small part.
    if size > 8 * count:
        values, vectors, found, _, failed = lapack.dsyevr(
            matrix, range="I", il=size - count + 1, iu=size
        )
        if found == count and not failed:
            return values[:count][::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix)
    return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]


def is_above_spectrum(value: float, matrix: Floats) -> bool:
    """Whether `value` exceeds every eigenvalue, which holds when value · I − matrix factorises."""
    shifted = -matrix
    shifted[np.diag_indices_from(shifted)] += value
    try:
        linalg.cholesky(shifted.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        return False
    return True
