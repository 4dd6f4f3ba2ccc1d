"""The check on every answer of a master."""

import math
from typing import Any

import numpy as np

from mgen.contracts.duals import Duals
from mgen.contracts.errors import MasterError
from mgen.contracts.master import MasterProblem, MasterSolution


def checked_solution(master: MasterProblem[Any, Any], solution: Any) -> MasterSolution[Any]:
    """The solution, with the dual objective of an exact master filled in. Raises MasterError."""
    if fault := _fault(master, solution):
        raise MasterError(f"master {type(master).__name__} returned {fault}")
    # Its own copy, since a master may well go on working in the array that it returned.
    solution.weights = np.array(solution.weights, dtype=float)
    if (duals := solution.duals).objective is None:
        solution.duals = duals.replace(objective=duals.cost_weight * solution.objective)
    return solution


def _fault(master: MasterProblem[Any, Any], solution: Any) -> str | None:
    if not (isinstance(solution, MasterSolution) and isinstance(solution.duals, Duals)):
        return "something other than mgen.MasterSolution(objective, weights, mgen.Duals(...))"
    duals, sign = solution.duals, -1 if master.maximize else 1
    if len(solution.weights) != len(master.columns):
        return (
            f"{len(solution.weights)} weights for {len(master.columns)} columns: give one for each "
            "of self.columns, and call super() in add_columns and remove_columns"
        )
    if duals.rows.ndim != 1:
        return f"duals.rows of shape {duals.rows.shape}: flatten them to a vector"
    if duals.blocks.shape != (len(master.blocks),):
        return f"{duals.blocks.size} block duals for {len(master.blocks)} blocks: give one for each"
    if len(duals.added_duals) != len(duals.added_rows):
        return "duals.added_rows without one of duals.added_duals for each"
    if duals.cost_weight not in (0, sign):
        return f"cost_weight={duals.cost_weight}, where maximize={master.maximize} needs {sign}"
    if math.isnan(duals.rows.dot(duals.rows) + (solution.objective or 0)):
        return "NaN in its objective or duals"
    if duals.objective is None and (solution.objective is None or not duals.cost_weight):
        return "no feasible solution, so it must give duals.objective: for a ray, the infeasibility"
    return None
