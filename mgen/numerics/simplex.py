"""Newton's method for a smooth convex function of weights that sum to one."""

import time
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances

_MAX_NEWTON_STEPS = 50
_MAX_BLOCK_PIVOTS = 20


def minimize_on_simplex(
    gradient: Callable[[Floats], Floats],
    hessian: Callable[[Floats], Floats],
    weights: Floats,
    tolerance: float,
    deadline: float,
    damping: float = 1e-2,
) -> Floats:
    """Improve `weights` (k,) until the Frank-Wolfe gap, gradient · θ − min gradient, is small.

    `gradient(θ)` has shape (k,), and may hold NaN outside the function's domain. `hessian(θ)` has
    shape (k, k), and may be singular. Function values are not needed: near the optimum their
    differences drown in rounding long before the slopes do. `damping` times the gap is added to
    the Hessian's diagonal.
    """
    slopes = gradient(weights)
    for _ in range(_MAX_NEWTON_STEPS):
        slopes = slopes - slopes @ weights
        gap = -slopes.min()
        if gap <= max(tolerance, 0.0) or time.perf_counter() > deadline:
            break
        curvature = hessian(weights)
        # Damping that vanishes with the gap keeps the model strictly convex, and Newton fast.
        curvature.flat[:: len(slopes) + 1] += damping * gap + 1e-11 * curvature.diagonal()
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
    grown = np.concatenate([weights, np.zeros(n_new)])
    if n_new and (lost := 1 - weights.sum()) > 100 * Tolerances.rounding:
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
        if slope <= -Tolerances.optimality * first:
            low, low_slope, slopes = length, slope, trial
            if length == 1 or slope >= flatness * first:
                break
        else:
            high, high_slope = length, slope
        share = low_slope / (low_slope - high_slope) if np.isfinite(high_slope) else 0.5
        length = low + (high - low) * min(max(share, 0.1), 0.98)
    return low, slopes


def _quadratic_step(curvature: Floats, slopes: Floats, weights: Floats) -> Floats:
    """Nearly minimise slopes · d + ½ dᵀ curvature d over Σ d = 0, weights + d ≥ 0.

    This is an active-set method. It first tries to fix or free many weights at once, which takes
    few factorisations but can fail, and otherwise goes one weight at a time.
    """
    is_free = (weights > 0) | (slopes < 0)
    best, least = np.zeros(len(weights)), 0.0
    for _ in range(_MAX_BLOCK_PIVOTS):
        step = np.where(is_free, 0.0, -weights)
        if (found := _face_move(curvature, slopes, step, is_free)) is None:
            break
        step += found[0]
        if (is_blocked := weights + step < 0).any():
            is_free &= ~is_blocked
            continue
        residual = slopes + curvature @ step
        value = 0.5 * float(step @ (slopes + residual))
        is_small_gain = value > 1.05 * least and least < 0
        if value < least:
            best, least = step, value
        is_entering = ~is_free & (residual - found[1] < 1e-3 * slopes.min())
        if is_small_gain or not is_entering.any():
            break
        is_free |= is_entering
    return best if least < 0 else _single_pivots(curvature, slopes, weights)


def _single_pivots(curvature: Floats, slopes: Floats, weights: Floats) -> Floats:
    """Descend face by face, until a face's minimum is feasible."""
    step, is_free = np.zeros(len(weights)), (weights > 0) | (slopes < 0)
    while (found := _face_move(curvature, slopes, step, is_free)) is not None:
        move = found[0]
        reach = np.full(len(move), np.inf)
        np.divide(np.maximum(weights + step, 0.0), -move, out=reach, where=move < 0)
        length = min(reach.min(), 1.0)
        step += length * move
        is_blocked = reach <= length
        step[is_blocked], is_free[is_blocked] = -weights[is_blocked], False
        if length == 1:
            break
    return step


def _face_move(
    curvature: Floats, slopes: Floats, step: Floats, is_free: np.ndarray
) -> tuple[Floats, float] | None:
    """The move of the free weights from `step` to the minimum with Σ d = 0, and its multiplier."""
    face = is_free.nonzero()[0]
    if not len(face):
        return None
    rows = curvature.take(face, axis=0)
    sides = np.ones((2, len(face)))
    sides[0] = slopes[face] + np.dot(rows, step)
    _, solved, failed = lapack.dposv(rows.take(face, axis=1).T, sides.T, lower=1, overwrite_a=1)
    if failed:
        return None
    pull, push = sides[1].dot(solved).tolist()
    multiplier = (pull - step.sum()) / push
    move = np.zeros(len(step))
    move[face] = multiplier * solved[:, 1] - solved[:, 0]
    return move, float(multiplier)
