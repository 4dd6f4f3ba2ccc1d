"""The diving heuristic: put columns into the solution, and generate columns for the rest."""

import time
from collections.abc import Hashable, Iterator

import numpy as np

from mgen.integer.branching import ranges_to_split
from mgen.integer.integrality import WHOLE, Solution, fractionality, grouped
from mgen.integer.node import Node
from mgen.integer.relaxation import Relaxation
from mgen.integer.search import Search

_TRIES = 3  # roundings tried at one step, while each raises the rounded bound


def dive(
    search: Search, node: Node, relaxed: Relaxation, avoided: set[Hashable], hurry_at: float
) -> None:
    """Round until the solution is whole or cut off.

    The first column rounded up joins `avoided`, so that the next dive goes another way. After
    `hurry_at`, the steps that are left share the time that is left.
    """
    is_first = True
    while relaxed.solution is not None and not relaxed.is_whole and search.seconds_left:
        share = search.seconds_left / (4 + 2 * relaxed.solution.weights.sum())
        hurry = max(share, hurry_at - time.perf_counter())
        node = node._replace(
            bound=relaxed.bound, duals=relaxed.duals if search.uses_box_steps else None
        )
        level = search.rounded(relaxed.estimate)
        tried = []
        for step, key in _roundings(search, node, relaxed.solution, avoided if is_first else set()):
            if key is not None and is_first:
                avoided.add(key)
            outcome = search.relax(step, hurry)
            if outcome.solution is not None and not search.is_cut_off(outcome.estimate):
                tried.append((search.rounded(outcome.estimate), step, outcome, key))
                if tried[-1][0] <= level or search.step is None:
                    break
        if not tried:
            return
        _, node, relaxed, key = min(tried, key=lambda option: option[0])
        is_first &= key is None


def _roundings(
    search: Search, node: Node, solution: Solution, avoided: set[Hashable]
) -> Iterator[tuple[Node, Hashable | None]]:
    """The next steps, best first, each with the key of the column that it rounds up."""
    weights = solution.weights * [not column.is_ray for column in solution.columns]
    if (fractionality(weights) > WHOLE).any() and not _is_mixture(solution):
        parts = np.floor(weights + WHOLE)
        if parts.any():
            whole = [(solution.columns[place], parts[place]) for place in parts.nonzero()[0]]
            yield node._replace(fixed=(*node.fixed, *whole)), None
            return
        order = (-weights).argsort(kind="stable")[: np.count_nonzero(weights)]
        columns = [solution.columns[place] for place in order]
        for column in [column for column in columns if column.key() not in avoided][:_TRIES]:
            yield node._replace(fixed=(*node.fixed, (column, 1.0))), column.key()
        return
    if (branchings := ranges_to_split(search.master, solution, node)) and not node.is_drifting:
        for side in branchings[-1]:
            yield node.child(side), None


def _is_mixture(solution: Solution) -> bool:
    """Whether the weights are fractional only among points that may be mixed."""
    return bool((fractionality(grouped(solution)[1]) <= WHOLE).all())
