"""More columns from an oracle that returns one a call (complementary pricing).

An LP solve costs about the same after one new column as after several. So the oracle is asked
again with zero duals on the rows that its last column served. Its next column then serves other
rows, and both can enter the basis together.
"""

from collections.abc import Callable

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.stabilization.base import PricingRound

_MOST_CALLS = 7  # in one round. More columns than this grow stale before they can enter
_LONGEST_REST = 32
_LEAST_GAIN = 0.01  # as a share of the first column's
# A column that serves more than this share of the priced rows leaves too few for another.
_LARGEST_SHARE = 0.34

# Prices at these duals, and returns the best column at the master's, unless the master holds it.
type BestNew = Callable[[Duals], tuple[float, Column] | None]


class Complements:
    """Makes the extra calls. While they find nothing, it makes them ever more seldom."""

    def __init__(self, least_gain: float) -> None:
        self._least_gain = least_gain
        self._rest = self._next_rest = 0

    def of(self, priced: PricingRound, master_duals: Duals, best_new: BestNew) -> list[Column]:
        """New columns that improve at `master_duals`, beside the round's only one."""
        if self._rest:
            self._rest -= 1
            return []
        duals, column = priced.duals, priced.columns[0]
        rows = duals.rows.copy()
        n_priced = np.count_nonzero(rows)
        most_served = _LARGEST_SHARE * n_priced
        threshold = min(_LEAST_GAIN * master_duals.column_cost(column, 0), -self._least_gain)
        found = {column.key(): column}
        # For a ray each call is one that the next iteration would make anyway.
        for _ in range(_MOST_CALLS if master_duals.cost_weight else len(rows)):
            served = (column.dense(len(rows)) * rows > 0).nonzero()[0]
            n_priced -= len(served)
            if not (n_priced and 0 < len(served) <= most_served):
                break
            rows[served] = 0.0
            offer = best_new(duals.moved(rows=rows))
            cost, column = offer or (0.0, column)
            if not cost < threshold or (key := column.key()) in found:
                if len(found) == 1:
                    self._rest = self._next_rest
                    self._next_rest = min(2 * self._next_rest + 1, _LONGEST_REST)
                break
            found[key], self._next_rest = column, 0
        return list(found.values())[1:]
