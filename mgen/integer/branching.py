"""Choose how to split a node: ask the rule, check its answer, and try its offers."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mgen.contracts.branching import Decision, Decisions
from mgen.contracts.errors import UndecidedError
from mgen.contracts.master import SolveRequest
from mgen.contracts.points import variables_of
from mgen.contracts.row import Rows
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances
from mgen.integer.decisions import Count, Together
from mgen.integer.integrality import (
    STRICTLY_WHOLE,
    WHOLE,
    Solution,
    fractionality,
    grouped,
    integer_variables,
    is_nearly_whole,
)
from mgen.integer.node import Node, Range
from mgen.integer.rules import (
    BranchingRule,
    Fractional,
    RyanFoster,
    VariableBranching,
    require_counting,
)
from mgen.integer.search import Search
from mgen.masters.linear import LinearMaster

_N_TRIALS = 8

Sides = tuple[Decision | Range, ...]


class CannotBranchError(Exception):
    """The node stays undecided, for the reason given."""


class Brancher:
    """Strong branching: offers are tried on the columns at hand, without pricing."""

    def __init__(self, search: Search, rule: BranchingRule) -> None:
        self.search, self.rule = search, rule
        self._scores: dict[str, float] = {}
        self._paired: set[int] = set()  # the rows of Ryan-Foster decisions

    def confirm_rows(self) -> None:
        """A pair was chosen by the columns of its time, and later ones may prove it wrong."""
        if self._paired and isinstance(self.rule, RyanFoster):
            require_counting(self.search.master, sorted(self._paired))

    def sides(self, node: Node, solution: Solution) -> Sides:
        """The children's decisions, the likeliest first."""
        master = self.search.master
        # Beside a big M, even a nearly whole value can be what the solution rests on.
        whole = STRICTLY_WHOLE if is_nearly_whole(solution, master) else WHOLE
        ranges = ranges_to_split(master, solution, node, whole)
        try:
            offers = [*ranges[: _N_TRIALS // 2], *self._ask_rule(node, solution, whole), *ranges]
        except CannotBranchError:
            if not (offers := ranges or ranges_to_split(master, solution, node, 0.0)):
                raise
        chosen = offers[0] if len(offers) == 1 else self._strongest(node, solution, offers)
        for side in chosen:
            if isinstance(side, Together):
                self._paired |= {side.first, side.second}
            if not isinstance(side, Range):
                _check_progress(side, solution, master, whole)
        return chosen

    def _ask_rule(self, node: Node, solution: Solution, whole: float) -> list[Sides]:
        search = self.search
        columns, weights = grouped(solution)
        # A user's rule has its own tolerance, and would find nothing to split.
        is_too_fine = whole < WHOLE and not isinstance(self.rule, VariableBranching | RyanFoster)
        if is_too_fine or fractionality(weights).max(initial=0.0) <= whole:
            raise CannotBranchError("rounding a nearly whole solution breaks a row or the bound")
        variables, blocks = (
            variables_of(columns, search.master.table.n_rows),
            np.array([c.block for c in columns]),
        )
        fractional = Fractional(
            columns, weights, variables, blocks, node.decisions, search.master, whole
        )
        answer: list[Any] = list(self.rule(fractional) or ())
        if not answer:
            raise CannotBranchError("the branching rule did not split a fractional solution")
        offers = list(map(tuple, answer if isinstance(answer[0], Sequence) else [answer]))
        for side in (side for sides in offers for side in sides):
            if not isinstance(side, Decision):
                raise TypeError(f"a branching rule must return mgen.Decision objects, not {side!r}")
        if not all(oracle.obeys_boxes for oracle in search.oracles):
            offers = [sides for sides in offers if not any(isinstance(s, Count) for s in sides)]
        if not offers:
            raise CannotBranchError("the rule needs a Count: write the oracle as a BoundedOracle")
        return offers

    def _strongest(self, node: Node, solution: Solution, offers: list[Sides]) -> Sides:
        """Half of the trials go to the first offers, and half to those that did best before."""
        search = self.search
        objective = search.sign * solution.cost(search.master)
        named = {repr(sides): sides for sides in offers}  # a user's decisions need not be hashable
        scores = self._scores
        known = sorted(filter(scores.get, named), key=lambda name: -scores[name])
        trials = list(dict.fromkeys([*known[: _N_TRIALS // 2], *named]))[:_N_TRIALS]
        least = Tolerances.claim * (max(abs(objective), search.step or 0.0) or 1.0)
        most, level = 2 * (search.upper - objective), search.rounded(objective) - objective
        for name in trials:
            gains = [self._objective(node.child(side)) - objective for side in named[name]]
            scores[name] = math.prod(max(min(gain, most) / least, 1.0) for gain in gains)
            if level > least and abs(min(gains) - level) < least:
                scores[name] = 0.0  # it only rounds the objective, and leaves the LP without aim
        best = max(trials, key=scores.__getitem__)
        for name in trials:
            if " at 0x" in name:  # an address may come back with another decision in it
                del scores[name]
        return named[best]

    def _objective(self, node: Node) -> float:
        search = self.search
        if not search.enter(
            node, search.box_scale if search.uses_box_steps else math.inf, is_trial=True
        ):
            return math.inf
        started = time.perf_counter()
        try:
            solution = search.master.solve(
                SolveRequest(deadline=search.deadline, is_strict=search.is_strict)
            )
        except TimeoutError, UndecidedError:
            return -math.inf
        finally:
            search.tally.master_seconds += time.perf_counter() - started
        search.navigator.note_use(solution.weights)
        return math.inf if solution.objective is None else search.sign * solution.objective


def ranges_to_split(
    master: LinearMaster, solution: Solution, node: Node, whole: float = WHOLE
) -> list[Sides]:
    """For each fractional ordinary variable, the most fractional first: its nearer side first."""
    integers = integer_variables(master)
    distances = fractionality(solution.variables[integers])
    branchings: list[Sides] = []
    for variable in integers[(-distances).argsort()[: (distances > whole).sum()]].tolist():
        value = solution.variables[variable]
        up = Range(variable, math.ceil(value), math.inf)
        down = Range(variable, -math.inf, math.floor(value))
        if up not in node.ranges and down not in node.ranges:  # or it is off only by rounding
            branchings.append((up, down) if value % 1 >= 0.5 else (down, up))
    return branchings


def _check_progress(
    decision: Decision, solution: Solution, master: LinearMaster, whole: float
) -> None:
    """A side that keeps the fractional solution would be split again and again."""
    n_rows = master.table.n_rows
    is_kept = Decisions([decision]).allow(ColumnTable(solution.columns, n_rows)).all()
    if is_kept and (row := decision.row) is not None:
        activity = Rows([row]).activities(solution.candidate(master), n_rows)[0][0]
        is_kept = row.lower - whole / 100 <= activity <= row.upper + whole / 100
    if is_kept:
        raise ValueError(f"the branching decision {decision!r} does not cut off the solution")
