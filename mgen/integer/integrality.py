"""What makes a solution an integer one."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.branching import blocks_of
from mgen.contracts.column import Column
from mgen.contracts.nonzeros import Nonzeros, stack
from mgen.contracts.points import Point
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp import claims
from mgen.lp.mip import feasible_point
from mgen.lp.polyhedron import Polyhedron
from mgen.masters.linear import LinearMaster

WHOLE = Tolerances.integrality
# On refined LPs, even this distance from an integer is real, and worth a branching.
STRICTLY_WHOLE = 10 * claims.ACCURATE


class Solution(NamedTuple):
    """Original columns with positive weights, and the values of the ordinary variables."""

    columns: list[Column]
    weights: Floats
    variables: Floats


def fractionality(values: Any) -> Floats:
    """The distance to the nearest whole number, beyond the rounding of the largest value."""
    return without_rounding(np.abs(values - np.round(values)), np.abs(values).max(initial=0.0))


def groups_of(columns: Sequence[Column]) -> Indices:
    """For each column, the position of the first that it may be mixed with, or −1 for a ray.

    In an integer solution the weights of each such group sum to a whole number.
    """
    firsts: dict[Hashable, int] = {}
    groups = np.arange(len(columns))
    for place, column in enumerate(columns):
        if column.is_ray:
            groups[place] = -1
        elif isinstance(column, Point):
            groups[place] = firsts.setdefault((column.block, column.variables.tobytes()), place)
    return groups


def grouped(solution: Solution) -> tuple[list[Column], Floats]:
    """One column of each group, and the group's total weight."""
    groups = groups_of(solution.columns)
    totals = np.bincount(groups + 1, solution.weights, len(groups) + 1)[1:]
    firsts = totals.nonzero()[0]
    return [solution.columns[place] for place in firsts], totals[firsts].astype(float)


def integer_variables(master: LinearMaster) -> Indices:
    """The positions of the ordinary variables that must be whole."""
    return np.flatnonzero([variable.integer for variable in master.variables])


def is_nearly_whole(solution: Solution, master: LinearMaster) -> bool:
    """Whether each number that must be an integer is within the tolerance of one."""
    parts = grouped(solution)[1], solution.variables[integer_variables(master)]
    return all(fractionality(numbers).max(initial=0.0) <= WHOLE for numbers in parts)


def made_whole(solution: Solution, master: LinearMaster) -> Solution | None:
    """A nearly whole solution with exact integers, if it then passes the check on the data."""
    if not is_nearly_whole(solution, master):
        return None
    region, costs = integer_program(master, solution.columns)
    groups = groups_of(solution.columns)
    totals = np.bincount(groups + 1, solution.weights, len(groups) + 1)
    shares = np.where(groups < 0, 1.0, totals[groups + 1].round() / totals[groups + 1])
    values = np.r_[solution.weights * shares, solution.variables, totals[1 + _mixed(groups)]]
    if claims.solution_fault(region, point := region.rounded(values)):
        if claims.solution_fault(region.relaxed(), point, Tolerances.claim):
            return None
        return solution_at(feasible_point(region, costs, point), solution.columns, master)
    return solution_at(point, solution.columns, master)


def integer_program(master: LinearMaster, columns: Sequence[Column]) -> tuple[Polyhedron, Floats]:
    """The master with just these columns, and its costs in the minimising form.

    Its variables are the weights, the ordinary variables, and the total of each group of points
    that may be mixed. Its rows are the master's, the blocks', and those that define the totals.
    """
    variables, blocks, groups = master.variables, master.blocks, groups_of(columns)
    mixed, everything = _mixed(groups), [*columns, *variables]
    n_rows, zeros = len(master.row_lower), np.zeros(len(mixed))
    starts, rows, values = stack([column.entries() for column in everything])
    in_blocks = np.flatnonzero((groups >= 0) & bool(blocks))
    is_mixed, totals = (
        (np.bincount(groups + 1)[groups + 1] > 1) & (groups >= 0),
        np.arange(len(mixed)),
    )
    first_total = n_rows + len(blocks)
    parts = [  # the rows, the variables and the values of the nonzeros
        (rows, np.arange(len(everything)).repeat(np.diff(starts)), values),
        (n_rows + blocks_of(columns)[in_blocks], in_blocks, np.ones(len(in_blocks))),
        (
            first_total + mixed.searchsorted(groups[is_mixed]),
            is_mixed.nonzero()[0],
            np.ones(is_mixed.sum()),
        ),
        (first_total + totals, len(everything) + totals, zeros - 1),
    ]
    rows, places, values = map(np.concatenate, zip(*parts, strict=True))
    shape = first_total + len(mixed), len(everything) + len(mixed)
    region = Polyhedron.of_nonzeros(
        Nonzeros(rows, places, values, shape),
        np.concatenate([master.row_lower, [block.lower for block in blocks], zeros]),
        np.concatenate([master.row_upper, [block.multiplicity for block in blocks], zeros]),
        np.concatenate([np.zeros(len(columns)), [v.lower for v in variables], zeros]),
        np.concatenate(
            [np.full(len(columns), np.inf), [v.upper for v in variables], zeros + np.inf]
        ),
        np.concatenate([(groups >= 0) & ~is_mixed, [v.integer for v in variables], zeros + 1]) > 0,
    )
    costs = np.concatenate([[column.cost for column in everything], zeros])
    return region.normalized(), -costs if master.maximize else costs


def solution_at(
    point: Floats | None, columns: Sequence[Column], master: LinearMaster
) -> Solution | None:
    """A point of the `integer_program` of these columns, as a solution."""
    if point is None:
        return None
    used = point[: len(columns)].nonzero()[0]
    variables = point[len(columns) :][: len(master.variables)]
    return Solution([columns[place] for place in used.tolist()], point[used], variables)


def _mixed(groups: Indices) -> Indices:
    """The groups of more than one column."""
    return np.flatnonzero(np.bincount(groups + 1, minlength=1)[1:] > 1)


def cost_of(solution: Solution, master: LinearMaster) -> float:
    """The objective, in the master's own sense."""
    costs = [column.cost for column in (*solution.columns, *master.variables)]
    return float(np.r_[solution.weights, solution.variables] @ costs) + master.offset
