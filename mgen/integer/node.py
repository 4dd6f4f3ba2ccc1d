"""One master that serves every node of the tree and every step of a dive."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decision, Decisions
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterSolution, SolveRequest
from mgen.contracts.nonzeros import Nonzeros, stack
from mgen.contracts.row import Row
from mgen.contracts.tolerances import Tolerances
from mgen.integer.integrality import WHOLE, integer_variables
from mgen.integer.patches import Patches
from mgen.integer.table import ColumnTable
from mgen.lp.polyhedron import integer_bounds
from mgen.masters.arguments import check_costs
from mgen.masters.linear import LinearMaster

_COLUMNS_PER_ROW = 6  # more are forgotten, since each slows every simplex iteration
_FEWEST_COLUMNS = 500
_RANGES_OF_A_DRIFT = 3


class Range(NamedTuple):
    """Bounds that branching puts on an ordinary variable. Oracles never see them."""

    variable: int
    lower: float
    upper: float


class Node(NamedTuple):
    """A part of the integer problem.

    Attributes
    ----------
    decisions : Decisions
    ranges : tuple of Range
    fixed : tuple of (column, count)
        What a dive has put into the solution. Its master holds only the rest.
    bound : float
        Proven for this part, in the minimising form.
    duals : Duals or None
        The parent's, around which a box may hold the node's own.
    """

    decisions: Decisions = Decisions()
    ranges: tuple[Range, ...] = ()
    fixed: tuple[tuple[Column, float], ...] = ()
    bound: float = -math.inf
    duals: Duals | None = None

    def child(self, side: Decision | Range) -> Node:
        """This node under one more decision or range."""
        if isinstance(side, Range):
            return self._replace(ranges=(*self.ranges, side))
        return self._replace(decisions=Decisions((*self.decisions, side)))

    @property
    def is_drifting(self) -> bool:
        """Whether its last range is one of many on one variable, which could go on for ever."""
        variables = [side.variable for side in self.ranges]
        return bool(variables) and variables.count(variables[-1]) > _RANGES_OF_A_DRIFT


class NodeMaster(LinearMaster):
    """A copy of a master, whose model and basis are kept from node to node.

    `held` are all its columns, and `columns` those that the node allows. Its rows have `Patches`.
    Its objective leaves out the offset and a dive's fixed columns.
    """

    accepts_proximal = False
    accepts_aggregates = False
    _fixed = LinearMaster._fixed - {"blocks"}

    def __init__(
        self, source: LinearMaster, columns: Sequence[Column], duals: Duals, obey_limits: bool
    ) -> None:
        self.source, self.n_rows, self._obey_limits = source, len(duals.rows), obey_limits
        self.held: list[Column] = []
        self.is_strict = False  # every LP is checked and refined
        self._decisions = Decisions()
        self._rows: list[Row] = []
        self._active = np.zeros(0, dtype=int)
        self._last_used, self._clock = np.zeros(0), 0
        self._patches = Patches(source, columns, duals)
        self._table = ColumnTable(self.n_rows)
        super().__init__(
            source.row_lower,
            source.row_upper,
            maximize=source.maximize,
            blocks=source.blocks,
            variables=[*source.variables, *self._patches.variables],
            n_private_rows=source.n_private_rows,
        )
        self.min_column_cost = source.min_column_cost
        self._sides = np.array([self._program.row_lower, self._program.row_upper])
        self._ranges = np.array([self._program.lower, self._program.upper])
        integers = integer_variables(source)
        self._ranges[:, integers] = integer_bounds(*self._ranges[:, integers])
        self._has_variables = np.zeros(len(source.row_lower), dtype=bool)
        for variable in source.variables:
            self._has_variables[variable.entries()[0]] = True
        self.add_columns(columns)

    def enter(self, node: Node, width: float | None = math.inf, is_trial: bool = False) -> bool:
        """Become this node's master, with a box of this width around its duals, or no patches.

        Pricing starts at the centre of a box, but a trial is not priced. Returns False, and changes
        nothing, if the node leaves an ordinary variable no value.
        """
        ranges = self._ranges.copy()
        for variable, lower, upper in node.ranges:
            ranges[:, variable] = max(ranges[0, variable], lower), min(ranges[1, variable], upper)
        if (ranges[0] > ranges[1]).any():
            return False
        self._table.catch_up(self.held)
        self._forget_idle()
        table, program = self._table, self._program
        self._decisions = Decisions(node.decisions) if node.fixed else node.decisions
        known = table.variables_at(node.decisions.boxes.variables), table.blocks
        allowed, entries = node.decisions.judge(self.held, self.n_rows, known)
        self._change_rows(node.decisions.rows, entries)

        ends = np.reshape([(row.lower, row.upper) for row in self._rows], (-1, 2)).T
        sides = np.hstack([self._sides, ends]) - self._activity(node.fixed)
        program.set_sides(*sides)
        self.blocks = [
            Block(max(most, 0), max(least, 0)) for least, most in sides.T[self._convexity]
        ]
        if node.fixed:
            limits = self._limits(sides)
            if not self._obey_limits:  # then columns that merely cover too much are still of use
                limits = np.where(sides[1, : self.n_rows] < np.inf, limits, np.inf)
            self._decisions.limits = limits  # the oracles' bounds must hold for the same columns
            allowed[table.beyond(limits)] = False

        patches = np.arange(len(self.source.variables), len(self.variables))
        if width is None:
            ranges[1, patches] = 0.0
        else:
            program.set_costs(patches, self._patches.costs(node.duals, width))
        upper = np.r_[ranges[1], np.where(allowed, np.inf, 0.0)]
        program.set_bounds(np.r_[ranges[0], np.zeros(len(allowed))], upper)
        self._active = allowed.nonzero()[0]
        self.columns = [self.held[place] for place in self._active.tolist()]
        if (duals := node.duals) is not None and width != math.inf and not is_trial:
            self._guess = np.r_[duals.rows, duals.private_rows, duals.blocks, duals.decision_rows]
        return True

    def lately_used(self, count: int) -> list[Column]:
        """So many of the columns held, those that were last in a solution."""
        return [
            self.held[place] for place in np.sort((-self._last_used).argsort(kind="stable")[:count])
        ]

    def is_patched(self, variables: Floats) -> bool:
        """Whether a solution with these values of all ordinary variables violates a row."""
        allowed = 0.0 if self.is_strict else Tolerances.feasibility
        return bool(variables[len(self.source.variables) :].max(initial=0.0) > allowed)

    def add_columns(self, columns: Sequence[Column]) -> None:
        if not columns:
            return
        check_costs(self, columns)
        entries = [self._entries(column) for column in columns]
        if self._rows:
            first = self._sides.shape[1]
            for place, tail in enumerate(self._decisions.judge(columns, self.n_rows)[1].T):
                if len(used := tail.nonzero()[0]):
                    rows, values = entries[place]
                    entries[place] = np.append(rows, first + used), np.append(values, tail[used])
        costs, zeros = np.array([column.cost for column in columns]), np.zeros(len(columns))
        self._program.add_variables(
            self._sign * costs, zeros, zeros + np.inf, Nonzeros.of_columns(entries, 0)
        )
        self._active = np.append(self._active, len(self.held) + np.arange(len(columns)))
        self._last_used = np.append(self._last_used, zeros + self._clock - 0.5)
        self.held.extend(columns)
        self.columns.extend(columns)

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        solution = super().solve(replace(request, is_strict=True) if self.is_strict else request)
        if solution.variables is not None:  # not the guess
            self._clock += 1
            self._last_used[solution.weights > 0] = self._clock
            solution.weights = solution.weights[self._active]
        return solution

    def duals_with(self, surcharges: Floats, request: SolveRequest) -> Duals | None:
        of_held = np.zeros(len(self.held))
        of_held[self._active] = surcharges
        return super().duals_with(of_held, request)

    def _duals(
        self,
        row_duals: Floats,
        values: Floats | None,
        is_ray: bool,
        tolerance: float = Tolerances.optimality,
    ) -> Duals:
        duals = super()._duals(row_duals, values, is_ray, tolerance)
        duals.decisions, duals.decision_rows = self._decisions, row_duals[self._sides.shape[1] :]
        return duals

    def _change_rows(self, rows: list[Row], entries: Floats) -> None:
        """Keep the rows that this node shares with the last, and replace the others."""
        if not (rows or self._rows):
            return
        is_same = map(operator.eq, map(_kind, self._rows), map(_kind, rows), strict=False)
        shared = sum(takewhile(bool, is_same))
        if shared < len(self._rows):
            self._program.remove_rows(self._sides.shape[1] + np.arange(shared, len(self._rows)))
        if added := rows[shared:]:
            lower, upper = np.array([(row.lower, row.upper) for row in added], dtype=float).T
            matrix = np.hstack([np.zeros((len(added), len(self.variables))), entries[shared:]])
            self._program.add_rows(lower, upper, matrix)
        self._rows = rows

    def _activity(self, fixed: Sequence[tuple[Column, float]]) -> Floats:
        """What the fixed columns put into each row of the program."""
        activity = np.zeros(len(self._program.row_lower))
        if fixed:
            columns, counts = zip(*fixed, strict=True)
            starts, rows, values = stack([self._entries(column) for column in columns])
            np.add.at(activity, rows, values * np.repeat(counts, np.diff(starts)))
            entries = self._decisions.judge(columns, self.n_rows)[1] if self._rows else None
            activity[self._sides.shape[1] :] = 0.0 if entries is None else entries @ counts
        return activity

    def _limits(self, sides: Floats) -> Floats:
        """The largest coefficients that fit in what is left of each row, or that cover it."""
        (lower, upper), largest = sides[:, : self.n_rows], self._table.largest
        # Where no column covers more than is asked, the oracle can be expected to cover less.
        covering = np.where(
            largest <= self._sides[0, : self.n_rows], np.ceil(lower - WHOLE), np.inf
        )
        limits = np.where(upper < np.inf, np.floor(upper + WHOLE), covering)
        is_plain = (largest < np.inf) & ~self._has_variables[: self.n_rows]
        return np.where(is_plain, np.maximum(limits, 0.0), np.inf)

    def _forget_idle(self) -> None:
        most = max(_COLUMNS_PER_ROW * self._sides.shape[1], _FEWEST_COLUMNS)
        if len(self.held) <= 1.5 * most:
            return
        order = self._last_used.argsort(kind="stable")
        idle = order[~self._program.is_basic()[len(self.variables) + order]]
        dropped = np.sort(idle[: len(self.held) - most])
        self._program.remove_variables(dropped + len(self.variables))
        kept = np.delete(np.arange(len(self.held)), dropped)
        self.held, self._last_used = [self.held[place] for place in kept], self._last_used[kept]
        self._table.keep(np.isin(np.arange(len(self._table.blocks)), kept))


def _kind(row: Row) -> tuple[object, bool, bool]:
    """Rows of one kind differ only in the values of their finite sides."""
    return row.coefficient, math.isinf(row.lower), math.isinf(row.upper)
