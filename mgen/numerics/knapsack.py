"""A bounded knapsack as a 0-1 knapsack of lots, and the table that solves one of small weights."""

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.numerics.compiler import compiled


@compiled()
def within_bounds(
    values: Floats, weights: Floats, limits: Floats, lower: Floats, upper: Floats, capacity: float
) -> tuple[Floats, Floats, Floats, float]:
    """Pack each item's least count first, and all of a valuable item that weighs nothing.

    Returns those counts, how many more of each are of use, the items' weight per value, and the
    room left, which is negative if there is no packing.
    """
    least, spare, ratios = np.zeros(len(values)), np.zeros(len(values)), np.zeros(len(values))
    room = capacity
    for item in range(len(values)):
        least[item] = max(lower[item], 0.0)
        spare[item] = min(upper[item], limits[item]) - least[item]
        room -= least[item] * weights[item] if spare[item] >= 0 else np.inf
    for item in range(len(values)):
        if values[item] <= 0:
            spare[item] = 0.0
        elif weights[item] > 0:
            spare[item] = min(spare[item], np.floor(room / weights[item]))
            ratios[item] = weights[item] / values[item]
        else:
            least[item], spare[item] = least[item] + spare[item], 0.0
    return least, spare, ratios, room


@compiled()
def split_into_lots(
    order: Indices, limits: Floats, values: Floats, weights: Floats
) -> tuple[Indices, Floats, Floats, Floats]:
    """Split the items in `order` into lots of 1, 2, 4, … and a rest, whose subsets give all counts.

    Returns each lot's item, size, value and weight.
    """
    n_lots = 0
    for item in order:
        n_lots += int(np.log2(limits[item] + 1)) + 1
    items, sizes = np.empty(n_lots, dtype=np.int64), np.empty(n_lots)
    lot_values, lot_weights = np.empty(n_lots), np.empty(n_lots)
    lot = 0
    for item in order:
        left, size = limits[item], 1.0
        while left > 0:
            size = min(size, left)
            items[lot], sizes[lot] = item, size
            lot_values[lot], lot_weights[lot] = size * values[item], size * weights[item]
            left, size, lot = left - size, 2 * size, lot + 1
    return items[:lot], sizes[:lot], lot_values[:lot], lot_weights[:lot]


@compiled()
def add_up_lots(packings: np.ndarray, items: Indices, sizes: Floats, least: Floats) -> Floats:
    """Packings of lots as counts (n_packings, n_items), on top of the `least` counts."""
    counts = np.empty((len(packings), len(least)))
    for packing in range(len(packings)):
        for item in range(len(least)):
            counts[packing, item] = least[item]
        for lot in range(len(items)):
            counts[packing, items[lot]] += sizes[lot] * packings[packing, lot]
    return counts


@compiled()
def pack_by_table(
    values: Floats, weights: Indices, capacity: int, threshold: float, count: int
) -> np.ndarray:
    """Dynamic programming over whole weights, in time and memory len(values) · capacity.

    Returns packings as rows of flags, the best first. Besides the optimum, the table holds for
    each item the best packing of it with earlier items.
    Up to `count` − 1 of those that are worth more than `threshold` are returned too.
    """
    n_items = len(values)
    is_taken = np.empty((n_items, capacity + 1), dtype=np.bool_)
    best, updated = np.zeros(capacity + 1), np.zeros(capacity + 1)
    worth_with = np.empty(n_items)
    for item in range(n_items):
        worth_with[item] = values[item] + best[capacity - weights[item]]
        _offer(best, updated, is_taken[item], weights[item], values[item])
        best, updated = updated, best

    packings = np.zeros((min(count, n_items + 1), n_items), dtype=np.bool_)
    found = 0
    while found < min(count, n_items):
        last = worth_with.argmax()
        if found and worth_with[last] <= threshold:
            break
        worth_with[last], room = -np.inf, capacity - weights[last]
        packings[found, last] = True
        for item in range(last - 1, -1, -1):
            if is_taken[item, room]:
                packings[found, item] = True
                room -= weights[item]
        found += 1
    return packings[: max(found, 1)]


@compiled(fastmath=True)
def _offer(best: Floats, updated: Floats, is_taken: np.ndarray, weight: int, value: float) -> None:
    """updated[c] = max(best[c], best[c − weight] + value), in a form that vectorises."""
    for room in range(weight):
        updated[room], is_taken[room] = best[room], False
    without, better, flags = best[weight:], updated[weight:], is_taken[weight:]
    for room in range(len(without)):
        candidate = best[room] + value
        flags[room] = candidate > without[room]
        better[room] = max(candidate, without[room])
