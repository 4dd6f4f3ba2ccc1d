"""The features as the estimators take them: dense, and without those that are constant."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mgen import Floats, Tolerances

MAX_DENSE_CELLS = 500_000_000


def dense(points: Any) -> Floats:
    """The points as an array. Raises ValueError for a sparse matrix that is too large for that."""
    if not sparse.issparse(points):
        return points
    if math.prod(points.shape) > MAX_DENSE_CELLS:
        raise ValueError(
            f"sparse input is made dense here, so it may have at most {MAX_DENSE_CELLS:,} cells, "
            f"not {points.shape[0]:,} × {points.shape[1]:,}"
        )
    return points.toarray()


def varying(lows: Floats, highs: Floats) -> np.ndarray:
    """Which features range from `lows` (D,) to `highs` by more than rounding."""
    return highs - lows > Tolerances.rounding * np.maximum(np.abs(lows), np.abs(highs))
