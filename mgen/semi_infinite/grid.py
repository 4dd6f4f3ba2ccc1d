"""A family's constraints on a grid, evaluated once and kept."""

import math
from typing import NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.tolerances import Tolerances
from mgen.semi_infinite.family import ForAll
from mgen.semi_infinite.master import Sample, Trial
from mgen.semi_infinite.refine import lattice

_FINER = {1: 8, 2: 4, 3: 3, 4: 2}  # how much finer the check's grid is, by dimension
_STARTING_POINTS_PER_VARIABLE = 8
_AROUND = np.arange(-1, 2)
_HUGE = 1e4  # as a ratio of two sides
# A value this far below its function's largest is rounding.
_VANISHED = 0.1 * Tolerances.feasibility


class Minima(NamedTuple):
    """Points (k, dim), their slack `A @ x − b` (k,), and the violation allowed at each (k,)."""

    points: Floats
    slack: Floats
    allowed: Floats

    def violated(self) -> Minima:
        """Those beyond the tolerance."""
        chosen = self.slack < -self.allowed
        return Minima(self.points[chosen], self.slack[chosen], self.allowed[chosen])


class Dips(NamedTuple):
    """Minima of a grid, with three points in a row along each axis (k, dim, 3, dim), and their
    slack (k, dim, 3)."""

    minima: Minima
    around: Floats
    slack: Floats


def _stands_for_infinity(sides: Floats) -> bool:
    """Whether b is one constant of −1e20 or less wherever it is that low, or nearly so.

    A function such as −t⁸ that falls this far step by step means what it says.
    """
    least = sides.min()
    is_huge = least <= -Tolerances.infinite
    return bool(is_huge and (sides[sides <= -Tolerances.infinite / _HUGE] == least).all())


class Grid:
    """Evenly spaced points, ends included, at which A and b are evaluated once."""

    def __init__(self, family: ForAll, n_variables: int, side: int | None = None) -> None:
        dimension = family.dimension
        self.family, self.side = family, side or family.grid_side(n_variables)
        shares = lattice(self.side, dimension)
        self.points = ((1 - shares) * family.low + shares * family.high).clip(
            family.low, family.high
        )
        self.rows, self.sides = family.evaluate(self.points, n_variables)
        self._may_have_huge_sides = self.sides.min() < -_HUGE * max(self.sides.max(), 0.0)
        self._no_limit = -math.inf
        if self._may_have_huge_sides and _stands_for_infinity(self.sides):
            self._no_limit = -Tolerances.infinite
            self.rows, self.sides = self.evaluate(self.points)
        self._shape = (self.side,) * dimension
        self._strides = self.side ** np.arange(dimension)[::-1]

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """A (k, n) and b (k,) at any points (k, dim)."""
        return self.family.evaluate(points, self.rows.shape[1], self._no_limit)

    def finer(self) -> Grid:
        """A finer grid. Its number of steps is coprime to ours, so only the ends are shared."""
        side = _FINER[self.family.dimension] * (self.side - 1) + 2
        return Grid(self.family, self.rows.shape[1], side)

    def sample(self) -> Sample:
        """Evenly spread points to start with, but none where A is zero but for rounding."""
        dimension, count = self.family.dimension, _STARTING_POINTS_PER_VARIABLE * self.rows.shape[1]
        side = min(max(int(count ** (1 / dimension)) | 1, 3), self.side)
        chosen = np.rint(lattice(side, dimension) * (self.side - 1)).astype(int) @ self._strides
        sizes = np.abs(self.rows[chosen]).max(axis=1)
        is_contradiction = sizes == 0  # if b is positive
        if is_contradiction.any():
            is_contradiction &= self.sides[chosen] > _VANISHED * np.abs(self.sides).max()
        chosen = chosen[(sizes > _VANISHED * sizes.max()) | is_contradiction]
        return Sample(self.points[chosen], self.rows[chosen], self.sides[chosen])

    def slack_at(self, trial: Trial, points: Floats) -> Floats:
        """The slack (k,) at any points (k, dim)."""
        return trial.slack(*self.evaluate(points))

    def dips(self, trial: Trial) -> Dips:
        """The grid's local minima of the slack."""
        slack = trial.slack(self.rows, self.sides)
        lowest = self._local_minima(slack)
        triples = self._triples(lowest)
        allowed = self._allowed(triples, trial)
        minima = Minima(self.points[lowest], slack[lowest], allowed)
        return Dips(minima, self.points[triples], slack[triples])

    def judge(self, points: Floats, trial: Trial) -> Minima:
        """The slack at these points, and the violation allowed there."""
        rows, sides = self.evaluate(points)
        low, width = self.family.low, self.family.high - self.family.low
        steps = np.rint((points - low) / np.where(width > 0, width, 1.0) * (self.side - 1))
        nearby = self._allowed(self._triples(steps.astype(int) @ self._strides), trial)
        allowed = np.maximum(nearby, trial.allowed(rows, sides))
        return Minima(points, trial.slack(rows, sides), allowed)

    def _allowed(self, triples: Indices, trial: Trial) -> Floats:
        # The neighbours count too: where all the terms vanish, what is left of them is rounding.
        # But a side that is huge and negative stands for none, so the middle one caps the others.
        sides = self.sides[triples]
        if self._may_have_huge_sides:
            sides = np.maximum(sides, -np.sort(np.abs(sides), axis=2)[:, :, 1:2])
        return trial.allowed(self.rows.take(triples, axis=0), sides).max(axis=(1, 2))

    def _local_minima(self, slack: Floats) -> Indices:
        """The points below their neighbours along every axis. A plateau counts once."""
        values = slack.reshape(self._shape)
        is_lowest = np.ones(self._shape, dtype=bool)
        for axis in range(len(self._shape)):
            along, marks = values.swapaxes(0, axis), is_lowest.swapaxes(0, axis)
            falls = along[1:] < along[:-1]
            marks[1:] &= falls
            marks[:-1] &= ~falls
        return is_lowest.ravel().nonzero()[0]

    def _triples(self, positions: Indices) -> Indices:
        """Three points in a row along each axis that include each position: (k, dim, 3)."""
        if len(self._shape) == 1:
            return np.minimum(np.maximum(positions, 1), self.side - 2)[:, None, None] + _AROUND
        steps = positions[:, None] // self._strides % self.side
        inward = (steps == 0).astype(int) - (steps == self.side - 1)
        return positions[:, None, None] + (inward[..., None] + _AROUND) * self._strides[:, None]
