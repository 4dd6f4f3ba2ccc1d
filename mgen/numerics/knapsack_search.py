"""An exact bounded knapsack in which packings that lie in given boxes gain or lose."""

from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.numerics.compiler import compiled
from mgen.numerics.knapsack_branching import STEPS_A_SLICE, is_past


def pack_around_boxes(
    values: Floats,
    weights: Indices,
    least: Indices,
    most: Indices,
    capacity: int,
    boxes: tuple[Indices, Indices, Floats, Floats],
    ending: Indices,
    gains: Floats,
    threshold: float,
    deadline: float,
) -> tuple[Floats, Floats, float | None]:
    """For each item, the best packing that starts with it, if that is worth over `threshold`.

    A packing x is worth values · x + Σ gains[k] over the boxes k that hold it. `boxes` are
    (starts, items, lower, upper), as in `Boxes`. The items that they name must come first, and
    the boxes whose last item is i must be those from ending[i] to ending[i + 1].

    A depth-first search decides those items. Its bound is a table of the best worth of the items
    from i on, in each room, which grants every positive gain and ignores the others.

    Returns the counts (n_items + 1, n_items) and their worths, −inf where there is no packing.
    Third comes None, or a bound on all worths if the `time.perf_counter()` deadline came first.
    """
    n_items, problem = len(values), (values, weights, least, most, capacity, boxes, ending, gains)
    hopes = _hopes(*problem)
    packings, worths = np.zeros((n_items + 1, n_items)), np.full(n_items + 1, -np.inf)
    path = np.zeros(n_items + 1, np.int64), np.full(n_items + 1, capacity), np.zeros(n_items + 1)
    position = 0, n_items, True
    while True:
        position = _search(problem, hopes, threshold, packings, worths, path, position)
        if position[0] < 0:
            return packings, worths, None
        if is_past(deadline):
            return packings, worths, float(hopes[0, capacity])


@compiled()
def _search(
    problem: Any,
    hopes: Floats,
    threshold: float,
    packings: Floats,
    worths: Floats,
    path: tuple[Indices, Indices, Floats],
    position: tuple[int, int, bool],
) -> tuple[int, int, bool]:
    """Go on for a slice of work, and return the new position.

    That is the item to decide (−1 at the end), the first that is packed beyond its least count,
    and whether none of the item's counts was tried yet.
    """
    values, weights, least, most, capacity, boxes, ending, gains = problem
    (counts, rooms, totals), (item, first, is_new) = path, position
    n_items, n_named = len(values), len(ending) - 1
    # Many packings tie with the threshold but for rounding, and must not all be visited.
    margin = 1e-12 * (abs(threshold) + max(hopes[0, capacity], 0.0))
    steps = STEPS_A_SLICE
    while item >= 0 and steps > 0:
        steps -= 1
        if item == n_items or (item >= n_named and first < item):
            _fill(counts, item, rooms[item], values, weights, least, most, hopes)
            worths[first] = totals[item] + hopes[item, rooms[item]]
            for place in range(n_items):
                packings[first, place] = counts[place]
            item, is_new, steps = item - 1, False, steps - n_items
            continue
        counts[item] = most[item] if is_new else counts[item] - 1
        if is_new and weights[item]:
            counts[item] = min(counts[item], rooms[item] // weights[item])
        is_new = False
        if counts[item] < least[item]:
            item -= 1
            continue
        if first >= item:
            first = item if counts[item] > least[item] else n_items
        room = rooms[item] - counts[item] * weights[item]
        total = totals[item] + counts[item] * values[item]
        if item < n_named:
            for box in range(ending[item], ending[item + 1]):
                if _holds(counts, boxes, box):
                    total += gains[box]
        if total + hopes[item + 1, room] > max(worths[first], threshold) + margin:
            item, is_new = item + 1, True
            rooms[item], totals[item] = room, total
    return item, first, is_new


@compiled()
def _holds(counts: Indices, boxes: tuple[Indices, Indices, Floats, Floats], box: int) -> bool:
    starts, items, lower, upper = boxes
    for place in range(starts[box], starts[box + 1]):
        if not lower[place] <= counts[items[place]] <= upper[place]:
            return False
    return True


@compiled()
def _hopes(
    values: Floats,
    weights: Indices,
    least: Indices,
    most: Indices,
    capacity: int,
    boxes: tuple[Indices, Indices, Floats, Floats],
    ending: Indices,
    gains: Floats,
) -> Floats:
    """hopes[i, room] = max over counts c of c · values[i] + gains + hopes[i + 1, room − c · w]."""
    starts, items, lower, upper = boxes
    hopes = np.full((len(values) + 1, capacity + 1), -np.inf)
    hopes[-1] = 0.0
    for item in range(len(values) - 1, -1, -1):
        for count in range(least[item], most[item] + 1):
            worth = count * values[item]
            if item < len(ending) - 1:
                for box in range(ending[item], ending[item + 1]):
                    gain = max(gains[box], 0.0)
                    for place in range(starts[box], starts[box + 1]):
                        if items[place] == item and not lower[place] <= count <= upper[place]:
                            gain = 0.0
                    worth += gain
            with_item, rest = hopes[item, count * weights[item] :], hopes[item + 1]
            for room in range(len(with_item)):
                with_item[room] = max(with_item[room], rest[room] + worth)
    return hopes


@compiled()
def _fill(
    counts: Indices,
    start: int,
    room: int,
    values: Floats,
    weights: Indices,
    least: Indices,
    most: Indices,
    hopes: Floats,
) -> None:
    """Read the best counts of the items from `start` on off the table."""
    for item in range(start, len(values)):
        best = -np.inf
        for count in range(least[item], most[item] + 1):
            if count * weights[item] <= room:
                worth = count * values[item] + hopes[item + 1, room - count * weights[item]]
                if worth > best:
                    best, counts[item] = worth, count
        room -= counts[item] * weights[item]
