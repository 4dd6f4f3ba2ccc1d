"""The box step of Marsten, Hogan and Blankenship, which keeps a node's duals near its parent's."""

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.duals import Duals
from mgen.contracts.table import coefficients_of
from mgen.masters.linear import LinearMaster
from mgen.masters.variable import Variable

_WIDE = 4.0  # times the largest dual or cost
_NARROW = 0.03  # times the mean dual


class BoxStep:
    """An elastic variable for each side of a row lets that row be violated at a price.

    The row's dual then cannot pass that price, and whatever the prices, the LP is a relaxation.
    High prices save a node from being infeasible. Prices just around the parent's duals damp the
    duals' swings.
    """

    def __init__(self, master: LinearMaster, duals: Duals) -> None:
        n_rows, sizes = len(duals.rows), np.zeros(len(master.row_lower))
        for matrix in (master.table.coefficients, coefficients_of(master.variables, len(sizes))):
            np.maximum.at(sizes, matrix.rows, np.abs(matrix.values))
        sizes = np.where(sizes > 0, sizes, 1.0)[:n_rows]
        worth = np.abs(duals.rows * sizes)
        costs = np.abs([*master.table.costs, *(variable.cost for variable in master.variables)])
        self._price = _WIDE * float(max(costs.max(initial=0.0), worth.max(initial=0.0))) or 1.0
        self._radius = _NARROW * float(worth.sum()) / max(n_rows, 1)
        places = np.flatnonzero(np.isfinite([master.row_lower[:n_rows], master.row_upper[:n_rows]]))
        self._rows, self._entries = places % max(n_rows, 1), np.r_[sizes, -sizes][places]
        sign = -1.0 if master.maximize else 1.0
        self.variables = [
            Variable(sign * self._price, {row: entry})
            for row, entry in zip(self._rows.tolist(), self._entries.tolist(), strict=True)
        ]

    def prices(self, center: Duals | None, width: float) -> Floats:
        """In the minimising form: high, or for a box `width` narrow radii around `center`."""
        if center is None or not 0 < width * self._radius < self._price:
            return np.full(len(self._rows), self._price)
        return center.rows[self._rows] * self._entries + width * self._radius
