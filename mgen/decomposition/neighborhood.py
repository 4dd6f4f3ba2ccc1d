"""A heuristic in the model's own variables, where a solution may recombine the columns' parts."""

import time

import numpy as np

from mgen.contracts.row import Candidate
from mgen.contracts.tolerances import Tolerances
from mgen.decomposition.reformulation import Reformulation
from mgen.lp.mip import best_found

_STEPS, _STEPS_BESIDE_SLOW_PRICING = 250, 1000  # of each search by HiGHS


def search_between(
    reformulation: Reformulation, deadline: float, known: list[Candidate], seconds: float
) -> Candidate | None:
    """HiGHS's best solution whose integer variables lie within the range of the `known` ones.

    Its budget is in steps, not in `seconds`, so that the tree does not depend on the clock.
    """
    parts = reformulation.parts
    region = parts.region
    points = np.array([reformulation.values(c.expand(), c.variables, whole=False) for c in known])
    least, most = points.min(axis=0) + Tolerances.claim, points.max(axis=0) - Tolerances.claim
    lower = np.where(region.is_integer, np.floor(least), region.lower)
    upper = np.where(region.is_integer, np.ceil(most), region.upper)
    costs = parts.costs * (-1 if reformulation.model.maximize else 1)
    is_slow = any(oracle.is_slow for oracle in reformulation.oracles)
    steps = _STEPS_BESIDE_SLOW_PRICING if is_slow else _STEPS
    values = best_found(
        region.replace(lower=lower, upper=upper),
        costs,
        deadline - time.perf_counter(),
        max_steps=steps,
    )
    return None if values is None else reformulation.candidate(values)
