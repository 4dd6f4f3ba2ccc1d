"""Dual smoothing."""

from collections.abc import Iterator

from mgen.contracts.duals import Duals
from mgen.stabilization.base import PricingRound, Stabilizer


class Smoothing(Stabilizer):
    """Price at `weight · center + (1 − weight) · master's duals` (Wentges smoothing).

    The centre is the best dual point so far. When a point gives no column that improves the
    master, the next lies nearer the master's duals, and the last is those duals themselves.

    Parameters
    ----------
    weight : float in [0, 1), or None
        None tunes it: down when the subgradient points toward the master's duals, else up.
    """

    def __init__(self, weight: float | None = None) -> None:
        if weight is not None and not 0 <= weight < 1:
            raise ValueError(f"the smoothing weight must be in [0, 1), not {weight!r}")
        self.tunes_itself = weight is None
        self.weight = 0.5 if weight is None else weight

    def pricing_points(self, master_duals: Duals) -> Iterator[Duals]:
        step = 1.0 - self.weight
        while self.center is not None and step < 1 and master_duals.is_movable:
            yield self.center.duals.blend(master_duals, step)
            step *= 2
        yield master_duals

    def observe(self, priced: PricingRound, master_duals: Duals, upper: float) -> None:
        if self.tunes_itself and self.center is not None:
            if priced.estimate_at_master > priced.estimate or not priced.columns:
                self.weight = max(self.weight - 0.1, 0.05)
            else:
                self.weight = min(self.weight + 0.1 * (1 - self.weight), 0.99)
        # An estimate above a feasible value came from a heuristic that missed a column.
        if self.center is None or not priced.estimate < self.center.estimate <= upper:
            self.center = priced
