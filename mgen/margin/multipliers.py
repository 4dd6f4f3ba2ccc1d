"""The proximal method of multipliers on the row weights, with most rows screened out."""

import time
from collections.abc import Callable

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.numerics.margin_loss import SoftMargin, proximal_weights

_MAX_SCREENING_PASSES = 4


class SmoothedRows:
    """The soft margin of some rows, made smooth by a proximal term on their weights:

        min_w  w · margins + Σ (w − center)² / (2 · steps),   Σ w = Σ center,  0 ≤ w ≤ caps

    Attributes
    ----------
    last_weights, distance, threshold
        The minimiser, its proximal term and the multiplier of its sum, at the last margins.
    """

    def __init__(self, center: Floats, steps: Floats, caps: Floats, threshold: float) -> None:
        self.center, self.steps, self.caps, self.threshold = center, steps, caps, threshold
        self.total = float(center.sum())
        self.last_weights, self.distance = center, 0.0

    def weights(self, margins: Floats) -> Floats:
        """The minimiser w, which is also the gradient with respect to the margins."""
        self.last_weights, self.threshold, self.distance = proximal_weights(
            margins, self.center, self.steps, self.caps, self.total, self.threshold
        )
        return self.last_weights

    def free_steps(self, weights: Floats) -> Floats:
        """The curvature of each row: its step where its weight is at neither limit, else 0."""
        return self.steps * ((weights > 0) & (weights < self.caps))

    def negligible_rise(self, relative_error: float, largest_rise: float) -> float:
        """The rise that a solve may leave: a share of the proximal term (Rockafellar)."""
        return relative_error * self.distance


class RowWeights:
    """The weights w of all rows, which are a master's duals and the centre of its next step.

    Rows far from the threshold ρ keep their weight of 0 or the cap, so a master works on the few
    near it. The others are checked after each solve.

    Attributes
    ----------
    center : array of shape (m,)
    margins : array of shape (m,)
        At the master's solution. The master keeps them up to date.
    scales : array of shape (m,)
        How fast each row's margin moves, relative to the others. Its step is divided by this.
    """

    penalty = 0.0  # the soft margin limits the weights, and charges nothing for them

    def __init__(self, loss: SoftMargin) -> None:
        self.loss = loss
        self.center = loss.shares
        self.margins, self.scales = np.zeros(0), np.ones(loss.n_rows)
        self.threshold = self._step = 0.0

    @property
    def steps(self) -> Floats:
        """Each row's proximal step."""
        return self._step * self.loss.caps / self.scales

    def set_nu(self, nu: float) -> None:
        """Change ν, and move the centre to the nearest weights that it allows."""
        self.loss = self.loss.with_nu(nu)
        self.center = self.loss.nearest_weights(self.center)

    def restart(self, spread: float) -> None:
        """Choose a step at which the rows within about `spread` of the threshold are free."""
        self._step = 1 / spread
        sample = np.sort(self.margins[:: 1 + len(self.margins) // 1000])
        self.threshold = float(sample[int(self.loss.nu * (len(sample) - 1))])

    def lengthen(self, factor: float) -> None:
        """Multiply the step, short of where rounding in the margins would decide the weights."""
        longest = 1e10 / (abs(self.threshold) or np.abs(self.margins).max() or 1.0)
        self._step = min(self._step * factor, longest)

    def free_rows(self) -> Indices:
        """The rows whose weight is at neither limit."""
        return np.flatnonzero((self.center > 0) & (self.center < self.loss.caps))

    def advance(
        self, improve: Callable[[Indices, SmoothedRows], None], deadline: float, keep_capped: bool
    ) -> None:
        """Have the master improve its solution, and move the centre to the weights that it gives.

        `improve(rows, smoothed)` maximises over the working rows, whose weights may move, and then
        sets `margins` for all rows. It may move the working rows' centre on the way. With
        `keep_capped`, only rows of weight 0 are screened out.
        """
        steps, caps = self.steps, self.loss.caps
        whole = SmoothedRows(self.center, steps, caps, self.threshold)
        weights = whole.weights(self.margins)
        is_working = self.center > 0 if keep_capped else np.zeros(len(steps), dtype=bool)
        for _ in range(_MAX_SCREENING_PASSES):
            is_working |= self._is_near(weights, whole.threshold)
            if 2 * np.count_nonzero(is_working) > len(steps):
                is_working[:] = True
            rows = np.flatnonzero(is_working)
            part = SmoothedRows(self.center[rows], steps[rows], caps[rows], whole.threshold)
            improve(rows, part)
            whole.center, whole.threshold = self.center.copy(), part.threshold
            whole.center[rows], whole.total = part.center, 1.0
            weights = whole.weights(self.margins)
            missed = np.flatnonzero((weights != self.center) & ~is_working)
            error = np.square(weights[missed] - self.center[missed]) @ (0.5 / steps[missed])
            if error <= 0.05 * whole.distance or time.perf_counter() > deadline:
                break
        self.center, self.threshold = weights, whole.threshold

    def _is_near(self, weights: Floats, threshold: float) -> np.ndarray:
        """The rows whose weight is free or moving, and a few more that are nearest to that."""
        is_live = (weights != self.center) | ((weights > 0) & (weights < self.loss.caps))
        count = int(1.1 * np.count_nonzero(is_live)) + 30
        if 2 * count > len(weights):
            return np.ones(len(weights), dtype=bool)
        distances = np.abs(self.margins - threshold) / self.scales
        distances[is_live] = 0.0
        return distances <= np.partition(distances, count)[count]
