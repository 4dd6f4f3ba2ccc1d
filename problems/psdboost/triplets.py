"""Triplets: mined from labels, or checked as given."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import NearestNeighbors

from mgen import Floats, Indices


def mine_triplets(points: Floats, labels: Indices, n_neighbors: int) -> Indices:
    """Pair each point's nearest neighbours in its class with its nearest outside it.

    Returns (m, 3) row numbers, up to n_neighbors² triplets a point. The only member of a class
    has no neighbour, and serves only as an impostor.
    """
    points = points - points.mean(axis=0)  # distances come from products, which an offset spoils
    triplets = []
    for label in np.unique(labels):
        members, others = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        if len(members) < 2:
            continue
        inside = NearestNeighbors(n_neighbors=min(n_neighbors, len(members) - 1))
        outside = NearestNeighbors(n_neighbors=min(n_neighbors, len(others)))
        near = members[inside.fit(points[members]).kneighbors(return_distance=False)]
        far = others[outside.fit(points[others]).kneighbors(points[members], return_distance=False)]
        roles = np.broadcast_arrays(members[:, None, None], near[:, :, None], far[:, None, :])
        triplets.append(np.stack(roles, axis=-1).reshape(-1, 3))
    if not triplets:
        raise ValueError("every class has one sample, so no point has a neighbour in its class")
    mined = np.concatenate(triplets)
    return mined[np.argsort(mined[:, 0], kind="stable")]


def check_triplets(triplets: ArrayLike, n_points: int) -> Indices:
    """`triplets` as an (m, 3) array of valid row numbers."""
    given = np.asarray(triplets)
    if given.ndim != 2 or given.shape[1] != 3 or not len(given):
        raise ValueError(f"triplets must have shape (m, 3) with m >= 1, not {given.shape}")
    if given.dtype.kind not in "iuf" or (
        given.dtype.kind == "f" and (given != given.round()).any()
    ):
        raise ValueError("triplets must hold whole row numbers of X")
    if given.min() < 0 or given.max() >= n_points:
        row = np.flatnonzero(((given < 0) | (given >= n_points)).any(axis=1))[0]
        raise ValueError(
            f"triplet {row} is {given[row].tolist()}, but the rows of X are 0 to {n_points - 1}"
        )
    return given.astype(np.uint32)
