"""Local minimisation from many starting points at once, without derivatives.

Each stage calls the user's function once or twice. A start is finished once the slack cannot fall
by more than a fraction of the violation allowed, or cannot fall far enough to be violated.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from mgen.contracts.arrays import Floats, Indices

_MOST_STAGES = 200
_TINY = 1e-300
# Shares of the way from a parabola's vertex to each end of the bracket. Those near the vertex
# serve a smooth minimum, and the others a kink.
_SHARES = np.array([2.0**-14, 2.0**-10, 2.0**-7, 2.0**-5, 0.125, 0.4, 0.7, 1.0])
_TOWARD_LEFT = np.r_[_SHARES[::-1], 0.0, 0 * _SHARES]
_TOWARD_ENDS = np.array([_TOWARD_LEFT, _TOWARD_LEFT[::-1]])
_TRIPLES = np.arange(len(_TOWARD_LEFT)).clip(1, len(_TOWARD_LEFT) - 2)[:, None] + np.arange(-1, 2)


@lru_cache(maxsize=16)
def lattice(side: int, dimension: int) -> Floats:
    """`side` points along each axis of the unit box, of shape (side ** dimension, dimension)."""
    points = np.indices((side,) * dimension).reshape(dimension, -1).T / (side - 1)
    points.flags.writeable = False
    return points


def refine_on_interval(
    slack_at: Callable[[Floats, Indices], Floats], brackets: Floats, values: Floats, allowed: Floats
) -> tuple[Floats, Floats]:
    """The lowest point (k,) and its slack (k,) in each bracket of three ascending points (k, 3).

    `slack_at` takes rows of points and their brackets' numbers, and returns one flat array.
    """
    live = np.arange(len(brackets))
    best = values.argmin(axis=1)
    points, lowest = brackets[live, best], values[live, best]
    resolution = 4e-16 * np.abs(brackets).max(axis=1, keepdims=True) + 1e-200
    for _ in range(_MOST_STAGES):
        steps = brackets[:, 1:] - brackets[:, :-1]
        width = steps[:, 0] + steps[:, 1]
        is_wide = width > resolution[live, 0]
        steps = np.maximum(steps, 0.25 * resolution[live])
        slopes = (values[:, 1:] - values[:, :-1]) / steps
        bend = slopes[:, 1] - slopes[:, 0]
        # A convex function stays above its secants, so it falls no further than this.
        reach = np.abs(bend) * width
        floor = np.maximum(lowest[live] + allowed[live], 0.25 * allowed[live])
        going = ((reach > floor) & is_wide).nonzero()[0]
        if not len(going):
            break
        # With the vertex held inside the bracket, the trial points ascend.
        bend = np.maximum(bend, 1e-3 * np.abs(slopes[:, 0]) + _TINY)
        offset = 0.5 * (steps[:, 0] - slopes[:, 0] / bend * width)
        offset = np.minimum(np.maximum(offset, 1e-3 * width), 0.999 * width)
        live, ends = live[going], brackets[going, ::2]
        vertex = ends[:, :1] + offset[going, None]
        trials = vertex + (ends - vertex) @ _TOWARD_ENDS
        trials = np.minimum(np.maximum(trials, ends[:, :1]), ends[:, 1:])
        tried = slack_at(trials, live)
        best = tried.reshape(trials.shape).argmin(axis=1)
        starts = np.arange(0, trials.size, trials.shape[1])
        triples = starts[:, None] + _TRIPLES[best]
        brackets, values = trials.take(triples), tried.take(triples)
        best += starts
        better = tried[best] < lowest[live]
        improved, best = live[better], best[better]
        points[improved], lowest[improved] = trials.take(best), tried[best]
    return points, lowest


def refine_in_box(
    slack_at: Callable[[Floats], Floats],
    box: tuple[Floats, Floats],
    radius: float,
    points: Floats,
    lowest: Floats,
    allowed: Floats,
) -> tuple[Floats, Floats]:
    """Pattern search from points (k, dim) with slack `lowest` (k,), which it overwrites.

    `radius` is the first pattern's half width, as a share of the box. Each stage also tries the
    minimiser of a quadratic fitted to the pattern, which follows a narrow valley as the pattern
    cannot. A pattern grows while its point travels, and shrinks otherwise.
    """
    low, high = box
    dimension, width = len(low), high - low
    pattern = _pattern(dimension)[0]
    radii = np.full(len(points), radius)
    live = np.arange(len(points))
    for _ in range(_MOST_STAGES):
        if not len(live):
            break
        spans = radii[live, None] * width
        centres = points[live].clip(low + spans, high - spans)
        trials = (centres[:, None] + spans[:, None] * pattern).clip(low, high)
        tried = slack_at(trials.reshape(-1, dimension)).reshape(len(live), -1)
        best = np.arange(len(live)), tried.argmin(axis=1)
        is_free = (trials[best] > low + 0.01 * spans) & (trials[best] < high - 0.01 * spans)
        steps = _newton_steps(tried, pattern[best[1]], is_free)
        jumps = (trials[best] + spans * steps).clip(low, high)
        jumped = slack_at(jumps)
        has_jumped = jumped <= tried[best]
        found = np.where(has_jumped[:, None], jumps, trials[best])
        gain = lowest[live] - np.minimum(jumped, tried[best])

        is_far = (np.abs(found - points[live]) > 0.99 * spans).any(axis=1)
        travels = is_far & (gain > 0.01 * allowed[live])
        points[live[gain > 0]] = found[gain > 0]
        lowest[live] = np.minimum(lowest[live], np.minimum(jumped, tried[best]))
        factors = np.where(travels, 2.0, np.where(has_jumped, 0.125, 0.5))
        radii[live] = np.minimum(radii[live] * factors, radius)
        # A point that is clearly violated serves as a cut without being exact.
        floor = np.maximum(lowest[live] + allowed[live], -0.01 * lowest[live])
        reach = tried.max(axis=1) - lowest[live]
        going = travels | (reach > np.maximum(floor, allowed[live]))
        live = live[going & (radii[live] > 1e-16)]
    return points, lowest


@lru_cache
def _pattern(dimension: int) -> tuple[Floats, Floats]:
    """Points u (p, dim) in [−1, 1]^dim, and the map from values to (g, H) of g·u + ½ uᵀHu."""
    points = 2 * lattice(5 if dimension < 4 else 3, dimension) - 1
    products = 0.5 * (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    design = np.column_stack([np.ones(len(points)), points, products])
    return points, np.linalg.pinv(design, rcond=1e-10)[1:].T


def _newton_steps(values: Floats, starts: Floats, is_free: np.ndarray) -> Floats:
    """Steps (k, dim) from `starts` toward each fitted quadratic's minimum, along the free axes."""
    count, dimension = starts.shape
    values = values - values.min(axis=1, keepdims=True)
    fit = values / (values.max(axis=1, keepdims=True) + _TINY) @ _pattern(dimension)[1]
    hessians = fit[:, dimension:].reshape(count, dimension, dimension)
    gradients = (fit[:, :dimension] + np.einsum("kij,kj->ki", hessians, starts)) * is_free
    curvatures, axes = np.linalg.eigh(hessians * is_free[:, None] * is_free[:, :, None])
    slopes = np.einsum("kij,ki->kj", axes, gradients)
    # Where the fit is flat or concave, the step is 64 half widths downhill.
    lengths = slopes / np.maximum(curvatures, np.abs(slopes) / 64 + 1e-12)
    return -np.einsum("kij,kj->ki", axes, lengths) * is_free
