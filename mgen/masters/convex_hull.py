"""A smooth convex function over the convex hull of the columns."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.tolerances import Tolerances
from mgen.numerics.simplex import grown_weights, line_search, minimize_on_simplex

_DIFFERENCE_STEP = 1e-6


class ConvexHullMaster(MasterProblem[Column, Duals]):
    """min f(x) + Σ θ_i · cost_i, subject to x = Σ θ_i · coefficients_i, Σ θ = 1, θ ≥ 0.

    `duals.rows` is −∇f(x), so the oracle is the linear step of the Frank-Wolfe method, and the gap
    is the Frank-Wolfe gap. `result.variables` is x.

    Parameters
    ----------
    function : from x of shape (n_rows,) to a number
        Smooth and convex. Outside its domain it returns infinity or NaN.
    gradient : from x to an array of shape (n_rows,)
        Called only inside the domain.
    start : array of shape (n_rows,)
        A point in the domain, though not necessarily in the hull. Pricing starts there.
    step : "corrective" or "greedy"
        "corrective" optimises all the weights by Newton's method (fully corrective Frank-Wolfe).
        "greedy" moves only along the segment to the best column (Zhang's sequential greedy step),
        which is cheaper, but converges like 1 / iterations.
    """

    blocks = (Block(),)

    def __init__(
        self,
        function: Callable[[Floats], float],
        gradient: Callable[[Floats], ArrayLike],
        start: ArrayLike,
        *,
        step: Literal["corrective", "greedy"] = "corrective",
    ) -> None:
        if step not in ("corrective", "greedy"):
            raise ValueError(f"step must be 'corrective' or 'greedy', not {step!r}")
        self.function, self.gradient, self.step = function, gradient, step
        self.start = np.array(start, dtype=float)
        if self.start.ndim != 1 or not self._is_in_domain(self.start):
            raise ValueError("start must be a vector at which the function is finite")
        if np.shape(gradient(self.start)) != self.start.shape:
            raise ValueError(f"the gradient must have the shape of start, {self.start.shape}")
        self._points = np.zeros((0, len(self.start)))
        self._costs, self._weights = np.zeros(0), np.zeros(0)
        self._attempts = 0

    def add_columns(self, columns: Sequence[Column]) -> None:
        self._points = np.vstack([self._points, *(c.dense(len(self.start)) for c in columns)])
        self._costs = np.concatenate([self._costs, [column.cost for column in columns]])
        self._weights = grown_weights(self._weights, len(columns))
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._points = np.delete(self._points, positions, axis=0)
        self._costs = np.delete(self._costs, positions)
        self._weights = np.delete(self._weights, positions)
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if not self.columns:
            return self._look_for_domain()
        total = self._weights.sum()
        if not (total > 0 and self._is_in_domain(self._weights @ self._points / total)):
            self._weights = np.ones(len(self.columns))
        weights = self._weights / self._weights.sum()
        if not self._is_in_domain(weights @ self._points):
            return self._look_for_domain()

        if self.step == "corrective":
            # Newton's method would go on in vain below the rounding of the slopes.
            size = float(np.abs(self._slopes(weights)).max())
            is_first = request.accuracy == np.inf
            wanted = Tolerances.optimality * size if is_first else 0.1 * request.accuracy
            accuracy = max(wanted, 0.1 * Tolerances.rounding * size)
            weights = minimize_on_simplex(
                self._slopes, self._curvature, weights, accuracy, request.deadline
            )
        else:
            weights = self._greedy_step(weights)
        self._weights, point = weights, weights @ self._points
        cost = float(weights @ self._costs)
        return MasterSolution(
            float(self.function(point)) + cost, weights, self._duals(point, cost), point
        )

    def _duals(self, point: Floats, cost: float) -> Duals:
        """The tangent plane at `point`, which lies below the function everywhere."""
        gradient = np.asarray(self.gradient(point), dtype=float)
        value = float(self.function(point)) + cost
        return Duals(-gradient, 1.0, np.array([gradient @ point + cost]), value)

    def _look_for_domain(self) -> MasterSolution[Duals]:
        """Price ever nearer to the columns' mean, where the gradient points into the domain."""
        self._attempts += 1
        self._weights = np.zeros(len(self.columns))
        if not self.columns and self._attempts > 1:
            duals = Duals(np.zeros(len(self.start)), 0.0, np.ones(1), 1.0)  # any column will do
            return MasterSolution(None, self._weights, duals)
        point = self.start
        if self.columns:
            share = 0.5 ** min(self._attempts, 30)
            mixed = share * self.start + (1 - share) * self._points.mean(axis=0)
            point = mixed if self._is_in_domain(mixed) else point
        return MasterSolution(None, self._weights, self._duals(point, self._costs.max(initial=0.0)))

    def _is_in_domain(self, point: Floats) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self.function(point)))

    def _slopes(self, weights: Floats) -> Floats:
        point = weights @ self._points
        if not self._is_in_domain(point):
            return np.full(len(weights), np.nan)
        return self._points @ np.asarray(self.gradient(point)) + self._costs

    def _curvature(self, weights: Floats) -> Floats:
        """The Hessian in θ, by differences of the gradient toward the columns that can matter."""
        point = weights @ self._points
        gradient = np.asarray(self.gradient(point), dtype=float)
        slopes = self._points @ gradient + self._costs
        live = np.flatnonzero((weights > 0) | (slopes < slopes @ weights))
        directions = self._points[live] - point
        moved = np.array([self.gradient(point + _DIFFERENCE_STEP * way) for way in directions])
        block = directions @ (moved - gradient).T / _DIFFERENCE_STEP
        values, vectors = np.linalg.eigh(block + block.T)
        curvature = np.eye(len(weights)) * np.abs(values).max()
        curvature[np.ix_(live, live)] = (vectors * (0.5 * np.abs(values))) @ vectors.T
        return curvature

    def _greedy_step(self, weights: Floats) -> Floats:
        slopes = self._slopes(weights)
        direction = -weights
        direction[slopes.argmin()] += 1
        length, _ = line_search(self._slopes, weights, direction, slopes, flatness=1e-3)
        return np.maximum(weights + length * direction, 0.0)
