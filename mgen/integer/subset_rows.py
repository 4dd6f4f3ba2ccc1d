"""Subset-row cuts on three rows."""

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.coefficients import SubsetRow
from mgen.contracts.row import Candidate, Row
from mgen.integer.rules import chosen_rows, require_counting, single_rows
from mgen.masters.linear import LinearMaster

_LEAST_VIOLATION = 0.02
_MOST_IN_A_ROW = 5  # cuts on one row in a round: more say the same thing again


class SubsetRowCuts:
    """For `cuts=`: of three rows that are covered at most once, only one column can cover two.

    Each cut is `Row(SubsetRow(three rows), upper=1)`, and the oracle has to price it.

    Parameters
    ----------
    master : LinearMaster
    rows : row numbers, a mask, or None
        Those to use. By default, all with an upper side of 1 and whole entries ≥ 0.
    max_cuts : int
        The most in one round.
    """

    def __init__(
        self, master: LinearMaster, *, rows: ArrayLike | None = None, max_cuts: int = 30
    ) -> None:
        if not (isinstance(max_cuts, int | np.integer) and max_cuts >= 1):
            raise ValueError(f"max_cuts must be an integer >= 1, not {max_cuts!r}")
        self._master, self._rows, self._max_cuts = master, rows, max_cuts

    def __call__(self, candidate: Candidate) -> list[Row]:
        master = self._master
        held = [row.coefficient for row in master.generated_rows]
        require_counting(
            master, [k for each in held if isinstance(each, SubsetRow) for k in each.rows]
        )
        rows = chosen_rows(single_rows(master), self._rows).nonzero()[0]
        pairs = candidate.expand()
        weights = np.array([weight for _, weight in pairs])
        entries = np.reshape(
            [c.dense(master.table.n_rows)[rows] for c, _ in pairs], (len(pairs), len(rows))
        )
        shares_a_column = entries.T @ entries > 0
        found: dict[tuple[int, ...], float] = {}
        for center in range(len(rows)):  # in a violated triple, one row meets both of the others
            others = np.setdiff1d(shares_a_column[center].nonzero()[0], [center])
            used = entries[:, others].any(axis=1)
            near, own = entries[used][:, others], entries[used, center]
            counts = own[:, None, None] + near[:, :, None] + near[:, None, :]
            totals = np.triu(np.tensordot(weights[used], counts // 2, 1), 1)
            for first, second in np.argwhere(totals > 1 + _LEAST_VIOLATION):
                triple = np.sort(rows[[center, others[first], others[second]]])
                found[tuple(triple.tolist())] = totals[first, second]

        cuts: list[Row] = []
        uses = np.zeros(master.table.n_rows)
        for triple_rows in sorted(found, key=found.__getitem__, reverse=True):
            if len(cuts) < self._max_cuts and uses[list(triple_rows)].max() < _MOST_IN_A_ROW:
                uses[list(triple_rows)] += 1
                cuts.append(Row(SubsetRow(triple_rows), upper=1))
        return cuts
