"""The soft-margin LP on a kept HiGHS model."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.lp import highs
from mgen.numerics.margin_loss import SoftMargin


class MarginProgram:
    """The dual LP, min π subject to w · a_i ≤ π, whose basis has the size of the few columns.

    Its variables are w and π / unit, both times the number of rows, which suits HiGHS's tolerances.
    """

    def __init__(self, n_rows: int) -> None:
        self._start(n_rows)

    def _start(self, n_rows: int) -> None:
        self._unit = 0.0
        self._n_loaded = 0  # columns reach HiGHS only when the LP is to be solved
        self._loss: SoftMargin | None = None
        self._model = model = highs.new_model()
        model.addVars(n_rows, np.zeros(n_rows), np.ones(n_rows))
        model.addCol(1.0, -np.inf, np.inf, 0, [], [])
        model.addRow(n_rows, n_rows, n_rows, np.arange(n_rows), np.ones(n_rows))

    def remove(self, positions: Sequence[int]) -> None:
        """Forget the master's columns at these positions."""
        loaded = np.array([1 + position for position in positions if position < self._n_loaded])
        highs.check(self._model.deleteRows(len(loaded), loaded), "to delete rows")
        self._n_loaded -= len(loaded)

    def solve(self, margins: Floats, loss: SoftMargin, deadline: float) -> tuple[Floats, Floats]:
        """The weights θ (k,) and w (m,), for the columns' `margins` (k, m), or TimeoutError."""
        if time.perf_counter() >= deadline:
            raise TimeoutError
        count = loss.n_rows
        if loss is not self._loss:
            self._model.changeColsBounds(
                count, np.arange(count), np.zeros(count), count * loss.caps
            )
            self._loss = loss
        if len(new := margins[self._n_loaded :]):
            self._unit = self._unit or float(np.abs(new).mean())
            rows = np.column_stack([new / (self._unit or 1.0), np.full(len(new), -1.0)])
            status = self._model.addRows(
                len(new),
                np.full(len(new), -np.inf),
                np.zeros(len(new)),
                rows.size,
                np.arange(len(new)) * (count + 1),
                np.tile(np.arange(count + 1), len(new)),
                rows.ravel(),
            )
            highs.check(status, "a column: its margins are too large beside the first column's")
            self._n_loaded += len(new)
        try:
            highs.run(self._model, max(deadline - time.perf_counter(), 0.0))
        except KeyboardInterrupt:
            self._start(count)  # HiGHS may still be at work on the old model
            raise
        solution = self._model.getSolution()
        weights = np.maximum(-np.array(solution.row_dual)[1:], 0.0)
        row_weights = np.array(solution.col_value)[:-1] / count
        return weights / weights.sum(), loss.nearest_weights(row_weights)
