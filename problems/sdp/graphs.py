"""Max-cut and the Lovász number."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import mgen
from mgen import Floats, Indices, Status, Tolerances

from .program import SDP
from .result import SDPResult, eigenvector_columns
from .solve import GAP, solve_sdp

_LARGEST_DENOMINATOR = 10**6


@dataclass(eq=False)
class Cut:
    """A cut of a graph, and how far from the best it can be.

    Attributes
    ----------
    status : Status
        "optimal" if the bound proves the cut, and "converged" if only the relaxation is solved.
    objective : float
        The weight of the edges between the two sides.
    bound : float
        No cut is heavier.
    sides : array of shape (n,)
        0 or 1 for each node.
    relaxation : SDPResult
    seconds : float
    """

    status: Status
    message: str
    objective: float
    bound: float
    sides: Indices = field(repr=False)
    relaxation: SDPResult = field(repr=False)
    seconds: float

    @property
    def gap(self) -> float | None:
        """|objective − bound| / max(|objective|, |bound|)."""
        return mgen.relative_gap(self.objective, self.bound)


def _weights(graph: Any) -> Any:
    """The edge weights as a CSR array."""
    shape = np.shape(graph)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"a graph is a square matrix of edge weights, not of shape {shape}")
    weights = sparse.csr_array(graph if sparse.issparse(graph) else np.asarray(graph), dtype=float)
    if not np.isfinite(weights.data).all():
        raise ValueError("the edge weights hold NaN or infinity")
    return weights


def _symmetric(weights: Any) -> Any:
    """The same weights without loops, once they are seen to be symmetric."""
    weights = weights - sparse.diags_array(weights.diagonal())
    if (difference := abs(weights - weights.T)).nnz:
        # Each edge is judged by the lighter of its two nodes, so a heavy edge hides no other.
        degrees, (first, second) = abs(weights).sum(axis=1), difference.nonzero()
        allowed = 100 * Tolerances.rounding * np.minimum(degrees[first], degrees[second])
        if (difference.data > allowed).any():
            raise ValueError(
                "the edge weights must be symmetric: add the transpose to one triangle"
            )
    return weights


def max_cut_sdp(graph: Any) -> SDP:
    """max ⟨Laplacian / 4, X⟩ with diag X = 1, for symmetric edge weights of shape (n, n)."""
    return _relaxation(_symmetric(_weights(graph)))


def _relaxation(weights: Any) -> SDP:
    size = weights.shape[0]
    nodes = np.arange(size)
    diagonal = sparse.coo_array((np.ones(size), (nodes, nodes * (size + 1))), (size, size**2))
    laplacian = sparse.diags_array(weights.sum(axis=1)) - weights
    return SDP(laplacian / 4, diagonal, 1, 1, maximize=True)


class _Core:
    """A graph without its isolated nodes, which then cost neither time nor memory.

    Attributes
    ----------
    nodes : array of shape (k,)
        Those with an edge, or just node 0.
    weights : CSR array of shape (k, k)
    """

    def __init__(self, graph: Any) -> None:
        weights = _weights(graph)
        self.n_nodes = weights.shape[0]
        is_kept = np.diff(weights.indptr) > 0
        if not is_kept.all():
            is_kept[weights.indices if weights.nnz else 0] = True
            weights = weights[is_kept.nonzero()[0]][:, is_kept.nonzero()[0]]
        self.nodes, self.weights = is_kept.nonzero()[0], _symmetric(weights)

    def padded(self, values: Any) -> Any:
        """Rows (k, ...) among zeros (n, ...), whose memory is claimed only when it is written."""
        whole = np.zeros((self.n_nodes, *values.shape[1:]), dtype=values.dtype, order="F")
        whole[self.nodes] = values
        return whole

    def relaxation(self, options: dict[str, Any]) -> SDPResult:
        """The result of the core's SDP. A `trace_bound` counts the isolated nodes too."""
        if (bound := options.get("trace_bound")) is not None and bound > 0:
            options = options | {"trace_bound": bound * len(self.nodes) / self.n_nodes}
        return solve_sdp(_relaxation(self.weights), **options)

    def widened(self, result: SDPResult) -> SDPResult:
        """That result for the whole graph. The isolated nodes share one more axis of the factor."""
        n_kept, n_isolated = len(self.nodes), self.n_nodes - len(self.nodes)
        if not n_isolated:
            return result

        def with_axis(vectors: Floats, entry: float) -> Floats:
            whole = self.padded(np.c_[vectors, np.zeros(n_kept)])
            whole[:, -1] = entry
            whole[self.nodes, -1] = 0.0
            return whole

        vectors = np.array([column.payload for column in result.columns]).reshape(-1, n_kept).T
        result.columns = eigenvector_columns(with_axis(vectors, 1 / math.sqrt(n_isolated)))
        result.weights = np.r_[result.weights, n_isolated]
        result.factor = with_axis(result.factor, 1.0)
        result.trace_bound += n_isolated
        if (duals := result.duals) is not None:
            if len(duals) > n_kept:  # the diagonal's duals take over that of the trace bound
                result.duals = np.r_[self.padded(duals[:n_kept] + duals[-1]), 0.0]
            else:
                result.duals = self.padded(duals)
        return result


def relax_max_cut(graph: Any, **options: Any) -> SDPResult:
    """As `solve_sdp(max_cut_sdp(graph))`, without spending anything on isolated nodes."""
    started, core = time.perf_counter(), _Core(graph)
    result = core.widened(core.relaxation(options))
    result.seconds = time.perf_counter() - started
    return result


def max_cut(graph: Any, *, n_roundings: int = 100, random_state: Any = 0, **options: Any) -> Cut:
    """A heavy cut: the SDP, rounded by random hyperplanes, each improved by moving single nodes.

    `graph` holds symmetric edge weights, of shape (n, n). `options` go to `solve_sdp`.
    """
    started = time.perf_counter()
    if n_roundings < 1:
        raise ValueError(f"n_roundings must be at least 1, not {n_roundings!r}")
    core = _Core(graph)
    weights, relaxation = core.weights, core.relaxation(options)
    status, message = relaxation.status, relaxation.message
    if status is Status.OPTIMAL:
        status, message = Status.CONVERGED, "the SDP is solved, but a heavier cut may exist"
    limit = 0 if status is Status.INTERRUPTED else options.get("time_limit")
    best, signs = 0.0, np.ones(len(core.nodes))
    try:
        for rounded in islice(_roundings(weights, relaxation.factor, random_state), n_roundings):
            if (weight := float((rounded < 0) @ (weights @ (rounded > 0)))) > best:
                best, signs = weight, rounded
            if limit is not None and time.perf_counter() - started >= limit:
                break
    except KeyboardInterrupt:
        if mgen.is_nested():
            raise
        status, message = Status.INTERRUPTED, "stopped by the user"

    bound = _bound_on_cuts(weights, relaxation.bound, best)
    if bound - best <= options.get("gap", GAP) * bound:
        status, message = Status.OPTIMAL, "the bound meets the cut"
    sides = core.padded((signs != signs[0]).astype(int))
    relaxation = core.widened(relaxation)
    return Cut(status, message, best, bound, sides, relaxation, time.perf_counter() - started)


def _roundings(weights: Any, factor: Floats, random_state: Any) -> Iterator[Floats]:
    """Cuts as signs (n,), without end."""
    random = np.random.default_rng(random_state)
    least_gains = 100 * Tolerances.rounding * abs(weights).sum(axis=1)
    while True:
        signs = np.where(factor @ random.normal(size=factor.shape[1]) < 0, -1.0, 1.0)
        _climb(signs, weights @ signs, weights.indptr, weights.indices, weights.data, least_gains)
        yield signs


def _bound_on_cuts(weights: Any, relaxed: float | None, best: float) -> float:
    """The SDP's bound, rounded down to a value that a cut can have. `best` is one such value."""
    all_positive = float(np.maximum(weights.data, 0).sum()) / 2
    if relaxed is None or not all_positive:
        return max(all_positive, best)
    # The Laplacian's diagonal was rounded, and so is each weight as a multiple of the step.
    bound = relaxed + Tolerances.rounding * float(np.abs(weights.data).sum())
    if step := _common_step(np.abs(weights.data)):
        bound = step * math.floor(bound * (1 + Tolerances.optimality) / step)
    if abs(bound - best) <= Tolerances.optimality * best:
        return best
    return min(bound, all_positive) if bound > best else max(all_positive, best)


def _common_step(sizes: Floats) -> float | None:
    """A number of which all these positive ones are multiples, up to rounding."""
    if sizes.max() < 2**53 and (sizes == sizes.round()).all():
        return float(np.gcd.reduce(sizes.astype(np.int64)))
    smallest, denominator = float(sizes.min()), 1
    while denominator <= _LARGEST_DENOMINATOR:
        multiples = sizes * (denominator / smallest)
        is_fractional = np.abs(multiples - multiples.round()) > Tolerances.rounding * multiples
        if not is_fractional.any():
            return smallest / denominator
        fraction = Fraction(multiples[is_fractional.argmax()]).limit_denominator(
            _LARGEST_DENOMINATOR
        )
        denominator *= max(fraction.denominator, 2)
    return None


@mgen.compiled()
def _climb(
    signs: Floats, sums: Floats, starts: Indices, others: Indices, weights: Floats, least: Floats
) -> None:
    """Move nodes across while that gains more than their `least`. `sums` is weights · signs."""
    has_moved = True
    while has_moved:
        has_moved = False
        for node in range(len(signs)):
            if signs[node] * sums[node] > least[node]:
                signs[node], has_moved = -signs[node], True
                for entry in range(starts[node], starts[node + 1]):
                    sums[others[entry]] += 2 * signs[node] * weights[entry]


def lovasz_theta(graph: Any, **options: Any) -> SDPResult:
    """max Σ X_ij with Tr X = 1 and X_ij = 0 on the edges, the nonzeros of `graph` (n, n).

    No independent set is larger than the result's `bound`. `options` go to `solve_sdp`.
    """
    edges = sparse.triu(_symmetric(_weights(graph)), format="coo")
    size, count = edges.shape[0], edges.nnz
    rows = np.r_[np.zeros(size, dtype=int), 1 + np.arange(count)]
    places = np.r_[np.arange(size) * (size + 1), edges.row.astype(np.int64) * size + edges.col]
    constraints = sparse.coo_array((np.ones(len(rows)), (rows, places)), (count + 1, size**2))
    sides, ones = np.r_[1.0, np.zeros(count)], np.ones((size, 1))
    all_ones = aslinearoperator(ones) @ aslinearoperator(ones.T)
    return solve_sdp(SDP(all_ones, constraints, sides, sides, maximize=True), **options)
