"""An exact 0-1 knapsack for weights of any size, in bounded memory."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.tolerances import Tolerances
from mgen.interrupts import raise_if_stopped
from mgen.numerics.compiler import compiled

STEPS_A_SLICE = 2_000_000  # of a compiled search, between two looks at Ctrl-C and the clock
_FIRST_STEPS_AN_ITEM = 3_000  # about the least that the frontier spends on one
_MOST_STATES, _WIDEST_FRONTIER = 20_000_000, 1_000_000
_TIE = 1 + Tolerances.rounding  # many packings tie with the best, and must not all be visited


class Packed(NamedTuple):
    """The best packing found, as flags (n_items,), and a bound on the worth of any.

    The bound is None if that packing is optimal.
    """

    packing: np.ndarray
    bound: float | None


def pack_by_branching(values: Floats, weights: Any, capacity: Any, deadline: float) -> Packed:
    """Branch-and-bound, which ends soon after the `time.perf_counter()` deadline.

    Values and weights are positive, in descending order of value / weight. Weights of type int64,
    with a capacity below 2⁶², are added exactly.

    A short depth-first search settles most knapsacks. Where it does not, dynamic programming
    takes as many of the first items as memory allows, and the search branches on the others only.
    """
    search = _Search(values, weights, capacity, deadline)
    if not search.branch(_FIRST_STEPS_AN_ITEM * (len(values) + 1)):
        search.extend_frontier()
        if not search.branch(math.inf):
            return Packed(search.packing, _relaxed_worth(values, weights, capacity, 0, 0)[0] * _TIE)
    return Packed(search.packing, None)


def is_past(deadline: float) -> bool:
    """Whether a search must end. Raises KeyboardInterrupt in a worker of an interrupted run."""
    raise_if_stopped()
    return time.perf_counter() >= deadline


class _Search:
    """The best packing so far, and the frontier of the first items.

    The frontier holds, by ascending load, their packings that no lighter one matches in worth.
    """

    def __init__(self, values: Floats, weights: Any, capacity: Any, deadline: float) -> None:
        self.packing, self._best = np.zeros(len(values), dtype=bool), 0.0
        self._values, self._weights, self._capacity = values, weights, capacity
        self._deadline = deadline
        self._loads, self._worths = np.zeros(1, dtype=weights.dtype), np.zeros(1)
        # For each item of the frontier: every state's parent, plus n_parents if it takes the item.
        self._trail: list[tuple[Any, int]] = []

    def extend_frontier(self) -> None:
        """Add items until memory or time runs out.

        A state is dropped once even its room, filled at the best ratio left, cannot reach the best.
        """
        values, weights, n_states = self._values, self._weights, 0
        ratios = np.append(values[1:] / weights[1:], 0.0)
        for value, weight, next_ratio in zip(values, weights, ratios, strict=True):
            n_parents = len(self._loads)
            n_states += n_parents
            is_full = n_parents > _WIDEST_FRONTIER or n_states > _MOST_STATES
            if not n_parents or is_full or is_past(self._deadline):
                return
            n_fitting = self._loads.searchsorted(self._capacity - weight, side="right")
            loads = np.concatenate([self._loads, self._loads[:n_fitting] + weight])
            worths = np.concatenate([self._worths, self._worths[:n_fitting] + value])
            order = loads.argsort(kind="stable")
            records = np.maximum.accumulate(worths[order])
            order = order[np.append(True, records[1:] > records[:-1])]
            hopes = worths[order] + (self._capacity - loads[order]) * next_ratio
            order = order[hopes >= max(records[-1], self._best)]
            self._loads, self._worths = loads[order], worths[order]
            self._trail.append((order.astype(np.int32), n_parents))

    def branch(self, most_steps: float) -> bool:
        """Search the items beyond the frontier, and say whether the search finished."""
        if not len(self._loads):
            return True
        values, weights, first = self._values, self._weights, len(self._trail)
        size = len(values) + 1
        # From each item on: the least weight, which ends a hopeless scan for one that fits.
        lightest = np.minimum.accumulate(weights[::-1])[::-1].copy()
        path, best_path = np.full(size, first), np.empty(size, dtype=np.int64)
        rooms, totals = np.full(size, self._capacity, dtype=weights.dtype), np.zeros(size)
        frontier = first, self._loads, self._worths
        depth = 0
        while depth >= 0 and most_steps > 0:
            steps = int(min(most_steps, STEPS_A_SLICE))
            depth, self._best, n_taken, state = _branch(
                values, weights, lightest, frontier, path, rooms, totals, depth,
                self._best, best_path, steps,
            )  # fmt: skip
            if state >= 0:
                self._keep(best_path[:n_taken], state)
            most_steps = 0 if is_past(self._deadline) else most_steps - steps
        return depth < 0

    def _keep(self, taken: Indices, state: int) -> None:
        self.packing[:] = False
        self.packing[taken] = True
        for item, (parents, n_parents) in reversed(list(enumerate(self._trail))):
            self.packing[item], state = divmod(int(parents[state]), n_parents)


@compiled()
def _branch(
    values: Floats,
    weights: Any,
    lightest: Any,
    frontier: tuple[int, Any, Floats],
    path: Indices,
    rooms: Any,
    totals: Floats,
    depth: int,
    best: float,
    best_path: Indices,
    steps: int,
) -> tuple[int, float, int, int]:
    """Go on with a depth-first search for about this many steps.

    The items path[:depth] are packed, with the worth totals[depth], and leave rooms[depth].
    path[depth] is the next to try. The best state of the frontier that fits completes a packing.

    Returns the depth, −1 at the end, and the best worth. If that rose, the packing is
    best_path[:n_taken] with the frontier's `state`, which are returned too. Else `state` is −1.
    """
    first, loads, worths = frontier
    n_taken, state, n_copied = 0, -1, 0
    is_new, is_greedy = True, False
    while depth >= 0 and steps > 0:
        item, room, total = path[depth], rooms[depth], totals[depth]
        if is_new:
            fitting = np.searchsorted(loads, room, side="right") - 1
            if fitting >= 0 and total + worths[fitting] > best:
                best, n_taken, state = total + worths[fitting], depth, fitting
                for level in range(n_copied, depth):
                    best_path[level] = path[level]
                n_copied = depth
        while item < len(values) and lightest[item] <= room < weights[item]:
            item, steps, is_greedy = item + 1, steps - 1, False
        is_new = item < len(values) and weights[item] <= room
        if is_new and not is_greedy:  # taking the item with the best ratio keeps the bound
            hope, n_read = _relaxed_worth(values, weights, room, first, item)
            is_new, steps = total + hope > best * _TIE, steps - n_read
        if is_new:
            path[depth], depth = item, depth + 1
            path[depth], rooms[depth] = item + 1, room - weights[item]
            totals[depth] = total + values[item]
        else:
            depth -= 1
            path[max(depth, 0)] += 1
            n_copied = min(n_copied, depth)
        is_greedy, steps = is_new and first == 0, steps - 5
    return depth, best, n_taken, state


@compiled()
def _relaxed_worth(
    values: Floats, weights: Any, room: Any, n_first: int, resume: int
) -> tuple[float, int]:
    """Dantzig's bound for the first items and those from `resume` on, and how many it read."""
    worth, n_read = 0.0, 0
    for start, stop in ((0, n_first), (resume, len(values))):
        for item in range(start, stop):
            if weights[item] > room:
                return worth + values[item] * (room / weights[item]), n_read
            worth, room, n_read = worth + values[item], room - weights[item], n_read + 1
    return worth, n_read
