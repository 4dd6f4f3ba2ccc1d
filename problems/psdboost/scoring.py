"""How well some placed points agree with triplets."""

import numpy as np
from numpy.typing import ArrayLike

from mgen import Floats, Indices

from .triplets import check_triplets


def margins_of(points: Floats, triplets: ArrayLike, names: str = "rows of X") -> Floats:
    """‖anchor − farther‖² − ‖anchor − nearer‖² for row numbers (m, 3) of `points` (n, k)."""
    near, far = _squared_distances(points, check_triplets(triplets, len(points), names))
    return far - near


def verdicts(margins: Floats) -> np.ndarray:
    """+1 for a positive margin, and −1 for a negative one or a tie."""
    return np.where(margins > 0, 1, -1)


def agreement(margins: Floats) -> float:
    """The share of the margins that are positive."""
    return float(np.mean(margins > 0))


def soft_error(near: Floats, far: Floats) -> float:
    """The share of anchors whose impostors (n, k) are nearer than their neighbours, made smooth."""
    is_real = (near < np.inf) & (far < np.inf)
    near, far = (np.sqrt(np.where(is_real, side, 0.0)) for side in (near, far))
    leads = ((far - near) / np.maximum(far + near, 1e-300)).sum(axis=1)
    return float(np.mean(1 - np.tanh(20 * leads / np.maximum(is_real.sum(axis=1), 1)))) / 2


def triplet_error(points: Floats, triplets: Indices) -> float:
    """The `soft_error` of the triplets (m, 3) of `points` (n, k)."""
    near, far = _squared_distances(points, triplets)
    return soft_error(near[:, None], far[:, None])


def _squared_distances(points: Floats, triplets: Indices) -> list[Floats]:
    anchors = points[triplets[:, 0]]
    return [np.square(anchors - points[triplets[:, role]]).sum(axis=1) for role in (1, 2)]
