"""The default ν.

The optimal margin falls with ν, and is zero below some ν for most data. A margin under about
1/√m on m rows is what noise alone can give, and on the way there the test error is near its least.
So ν is lowered, each solve starting from the last, until the margin is about that small.

A ν that is too small needs a vote of very many classifiers, and is slow to solve. So each step goes
only as far as the last vote keeps a positive margin, which is Newton's method from the safe side.
"""

import math
from collections.abc import Callable

import numpy as np

import mgen
from mgen import Floats

_LEAST_NU = 0.02
_BISECTIONS = 4


def choose_nu(
    master: mgen.SoftMarginMaster, signs: Floats, solve_roughly: Callable[[float], float | None]
) -> float:
    """Walk the master down in ν, and return the ν to use.

    `solve_roughly(absolute_gap)` returns the master's margin, or None once time has run out.
    """
    shares = master.loss.shares
    target = min(1.3 * math.sqrt(shares @ shares), 0.5)  # 1.3 / √m, for weighted rows too
    # Above twice the smaller class's share, the constant classifier alone has a positive margin.
    balance = 1 - abs(float(shares @ signs))
    if balance < shares @ shares:
        return 0.5  # the smaller class weighs less than a single row, so the constant is right
    good, nu, least = balance, 0.85 * balance, _LEAST_NU * balance
    too_small, bisections = 0.0, 0
    has_margin = False
    while bisections < _BISECTIONS:
        master.set_nu(nu)
        margin = solve_roughly(0.2 * target)
        if margin is None:
            return nu
        if margin < 0.4 * target:
            too_small, has_margin = nu, has_margin or margin > 1e-3 * target
        elif margin <= target or nu <= least:
            return nu
        else:
            good, has_margin = nu, True
        if too_small:
            nu, bisections = (good + too_small) / 2, bisections + 1
        elif _least_nu(master.margins, shares, 0.4 * target) <= least:
            return least
        else:
            nu = max(min(_least_nu(master.margins, shares, 0.0), 0.88 * nu), least)
    if good < balance:
        return good
    # No classifier does much better than the constant one.
    return nu if has_margin else (1 + balance) / 2


def _least_nu(margins: Floats, shares: Floats, level: float) -> float:
    """About the least ν at which the soft margin of these `margins` (m,) reaches `level`."""
    order = margins.argsort()
    surplus = np.cumsum(shares[order] * (margins[order] - level))
    return float(shares[order] @ (surplus < 0))
