"""What a fitted Mahalanobis metric can do, however it was learned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

import mgen
from mgen import Floats

from .scoring import agreement, margins_of, verdicts
from .triplets import unstack

_MOST_HURRIED_FLOPS = 5e9
_MILD_RATIO = 1e-6  # of two features' weights, at which an SVD leaves the lesser ten digits


class MahalanobisMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass calls `_set_components` in `fit`."""

    def transform(self, X: Any) -> Floats:
        """Map X (n, D) to (n, n_components), where Euclidean distance is the learned one."""
        check_is_fitted(self)
        kinds = [np.float64, np.float32]
        points = validate_data(self, X, dtype=kinds, accept_sparse="csr", reset=False)
        return (points @ self.components_.T).astype(points.dtype, copy=False)

    def get_mahalanobis_matrix(self) -> Floats:
        """M, of shape (D, D), with trace one."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """The distance between two points, as a function that no later fit changes."""
        check_is_fitted(self)
        return partial(_distance, self.components_.copy())

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance, not squared, within each of the pairs (n, 2, D)."""
        check_is_fitted(self)
        points = check_array(pairs, dtype=np.float64, allow_nd=True, ensure_2d=False)
        if points.shape[1:] != (2, self.n_features_in_):
            raise ValueError(
                f"pairs must have shape (n, 2, {self.n_features_in_}), not {points.shape}"
            )
        return np.linalg.norm((points[:, 0] - points[:, 1]) @ self.components_.T, axis=1)

    def triplet_margins(self, X: Any, triplets: ArrayLike | None = None) -> Floats:
        """d(anchor, farther)² − d(anchor, nearer)², for triplets as `fit_triplets` takes them."""
        check_is_fitted(self)
        X, triplets = unstack(X, triplets)
        points = validate_data(self, X, dtype=np.float64, accept_sparse="csr", reset=False)
        return margins_of(points @ self.components_.T, triplets)

    def predict_triplets(self, X: Any, triplets: ArrayLike | None = None) -> np.ndarray:
        """+1 where the metric agrees with a triplet, and −1 where it does not or ties."""
        return verdicts(self.triplet_margins(X, triplets))

    def score_triplets(self, X: Any, triplets: ArrayLike | None = None) -> float:
        """The share of the triplets that the metric agrees with."""
        return agreement(self.triplet_margins(X, triplets))

    def _set_components(self, factor: Floats, count: int | None, is_hurried: bool = False) -> None:
        """From F (D, k) with M = F Fᵀ up to scale: the `count` leading directions, trace one.

        After Ctrl-C it `is_hurried`, and a large F serves as it is, without being made orthogonal.
        """
        flops = 20 * factor.size * min(factor.shape)
        if is_hurried and count is None and flops > _MOST_HURRIED_FLOPS:
            self.components_ = factor.T / np.linalg.norm(factor)
            return
        axes = mgen.interruptible_if_long(lambda: _axes(factor), flops)
        # The sign of an eigenvector is arbitrary. Fixing it makes `transform` repeatable.
        rank = axes.shape[1]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(rank)])
        components = np.zeros((count or rank, len(factor)))
        components[:rank] = axes.T[:count]
        self.components_ = components / np.linalg.norm(components)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _axes(factor: Floats) -> Floats:
    """A (D, rank) with A Aᵀ = F Fᵀ and orthogonal columns, the longest first."""
    sizes = np.linalg.norm(factor, axis=1, keepdims=True)
    if sizes[sizes > 0].min() > _MILD_RATIO * sizes.max():
        vectors, weights = mgen.spectral_form(factor)
        return vectors * np.sqrt(weights)
    # A feature in large units has a tiny row, which an SVD would round away. So the rank is judged
    # on rows of one size, and the factor is then only rotated, which keeps each row's digits.
    vectors, weights = mgen.spectral_form(factor / np.where(sizes > 0, sizes, 1.0))
    reduced = sizes * vectors * np.sqrt(weights)
    return reduced @ np.linalg.svd(reduced, full_matrices=False)[2].T


def _distance(
    components: Floats, first: ArrayLike, second: ArrayLike, squared: bool = False
) -> float:
    length = float(np.linalg.norm(components @ np.subtract(first, second, dtype=float)))
    return length**2 if squared else length
