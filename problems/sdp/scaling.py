"""The units of an SDP's variables: how large each X_jj is expected to be.

Every estimate here follows a change of units X → D X D, and ignores the scale of rows and cost.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from mgen import Floats

from .program import SDP
from .trace import Caps, Trace, diagonal_caps

_SMALLEST_ORDINARY_SIDE = 1e-4  # as a share of its row's terms. A smaller one casts doubt on a cap
_HARMLESS_SPREAD = 100.0
_WEIGHT_OF_A_LIMIT = (
    1e-2  # in the fit, of a constraint that X = 0 meets, which may be far from tight
)
_REWEIGHTINGS, _STEPS_A_FIT = 4, 60


def estimated_units(program: SDP, fixed: Trace | None) -> Floats:
    """The units (n,). `fixed` is the trace, where equations fix it."""
    if fixed is not None and fixed.diagonal is not None:
        return fixed.diagonal
    size, sides = program.dimension, program.smallest_sides()
    if fixed is not None and fixed.bound > 0 and np.isfinite(sides).sum() == 1:
        return np.full(size, fixed.bound / size)
    caps = diagonal_caps(program)
    shares, units = caps.shares(), np.full(size, np.inf)
    np.minimum.at(units, caps.axes, shares)
    if not (
        np.isfinite(units).all()
        and (sides >= _SMALLEST_ORDINARY_SIDE * program.rows.sizes(units)[1:]).all()
    ):
        units = np.minimum(units, _fitted_units(program, sides, units))
    return _aligned_with_a_trace(units, caps, shares)


def _aligned_with_a_trace(units: Floats, caps: Caps, shares: Floats) -> Floats:
    """Units that turn a cap on the whole diagonal into a plain trace, if such are close by.

    The bound is tightest then, and a master keeps a fixed trace exactly.
    """
    for row in np.flatnonzero(np.bincount(caps.rows) == len(units)):
        ratios = units / shares[caps.rows == row]
        if ratios.min() > 0 and ratios.max() <= _HARMLESS_SPREAD * ratios.min():
            return shares[caps.rows == row] * ratios.mean()
    return units


def _fitted_units(program: SDP, sides: Floats, guess: Floats) -> Floats:
    """Units u that bring each row's terms |A_jk| √(u_j u_k), and its side, near one size r_i.

    This is least squares in log u and log r. A tiny term or a huge limit says nothing about the
    solution, so its weight falls in each round. `guess` (n,) is infinite where there is none.
    """
    rows, size = program.rows, program.dimension
    table, counts = rows.table, np.diff(rows.table.indptr)
    owners = np.repeat(np.arange(rows.n_rows), counts)
    sided = np.flatnonzero(np.isfinite(sides) & (counts[1:] > 0))
    is_limit = np.r_[np.zeros(table.nnz, dtype=bool), program.excess_at_zero()[sided] == 0]
    logs = np.log(np.r_[np.abs(table.data), sides[sided] / np.sqrt(counts[sided + 1])])
    terms = np.arange(table.nnz)
    # The residuals are logs + design · (log u, log r): first the terms', and then the sides'.
    design = sparse.csr_array(
        (
            np.r_[np.full(2 * table.nnz, 0.5), -np.ones(len(logs))],
            (
                np.r_[terms, terms, : len(logs)],
                np.r_[
                    rows.first[table.indices],
                    rows.second[table.indices],
                    size + owners,
                    size + 1 + sided,
                ],
            ),
        ),
        shape=(len(logs), size + rows.n_rows),
    )
    full_weights = np.r_[1 / counts[owners], np.ones(len(sided))]
    limits = 1 + sided[is_limit[table.nnz :]]
    full_weights[np.isin(np.r_[owners, sided + 1], limits)] *= _WEIGHT_OF_A_LIMIT
    fit = np.r_[np.log(np.where(guess < np.inf, guess, 1.0)), np.zeros(rows.n_rows)]
    residuals, weights = logs + design @ fit, full_weights
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * weights
        normal = weighted @ design
        diagonal = normal.diagonal()
        jacobi = sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1.0))
        fit -= cg(normal, weighted @ residuals, atol=1e-6, maxiter=_STEPS_A_FIT, M=jacobi)[0]
        residuals = logs + design @ fit
        idleness = np.maximum(np.where(is_limit, residuals, -residuals), 0) / math.log(10)
        if idleness.max(initial=0) < 1:
            break
        weights = full_weights / (1 + idleness**2)
    return np.exp(fit[:size])


def equilibrated(program: SDP, units: Floats) -> tuple[SDP, Floats, float]:
    """The SDP in Y, where X = D Y D; the diagonal (n,) of D; and the unit that all Y_jj share."""
    if (units == units[0]).all():
        return program, np.ones(len(units)), float(units[0])
    scales = np.sqrt(units)
    return program.with_rows(program.rows.congruent(scales)), scales, 1.0
