"""The default search: every local minimum of a grid's slack, refined."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.semi_infinite.grid import Grid, Minima
from mgen.semi_infinite.master import Trial
from mgen.semi_infinite.refine import refine_in_box, refine_on_interval

_MOST_MINIMA_IN_A_BOX = 256


def local_minima(grids: Sequence[Grid], trial: Trial) -> list[Minima]:
    """Each grid's local minima of the slack, refined as long as they may prove violated."""
    intervals = [grid for grid in grids if grid.family.dimension == 1]
    refined = dict(zip(intervals, _on_intervals(intervals, trial), strict=True))
    return [refined[grid] if grid in refined else _in_box(grid, trial) for grid in grids]


def _on_intervals(grids: Sequence[Grid], trial: Trial) -> list[Minima]:
    # The families are refined together, since NumPy's cost per call outweighs its cost per point.
    if not grids:
        return []
    dips = [grid.dips(trial) for grid in grids]
    ends = [0, *accumulate(len(found.slack) for found in dips)]

    def slack_at(points: Floats, brackets: Indices) -> Floats:
        parts = zip(grids, pairwise(brackets.searchsorted(ends).tolist()), strict=True)
        return np.concatenate(
            [
                grid.slack_at(trial, points[start:stop].reshape(-1, 1))
                for grid, (start, stop) in parts
                if start < stop
            ]
        )

    allowed = np.concatenate([found.minima.allowed for found in dips])
    points, slack = refine_on_interval(
        slack_at,
        np.concatenate([found.around[:, 0, :, 0] for found in dips]),
        np.concatenate([found.slack[:, 0] for found in dips]),
        allowed,
    )
    parts = (slice(start, stop) for start, stop in pairwise(ends))
    return [Minima(points[part, None], slack[part], allowed[part]) for part in parts]


def _in_box(grid: Grid, trial: Trial) -> Minima:
    dips = grid.dips(trial)
    points, slack, allowed = dips.minima
    floor = slack - np.ptp(dips.slack, axis=2).sum(axis=1)
    order = floor.argsort()
    order = order[(floor < -allowed)[order]][: _MOST_MINIMA_IN_A_BOX + len(trial.rows)]
    points[order], slack[order] = refine_in_box(
        partial(grid.slack_at, trial),
        (grid.family.low, grid.family.high),
        1 / (grid.side - 1),
        points[order],
        slack[order],
        allowed[order],
    )
    return dips.minima
