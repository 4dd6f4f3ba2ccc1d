"""The soft-margin LP over fixed columns, which PSDBoost and LPBoost share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, ProximalTerm, SolveRequest
from mgen.lp import highs
from mgen.numerics.margin_loss import SoftMargin, proximal_weights
from mgen.numerics.simplex import grown_weights, minimize_on_simplex


def margin_duals(row_weights: Floats, edge: float) -> Duals:
    """The duals (w, π) of a soft-margin master. A column improves when w · margins > π."""
    return Duals(row_weights, -1.0, np.array([-edge]), -edge)


def starting_solution(loss: SoftMargin, attempt: int) -> MasterSolution[Duals]:
    """What a soft-margin master without columns answers: uniform weights, and no objective.

    An oracle may hold back a column whose edge is not positive. Any column would do, and from the
    second attempt on a Farkas ray says so.
    """
    duals = margin_duals(loss.uniform_weights(), 0.0)
    if attempt > 1:
        duals = Duals(np.zeros(loss.n_rows), 0.0, np.ones(1), 1.0)
    return MasterSolution(None, np.zeros(0), duals)


class SoftMarginMaster(MasterProblem[Column, Duals]):
    """max ρ − C Σ ξ_r, subject to Σ_i θ_i a_ri ≥ ρ − ξ_r, Σ θ = 1, θ ≥ 0, ξ ≥ 0; C = 1/(ν m).

    A column has cost 0, and its margins a_i on the m rows as coefficients. `duals.rows` are
    weights w on the rows, with Σ w = 1 and 0 ≤ w ≤ C, and the best column maximises w · a_i.

    HiGHS holds the dual LP, min π subject to w · a_i ≤ π, whose basis has the size of the few
    columns rather than of the many rows. The objective is recomputed from θ.
    """

    maximize = True
    blocks = (Block(),)
    piecewise_linear = True
    accepts_proximal = True

    def __init__(self, n_rows: int, nu: float) -> None:
        self.loss = SoftMargin(n_rows, nu)
        self._margins = np.zeros((0, n_rows))
        self._weights = np.zeros(0)
        self._attempts = 0
        self._unit = 0.0  # of margins, so that HiGHS's tolerances are relative to them
        self._n_loaded = 0  # columns reach HiGHS only when an LP is to be solved

        # Its variables are w / C, which lie in [0, 1], and π / (C · unit).
        self._model = model = highs.new_model()
        model.addVars(n_rows, np.zeros(n_rows), np.ones(n_rows))
        model.addCol(1.0, -np.inf, np.inf, 0, [], [])
        total = min(1 / self.loss.cap, n_rows)
        model.addRow(total, total, n_rows, np.arange(n_rows), np.ones(n_rows))

    def add_columns(self, columns: Sequence[Column]) -> None:
        if any(column.cost for column in columns):
            raise ValueError("a column of a SoftMarginMaster has cost 0: its margins are its worth")
        self._margins = np.vstack([self._margins, *(c.dense(self.loss.n_rows) for c in columns)])
        self._weights = grown_weights(self._weights, len(columns))
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        loaded = np.array([1 + position for position in positions if position < self._n_loaded])
        highs.check(self._model.deleteRows(len(loaded), loaded), "to delete rows")
        self._n_loaded -= len(loaded)
        self._margins = np.delete(self._margins, positions, axis=0)
        self._weights = np.delete(self._weights, positions)
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if not self.columns:
            self._attempts += 1
            return starting_solution(self.loss, self._attempts)
        if request.proximal is None:
            self._weights, row_weights = self._solve_linear(request)
        else:
            self._weights, row_weights = self._solve_proximal(request, request.proximal)
        return MasterSolution(
            self.loss.value(self._weights @ self._margins),
            self._weights,
            margin_duals(row_weights, float((self._margins @ row_weights).max())),
        )

    def _solve_linear(self, request: SolveRequest) -> tuple[Floats, Floats]:
        new = self._margins[self._n_loaded :]
        if len(new):
            self._unit = self._unit or float(np.abs(new).mean())
            rows = np.column_stack([new / (self._unit or 1.0), np.full(len(new), -1.0)])
            status = self._model.addRows(
                len(new),
                np.full(len(new), -np.inf),
                np.zeros(len(new)),
                rows.size,
                np.arange(len(new)) * rows.shape[1],
                np.tile(np.arange(rows.shape[1]), len(new)),
                rows.ravel(),
            )
            highs.check(status, "a column: its margins are too large beside the first column's")
            self._n_loaded += len(new)
        highs.run(self._model, request.seconds_left)
        solution = self._model.getSolution()
        weights = np.maximum(-np.array(solution.row_dual)[1:], 0.0)
        row_weights = self.loss.cap * np.array(solution.col_value)[:-1]
        return weights / weights.sum(), self.loss.nearest_weights(row_weights)

    def _solve_proximal(self, request: SolveRequest, term: ProximalTerm) -> tuple[Floats, Floats]:
        """Under a proximal term the soft margin is smooth in θ, so Newton's method applies."""
        steps, cap, threshold = np.full(self.loss.n_rows, term.step), self.loss.cap, 0.0

        def row_weights(weights: Floats) -> Floats:
            nonlocal threshold
            margins = weights @ self._margins
            rows, threshold, _ = proximal_weights(margins, term.center, steps, cap, 1.0, threshold)
            return rows

        def hessian(weights: Floats) -> Floats:
            rows = row_weights(weights)
            free = self._margins[:, (rows > 0) & (rows < cap)]
            free -= free.sum(axis=1, keepdims=True) / max(free.shape[1], 1)
            return term.step * (free @ free.T)

        weights = minimize_on_simplex(
            lambda weights: -(self._margins @ row_weights(weights)),
            hessian,
            self._weights / self._weights.sum(),
            1e-2 * request.accuracy,
            request.deadline,
        )
        return weights, row_weights(weights)
