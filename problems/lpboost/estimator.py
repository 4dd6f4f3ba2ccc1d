"""The scikit-learn classifier."""

import math
import time
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

import mgen
from mgen import Floats, parallel

from ..shared.classifier import OneVsOneClassifier
from ..shared.dense import dense
from ..shared.fitting import (
    FINISHED,
    Keep,
    Result,
    deadline_after,
    interrupted,
    on_ctrl_c,
    part_way_to,
    solve_by,
    warn_if_unfinished,
)
from .choice import choose_nu
from .learners import LearnerOracle
from .stumps import Stump, StumpOracle, add_votes

_ZERO_MARGIN = 1e-7


class _Vote(NamedTuple):
    """What one pair of classes has learned."""

    nu: float
    result: Result


@dataclass(eq=False, repr=False)
class LPBoostClassifier(parallel.ExecutorMixin, OneVsOneClassifier):
    """The weighted vote of weak classifiers with the largest soft margin.

    The objective is the mean of the smallest fraction `nu` of the margins y Σ θ_i h_i(x), where
    h is −1 or +1 and Σ θ = 1. Several classes get one such vote for each pair.

    Parameters
    ----------
    nu : float in (0, 1], or "auto"
        "auto" lowers ν until the optimal margin is about 1.3 / √m on m rows.
    estimator : classifier that takes `sample_weight`, or None
        None searches all decision stumps exactly, which proves a bound.
    master : "multipliers" or "lp"
        "lp" is the paper's master, which solves its LP exactly in every iteration.
    columns_per_iteration : int
        The most stumps added at once, beside the constant one.
    gap, max_columns, progress
        Passed to `mgen.solve`.
    max_iterations : int or None
        The most iterations for one ν and one pair. None is no limit with stumps, and 200 otherwise.
    time_limit : float or None
        Seconds for the whole fit, shared among the pairs.
    class_weight, decision_function_shape, break_ties
        As in scikit-learn's SVC.
    random_state : int, RandomState or None
        Seeds the copies of `estimator`.
    executor : concurrent.futures executor, Dask client or None
        Its workers split the stumps' features. Clones share it, and pickles drop it.

    Attributes
    ----------
    estimators_ : list
        Each is a `Stump` or a fitted copy of `estimator`, and votes +1 for its pair's second class.
    estimator_weights_, estimator_pairs_ : arrays of shape (len(estimators_),)
        The weights θ, and the number of each one's pair.
    nu_ : float, or array of shape (n_pairs,) for more than two classes
    results_ : list of mgen.Result
        One for each pair. `result_` is the one with the largest gap.
    """

    nu: float | str = "auto"
    _: KW_ONLY
    estimator: Any = None
    master: str = "multipliers"
    columns_per_iteration: int = 48
    gap: float = 1e-4
    max_columns: int | None = None
    max_iterations: int | None = None
    time_limit: float | None = None
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    progress: bool = False
    random_state: Any = None
    executor: Any = None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the points X (n, D) and their classes y (n,)."""
        self._check_parameters()
        deadline = deadline_after(self.time_limit)
        self._forget()
        X, y = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr")
        points, random = dense(X), check_random_state(self.random_state)
        kept, weights, pairs = self._split(y, sample_weight)
        problems = pairs.problems
        spans = [problems.span(pair) for pair in range(len(problems))]
        votes: dict[int, _Vote] = {}

        def keep_unfinished() -> None:
            signed = -problems.signs * weights[problems.rows]
            unreached = [_constant(float(signed[span].sum())) for span in spans[len(votes) :]]
            if votes:
                self._keep([_detached(vote) for vote in votes.values()] + unreached)

        with mgen.one_blas_thread, on_ctrl_c(keep_unfinished):
            for pair, span in enumerate(spans):
                own_deadline = part_way_to(deadline, 1 / (len(spans) - pair))
                order = problems.rows[span].argsort()  # the duals follow the order of X
                rows, keep = problems.rows[span][order], partial(votes.__setitem__, pair)
                oracle = self._oracle(points[kept[rows]], -problems.signs[span][order], random)
                with self._workers(oracle):
                    keep(_detached(self._boost(oracle, weights[rows], own_deadline, keep)))
        self._keep(list(votes.values()))
        self._warn()
        return self

    def _keep(self, votes: list[_Vote]) -> None:
        """Set the fitted attributes, from one vote for each pair."""
        nus, results = [vote.nu for vote in votes], [vote.result for vote in votes]
        voters = [(c.payload, w, pair) for pair, r in enumerate(results) for c, w in r.expand()]
        self.estimators_ = [learner for learner, _, _ in voters]
        self.estimator_weights_ = np.array([weight for _, weight, _ in voters])
        self.estimator_pairs_ = np.array([pair for _, _, pair in voters])
        self.nu_ = nus[0] if len(nus) == 1 else np.array(nus)
        self.results_ = results
        self.result_ = max(results, key=lambda r: (r.status == "interrupted", r.gap or 0.0))

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the weight θ, of shape (D,). Constant votes do not count."""
        check_is_fitted(self)
        totals = np.zeros(self.n_features_in_)
        for learner, weight in zip(self.estimators_, self.estimator_weights_, strict=True):
            if not isinstance(learner, Stump):
                totals += weight * learner.feature_importances_
            elif learner.threshold > -np.inf:
                totals[learner.feature] += weight
        return totals / (totals.sum() or 1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        if self.nu != "auto":
            mgen.SoftMargin(1, self.nu)  # type: ignore[arg-type]
        if self.master not in ("multipliers", "lp"):
            raise ValueError(f"master must be 'multipliers' or 'lp', not {self.master!r}")
        if self.estimator is not None and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"the estimator {self.estimator!r} does not take sample_weight")
        if self.estimator is not None and self.executor is not None:
            raise ValueError("executor splits the search for stumps, so it needs estimator=None")
        check_scalar(self.columns_per_iteration, "columns_per_iteration", Integral, min_val=1)
        mgen.Options(gap=self.gap, time_limit=self.time_limit, max_iterations=self.max_iterations)

    def _oracle(self, points: Floats, signs: Floats, random: Any) -> StumpOracle | LearnerOracle:
        if self.estimator is None:
            return StumpOracle(points, signs, self.columns_per_iteration)
        return LearnerOracle(self.estimator, points, signs, random)

    def _workers(self, oracle: StumpOracle | LearnerOracle) -> AbstractContextManager[None]:
        if self.executor is None or not isinstance(oracle, StumpOracle):
            return nullcontext()
        return oracle.split_over(self.executor)

    def _boost(
        self,
        oracle: StumpOracle | LearnerOracle,
        weights: Floats,
        deadline: float,
        keep: Keep[_Vote],
    ) -> _Vote:
        """One pair's vote. `keep` gets each earlier one, as interrupted."""
        method: Any = self.master
        master = mgen.SoftMarginMaster(len(weights), 1.0, importance=weights, method=method)
        limit = self.max_iterations or (None if self.estimator is None else 200)

        if deadline < math.inf or limit == 1:
            # So that the first iteration has a vote, should it be the last.
            shares = master.loss.shares
            found = oracle.price(mgen.Duals(shares, -1.0, seconds_left=0.0)).columns
            master.add_columns([max(found, key=lambda column: column.dot(shares))])

        def note(result: Result) -> None:
            if result.objective is not None:
                keep(_Vote(master.loss.nu, interrupted(result)))

        limits = {"max_columns": self.max_columns, "max_iterations": limit}
        solve = partial(solve_by, deadline, master, oracle, note, **limits)

        def solve_roughly(absolute_gap: float) -> float | None:
            if time.perf_counter() >= deadline:
                return None
            note(result := solve(gap=0.15, absolute_gap=absolute_gap))
            return None if result.status == "time_limit" else result.objective

        nu: Any = self.nu
        if nu == "auto":
            nu = choose_nu(master, oracle.signs, solve_roughly)
        master.set_nu(nu)
        return _Vote(nu, solve(gap=self.gap, absolute_gap=_ZERO_MARGIN, progress=self.progress))

    def _warn(self) -> None:
        for result in self.results_:
            is_default_limit = result.status == "iteration_limit" and self.max_iterations is None
            if result.status not in FINISHED and not is_default_limit:
                warn_if_unfinished(result, "LPBoost", "vote", stacklevel=3)
                return
        if any((result.objective or 0.0) <= _ZERO_MARGIN for result in self.results_):
            cause = f"nu={self.nu} is too small for this data (raise it, or use nu='auto')"
            warnings.warn(
                f"{'no weak classifier beats chance' if self.nu == 'auto' else cause}: no vote has "
                "a positive margin, so the best one may be constant and predict nothing.",
                stacklevel=3,
            )

    def _decide(self, X: Any) -> Floats:
        points = dense(validate_data(self, X, dtype=np.float64, accept_sparse="csr", reset=False))
        sums = np.zeros((len(self.results_), len(points)))
        is_stump = np.array([isinstance(learner, Stump) for learner in self.estimators_])
        stumps = [learner for learner in self.estimators_ if isinstance(learner, Stump)]
        weights, pairs = self.estimator_weights_, self.estimator_pairs_
        add_votes(sums, points, stumps, weights[is_stump], pairs[is_stump])
        for place in np.flatnonzero(~is_stump):
            sums[pairs[place]] += weights[place] * self.estimators_[place].predict(points)
        return -sums.T


del LPBoostClassifier.executor  # the field's default would hide the property of the mixin


def _detached(vote: _Vote) -> _Vote:
    """The vote, with columns that no longer refer to the training data."""
    return _Vote(vote.nu, vote.result.with_columns(lambda c: mgen.Column(0, (), payload=c.payload)))


def _constant(balance: float) -> _Vote:
    """For a pair that Ctrl-C left unreached: its second class if `balance` > 0, else its first."""
    result, stump = interrupted(), Stump(0, -np.inf, 1 if balance > 0 else -1)
    result.columns, result.weights = [mgen.Column(0, (), payload=stump)], np.ones(1)
    return _Vote(math.nan, result)
