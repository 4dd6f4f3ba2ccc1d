"""The soft-margin master over a factored matrix."""

import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.tolerances import Tolerances
from mgen.margin.duals import margin_duals, starting_solution
from mgen.margin.factored_subproblem import Smoothed, Subproblem
from mgen.margin.gradient_weights import GradientWeights
from mgen.margin.multipliers import RowWeights
from mgen.matrices.rank_one import RankOne, factor_of, spectral_form
from mgen.matrices.rows import MatrixRows
from mgen.numerics.margin_loss import SoftMargin
from mgen.numerics.smooth_loss import SMOOTH_LOSSES, SmoothMargin

_LOOSEST_ERROR = 0.05
_SOLVES_TO_HALVE, _MOST_EFFORT = 7, 16


class FactoredMarginMaster(MasterProblem[RankOne, Duals]):
    """The problem of `SoftMarginMaster` for `RankOne` columns, which it moves as well as weighs.

    It keeps M = L Lᵀ with trace one. Each solve takes steps of the proximal method of multipliers:
    a proximal term around the last row weights makes the soft margin smooth in L, L-BFGS improves
    L, and the new row weights become the duals and the next centre. The solve is inexact, but M is
    always feasible and its objective exact. The oracle supplies the directions that L lacks.

    Parameters
    ----------
    rows : MatrixRows
        The matrices A_r, whose margins are ⟨A_r, M⟩.
    nu : float in (0, 1]
        For the hinge loss.
    loss : "hinge", "exponential" or "logistic"
        The last two are smooth, and their gradient gives the row weights without a proximal term.
    temperature : float
        For a smooth loss: the size of margin over which a row's weight changes.
    """

    maximize = True
    blocks = (Block(),)
    accepts_aggregates = False

    def __init__(
        self,
        rows: MatrixRows,
        nu: float | None = None,
        *,
        loss: str = "hinge",
        temperature: float | None = None,
    ) -> None:
        self.rows = rows
        self._row_weights: RowWeights | GradientWeights
        if loss == "hinge" and nu is not None and temperature is None:
            self._row_weights = RowWeights(SoftMargin(rows.n_rows, nu))
        elif loss in SMOOTH_LOSSES and nu is None:
            self._row_weights = GradientWeights(SMOOTH_LOSSES[loss](rows.n_rows, temperature))
        else:
            raise ValueError(
                "give nu alone, or a temperature with loss='exponential' or 'logistic', "
                f"not {nu=}, {loss=}, {temperature=}"
            )
        self._attempts = 0
        self._weights = np.zeros(0)  # of the columns that were there at the last solve
        self._factor = np.zeros((rows.dimension, 0))
        # The rest describes the last solve. The objective leaves out a smooth loss's penalty.
        self._edge = self._objective = self._spread = 0.0
        self._was_solved, self._is_struggling = True, False
        self._last_gap = math.inf
        self._effort, self._gap_to_halve, self._slow_solves = 1, math.inf, 0
        self._relative_error = _LOOSEST_ERROR

    @property
    def loss(self) -> SoftMargin | SmoothMargin:
        """The function of the margins that is maximised."""
        return self._row_weights.loss

    def set_nu(self, nu: float) -> None:
        """Change ν between runs. The next run starts from this one's solution."""
        if not isinstance(self._row_weights, RowWeights):
            raise ValueError("a smooth loss has no nu: call set_temperature")
        self._row_weights.set_nu(nu)
        self._spread, self._last_gap = 0.0, math.inf

    def set_temperature(self, temperature: float) -> None:
        """As `set_nu`, for a smooth loss."""
        if not isinstance(self.loss, SmoothMargin):
            raise ValueError("the hinge loss has no temperature: call set_nu")
        self._row_weights = GradientWeights(type(self.loss)(self.rows.n_rows, temperature))
        self._spread = 0.0

    def start_from(self, factor: Floats) -> None:
        """Between runs, replace the solution by L Lᵀ / ‖L‖², for L = `factor` (D, rank)."""
        self._hold(factor / np.linalg.norm(factor))
        self._spread, self._last_gap = 0.0, math.inf

    def _hold(self, factor: Floats) -> None:
        vectors, self._weights = spectral_form(factor)
        self.columns = [RankOne(vector, self.rows) for vector in vectors.T]

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._weights = np.delete(self._weights, [p for p in positions if p < len(self._weights)])
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if not self.columns:
            self._attempts += 1
            return starting_solution(self.loss, self._attempts)
        vectors = factor_of(self.columns, np.ones(len(self.columns)))
        edges = self._edges(vectors)
        if self._spread:
            gap = min(edges.max() - self._objective, 10 * request.accuracy)
            gap = (
                max(gap, Tolerances.accuracy * abs(self._edge))
                or Tolerances.accuracy * self._spread
            )
            self._tune_step(float(edges.max()))
            self._factor = self._renewed_factor(vectors, edges)
        else:
            # A start: from the last solution if there is one, and from every new column.
            weights = np.full(len(edges), 1e-2 / len(edges))
            weights[: len(self._weights)] += self._weights
            self._factor = vectors * np.sqrt(weights / weights.sum())
            gap = self._start(float(edges.max()))

        rows, improve = self._row_weights, partial(self._improve, gap, request.deadline)
        # Without a dense matrix to fold them into, the rows at the cap have to stay.
        rows.advance(improve, request.deadline, keep_capped=not self.rows.is_dense)
        self._hold(self._factor)
        self._edge, objective = float(rows.center @ rows.margins), self.loss.value(rows.margins)
        self._objective = objective - rows.penalty
        duals = margin_duals(rows.center, self._edge, rows.penalty)
        return MasterSolution(objective, self._weights, duals)

    def _edges(self, vectors: Floats) -> Floats:
        """zᵀ H z at the centre, for each column z of `vectors`."""
        if self.rows.is_dense:
            product = self.rows.weighted_sum(self._row_weights.center) @ vectors
        else:
            product = self.rows.at(vectors).multiply(self._row_weights.center)
        return np.einsum("ij,ij->j", vectors, product)

    def _start(self, best_edge: float) -> float:
        """Choose a step at which a fair share of the rows have free weights. Returns the gap."""
        self._effort, self._gap_to_halve, self._slow_solves = 1, math.inf, 0
        self._measure()
        margins = self._row_weights.margins
        sample = np.sort(margins[:: 1 + len(margins) // 1000])
        spread = sample[3 * len(sample) // 4] - sample[len(sample) // 4]
        self._spread = max(spread, 1e-6 * np.abs(margins).max()) or 1.0
        if isinstance(self._row_weights, RowWeights):
            self._row_weights.restart(self._spread / 4)
        else:
            self._row_weights.follow_margins()
        return max(best_edge - self.loss.value(margins), 1e-3 * self._spread)

    def _measure(self) -> None:
        at_factor = self.rows.at(self._factor)
        self._row_weights.margins = at_factor.values
        if not isinstance(self._row_weights, RowWeights):
            return
        sensitivities = at_factor.sensitivities()
        sample = sensitivities[:: 1 + len(sensitivities) // 500]
        sample = np.sort(sample[sample > 0])
        typical = sample[len(sample) // 2] if len(sample) else sensitivities.max() or 1.0
        self._row_weights.scales = np.sqrt(np.maximum(sensitivities / typical, 0.1))

    def _tune_step(self, best_edge: float) -> None:
        """Balance the gap's two parts: a longer step closes the first, but hardens the second."""
        if not isinstance(self._row_weights, RowWeights):
            return
        slackness, inexactness = self._edge - self._objective, best_edge - self._edge
        # A factor that lacks a direction leads the centre astray, so let the oracle keep up.
        self._is_struggling = (
            slackness + inexactness > self._last_gap and inexactness > 3 * slackness
        )
        self._last_gap = min(2 * self._last_gap, slackness + inexactness)
        self._tune_effort(slackness + inexactness)
        error = self._relative_error * (0.2 if inexactness > 10 * slackness else 3.0)
        self._relative_error = min(max(error, 1e-6), _LOOSEST_ERROR / self._effort)
        change = 5.0 if slackness > inexactness else 1.0 if self._was_solved else 0.5
        self._row_weights.lengthen(change)

    def _tune_effort(self, gap: float) -> None:
        """Near an ill-conditioned vertex short solves go round in circles, so lengthen them."""
        self._slow_solves += 1
        if gap < self._gap_to_halve / 2:
            self._gap_to_halve, self._slow_solves = gap, 0
        elif self._slow_solves % _SOLVES_TO_HALVE == 0:
            self._effort = min(2 * self._effort, _MOST_EFFORT)

    def _renewed_factor(self, vectors: Floats, edges: Floats) -> Floats:
        """The last factor, without its dying columns and with the oracle's new directions."""
        n_old = len(self._weights)
        gains = edges - self._edge
        weights = np.concatenate([self._weights, np.zeros(len(gains) - n_old)])
        # L-BFGS reaches a direction within the factor's span, unless its weight there is lost.
        overlaps = np.square(vectors[:, :n_old].T @ vectors)
        is_novel = (overlaps.sum(axis=0) < 0.7) | (self._weights @ overlaps < 1e-6)
        is_entering = (weights == 0) & (gains > 0) & is_novel
        is_fading = (weights > 0) & (weights < 1e-3) & (gains < 0)

        in_doubt = np.flatnonzero(is_entering | is_fading)
        if len(in_doubt):
            moves = self._newton_moves(vectors[:, in_doubt], gains[in_doubt])
            is_dying = 30 * weights[in_doubt] < -moves
            weights[in_doubt] += np.where(is_dying, -weights[in_doubt], np.maximum(moves, 0.0))
        return vectors[:, weights > 0] * np.sqrt(weights[weights > 0] / weights.sum())

    def _newton_moves(self, vectors: Floats, gains: Floats) -> Floats:
        """Newton's change of each column's weight, taken alone, and at most a tenth."""
        free = self._row_weights.free_rows()
        thinning = 1 + len(free) // (500 if self.rows.is_dense else 10 * self.rows.dimension)
        free = free[::thinning]
        rows, steps = self.rows.subset(free), thinning * self._row_weights.steps[free]
        margins = self._row_weights.margins[free]
        changes = [rows.at(vector[:, None]).values - margins for vector in vectors.T]
        return gains / np.maximum(np.square(changes) @ steps, 10 * np.abs(gains))

    def _improve(self, gap: float, deadline: float, working: Indices, smoothed: Smoothed) -> None:
        if time.perf_counter() >= deadline:
            return  # the factor in hand is feasible, and setting up a subproblem takes long
        # While many rows are working, it pays more to screen again than to go on.
        is_few = len(working) < 0.1 * self.rows.n_rows + 200
        n_centers = 8 if is_few and not self._is_struggling else 1
        subproblem = Subproblem(self.rows, working, smoothed, self._row_weights.center)
        self._factor, self._was_solved = subproblem.solve(
            self._factor, gap, deadline, n_centers, self._relative_error, self._effort
        )
        self._measure()
