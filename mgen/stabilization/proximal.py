"""The proximal bundle method."""

import math

from mgen.contracts.duals import Duals
from mgen.contracts.master import ProximalTerm
from mgen.stabilization.base import PricingRound, Stabilizer


class Proximal(Stabilizer):
    """Have the master pay `‖duals − center‖² / (2 · step)` for leaving the best dual point.

    The centre moves when a point earns a tenth of the rise that the master predicted. The method
    converges however few columns the master keeps, which is why aggregation uses it.

    Parameters
    ----------
    step : float or None
        None tunes it, so that the predicted rise stays a fair share of the gap.
    center : PricingRound or None
        Where to start. By default, the first duals priced.
    """

    needs_proximal = True

    def __init__(self, step: float | None = None, *, center: PricingRound | None = None) -> None:
        if step is not None and not 0 < step < math.inf:
            raise ValueError(f"the proximal step must be positive, not {step!r}")
        self.tunes_itself = step is None
        self.step = step
        self.center = center
        self._resting = False

    def proximal_term(self) -> ProximalTerm | None:
        if self.center is None or self.step is None or self._resting:
            return None
        return ProximalTerm(self.center.duals.rows, self.step)

    def observe(self, priced: PricingRound, master_duals: Duals, upper: float) -> None:
        # Once pricing finds nothing, a solve without the term can end the run at once.
        rested, self._resting = self._resting, not priced.columns
        if self.center is None or self.center.estimate > upper:
            self.center = priced
            return
        assert master_duals.objective is not None
        predicted = master_duals.objective - self.center.estimate
        earned = priced.estimate - self.center.estimate
        if self.step is None:
            # These duals had no proximal term, so their distance sets the scale.
            move = priced.duals.rows - self.center.duals.rows
            if predicted > 0 and move.any():
                self.step = 0.1 * float(move @ move) / predicted
        elif self.tunes_itself and not rested:
            gap = upper - self.center.estimate
            if earned >= 0.5 * predicted or not priced.columns:
                self.step *= 2
            elif predicted < 0.3 * gap < math.inf:
                self.step *= 1.1
            elif earned < 0 and predicted > 0.6 * gap:
                self.step *= 0.9
        if earned >= 0.1 * predicted or not priced.columns:
            self.center = priced
