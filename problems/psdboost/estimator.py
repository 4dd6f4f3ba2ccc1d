"""The scikit-learn transformer."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import mgen
from mgen import Floats, Indices

from .span import Span, find_span
from .triplets import check_triplets, mine_triplets


class PSDBoost(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a Mahalanobis metric M ⪰ 0, with trace one, that maximises a soft margin on triplets.

    The triplet (i, j, k) has the margin d_M(x_i, x_k)² − d_M(x_i, x_j)². The objective is the mean
    of the smallest fraction `nu` of the margins.

    Parameters
    ----------
    nu : float in (0, 1]
    n_components : int or None
        Keep only this many leading directions of M, rescaled to trace one. None keeps its rank.
    n_neighbors : int
        `fit` pairs this many neighbours of each point with this many impostors.
    max_triplets : int or None
        `fit` draws this many at random from the triplets that it mined, if there are more.
    master : "factored" or "lp"
        "lp" is the paper's master over fixed rank-one columns, and far slower.
    columns_per_iteration : int or None
        How many eigenvectors the oracle returns. None chooses from the dimension.
    epsilon : float
        Stop when no eigenvalue exceeds the master's dual π by more than this.
    gap, time_limit, max_iterations, max_columns, stabilization, callback, progress
        Passed to `mgen.solve`.
    absolute_gap : float or None
        None is `gap` / 1000 times the least mean squared difference along a feature, so that an
        optimum near zero converges whatever the data's scale.
    random_state : int, RandomState or None
        Seeds the draw for `max_triplets`. Nothing else is random.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        L with M = LᵀL. Its rows are orthogonal, and the longest comes first.
    result_ : mgen.Result
        `duals.rows` holds one weight a triplet. Each column's `payload` is its unit vector.
    n_iter_ : int
    """

    def __init__(
        self,
        nu: float = 0.3,
        *,
        n_components: int | None = None,
        n_neighbors: int = 3,
        max_triplets: int | None = 1_000_000,
        master: str = "factored",
        columns_per_iteration: int | None = None,
        epsilon: float = 0.0,
        gap: float = 1e-4,
        absolute_gap: float | None = None,
        time_limit: float | None = None,
        max_iterations: int | None = None,
        max_columns: int | None = None,
        stabilization: Any = "auto",
        callback: Any = None,
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.nu = nu
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.max_triplets = max_triplets
        self.master = master
        self.columns_per_iteration = columns_per_iteration
        self.epsilon = epsilon
        self.gap = gap
        self.absolute_gap = absolute_gap
        self.time_limit = time_limit
        self.max_iterations = max_iterations
        self.max_columns = max_columns
        self.stabilization = stabilization
        self.callback = callback
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Mine triplets from the points X (n, D) and their classes y (n,), and learn the metric."""
        points, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        self._check_parameters()
        check_classification_targets(labels)
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class, so no point has an impostor")
        triplets = mine_triplets(points, labels, self.n_neighbors)
        if self.max_triplets is not None and len(triplets) > self.max_triplets:
            random = check_random_state(self.random_state)
            triplets = triplets[np.sort(random.permutation(len(triplets))[: self.max_triplets])]
        return self._fit(points, triplets)

    def fit_triplets(self, X: ArrayLike, triplets: ArrayLike | None = None) -> Self:
        """Learn the metric from given triplets: anchor, the nearer point, the farther point.

        Pass points X (n, D) and row numbers (m, 3), or only the points themselves as (m, 3, D).
        """
        if triplets is None:
            stacked = np.asarray(X)
            if stacked.ndim != 3 or stacked.shape[1] != 3:
                raise ValueError(
                    "pass X (n, D) with triplets (m, 3), or one array of shape (m, 3, D); "
                    f"got only an array of shape {stacked.shape}"
                )
            X = stacked.reshape(3 * len(stacked), stacked.shape[2])
            triplets = np.arange(3 * len(stacked)).reshape(-1, 3)
        points = validate_data(self, X, dtype=np.float64)
        self._check_parameters()
        return self._fit(points, check_triplets(triplets, len(points)))

    def transform(self, X: ArrayLike) -> Floats:
        """Map X (n, D) to (n, n_components), where Euclidean distance is the learned one."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.components_.T

    def get_mahalanobis_matrix(self) -> Floats:
        """M, of shape (D, D), with trace one."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance, not squared, within each of the pairs (n, 2, D)."""
        check_is_fitted(self)
        points = check_array(pairs, dtype=np.float64, allow_nd=True, ensure_2d=False)
        if points.shape[1:] != (2, self.n_features_in_):
            raise ValueError(
                f"pairs must have shape (n, 2, {self.n_features_in_}), not {points.shape}"
            )
        return np.linalg.norm((points[:, 0] - points[:, 1]) @ self.components_.T, axis=1)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        if self.master not in ("factored", "lp"):
            raise ValueError(f"master must be 'factored' or 'lp', not {self.master!r}")
        mgen.SoftMargin(1, self.nu)
        mgen.Options(gap=self.gap)
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        for name, most in (
            ("n_components", self.n_features_in_),
            ("max_triplets", None),
            ("columns_per_iteration", None),
        ):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1, max_val=most)

    def _fit(self, points: Floats, triplets: Indices) -> Self:
        with mgen.blas_threads_for(min(len(points), triplets.size) * points.shape[1] ** 2):
            span = find_span(points, triplets)
            result = self._solve(span)
        if result.objective is None:
            raise RuntimeError(f"no metric was found before the run ended as {result.status}")

        columns, weights = zip(*result.expand(), strict=True)
        vectors, weights = mgen.spectral_form(mgen.factor_of(columns, np.array(weights)))
        vectors = span.lift(vectors, self.n_features_in_)
        # The sign of an eigenvector is arbitrary. Fixing it makes `transform` repeatable.
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(weights))])
        count = self.n_components or len(weights)
        self.components_ = np.zeros((count, self.n_features_in_))
        self.components_[: len(weights)] = (vectors * np.sqrt(weights)).T[:count]
        self.components_ /= np.linalg.norm(self.components_)
        self.result_ = result.with_columns(lambda column: self._detached(column, span))
        self.n_iter_ = len(result.history)
        if result.status not in (mgen.Status.OPTIMAL, mgen.Status.CONVERGED):
            warnings.warn(
                f"PSDBoost ended as {result.status} with a gap of {result.gap}. "
                "The best metric found is kept.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _solve(self, span: Span) -> mgen.Result[Any, mgen.Duals]:
        rows, is_factored = span.rows, self.master == "factored"
        master: mgen.MasterProblem[Any, mgen.Duals]
        if is_factored:
            master = mgen.FactoredMarginMaster(rows, self.nu)
            n_columns = 8 + rows.dimension // 16 if rows.is_dense else 24
        else:
            master, n_columns = mgen.SoftMarginMaster(rows.n_rows, self.nu), 4
        absolute_gap = self.absolute_gap
        if absolute_gap is None:
            absolute_gap = 1e-3 * self.gap * span.smallest_variance
        return mgen.solve(
            master,
            mgen.EigenvectorOracle(rows, self.columns_per_iteration or n_columns),
            gap=self.gap,
            absolute_gap=absolute_gap,
            min_improvement=self.epsilon,
            patience=100 if is_factored else mgen.Options.patience,
            time_limit=self.time_limit,
            max_iterations=self.max_iterations,
            max_columns=self.max_columns,
            stabilization=self.stabilization,
            callback=self.callback,
            progress=self.progress,
        )

    def _detached(self, column: mgen.Column, span: Span) -> mgen.Column:
        """The column in the user's features, and without its reference to the training data."""
        vector = span.lift(column.payload[:, None], self.n_features_in_)[:, 0]
        return mgen.Column(0, column.coefficients if self.master == "lp" else (), payload=vector)
