"""The subspace in which the triplets' points differ.

Outside it every margin is zero. Trace spent there would beat any negative optimum, and make every
distance zero, so the metric is learned inside it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

import mgen
from mgen import Floats, Indices

from .pairs import PairedRows
from .rows import TripletRows

# Differences this small, relative to those of the features involved, are rounding.
_NULL_VARIANCE = 1e-12


class Span(NamedTuple):
    """The triplets in orthonormal coordinates of their span, and the way back.

    Attributes
    ----------
    rows : TripletRows
    features : integer array of shape (d,)
        The features that vary.
    basis : array of shape (d, rank), or None when those features are independent
    variances : array of shape (d,)
        The mean squared difference along each of those features.
    """

    rows: TripletRows
    features: Indices
    basis: Floats | None
    variances: Floats

    def lift(self, vectors: Floats, n_features: int) -> Floats:
        """Vectors (rank, k) of the span, in the original features: (n_features, k)."""
        lifted = np.zeros((n_features, vectors.shape[1]))
        lifted[self.features] = vectors if self.basis is None else self.basis @ vectors
        return lifted


def find_span(points: Floats, triplets: Indices, paired: bool = False) -> Span:
    """Restrict `points` (n, D) to the span of the differences within `triplets` (m, 3).

    With `paired`, the rows are `PairedRows`.
    """
    flops = 10 * points.size * min(points.shape)
    return mgen.interruptible_if_long(lambda: _find_span(points, triplets, paired), flops)


def _find_span(points: Floats, triplets: Indices, paired: bool) -> Span:
    kind = PairedRows if paired else TripletRows
    # The copy holds only the points in use, in an order that keeps each triplet's points close.
    rows = TripletRows(points, triplets).subset(np.arange(len(triplets)))
    if paired:
        rows = PairedRows(rows.points, rows.triplets)
    magnitudes = np.abs(rows.points[0])
    rows.points -= rows.points[0].copy()
    uniform = np.full(rows.n_rows, 1 / rows.n_rows)
    variances = rows.spread_diagonal(uniform)
    if not np.isfinite(variances @ variances):
        raise ValueError("the features are too large to square: rescale them")
    features = np.flatnonzero(variances > np.square(4 * np.finfo(float).eps * magnitudes))
    if not len(features):
        raise ValueError("the points of every triplet are identical, so no metric can be learned")
    if variances.max() < 1e-140:
        raise ValueError("the features are too small to square: rescale them")
    if len(features) < rows.dimension:
        rows = kind(rows.points.take(features, axis=1), rows.triplets)

    basis = _basis(rows, uniform, np.sqrt(variances[features]))
    if basis is not None:
        rows = kind(rows.points @ basis, rows.triplets)
    return Span(rows, features, basis, variances[features])


def _basis(rows: TripletRows, uniform: Floats, scales: Floats) -> Floats | None:
    """An orthonormal basis (D, rank) of the span, or None when it is the whole space.

    The rank is judged with each feature divided by its scale, so that units do not decide it.
    """
    outer = None
    if rows.dimension > len(rows.points):
        # Wide data: the points themselves span few directions, and no D × D matrix is needed.
        outer, coordinates = np.linalg.qr((rows.points / scales).T)
        correlation = TripletRows(coordinates.T, rows.triplets).spread(uniform)
    else:
        correlation = rows.spread(uniform) / scales / scales[:, None]
        _, _, rank, _ = lapack.dpstrf(correlation, tol=1e3 * _NULL_VARIANCE)
        if rank == rows.dimension:
            return None
    values, vectors = np.linalg.eigh(correlation)
    vectors = vectors[:, values > _NULL_VARIANCE * values[-1]]
    if outer is not None:
        vectors = outer @ vectors
    return np.linalg.qr(scales[:, None] * vectors)[0]
