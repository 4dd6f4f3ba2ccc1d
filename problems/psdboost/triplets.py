"""Triplets: mined from labels, or checked as given."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from mgen import Floats, Indices

from .neighbors import find_neighbors


def mine_triplets(
    points: Floats,
    labels: Indices,
    n_neighbors: int,
    anchors: Indices | None = None,
    deadline: float = math.inf,
) -> Indices:
    """Pair each anchor's nearest neighbours in its class with its nearest outside it.

    Returns (m, 3) row numbers, up to n_neighbors² triplets an anchor. By default every point is
    one. The only member of a class has no neighbour, and serves only as an impostor.
    """
    if anchors is None:
        anchors = np.arange(len(points))
    found = find_neighbors(points, labels, anchors, min(n_neighbors, len(points)), False, deadline)
    if len(found.anchors) < len(anchors):
        message = f"time_limit left time to mine triplets for only {len(found.anchors):,} points."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    triplets = found.triplets()
    if not len(triplets):
        raise ValueError("every class has one sample, so no point has a neighbour in its class")
    return triplets


def unstack(X: Any, triplets: ArrayLike | None) -> tuple[Any, ArrayLike]:
    """Points (n, D) and row numbers (m, 3), also where X alone holds the points as (m, 3, D)."""
    if triplets is not None:
        return X, triplets
    stacked = np.asarray(X)
    if stacked.ndim != 3 or stacked.shape[1] != 3:
        raise ValueError(
            "pass X (n, D) with triplets (m, 3), or one array of shape (m, 3, D); "
            f"got only an array of shape {stacked.shape}"
        )
    count = 3 * len(stacked)
    return stacked.reshape(count, stacked.shape[2]), np.arange(count).reshape(-1, 3)


def check_triplets(triplets: ArrayLike, n_points: int, points: str = "rows of X") -> Indices:
    """`triplets` as an (m, 3) array of valid row numbers. Messages speak of `points`."""
    given = np.asarray(triplets)
    if given.ndim != 2 or given.shape[1] != 3 or not len(given):
        raise ValueError(f"triplets must have shape (m, 3) with m >= 1, not {given.shape}")
    if given.dtype.kind not in "iuf" or (
        given.dtype.kind == "f" and (given != given.round()).any()
    ):
        raise ValueError(f"triplets must hold whole row numbers, which count the {points}")
    if given.min() < 0 or given.max() >= n_points:
        row = np.flatnonzero(((given < 0) | (given >= n_points)).any(axis=1))[0]
        raise ValueError(
            f"triplet {row} is {given[row].tolist()}, but the {points} are 0 to {n_points - 1}"
        )
    return given.astype(np.uint32)
