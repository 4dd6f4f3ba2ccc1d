"""Sequential minimal optimisation, compiled.

With β = αy, each problem is: max yᵀβ − ½ βᵀKβ, Σβ = 0, lower ≤ β ≤ upper. The gradient
y − Kβ is called the residual. β is optimal when no point that can rise has a larger residual than
one that can fall. The largest such difference is the KKT violation.
"""

import numpy as np

from mgen import Floats, Indices, Tolerances

from ..shared.kernels.compiled import STORED, Formula, apply_to_row, compiled

State = tuple[Floats, ...]  # β, the residual, lower, upper and K's diagonal
# The kernel's table and formula, room for m² values, and whether that holds the set's matrix.
Source = tuple[Floats, Formula, Floats, bool]
# Kernel rows and positions of all sets, where each set starts, its tolerance and its most steps.
Sets = tuple[Indices, Indices, Indices, Floats, Indices]

# A search for the largest value vectorises only over integers. So a value's bits serve as its
# rank, with its place written into the lowest of them.
MOST_POINTS = 1 << 14
_PLACE = MOST_POINTS - 1
_MAGNITUDE = (1 << 63) - 1
_BARRED = -1e300
_ROUNDING = Tolerances.rounding  # compiled code reads only plain globals
RESIDUAL_ROUNDING = 2e-16  # times 4 + Σ |β_n K_nn|


@compiled
def _step_and_find_riser(
    residual: Floats, step: float, first: Floats, second: Floats, rise_bar: Floats, near: float
) -> int:
    """Update the residuals, and find the largest that can rise. Those `near` compare finest."""
    best = -_MAGNITUDE
    for place in range(len(residual)):
        value = residual[place] - step * (first[place] - second[place])
        residual[place] = value
        bits = int(np.float64(value - near + rise_bar[place]).view(np.int64))
        rank = bits ^ _MAGNITUDE if bits < 0 else bits
        best = max(best, (rank & ~_PLACE) | place)
    return best & _PLACE


@compiled
def _find_faller(
    residual: Floats, fall_bar: Floats, diagonal: Floats, row: Floats, riser: int, flat: float
) -> tuple[int, float]:
    """The partner that gains most (Fan, Chen and Lin's second-order rule), and the violation."""
    top, own = residual[riser], diagonal[riser]
    best, widest = 0, 0
    for place in range(len(residual)):
        slope = top - residual[place] + fall_bar[place]
        slope = slope if slope > 0.0 else 0.0
        curvature = own + diagonal[place] - 2.0 * row[place]
        gain = slope * slope / (curvature if curvature > flat else flat)
        best = max(best, (int(np.float64(gain).view(np.int64)) & ~_PLACE) | place)
        widest = max(widest, int(np.float64(slope).view(np.int64)))
    return best & _PLACE, np.int64(widest).view(np.float64)


@compiled
def _fill_row(
    row: Floats,
    place: int,
    table: Floats,
    points: Indices,
    features: Floats,
    norms: Floats,
    formula: Formula,
) -> None:
    """One row of the working set's kernel matrix. `features` is (D rounded up to 4, m)."""
    if formula[0] == STORED:
        source = table[points[place]]
        for other in range(len(row)):
            row[other] = source[points[other]]
        return
    for other in range(len(row)):
        row[other] = 0.0
    for first in range(0, len(features), 4):
        one, two = features[first], features[first + 1]
        three, four = features[first + 2], features[first + 3]
        own = one[place], two[place], three[place], four[place]
        for other in range(len(row)):
            total = row[other] + own[0] * one[other] + own[1] * two[other]
            row[other] = total + own[2] * three[other] + own[3] * four[other]
    apply_to_row(row, norms[place], norms, formula)


@compiled
def _optimize(
    source: Source,
    points: Indices,
    positions: Indices,
    state: State,
    tolerance: float,
    most_steps: int,
    stop: np.ndarray,
) -> tuple[int, float, float, float]:
    """Optimise over one working set of m points, with all others held.

    `points` (m,) are its rows in the kernel's table, and `positions` (m,) its places in `state`.
    Another thread ends the work by setting `stop[0]`, and `state` is then left as it was.

    Returns the steps taken, the objective's gain, the least curvature relative to K, and a bias.
    """
    (table, formula, cache, is_cached), size = source, len(positions)
    beta, residual, diagonal = np.empty(size), np.empty(size), np.empty(size)
    rise_bar, fall_bar, norms = np.empty(size), np.empty(size), np.empty(size)
    lower, upper = state[2], state[3]
    slots = np.empty(size, np.int64)
    n_features = 0 if formula[0] == STORED else table.shape[1]
    features = np.empty(((n_features + 3) // 4 * 4, size))
    scale = 0.0
    for place in range(size):
        position = positions[place]
        beta[place], residual[place] = state[0][position], state[1][position]
        diagonal[place] = state[4][position]
        scale = max(scale, abs(diagonal[place]))
        rise_bar[place] = 0.0 if beta[place] < upper[position] else _BARRED
        fall_bar[place] = 0.0 if beta[place] > lower[position] else _BARRED
        slots[place] = place * size if is_cached else -1
        norms[place] = 0.0
        for feature in range(len(features)):
            value = table[points[place], feature] if feature < n_features else 0.0
            features[feature, place] = value
            norms[place] += value * value

    scale = scale if scale > 0.0 else 1.0
    flat = 1e-15 * scale
    steps, used, gain, least_curvature = 0, 0, 0.0, 0.0
    riser = _step_and_find_riser(residual, 0.0, diagonal, diagonal, rise_bar, residual[0])
    while steps < most_steps and rise_bar[riser] == 0.0:
        if stop[0]:
            return 0, 0.0, 0.0, 0.0
        if slots[riser] < 0:
            slots[riser], used = used, used + size
            _fill_row(cache[used - size : used], riser, table, points, features, norms, formula)
        first = cache[slots[riser] : slots[riser] + size]
        faller, violation = _find_faller(residual, fall_bar, diagonal, first, riser, flat)
        slope = residual[riser] - residual[faller]
        if not (violation >= tolerance and slope > 0.0 and fall_bar[faller] == 0.0):
            break
        if slots[faller] < 0:
            slots[faller], used = used, used + size
            _fill_row(cache[used - size : used], faller, table, points, features, norms, formula)
        second = cache[slots[faller] : slots[faller] + size]

        curvature = diagonal[riser] + diagonal[faller] - 2.0 * first[faller]
        least_curvature = min(least_curvature, curvature / scale)
        ceiling, floor = upper[positions[riser]], lower[positions[faller]]
        rise_room, fall_room = ceiling - beta[riser], beta[faller] - floor
        step = min(slope / max(curvature, flat), rise_room, fall_room)
        # A point that comes within rounding of its bound lands on it.
        reach = step * (1.0 + _ROUNDING)
        beta[riser] = ceiling if reach >= rise_room else beta[riser] + step
        beta[faller] = floor if reach >= fall_room else beta[faller] - step
        rise_bar[riser] = 0.0 if beta[riser] < ceiling else _BARRED
        fall_bar[faller] = 0.0 if beta[faller] > floor else _BARRED
        fall_bar[riser] = rise_bar[faller] = 0.0
        gain += step * (slope - 0.5 * step * curvature)
        steps += 1
        riser = _step_and_find_riser(residual, step, first, second, rise_bar, residual[riser])

    free_total, n_free = 0.0, 0
    for place in range(size):
        state[0][positions[place]], state[1][positions[place]] = beta[place], residual[place]
        if rise_bar[place] == fall_bar[place] == 0.0:
            free_total, n_free = free_total + residual[place], n_free + 1
    return steps, gain, least_curvature, free_total / n_free if n_free else residual[riser]


@compiled
def optimize_each(
    source: Source, sets: Sets, state: State, outcomes: Floats, stop: np.ndarray
) -> None:
    """`_optimize` each set, and fill its row of `outcomes` (n_sets, 4)."""
    rows, positions, starts, tolerances, most_steps = sets
    for index in range(len(outcomes)):
        if stop[0]:
            return
        own, outcome = slice(starts[index], starts[index + 1]), outcomes[index]
        outcome[0], outcome[1], outcome[2], outcome[3] = _optimize(
            source, rows[own], positions[own], state, tolerances[index], most_steps[index], stop
        )


@compiled
def survey(
    problems: Indices, starts: Indices, state: State, is_live: Floats, findings: Floats
) -> None:
    """Check these problems' KKT conditions over their live points.

    Column p of `findings` gets: the largest residual that can rise, the smallest that can fall,
    the bias, the duality gap, the rounding error of a residual, and the room that the two worst
    points have to move. The gap holds only if every point is live.
    """
    beta, residual, lower, upper, diagonal = state
    for problem in problems:
        top, bottom, rise_room, fall_room = -np.inf, np.inf, 0.0, 0.0
        free_total, n_free, terms = 0.0, 0, 0.0
        for at in range(starts[problem], starts[problem + 1]):
            terms += abs(beta[at] * diagonal[at])
            can_rise, can_fall = beta[at] < upper[at], beta[at] > lower[at]
            if residual[at] > top and can_rise and is_live[at]:
                top, rise_room = residual[at], upper[at] - beta[at]
            if residual[at] < bottom and can_fall and is_live[at]:
                bottom, fall_room = residual[at], beta[at] - lower[at]
            if can_rise & can_fall:
                free_total, n_free = free_total + residual[at], n_free + 1
        bias = free_total / n_free if n_free else 0.5 * (top + bottom)

        gap, total, squared_norm, margin = 0.0, 0.0, 0.0, np.inf
        for at in range(starts[problem], starts[problem + 1]):
            sign, excess = 1.0 if upper[at] > 0.0 else -1.0, residual[at] - bias
            if excess != 0.0:
                gap += excess * ((upper[at] if excess > 0.0 else lower[at]) - beta[at])
            total += sign * beta[at]
            squared_norm += beta[at] * (sign - residual[at])
            margin = min(margin, 1.0 - sign * excess)
        if margin > 0.0:  # w / margin needs no slack, which gives a bound however large C is
            gap = min(gap, max(0.5 * squared_norm * (1.0 + 1.0 / (margin * margin)) - total, 0.0))
        rounding = RESIDUAL_ROUNDING * (terms + 4.0)
        findings[0, problem], findings[1, problem], findings[2, problem] = top, bottom, bias
        findings[3, problem], findings[4, problem] = gap + rounding * total, rounding
        findings[5, problem] = min(rise_room, fall_room)
