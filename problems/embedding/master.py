"""The factored master, set up for a large sparse matrix."""

import math
from typing import Any

import numpy as np

import mgen
from mgen import Floats

from ..psdboost.losses import Loss
from ..shared.fitting import solve_by, solve_until_ctrl_c
from .rows import GramRows

_NEW_COLUMNS = 8


class GramMaster(mgen.FactoredMarginMaster):
    """Its duals lead the oracle to a proof without a dense matrix, and say how close to go."""

    def __init__(self, rows: GramRows, loss: Loss, gap: float) -> None:
        super().__init__(rows, **loss.keywords)
        # A typical squared distance is 2 / n, and this much of it counts as no margin at all.
        self.gap, self.absolute_gap = gap, 1e-3 * max(gap, 1e-6) * loss.scale(1 / rows.dimension)
        self.oracle = mgen.EigenvectorOracle(rows, _NEW_COLUMNS)

    def run(
        self, deadline: float = math.inf, **options: Any
    ) -> mgen.Result[mgen.RankOne, mgen.Duals]:
        """Solve to the gap, with these further options of `mgen.solve`."""
        if not self.columns:
            # So that the first iteration has a solution, should it be the last.
            start = np.random.default_rng(0).normal(size=(self.rows.dimension, _NEW_COLUMNS))
            self.start_from(start)
        gaps = {"gap": self.gap, "absolute_gap": self.absolute_gap}
        return solve_until_ctrl_c(deadline, self, self.oracle, patience=100, **gaps, **options)

    def solve(self, request: mgen.SolveRequest) -> mgen.MasterSolution[mgen.Duals]:
        solution = super().solve(request)
        duals, objective = solution.duals, solution.objective
        assert objective is not None
        assert duals.objective is not None
        allowed = max(self.gap * abs(objective), self.absolute_gap)
        room = allowed + objective + duals.objective
        solution.duals = mgen.MatrixDuals(
            duals.rows,
            duals.cost_weight,
            duals.blocks,
            duals.objective,
            span=mgen.factor_of(self.columns, np.ones(len(self.columns))),
            tolerance=0.98 * max(room, 0.1 * allowed),
        )
        return solution


def refit(rows: GramRows, loss: Loss, embedding: Floats, deadline: float, runs: int = 1) -> Floats:
    """Improve `embedding` (n, rank) at its rank, in up to `runs` short runs.

    The oracle offers no new direction, so the problem is not convex and nothing is proven.
    """
    master = mgen.FactoredMarginMaster(rows, **loss.keywords)
    master.start_from(embedding)
    best = -math.inf
    for _ in range(runs):
        result = solve_by(deadline, master, lambda _: mgen.Priced(), gap=1e-2, max_iterations=6)
        assert result.objective is not None
        rise = result.objective - best
        if rise > 0:
            best, embedding = result.objective, mgen.factor_of(result.columns, result.weights)
        if rise <= 1e-4 * abs(best) or result.status == mgen.Status.TIME_LIMIT:
            break
    return embedding
