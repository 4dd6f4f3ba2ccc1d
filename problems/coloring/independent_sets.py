"""Heavy independent sets of a graph given as a boolean matrix. Sets are rows of booleans."""

import time

import numpy as np

import mgen

_WORK_A_SLICE = 20_000_000  # entries read between two looks at the clock
_MOST_STARTS = 200


def greedy_sets(adjacent: np.ndarray, weights: mgen.Floats) -> np.ndarray:
    """Maximal sets: each starts from one heavy vertex, and adds others by two greedy orders."""
    by_weight = (-weights).argsort(kind="stable")
    by_ratio = (-weights / (weights + adjacent @ weights + 1e-300)).argsort(kind="stable")
    starts = by_weight[: max(min(np.count_nonzero(weights), _MOST_STARTS), 1)]
    seeds = np.zeros((len(starts), len(weights)), dtype=bool)
    seeds[np.arange(len(starts)), starts] = True
    sets = np.vstack([_completed(adjacent, seeds, order) for order in (by_weight, by_ratio)])
    return np.array(list({members.tobytes(): members for members in sets}.values()))


def heaviest_set(
    adjacent: np.ndarray, weights: mgen.Floats, threshold: float, deadline: float
) -> tuple[np.ndarray, bool]:
    """Maximal sets heavier than `threshold`, and whether the search for the heaviest finished.

    A long search ends once it has found any, or at the `time.perf_counter()` deadline.
    """
    useful = (weights > 0).nonzero()[0]
    graph, size = adjacent[np.ix_(useful, useful)], len(useful)
    order = graph.sum(axis=0).argsort(kind="stable")  # those in few cliques are covered first
    useful, graph = useful[order], np.ascontiguousarray(graph[np.ix_(order, order)])
    candidates, bounds = np.empty((size + 1, size), dtype=np.int32), np.empty((size + 1, size))
    counts, totals = np.zeros(size + 1, dtype=np.int64), np.zeros(size + 1)
    candidates[0], counts[0] = np.arange(size), size
    _cover_by_cliques(graph, weights[useful], candidates[0], bounds[0])
    found, depth, best = [], 0, threshold
    while depth >= 0:
        depth, is_better = _search(
            graph, weights[useful], candidates, bounds, counts, totals, depth, best
        )
        if is_better:
            best, members = totals[depth], np.zeros(len(weights), dtype=bool)
            members[useful[candidates[np.arange(depth), counts[:depth]]]] = True
            found.append(members)
        elif found or time.perf_counter() >= deadline:
            break
    sets = np.array(found, dtype=bool).reshape(-1, len(weights))
    return _completed(adjacent, sets, (-weights).argsort(kind="stable")), depth < 0


@mgen.compiled()
def _completed(adjacent: np.ndarray, sets: np.ndarray, order: mgen.Indices) -> np.ndarray:
    """The sets, each with every vertex added, in `order`, that still fits."""
    sets = sets.copy()
    for members in sets:
        is_blocked = np.zeros(len(order), dtype=np.bool_)
        for is_seed in (True, False):
            for vertex in order:
                if members[vertex] if is_seed else not is_blocked[vertex]:
                    members[vertex] = True
                    for other in range(len(order)):
                        is_blocked[other] |= adjacent[vertex, other]
    return sets


@mgen.compiled()
def _search(
    adjacent: np.ndarray,
    weights: mgen.Floats,
    candidates: mgen.Indices,
    bounds: mgen.Floats,
    counts: mgen.Indices,
    totals: mgen.Floats,
    depth: int,
    best: float,
) -> tuple[int, bool]:
    """Go on with a depth-first search, until it beats `best` or a slice of work is done.

    At each depth the first counts[depth] candidates are still to be tried, last first, and
    bounds[depth, k] limits the weight of a set among the first k + 1. Returns the depth reached,
    −1 at the end, and whether the vertices chosen above it beat `best`.
    """
    work = 0
    while depth >= 0 and work < _WORK_A_SLICE:
        last = counts[depth] - 1
        if last < 0 or totals[depth] + bounds[depth, last] <= best:
            depth -= 1
            continue
        vertex, counts[depth], size = candidates[depth, last], last, 0
        for other in candidates[depth, :last]:
            candidates[depth + 1, size] = other
            size += not adjacent[vertex, other]
        depth += 1
        counts[depth], totals[depth] = size, totals[depth - 1] + weights[vertex]
        if size == 0 and totals[depth] > best:
            return depth, True
        _cover_by_cliques(adjacent, weights, candidates[depth, :size], bounds[depth])
        work += 100 + size * size
    return depth, False


@mgen.compiled()
def _cover_by_cliques(
    adjacent: np.ndarray, weights: mgen.Floats, vertices: mgen.Indices, bounds: mgen.Floats
) -> None:
    """Cover the weights by cliques, and sort the vertices by when theirs is covered.

    An independent set meets a clique once, so the cliques' weight so far bounds it.
    """
    is_waiting = np.zeros(len(weights), dtype=np.bool_)
    for vertex in vertices:
        is_waiting[vertex] = True
    waiting = is_waiting.nonzero()[0]
    left, clique = weights.copy(), np.empty(len(waiting), dtype=np.int64)
    n_waiting, n_done, total = len(waiting), 0, 0.0
    while n_waiting:
        for place in range(n_waiting):
            clique[place] = waiting[place]
        size, n_fitting, share = 0, n_waiting, np.inf
        while size < n_fitting:
            member, size = clique[size], size + 1
            share, kept = min(share, left[member]), size
            for place in range(size, n_fitting):
                clique[kept] = clique[place]
                kept += adjacent[member, clique[place]]
            n_fitting = kept
        total += share
        for member in clique[:size]:
            left[member] -= share
        kept = 0
        for vertex in waiting[:n_waiting]:
            if left[vertex] > 0:
                waiting[kept], kept = vertex, kept + 1
            else:
                vertices[n_done], bounds[n_done], n_done = vertex, total, n_done + 1
        n_waiting = kept
