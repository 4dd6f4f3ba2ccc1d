"""Row weights that are the gradient of a smooth loss, and so need no proximal term."""

from collections.abc import Callable
from typing import Self

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.numerics.smooth_loss import SmoothMargin

_SHARE_LEFT = 1e-2  # of the rise in sight when a solve began


class GradientWeights:
    """Stands in for `RowWeights`, and for its `SmoothedRows` with the loss's penalty as `distance`.

    Every row has a weight, and there is no step to choose.
    """

    def __init__(self, loss: SmoothMargin) -> None:
        self.loss, self.margins = loss, np.zeros(0)
        self.center = self.last_weights = loss.shares
        self.penalty = self.distance = 0.0

    def weights(self, margins: Floats) -> Floats:
        """The gradient with respect to the margins."""
        value, self.last_weights = self.loss.evaluate(margins)
        self.distance = value - float(self.last_weights @ margins)
        return self.last_weights

    def free_steps(self, weights: Floats) -> Floats:
        """The curvature of each row."""
        return self.loss.curvatures(weights)

    def negligible_rise(self, relative_error: float, largest_rise: float) -> float:
        """The rise that a solve may leave, where it has seen `largest_rise`."""
        return _SHARE_LEFT * largest_rise

    @property
    def steps(self) -> Floats:
        """The curvature of each row at the centre."""
        return self.loss.curvatures(self.center)

    def free_rows(self) -> Indices:
        """The rows that carry nearly all the curvature."""
        steps = self.steps
        return np.flatnonzero(steps >= 1e-2 * steps.mean())

    def follow_margins(self) -> None:
        """Set the weights, and their penalty, to those of `margins`."""
        self.center, self.penalty = self.weights(self.margins), self.distance

    def advance(
        self, improve: Callable[[Indices, Self], None], deadline: float, keep_capped: bool
    ) -> None:
        """Have the master improve its solution on all rows, and take the weights there."""
        improve(np.arange(self.loss.n_rows), self)
        self.follow_margins()
