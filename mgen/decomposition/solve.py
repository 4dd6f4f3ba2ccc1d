"""`solve_model`."""

import copy
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count

from mgen.contracts.arrays import Floats
from mgen.contracts.result import Status
from mgen.contracts.tolerances import Tolerances
from mgen.decomposition.model import BlockModel
from mgen.decomposition.neighborhood import search_between
from mgen.decomposition.reformulation import Reformulation
from mgen.integer.rules import VariableBranching
from mgen.integer.solve import IntegerResult, solve_integer
from mgen.loop.options import Options
from mgen.loop.run import solve
from mgen.lp import claims
from mgen.lp.mip import feasible_point
from mgen.lp.polyhedron import Polyhedron
from mgen.reports.history import History

_NO_RESULT: dict[str, Any] = {"objective": None, "bound": None, "variables": None, "duals": None}


def solve_model(
    model: Any, blocks: Any = None, *, relax: bool = False, **options: Any
) -> IntegerResult:
    """Solve a linear or mixed-integer model by Dantzig-Wolfe decomposition and branch-and-price.

    The result's `solution` maps each variable's name to its value, and is checked against the
    model's constraints.

    Parameters
    ----------
    model : BlockModel or Pyomo model
        A Pyomo model's variables receive the solution.
    blocks : list, or None
        For a Pyomo model. Each entry is a Pyomo block, or a block's constraints. By default each
        block that lies directly in the model is one. All other constraints form the master.
    relax : bool
        Stop at the LP bound of the reformulation.
    **options
        As for `solve_integer`, or with `relax` as for `solve`.
    """
    started = time.perf_counter()
    Options(time_limit=options.get("time_limit"))  # checked before any arithmetic on it
    if isinstance(model, str | os.PathLike):
        raise TypeError("read a model file first, with read_model(path, dec) from mgen.problems")
    if isinstance(model, BlockModel):
        if blocks is not None:
            raise TypeError("a BlockModel holds its own blocks, in row_blocks")
        result = _solve(model, relax, options, started)
    else:
        from mgen.decomposition.pyomo_blocks import read_blocks
        from mgen.frontends.pyomo_arrays import write_values  # Pyomo is slow to import

        arrays, variables = read_blocks(model, blocks)
        result = _solve(arrays, relax, options, started)
        if result.solution:
            write_values(variables, np.array(list(result.solution.values())))
    result.seconds = time.perf_counter() - started
    return result


def _solve(
    model: BlockModel, relax: bool, options: dict[str, Any], started: float
) -> IntegerResult:
    def seconds_left() -> float | None:
        limit = options.get("time_limit")
        return limit and max(limit - (time.perf_counter() - started), 0.0)

    if model.region.has_empty_interval:
        message = "a variable or a row has no value within its bounds"
        empty = {"columns": [], "weights": np.zeros(0), "history": History(), "seconds": 0.0}
        return IntegerResult(Status.INFEASIBLE, message, **_NO_RESULT, **empty)  # type: ignore[arg-type]

    reformulation, limit = Reformulation(model), options.get("time_limit")
    deadline = math.inf if limit is None else started + limit
    left = seconds_left()
    master = reformulation.master(math.inf if left is None else left / 4)
    if master is None:
        return _unbounded_if_feasible(model, relax, options, started)
    settings: dict[str, Any] = options | {"time_limit": seconds_left()}
    n_threads = min(reformulation.n_mips, cpu_count())  # HiGHS releases the GIL
    with ThreadPoolExecutor(n_threads) if n_threads > 1 else nullcontext() as threads:
        settings.setdefault("executor", threads)
        if relax:
            found = solve(master, reformulation.oracles, **settings)
        else:
            settings.setdefault("branching", VariableBranching())
            if not reformulation.has_copies:  # the mean of copies says little about each
                settings.setdefault("heuristic", partial(search_between, reformulation, deadline))
            found = solve_integer(master, reformulation.oracles, **settings)
    result = IntegerResult(**vars(found))
    if relax:  # which the user asked for
        result.message = result.message.replace(f"; {master.caveat}", "")
    if found.objective is None or found.variables is None:
        return result
    values = reformulation.values(found.expand(), found.variables, whole=not relax)
    region = model.region.relaxed() if relax else model.region
    return _with_checked_solution(result, model, region, values[: len(model.costs)], options)


def _with_checked_solution(
    result: IntegerResult,
    model: BlockModel,
    region: Polyhedron,
    values: Floats,
    options: dict[str, Any],
) -> IntegerResult:
    """The result, with no claim that the solution does not bear out on the model as given."""
    sign = -1 if model.maximize else 1
    point: Floats | None = region.rounded(values)
    if region is model.region:
        point = feasible_point(region, sign * model.costs, values)
    elif claims.solution_fault(region, region.rounded(values), Tolerances.claim):
        point = None  # an LP could repair it only by leaving the blocks' integer hulls
    if point is None:
        message = "the solution found fails the check on the model: rescale its largest numbers"
        return replace(result, status=Status.STALLED, message=message, objective=None)
    result.solution = dict(zip(model.names, point.tolist(), strict=True))
    assert result.objective is not None
    objective, terms = (
        float(model.costs @ point) + model.offset,
        np.abs(model.costs) @ np.abs(point),
    )
    error = sign * (objective - result.objective)
    if math.isinf(error) or abs(error) <= Tolerances.optimality * terms:
        return result
    result.objective = objective
    if result.bound is not None:
        result.bound = sign * min(sign * result.bound, sign * objective)
    allowed = max(options.get("gap", 0.0), Tolerances.claim)
    if (
        result.status == Status.OPTIMAL
        and error > Tolerances.claim * terms
        and (result.gap or 0) > allowed
    ):
        message = "the solution had to be repaired, and no longer meets the bound"
        return replace(result, status=Status.CONVERGED, message=message)
    return result


def _unbounded_if_feasible(
    model: BlockModel, relax: bool, options: dict[str, Any], started: float
) -> IntegerResult:
    """With rational data, a feasible model is unbounded whenever its LP is (Meyer, 1974)."""
    costless = copy.copy(model)
    costless.costs = np.zeros_like(model.costs)
    result = replace(_solve(costless, relax, options, started), bound=None, history=History())
    if result.objective is None:
        return result
    message = "the model has a solution, and its LP is unbounded"
    objective = math.inf if model.maximize else -math.inf
    return replace(result, status=Status.UNBOUNDED, message=message, objective=objective)
