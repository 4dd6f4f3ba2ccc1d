"""What dives and the tree share: the incumbent, the cutoff, and the solve of one node."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import PricingOracle
from mgen.contracts.result import Result, Status
from mgen.contracts.tolerances import Tolerances
from mgen.integer.integrality import Solution, made_whole
from mgen.integer.node import Navigator, Node
from mgen.integer.pool import RowPool
from mgen.integer.relaxation import INFEASIBLE, NodeRun, Relaxation
from mgen.loop.options import Options
from mgen.loop.separation import Separator
from mgen.masters.arguments import check_columns
from mgen.masters.linear import LinearMaster

_SLOW_ITERATIONS = 20  # a root with blocks that takes more goes on with box steps
_BOX_WIDTHS = (1.0, 2.0, 4.0, 8.0)
_FEW_BOXES = 3  # after a node that needed more, all boxes are wider
_WIDENING, _NARROWING = 2.0, 0.9
_ROUGH = 0.2  # a box moves on once this share of its gain is left to prove


@dataclass
class Tally:
    """What was done since the last entry of the history."""

    added: int = 0
    added_rows: int = 0
    master_seconds: float = 0.0
    pricing_seconds: float = 0.0


class Search:
    """The state of an integer solve. Every value belongs to the minimising form.

    Attributes
    ----------
    upper : float
        The value of `incumbent`, the best integer solution.
    n_iterations : int
        Of all LPs. Budgets are counted in these, so that they do not depend on the clock.
    uses_box_steps, is_strict : bool
        The root converged slowly; every LP is refined and priced to its last digits.
    """

    def __init__(
        self,
        master: LinearMaster,
        oracles: Sequence[PricingOracle[Any, Any]],
        options: Options,
        step: float | None,
        cuts: Separator | None,
        deadline: float,
    ) -> None:
        self.master, self.oracles, self.options, self.step = master, oracles, options, step
        self.sign, self.deadline = -1.0 if master.maximize else 1.0, deadline
        self.pool = RowPool(master, options.separate, cuts)
        self.incumbent: Solution | None = None
        self.upper, self._noise = math.inf, 0.0
        self.tally, self.n_iterations = Tally(), 0
        self.root: Result[Column, Duals] | None = None
        self.uses_box_steps = self.is_strict = False
        self.box_scale = 1.0
        self._given = list(master.columns)
        self._node_options = Options(
            gap=min(options.gap, Tolerances.optimality),
            tolerance=options.tolerance,
            patience=options.patience,
            executor=options.executor,
            separate=options.separate and self.pool.separate,
        )

    @property
    def seconds_left(self) -> float:
        """Never negative."""
        return max(self.deadline - time.perf_counter(), 0.0)

    @cached_property
    def navigator(self) -> Navigator:
        """Made on first use, after the root's LP."""
        assert self.root is not None
        known = [*self.root.columns, *(self.incumbent.columns if self.incumbent else ())]
        duals = self.root.duals
        if duals is None or not duals.cost_weight:
            duals = Duals(np.zeros(self.master.table.n_rows))
        obey_limits = all(oracle.obeys_limits for oracle in self.oracles)
        return Navigator(self.master, known, self._given, duals, obey_limits)

    def close(self) -> None:
        """Give the master back without decisions and cuts."""
        if "navigator" in vars(self):
            self.navigator.leave()
        self.pool.close()

    def become_strict(self) -> bool:
        """From now on, refine every LP and price to its accuracy. False if that is so already."""
        was_strict, self.is_strict = self.is_strict, True
        tolerance = min(self.options.tolerance, Tolerances.accuracy)
        self._node_options = replace(self._node_options, tolerance=tolerance, gap=0.0)
        return not was_strict

    def rounded(self, bound: float) -> float:
        """The least objective that an integer solution can have at or above this bound."""
        if self.step is None or math.isinf(bound):
            return bound
        offset = self.sign * self.master.offset
        steps = (bound - offset) / self.step
        slack = min(Tolerances.claim + 10 * Tolerances.accuracy * abs(steps), 0.5)
        return offset + self.step * math.ceil(steps - slack)

    def is_cut_off(self, bound: float) -> bool:
        """Whether a part with this bound can hold nothing better than the incumbent, to the gap."""
        if math.isinf(self.upper) or math.isinf(bound):
            return bound == math.inf
        return self.options.is_within_gap(self.upper, self.rounded(bound), self._noise)

    def is_gap_rounding(self, bound: float) -> bool:
        """Whether only rounding, in terms that cancel, keeps this bound below the incumbent."""
        master, best = self.master, self.incumbent
        if best is None:
            return False
        costs = np.abs([c.cost for c in (*best.columns, *master.variables, *master.columns)])
        is_real = costs > Tolerances.rounding * costs.max(initial=0.0)
        least = costs[is_real].min() if is_real.any() else 1.0
        allowed = 10 * Tolerances.optimality * max(best.cost_terms(master), least)
        return bool(self.upper - self.rounded(bound) <= min(allowed, (self.step or math.inf) / 2))

    def offer(self, solution: Solution) -> bool:
        """Keep the solution if it is the best so far. Says whether it is integer and feasible."""
        whole = made_whole(solution, self.master, self.pool.required)
        if whole is None or not self.pool.admits(whole):
            return False
        value = self.sign * whole.cost(self.master)
        if self.step and abs(self.rounded(value) - value) > Tolerances.claim * (
            self.step + abs(value)
        ):
            raise ValueError(
                f"objective_step={self.step:g} is false: a solution has the value "
                f"{self.sign * value:.9g}"
            )
        if value < self.upper:
            self.incumbent, self.upper = whole, value
            noise = 0.1 * Tolerances.optimality * whole.cost_terms(self.master)
            self._noise = min(
                noise + 0.1 * Tolerances.rounding * abs(value), (self.step or math.inf) / 2
            )
        return True

    def offer_foreign(self, pairs: Sequence[tuple[Column, float]], variables: Any = None) -> bool:
        """As `offer`, for (column, weight) pairs and ordinary variables from the user's code."""
        master = self.master
        values = np.zeros(len(master.variables)) + (0.0 if variables is None else variables)
        solution = Solution.of([pair for pair in pairs if pair[1] != 0], values)
        check_columns(master, solution.columns, "column", master.table.n_rows)
        fits = all(v.lower <= x <= v.upper for v, x in zip(master.variables, values, strict=True))
        return fits and bool((solution.weights > 0).all()) and self.offer(solution)

    def relax_root(self, seconds: float) -> Relaxation:
        """Solve the root's LP under the user's options, and go on with box steps if it is slow."""
        exact = {"gap": self._node_options.gap, "absolute_gap": 0.0, "time_limit": _limit(seconds)}
        options = replace(self.options, callback=None, progress=False, **exact)  # type: ignore[arg-type]
        run = NodeRun(self.master, self.oracles, options, Node(), None)
        try:
            relaxed = self._follow(run, self._is_root_done)
        finally:
            self.root = run.result
        if options.checkpoint is not None:
            run.interrupt()  # which saves it
        if self.uses_box_steps and relaxed.status == Status.INTERRUPTED:
            node = Node(bound=relaxed.bound, duals=relaxed.duals)
            return self.relax(node, hurry=seconds - self.root.seconds)
        if relaxed.solution is None and any(column.is_unverified for column in self.root.columns):
            return self.relax(Node(bound=relaxed.bound))  # which drops them
        return relaxed

    def relax(self, node: Node, hurry: float = math.inf) -> Relaxation:
        """Solve a node's LP, as far as that matters. After `hurry` seconds any solution will do."""
        hurry_at = time.perf_counter() + hurry
        is_boxed = self.uses_box_steps and node.duals is not None
        boxes = [self.box_scale * width for width in _BOX_WIDTHS * is_boxed]
        widths: list[float | None] = [*boxes, math.inf]
        if not node.fixed:
            widths.append(None)  # a dive gives up on violated rows, but a node needs the proof

        def is_done(run: NodeRun) -> bool:
            is_late = time.perf_counter() > hurry_at
            is_enough = is_late or self._is_rounded_alike(run)
            is_explored = run.objective - run.bound < _ROUGH * (run.objective - node.bound)
            may_move = width in boxes and (is_late or is_explored)
            if is_enough == may_move:
                return is_enough
            return is_enough if run.solution() else may_move

        for width in widths:
            if not self.enter(node, width):
                return INFEASIBLE
            options = self._node_options
            if self.deadline < math.inf:
                options = replace(options, time_limit=self.seconds_left)
            run = NodeRun(self.master, self.oracles, options, node, self.navigator, self.is_strict)
            relaxed = self._follow(run, is_done)
            if relaxed.solution or self.is_cut_off(relaxed.estimate) or not self.seconds_left:
                break
            node = node._replace(bound=relaxed.bound, duals=relaxed.duals)
        if is_boxed and node.decisions + node.fixed:  # the root has further to go than any node
            factor = _WIDENING if width not in boxes[:_FEW_BOXES] else _NARROWING
            self.box_scale = max(factor * self.box_scale, 1.0)
        return relaxed

    def add_cuts(self, solution: Solution) -> bool:
        """Have the next LP hold the cuts that this solution violates. False if there is none."""
        if not self.pool.has_cuts:
            return False
        started = time.perf_counter()
        self.tally.added_rows += (count := self.pool.add_cuts(solution, self.incumbent))
        self.tally.pricing_seconds += time.perf_counter() - started
        return count > 0

    def enter(self, node: Node, width: float | None, is_trial: bool = False) -> bool:
        """As `Navigator.enter`, with the rows that wait."""
        started = time.perf_counter()
        self.pool.flush()
        has_entered = self.navigator.enter(node, width, is_trial)
        self.tally.master_seconds += time.perf_counter() - started
        return has_entered

    def _is_rounded_alike(self, run: NodeRun) -> bool:
        """Whether more columns cannot change the rounded bound. Cuts need the LP's optimum."""
        if self.step is None or (self.pool.has_cuts and not run.node.fixed):
            return False
        return self.rounded(run.bound) >= self.rounded(run.objective)

    def _is_root_done(self, run: NodeRun) -> bool:
        is_alike = self._is_rounded_alike(run)
        may_be_better = run.objective < self.upper and run.may_be_whole
        if (is_alike or may_be_better) and (solution := run.solution()):
            self.offer(solution)
            if is_alike:
                return True
        is_plain = self.options.max_iterations is None and self.options.checkpoint is None
        is_slow = bool(self.master.blocks) and len(run.history) >= _SLOW_ITERATIONS
        self.uses_box_steps = is_plain and is_slow
        return self.uses_box_steps

    def _follow(self, run: NodeRun, is_done: Callable[[NodeRun], bool]) -> Relaxation:
        """Iterate until the node is cut off, or `is_done`."""
        tally, run.upper = self.tally, self.upper
        for record in run:
            self.n_iterations += 1
            tally.added += record.added
            tally.added_rows += record.added_rows
            tally.master_seconds += record.master_seconds
            tally.pricing_seconds += record.pricing_seconds
            if self.is_cut_off(run.bound):
                return Relaxation(run.bound, run.bound, Status.OPTIMAL)
            if math.isfinite(run.objective) and is_done(run):
                break
            run.upper = self.upper
        status, message = run.ending or (Status.INTERRUPTED, "")
        if status == Status.INFEASIBLE:
            return INFEASIBLE
        solution = run.solution()
        is_whole = solution is not None and self.offer(solution.joined(run.node.fixed))
        relaxed = Relaxation(run.bound, run.bound, status, solution, is_whole, run.duals, message)
        if relaxed.has_converged and run.objective < math.inf:
            return relaxed._replace(estimate=max(run.bound, run.objective))
        return relaxed


def _limit(seconds: float) -> float | None:
    return None if seconds == math.inf else seconds
