"""Newton steps on the free points, for the ill-conditioned problems on which SMO crawls."""

import numpy as np
from scipy.linalg import blas, lapack

from mgen import Floats


def newton_steps(
    gram: Floats, beta: Floats, residual: Floats, lower: Floats, upper: Floats, most_steps: int
) -> tuple[Floats, float]:
    """Raise residualᵀd − ½ dᵀ gram d, with Σd = 0 and lower ≤ β + d ≤ upper.

    Each step is an exact line search along the Newton direction, and a point that it takes to a
    bound stays there. With gram + ridge = LLᵀ, the direction is L⁻ᵀ(I − QQᵀ)L⁻¹ residual, where Q
    spans L⁻¹ times the constraints. So one factorisation serves every step.

    Returns the new β (m,) and the gain.
    """
    size = len(beta)
    shifted = gram.copy()
    trace = np.abs(gram.diagonal()).sum() or 1.0
    shifted.flat[:: size + 1] += 1e-13 * trace
    factor, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return beta, 0.0
    beta, residual, gain = beta.copy(), residual.copy(), 0.0
    is_free, constraint = np.ones(size), np.ones(size)
    basis = np.empty((min(most_steps, size - 1), size))
    for count in range(len(basis)):
        normal = _without(basis[:count], blas.dtrsv(factor, constraint, lower=True))
        basis[count] = normal / np.sqrt(normal @ normal)
        slopes = (residual - residual @ is_free / (size - count)) * is_free
        whitened = _without(basis[: count + 1], blas.dtrsv(factor, slopes, lower=True))
        direction = blas.dtrsv(factor, whitened, lower=True, trans=True) * is_free
        direction -= direction.sum() / (size - count) * is_free
        direction /= np.abs(direction).max() or 1.0
        image = gram @ direction
        slope, curvature = slopes @ direction, direction @ image
        if not slope > 0:
            break
        bounds = np.where(direction > 0, upper, lower)
        rooms = np.divide(bounds - beta, direction, out=np.full(size, np.inf), where=direction != 0)
        blocker = rooms.argmin()
        rounding = 1e-16 * trace / size * (direction @ direction)
        step = min(slope / max(curvature, rounding), rooms[blocker])
        beta = np.clip(beta + step * direction, lower, upper)
        residual -= step * image
        gain += step * (slope - step * curvature / 2)
        if step < rooms[blocker]:
            break
        beta[blocker], is_free[blocker] = bounds[blocker], 0.0
        constraint = np.zeros(size)
        constraint[blocker] = 1.0
    return beta, gain


def _without(basis: Floats, vector: Floats) -> Floats:
    """The part of the vector outside the span of the orthonormal rows. Twice, for rounding."""
    for _ in range(2):
        vector = vector - (basis @ vector) @ basis
    return vector
