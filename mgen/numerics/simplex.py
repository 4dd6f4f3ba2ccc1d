"""Newton's method for a smooth convex function of weights that sum to one."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats

_MAX_NEWTON_STEPS = 50


def minimize_on_simplex(
    gradient: Callable[[Floats], Floats],
    hessian: Callable[[Floats], Floats],
    weights: Floats,
    tolerance: float,
    deadline: float,
) -> Floats:
    """Improve `weights` (k,) until the Frank-Wolfe gap, gradient · θ − min gradient, is small.

    `gradient(θ)` has shape (k,), and may hold NaN outside the function's domain. `hessian(θ)` has
    shape (k, k), and may be singular. Function values are not needed: near the optimum their
    differences drown in rounding long before the slopes do.
    """
    slopes = gradient(weights)
    for _ in range(_MAX_NEWTON_STEPS):
        slopes = slopes - slopes @ weights
        gap = -slopes.min()
        if gap <= max(tolerance, 0.0) or time.perf_counter() > deadline:
            break
        curvature = hessian(weights)
        # Damping that vanishes with the gap keeps the model strictly convex, and Newton fast.
        curvature[np.diag_indices_from(curvature)] += 1e-2 * gap + 1e-11 * curvature.diagonal()
        direction = _quadratic_step(curvature, slopes, weights)
        if not slopes @ direction < 0:
            direction = -weights
            direction[slopes.argmin()] += 1
        length, slopes = line_search(gradient, weights, direction, slopes)
        if length == 0:
            break
        weights = np.maximum(weights + length * direction, 0.0)
    return weights / weights.sum()


def grown_weights(weights: Floats, n_new: int) -> Floats:
    """Append weights for new columns. The first, an aggregate, gets what removed ones had."""
    grown = np.r_[weights, np.zeros(n_new)]
    if n_new and (lost := 1 - weights.sum()) > 1e-12:
        grown[len(weights)] = lost
    return grown


def line_search(
    gradient: Callable[[Floats], Floats],
    start: Floats,
    direction: Floats,
    slopes: Floats,
    flatness: float = 0.3,
) -> tuple[float, Floats]:
    """A length in [0, 1] near the minimum along `direction`, and the gradient there.

    The slope at that length is still negative, so the function has fallen, and short of the full
    step it is at most `flatness` times the slope at the start.
    """
    first = float(slopes @ direction)
    if not first < 0:
        return 0.0, slopes
    low, high, low_slope, high_slope, length = 0.0, 1.0, first, np.inf, 1.0
    for _ in range(60):
        trial = gradient(np.maximum(start + length * direction, 0.0))
        slope = float((trial - trial @ start) @ direction)
        if slope <= -1e-9 * first:
            low, low_slope, slopes = length, slope, trial
            if length == 1 or slope >= flatness * first:
                break
        else:
            high, high_slope = length, slope
        share = low_slope / (low_slope - high_slope) if np.isfinite(high_slope) else 0.5
        length = low + (high - low) * min(max(share, 0.1), 0.98)
    return low, slopes


def _quadratic_step(curvature: Floats, slopes: Floats, weights: Floats) -> Floats:
    """Minimise slopes · d + ½ dᵀ curvature d over Σ d = 0, weights + d ≥ 0, by active sets."""
    step = np.zeros(len(weights))
    free = (weights > 0) | (slopes < 0)
    residual = slopes
    for _ in range(3 * len(weights) + 10):
        face = np.flatnonzero(free)
        sides = np.column_stack([residual[face], np.ones(len(face))])
        _, solved, failed = lapack.dposv(curvature[np.ix_(face, face)], sides)
        if failed:
            break
        multiplier = solved[:, 0].sum() / solved[:, 1].sum()
        move = multiplier * solved[:, 1] - solved[:, 0]
        falling = move < 0
        reach = np.full(len(face), np.inf)
        reach[falling] = np.maximum(weights + step, 0.0)[face[falling]] / -move[falling]
        length = min(reach.min(), 1.0)
        step[face] += length * move
        blocked = face[reach <= length]
        step[blocked], free[blocked] = -weights[blocked], False
        residual = slopes + curvature @ step
        if length == 1:
            gains = np.where(free, 0.0, residual - multiplier)
            if gains.min() >= 1e-3 * slopes.min():
                break
            free[gains.argmin()] = True
    return step
