"""Pricing: the points that violate the KKT conditions most."""

import math
from collections.abc import Callable

import numpy as np

import mgen
from mgen import Floats, Indices

from ..shared.cores import n_threads, share
from ..shared.kernels.matrices import is_psd
from . import smo
from .dual import Dual, ModelDuals, WorkingSets

WHOLE = 2048  # at α = 0 every point violates, and a problem up to this size enters at once
_NEW_POINTS = 1024
_SHARE_OF_VIOLATION = 0.2  # a partial working set is solved until this much is left
_SHRINK_TO, _WAKE_AT = 0.75, 0.03  # shares of the live points, and of the violation at that time
_MOST_POINTS_TESTED = 200  # the test for a PSD matrix is cubic


class ViolatorOracle(mgen.PricingOracle[mgen.Column, ModelDuals]):
    """Returns each unsolved problem's margin points and violators, and the duality gap.

    It keeps the residuals of the last model that it priced, and updates them for the change of β.
    With `shrinking`, points that sit firmly at a bound go dormant: their residuals are not kept up
    until the others are nearly solved. There is no bound meanwhile.

    Attributes
    ----------
    top, bottom, bias, gaps, rounding : arrays of shape (n_problems,)
        See `smo.survey`. They belong to `beta`.
    unsolved : array
        The problems whose KKT violation reaches `tol`, and is more than rounding.
    is_convex : bool or None
        Whether the kernel is PSD. None if it is too large to test whole, and no fault was seen.
    """

    def __init__(self, dual: Dual, tol: float, capacity: int, shrinking: bool, seed: int) -> None:
        self.dual, self.tol, self.capacity, self.shrinking = dual, tol, capacity, shrinking
        problems, self.is_convex = dual.problems, dual.kernel.is_psd
        self.beta, self.residual = np.zeros(len(problems.rows)), problems.signs.copy()
        self._findings = np.zeros((6, len(problems)))
        self.top, self.bottom, self.bias, self.gaps, self.rounding, self._rooms = self._findings
        self._sizes = np.diff(problems.starts)
        self._positions = np.arange(len(problems.rows))
        self._is_live = np.ones(len(problems.rows), dtype=bool)
        self._seed, self._n_calls = seed, 0
        self._dormant: dict[int, list[tuple[Indices, Floats]]] = {}  # with all β at that time
        self._wake_at = np.zeros(len(problems))

    @property
    def violations(self) -> Floats:
        """Each problem's largest KKT violation."""
        return self.top - self.bottom

    def price(self, duals: ModelDuals) -> mgen.Priced[mgen.Column]:
        self._n_calls += 1
        self._survey(self._follow(duals))
        is_due = duals.is_halted | self._is_solved() | (self.violations < self._wake_at)
        if woken := [problem for problem in self._dormant if is_due[problem]]:
            self._share(self._wake, woken)
            self._survey(np.array(woken))
        self.unsolved = np.flatnonzero(~self._is_solved())
        is_last = (duals.is_halted | self._is_solved()).all()
        if is_last:
            self.test_convexity(duals)

        # Only a convex problem has bounds, so a doubtful kernel gets one when all is known.
        may_be_convex = self.is_convex or (is_last and self.is_convex is None)
        gap = float(self.gaps.sum()) if may_be_convex and not self._dormant else math.inf
        if len(self.unsolved) or not self.is_convex:
            # "optimal" needs `tol` and a PSD kernel too. Till then the bound is kept out of reach.
            gap += 2 * mgen.Options.gap * (gap + abs(duals.objective or 0.0))
        columns = [self._working_sets(-duals.rows, gap)] if len(self.unsolved) else []
        return mgen.Priced(columns, reduced_cost_bound=-gap if gap < math.inf else None)

    def test_convexity(self, duals: ModelDuals) -> None:
        """Settle `is_convex`, on all points or on a sample of the support vectors."""
        if self.is_convex is not None:
            return
        rows = np.unique(self.dual.problems.rows)
        if is_sample := len(rows) > _MOST_POINTS_TESTED:
            rows = np.unique(self.dual.problems.rows[duals.beta != 0])
            rows = rows[:: len(rows) // _MOST_POINTS_TESTED + 1]
        if duals.has_negative_curvature or (len(rows) and not is_psd(self.dual.kernel.gram(rows))):
            self.is_convex = False
        elif not is_sample:
            self.is_convex = True

    def _follow(self, duals: ModelDuals) -> Indices:
        """Bring the live points' residuals to this model. Returns the problems that changed."""
        firsts, is_unknown = self.dual.problems.starts[:-1], np.isnan(duals.residual)
        np.copyto(self.residual, duals.residual, where=self._is_live & ~is_unknown)
        before, self.beta, is_stale = self.beta, duals.beta, self._is_live & is_unknown
        has_moved = np.logical_or.reduceat(self.beta != before, firsts)

        def catch_up(problem: int) -> None:
            span = self.dual.problems.span(problem)
            self._update(problem, span.start + is_stale[span].nonzero()[0], before[span])

        behind = has_moved & np.logical_or.reduceat(is_stale, firsts)
        self._share(catch_up, behind.nonzero()[0].tolist())
        is_new = ~np.logical_and.reduceat(is_unknown, firsts) | (self._n_calls == 1)
        return np.flatnonzero(has_moved | is_new)

    def _share(self, job: Callable[[int], None], problems: list[int]) -> None:
        share(job, problems, self.dual.kernel.is_thread_safe and len(problems) >= 2 * n_threads())

    def _survey(self, problems: Indices) -> None:
        state = self.dual.state(self.beta, self.residual)
        smo.survey(problems, self.dual.problems.starts, state, self._is_live, self._findings)

    def _is_solved(self) -> np.ndarray:
        return ~(self.violations >= np.maximum(self.tol, self.rounding))

    def _working_sets(self, biases: Floats, gap: float) -> WorkingSets:
        problems, unsolved = self.dual.problems, self.unsolved
        is_whole = self._sizes[unsolved] <= min(WHOLE, self.capacity)
        if self.shrinking and self._n_calls > 1:
            is_whole &= self._sizes[unsolved] <= 256
        sets = [
            self._positions[problems.span(each)] if whole else self._choose(each, biases[each])
            for each, whole in zip(unsolved.tolist(), is_whole.tolist(), strict=True)
        ]
        violations = self.violations[unsolved]
        floors = np.maximum(self.tol, self.rounding[unsolved])
        tolerances = np.maximum(floors, _SHARE_OF_VIOLATION * violations * ~is_whole)
        gain = min(float(violations @ np.minimum(self._rooms[unsolved], 1.0)), gap)
        residual = np.full(len(self.residual), np.nan)
        for positions in sets:
            residual[positions] = self.residual[positions]
        return WorkingSets(gain, unsolved, tolerances, sets, residual)

    def _choose(self, problem: int, bias: float) -> Indices:
        """A working set: the free points if they fit, and violators on either side."""
        dual, span = self.dual, self.dual.problems.span(problem)
        live = span.start + np.flatnonzero(self._is_live[span])
        beta, residual = self.beta[live], self.residual[live]
        can_rise, can_fall = beta < dual.upper[live], beta > dual.lower[live]
        if self.shrinking:
            may_rise = can_rise & (residual >= self.bottom[problem])
            self._shrink(problem, live, may_rise | can_fall & (residual <= self.top[problem]))
        is_chosen = can_rise & can_fall
        n_free = int(is_chosen.sum())
        n_new = min(max(min(_NEW_POINTS, len(live) // 4), n_free // 2, 64), self.capacity // 2)
        if n_free + n_new > self.capacity:
            is_chosen[:], n_new = False, self.capacity
        random = np.random.default_rng([self._seed, self._n_calls])
        is_open = ~is_chosen & self._is_live[live]
        for can_move, gains in ((can_rise, residual - bias), (can_fall, bias - residual)):
            candidates = np.flatnonzero(can_move & is_open)
            is_chosen[candidates[_pick(gains[candidates], n_new // 2, random)]] = True
        return live[is_chosen]

    def _shrink(self, problem: int, live: Indices, is_needed: np.ndarray) -> None:
        if is_needed.sum() > _SHRINK_TO * len(live):
            return
        if problem not in self._dormant:
            self._wake_at[problem] = _WAKE_AT * (self.top[problem] - self.bottom[problem])
        resting, span = live[~is_needed], self.dual.problems.span(problem)
        self._dormant.setdefault(problem, []).append((resting, self.beta[span].copy()))
        self._is_live[resting] = False

    def _wake(self, problem: int) -> None:
        for resting, before in self._dormant.pop(problem):
            self._update(problem, resting, before)
            self._is_live[resting] = True

    def _update(self, problem: int, targets: Indices, before: Floats) -> None:
        """Bring up to date the residuals that were right when the problem's β was `before`."""
        span = self.dual.problems.span(problem)
        self.dual.propagate(self.residual, targets, self._positions[span], self.beta[span] - before)


def _pick(gains: Floats, count: int, random: np.random.Generator) -> Indices:
    """The places of `count` points: the worst violator, other violators, and some that nearly are.

    The worst violators lie close together, and a few of them mend the rest. So while there are too
    many, a random draw makes far more progress than the top of the list.
    """
    if len(gains) <= count:
        return np.arange(len(gains))
    order = np.argsort(-gains)
    n_violators = int((gains > 0).sum())
    n_near = min(count // 10, len(gains) - n_violators)
    if n_violators <= count - n_near:
        return order[:count]
    drawn = 1 + random.choice(n_violators - 1, count - n_near - 1, replace=False)
    return np.concatenate([order[:1], order[drawn], order[n_violators:][:n_near]])
