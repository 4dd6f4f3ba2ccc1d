"""The smooth problem that the factored master solves on its working rows."""

import math
import time

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.tolerances import Tolerances
from mgen.margin.gradient_weights import GradientWeights
from mgen.margin.multipliers import SmoothedRows
from mgen.margin.preconditioner import Preconditioner
from mgen.matrices.rows import MatrixRows
from mgen.numerics.compiler import compiled
from mgen.numerics.eigen import top_eigenpairs
from mgen.numerics.lbfgs import LimitedMemoryBFGS

type Smoothed = SmoothedRows | GradientWeights

# L-BFGS steps around one centre, and the steps after which no further centre is begun.
_STEPS_PER_CENTER, _STEP_BUDGET = 30, 30


class Subproblem:
    """Maximise min_w [w · margins(M) + Σ (w − center)² / (2 · steps)] over M = L Lᵀ / ‖L‖².

    Only the `working` rows get a weight of their own. The others keep theirs at `center`, where
    one dense matrix sums them up. With H = Σ w_r A_r and λ = ⟨H, M⟩, the gradient is
    2 (H − λI) L / ‖L‖². Under a smooth loss, its penalty of w takes the proximal term's place.
    """

    def __init__(
        self, rows: MatrixRows, working: Indices, smoothed: Smoothed, center: Floats
    ) -> None:
        is_screened = len(working) < rows.n_rows
        self.rows, self.smoothed = rows.subset(working) if is_screened else rows, smoothed
        self._sum_at_center = rows.weighted_sum(center) if rows.is_dense else None
        # The sum stands for the screened rows, and already counts the working rows' centre.
        self._base = self._sum_at_center if is_screened else None
        self._center_in_base = self.smoothed.center * (self._base is not None)

    def solve(
        self,
        factor: Floats,
        gap: float,
        deadline: float,
        n_centers: int,
        relative_error: float,
        effort: int,
    ) -> tuple[Floats, bool]:
        """Solve around up to `n_centers` centres in turn, each the row weights of the last.

        A problem is solved when the rise that is left is negligible at `relative_error`. `effort`
        multiplies the steps allowed. Returns a factor of norm one, and whether the last was solved.
        """
        coordinates = self._preconditioner(factor, gap)
        start = factor @ coordinates.rotation
        largest = 0.0

        def negated(point: Floats) -> tuple[float, Floats]:
            value, gradient = self._negated(start + coordinates.move(point))
            return value, coordinates.gradient(gradient)

        def is_done(steps: int, decrement: float) -> bool:
            nonlocal largest
            largest = max(largest, decrement)
            if decrement <= 0 or time.perf_counter() > deadline:
                return True
            return steps > 4 and decrement <= self.smoothed.negligible_rise(relative_error, largest)

        solver, point = LimitedMemoryBFGS(factor.size), np.zeros(factor.size)
        for turn in range(n_centers):
            if turn:
                self.smoothed.center = self.smoothed.last_weights
            point, is_solved = solver.minimize(negated, point, is_done, effort * _STEPS_PER_CENTER)
            if solver.steps > effort * _STEP_BUDGET:
                break
        factor = start + coordinates.move(point)
        return factor / np.linalg.norm(factor), is_solved

    def _negated(self, factor: Floats) -> tuple[float, Floats]:
        entries = factor.ravel()
        length = math.sqrt(entries.dot(entries))
        entries *= 1 / length
        at_factor = self.rows.at(factor)
        product = at_factor.multiply(self.smoothed.weights(at_factor.values) - self._center_in_base)
        if self._base is not None:
            product += self._base.dot(factor)
        edge = _finish_gradient(entries, product.ravel(), length)
        return -edge - self.smoothed.distance, product

    def _preconditioner(self, factor: Floats, gap: float) -> Preconditioner:
        at_factor = self.rows.at(factor)
        weights = self.smoothed.weights(at_factor.values)
        free_steps = self.smoothed.free_steps(weights)
        left, right = at_factor.curvature(free_steps, diagonal=self._sum_at_center is None)
        if self._sum_at_center is None:
            return Preconditioner(
                np.full(len(left), abs(weights @ at_factor.values) + gap), left, right
            )
        slack = -self._sum_at_center
        top = top_eigenpairs(self._sum_at_center, 1)[0][0]
        slack.flat[:: len(slack) + 1] += top + gap + Tolerances.accuracy * np.abs(slack).max()
        return Preconditioner(slack, left, right)


@compiled(fastmath=True)
def _finish_gradient(factor: Floats, product: Floats, length: float) -> float:
    """Turn H L into 2 (λ L − H L) / length in place, and return λ. L is flat, with norm one."""
    edge = 0.0
    for entry in range(len(factor)):
        edge += factor[entry] * product[entry]
    for entry in range(len(factor)):
        product[entry] = (edge * factor[entry] - product[entry]) * (2 / length)
    return edge
