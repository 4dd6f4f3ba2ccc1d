"""The last step of a plugin: solve, check, and put the solution into the problem's own terms."""

from collections.abc import Callable
from typing import Any

import numpy as np

import mgen

Plan = list[tuple[mgen.Column, float]]


def solved(
    master: mgen.LinearMaster,
    oracle: Any,
    describe: Callable[[Plan], Any],
    fault_of: Callable[[Plan], str | None],
    relax: bool,
    search: dict[str, Any],
    options: dict[str, Any],
) -> mgen.IntegerResult:
    """Solve the LP, or the integer problem with the `search` settings, and describe the result.

    Every column costs 1. `fault_of` checks a plan on the user's data. One that fails gives way
    to `search["start"]`.
    """
    if relax:
        result = mgen.IntegerResult(**vars(mgen.solve(master, oracle, **options)))
    else:
        result = mgen.solve_integer(master, oracle, **(search | options))
    if result.objective is None:
        return result
    plan = result.expand()
    fault = fault_of(plan)
    if fault is None and any(column.cost != 1 for column, _ in plan):
        fault = "a column does not cost 1"
    if fault is not None:
        plan = search["start"]
        result.columns = [column for column, _ in plan]
        result.weights = np.array([count for _, count in plan], dtype=float)
        result.objective = float(result.weights.sum())
        if result.bound is None or result.bound < result.objective:
            result.status = mgen.Status.STALLED
        result.message = f"this is a greedy solution, since in the search's own {fault}"
    result.solution = describe(plan)
    return result
