"""A heuristic in the model's own variables, where a solution may recombine the columns' parts."""

import time

import numpy as np

from mgen.contracts.row import Candidate
from mgen.contracts.tolerances import Tolerances
from mgen.decomposition.reformulation import Reformulation
from mgen.lp.mip import best_found

_PIVOTS = 5000  # for each search


def search_between(
    reformulation: Reformulation, deadline: float, known: list[Candidate], seconds: float
) -> Candidate | None:
    """HiGHS's best solution whose integer variables lie within the range of the `known` ones.

    Its budget is in pivots, not in `seconds`, so that the tree does not depend on the clock.
    """
    parts = reformulation.parts
    region = parts.region
    points = np.array([reformulation.values(c.expand(), c.variables, whole=False) for c in known])
    least, most = points.min(axis=0) + Tolerances.claim, points.max(axis=0) - Tolerances.claim
    lower = np.where(region.is_integer, np.floor(least), region.lower)
    upper = np.where(region.is_integer, np.ceil(most), region.upper)
    costs = parts.costs * (-1 if reformulation.model.maximize else 1)
    values = best_found(
        region.replace(lower=lower, upper=upper),
        costs,
        deadline - time.perf_counter(),
        max_pivots=_PIVOTS,
    )
    return None if values is None else reformulation.candidate(values)
