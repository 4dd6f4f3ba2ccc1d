"""The master for general constraints: an augmented Lagrangian over the factor."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.linalg import lapack

import mgen
from mgen import Floats

from .accuracy import Accuracy
from .interior import CentralPath, PathPoint
from .master import FactoredMaster, row_products
from .program import SDP
from .schur import work_of_a_step
from .trace import Trace

_CENTERS_A_SOLVE, _STEPS_A_CENTER = 4, 100
_LARGEST_PENALTY = 1e12
_PROJECTIONS, _LARGEST_JACOBIAN = 8, 200_000
_MOST_INTERIOR_WORK = 6e9  # multiplications a step, which no time limit can interrupt
_USUAL_INTERIOR_STEPS, _USUAL_EVALUATIONS = 11, 500


class LagrangianMaster(FactoredMaster):
    """The method of multipliers, with L-BFGS on L (Burer and Monteiro, 2003).

    Where an interior-point method is the cheaper, or this one proves slow, it starts anew from an
    interior point near the optimum, and most often ends there.

    It works in units in which the trace and each matrix's norm are about 1.
    """

    def __init__(self, program: SDP, trace: Trace, size: float, accuracy: Accuracy) -> None:
        super().__init__(program, trace, size, accuracy)
        norms = program.norms
        self._on_path: PathPoint | None = None  # the last interior point near the optimum
        self._unit = norms[0] * size  # of the objective
        self._unit_steps = self._unit / (norms[1:] * size) ** 2
        self._penalty = 10.0
        self._center = self._duals = np.zeros(len(program.lower))
        self._primal_error = self._move = math.inf
        self._strictness = 0.1
        self._evaluations, self._evaluations_before_path = 0, self._patience()

    def _patience(self) -> float:
        """How many evaluations to spend before following the central path."""
        if (step := work_of_a_step(self.rows)) > _MOST_INTERIOR_WORK:
            return math.inf
        evaluation = 1.3e6 + 120 * len(self.rows.places) + 400 * self.factor.size  # as measured
        as_costly = _USUAL_INTERIOR_STEPS * step / evaluation
        return 0 if as_costly <= _USUAL_EVALUATIONS else 2 * as_costly

    def improve(self, dual_error: float, deadline: float) -> Floats:
        self.has_all_duals = False
        if self._evaluations >= self._evaluations_before_path:
            self._evaluations_before_path = math.inf
            if (duals := self._start_on_central_path(deadline)) is not None:
                self.has_all_duals = True
                return duals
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
            if time.perf_counter() >= deadline:
                break
        return self._center

    def _start_on_central_path(self, deadline: float) -> Floats | None:
        """The duals (m,) of an interior point, and its factor too if that closes the gap."""
        program, trace = self.program, self.trace
        level = min(trace.bound / program.dimension, 10 * self.size)
        diagonal = np.full(program.dimension, level) if trace.diagonal is None else trace.diagonal
        center, start, point = self._center, self.factor, None
        try:
            with np.errstate(all="ignore"):
                for point in CentralPath(program).follow(diagonal):
                    bound = program.dual_objective(point.duals)
                    if bound > 5 * self.worst_value:
                        self._center, self.factor = point.duals, start
                        return point.duals
                    if point.gap <= 0.5 * self.accuracy.allowed_gap(bound):
                        self._on_path = point
                        if self._take(point, _truncated_factors(point.matrix)):
                            return point.duals
                    if time.perf_counter() >= deadline:
                        break
                near = self._on_path
                if near is not None and self._take(near, self._last_resorts(near.matrix)):
                    return near.duals
        except KeyboardInterrupt:
            self.factor = start if point is None else next(_whole_factors(point.matrix), start)
            raise
        # The last duals give a good bound, but so large ones would be a bad centre.
        self._center, self.factor = center, start
        return point.duals if point is not None and np.isfinite(point.duals).all() else None

    def _last_resorts(self, matrix: Floats) -> Iterator[Floats]:
        """The whole factor of X, and then Gauss-Newton steps from it toward the constraints.

        Where no feasible X is definite, the duals are huge, and even tiny violations cost the gap.
        """
        program, units = self.program, self.program.norms[1:]
        for factor in _whole_factors(matrix):
            yield factor
            for _ in range(_PROJECTIONS if factor.size * len(units) <= _LARGEST_JACOBIAN else 0):
                at_factor = self.rows.at(factor)
                values = at_factor.values[1:]
                misses = (values.clip(program.lower, program.upper) - values) / units
                binding = np.flatnonzero((misses != 0) | (program.lower == program.upper))
                if not misses.any() or not np.isfinite(misses).all():
                    return
                picks = (np.eye(1, self.rows.n_rows, 1 + row)[0] / units[row] for row in binding)
                jacobian = np.array([2 * at_factor.multiply(pick).ravel() for pick in picks])
                factor = factor + np.linalg.lstsq(jacobian, misses[binding])[0].reshape(
                    factor.shape
                )
                yield factor

    def expected_diagonal(self) -> Floats:
        if self._on_path is None:
            return super().expected_diagonal()
        return self._on_path.matrix.diagonal()

    def _take(self, point: PathPoint, factors: Iterable[Floats]) -> bool:
        """Whether the gap closes at one of these factors of the point's X."""
        self._center, bound = point.duals, self.program.dual_objective(point.duals)
        for factor in factors:
            self.factor = self.normalised(factor)
            at_factor = self.rows.at(self.factor)
            values, allowance = at_factor.values, self.accuracy.at(at_factor)
            worth, is_feasible = self.violations(values, point.duals, allowance)
            if is_feasible and abs(self.sign * values[0] + worth - bound) <= 0.8 * allowance.gap:
                return True
        return False

    def _balance(self, dual_error: float) -> None:
        """A higher penalty lessens the violation, but makes the duals harder to get right."""
        at_factor = self.rows.at(self.factor)
        values, (allowed, violations) = at_factor.values, self.accuracy.at(at_factor)
        excess = self.program.excess(values[1:])
        slackness = self._center @ values[1:] - self.program.dual_objective(self._center)
        error = max(
            6 * np.abs(self._center) @ excess,
            2 * abs(slackness),
            allowed * (excess / violations).max(initial=0),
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
        self._evaluations += 1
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


def _truncated_factors(matrix: Floats) -> Iterator[Floats]:
    """Factors of X without its smallest eigenvalues, the lowest rank first."""
    values, vectors = np.linalg.eigh(matrix)
    for share in (1e-4, 1e-6):
        kept = values > share * values[-1]
        yield vectors[:, kept] * np.sqrt(values[kept])


def _whole_factors(matrix: Floats) -> Iterator[Floats]:
    """Cholesky's factor, if X has one. Unlike eigenvectors, it keeps tiny entries accurate."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if not failed:
        yield factor
