"""The estimator."""

import math
import time
import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

import mgen
from mgen import Floats, Indices

from ..psdboost.losses import Loss, check_loss
from ..psdboost.scoring import agreement, margins_of, verdicts
from ..psdboost.triplets import check_triplets
from ..shared.fitting import (
    Result,
    deadline_after,
    interrupted,
    on_ctrl_c,
    part_way_to,
    warn_if_unfinished,
)
from .groups import Groups
from .master import GramMaster, refit
from .rows import GramRows
from .tuning import Choice, leading, path_of, tune

_MOST_OBJECTS = 1_000_000
_LARGEST_GRAM = 20_000  # objects, whose matrix takes 3.2 GB
_FINAL_REFITS = 10


@dataclass(eq=False, repr=False)
class TripletEmbedding(BaseEstimator):
    """Place n objects from comparisons alone: (i, j, k) says that i is nearer to j than to k.

    It solves the problem of `PSDBoost` over the Gram matrices K ⪰ 0 with trace at most one. By
    default it then refits the leading directions, at a rank and a temperature that it chooses on
    held-out triplets. A number for `nu` or `temperature` gives the convex optimum itself.

    Parameters
    ----------
    nu : float in (0, 1], or "auto"
        For the hinge loss: maximise the mean of the smallest fraction ν of the margins.
    loss : "auto", "hinge", "exponential" or "logistic"
        "auto" is the logistic loss, or the hinge if `nu` is a number.
    temperature : float or "auto"
        For a smooth loss, in the units of a margin. The mean squared distance is about 2 / n.
    n_components : int or None
        Refit in this many dimensions.
    n_objects : int or None
        None is the highest object number plus one.
    time_limit : float or None
        Seconds for the whole fit.
    gap, max_iterations, callback, progress
        Passed to `mgen.solve` for the convex problem.

    Attributes
    ----------
    embedding_ : array of shape (n_objects, rank)
        Centred and along its principal axes, longest first, within each group.
    groups_ : integer array of shape (n_objects,)
        Objects that triplets link share a number. One in no triplet has −1, and lies at the origin.
    result_ : mgen.Result
        Of the convex problem. `duals.rows` holds one weight a triplet.
    nu_, temperature_ : float
        Those under which `embedding_` was fitted. The one that the loss lacks is NaN.
    failure_probability_ : float
        The chance that `result_.bound` is false, which is 0 where a factorisation proved it.
    """

    nu: Any = "auto"
    _: KW_ONLY
    loss: str = "auto"
    temperature: Any = "auto"
    n_components: int | None = None
    n_objects: int | None = None
    gap: float = 1e-3
    time_limit: float | None = None
    max_iterations: int | None = None
    callback: Any = None
    progress: bool = False

    def fit(self, triplets: ArrayLike, y: None = None) -> Self:
        """Learn from object numbers (m, 3): anchor, the nearer object, the farther object."""
        name, given = check_loss(self.loss, self.nu, self.temperature, default="logistic")
        mgen.Options(gap=self.gap, time_limit=self.time_limit)
        deadline = deadline_after(self.time_limit)
        numbers, n_objects = self._check(triplets, y)
        used, renumbered = np.unique(numbers, return_inverse=True)
        rows = GramRows(renumbered.reshape(-1, 3), len(used))
        groups = Groups(rows)
        _warn_if_unlinked(groups.count, n_objects - len(used))
        rank = self.n_components and min(self.n_components, len(used) - 1)
        path = path_of(name, len(used))

        def keep_unfinished() -> None:
            self.result_: Result = interrupted(self.result_)
            self._keep(choices[-1], used, groups, n_objects)

        with mgen.one_blas_thread:
            loss = given or path[0]
            optimum = groups.aligned(self._solve(rows, loss, deadline))
            choices = [Choice(loss, optimum[:, :rank])]
            is_stopped = self.result_.status in (mgen.Status.INTERRUPTED, mgen.Status.TIME_LIMIT)
            if not is_stopped and (given is None or (rank and rank < optimum.shape[1])):
                with on_ctrl_c(keep_unfinished):
                    if given is None:
                        choices.append(tune(rows, optimum, path, rank, deadline, choices.append))
                    loss, tuned, _ = choices[-1]
                    start = tuned if given is None else leading(optimum, rank or 1)
                    choices.append(Choice(loss, refit(rows, loss, start, deadline, _FINAL_REFITS)))
                _warn_if_late(deadline)
            self._keep(choices[-1], used, groups, n_objects)
        return self

    def _keep(self, best: Choice, used: Indices, groups: Groups, n_objects: int) -> None:
        """Set the fitted attributes, from an embedding of the `used` objects."""
        loss, embedding = best.loss, groups.aligned(best.embedding)
        self.embedding_ = np.zeros((n_objects, self.n_components or embedding.shape[1]))
        self.embedding_[used, : embedding.shape[1]] = embedding
        self.groups_ = np.full(n_objects, -1)
        self.groups_[used] = groups.labels
        self.nu_, self.temperature_ = loss.nu, math.nan if loss.name == "hinge" else loss.softness

        def detached(column: mgen.Column) -> mgen.Column:
            """Over all the objects, and without its reference to the triplets."""
            vector = np.zeros(n_objects)
            vector[used] = column.payload
            return mgen.Column(0, (), payload=vector)

        self.result_ = self.result_.with_columns(detached)

    def fit_transform(self, triplets: ArrayLike, y: None = None) -> Floats:
        """Fit, and return `embedding_`."""
        return self.fit(triplets, y).embedding_

    def get_gram_matrix(self, objects: ArrayLike | None = None) -> Floats:
        """The learned kernel among these object numbers, or among all: of shape (n, n)."""
        check_is_fitted(self)
        points = self.embedding_ if objects is None else self.embedding_[np.ravel(objects)]
        if len(points) > _LARGEST_GRAM:
            raise ValueError(
                f"this Gram matrix would take {8e-9 * len(points) ** 2:.1f} GB: pass at most "
                f"{_LARGEST_GRAM:,} objects, or use its factor embedding_"
            )
        return points @ points.T

    def triplet_margins(self, triplets: ArrayLike) -> Floats:
        """d(anchor, farther)² − d(anchor, nearer)², of shape (m,)."""
        check_is_fitted(self)
        return margins_of(self.embedding_, triplets, "objects")

    def predict_triplets(self, triplets: ArrayLike) -> np.ndarray:
        """+1 where the embedding agrees with a triplet, and −1 where it does not or ties."""
        return verdicts(self.triplet_margins(triplets))

    def score_triplets(self, triplets: ArrayLike) -> float:
        """The share of the triplets that the embedding agrees with."""
        return agreement(self.triplet_margins(triplets))

    def score(self, triplets: ArrayLike, y: None = None) -> float:
        """`score_triplets`, under the name that scikit-learn's model selection calls."""
        return self.score_triplets(triplets)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embedding_")

    def _check(self, triplets: ArrayLike, y: Any) -> tuple[Indices, int]:
        """The triplets as object numbers, and the number of objects."""
        if y is not None:
            raise ValueError("fit takes triplets alone: put the nearer object second in each")
        if self.n_objects is not None:
            check_scalar(self.n_objects, "n_objects", Integral, min_val=3, max_val=_MOST_OBJECTS)
        numbers = check_triplets(triplets, self.n_objects or _MOST_OBJECTS, "objects")
        repeats = (numbers == np.roll(numbers, 1, axis=1)).any(axis=1)
        if repeats.any():
            row = repeats.argmax()
            raise ValueError(f"triplet {row} is {numbers[row].tolist()}, which repeats an object")
        n_objects = self.n_objects or int(numbers.max()) + 1
        if self.n_components is not None:
            check_scalar(self.n_components, "n_components", Integral, min_val=1, max_val=n_objects)
        return numbers, n_objects

    def _solve(self, rows: GramRows, loss: Loss, deadline: float) -> Floats:
        """Solve the convex problem into `result_`, and return its factor (n, k)."""
        master = GramMaster(rows, loss, self.gap)
        result = master.run(
            part_way_to(deadline, 0.85),  # the last bound is proven after it
            max_iterations=self.max_iterations,
            callback=self.callback,
            progress=self.progress,
        )
        if result.objective is None:
            raise RuntimeError(f"no embedding was found before the run ended as {result.status}")
        # Trace along the all-ones direction has no margins, so the optimum is never below 0.
        if result.bound is not None and result.bound <= 2 * master.absolute_gap:
            advice = "raise nu" if loss.name == "hinge" else "raise the temperature"
            raise ValueError(
                f"at {loss} no embedding is better than putting all objects at one point: the "
                f"triplets contradict each other too much. Unless they cancel exactly, {advice}"
            )
        self.result_, self.failure_probability_ = result, master.oracle.failure_probability
        warn_if_unfinished(result, "TripletEmbedding", "embedding", stacklevel=3)
        return mgen.factor_of(result.columns, result.weights)


def _warn_if_late(deadline: float) -> None:
    if time.perf_counter() > deadline:
        message = "time ran out during the refit. The best embedding found is kept."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _warn_if_unlinked(n_groups: int, n_absent: int) -> None:
    if n_groups > 1:
        warnings.warn(
            f"the triplets form {n_groups} groups of objects with no link between them, so "
            "distances between groups mean nothing. See groups_.",
            stacklevel=3,
        )
    if n_absent:
        warnings.warn(
            f"{n_absent} of the objects are in no triplet, and lie at the origin. See groups_.",
            stacklevel=3,
        )
