"""The LP over finitely many constraints, solved through its dual."""

from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances
from mgen.lp.program import LinearProgram
from mgen.lp.refinement import LinearSolution
from mgen.semi_infinite.claim import Claim

_COST_SIZE = 100.0
_PLAY = 1e-8 * _COST_SIZE
_RAY_MARGIN = 1e-3
_LEAST_LEEWAY = 0.2 * Tolerances.rounding


class Relaxation:
    """min costs · x, subject to rows @ x ≥ sides.

    The kept LP is max sides · λ, subject to rowsᵀ λ = costs and λ ≥ 0, in the variables y of
    x = basis @ y and with every row of length one. Its duals are −y. Where it is infeasible they
    are a ray of the relaxation, and where it is unbounded the relaxation is infeasible.

    Attributes
    ----------
    rows, sides : arrays of shapes (n_rows, n) and (n_rows,)
        They are replaced, and never changed in place.
    has_play : bool
        The costs lie so near the edge of the rows' cone that they had to be loosened.
    """

    def __init__(self, costs: Floats, basis: Floats, tolerance: float, n_ordinary: int) -> None:
        self.rows, self.sides, self.has_play = np.zeros((0, len(costs))), np.zeros(0), False
        self._costs, self._basis, self._tolerance = costs, basis, tolerance
        self._n_ordinary = n_ordinary  # the first rows, which belong to no family
        self._lengths = np.zeros(0)
        self._unit = 0.0  # the likely size of y
        target = costs @ basis
        self._cost_unit = float(np.abs(target).max()) / _COST_SIZE or 1.0
        self._target = target / self._cost_unit
        self._dual = LinearProgram(self._target, self._target, is_prescaled=True)

    @property
    def problem(self) -> tuple[Floats, Floats, Floats, int]:
        """The first fields of a `Claim`."""
        return self._costs, self.rows, self.sides, self._n_ordinary

    def add_rows(self, rows: Floats, sides: Floats, is_typical: Any = True) -> None:
        """Append constraints. Of the first ones, those marked as typical tell the size of y."""
        turned = rows @ self._basis
        lengths = np.sqrt((turned * turned).sum(axis=1))
        if not self._unit:
            is_telling = is_typical & (lengths > 0) & (sides != 0)
            sizes = np.sort(np.abs(sides[is_telling]) / lengths[is_telling])
            self._unit = float(sizes[3 * len(sizes) // 4]) if len(sizes) else 1.0
        if not lengths.all():  # a row of zeros holds or fails by its side's sign alone
            lengths = np.where(lengths > 0, lengths, np.abs(sides) / self._unit + (sides == 0))
        self.rows = np.concatenate([self.rows, rows])
        self.sides = np.concatenate([self.sides, sides])
        self._lengths = np.concatenate([self._lengths, lengths])
        owners, places = np.divmod(np.arange(turned.size), turned.shape[1])
        columns = Nonzeros(places, owners, (turned / lengths[:, None]).ravel(), turned.T.shape)
        zeros = np.zeros(len(sides))
        self._dual.add_variables(sides / (-self._unit * lengths), zeros, zeros + np.inf, columns)

    def remove_rows(self, positions: Indices) -> None:
        """Drop the constraints at these ascending positions."""
        self._dual.remove_variables(positions)
        self.rows = np.delete(self.rows, positions, axis=0)
        self.sides = np.delete(self.sides, positions)
        self._lengths = np.delete(self._lengths, positions)

    def solve(self, deadline: float) -> Claim:
        """Solve from the kept basis. Raises TimeoutError at the `time.perf_counter()` deadline."""
        for _ in range(4):
            answer = self._dual.attempt(deadline)
            if answer and answer.status == "optimal":
                return self._optimum(answer, deadline)
            if answer and answer.status == "unbounded":
                farkas, nothing = self._dual.primal_ray().clip(min=0), 0 * self._target
                return Claim(*self.problem, "infeasible", nothing, nothing, farkas / self._lengths)
            if answer and self._target @ answer.duals > 0.5 * _PLAY:
                return self._ray(-answer.duals, deadline)
            # Costs on the edge of the rows' cone, such as A(t) at one point, have no ray. Yet every
            # relaxation without that very point is unbounded. So the equations get a little play,
            # which adds a slight multiple of ‖y‖₁ to the objective.
            if self.has_play:
                self._scale_unit(1e3)  # the solution may be far larger than was thought
            self.has_play = True
            self._dual.set_sides(self._target - _PLAY, self._target + _PLAY)
        raise MasterError("HiGHS cannot tell whether the relaxation is bounded: give x bounds")

    def _scale_unit(self, factor: float) -> None:
        self._unit *= factor
        costs = self.sides / (-self._unit * self._lengths)
        self._dual.set_costs(np.arange(len(costs)), costs)

    def _ray(self, step: Floats, deadline: float) -> Claim:
        """A ray that clears the families' rows by a margin, or else `step`, which touches some.

        A Lipschitz constant can prove only a ray with a margin.
        """
        margins = np.where(np.arange(len(self.sides)) < self._n_ordinary, 0.0, _RAY_MARGIN)
        strict = self._dual.attempt_at(-margins, deadline)
        if strict and self._target @ -strict.duals < 0.1 * self._target @ step:
            step = -strict.duals
        ray = self._basis @ step
        leeway = self._leeway(ray, step, min(self._tolerance, Tolerances.accuracy))
        return Claim(*self.problem, "unbounded", ray, leeway, 0 * self.sides)

    def _optimum(self, answer: LinearSolution, deadline: float) -> Claim:
        size = float(np.abs(answer.duals).max())
        step, weights = -self._unit * answer.duals, answer.values
        if size and not 0.03 < size < 30:
            self._scale_unit(size)
        x = self._basis @ step
        leeway = self._leeway(x, step, self._tolerance)
        for _ in range(3):
            # Iterative refinement: solve for the correction to x, magnified.
            slack = self.rows @ x - self.sides
            allowed = np.abs(self.rows) @ leeway + self._tolerance * np.abs(self.sides)
            allowed *= 0.8  # the search computes the slack again, with other rounding
            errors = np.where(weights > 0, np.abs(slack), -slack)
            if not (errors > allowed).any():
                break
            unit = 1e3 * float((errors / self._lengths)[errors > allowed].max())
            costs = (slack + 0.02 * allowed) / (self._lengths * unit)
            if (corrected := self._dual.attempt_at(costs, deadline)) is None:
                break
            correction, weights = -unit * corrected.duals, corrected.values
            x, step = x + self._basis @ correction, step + correction
            leeway = self._leeway(x, step, self._tolerance)
        duals = weights * self._cost_unit / self._lengths
        return Claim(*self.problem, "optimal", x, leeway, duals, self._meets_costs(duals))

    def _meets_costs(self, multipliers: Floats) -> bool:
        """Whether rowsᵀ λ = costs in every entry, which HiGHS's absolute tolerance does not say."""
        residual = self._costs - multipliers @ self.rows
        rounding = 10 * Tolerances.rounding * _COST_SIZE * self._cost_unit
        if np.abs(residual @ self._basis).max() <= rounding:
            return True
        # A degenerate multiplier may be off by HiGHS's tolerance, on any row.
        sizes, noise = np.abs(self.rows), Tolerances.feasibility * self._cost_unit / self._lengths
        stray = (noise[:, None] * sizes).max(axis=0, initial=0.0)
        return bool((np.abs(residual) <= Tolerances.claim * multipliers @ sizes + 3 * stray).all())

    def _leeway(self, x: Floats, step: Floats, tolerance: float) -> Floats:
        """`tolerance · |x|`, tightened as far as rounding allows where large terms cancel."""
        sizes = np.abs(x) + 0.01 * np.abs(self._basis) @ np.abs(step)
        terms = (np.abs(self.rows) @ sizes / self._lengths).max(initial=0.0)
        sums = 30 * np.abs(step).max()
        return sizes * max(tolerance * (sums / terms if terms > sums else 1.0), _LEAST_LEEWAY)
