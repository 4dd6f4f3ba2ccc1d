"""The soft-margin master over a factored matrix."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.masters.factored.subproblem import Subproblem
from mgen.masters.soft_margin import margin_duals, starting_solution
from mgen.matrices.rank_one import RankOne, factor_of, spectral_form
from mgen.matrices.rows import MatrixRows
from mgen.numerics.margin_loss import SoftMargin, proximal_weights

MAX_SCREENING_PASSES = 4
UP, MID, DOWN, EXTRA, BASE, POWER, S0, MISS = 3, 1.3, 2, 1.0, 100, 0.6, 1.0, 0.02


class FactoredMarginMaster(MasterProblem[RankOne, Duals]):
    """The problem of `SoftMarginMaster` for `RankOne` columns, which it moves as well as weighs.

    It keeps M = L Lᵀ with trace one. Each solve is one step of the proximal method of multipliers:
    a proximal term around the last row weights makes the soft margin smooth in L, L-BFGS improves
    L, and the new row weights become the duals and the next centre. The solve is inexact, but M is
    always feasible and its objective exact. The oracle supplies the directions that L lacks.

    Parameters
    ----------
    rows : MatrixRows
        The matrices A_r, whose margins are ⟨A_r, M⟩.
    nu : float in (0, 1]
    """

    maximize = True
    blocks = (Block(),)
    accepts_aggregates = False

    def __init__(self, rows: MatrixRows, nu: float) -> None:
        self.rows = rows
        self.loss = SoftMargin(rows.n_rows, nu)
        self._attempts = 0
        self._weights = np.zeros(0)  # of the columns that were there at the last solve
        self._center = self.loss.uniform_weights()
        self._step = 0.0
        # The rest describes the last solve.
        self._margins = self._row_scales = np.zeros(0)
        self._threshold = self._edge = self._objective = 0.0
        self._was_solved = True

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._weights = np.delete(self._weights, [p for p in positions if p < len(self._weights)])
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if not self.columns:
            self._attempts += 1
            return starting_solution(self.loss, self._attempts)
        vectors = factor_of(self.columns, np.ones(len(self.columns)))
        edges = self._edges(vectors)
        if len(self._weights):
            gap = min(edges.max() - self._objective, 10 * request.accuracy)
            gap = max(gap, 1e-12 * abs(self._edge)) or self.loss.cap / self._step
            self._tune_step(float(edges.max()))
            factor = self._renewed_factor(vectors, edges, gap)
        else:
            factor = vectors / math.sqrt(vectors.shape[1])
            gap = self._start(factor, float(edges.max()))

        factor = self._take_proximal_step(factor, gap, request.deadline)
        vectors, self._weights = spectral_form(factor)
        self.columns = [RankOne(vector, self.rows) for vector in vectors.T]
        self._edge = float(self._center @ self._margins)
        self._objective = self.loss.value(self._margins)
        duals = margin_duals(self._center, self._edge)
        return MasterSolution(self._objective, self._weights, duals)

    def _edges(self, vectors: Floats) -> Floats:
        """zᵀ H z at the centre, for each column z of `vectors`."""
        if self.rows.is_dense:
            product = self.rows.weighted_sum(self._center) @ vectors
        else:
            product = self.rows.at(vectors).multiply(self._center)
        return np.einsum("ij,ij->j", vectors, product)

    def _start(self, factor: Floats, best_edge: float) -> float:
        """Choose a step at which about half of the rows have free weights. Returns the gap."""
        self._measure(factor)
        sample = np.sort(self._margins[:: 1 + len(self._margins) // 1000])
        spread = sample[3 * len(sample) // 4] - sample[len(sample) // 4]
        spread = max(spread, 1e-6 * np.abs(self._margins).max()) or 1.0
        self._step = S0 * self.loss.cap / spread
        self._threshold = float(sample[int(self.loss.nu * (len(sample) - 1))])
        return max(best_edge - self.loss.value(self._margins), 1e-3 * spread)

    def _measure(self, factor: Floats) -> None:
        at_factor = self.rows.at(factor)
        self._margins = at_factor.values
        sensitivities = at_factor.sensitivities()
        sample = sensitivities[:: 1 + len(sensitivities) // 500]
        sample = np.sort(sample[sample > 0])
        typical = sample[len(sample) // 2] if len(sample) else sensitivities.max() or 1.0
        self._row_scales = np.sqrt(np.maximum(sensitivities / typical, 1e-2))

    def _tune_step(self, best_edge: float) -> None:
        """Balance the gap's two parts: a longer step closes the first, but hardens the second."""
        slackness, inexactness = self._edge - self._objective, best_edge - self._edge
        if slackness > inexactness:
            change = UP
        else:
            change = MID if self._was_solved else 1 / DOWN
        longest = 1e10 * self.loss.cap / (abs(self._threshold) or np.abs(self._margins).max() or 1)
        self._step = min(self._step * change, longest)

    def _renewed_factor(self, vectors: Floats, edges: Floats, gap: float) -> Floats:
        """The last factor, without its dying columns and with the oracle's new directions."""
        n_old = len(self._weights)
        old, new = vectors[:, :n_old], vectors[:, n_old:]
        shortfalls = self._edge - edges[:n_old]
        is_dying = (shortfalls > gap) & (self._weights * shortfalls < 1e-3 * gap)
        is_dying &= self._weights < 1e-3
        old, weights = old[:, ~is_dying], self._weights[~is_dying]

        # L-BFGS reaches any direction within the span of the factor by itself.
        gains = edges[n_old:] - self._edge
        is_novel = (np.square(old.T @ new).sum(axis=0) < 0.9) & (gains > 0)
        factor = old * np.sqrt(weights)
        if is_novel.any():
            free = np.flatnonzero((self._center > 0) & (self._center < self.loss.cap))
            free, thinning = free[:: 1 + len(free) // 1000], 1 + len(free) // 1000
            rows, steps = self.rows.subset(free), thinning * self._step / self._row_scales[free]
            new, gains = new[:, is_novel], gains[is_novel]
            changes = [rows.at(z[:, None]).values - self._margins[free] for z in new.T]
            # Newton's step from weight zero toward each new column.
            shares = gains / np.maximum(np.square(changes) @ steps, 10 * gains)
            factor = np.hstack([factor, new * np.sqrt(shares)])
        return factor / np.linalg.norm(factor)

    def _take_proximal_step(self, factor: Floats, gap: float, deadline: float) -> Floats:
        """Improve the factor, and move the centre to the row weights that it gives."""
        center, cap, steps = self._center, self.loss.cap, self._step / self._row_scales
        is_working = np.zeros(len(center), dtype=bool)
        weights, threshold, _, _ = proximal_weights(
            self._margins, center, steps, cap, 1.0, self._threshold
        )
        for _ in range(MAX_SCREENING_PASSES):
            is_working[self._rows_near_threshold(weights, threshold)] = True
            if 2 * np.count_nonzero(is_working) > len(center):
                is_working[:] = True
            working = np.flatnonzero(is_working)
            subproblem = Subproblem(self.rows, working, center, steps, cap, threshold)
            factor, self._was_solved = subproblem.solve(factor, gap, deadline)
            self._measure(factor)
            weights, threshold, _, distance = proximal_weights(
                self._margins, center, steps, cap, 1.0, subproblem.threshold
            )
            missed = np.flatnonzero((weights != center) & ~is_working)
            error = np.square(weights[missed] - center[missed]) @ (0.5 / steps[missed])
            LOG.append((factor.shape[1], len(working), len(missed), self._was_solved))
            if error <= MISS * distance or time.perf_counter() > deadline:
                break
        self._center, self._threshold = weights, threshold
        return factor

    def _rows_near_threshold(self, weights: Floats, threshold: float) -> Indices:
        """The rows whose weight is free or moving, and as many again that are nearest to that."""
        center = self._center
        is_live = (weights != center) | ((center > 0) & (center < self.loss.cap))
        count = int((1 + EXTRA) * np.count_nonzero(is_live)) + BASE
        if 2 * count > len(center):
            return np.arange(len(center))
        distances = np.abs(self._margins - threshold) / self._row_scales
        distances[is_live] = 0.0
        is_near = distances <= np.partition(distances, count)[count]
        # Without a dense matrix to fold them into, the rows at the cap have to stay.
        return np.flatnonzero(is_near if self.rows.is_dense else is_near | (center > 0))
LOG=[]
