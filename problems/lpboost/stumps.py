"""Decision stumps, and the oracle that finds the best of them exactly."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import mgen
from mgen import Floats, Indices, compiled, parallel

from ..shared.cores import slices

_CELLS_AT_ONCE = 500_000  # to sort and rank, since Ctrl-C waits for a compiled call


class Stump(NamedTuple):
    """Votes `sign` where x[feature] > threshold, else −sign. A threshold of −inf is a constant."""

    feature: int
    threshold: float
    sign: int

    def predict(self, points: Floats) -> Floats:
        """The votes on `points` (n, D), each −1 or +1."""
        return np.where(points[:, self.feature] > self.threshold, 1.0, -1.0) * self.sign


class _Features(NamedTuple):
    """The features from number `first` on: their `ranks` (k, m), and their `counts` of values."""

    first: int
    ranks: Indices
    counts: Indices

    def best(
        self, used: Indices, signed: Floats, n_stretches: int, count: int
    ) -> tuple[Indices, Indices, Floats]:
        """The features, cuts and signed edges of the `count` best stumps, best first."""
        edges, cuts = _best_cuts(self.ranks, self.counts, used, signed, signed.sum(), n_stretches)
        places = np.argsort(-np.abs(edges), axis=None, kind="stable")[:count]
        return self.first + places // n_stretches, cuts.ravel()[places], edges.ravel()[places]


class StumpOracle(mgen.PricingOracle[mgen.Column, mgen.Duals]):
    """The stumps with the largest edge Σ w_r y_r h(x_r), over every feature and threshold.

    Each feature is sorted once. A call then costs one pass over the rows of positive weight. It
    returns the best stump of several features, and of several stretches of each where the features
    are few. A column's payload is its `Stump`.

    Parameters
    ----------
    points : array of shape (m, D)
    signs : array of shape (m,)
        The classes, as −1 and +1.
    n_columns : int
    """

    def __init__(self, points: Floats, signs: Floats, n_columns: int) -> None:
        self.signs, self.n_columns = signs, n_columns
        # Each value's rank among the distinct values of its feature, of shape (D, m).
        self.ranks = np.empty(points.shape[::-1], dtype=np.uint32)
        by_feature = np.array(points.T, order="C")
        self._values = np.empty_like(by_feature)  # each feature's distinct values come first
        self._counts = np.empty(len(by_feature), dtype=np.int64)
        for part in slices(len(by_feature), 1 + _CELLS_AT_ONCE // len(points)):
            self._values[part] = np.sort(by_feature[part])
            self._counts[part] = _rank(by_feature[part], self._values[part], self.ranks[part])
        self._n_stretches = math.ceil(3 * n_columns / len(self._values))
        self._crew: parallel.Crew | None = None

    @contextmanager
    def split_over(self, executor: Any) -> Iterator[None]:
        """In this block each worker searches its own features. The columns stay the same."""
        n_features = len(self.ranks)
        n_parts = min(parallel.worker_count(executor), n_features)
        ends = pairwise(n_features * part // n_parts for part in range(n_parts + 1))
        parts = [_Features(a, self.ranks[a:b], self._counts[a:b]) for a, b in ends]
        try:
            with parallel.spread(parts, executor) as self._crew:
                yield
        finally:
            self._crew = None

    def price(self, duals: mgen.Duals) -> mgen.Priced[mgen.Column]:
        used = duals.rows.nonzero()[0]
        signed = duals.rows[used] * self.signs[used]
        count = self.n_columns if duals.seconds_left else 1
        features, cuts, edges = self._search(used, signed, count)
        constant, best_edge = self._column(0, 0, signed.sum()), float(np.abs(edges).max())
        if 0 < best_edge - abs(signed.sum()) < 1e-5 * best_edge and duals.improves(constant):
            # A split that gains next to nothing fits only noise, so the constant goes first.
            return mgen.Priced([constant], reduced_cost_bound=-best_edge - duals.block_dual)
        best = zip(features.tolist(), cuts.tolist(), edges.tolist(), strict=True)
        columns = [self._column(feature, cut, edge) for feature, cut, edge in best if cut > 0]
        return mgen.Priced([*columns, constant], exact=True)

    def _search(self, used: Indices, signed: Floats, count: int) -> tuple[Indices, Indices, Floats]:
        question = used, signed, self._n_stretches, count
        if self._crew is None:
            return _Features(0, self.ranks, self._counts).best(*question)
        answers = self._crew.map(_Features.best, *question)
        features, cuts, edges = map(np.concatenate, zip(*answers, strict=True))
        best = np.argsort(-np.abs(edges), kind="stable")[:count]
        return features[best], cuts[best], edges[best]

    def _column(self, feature: int, cut: int, edge: float) -> _StumpColumn:
        """The stump that splits the ranks below `cut` from the others."""
        threshold = -np.inf
        if cut:
            below, above = self._values.item(feature, cut - 1), self._values.item(feature, cut)
            middle = below / 2 + above / 2
            threshold = middle if below <= middle < above else below
        stump = Stump(feature, threshold, 1 if edge >= 0 else -1)
        return _StumpColumn(stump, self.ranks[feature], cut, self.signs)


class _StumpColumn(mgen.Column):
    """Its margins y_r h(x_r) are computed when asked for, and not kept."""

    cost = 0.0

    def __init__(self, stump: Stump, ranks: Indices, cut: int, signs: Floats) -> None:
        self.payload, self._ranks, self._cut, self._signs = stump, ranks, cut, signs

    @property
    def coefficients(self) -> Floats:
        return _margins(self._ranks, self._cut, self._signs, self.payload.sign)

    def dot(self, rows: Floats) -> float:
        return self.payload.sign * _edge(self._ranks, self._cut, self._signs, rows)

    def magnitude(self, rows: Floats) -> float:
        return float(np.abs(rows).sum())

    def key(self) -> Stump:
        return self.payload


def add_votes(
    sums: Floats, points: Floats, stumps: list[Stump], weights: Floats, targets: Indices
) -> None:
    """Add each stump's weighted votes on `points` (n, D) to its row `targets[i]` of `sums`."""
    features, thresholds, signs = np.array(stumps, dtype=float).reshape(-1, 3).T.copy()
    by_feature = np.ascontiguousarray(points.T)
    _add_votes(sums, by_feature, features.astype(int), thresholds, signs * weights, targets)


@compiled()
def _add_votes(
    sums: Floats,
    by_feature: Floats,
    features: Indices,
    thresholds: Floats,
    votes: Floats,
    targets: Indices,
) -> None:
    for stump in range(len(votes)):
        values, totals = by_feature[features[stump]], sums[targets[stump]]
        threshold, vote = thresholds[stump], votes[stump]
        for row in range(len(values)):
            totals[row] += vote if values[row] > threshold else -vote


@compiled()
def _rank(by_feature: Floats, ordered: Floats, ranks: Indices) -> Indices:
    """Fill `ranks` (D, m), and count each feature's distinct values."""
    counts = np.empty(len(ranks), dtype=np.int64)
    for feature in range(len(ranks)):
        given, values, own, count = by_feature[feature], ordered[feature], ranks[feature], 1
        for row in range(len(given)):
            own[row] = 0
            if values[row] != values[count - 1]:
                values[count] = values[row]
                count += 1
        counts[feature] = count
        # All rows bisect in step and without branches, at many times NumPy's speed.
        while count > 1:
            half = np.uint32(count // 2)
            for row in range(len(given)):
                own[row] += half * (values[own[row] + half] <= given[row])
            count -= count // 2
    return counts


@compiled()
def _best_cuts(
    ranks: Indices, counts: Indices, used: Indices, signed: Floats, total: float, n_stretches: int
) -> tuple[Floats, Indices]:
    """The signed edge and the cut of the best stump in each stretch, both (D, n_stretches).

    The edge of cut c is total − 2 Σ_{rank < c} signed. A cut of 0 means that there is none.
    """
    edges = np.zeros((len(counts), n_stretches))
    cuts = np.zeros((len(counts), n_stretches), dtype=np.int64)
    sums = np.empty((2, ranks.shape[1]))
    for feature in range(len(counts)):
        count, own = counts[feature], ranks[feature]
        sums[:, :count] = 0.0
        for place in range(len(used)):
            # Two sets of sums, so that equal ranks in a row do not wait for each other.
            sums[place & 1, own[used[place]]] += signed[place]
        edge, cut = total, 1
        for stretch in range(n_stretches):
            best = -1.0
            while cut < count and cut * n_stretches <= (stretch + 1) * (count - 1):
                edge -= 2 * (sums[0, cut - 1] + sums[1, cut - 1])
                if abs(edge) > best:
                    best, edges[feature, stretch], cuts[feature, stretch] = abs(edge), edge, cut
                cut += 1
    return edges, cuts


@compiled(fastmath=True)
def _edge(ranks: Indices, cut: int, signs: Floats, weights: Floats) -> float:
    edge = 0.0
    for row in range(len(ranks)):
        edge += signs[row] * (weights[row] if ranks[row] >= cut else -weights[row])
    return edge


@compiled()
def _margins(ranks: Indices, cut: int, signs: Floats, sign: int) -> Floats:
    margins = np.empty(len(ranks))
    for row in range(len(ranks)):
        margins[row] = signs[row] * (sign if ranks[row] >= cut else -sign)
    return margins
