"""The soft-margin master over fixed columns, which PSDBoost and LPBoost share."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.margin.duals import margin_duals, starting_solution
from mgen.margin.multipliers import RowWeights, SmoothedRows
from mgen.margin.program import MarginProgram
from mgen.numerics.margin_loss import SoftMargin
from mgen.numerics.simplex import grown_weights, minimize_on_simplex

# The Hessian holds only while the same rows are free, and is singular where they are few.
_SCREENED_DAMPING = 8.0
_MOST_GROWTH = 200.0  # of the margins, beyond which the step chosen for them is far too long


class SoftMarginMaster(MasterProblem[Column, Duals]):
    """max ρ − C Σ ξ_r, subject to Σ_i θ_i a_ri ≥ ρ − ξ_r, Σ θ = 1, θ ≥ 0, ξ ≥ 0; C = 1/(ν m).

    A column has cost 0, and its margins a_i on the m rows as coefficients. `duals.rows` are
    weights w on the rows, with Σ w = 1 and 0 ≤ w ≤ C, and the best column maximises w · a_i. The
    objective is always recomputed from θ.

    Parameters
    ----------
    n_rows : int
    nu : float in (0, 1]
    importance : array of shape (n_rows,), or None
        A row of importance 2 counts as two rows.
    method : "lp" or "multipliers"
        "lp" solves the LP exactly, on a kept HiGHS model. "multipliers" takes one step of the
        proximal method of multipliers a solve, by Newton's method on the rows near ρ, and drops
        the columns that it has no use for. It is far faster on many rows.
    """

    maximize = True
    blocks = (Block(),)
    accepts_proximal = True

    def __init__(
        self,
        n_rows: int,
        nu: float,
        *,
        importance: ArrayLike | None = None,
        method: Literal["lp", "multipliers"] = "lp",
    ) -> None:
        if method not in ("lp", "multipliers"):
            raise ValueError(f"method must be 'lp' or 'multipliers', not {method!r}")
        self.loss = SoftMargin(n_rows, nu, importance)
        self.piecewise_linear = method == "lp"
        self._program = MarginProgram(n_rows) if method == "lp" else None
        self._rows = RowWeights(self.loss)
        self._store = np.zeros((0, n_rows))  # the columns' margins, with room to grow
        self._weights = np.zeros(0)
        self._attempts = 0
        self._spread = 0.0  # the size of the margins when the step was chosen
        self._slackness: float | None = None  # w · margins less the objective, at the last step

    @property
    def _held(self) -> Floats:
        return self._store[: len(self._weights)]

    @property
    def margins(self) -> Floats:
        """Σ_i θ_i a_i at the last solve, of shape (n_rows,)."""
        return self._weights @ self._held

    def set_nu(self, nu: float) -> None:
        """Change ν between runs. The next run starts from this one's solution."""
        self._rows.set_nu(nu)
        self.loss, self._slackness = self._rows.loss, None

    def add_columns(self, columns: Sequence[Column]) -> None:
        if any(column.cost for column in columns):
            raise ValueError("a column of a SoftMarginMaster has cost 0: its margins are its worth")
        held, needed = len(self._weights), len(self._weights) + len(columns)
        if needed > len(self._store):
            old, self._store = self._held, np.empty((2 * needed, self.loss.n_rows))
            self._store[:held] = old
        for position, column in enumerate(columns, held):
            self._store[position] = column.dense(self.loss.n_rows)
        self._weights = grown_weights(self._weights, len(columns))
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        if self._program is not None:
            self._program.remove(positions)
        self._keep(np.delete(np.arange(len(self.columns)), positions).tolist())

    def _keep(self, positions: list[int]) -> None:
        for target, source in enumerate(positions):
            if target != source:
                self._store[target] = self._store[source]
        self._weights = self._weights[positions]
        self.columns = [self.columns[position] for position in positions]

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if not self.columns:
            self._attempts += 1
            return starting_solution(self.loss, self._attempts)
        self._weights = self._weights / self._weights.sum()
        row_weights = self._rows.center  # any θ and w are feasible, so these serve if time runs out
        if (term := request.proximal) is not None:
            steps = np.full(self.loss.n_rows, term.step)
            smoothed = SmoothedRows(term.center, steps, self.loss.caps, 0.0)
            self._maximize(self._held, 0.0, smoothed, 1e-2 * request.accuracy, request.deadline)
            row_weights = smoothed.weights(self.margins)
        elif self._program is not None:
            with suppress(TimeoutError):
                solved = self._program.solve(self._held, self.loss, request.deadline)
                self._weights, row_weights = solved
                self._rows.center = row_weights
        elif request.seconds_left:
            return self._step_multipliers(request)
        duals = margin_duals(row_weights, float((self._held @ row_weights).max()))
        return MasterSolution(self.loss.value(self.margins), self._weights, duals)

    def _step_multipliers(self, request: SolveRequest) -> MasterSolution[Duals]:
        rows, edges = self._rows, self._held @ self._rows.center
        rows.margins = self.margins
        edge = float(self._weights @ edges)
        size = float(np.abs(rows.margins).mean())
        if self._slackness is None or size > _MOST_GROWTH * self._spread:
            # Votes that cancel leave margins of pure rounding, which must not set the step.
            self._spread = max(size, 1e-2 * np.abs(self._held[0]).mean()) or 1.0
            rows.restart(self._spread / 2)
        else:
            # A longer step closes the slackness, but needs more columns to be taken well.
            rows.lengthen(3.0 if 2 * self._slackness > edges.max() - edge else 1.0)
        gap = float(edges.max()) - self.loss.value(rows.margins)
        tolerance = 0.3 * min(gap, 10 * request.accuracy)
        improve = partial(self._improve, edges, tolerance, request.deadline)
        rows.advance(improve, request.deadline, keep_capped=False)

        objective, edges = self.loss.value(rows.margins), self._held @ rows.center
        edge = float(self._weights @ edges)
        self._slackness = edge - objective
        self._keep(np.flatnonzero((self._weights > 0) | (edges > edge - self._slackness)).tolist())
        return MasterSolution(objective, self._weights, margin_duals(rows.center, edge))

    def _improve(
        self, edges: Floats, tolerance: float, deadline: float, rows: Indices, part: SmoothedRows
    ) -> None:
        margins = self._held.take(rows, axis=1) if len(rows) < self.loss.n_rows else self._held
        screened_edges = edges - margins @ part.center
        self._maximize(margins, screened_edges, part, tolerance, deadline, _SCREENED_DAMPING)
        self._rows.margins = self.margins

    def _maximize(
        self,
        margins: Floats,
        screened_edges: Floats | float,
        smoothed: SmoothedRows,
        tolerance: float,
        deadline: float,
        damping: float = 1e-2,
    ) -> None:
        """Maximise θ · screened_edges + the smoothed soft margin of θ · margins (k, rows)."""

        def gradient(weights: Floats) -> Floats:
            return -(margins @ smoothed.weights(weights @ margins) + screened_edges)

        def hessian(weights: Floats) -> Floats:
            """A_F (S − s sᵀ / Σ s) A_Fᵀ, over the free rows F with steps s and S = diag(s)."""
            steps = smoothed.free_steps(smoothed.weights(weights @ margins))
            free = steps.nonzero()[0]
            roots = np.sqrt(steps[free])
            scaled = margins.take(free, axis=1)
            scaled -= (scaled @ steps[free])[:, None] / (steps.sum() or 1.0)
            scaled *= roots
            return scaled @ scaled.T

        start = self._weights
        self._weights = minimize_on_simplex(gradient, hessian, start, tolerance, deadline, damping)
