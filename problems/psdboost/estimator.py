"""The scikit-learn transformer."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

import mgen
from mgen import Floats, Indices

from ..shared.dense import dense
from ..shared.fitting import (
    STOPPED_BY_USER,
    Result,
    deadline_after,
    interrupted,
    on_ctrl_c,
    part_way_to,
    solve_until_ctrl_c,
    warn_if_unfinished,
)
from .losses import Loss, check_loss
from .metric import MahalanobisMetric
from .rows import TripletRows
from .span import Span, find_span
from .triplets import check_triplets, mine_triplets, unstack
from .tuning import Step, seed, tune_on_labels, tune_on_triplets

_MOST_VARIANCE_RATIO = 1e14
_Map = Callable[[Floats], Floats]


@dataclass(eq=False, repr=False)
class PSDBoost(MahalanobisMetric):
    """Learn a Mahalanobis metric M ⪰ 0, with trace one, that maximises a soft margin on triplets.

    The triplet (i, j, k) has the margin d_M(x_i, x_k)² − d_M(x_i, x_j)². The objective is the mean
    of the smallest fraction `nu` of the margins.

    Parameters
    ----------
    nu : float in (0, 1], or "auto"
        A number means the paper's problem on the features as they are. "auto" frees the features of
        their units, chooses ν and a shrinkage, and mines the triplets again as the metric improves.
    loss : "auto", "hinge", "exponential" or "logistic"
        The hinge is the paper's loss, and the others are BoostMetric's. "auto" is the hinge, or the
        logistic loss if `temperature` is a number.
    temperature : float or "auto"
        To a smooth loss what `nu` is to the hinge. It has the units of a margin.
    n_components : int or None
        Keep only this many leading directions of M, rescaled to trace one. None keeps its rank.
    n_neighbors : int
        `fit` pairs this many neighbours of each point with this many impostors.
    max_triplets : int or None
        Where `fit` would mine more, it draws the anchors at random.
    master : "factored" or "lp"
        "lp" is the paper's master over fixed rank-one columns, and far slower.
    columns_per_iteration : int or None
        How many eigenvectors the oracle returns. None chooses from the dimension.
    epsilon : float
        Stop when no eigenvalue exceeds the master's dual π by more than this.
    time_limit : float or None
        Seconds for the whole fit.
    gap, max_iterations, max_columns, stabilization, callback, progress
        Passed to `mgen.solve`.
    absolute_gap : float or None
        None is `gap` / 1000 times a small squared difference of the data, so that an optimum
        near zero converges whatever the data's scale.
    random_state : int, RandomState or None
        Seeds the draw for `max_triplets`. Nothing else is random.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        L with M = LᵀL. Its rows are orthogonal, and the longest comes first.
    result_ : mgen.Result
        `duals.rows` holds one weight a triplet. Each column's `payload` is its direction.
    nu_, shrinkage_ : float
        Those of the last problem solved, which `result_` describes. A smooth loss has ν = NaN.
    n_iter_ : int
    """

    nu: Any = "auto"
    _: KW_ONLY
    loss: str = "auto"
    temperature: Any = "auto"
    n_components: int | None = None
    n_neighbors: int = 3
    max_triplets: int | None = 1_000_000
    master: str = "factored"
    columns_per_iteration: int | None = None
    epsilon: float = 0.0
    gap: float = 1e-4
    absolute_gap: float | None = None
    time_limit: float | None = None
    max_iterations: int | None = None
    max_columns: int | None = None
    stabilization: Any = "auto"
    callback: Any = None
    progress: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Mine triplets from the points X (n, D) and their classes y (n,), and learn the metric."""
        points, labels = validate_data(
            self, X, y, dtype=np.float64, accept_sparse="csr", ensure_min_samples=2
        )
        deadline, points = self._check_parameters(), dense(points)
        check_classification_targets(labels)
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has only one class, so no point has an impostor")
        anchors = np.arange(len(points))
        if self.max_triplets is not None and len(points) * self.n_neighbors**2 > self.max_triplets:
            drawn = check_random_state(self.random_state).permutation(len(points))
            anchors = np.sort(drawn[: math.ceil(self.max_triplets / self.n_neighbors**2)])

        name, loss = self._chosen_loss()

        def mine(mapped: Floats) -> Indices:
            end = part_way_to(deadline, 0.3 if loss is None else 0.5)
            return mine_triplets(mapped, labels, self.n_neighbors, anchors, end)[
                : self.max_triplets
            ]

        with mgen.blas_threads_for(len(points) * points.shape[1] ** 2):
            if loss is None:
                tune = partial(tune_on_labels, points, labels, mine, name)
                return self._fit_tuned(points, tune, deadline)
            return self._fit_as_given(points, mine(points), loss, deadline)

    def fit_triplets(self, X: Any, triplets: ArrayLike | None = None) -> Self:
        """Learn the metric from given triplets: anchor, the nearer point, the farther point.

        Pass points X (n, D) and row numbers (m, 3), or only the points themselves as (m, 3, D).
        """
        X, triplets = unstack(X, triplets)
        points = validate_data(self, X, dtype=np.float64, accept_sparse="csr")
        deadline, points = self._check_parameters(), dense(points)
        rows = check_triplets(triplets, len(points))
        name, loss = self._chosen_loss()
        with mgen.blas_threads_for(min(len(points), rows.size) * points.shape[1] ** 2):
            if loss is None:
                tune = partial(tune_on_triplets, points, rows, name)
                return self._fit_tuned(points, tune, deadline)
            return self._fit_as_given(points, rows, loss, deadline)

    def _chosen_loss(self) -> tuple[str, Loss | None]:
        return check_loss(self.loss, self.nu, self.temperature, default="hinge")

    def _check_parameters(self) -> float:
        """Check them, and return the `time.perf_counter()` reading at which time runs out."""
        if self.master not in ("factored", "lp"):
            raise ValueError(f"master must be 'factored' or 'lp', not {self.master!r}")
        if self._chosen_loss()[0] != "hinge" and self.master == "lp":
            raise ValueError("master='lp' solves only the hinge loss")
        mgen.Options(gap=self.gap, time_limit=self.time_limit)
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        for name, most in (
            ("n_components", self.n_features_in_),
            ("max_triplets", None),
            ("columns_per_iteration", None),
        ):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1, max_val=most)
        return deadline_after(self.time_limit)

    def _fit_as_given(self, points: Floats, triplets: Indices, loss: Loss, deadline: float) -> Self:
        span = find_span(points, triplets, loss.name != "hinge")
        if span.variances.max() > _MOST_VARIANCE_RATIO * span.variances.min():
            raise ValueError(
                "the features differ in scale by more than 1e7, which double precision cannot "
                "resolve in their squares: standardise them, or use nu='auto' "
                "and temperature='auto'"
            )
        self.nu_, self.shrinkage_ = loss.nu, 0.0
        lift = partial(span.lift, n_features=self.n_features_in_)
        self._keep(self._solve(span, loss, deadline, None), lift, lift)
        warn_if_unfinished(self.result_, "PSDBoost", "metric", stacklevel=3)
        learned = TripletRows(points @ self.components_.T, triplets[:: 1 + len(triplets) // 1000])
        if learned.sizes.mean() < 1e-6 * span.variances.min():
            warnings.warn(
                f"at {loss} the optimal metric has collapsed onto a direction in which the "
                "points hardly differ, as nearly collinear features allow. Raise it.",
                stacklevel=3,
            )
        return self

    def _fit_tuned(self, points: Floats, tune: Callable[..., Step], deadline: float) -> Self:
        """Solve the step that `tune(deadline, keep)` chooses."""

        def keep_rough(step: Step) -> None:
            if step.rough is not None:
                self._keep_step(points, step, interrupted(step.rough))

        step = tune(part_way_to(deadline, 0.8), keep_rough)
        with on_ctrl_c(partial(keep_rough, step)):
            result = self._solve(step.span, step.loss, deadline, step.rough)
        self._keep_step(points, step, result)
        warn_if_unfinished(result, "PSDBoost", "metric", stacklevel=3)
        return self

    def _keep_step(self, points: Floats, step: Step, result: Result) -> None:
        self.nu_, self.shrinkage_ = step.loss.nu, step.shrinkage

        def lift(vectors: Floats) -> Floats:
            return step.basis @ step.span.lift(vectors, step.basis.shape[1])

        def to_metric(learned: Floats) -> Floats:
            factor = step.factor(learned)
            if self.n_components is None:
                return factor
            # The leading directions of the mapped points do not depend on the features' units.
            mapped = (points - points.mean(axis=0)) @ factor
            return factor @ np.linalg.eigh(mapped.T @ mapped)[1][:, -self.n_components :]

        self._keep(result, lift, to_metric)

    def _keep(self, result: Result, lift: _Map, to_metric: _Map) -> None:
        """`lift` maps vectors to the user's features, and `to_metric` the solved factor."""
        if result.objective is None:
            raise RuntimeError(f"no metric was found before the run ended as {result.status}")
        columns, weights = zip(*result.expand(), strict=True)
        factor = to_metric(mgen.factor_of(columns, np.array(weights)))
        self._set_components(factor, self.n_components, STOPPED_BY_USER in result.message)

        def detached(column: mgen.Column) -> mgen.Column:
            """In the user's features, and without its reference to the training data."""
            margins = column.coefficients if self.master == "lp" else ()
            return mgen.Column(0, margins, payload=lift(column.payload[:, None])[:, 0])

        self.result_, self.n_iter_ = result.with_columns(detached), len(result.history)

    def _solve(self, span: Span, loss: Loss, deadline: float, rough: Result | None) -> Result:
        """The last solve, from a `rough` solution if there is one."""
        rows, is_factored = span.rows, self.master == "factored"
        master: mgen.MasterProblem[Any, mgen.Duals]
        if is_factored:
            master = mgen.FactoredMarginMaster(rows, **loss.keywords)
            if rough is not None:
                master.start_from(mgen.factor_of(rough.columns, rough.weights))
            n_columns = 8 + rows.dimension // 16 if rows.is_dense else 24
        else:
            master, n_columns = mgen.SoftMarginMaster(rows.n_rows, loss.nu), 4
        absolute_gap = self.absolute_gap
        if absolute_gap is None:
            # The median, since one wild point decides every mean.
            sizes = rows.sizes[:: 1 + rows.n_rows // 1000]
            typical = np.median(sizes[sizes > 0]) / rows.dimension if sizes.any() else math.inf
            absolute_gap = 1e-3 * self.gap * loss.scale(float(min(span.variances.min(), typical)))
        oracle = mgen.EigenvectorOracle(rows, self.columns_per_iteration or n_columns)
        if deadline < math.inf or self.max_iterations == 1:
            seed(master, oracle)
        return solve_until_ctrl_c(
            deadline,
            master,
            oracle,
            gap=self.gap,
            absolute_gap=absolute_gap,
            min_improvement=self.epsilon,
            patience=100 if is_factored else mgen.Options.patience,
            max_iterations=self.max_iterations,
            max_columns=self.max_columns,
            stabilization=self.stabilization,
            callback=self.callback,
            progress=self.progress,
        )
