"""Lagrangian bounds. Every value here belongs to the minimising form."""

import math
from collections.abc import Sequence
from typing import Any

from mgen.contracts.duals import Duals
from mgen.contracts.master import MasterProblem
from mgen.contracts.tolerances import Tolerances


def lagrangian(
    master: MasterProblem[Any, Any],
    duals: Duals,
    reduced_costs: Sequence[float],
    total_weight: float,
) -> float:
    """The Lagrangian at `duals`, given the least reduced cost of each block.

    With n_k the total weight of block k and μ_k its dual, this is

        dual objective + Σ_k [min n_k · (reduced cost_k + μ_k) − min n_k · μ_k].

    `total_weight` stands in for n_k where no convexity row limits it.
    """
    assert duals.objective is not None
    value = duals.objective
    if not master.blocks:
        return value + total_weight * reduced_costs[0] if reduced_costs[0] < 0 else value
    for block, dual, cost in zip(master.blocks, duals.blocks.tolist(), reduced_costs, strict=True):
        if block.multiplicity < math.inf:
            value += block.cheapest(cost + dual) - block.cheapest(dual)
        elif cost < 0:
            value += total_weight * cost
    return value


def estimated_bound(
    master: MasterProblem[Any, Any],
    duals: Duals,
    reduced_costs: Sequence[float],
    total_weight: float,
) -> float:
    """The Lagrangian with today's total weight where no limit is known. It proves nothing."""
    if master.blocks or total_weight > 0:
        return lagrangian(master, duals, reduced_costs, total_weight)
    assert duals.objective is not None
    rounding = Tolerances.optimality * (
        master.min_column_cost or float(abs(duals.rows).max(initial=0.0))
    )
    return proven_bound(master, duals, reduced_costs, [rounding])[0]


def proven_bound(
    master: MasterProblem[Any, Any],
    duals: Duals,
    reduced_costs: Sequence[float],
    tolerances: Sequence[float],
) -> tuple[float, Duals]:
    """The best bound that lower bounds on the reduced costs prove, and the duals that prove it.

    The bound is −inf when they prove none. Where nothing limits the weights, a reduced cost
    within its tolerance of zero counts as zero.
    """
    limits = [block.multiplicity for block in master.blocks] or [math.inf]
    rounded = [
        0.0 if limit == math.inf and -tolerance <= cost < 0 else cost
        for cost, tolerance, limit in zip(reduced_costs, tolerances, limits, strict=True)
    ]
    if duals.cost_weight == 0:
        return lagrangian(master, duals, rounded, math.inf), duals
    bound = lagrangian(master, duals, rounded, master.max_total_weight or math.inf)
    if master.min_column_cost and not master.blocks and -math.inf < rounded[0] < 0:
        # Farley's bound: shrunk by this factor, the duals are feasible for every column.
        shrunk = duals.scaled(1.0 / (1.0 - rounded[0] / master.min_column_cost))
        if shrunk.objective is not None and shrunk.objective > bound:
            return shrunk.objective, shrunk
    return bound, duals
