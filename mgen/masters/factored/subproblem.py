"""The smooth problem between two moves of the proximal centre."""

from __future__ import annotations

import time

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.masters.factored.preconditioner import Preconditioner
from mgen.matrices.rows import MatrixRows
from mgen.numerics import lbfgs
from mgen.numerics.eigen import top_eigenpairs
from mgen.numerics.margin_loss import proximal_weights

MAX_STEPS = 40
# Solved when the rise that is left is this share of the proximal term (Rockafellar's criterion).
RELATIVE_ERROR = 0.006


class Subproblem:
    """Maximise min_w [w · margins(M) + Σ (w − center)² / (2 · steps)] over M = L Lᵀ / ‖L‖².

    Only the `working` rows get a weight of their own. The others keep theirs at `center`, so that
    together they are one constant matrix. With H = Σ w_r A_r and λ = ⟨H, M⟩, the gradient is
    2 (H − λI) L / ‖L‖².
    """

    def __init__(
        self,
        rows: MatrixRows,
        working: Indices,
        center: Floats,
        steps: Floats,
        cap: float,
        threshold: float,
    ) -> None:
        is_screened = len(working) < rows.n_rows
        self.rows = rows.subset(working) if is_screened else rows
        self.center, self.steps = center[working], steps[working]
        self.cap, self.threshold = cap, threshold
        self.total = float(self.center.sum())
        self.distance = 0.0  # the proximal term at the last point evaluated
        self._sum_at_center = rows.weighted_sum(center) if rows.is_dense else None
        self._fixed: Floats | None = None
        if is_screened and self._sum_at_center is not None:
            self._fixed = self._sum_at_center - self.rows.build_sum(self.center)

    def solve(self, factor: Floats, gap: float, deadline: float) -> tuple[Floats, bool]:
        """A better factor of norm one, and whether it solves the problem well enough."""
        coordinates = self._preconditioner(factor, gap)
        start = factor @ coordinates.rotation

        def negated(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._negated(start + coordinates.move(point))
            return value, coordinates.gradient(gradient)

        def is_done(steps: int, decrement: float) -> bool:
            if decrement <= 0 or time.perf_counter() > deadline:
                return True
            return steps > 2 and decrement <= RELATIVE_ERROR * self.distance

        point, is_solved = lbfgs.minimize(negated, np.zeros(factor.size), is_done, MAX_STEPS)
        factor = start + coordinates.move(point)
        return factor / np.linalg.norm(factor), is_solved

    def _weights(self, margins: Floats) -> tuple[Floats, float]:
        """The minimising w, and w · margins."""
        weights, self.threshold, mean, self.distance = proximal_weights(
            margins, self.center, self.steps, self.cap, self.total, self.threshold
        )
        return weights, mean

    def _negated(self, factor: Floats) -> tuple[float, Floats]:
        trace = float(np.vdot(factor, factor))
        at_factor = self.rows.at(factor)
        weights, edge = self._weights(at_factor.values / trace)
        product = at_factor.multiply(weights)
        if self._fixed is not None:
            fixed_product = self._fixed @ factor
            edge += float(np.vdot(factor, fixed_product)) / trace
            product += fixed_product
        return -edge - self.distance, (edge * factor - product) * (2 / trace)

    def _preconditioner(self, factor: Floats, gap: float) -> Preconditioner:
        at_factor = self.rows.at(factor)
        weights, edge = self._weights(at_factor.values)
        free_steps = self.steps * ((weights > 0) & (weights < self.cap))
        left, right = at_factor.curvature(free_steps, diagonal=self._sum_at_center is None)
        if self._sum_at_center is None:
            return Preconditioner(np.full(len(left), abs(edge) + gap), left, right)
        slack = -self._sum_at_center
        top = top_eigenpairs(self._sum_at_center, 1)[0][0]
        slack.flat[:: len(slack) + 1] += top + gap + 1e-12 * np.abs(slack).max()
        return Preconditioner(slack, left, right)
