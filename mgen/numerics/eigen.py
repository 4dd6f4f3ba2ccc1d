"""The top of a symmetric matrix's spectrum."""

import numpy as np
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats
from mgen.numerics.long_calls import LONG_WORK, interruptible_if_long, interruptible_lapack


def top_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues, descending, and their eigenvectors (D, count)."""
    size = len(matrix)
    # A part of the spectrum is cheaper than the whole only when it is a small part.
    if size > 8 * count:
        values, vectors, found, failed = _last_eigenpairs(matrix, count)
        if found == count and not failed:
            return values[:count][::-1], vectors[:, ::-1]
    values, vectors = interruptible_if_long(lambda: np.linalg.eigh(matrix), 8 * size**3)
    return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]


def _last_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats, int, int]:
    """LAPACK's dsyevr: the values, the vectors, how many were found, and its error code."""
    size, first = len(matrix), len(matrix) - int(count) + 1
    if size**3 <= 2 * LONG_WORK:
        values, vectors, found, _, failed = lapack.dsyevr(matrix, range="I", il=first, iu=size)
        return values, vectors, found, failed
    values, vectors = np.empty(size), np.empty((size, count), order="F")
    found, support = np.zeros(1, dtype=np.intc), np.empty(2 * size, dtype=np.intc)
    failed = interruptible_lapack(
        "dsyevr", b"V", b"I", b"U", size, np.array(matrix, dtype=float, order="F"), size,
        0.0, 0.0, first, size, 0.0, found, values, vectors, size, support,
        np.empty(26 * size), 26 * size, np.empty(10 * size, dtype=np.intc), 10 * size,
    )  # fmt: skip
    return values, vectors, int(found[0]), failed


def is_above_spectrum(value: float, matrix: Floats) -> bool:
    """Whether `value` exceeds every eigenvalue, which holds when value · I − matrix factorises."""
    size, shifted = len(matrix), np.negative(matrix, dtype=float, order="C").T
    shifted[np.diag_indices(size)] += value
    if size**3 / 6 > LONG_WORK:
        return not interruptible_lapack("dpotrf", b"U", size, shifted, size)
    return not lapack.dpotrf(shifted, clean=False, overwrite_a=True)[1]


def is_definite_band(band: Floats) -> bool:
    """Whether this lower band (width, D), in Fortran's order, factorises. It is overwritten."""
    width, size = band.shape
    if size * width**2 / 2 > LONG_WORK:
        return not interruptible_lapack("dpbtrf", b"L", size, width - 1, band, width)
    return not lapack.dpbtrf(band, lower=True, overwrite_ab=True)[1]
