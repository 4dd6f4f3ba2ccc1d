"""A change of variables under which the constraints are well conditioned."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats

# A column this near the span of the others depends on them, but for rounding.
_DEPENDENT = 3e-14
# Ordinary rows count for little, or a loose bound would hide how ill conditioned a family is.
_ORDINARY_WEIGHT = 1e-4


def orthonormal_basis(families: Sequence[Floats], ordinary: Floats) -> Floats:
    """T of shape (n, n), such that the equilibrated rows times T have orthonormal columns.

    `families` holds sample rows (k, n) of each family, and `ordinary` the other rows. With
    x = T y, monomials become as good as orthogonal polynomials. Directions that no row sees
    keep their length.
    """
    n_variables = ordinary.shape[1]
    rows = np.concatenate([block / _largest(block, None) for block in families])
    units = _largest(rows, 0)
    rows, ordinary = rows / units, ordinary / units
    rows = np.concatenate(
        [
            rows / _largest(rows, 1),
            ordinary * (_ORDINARY_WEIGHT / _largest(ordinary, 1)),
            np.zeros((n_variables, n_variables)),  # so that the factor is square
        ]
    )
    lengths = _largest(rows, 0)
    factor, order = lapack.dgeqp3(rows / lengths)[:2]
    triangle = np.triu(factor[:n_variables])
    diagonal = np.abs(triangle.diagonal())
    rank = int((diagonal > _DEPENDENT * diagonal[0]).sum())
    triangle[rank:] = np.eye(n_variables)[rank:]
    basis = np.empty((n_variables, n_variables))
    basis[order - 1] = lapack.dtrtri(triangle)[0]
    return basis / (units * lengths).T


def _largest(rows: Floats, axis: int | None) -> Floats:
    sizes = np.abs(rows).max(axis=axis, keepdims=True, initial=0.0)
    return np.where(sizes > 0, sizes, 1.0)
