"""What makes a solution an integer one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.points import Point
from mgen.contracts.tolerances import without_rounding
from mgen.lp.highs import FEASIBILITY_TOLERANCE
from mgen.masters.linear import LinearMaster

WHOLE = 1e-7  # a number this near a whole one counts as whole
_ALLOWED_VIOLATION = 1e-7  # of a row, relative to its terms
_WHOLE_SHARE = 0.01  # of a large whole weight counts there: rounding does not grow with it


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


def made_whole(solution: Solution, master: LinearMaster, tolerance: float) -> Solution | None:
    """The solution with exactly whole numbers, if it is within `tolerance` of that and feasible."""
    groups = groups_of(solution.columns)
    totals = np.bincount(groups + 1, solution.weights)[groups + 1]
    wanted = np.where(groups < 0, totals, totals.round())
    if fractionality(totals[groups >= 0]).max(initial=0.0) > tolerance:
        return None
    variables, integers = solution.variables.copy(), integer_variables(master)
    variables[integers] = variables[integers].round() + 0.0
    if np.abs(variables - solution.variables).max(initial=0.0) > tolerance:
        return None
    weights = solution.weights / totals * wanted
    used = weights.nonzero()[0]
    whole = Solution([solution.columns[place] for place in used], weights[used], variables)
    return whole if _is_feasible(whole, master) else None


def cost_of(solution: Solution, master: LinearMaster) -> float:
    """The objective, in the master's own sense."""
    costs = [column.cost for column in (*solution.columns, *master.variables)]
    return float(np.r_[solution.weights, solution.variables] @ costs) + master.offset


def row_units(master: LinearMaster) -> Floats:
    """For each row and then each block: 1, or its largest number where all its numbers are less."""
    sides = np.abs([master.row_lower, master.row_upper])
    largest = sides.max(axis=0, where=sides < np.inf, initial=0.0)
    for column in (*master.variables, *master.columns):
        if largest.min(initial=1.0) >= 1:
            break
        rows, entries = column.entries()
        largest[rows] = np.maximum(largest[rows], np.abs(entries))
    is_small = (largest > 1e-13) & (largest < 1)  # less than that is rounding
    return np.r_[np.where(is_small, largest, 1.0), np.ones(len(master.blocks))]


def _is_feasible(solution: Solution, master: LinearMaster) -> bool:
    n_rows, blocks = len(master.row_lower), master.blocks
    activity, terms = np.zeros((2, n_rows + len(blocks)))
    values = np.r_[solution.weights, solution.variables].tolist()
    for column, value in zip((*solution.columns, *master.variables), values, strict=True):
        if value:
            rows, entries = column.entries()
            activity[rows] += value * entries
            size = abs(value) if value % 1 else max(_WHOLE_SHARE * abs(value), 1.0)
            terms[rows] += size * np.abs(entries)
    for column, weight in zip(solution.columns, values, strict=False) if blocks else ():
        activity[n_rows + column.block] += 0.0 if column.is_ray else weight
    lower = np.r_[master.row_lower, [block.lower for block in blocks]]
    upper = np.r_[master.row_upper, [block.multiplicity for block in blocks]]
    excess, allowed = np.maximum(lower - activity, activity - upper), _ALLOWED_VIOLATION * terms
    # Whole numbers have no rounding, so a unit that is missing from a huge row must show.
    allowed[activity % 1 == 0] = allowed[activity % 1 == 0].clip(max=0.1)
    if (excess > allowed).any():
        allowed = np.maximum(allowed, FEASIBILITY_TOLERANCE * row_units(master))
    return bool((excess <= allowed).all())
