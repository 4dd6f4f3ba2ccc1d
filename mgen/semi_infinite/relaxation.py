"""The LP over finitely many constraints, solved through its dual on one kept HiGHS model."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims, highs
from mgen.semi_infinite.claim import Claim

# HiGHS's tolerances are absolute, and 1e-10 at least. A solution of this size makes them 1e-13.
_SIZE = 1e3
_TOLERANCE = 1e-10
_COST_SIZE = 100.0
_PLAY = 1e-8 * _COST_SIZE
_RAY_MARGIN = 1e-3
_LEAST_LEEWAY = 0.2 * Tolerances.rounding
# Infeasibility is believed only if it outlasts loosening each row by these shares of that size.
_LOOSENINGS = (0.0, 1e-13, 1e-11, 1e-9)


class Relaxation:
    """min costs · x, subject to rows @ x ≥ sides.

    HiGHS holds max sides · λ, subject to rowsᵀ λ = costs and λ ≥ 0, in the variables y of
    x = basis @ y and with every row of length one. While a ray is sought, it minimises the
    equations' residual instead (phase one), whose duals are that ray.

    Attributes
    ----------
    rows, sides : arrays of shapes (n_rows, n) and (n_rows,)
        They are replaced, and never changed in place.
    """

    def __init__(self, costs: Floats, basis: Floats, tolerance: float, n_ordinary: int) -> None:
        n_variables = len(costs)
        self.rows, self.sides = np.zeros((0, n_variables)), np.zeros(0)
        self._costs, self._basis, self._tolerance = costs, basis, tolerance
        self._n_ordinary = n_ordinary  # the first rows, which belong to no family
        self._lengths = np.zeros(0)
        self._unit = 0.0  # of y, as HiGHS sees it
        self._seeks_ray, self._play = False, 0.0
        self._first = 1  # the model's column for our first row
        target = costs @ basis
        self._cost_unit = float(np.abs(target).max()) / _COST_SIZE or 1.0
        self._target = target / self._cost_unit
        self._model = highs.new_model(
            dual_feasibility_tolerance=_TOLERANCE, simplex_scale_strategy=0
        )
        self._load()

    @property
    def problem(self) -> tuple[Floats, Floats, Floats, int]:
        """The first fields of a `Claim`."""
        return self._costs, self.rows, self.sides, self._n_ordinary

    @property
    def has_play(self) -> bool:
        """Whether the costs lie so near the edge of the rows' cone that they had to be loosened."""
        return self._play > 0

    def add_rows(self, rows: Floats, sides: Floats, is_typical: Any = True) -> None:
        """Append constraints. The simplex basis stays feasible for the dual.

        Of the first ones, those marked as typical tell the size of the solution.
        """
        turned = rows @ self._basis
        lengths = np.sqrt((turned * turned).sum(axis=1))
        if not self._unit:
            is_telling = is_typical & (lengths > 0) & (sides != 0)
            sizes = np.sort(np.abs(sides[is_telling]) / lengths[is_telling])
            self._unit = float(sizes[3 * len(sizes) // 4]) / _SIZE if len(sizes) else 1.0
        # A row of zeros holds or fails by its side's sign alone.
        lengths = np.where(
            lengths > 0, lengths, np.abs(sides) / (_SIZE * self._unit) + (sides == 0)
        )
        self.rows = np.concatenate([self.rows, rows])
        self.sides = np.concatenate([self.sides, sides])
        self._lengths = np.concatenate([self._lengths, lengths])
        costs = 0 * sides if self._seeks_ray else -sides / (lengths * self._unit)
        self._send(turned / lengths[:, None], costs)

    def remove_rows(self, positions: Indices) -> None:
        """Drop the constraints at these ascending positions."""
        status = self._model.deleteCols(len(positions), positions + self._first)
        highs.check(status, "to delete columns")
        self.rows = np.delete(self.rows, positions, axis=0)
        self.sides = np.delete(self.sides, positions)
        self._lengths = np.delete(self._lengths, positions)

    def solve(self, deadline: float) -> Claim:
        """Solve from the kept basis. Raises TimeoutError at the `time.perf_counter()` deadline."""
        if not self._seeks_ray:
            with suppress(MasterError):  # a fresh start follows
                if answer := self._optimize(deadline):
                    return answer
            self._load(seeks_ray=True)
        _, step, weights = self._run(deadline)
        residual = -float(self._target @ step) / _SIZE
        if residual > 0.5 * _PLAY:
            step = self._strict_ray(step, deadline)
            ray = self._basis @ step
            leeway = self._leeway(ray, step, min(self._tolerance, claims.ACCURATE))
            return Claim(*self.problem, "unbounded", ray, leeway, 0 * weights)
        # Costs on the edge of the rows' cone, such as A(t) at one point, have no ray. Yet every
        # relaxation without that very point is unbounded. So the equations get a little play,
        # which adds a slight multiple of ‖y‖₁ to the objective.
        for attempt in range(4):
            if attempt or residual > 0:
                self._play = _PLAY
            self._load()
            with suppress(MasterError):
                if answer := self._optimize(deadline):
                    return answer
            if self._play:
                self._unit *= _SIZE  # the solution may be far larger than was thought
        raise MasterError("HiGHS cannot tell whether the relaxation is bounded: give x bounds")

    def _strict_ray(self, step: Floats, deadline: float) -> Floats:
        """A ray that clears the families' rows by a margin, or else `step`, which touches some.

        A Lipschitz constant can prove only a ray with a margin.
        """
        costs = np.zeros(len(self.sides))
        costs[self._n_ordinary :] = -_RAY_MARGIN * _SIZE
        self._price(costs)
        with suppress(MasterError):
            status, strict, _ = self._run(deadline)
            is_solved = status == highs.ModelStatus.kOptimal
            if is_solved and self._target @ strict < 0.1 * self._target @ step:
                step = strict
        self._price(0 * costs)
        return step

    def _optimize(self, deadline: float) -> Claim | None:
        """The optimum or a proof of infeasibility. None if the dual may have no solution."""
        for loosening in _LOOSENINGS:
            if loosening:
                self._price(loosening * _SIZE - self.sides / (self._lengths * self._unit))
            status, step, weights = self._run(deadline)
            if status != highs.ModelStatus.kUnbounded:
                break
        else:
            model: Any = self._model  # highspy's type stubs lack this method
            ray = np.array(model.getPrimalRay()[2])[self._first :]
            farkas = highs.without_noise(ray / (np.abs(ray).max() or 1.0)).clip(min=0)
            nothing = 0 * self._target
            return Claim(*self.problem, "infeasible", nothing, nothing, farkas / self._lengths)
        if status != highs.ModelStatus.kOptimal:
            return None
        size = float(np.abs(step).max())
        step *= self._unit
        x = self._basis @ step
        leeway = self._leeway(x, step, self._tolerance)
        is_stale = bool(loosening) or not (size == 0 or 0.03 * _SIZE < size < 30 * _SIZE)
        if is_stale and size:
            self._unit *= size / _SIZE
        for _ in range(0 if loosening else 3):
            # Iterative refinement: solve for the correction to x, magnified.
            slack = self.rows @ x - self.sides
            allowed = 0.5 * (np.abs(self.rows) @ leeway + self._tolerance * np.abs(self.sides))
            errors = np.where(weights > 0, np.abs(slack), -slack)
            if not (errors > allowed).any():
                break
            unit = float((errors / self._lengths)[errors > allowed].max())
            self._price((slack + 0.02 * allowed) / (self._lengths * unit))
            is_stale = True
            try:
                status, correction, corrected = self._run(deadline)
            except MasterError:
                break
            if status != highs.ModelStatus.kOptimal:
                break
            x, step = x + self._basis @ (unit * correction), step + unit * correction
            weights, leeway = corrected, self._leeway(x, step, self._tolerance)
        if is_stale:
            self._price(-self.sides / (self._lengths * self._unit))
        duals = weights * self._cost_unit / self._lengths
        return Claim(*self.problem, "optimal", x, leeway, duals, self._meets_costs(duals))

    def _meets_costs(self, multipliers: Floats) -> bool:
        """Whether rowsᵀ λ = costs in every entry, which HiGHS's absolute tolerance does not say."""
        residual = self._costs - multipliers @ self.rows
        if np.abs(residual @ self._basis).max() <= 1e-13 * _COST_SIZE * self._cost_unit:
            return True
        sizes = np.abs(self.rows)
        # A degenerate multiplier may be off by HiGHS's tolerance, on any row.
        noise = highs.FEASIBILITY_TOLERANCE * self._cost_unit / self._lengths
        allowed = Tolerances.claim * multipliers @ sizes + 3 * (noise[:, None] * sizes).max(
            axis=0, initial=0.0
        )
        return bool((np.abs(residual) <= allowed).all())

    def _leeway(self, x: Floats, step: Floats, tolerance: float) -> Floats:
        """`tolerance · |x|`, tightened as far as rounding allows where large terms cancel."""
        sizes = np.abs(x) + 0.01 * np.abs(self._basis) @ np.abs(step)
        terms = (np.abs(self.rows) @ sizes / self._lengths).max(initial=0.0)
        sums = 30 * np.abs(step).max()
        return sizes * max(tolerance * (sums / terms if terms > sums else 1.0), _LEAST_LEEWAY)

    def _run(self, deadline: float) -> tuple[highs.ModelStatus, Floats, Floats]:
        """The status, y and λ, in HiGHS's units."""
        status = highs.run(self._model, max(deadline - time.perf_counter(), 0.0))
        solution = self._model.getSolution()
        weights = np.maximum(highs.without_noise(solution.col_value)[self._first :], 0.0)
        return status, -np.array(solution.row_dual), weights

    def _price(self, costs: Floats) -> None:
        ours = np.arange(len(costs)) + self._first
        highs.check(
            self._model.changeColsCost(len(ours), ours, highs.finite_costs(costs)), "a cost"
        )

    def _load(self, seeks_ray: bool = False) -> None:
        """Write the whole dual into the model: phase one, or phase two."""
        model, n_variables = self._model, len(self._target)
        model.clearModel()
        model.setOptionValue("simplex_strategy", highs.PRIMAL_SIMPLEX)
        play = 0.0 if seeks_ray else self._play
        lower, upper = self._target - play, self._target + play
        highs.check(model.addRows(n_variables, lower, upper, 0, [], [], []), "a row")
        # HiGHS does not solve a model without variables, so one fixed at zero is always there.
        model.addVar(0.0, 0.0)
        if seeks_ray:
            identity = np.eye(n_variables)
            self._send(np.concatenate([identity, -identity]), np.full(2 * n_variables, _SIZE))
        self._seeks_ray, self._first = seeks_ray, model.getNumCol()
        if len(self.sides):
            costs = 0 * self.sides if seeks_ray else -self.sides / (self._lengths * self._unit)
            self._send(self.rows @ self._basis / self._lengths[:, None], costs)

    def _send(self, columns: Floats, costs: Floats) -> None:
        count, height = columns.shape
        places = np.arange(columns.size, dtype=np.int32)
        status = self._model.addCols(
            count, highs.finite_costs(costs), np.zeros(count), np.full(count, np.inf),
            columns.size, places[::height].copy(), places % height, columns.ravel(),
        )  # fmt: skip
        highs.check(status, "a constraint")
