"""What makes a solution an integer one."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column, expand
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.points import Point
from mgen.contracts.row import Candidate, Row, Rows
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp import claims
from mgen.lp.mip import feasible_point
from mgen.lp.polyhedron import Polyhedron
from mgen.masters.linear import LinearMaster

WHOLE = Tolerances.integrality
# On refined LPs, even this distance from an integer is real, and worth a branching.
STRICTLY_WHOLE = 10 * Tolerances.accuracy


class Solution(NamedTuple):
    """Original columns with positive weights, and the values of the ordinary variables."""

    columns: list[Column]
    weights: Floats
    variables: Floats

    @classmethod
    def of(cls, pairs: Sequence[tuple[Column, float]], variables: Floats) -> Self:
        """From (column, weight) pairs."""
        return cls(
            [column for column, _ in pairs], np.array([n for _, n in pairs], float), variables
        )

    def joined(self, pairs: Sequence[tuple[Column, float]]) -> Self:
        """With these columns too."""
        if not pairs:
            return self
        columns, counts = zip(*pairs, strict=True)
        return self.of(
            expand([*columns, *self.columns], np.append(counts, self.weights)), self.variables
        )

    def cost(self, master: LinearMaster) -> float:
        """The objective, in the master's own sense."""
        return float(self._costs(master).sum()) + master.offset

    def cost_terms(self, master: LinearMaster) -> float:
        """The sum of the absolute terms in that."""
        return float(np.abs(self._costs(master)).sum())

    def candidate(self, master: LinearMaster) -> Candidate:
        """As a callback gets it."""
        return Candidate(self.cost(master), self.columns, self.weights, self.variables.copy())

    def _costs(self, master: LinearMaster) -> Floats:
        costs = [column.cost for column in (*self.columns, *master.variables)]
        return np.concatenate([self.weights, self.variables]) * costs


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
            groups[place] = firsts.setdefault(column.variables_key(), place)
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


def made_whole(solution: Solution, master: LinearMaster, generated: Rows) -> Solution | None:
    """A nearly whole solution with exact integers, if it then passes the check on the data."""
    if not is_nearly_whole(solution, master):
        return None
    region, costs = integer_program(master, solution.columns, generated)
    values = _point_of(solution)
    # Beside a big M, even a violation of 1e-9 of a row's terms can buy much of the objective.
    if claims.solution_fault(region, point := region.rounded(values), Tolerances.accuracy):
        if claims.solution_fault(region.relaxed(), point, Tolerances.claim):
            return None
        return solution_at(
            feasible_point(region, costs, point, tolerance=Tolerances.accuracy),
            solution.columns,
            master,
        )
    return solution_at(point, solution.columns, master)


def broken_rows(whole: Solution, master: LinearMaster, rows: Rows, tolerance: float) -> list[Row]:
    """The generated rows that an integer solution violates. Integer rows are tested exactly."""
    if not rows:
        return []
    region = integer_program(master, whole.columns, rows)[0]
    is_violated = claims.violated_rows(region, region.rounded(_point_of(whole)), tolerance)
    return [rows[place] for place in is_violated[-len(rows) :].nonzero()[0].tolist()]


def integer_program(
    master: LinearMaster, columns: Sequence[Column], generated: Rows
) -> tuple[Polyhedron, Floats]:
    """The master with just these columns, and its costs in the minimising form.

    Its variables are the weights, the ordinary variables, and the total of each group of points
    that may be mixed. Its rows are the master's, the blocks', those that define the totals, and
    the generated ones.
    """
    variables, blocks, groups = master.variables, master.own_blocks, groups_of(columns)
    mixed, everything = _mixed(groups), [*columns, *variables]
    table, n_rows = ColumnTable(columns, master.table.n_rows), len(master.row_lower)
    is_mixed = (np.bincount(groups + 1)[groups + 1] > 1) & (groups >= 0)
    zeros, totals = np.zeros(len(mixed)), np.arange(len(mixed))
    first_total, first_generated = n_rows + len(blocks), n_rows + len(blocks) + len(mixed)

    def ones(rows: Indices, places: Indices, sign: float = 1.0) -> Nonzeros:
        return Nonzeros(rows, places, np.full(len(rows), sign), (0, 0))

    in_blocks = np.flatnonzero((groups >= 0) & bool(blocks))
    parts = [
        Nonzeros.of_columns([column.entries() for column in everything], n_rows),
        ones(n_rows + table.blocks[in_blocks], in_blocks),
        ones(first_total + mixed.searchsorted(groups[is_mixed]), is_mixed.nonzero()[0]),
        ones(first_total + totals, len(everything) + totals, -1.0),
    ]
    if generated:
        entries = np.hstack([generated.entries(table), generated.on_variables(len(variables))])
        parts.append(Nonzeros.of_dense(entries))
        parts[-1].rows += first_generated
    shape = first_generated + len(generated), len(everything) + len(mixed)
    region = Polyhedron.of_nonzeros(
        Nonzeros.joined(parts, shape),
        np.concatenate([master.row_lower, [b.lower for b in blocks], zeros, generated.sides[0]]),
        np.concatenate(
            [master.row_upper, [b.multiplicity for b in blocks], zeros, generated.sides[1]]
        ),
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


def _point_of(solution: Solution) -> Floats:
    """In the variables of its `integer_program`, with each group's weights scaled to an integer."""
    groups = groups_of(solution.columns)
    totals = np.bincount(groups + 1, solution.weights, len(groups) + 1)
    shares = np.where(groups < 0, 1.0, totals[groups + 1].round() / totals[groups + 1])
    return np.concatenate(
        [solution.weights * shares, solution.variables, totals[1 + _mixed(groups)]]
    )
