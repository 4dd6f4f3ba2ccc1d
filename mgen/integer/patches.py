"""Variables that let a master's rows be violated at a price, which keeps its duals in a box."""

from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.masters.linear import LinearMaster, Variable

_WIDE = 4.0  # times the largest dual or cost
_NARROW = 0.03  # times the mean dual


class Patches:
    """One variable for each side of a row. Whatever their prices, the LP is a relaxation.

    At high prices they save a node from being infeasible. At prices just around the parent's
    duals they damp the duals' swings (the box step of Marsten, Hogan and Blankenship).
    """

    def __init__(self, master: LinearMaster, columns: Sequence[Column], duals: Duals) -> None:
        n_rows = len(duals.rows)
        sizes, costliest = np.zeros(len(master.row_lower)), 0.0
        for column in (*columns, *master.variables):
            rows, values = column.entries()
            sizes[rows] = np.maximum(sizes[rows], np.abs(values))
            costliest = max(costliest, abs(column.cost))
        sizes = np.where(sizes > 0, sizes, 1.0)[:n_rows]
        worth = np.abs(duals.rows * sizes)
        self._price = _WIDE * max(costliest, float(worth.max(initial=0.0))) or 1.0
        self._radius = _NARROW * float(worth.sum()) / max(n_rows, 1)
        sides = np.r_[master.row_lower[:n_rows], master.row_upper[:n_rows]]
        places = np.flatnonzero(np.isfinite(sides))
        self._rows, self._entries = places % max(n_rows, 1), np.r_[sizes, -sizes][places]
        sign = -1.0 if master.maximize else 1.0
        self.variables = [
            Variable(sign * self._price, {row: entry})
            for row, entry in zip(self._rows.tolist(), self._entries.tolist(), strict=True)
        ]

    def costs(self, center: Duals | None, width: float) -> Floats:
        """In the minimising form: high, or for a box `width` narrow radii around `center`."""
        if center is None or not 0 < width * self._radius < self._price:
            return np.full(len(self._rows), self._price)
        return center.rows[self._rows] * self._entries + width * self._radius
