"""Graph colouring. A column is an independent set: the vertices that take one colour."""

import time
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import mgen

from ..shared.outcome import Plan, solved
from .independent_sets import greedy_sets, heaviest_set

MAX_VERTICES = 10_000_000
_MOST_JOINED = 5_000  # vertices that have an edge


def color_graph(
    edges: ArrayLike, n_vertices: int, *, relax: bool = False, **options: Any
) -> mgen.IntegerResult:
    """Colour the vertices with the fewest colours, so that the ends of each edge differ.

    `edges` has shape (n_edges, 2). The solution lists each vertex's colour, or with `relax` the
    weighted independent sets. All are counted from 0. `options` are those of `mgen.solve_integer`.
    """
    ends = _checked_edges(edges, n_vertices)
    vertices = _vertices_with_a_row(ends, n_vertices)
    ends, size = vertices.searchsorted(ends), len(vertices)
    adjacent = np.zeros((size, size), dtype=bool)
    adjacent[ends[:, 0], ends[:, 1]] = adjacent[ends[:, 1], ends[:, 0]] = True
    clique = max(greedy_sets(~adjacent, 1.0 + adjacent.sum(axis=0) / size), key=np.sum)
    classes = [mgen.Column(1, members) for members in _by_saturation(adjacent)]
    master = mgen.LinearMaster(
        row_lower=np.ones(size), columns=classes, min_column_cost=1, initial_duals=clique
    )
    search = {
        "branching": mgen.RyanFoster(covering=True, priority=(1.0 + adjacent.sum(axis=0)) ** 4),
        "start": [(c, 1) for c in classes],
    }
    oracle = IndependentSets(adjacent)
    describe = partial(_weighted_sets if relax else _colors, vertices, n_vertices)
    return solved(master, oracle, describe, partial(_fault, oracle), relax, search, options)


class IndependentSets(mgen.PricingOracle[mgen.Column, mgen.Duals]):
    """Greedy sets while any improves, and then the heaviest. It obeys `Together` and `Apart`."""

    has_whole_costs = True

    def __init__(self, adjacent: np.ndarray) -> None:
        self.adjacent = adjacent
        self._decisions: Any = None

    def price(self, duals: mgen.Duals) -> mgen.Priced[mgen.Column]:
        deadline = time.perf_counter() + duals.seconds_left
        if duals.decisions != self._decisions:
            self._decisions, self._merged = duals.decisions, self._merge(duals.decisions)
        groups, adjacent = self._merged
        weights = np.bincount(groups, duals.rows).astype(float)
        threshold = duals.cost_weight * (1 + mgen.Tolerances.optimality / 10)
        sets = greedy_sets(adjacent, weights)
        sets = sets[(-sets.astype(float) @ weights).argsort(kind="stable")[:50]]
        # A clique's weights add up to a bound at once, which often ends the run.
        used = weights.nonzero()[0]
        is_exact = adjacent[np.ix_(used, used)].sum() >= len(used) * (len(used) - 1)
        if sets[0] @ weights <= threshold and not is_exact:
            sets, is_exact = heaviest_set(adjacent, weights, threshold, deadline)
        return mgen.Priced([mgen.Column(1, members) for members in sets[:, groups]], exact=is_exact)

    def revalidate(self, column: mgen.Column) -> mgen.Column | None:
        """The same set at the cost 1, or None if it is not independent in this graph."""
        members, entries = column.entries()
        if column.is_ray or (entries != 1).any() or (members >= len(self.adjacent)).any():
            return None
        return None if self.adjacent[np.ix_(members, members)].any() else column.replace(cost=1.0)

    def _merge(self, decisions: Any) -> tuple[mgen.Indices, np.ndarray]:
        """Each vertex's group of those that go together, and which groups are adjacent."""
        adjacent, together = self.adjacent.copy(), sparse.lil_array(self.adjacent.shape)
        for decision in decisions:
            graph = together if isinstance(decision, mgen.Together) else adjacent
            graph[decision.first, decision.second] = graph[decision.second, decision.first] = True
        groups = connected_components(together, directed=False)[1]
        merged = np.zeros((groups.max() + 1,) * 2, dtype=bool)
        first, second = adjacent.nonzero()
        merged[groups[first], groups[second]] = True
        return groups, merged


def _checked_edges(edges: ArrayLike, n_vertices: int) -> mgen.Indices:
    if not 1 <= n_vertices <= MAX_VERTICES:
        raise ValueError(f"a graph must have 1 to {MAX_VERTICES:,} vertices, not {n_vertices}")
    ends = np.array(edges) if np.size(edges) else np.zeros((0, 2), dtype=int)
    if ends.dtype.kind not in "iu" or ends.shape[1:] != (2,):
        raise ValueError("edges must be pairs of vertex numbers")
    if ((ends < 0) | (ends >= n_vertices)).any():
        raise ValueError(f"edges must join vertices from 0 to {n_vertices - 1}")
    if len(loops := ends[ends[:, 0] == ends[:, 1]]):
        raise ValueError(f"vertex {loops[0, 0]} is joined to itself, so it can have no colour")
    return ends.astype(np.int64)


def _vertices_with_a_row(ends: mgen.Indices, n_vertices: int) -> mgen.Indices:
    """All, so that rows and vertices are numbered alike, unless isolated ones would cost much."""
    joined = np.unique(ends) if len(ends) else np.zeros(1, dtype=np.int64)
    if len(joined) > _MOST_JOINED:
        raise ValueError(f"at most {_MOST_JOINED:,} vertices may have an edge, not {len(joined):,}")
    return np.arange(n_vertices) if n_vertices <= min(2 * len(joined), _MOST_JOINED) else joined


def _by_saturation(adjacent: np.ndarray) -> np.ndarray:
    """A colouring by DSATUR, as (n_colours, n_vertices): the vertex that sees most goes next."""
    classes, sees = np.zeros_like(adjacent), np.zeros_like(adjacent)
    urgency = adjacent.sum(axis=0) / len(adjacent)
    for _ in range(len(adjacent)):
        vertex = urgency.argmax()
        color = sees[:, vertex].argmin()
        urgency += adjacent[vertex] & ~sees[color]
        sees[color] |= adjacent[vertex]
        classes[color, vertex], urgency[vertex] = True, -np.inf
    return classes[classes.any(axis=1)]


def _fault(oracle: IndependentSets, sets: Plan) -> str | None:
    """What is wrong with a colouring, whole or fractional."""
    covered = np.zeros(len(oracle.adjacent))
    for column, weight in sets:
        if oracle.revalidate(column) is None:
            return "a colour is not an independent set"
        covered[column.entries()[0]] += weight
    return "a vertex has no colour" if covered.min() < 1 - mgen.Tolerances.claim else None


def _colors(vertices: mgen.Indices, n_vertices: int, sets: Plan) -> list[int]:
    """Each vertex's colour. Those that are not among `vertices` are isolated, and take 0."""
    firsts = np.argmax([column.dense(len(vertices)) for column, _ in sets], axis=0)
    colors = np.zeros(n_vertices, dtype=int)
    colors[vertices] = np.unique(firsts, return_inverse=True)[1]
    return colors.tolist()


def _weighted_sets(vertices: mgen.Indices, n_vertices: int, sets: Plan) -> list[dict[str, Any]]:
    """The isolated vertices join the sets of the first row, whose weights add up to 1 or more."""
    is_isolated, described = np.ones(n_vertices, dtype=bool), []
    is_isolated[vertices] = False
    for column, weight in sets:
        rows = column.entries()[0]
        members = vertices[rows]
        if 0 in rows:
            members = np.sort(np.r_[members, is_isolated.nonzero()[0]])
        described.append({"weight": weight, "vertices": members.tolist()})
    return described
