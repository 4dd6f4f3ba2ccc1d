"""Pricing: the points that violate the KKT conditions most."""

import math

import numpy as np

import mgen
from mgen import Floats, Indices

from ..cores import n_threads, share
from . import smo
from .dual import Dual
from .master import Batch

WHOLE = 2048  # at α = 0 every point violates, and a problem up to this size enters at once
_NEW_POINTS = 1024
_SHARE_OF_VIOLATION = 0.2  # a partial working set is solved until this much is left
_SHRINK_TO, _WAKE_AT = 0.75, 0.03  # shares of the live points, and of the violation at that time
_LARGEST_HARD_OBJECTIVE = 1e12  # times K's diagonal: a margin of under 1e-6 of the data's radius


class ViolatorOracle(mgen.PricingOracle[mgen.Column, mgen.Duals]):
    """Returns each unsolved problem's margin points and violators, and the duality gap.

    With `shrinking`, points that sit firmly at a bound go dormant: their residuals are not kept up
    until the others are nearly solved. There is no bound meanwhile.

    Attributes
    ----------
    top, bottom, gaps, rounding : arrays of shape (n_problems,)
        See `smo.survey`.
    """

    def __init__(
        self,
        dual: Dual,
        tol: float,
        capacity: int,
        shrinking: bool,
        seed: int,
    ) -> None:
        self.dual, self.tol, self.capacity = dual, tol, capacity
        self.shrinking, self.seed = shrinking, seed
        problems = dual.problems
        self._findings = np.zeros((6, len(problems)))
        self.top, self.bottom, dual.bias, self.gaps, self.rounding, self._rooms = self._findings
        self._sizes = np.diff(problems.starts)
        self._positions = np.arange(len(problems.rows))
        self._is_live = np.ones(len(problems.rows), dtype=bool)
        self._is_first = True
        self._unsolved = np.arange(len(problems))
        self._held: dict[int, tuple[Indices, Floats]] = {}  # a partial set, and all β as priced
        self._dormant: dict[int, list[tuple[Indices, Floats]]] = {}  # with all β at that time
        self._wake_at = np.zeros(len(problems))
        firsts = problems.starts[:-1]
        is_hard = np.minimum.reduceat(dual.upper - dual.lower, firsts) == np.inf
        scales = np.maximum.reduceat(abs(dual.diagonal), firsts)
        self._hard_scales = is_hard * np.where(scales > 0, scales, 1.0)

    @property
    def violations(self) -> Floats:
        """Each problem's largest KKT violation."""
        return self.top - self.bottom

    @property
    def is_inseparable(self) -> np.ndarray:
        """Which hard margins are proven too thin: the margin is at most 1 / √(2 · objective)."""
        return self.dual.objectives * self._hard_scales > _LARGEST_HARD_OBJECTIVE

    @property
    def is_crawling(self) -> bool:
        """Whether a problem has taken many steps a point, and is still far from solved."""
        return bool(((self.dual.steps > 20_000 + 10 * self._sizes) & (self.violations > 2)).any())

    def price(self, duals: mgen.Duals) -> mgen.Priced[mgen.Column]:
        dual = self.dual
        is_shared = dual.kernel.is_thread_safe and len(self._held) >= 2 * n_threads()
        share(self._catch_up, list(self._held), is_shared)
        self._survey(self._unsolved)
        is_due = self._is_finished() | (self.violations < self._wake_at)
        if woken := [problem for problem in self._dormant if is_due[problem]]:
            share(self._wake, woken, is_shared and len(woken) >= 2 * n_threads())
            self._survey(np.array(woken))
        self._unsolved = unsolved = np.flatnonzero(~self._is_finished())

        # Only a convex problem has bounds, so a doubtful kernel gets one when all is known.
        has_bound = not self._dormant and (dual.kernel.is_psd or not len(unsolved))
        gap = float(self.gaps.sum()) if has_bound else math.inf
        if len(unsolved) and gap <= mgen.Tolerances.rounding * dual.objectives.sum():
            gap = math.inf  # the loop would stop at a gap that rounds to zero, before `tol` is met
        batches = [self._batch(gap)] if len(unsolved) else []
        return mgen.Priced(batches, reduced_cost_bound=-gap if gap < math.inf else None)

    def _survey(self, problems: Indices) -> None:
        dual = self.dual
        smo.survey(problems, dual.problems.starts, dual.state, self._is_live, self._findings)

    def _is_finished(self) -> np.ndarray:
        is_solved = ~(self.violations >= np.maximum(self.tol, self.rounding))
        is_spent = self.dual.is_stuck | (self.dual.steps >= self.dual.most_steps)
        return is_solved | is_spent | self.is_inseparable.any()

    def _batch(self, gap: float) -> Batch:
        dual, unsolved = self.dual, self._unsolved
        is_whole = self._sizes[unsolved] <= min(WHOLE, self.capacity)
        if self.shrinking:
            is_whole &= self._is_first | (self._sizes[unsolved] <= 256)
        sets = [
            self._positions[dual.problems.span(problem)] if whole else self._choose(problem)
            for problem, whole in zip(unsolved.tolist(), is_whole.tolist(), strict=True)
        ]
        sizes, violations = np.array([len(each) for each in sets]), self.violations[unsolved]
        floors = np.maximum(self.tol, self.rounding[unsolved])
        tolerances = np.maximum(floors, _SHARE_OF_VIOLATION * violations * ~is_whole)
        self._is_first = False
        steps_left = (dual.most_steps - dual.steps)[unsolved]
        gain = min(float(violations @ np.minimum(self._rooms[unsolved], 1.0)), gap)
        return Batch(gain, unsolved, sets, tolerances, np.minimum(4 * sizes + 2000, steps_left))

    def _choose(self, problem: int) -> Indices:
        """A working set: the free points if they fit, and violators on either side."""
        dual, live = self.dual, self._live(problem)
        beta, residual = dual.beta[live], dual.residual[live]
        can_rise, can_fall = beta < dual.upper[live], beta > dual.lower[live]
        if self.shrinking:
            may_rise = can_rise & (residual >= self.bottom[problem])
            self._shrink(problem, live, may_rise | can_fall & (residual <= self.top[problem]))
        is_chosen = can_rise & can_fall
        n_free = int(is_chosen.sum())
        n_new = min(max(min(_NEW_POINTS, len(live) // 4), n_free // 2, 64), self.capacity // 2)
        if n_free + n_new > self.capacity:
            is_chosen[:], n_new = False, self.capacity
        random = np.random.default_rng([self.seed, dual.steps[problem]])
        is_open = ~is_chosen & self._is_live[live]
        excess = residual - dual.bias[problem]
        for can_move, gains in ((can_rise, excess), (can_fall, -excess)):
            candidates = np.flatnonzero(can_move & is_open)
            is_chosen[candidates[_pick(gains[candidates], n_new // 2, random)]] = True
        chosen = live[is_chosen]
        self._held[problem] = chosen, dual.beta[dual.problems.span(problem)].copy()
        return chosen

    def _live(self, problem: int) -> Indices:
        span = self.dual.problems.span(problem)
        return span.start + np.flatnonzero(self._is_live[span])

    def _catch_up(self, problem: int) -> None:
        """Carry the master's last move to the live points outside its working set."""
        chosen, before = self._held.pop(problem)
        self._is_live[chosen] = False
        others = self._live(problem)
        self._is_live[chosen] = True
        self._update(problem, others, before)

    def _shrink(self, problem: int, live: Indices, is_needed: np.ndarray) -> None:
        if is_needed.sum() > _SHRINK_TO * len(live):
            return
        if problem not in self._dormant:
            self._wake_at[problem] = _WAKE_AT * (self.top[problem] - self.bottom[problem])
        resting, span = live[~is_needed], self.dual.problems.span(problem)
        self._dormant.setdefault(problem, []).append((resting, self.dual.beta[span].copy()))
        self._is_live[resting] = False

    def _wake(self, problem: int) -> None:
        for resting, before in self._dormant.pop(problem):
            self._update(problem, resting, before)
            self._is_live[resting] = True

    def _update(self, problem: int, targets: Indices, before: Floats) -> None:
        """Bring up to date the residuals that were right when the problem's β was `before`."""
        span = self.dual.problems.span(problem)
        self.dual.propagate(targets, self._positions[span], self.dual.beta[span] - before)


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
