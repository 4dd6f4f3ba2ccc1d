"""The master for general constraints: an augmented Lagrangian over the factor."""

from __future__ import annotations

import math
import time

import numpy as np

import mgen
from mgen import Floats

from .master import FactoredMaster, Tolerances, row_products
from .program import SDP
from .trace import Trace

_CENTERS_A_SOLVE, _STEPS_A_CENTER = 4, 100
_LARGEST_PENALTY = 1e12


class LagrangianMaster(FactoredMaster):
    """The method of multipliers, with L-BFGS on L (Burer and Monteiro, 2003).

    It works in units in which the trace and each matrix's norm are about 1. `norms` (m + 1,) are
    those of the cost and the constraints.
    """

    def __init__(
        self, program: SDP, trace: Trace, size: float, tolerances: Tolerances, norms: Floats
    ) -> None:
        super().__init__(program, trace, size, tolerances)
        self._unit = norms[0] * size  # of the objective
        self._unit_steps = self._unit / (norms[1:] * size) ** 2
        self._penalty = 10.0
        self._center = self._duals = np.zeros(len(program.lower))
        self._primal_error = self._move = math.inf
        self._strictness = 0.1

    def improve(self, dual_error: float, deadline: float) -> Floats:
        if self._last is not None:
            self._balance(dual_error)
        shape, root = self.factor.shape, math.sqrt(self.size)
        search = mgen.LimitedMemoryBFGS(self.factor.size)

        def is_done(steps: int, decrement: float) -> bool:
            is_close = steps > 2 and decrement <= max(self._strictness * self._move, 1e-26)
            return is_close or not decrement > 0 or time.perf_counter() >= deadline

        for _ in range(_CENTERS_A_SOLVE):
            start = self.factor.ravel() / root
            point, _ = search.minimize(self._evaluate, start, is_done, _STEPS_A_CENTER)
            self._evaluate(point)
            self.factor = self.normalised(root * point.reshape(shape))
            self._center = self._duals
        return self._center

    def _balance(self, dual_error: float) -> None:
        """A higher penalty lessens the violation, but makes the duals harder to get right."""
        values = self.rows.at(self.factor).values
        excess = self.program.excess(values[1:])
        allowed = self.tolerances.allowed_gap(values[0])
        slackness = self._center @ values[1:] - self.program.dual_objective(self._center)
        error = max(
            6 * np.abs(self._center) @ excess,
            2 * abs(slackness),
            allowed * (excess / self.tolerances.violations).max(initial=0),
        )
        if dual_error > max(error, 0.3 * allowed):
            if self._strictness < 1e-3:
                self._penalty = max(self._penalty / 1.5, 1e-2)
            self._strictness = max(0.2 * self._strictness, 1e-6)
        else:
            self._strictness = min(2 * self._strictness, 0.1)
            if error > 0.25 * self._primal_error:
                self._penalty = min(3 * self._penalty, _LARGEST_PENALTY)
        self._primal_error = float(error)

    def _evaluate(self, point: Floats) -> tuple[float, Floats]:
        """±⟨C, X⟩ + Σ (y_i² − center_i²) / (2 step_i) and its gradient, for y the next duals."""
        raw = math.sqrt(self.size) * point.reshape(self.factor.shape)
        factor = self.normalised(raw)
        at_factor, steps = self.rows.at(factor), self._penalty * self._unit_steps
        values = at_factor.values[1:]
        # The change of the duals, written so that it does not cancel against the centre.
        above, below = steps * (self.program.upper - values), steps * (self.program.lower - values)
        change = np.minimum(np.maximum(-self._center, below), above)
        self._duals = self._center + change
        self._move = float(change @ (change / steps)) / self._unit
        value = (self.sign * at_factor.values[0] + self._center @ (change / steps)) / self._unit
        gradient = at_factor.multiply(np.concatenate([[-self.sign], self._duals]))
        if (diagonal := self.trace.diagonal) is not None:
            gradient -= (row_products(gradient, factor) / diagonal)[:, None] * factor
            gradient *= np.sqrt(diagonal / row_products(raw, raw))[:, None]
        elif self.trace.is_fixed:
            gradient -= np.vdot(gradient, factor) / self.trace.bound * factor
            gradient *= math.sqrt(self.trace.bound / np.vdot(raw, raw))
        return value + self._move / 2, gradient.ravel() * (-2 * math.sqrt(self.size) / self._unit)
