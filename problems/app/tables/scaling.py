"""Freeing features of their units, for the learners that measure distances."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from mgen import Floats

from ...shared.dense import dense, varying

_USUAL_RANGES = (1.0, 20.0)


class Scaling(NamedTuple):
    """x ↦ (x − offsets) / units, with both of shape (D,)."""

    offsets: Floats
    units: Floats

    @classmethod
    def none(cls, n_features: int) -> Self:
        return cls(np.zeros(n_features), np.ones(n_features))

    @classmethod
    def fitted_to(cls, points: Any) -> Self:
        """Standardise each feature, unless they all share one range, as pixels and flags do.

        Standardising those would blow up the ones that are almost always zero. They get one common
        unit. Sparse points stay sparse: each feature is divided by its largest size.
        """
        n_points, n_features = points.shape
        if sparse.issparse(points):
            lows, highs = (
                ends.toarray().ravel() for ends in (points.min(axis=0), points.max(axis=0))
            )
            off_floor = np.bincount(points.indices, minlength=n_features) / n_points
        else:
            lows, highs = points.min(axis=0), points.max(axis=0)
            off_floor = np.count_nonzero(points != lows, axis=0) / n_points
        if max(-lows.min(), highs.max()) > 1e150:
            raise ValueError("a feature is over 1e150 in size, and its square would overflow")
        ranges, varies = highs - lows, varying(lows, highs)
        if not varies.any():
            return cls.none(n_features)
        whole = highs[varies].max() - lows[varies].min()
        is_narrow = varies & (ranges < whole / 8)
        if np.median(ranges[varies]) >= whole / 2 and (off_floor[is_narrow] < 0.1).all():
            unit = 1.0 if _USUAL_RANGES[0] <= whole <= _USUAL_RANGES[1] else whole
            # A constant far from the others would pass for variance under gamma="scale".
            offsets = np.zeros(n_features) if sparse.issparse(points) else np.where(varies, 0, lows)
            return cls(offsets, np.full(n_features, unit))
        if sparse.issparse(points):
            sizes = np.maximum(-lows, highs)
            return cls(np.zeros(n_features), np.where(sizes > 0, sizes, 1.0))
        # A flag stays as it is: standardised, a rare one would outweigh every other feature.
        is_flag = (lows == 0) & (highs == 1) & (points == points.round()).all(axis=0)
        return cls(points.mean(axis=0), np.where(varies & ~is_flag, points.std(axis=0), 1.0))

    def apply(self, points: Any) -> Any:
        """The scaled points (n, D)."""
        if not self.offsets.any():
            if (self.units == 1).all():
                return points
            if sparse.issparse(points):
                values = points.data / self.units[points.indices]
                return sparse.csr_array((values, points.indices, points.indptr), points.shape)
        return (dense(points) - self.offsets) / self.units
