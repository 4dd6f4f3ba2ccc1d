"""The restricted master as a MIP: the best integer solution among the columns at hand."""

import math

from mgen.integer.integrality import integer_program, solution_at
from mgen.integer.search import Search
from mgen.lp.mip import best_found


def solve_restricted(
    search: Search,
    seconds: float,
    *,
    max_columns: int = 10**9,
    any_will_do: bool = False,
) -> None:
    """Offer the search what HiGHS finds within `seconds`. It proves nothing."""
    master, columns = search.master, search.node_master.lately_used(max_columns)
    region, costs = integer_program(master, columns)
    better = search.upper - search.sign * master.offset - 0.99 * (search.step or 0.0)
    if any_will_do:
        costs, better = 0 * costs, math.inf
    if solution := solution_at(best_found(region, costs, seconds, better), columns, master):
        search.offer(solution)
