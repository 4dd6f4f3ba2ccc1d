"""The default metric: ν, shrinkage and triplets chosen from the training data alone.

The optimum for one fixed ν can be a far worse metric than none. So falling values are solved
roughly, each from the last, mixed with the current metric, and scored by how well they order
neighbours, until the score worsens. With labels, triplets are then mined again under the best one,
and its ν is solved again from there. A smooth loss has a temperature in the place of ν.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mgen
from mgen import Floats, Indices

from ..shared.dense import varying
from ..shared.fitting import Keep, on_ctrl_c, part_way_to, solve_by
from .losses import Loss
from .neighbors import find_neighbors
from .rows import TripletRows
from .scoring import soft_error, triplet_error
from .span import Span, find_span

_NUS = (0.8, 0.5, 0.25, 0.1)
_TEMPERATURES = (1.0, 0.5, 0.15, 0.05)
_SHRINKAGES = (0.4, 0.1)
_ROUNDS = 3
_LEAST_GAIN = 0.02  # of the error, for a step to be taken
_MOST_SCORED = 2000  # anchors in a leave-one-out score
_MOST_LEARNED = 128  # principal directions; the others keep the current metric
_LEAST_HELD_OUT = 10


class Step(NamedTuple):
    """One PSDBoost problem, and how its solution changes the current metric.

    Attributes
    ----------
    basis : array of shape (D, d)
        The current metric is Euclidean in `points @ basis`.
    span : Span
        The triplets in the leading coordinates of that basis.
    loss_name : str
    level : float
        ν, or the temperature in typical squared differences along one direction.
    shrinkage : float
    rough : mgen.Result or None
        A rough solution.
    """

    basis: Floats
    span: Span
    loss_name: str
    level: float
    shrinkage: float
    rough: mgen.Result[mgen.RankOne, mgen.Duals] | None = None

    @property
    def loss(self) -> Loss:
        """The loss, with its temperature in the units of the span."""
        if self.loss_name == "hinge":
            return Loss("hinge", self.level)
        rows = self.span.rows
        typical = float(np.median(rows.sizes[rows.sizes > 0])) / rows.dimension
        return Loss(self.loss_name, self.level * typical)

    def factor(self, learned: Floats) -> Floats:
        """F (D, k) with F Fᵀ = (1 − shrinkage) · learned metric + shrinkage · current metric.

        `learned` is a factor in the span's coordinates. It is scaled so that the triplets are as
        long under it as under the current metric.
        """
        rows, size = self.span.rows, self.basis.shape[1]
        lengths = rows.distances(rows.points @ learned)[1].sum()
        lifted = self.span.lift(learned, size) * np.sqrt(rows.sizes.sum() / lengths)
        vectors, values = mgen.spectral_form(lifted)
        floor = np.sqrt(self.shrinkage)
        extra = np.sqrt((1 - self.shrinkage) * values + self.shrinkage) - floor
        return floor * self.basis + (self.basis @ vectors * extra) @ vectors.T


class _Scores:
    """Scores steps by `error(mapped points)`, and remembers the best for Ctrl-C."""

    def __init__(self, points: Floats, error: Callable[[Floats], float]) -> None:
        self.points, self.error = points, error
        self._best: tuple[float, Step | None] = math.inf, None

    def of(self, step: Step) -> tuple[float, Step, Floats]:
        """The error of the step's rough solution, the step, and the factor that it gives."""
        assert step.rough is not None
        if self._best[1] is None:
            self._best = math.inf, step
        factor = step.factor(mgen.factor_of(step.rough.columns, step.rough.weights))
        if (error := self.error(_mapped(self.points, factor))) < self._best[0]:
            self._best = error, step
        return error, step, factor

    def pass_best(self, keep: Keep[Step], inside: Callable[[Floats], Floats]) -> None:
        """Give `keep` the best step, if any. `inside` maps to the user's features."""
        if (step := self._best[1]) is not None:
            keep(step._replace(basis=inside(step.basis)))


def tune_on_labels(
    points: Floats,
    labels: Indices,
    mine: Callable[[Floats], Indices],
    loss: str,
    deadline: float,
    keep: Keep[Step],
) -> Step:
    """The last step of the best metric found. `mine` gives the triplets of some mapped points."""
    anchors = np.random.default_rng(0).permutation(len(points))[:_MOST_SCORED]
    scoring_deadline = part_way_to(deadline, 0.05)

    def error(mapped: Floats) -> float:
        nonlocal anchors, scoring_deadline
        # The anchors that the first score has time for serve all the others.
        anchors, _, distances = find_neighbors(mapped, labels, anchors, 3, True, scoring_deadline)
        scoring_deadline = math.inf
        return soft_error(distances[:, 0], distances[:, 1])

    # Both scalings are free of units. The range suits features that are mostly zero, as pixels are.
    scalings = [_scaled(points, spread) for spread in (points.std(axis=0), np.ptp(points, axis=0))]
    errors = [error(scaled) for scaled, _ in scalings]
    choice = int(errors[1] < (1 - 5 * _LEAST_GAIN) * errors[0])
    (scaled, units), least = scalings[choice], errors[choice]
    del scalings

    # The span is that of all the points: a feature that no mined triplet crosses must not be lost.
    star = np.arange(len(points))[:, None] * [0, 1, 1]
    basis, inside = _span_bases(scaled, star, units)
    best, levels = None, _levels(loss)
    scores = _Scores(scaled, error)
    with on_ctrl_c(partial(scores.pass_best, keep, inside)):
        for number in range(_ROUNDS):
            triplets = mine(_mapped(scaled, basis) if number else scaled)
            if not TripletRows(scaled, triplets).sizes.any():
                triplets = star  # only duplicates were mined, which teach nothing; nor do these
            step, basis, found = _best_step(
                scores, triplets, basis, loss, levels, deadline, _SHRINKAGES
            )
            levels = [step.level]
            is_better = found < (1 - _LEAST_GAIN) * least
            if is_better or best is None:
                best, least = step if is_better else step._replace(shrinkage=1.0), found
            if not is_better or time.perf_counter() > deadline:
                break
    assert best is not None
    return best._replace(basis=inside(best.basis))


def tune_on_triplets(
    points: Floats, triplets: Indices, loss: str, deadline: float, keep: Keep[Step]
) -> Step:
    """The step that best orders a quarter of the triplets when fitted to the rest."""
    scaled, units = _scaled(points, points.std(axis=0))
    basis, inside = _span_bases(scaled, triplets, units)
    level, shrinkage = _levels(loss)[1], 0.0
    shuffled = np.random.default_rng(0).permutation(triplets)
    held_out, rest = np.split(shuffled, [len(triplets) // 4])
    if len(held_out) >= _LEAST_HELD_OUT and np.ptp(scaled[rest[:1000]], axis=1).any():

        def error(mapped: Floats) -> float:
            return triplet_error(mapped, held_out[: 10 * _MOST_SCORED])

        scores, shrinkages = _Scores(scaled, error), (*_SHRINKAGES, 0.0)
        with on_ctrl_c(partial(scores.pass_best, keep, inside)):
            step = _best_step(scores, rest, basis, loss, _levels(loss), deadline, shrinkages)[0]
        level, shrinkage = step.level, step.shrinkage
    basis, span = _leading_span(scaled, triplets, basis, loss)
    return Step(inside(basis), span, loss, level, shrinkage)


def seed(master: mgen.MasterProblem[Any, mgen.Duals], oracle: mgen.EigenvectorOracle) -> None:
    """Add columns, so that the first iteration has a solution, should it be the last."""
    master.add_columns(oracle.price(mgen.Duals(np.ones(oracle.rows.n_rows), -1.0)).columns)


def _levels(loss: str) -> Sequence[float]:
    """Those to try, softest first."""
    return _NUS if loss == "hinge" else _TEMPERATURES


def _best_step(
    scores: _Scores,
    triplets: Indices,
    basis: Floats,
    loss: str,
    levels: Sequence[float],
    deadline: float,
    shrinkages: Sequence[float],
) -> tuple[Step, Floats, float]:
    """The best step from the metric of `basis`, the factor that it gives, and its error."""
    basis, span = _leading_span(scores.points, triplets, basis, loss)
    rows = span.rows
    path = [Step(basis, span, loss, level, shrinkages[0]) for level in levels]
    master = mgen.FactoredMarginMaster(rows, **path[0].loss.keywords)
    oracle = mgen.EigenvectorOracle(rows, 8 + rows.dimension // 16)
    if deadline < math.inf:
        seed(master, oracle)
    noise = 1e-3 * float(rows.sizes.mean()) / rows.dimension
    trials = []
    for tried in path:
        tried.loss.set_on(master)
        result = solve_by(deadline, master, oracle, gap=0.05, absolute_gap=noise, max_iterations=6)
        trials.append(scores.of(tried._replace(rough=result)))
        if len(trials) > 1 and trials[-1][0] > trials[-2][0]:
            break
        if time.perf_counter() > deadline:
            break
    _, step, _ = min(trials, key=lambda trial: trial[0])
    if time.perf_counter() < deadline:
        trials += [scores.of(step._replace(shrinkage=share)) for share in shrinkages[1:]]
    found, step, factor = min(trials, key=lambda trial: trial[0])
    return step, factor, found


def _leading_span(
    points: Floats, triplets: Indices, basis: Floats, loss: str
) -> tuple[Floats, Span]:
    """The same metric with its principal directions first, and the triplets in the leading ones."""
    if basis.shape[1] > _MOST_LEARNED:
        basis = mgen.interruptible_if_long(
            partial(_principal, points, basis), points.size * basis.shape[1]
        )
    return basis, find_span(points @ basis[:, :_MOST_LEARNED], triplets, loss != "hinge")


def _mapped(points: Floats, factor: Floats) -> Floats:
    return mgen.interruptible_if_long(lambda: points @ factor, 2 * len(points) * factor.size)


def _principal(points: Floats, basis: Floats) -> Floats:
    mapped = points @ basis
    return basis @ np.linalg.eigh(mapped.T @ mapped)[1][:, ::-1]


def _scaled(points: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """The centred points divided by their units, and those units: infinite for a constant."""
    if not np.isfinite(spreads).all():
        raise ValueError("the features are too large to square: rescale them")
    units = np.where(varying(points.min(axis=0), points.max(axis=0)), spreads, np.inf)
    units[units == 0] = np.inf
    # Rounded, so that data in other units gives the same numbers, and so the same choices.
    return np.round((points - points.mean(axis=0)) / units * 2**26) / 2**26, units


def _span_bases(
    scaled: Floats, triplets: Indices, units: Floats
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """A basis of the scaled triplets' span, and the map from such bases to the user's features.

    That map also drops the directions in which the user's points do not differ.
    """
    span = find_span(scaled, triplets)
    basis = span.lift(np.eye(span.rows.dimension), len(units))

    if span.basis is not None:
        stretched = basis * np.where(units < np.inf, units, 0.0)[:, None]
        differences = mgen.interruptible_if_long(
            lambda: np.linalg.qr(stretched)[0], 4 * basis.size * len(basis)
        )

    def inside(factor: Floats) -> Floats:
        factor = factor / units[:, None]
        if span.basis is None:
            return factor
        projected = differences @ (differences.T @ factor)
        # Between units very far apart, rounding in the projection would change the distances.
        probe = stretched @ np.random.default_rng(0).normal(size=basis.shape[1])
        change = np.linalg.norm(probe @ (projected - factor))
        is_faithful = change <= mgen.Tolerances.claim * np.linalg.norm(probe @ factor)
        return projected if is_faithful else factor

    return basis, inside
