"""Max-cut and the Lovász number."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import mgen
from mgen import Floats, Indices, Status

from .program import SDP
from .result import SDPResult
from .solve import solve_sdp


@dataclass(eq=False)
class Cut:
    """A cut of a graph, and how far from the best it can be.

    Attributes
    ----------
    status : Status
        "optimal" if the bound proves the cut, and "converged" if only the relaxation is solved.
    objective : float
        The weight of the edges between the two sides.
    bound : float or None
        No cut is heavier.
    sides : array of shape (n,)
        0 or 1 for each node.
    relaxation : SDPResult
    seconds : float
    """

    status: Status
    message: str
    objective: float
    bound: float | None
    sides: Indices = field(repr=False)
    relaxation: SDPResult = field(repr=False)
    seconds: float

    @property
    def gap(self) -> float | None:
        """|objective − bound| / max(|objective|, |bound|), or None without a bound."""
        return mgen.relative_gap(self.objective, self.bound)


def _adjacency(graph: Any) -> Any:
    """The edge weights as a symmetric CSR array without loops."""
    shape = np.shape(graph)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"a graph is a square matrix of edge weights, not of shape {shape}")
    weights = sparse.csr_array(graph if sparse.issparse(graph) else np.asarray(graph), dtype=float)
    if not np.isfinite(weights.data).all():
        raise ValueError("the edge weights hold NaN or infinity")
    if abs(weights - weights.T).max() > 1e-12 * abs(weights).max():
        raise ValueError("the edge weights must be symmetric: add the transpose to one triangle")
    return weights - sparse.diags_array(weights.diagonal())


def max_cut_sdp(graph: Any) -> SDP:
    """max ⟨Laplacian / 4, X⟩ with diag X = 1, for symmetric edge weights of shape (n, n)."""
    weights = _adjacency(graph)
    size = weights.shape[0]
    nodes = np.arange(size)
    diagonal = sparse.coo_array((np.ones(size), (nodes, nodes * (size + 1))), (size, size**2))
    laplacian = sparse.diags_array(weights.sum(axis=1)) - weights
    return SDP(laplacian / 4, diagonal, 1, 1, maximize=True)


def max_cut(graph: Any, *, n_roundings: int = 100, random_state: Any = 0, **options: Any) -> Cut:
    """A heavy cut: the SDP, rounded by random hyperplanes, each improved by moving single nodes.

    `graph` holds symmetric edge weights, of shape (n, n). `options` go to `solve_sdp`.
    """
    started = time.perf_counter()
    if n_roundings < 1:
        raise ValueError(f"n_roundings must be at least 1, not {n_roundings!r}")
    weights = _adjacency(graph)
    relaxation = solve_sdp(max_cut_sdp(weights), **options)
    random, factor = np.random.default_rng(random_state), relaxation.factor
    limit, least_gain = options.get("time_limit"), 1e-12 * abs(weights).max()
    best, best_signs = 0.0, np.ones(len(factor))
    for _ in range(n_roundings):
        signs = np.where(factor @ random.normal(size=factor.shape[1]) < 0, -1.0, 1.0)
        _climb(signs, weights @ signs, weights.indptr, weights.indices, weights.data, least_gain)
        if (weight := float((signs < 0) @ (weights @ (signs > 0)))) > best:
            best, best_signs = weight, signs
        if limit is not None and time.perf_counter() - started >= limit:
            break

    status, message, bound = relaxation.status, relaxation.message, relaxation.bound
    if status is Status.OPTIMAL:
        status, message = Status.CONVERGED, "the SDP is solved, but a heavier cut may exist"
    if bound is not None:
        if (weights.data == weights.data.round()).all():
            bound = float(math.floor(bound + 1e-9 * max(abs(bound), 1)))
        bound = max(bound, best)
        if bound - best <= options.get("gap", 1e-4) * bound:
            status, message = Status.OPTIMAL, "the bound meets the cut"
    sides = (best_signs != best_signs[0]).astype(int)
    return Cut(status, message, best, bound, sides, relaxation, time.perf_counter() - started)


@mgen.compiled()
def _climb(
    signs: Floats, sums: Floats, starts: Indices, others: Indices, weights: Floats, least: float
) -> None:
    """Move nodes across while that gains more than `least`. `sums` is weights · signs."""
    has_moved = True
    while has_moved:
        has_moved = False
        for node in range(len(signs)):
            if signs[node] * sums[node] > least:
                signs[node], has_moved = -signs[node], True
                for entry in range(starts[node], starts[node + 1]):
                    sums[others[entry]] += 2 * signs[node] * weights[entry]


def lovasz_theta(graph: Any, **options: Any) -> SDPResult:
    """max Σ X_ij with Tr X = 1 and X_ij = 0 on the edges, the nonzeros of `graph` (n, n).

    No independent set is larger than the result's `bound`. `options` go to `solve_sdp`.
    """
    edges = sparse.triu(_adjacency(graph), format="coo")
    size, count = edges.shape[0], edges.nnz
    rows = np.r_[np.zeros(size, dtype=int), 1 + np.arange(count)]
    places = np.r_[np.arange(size) * (size + 1), edges.row.astype(np.int64) * size + edges.col]
    constraints = sparse.coo_array((np.ones(len(rows)), (rows, places)), (count + 1, size**2))
    sides, ones = np.r_[1.0, np.zeros(count)], np.ones((size, 1))
    all_ones = aslinearoperator(ones) @ aslinearoperator(ones.T)
    return solve_sdp(SDP(all_ones, constraints, sides, sides, maximize=True), **options)
