"""The master for an SDP whose only constraints fix the diagonal, as max-cut's do."""

import math
import time
from functools import cached_property

import numpy as np

import mgen
from mgen import Floats, Indices

from .master import FactoredMaster

_SWEEPS_AT_ONCE, _MOST_SWEEPS = 5, 2000
_MOST_WORK_AT_ONCE = 1e8  # multiplications, during which Ctrl-C must wait


class DiagonalMaster(FactoredMaster):
    """Over-relaxed coordinate ascent on the rows of L, which keep their lengths: X is feasible."""

    _momentum = 0.7
    _movement = math.inf  # of the last sweep
    _sweeps = 0

    @cached_property
    def _pulls(self) -> tuple[Indices, Indices, Floats]:
        """The cost to maximise, as CSR arrays: at most 1, and without its constant diagonal."""
        rows, own = self.rows, slice(self.rows.table.indptr[1])
        places = rows.table.indices[own]
        first, second = rows.first[places], rows.second[places]
        is_off = first != second
        pulls = -self.sign * rows.table.data[own][is_off]
        starts = np.searchsorted(first[is_off], np.arange(rows.dimension + 1))
        return starts, second[is_off], pulls / np.abs(pulls).max(initial=0.0)

    def improve(self, dual_error: float, deadline: float) -> Floats:
        assert self.trace.diagonal is not None
        pulls, lengths = self._pulls, np.sqrt(self.trace.diagonal)
        self.factor = np.ascontiguousarray(self.factor)
        if self._last is None:
            target = 1e-4 * self.trace.bound
        else:
            # The dual error is about proportional to the length of a sweep's move.
            wanted = 0.5 * self._last.tolerance * self.trace.bound
            target = self._movement * min(max(wanted / (dual_error or wanted or 1), 0.03), 0.5) ** 2
        work = (len(pulls[1]) + 4 * len(lengths)) * self.factor.shape[1]
        count = _SWEEPS_AT_ONCE if _SWEEPS_AT_ONCE * work <= _MOST_WORK_AT_ONCE else 1
        for _ in range(_MOST_SWEEPS // count):
            self._movement = _sweep(self.factor, lengths, *pulls, self._momentum, count)
            self._sweeps += count
            # A problem that takes many sweeps is ill-conditioned, and gains from more momentum.
            self._momentum = min(max(1 - 12 / self._sweeps, 0.7), 0.97)
            if self._movement <= target or time.perf_counter() >= deadline:
                break
        return np.zeros(self.rows.n_rows - 1)


@mgen.compiled(fastmath=True)
def _sweep(
    factor: Floats,
    lengths: Floats,
    starts: Indices,
    neighbours: Indices,
    pulls: Floats,
    momentum: float,
    count: int,
) -> float:
    """Turn each row toward, and past, the pull of the others. Returns the last sweep's ‖ΔL‖²."""
    rank = factor.shape[1]
    pull = np.empty(rank)
    movement = 0.0
    for _ in range(count):
        movement = 0.0
        for node in range(len(factor)):
            pull[:] = 0.0
            for entry in range(starts[node], starts[node + 1]):
                other, weight = factor[neighbours[entry]], pulls[entry]
                for axis in range(rank):
                    pull[axis] += weight * other[axis]
            row, strength, squared = factor[node], 0.0, 0.0
            for axis in range(rank):
                strength += pull[axis] ** 2
            if strength == 0.0:
                continue
            scale = (1 + momentum) * lengths[node] / math.sqrt(strength)
            for axis in range(rank):
                pull[axis] = scale * pull[axis] - momentum * row[axis]
                squared += pull[axis] ** 2
            scale = lengths[node] / math.sqrt(squared)
            for axis in range(rank):
                movement += (scale * pull[axis] - row[axis]) ** 2
                row[axis] = scale * pull[axis]
    return movement
