"""The soft-margin LP, kept from one solve to the next."""

import time
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.nonzeros import Nonzeros
from mgen.lp.program import LinearProgram
from mgen.numerics.margin_loss import SoftMargin

_MOST_DRIFT = 1e3  # of the size of the columns in use, from the unit
_LEAST_UNIT = 1e-10  # times the largest column's size, or HiGHS would drop π from its row


class MarginProgram:
    """The dual LP, min π subject to Σ w = 1 and w · a_i ≤ π, with a row for each column a_i.

    Its variables are w and π / unit, both times the number of rows, which suits HiGHS's tolerances.
    The unit is the size of the columns in use, and the LP is built anew when that size drifts.
    """

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._clear(unit=0.0)

    def _clear(self, unit: float) -> None:
        self._unit, count = unit, self._n_rows
        self._sizes = np.zeros(0)  # the mean absolute margin of each column that the LP has
        self._loss: SoftMargin | None = None  # whose caps it has
        self._program = LinearProgram(np.array([1.0 * count]), np.array([1.0 * count]))
        costs, lower = np.zeros((2, count + 1))
        costs[-1], lower[-1] = 1.0, -np.inf
        total = Nonzeros(np.zeros(count, int), np.arange(count), np.ones(count), (1, count + 1))
        self._program.add_variables(costs, lower, np.full(count + 1, np.inf), total)

    def remove(self, positions: Sequence[int]) -> None:
        """Forget the master's columns at these positions."""
        loaded = np.array([position for position in positions if position < len(self._sizes)], int)
        self._program.remove_rows(1 + loaded)
        self._sizes = np.delete(self._sizes, loaded)

    def solve(self, margins: Floats, loss: SoftMargin, deadline: float) -> tuple[Floats, Floats]:
        """The weights θ (k,) and w (m,), for the columns' `margins` (k, m), or TimeoutError."""
        for _ in range(2):
            if time.perf_counter() >= deadline:
                raise TimeoutError
            self._add_new(margins)
            if loss is not self._loss:
                self._loss, upper = loss, np.append(self._n_rows * loss.caps, np.inf)
                self._program.set_bounds(self._program.lower, upper)
            answer = self._program.solve(deadline)
            weights, sizes = np.maximum(-answer.duals[1:], 0.0), self._sizes
            weights /= weights.sum()
            in_use = max(float(weights.dot(sizes)), _LEAST_UNIT * sizes[sizes.argmax()])
            if not in_use or 1 / _MOST_DRIFT < in_use / self._unit < _MOST_DRIFT:
                break
            self._clear(in_use)
        return weights, loss.nearest_weights(answer.values[:-1] / self._n_rows)

    def _add_new(self, margins: Floats) -> None:
        if not len(new := margins[len(self._sizes) :]):
            return
        sizes = np.abs(new).sum(axis=1) / self._n_rows
        if 0 < self._unit < _LEAST_UNIT * max(sizes):
            self._clear(float(sizes.max()))
            return self._add_new(margins)
        self._unit = self._unit or float(sizes.mean()) or 1.0
        rows, zeros = np.empty((len(new), self._n_rows + 1)), np.zeros(len(new))
        rows[:, :-1], rows[:, -1] = new / self._unit, -1.0
        self._program.add_rows(zeros - np.inf, zeros, rows)
        self._sizes = np.concatenate([self._sizes, sizes])
