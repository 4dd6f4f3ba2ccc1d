"""When a run ends, and with which status."""

import math
from typing import Any

import numpy as np

from mgen.contracts.master import MasterSolution
from mgen.contracts.result import Status
from mgen.loop.best import Best
from mgen.loop.options import Options
from mgen.stabilization.base import PricingRound


class Termination:
    """Watches both sides of the gap.

    Attributes
    ----------
    ending : (Status, message) or None
        The first reason to stop. An `Audit` may take it back.
    accuracy : float
        What to ask of the next master solve.
    """

    def __init__(self, best: Best, options: Options) -> None:
        self.ending: tuple[Status, str] | None = None
        self.accuracy = math.inf
        self.is_bound_beaten = self.is_provisional = False
        self._best, self._options = best, options
        self._last_state: tuple[Any, Any] = (None, None)
        self._mark = (math.inf, -math.inf)  # both sides of the gap when one last moved
        self._idle_iterations = 0
        self._had_columns = True

    def end(self, status: Status, message: str) -> None:
        """End the run, unless it has ended."""
        self.ending = self.ending or (status, message)

    def replace(self, status: Status, message: str) -> None:
        """Put a lesser ending in the place of one that failed its audit."""
        self.ending = status, message

    def reopen(self) -> None:
        """Take back an ending that failed its audit."""
        self.ending, self._last_state = None, (None, None)
        self.is_bound_beaten = self.is_provisional = False
        self._mark, self._idle_iterations = (math.inf, -math.inf), 0

    def is_proven(self) -> bool:
        """Whether the bound meets the objective. If it does, the run ends."""
        self.is_bound_beaten = self._best.is_bound_beaten()
        if self._is_within_gap(self._best.lower, 0.0):
            self.prove(Status.OPTIMAL, "the bound meets the objective", self._best.is_provisional)
        return self.ending is not None

    def prove(self, status: Status, message: str, is_provisional: bool) -> None:
        """End on a bound. See `PricingRound.is_provisional`."""
        self.is_provisional = is_provisional
        self.end(status, message)

    def judge_progress(self, solution: MasterSolution[Any], priced: PricingRound) -> None:
        """End a run that has nowhere to go, and set the accuracy of the next master solve."""
        best = self._best
        is_ray = solution.duals.cost_weight == 0
        state = (solution.objective, priced.estimate)
        if not priced.columns and priced.duals is solution.duals:
            if self._is_within_gap(best.lower, priced.noise):
                message = "the bound meets the objective, to the tolerance"
                self.prove(Status.OPTIMAL, message, best.is_provisional)
            slack = priced.noise + self._options.min_improvement * float(solution.weights.sum())
            # Proximal duals are inexact, and the master's own may yet prove a bound.
            is_early = solution.proximal_weights is not None and self._had_columns
            if self._is_within_gap(priced.estimate, slack) and not is_early:
                self.end(Status.CONVERGED, "no improving column was found, but no bound proves it")
        last_state, last_rows = self._last_state
        is_still = state == last_state and np.array_equal(priced.duals.rows, last_rows)
        if is_still and not priced.columns:
            self.end(Status.STALLED, "pricing finds no new column, and the master does not move")
        self._last_state, self._had_columns = (state, priced.duals.rows), bool(priced.columns)

        margin = 0.0 if is_ray else priced.noise
        moved = best.upper < self._mark[0] - margin or best.estimate > self._mark[1] + margin
        if moved or is_ray:
            self._mark, self._idle_iterations = (best.upper, best.estimate), 0
        else:
            self._idle_iterations += 1
            if self._idle_iterations >= self._options.patience:
                self.end(Status.STALLED, f"no progress in {self._idle_iterations} iterations")

        wanted = 0.1 * max(best.working_gap, 0.0)
        self.accuracy = wanted if priced.columns else min(wanted, 0.5 * self.accuracy)

    def _is_within_gap(self, lower: float, noise: float) -> bool:
        return self._options.is_within_gap(self._best.upper, lower, noise)
