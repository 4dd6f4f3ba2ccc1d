"""The soft-margin LP on a kept HiGHS model."""

import time
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.lp import highs
from mgen.numerics.margin_loss import SoftMargin

_MOST_DRIFT = 1e3  # of the size of the columns in use, from the unit
_LEAST_UNIT = 1e-10  # times the largest column's size, or HiGHS would drop π from its row


class MarginProgram:
    """The dual LP, min π subject to w · a_i ≤ π, whose basis has the size of the few columns.

    Its variables are w and π / unit, both times the number of rows, which suits HiGHS's tolerances.
    The unit is the size of the columns in use. A larger column's row is divided by its own size.
    """

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._clear(unit=0.0)

    def _clear(self, unit: float) -> None:
        self._unit, count = unit, self._n_rows
        # The mean absolute margin of each column that HiGHS has. It gets them just before a solve.
        self._sizes = np.zeros(0)
        self._loss: SoftMargin | None = None
        self._model = model = highs.new_model()
        model.addVars(count, np.zeros(count), np.ones(count))
        model.addCol(1.0, -np.inf, np.inf, 0, [], [])
        model.addRow(count, count, count, np.arange(count), np.ones(count))

    def remove(self, positions: Sequence[int]) -> None:
        """Forget the master's columns at these positions."""
        loaded = np.array([position for position in positions if position < len(self._sizes)], int)
        highs.check(self._model.deleteRows(len(loaded), 1 + loaded), "to delete rows")
        self._sizes = np.delete(self._sizes, loaded)

    def solve(self, margins: Floats, loss: SoftMargin, deadline: float) -> tuple[Floats, Floats]:
        """The weights θ (k,) and w (m,), for the columns' `margins` (k, m), or TimeoutError."""
        weights, row_weights = self._solve(margins, loss, deadline)
        in_use = max(float(weights @ self._sizes), _LEAST_UNIT * self._sizes.max())
        if in_use and not 1 / _MOST_DRIFT < in_use / self._unit < _MOST_DRIFT:
            self._clear(in_use)
            return self._solve(margins, loss, deadline)
        return weights, row_weights

    def _solve(self, margins: Floats, loss: SoftMargin, deadline: float) -> tuple[Floats, Floats]:
        if time.perf_counter() >= deadline:
            raise TimeoutError
        count = self._n_rows
        try:
            self._load(margins)
            if loss is not self._loss:
                limits = np.zeros(count), count * loss.caps
                self._model.changeColsBounds(count, np.arange(count), *limits)
                self._loss = loss
            highs.run(self._model, max(deadline - time.perf_counter(), 0.0))
        except KeyboardInterrupt:
            self._clear(self._unit)  # HiGHS may still be at work on the old model
            raise
        solution = self._model.getSolution()
        weights = np.maximum(-np.array(solution.row_dual)[1:], 0.0) / self._divisors(self._sizes)
        row_weights = np.array(solution.col_value)[:-1] / count
        return weights / weights.sum(), loss.nearest_weights(row_weights)

    def _divisors(self, sizes: Floats) -> Floats:
        return np.where(sizes > 10 * self._unit, sizes, self._unit)

    def _load(self, margins: Floats) -> None:
        """Give HiGHS a row for each column that it lacks."""
        if not len(new := margins[len(self._sizes) :]):
            return
        sizes, width = np.abs(new).mean(axis=1), self._n_rows + 1
        if self._unit and self._unit < _LEAST_UNIT * sizes.max():
            self._clear(float(sizes.max()))
            return self._load(margins)
        self._unit = self._unit or float(sizes.mean()) or 1.0
        rows = np.column_stack([new, np.full(len(new), -self._unit)])
        rows /= self._divisors(sizes)[:, None]
        status = self._model.addRows(
            len(new),
            np.full(len(new), -np.inf),
            np.zeros(len(new)),
            rows.size,
            np.arange(len(new)) * width,
            np.tile(np.arange(width), len(new)),
            rows.ravel(),
        )
        highs.check(status, "a column's margins")
        self._sizes = np.r_[self._sizes, sizes]
