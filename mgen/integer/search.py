"""What dives and the tree share: the incumbent, the cutoff, and the solve of one node."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mgen.contracts.column import Column, expand
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import PricingOracle
from mgen.contracts.result import Result, Status
from mgen.contracts.tolerances import Tolerances
from mgen.integer.integrality import Solution, cost_of, made_whole
from mgen.integer.node import Node, NodeMaster
from mgen.loop.options import Options
from mgen.loop.run import Run
from mgen.lp.claims import ACCURATE
from mgen.masters.arguments import check_columns
from mgen.masters.linear import LinearMaster

_ENDED = (Status.OPTIMAL, Status.CONVERGED)
_SLOW_ITERATIONS = 20  # a root with blocks that takes more goes on with boxes around its duals
_BOX_WIDTHS = (1.0, 2.0, 4.0, 8.0)
_ROUGH = 0.2  # a box moves on once this share of its gain is left to prove


class Relaxation(NamedTuple):
    """What a node's LP gave, in the minimising form.

    Attributes
    ----------
    bound : float
        Proven, and infinite for an infeasible node.
    estimate : float
        As `bound`, but taking the oracles as exact.
    solution : Solution or None
        Without a dive's fixed columns.
    is_whole : bool
    duals : Duals or None
    status : Status
    """

    bound: float
    estimate: float
    solution: Solution | None
    is_whole: bool
    duals: Duals | None
    status: Status


_INFEASIBLE = Relaxation(math.inf, math.inf, None, False, None, Status.INFEASIBLE)


class Search:
    """The state of an integer solve. Every value belongs to the minimising form."""

    def __init__(
        self,
        master: LinearMaster,
        oracles: Sequence[PricingOracle[Any, Any]],
        options: Options,
        step: float | None,
    ) -> None:
        self.master, self.oracles, self.options, self.step = master, oracles, options, step
        self.sign = -1.0 if master.maximize else 1.0
        self.started = time.perf_counter()
        limit = math.inf if options.time_limit is None else options.time_limit
        self.deadline = self.started + limit
        self.incumbent: Solution | None = None
        self.upper = math.inf
        self.master_seconds = self.pricing_seconds = 0.0
        self.n_iterations = self.n_columns = self.n_added = 0
        self.root: Result[Column, Duals] | None = None
        self._node_master: NodeMaster | None = None
        self._noise = 0.0
        self.is_slow = False
        gap = min(options.gap, Tolerances.optimality)
        exact = {"gap": gap, "absolute_gap": 0.0, "callback": None, "progress": False}
        self._root_options = replace(options, **exact)  # type: ignore[arg-type]
        self._node_options = Options(
            gap=gap,
            tolerance=options.tolerance,
            patience=options.patience,
            executor=options.executor,
        )

    @property
    def seconds_left(self) -> float:
        """Never negative."""
        return max(self.deadline - time.perf_counter(), 0.0)

    @property
    def is_pricing_slow(self) -> bool:
        """Whether a round of pricing at the root took longer than a small MIP does."""
        rounds = sorted(record.pricing_seconds for record in self.root.history) if self.root else []
        return len(rounds) > 1 and rounds[-2] > 0.1  # the longest may have compiled the oracle

    @property
    def has_proven_bounds(self) -> bool:
        """Whether the oracles gave the root a bound, and so are no mere heuristics."""
        return self.root is not None and self.root.bound is not None

    @property
    def node_master(self) -> NodeMaster:
        """Made on first use, from the root's columns with every aggregate taken apart."""
        if self._node_master is None:
            assert self.root is not None
            known = [*self.master.columns, *self.root.columns]
            known += self.incumbent.columns if self.incumbent else []
            originals = {c.key(): c for held in known for c in getattr(held, "parts", [held])}
            originals = {key: c for key, c in originals.items() if not c.is_unverified}
            duals = self.root.duals
            if duals is None or not duals.cost_weight:
                duals = Duals(np.zeros(len(self.master.row_lower) - self.master.n_private_rows))
            obey = all(oracle.obeys_limits for oracle in self.oracles)
            self._node_master = NodeMaster(self.master, list(originals.values()), duals, obey)
        return self._node_master

    def become_strict(self) -> bool:
        """From now on, refine every LP and price to its accuracy. False if that is so already."""
        if self.node_master.is_strict:
            return False
        self.node_master.is_strict = True
        tolerance = min(self.options.tolerance, ACCURATE)
        self._node_options = replace(self._node_options, tolerance=tolerance, gap=0.0)
        return True

    def is_gap_rounding(self, bound: float) -> bool:
        """Whether only rounding, in terms that cancel, keeps this bound below the incumbent."""
        master, best = self.master, self.incumbent
        if best is None:
            return False
        costs = np.abs([c.cost for c in (*best.columns, *master.variables, *master.columns)])
        values = np.abs(np.r_[best.weights, best.variables])
        is_real = costs > Tolerances.rounding * costs.max(initial=0.0)
        least = costs[is_real].min() if is_real.any() else 1.0
        allowed = 10 * Tolerances.optimality * max(costs[: len(values)] @ values, least)
        return bool(self.upper - self.rounded(bound) <= min(allowed, (self.step or math.inf) / 2))

    def rounded(self, bound: float) -> float:
        """The least objective that an integer solution can have at or above this bound."""
        if self.step is None or math.isinf(bound):
            return bound
        offset = self.sign * self.master.offset
        steps = (bound - offset) / self.step
        return offset + self.step * math.ceil(steps - min(1e-6 + 1e-11 * abs(steps), 0.5))

    def is_cut_off(self, bound: float) -> bool:
        """Whether a part with this bound can hold nothing better than the incumbent, to the gap."""
        bound, upper = self.rounded(bound), self.upper
        if math.isinf(upper) or math.isinf(bound):
            return bound == math.inf
        allowed = self.options.gap * max(abs(upper), abs(bound))
        return upper - bound <= max(allowed, self.options.absolute_gap, self._noise)

    def offer(self, solution: Solution) -> bool:
        """Keep the solution if it is the best so far. Says whether it is integer and feasible."""
        whole = made_whole(solution, self.master)
        if whole is None:
            return False
        value = self.sign * cost_of(whole, self.master)
        if self.step and abs(self.rounded(value) - value) > 1e-6 * (self.step + abs(value)):
            raise ValueError(
                f"objective_step={self.step:g} is false: a solution has the value "
                f"{self.sign * value:.9g}"
            )
        if value < self.upper:
            self.incumbent, self.upper = whole, value
            costs = np.abs([column.cost for column in (*whole.columns, *self.master.variables)])
            terms = float(costs @ np.abs(np.r_[whole.weights, whole.variables]))
            self._noise = min(1e-10 * terms + 1e-15 * abs(value), (self.step or math.inf) / 2)
        return True

    def offer_foreign(self, pairs: Sequence[tuple[Column, float]], variables: Any = None) -> bool:
        """As `offer`, for (column, weight) pairs and ordinary variables from the user's code."""
        master, pairs = self.master, [pair for pair in pairs if pair[1] != 0]
        columns, weights = [pair[0] for pair in pairs], np.array([pair[1] for pair in pairs], float)
        check_columns(master, columns, "column", len(master.row_lower) - master.n_private_rows)
        values = np.zeros(len(master.variables)) + (0.0 if variables is None else variables)
        fits = all(
            v.lower <= value <= v.upper for v, value in zip(master.variables, values, strict=True)
        )
        return fits and bool((weights > 0).all()) and self.offer(Solution(columns, weights, values))

    def relax_root(self, seconds: float) -> Relaxation:
        """Solve the user's own master, and go on in the copy if that converges slowly."""
        options = replace(self._root_options, time_limit=_limit(seconds))
        run, node = Run(self.master, self.oracles, options), Node()
        try:
            relaxed = self._follow(run, node, 0.0, self._is_root_done)
        finally:
            self.root = run.result
        if options.checkpoint is not None:
            run.interrupt()  # which saves it
        if self.is_slow and relaxed.status == Status.INTERRUPTED:
            node = Node(bound=relaxed.bound, duals=relaxed.duals)
            return self.relax(node, hurry=seconds - self.root.seconds)
        if relaxed.solution is None and any(column.is_unverified for column in self.root.columns):
            return self.relax(Node(bound=relaxed.bound))  # whose master leaves those out
        return relaxed

    def relax(self, node: Node, hurry: float = math.inf) -> Relaxation:
        """Solve a node's LP, as far as that matters. After `hurry` seconds any solution will do."""
        constant = self.master.offset + sum(column.cost * count for column, count in node.fixed)
        hurry_at = time.perf_counter() + hurry
        boxes = _BOX_WIDTHS if self.is_slow and node.duals else ()
        widths: list[float | None] = [*boxes, math.inf]
        if not node.fixed:
            widths.append(None)  # a dive gives up on violated rows, but a node needs the proof

        def is_done(run: Run[Any, Any], objective: float, bound: float) -> bool:
            is_late = time.perf_counter() > hurry_at
            is_enough = is_late or self._is_rounded_alike(objective, bound)
            is_explored = objective - bound < _ROUGH * (objective - node.bound)
            may_move = width in boxes and (is_late or is_explored)
            if is_enough == may_move:
                return is_enough
            return is_enough if self._solution(run) else may_move

        for width in widths:
            if not self.node_master.enter(node, width):
                return _INFEASIBLE
            options = replace(self._node_options, time_limit=_limit(self.seconds_left))
            run = Run(self.node_master, self.oracles, options)
            relaxed = self._follow(run, node, self.sign * constant, is_done)
            if relaxed.solution or self.is_cut_off(relaxed.estimate) or not self.seconds_left:
                break
            node = node._replace(bound=relaxed.bound, duals=relaxed.duals)
        return relaxed

    def _is_rounded_alike(self, objective: float, bound: float) -> bool:
        return self.step is not None and self.rounded(bound) >= self.rounded(objective)

    def _is_root_done(self, run: Run[Any, Any], objective: float, bound: float) -> bool:
        if objective < self.upper and (solution := self._solution(run)):
            self.offer(solution)
        if self._is_rounded_alike(objective, bound) and self._solution(run):
            return True
        options = self.options
        is_plain = options.max_iterations is None and options.checkpoint is None
        self.is_slow = (
            is_plain and bool(self.master.blocks) and len(run.history) >= _SLOW_ITERATIONS
        )
        return self.is_slow

    def _follow(
        self,
        run: Run[Any, Any],
        node: Node,
        constant: float,
        is_done: Callable[[Run[Any, Any], float, float], bool],
    ) -> Relaxation:
        """Iterate until the node is cut off, or `is_done` with the LP's objective and bound."""
        bound = node.bound
        for record in run:
            self.n_iterations += 1
            self.n_columns, self.n_added = record.columns, self.n_added + record.added
            self.master_seconds += record.master_seconds
            self.pricing_seconds += record.pricing_seconds
            if record.bound is not None:
                bound = max(bound, self.sign * record.bound + constant)
            if self.is_cut_off(bound):
                return Relaxation(bound, bound, None, False, None, Status.OPTIMAL)
            objective = math.inf if record.objective is None else self.sign * record.objective
            if math.isfinite(objective) and is_done(run, objective + constant, bound):
                break
        result = run.result
        if result.status == Status.INFEASIBLE:
            return _INFEASIBLE
        estimate = bound
        if result.status in _ENDED and result.objective is not None:
            estimate = max(bound, self.sign * result.objective + constant)
        solution = self._solution(run)
        is_whole = solution is not None and self.offer(_with_fixed(solution, node))
        duals = result.duals if result.duals is not None and result.duals.cost_weight else None
        return Relaxation(bound, estimate, solution, is_whole, duals, result.status)

    def _solution(self, run: Run[Any, Any]) -> Solution | None:
        """The run's best, unless it violates a row or uses an unverified column."""
        result = run.result
        if result.objective is None or result.variables is None:
            return None
        if run.master is not self.master and self.node_master.is_patched(result.variables):
            return None
        used = result.weights.nonzero()[0]
        pairs = expand([result.columns[place] for place in used.tolist()], result.weights[used])
        if any(column.is_unverified for column, _ in pairs):
            return None
        weights = np.array([weight for _, weight in pairs])
        variables = result.variables[: len(self.master.variables)]
        return Solution([column for column, _ in pairs], weights, variables)


def _with_fixed(solution: Solution, node: Node) -> Solution:
    if not node.fixed:
        return solution
    columns, counts = zip(*node.fixed, strict=True)
    pairs = expand([*columns, *solution.columns], np.r_[counts, solution.weights])
    weights = np.array([weight for _, weight in pairs])
    return Solution([column for column, _ in pairs], weights, solution.variables)


def _limit(seconds: float) -> float | None:
    return None if seconds == math.inf else seconds
