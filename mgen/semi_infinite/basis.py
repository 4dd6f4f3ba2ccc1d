"""A change of variables under which the constraints are well conditioned."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats
from mgen.interrupts import interruptible
from mgen.lp.scaling import units_of
from mgen.semi_infinite.claim import region_of

# A column this near the span of the others depends on them, but for rounding.
_DEPENDENT = 3e-14
# Ordinary rows count for little, or a loose bound would hide how ill conditioned a family is.
_ORDINARY_WEIGHT = 1e-4
_BRIEF_FLOPS = 1e8  # of a factorisation that Ctrl-C can wait for


def variable_units(families: Sequence[Floats], ordinary: Floats, costs: Floats) -> Floats:
    """Units (n,) of x in which the columns are of like size, whatever units they were given in.

    `families` holds sample rows (k, n) of each family, and `ordinary` the other rows.
    """
    sizes = np.array([np.abs(rows).max(axis=0, initial=0.0) for rows in families])
    if sizes.all():
        return np.exp(-np.log(sizes).mean(axis=0))
    # Variables that share no family are compared through the other rows, and through the costs.
    links = np.concatenate([sizes, ordinary[np.count_nonzero(ordinary, axis=1) > 1], [costs]])
    region = region_of(links, np.zeros(len(links)), is_sparse=True)
    return units_of(region, keep_ordinary=False).variables


def orthonormal_basis(families: Sequence[Floats], ordinary: Floats, units: Floats) -> Floats:
    """T of shape (n, n), such that the equilibrated rows times T have orthonormal columns.

    With x = T y, monomials become as good as orthogonal polynomials. Directions that no row sees
    keep their length in `units`.
    """
    n_variables = ordinary.shape[1]
    rows, ordinary = np.concatenate(families) * units, ordinary * units
    rows = np.concatenate(
        [
            rows / _largest(rows, 1),
            ordinary * (_ORDINARY_WEIGHT / _largest(ordinary, 1)),
            np.zeros((n_variables, n_variables)),  # so that the factor is square
        ]
    )
    lengths = _largest(rows, 0)
    factorize = partial(lapack.dgeqp3, rows / lengths)
    is_brief = rows.size * n_variables <= _BRIEF_FLOPS
    factor, order = (factorize() if is_brief else interruptible(factorize))[:2]
    triangle = np.triu(factor[:n_variables])
    diagonal = np.abs(triangle.diagonal())
    rank = int((diagonal > _DEPENDENT * diagonal[0]).sum())
    triangle[rank:] = np.eye(n_variables)[rank:]
    basis = np.empty((n_variables, n_variables))
    basis[order - 1] = lapack.dtrtri(triangle)[0]
    return basis * (units / lengths).T


def _largest(rows: Floats, axis: int) -> Floats:
    sizes = np.abs(rows).max(axis=axis, keepdims=True, initial=0.0)
    return np.where(sizes > 0, sizes, 1.0)
