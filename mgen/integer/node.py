"""The nodes of the tree, and how the user's master moves from one to the next."""

import math
from typing import NamedTuple

import numpy as np

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.branching import Decision, Decisions
from mgen.contracts.column import Aggregate, Column, originals
from mgen.contracts.duals import Duals
from mgen.contracts.table import coefficients_of
from mgen.integer.integrality import WHOLE, integer_variables
from mgen.lp.polyhedron import integer_bounds
from mgen.masters.linear import LinearMaster, Restriction
from mgen.stabilization.box_step import BoxStep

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
        What a dive has put into the solution. The master solves for the rest.
    bound : float
        Proven for this part, in the minimising form.
    duals : Duals or None
        The parent's, around which a box step may hold the node's own.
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


class Navigator:
    """Restricts the master to one node at a time. Its model and its basis are kept between them.

    Parameters
    ----------
    known : list of Column
        Further columns that the master should hold.
    given : list of Column
        The user's own, which are never forgotten, since no oracle need know them.
    duals : Duals
        The root's.
    """

    def __init__(
        self,
        master: LinearMaster,
        known: list[Column],
        given: list[Column],
        duals: Duals,
        obey_limits: bool,
    ) -> None:
        self.master, self._obey_limits = master, obey_limits
        self.given = [column for column in originals(given) if not column.is_unverified]
        self._given = set(map(id, self.given))
        # Decisions act on original columns, and no solution may rest on an unverified one.
        held, wanted = master.columns, originals([*master.columns, *known])
        unfit = [k for k, c in enumerate(held) if c.is_unverified or isinstance(c, Aggregate)]
        if unfit:
            master.remove_columns(unfit)
        present = set(map(id, held))
        if missing := [c for c in wanted if id(c) not in present and not c.is_unverified]:
            master.add_columns(missing)

        self._box_step = BoxStep(master, duals)
        master.make_elastic(self._box_step.variables)
        self._promise, master.max_total_weight = master.max_total_weight, None  # the root's only
        self._bounds = np.reshape([(v.lower, v.upper) for v in master.variables], (-1, 2)).T
        integers = integer_variables(master)
        self._bounds[:, integers] = integer_bounds(*self._bounds[:, integers])
        self._has_variables = np.zeros(len(master.row_lower), dtype=bool)
        self._has_variables[coefficients_of(master.variables, len(master.row_lower)).rows] = True
        self._last_used, self._clock = np.zeros(0), 0
        self._shared: tuple[Decision, ...] = ()
        self._shared_verdict = np.zeros(0, dtype=bool)

    def leave(self) -> None:
        """Give the master back as it was, but for its columns."""
        self.master.restrict(Restriction())
        self.master.max_total_weight = self._promise

    def enter(self, node: Node, width: float | None = math.inf, is_trial: bool = False) -> bool:
        """Go to this node, with a box step of this width, or with None with rows that must hold.

        Pricing starts at the centre of a box, but a trial is not priced. Returns False, and changes
        nothing, if the node leaves an ordinary variable no value.
        """
        bounds = self._bounds.copy()
        for variable, lower, upper in node.ranges:
            bounds[:, variable] = max(bounds[0, variable], lower), min(bounds[1, variable], upper)
        if (bounds[0] > bounds[1]).any():
            return False
        self._forget_idle()
        decisions, table = node.decisions, self.master.table
        is_allowed = self._allowed_in_trial(decisions) if is_trial else decisions.allow(table)
        if node.fixed:
            decisions = Decisions(decisions)
            decisions.limits = limits = self._limits(node)
            # The oracles' bounds must hold for the same columns as the master's solution.
            matrix = table.coefficients
            is_allowed[matrix.columns[matrix.values > limits[matrix.rows]]] = False
        prices = None if width is None else self._box_step.prices(node.duals, width)
        guess = None if is_trial or width == math.inf else node.duals
        self.master.restrict(Restriction(decisions, is_allowed, bounds, node.fixed, prices, guess))
        return True

    def note_use(self, weights: Floats) -> None:
        """Hear a solution of the master."""
        self._times_of_use()[weights > 0] = self._clock + 1
        self._clock += 1

    def lately_used(self, count: int) -> list[Column]:
        """So many of the master's columns, those that were last in a solution."""
        latest = (-self._times_of_use()).argsort(kind="stable")[:count]
        return [self.master.columns[place] for place in np.sort(latest).tolist()]

    def _allowed_in_trial(self, decisions: Decisions) -> Flags:
        """Trials differ only in their last decision, so the others' verdict is kept."""
        table, shared = self.master.table, decisions[:-1]
        is_same = list(map(id, shared)) == list(map(id, self._shared))
        if not is_same or len(self._shared_verdict) != len(table):
            self._shared, self._shared_verdict = shared, Decisions(shared).allow(table)
        return self._shared_verdict & Decisions(decisions[-1:]).allow(table)

    def _times_of_use(self) -> Floats:
        if n_new := len(self.master.columns) - len(self._last_used):
            self._last_used = np.append(self._last_used, np.full(n_new, self._clock - 0.5))
        return self._last_used

    def _limits(self, node: Node) -> Floats:
        """The largest coefficients that fit in what a dive has left of each row, or cover it."""
        master, matrix = self.master, self.master.table.coefficients
        n_rows, (columns, counts) = master.table.n_rows, zip(*node.fixed, strict=True)
        used = coefficients_of(columns, n_rows) @ np.array(counts)
        lower, upper = master.row_lower[:n_rows], master.row_upper[:n_rows]
        largest, is_odd = np.zeros(n_rows), (matrix.values < 0) | (matrix.values % 1 != 0)
        np.maximum.at(largest, matrix.rows, np.where(is_odd, np.inf, matrix.values))
        # Where no column covers more than is asked, the oracle can be expected to cover less.
        can_cover_less = self._obey_limits & (largest <= lower)
        covering = np.where(can_cover_less, np.ceil(lower - used - WHOLE), np.inf)
        limits = np.where(upper < np.inf, np.floor(upper - used + WHOLE), covering)
        is_plain = (largest < np.inf) & ~self._has_variables[:n_rows]
        return np.where(is_plain, np.maximum(limits, 0.0), np.inf)

    def _forget_idle(self) -> None:
        master = self.master
        n_rows = len(master.row_lower) + len(master.blocks)
        most = max(_COLUMNS_PER_ROW * n_rows, _FEWEST_COLUMNS) + len(self._given)
        if len(master.columns) <= 1.5 * most:
            return
        order = self._times_of_use().argsort(kind="stable")
        is_needed = master.is_basic() | [id(column) in self._given for column in master.columns]
        dropped = np.sort(order[~is_needed[order]][: len(master.columns) - most])
        master.remove_columns(dropped.tolist())
        self._shared_verdict = self._shared_verdict[:0]
        self._last_used = np.delete(self._last_used, dropped)
