"""The duals of a soft-margin master."""

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.duals import Duals
from mgen.contracts.master import MasterSolution
from mgen.numerics.margin_loss import SoftMargin
from mgen.numerics.smooth_loss import SmoothMargin


def margin_duals(row_weights: Floats, edge: float, penalty: float = 0.0) -> Duals:
    """The duals (w, π) of a soft-margin master. A column improves when w · margins > π.

    A smooth loss adds its `penalty` of w to the dual objective.
    """
    return Duals(row_weights, -1.0, np.array([-edge]), -edge - penalty)


def starting_solution(loss: SoftMargin | SmoothMargin, attempt: int) -> MasterSolution[Duals]:
    """What a soft-margin master without columns answers: uniform weights, and no objective.

    An oracle may hold back a column whose edge is not positive. Any column would do, and from the
    second attempt on a Farkas ray says so.
    """
    duals = margin_duals(loss.shares, 0.0)
    if attempt > 1:
        duals = Duals(np.zeros(loss.n_rows), 0.0, np.ones(1), 1.0)
    return MasterSolution(None, np.zeros(0), duals)
