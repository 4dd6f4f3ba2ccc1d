"""The tree of branch-cut-and-price. Without a rule it is the root, its cuts and its heuristics."""

import heapq
import itertools
import math
import time
from collections.abc import Generator, Iterator

from mgen.contracts.result import Status
from mgen.integer.branching import Brancher, CannotBranchError
from mgen.integer.heuristics import Heuristic, Heuristics
from mgen.integer.integrality import is_nearly_whole
from mgen.integer.node import Node
from mgen.integer.relaxation import Relaxation
from mgen.integer.rules import BranchingRule
from mgen.integer.search import Search

_ROOT_SHARE = 0.6  # of a time limit. The rest is kept for finding a solution
# Cuts tail off once this many rounds in a row each close less than this share of the gap.
_IDLE_ROUNDS_AT_ROOT, _IDLE_ROUNDS = 3, 1
_LEAST_GAIN = 0.02
_MOST_ROUNDS = 100


class Tree:
    """Plunges into each node's first child, and otherwise takes the open node of least bound.

    Attributes
    ----------
    n_nodes : int
    obstacle : str or None
        Why some part of the problem was left undecided.
    """

    def __init__(
        self, search: Search, rule: BranchingRule | None, heuristic: Heuristic | None
    ) -> None:
        self.search, self.n_nodes = search, 0
        self.obstacle: str | None = None
        self.is_unbounded = self.is_branching = self.is_exhausted = False
        self._root_seconds = _ROOT_SHARE * search.seconds_left
        self._heuristics = Heuristics(search, heuristic, time.perf_counter() + self._root_seconds)
        self._brancher = rule and Brancher(search, rule)
        # By rounded bound, then by the number of later children on the way, then the newest first.
        self._open: list[tuple[float, int, int, Node]] = []
        self._order = itertools.count(0, -1)
        self._detours = 0
        self._current = -math.inf  # the bound of the node in hand
        self._closed = math.inf  # the least bound of those that are done with

    @property
    def n_open(self) -> int:
        """The nodes that wait."""
        return 0 if self.is_exhausted else len(self._open)

    @property
    def bound(self) -> float:
        """Proven for the whole problem, in the minimising form."""
        least = min(self._current, self._closed, self._open[0][0] if self._open else math.inf)
        return min(self.search.rounded(least), self.search.upper)

    def steps(self) -> Iterator[None]:
        """Pause after the root's LP, each of its heuristics, each round of cuts, and each node."""
        search = self.search
        root = relaxed = yield from self._solve_root()
        node: Node | None = Node()
        while node is not None and not self.is_unbounded:
            self._current = relaxed.bound
            relaxed = yield from self._cut(node, relaxed)
            if not search.seconds_left and not search.is_cut_off(relaxed.bound):
                return
            if node := self._next_node(self._children(node, relaxed), relaxed):
                self.is_branching = True
                yield
                self.is_branching = False
                relaxed = search.relax(node)
                self.n_nodes += 1
                self._heuristics.at_node(node, relaxed, self.n_nodes)
        if self.obstacle and not search.is_cut_off(self.bound):
            yield from self._heuristics.as_last_resort(root)
        self.is_exhausted = True

    def _solve_root(self) -> Generator[None, None, Relaxation]:
        search = self.search
        relaxed = search.relax_root(self._root_seconds)
        self.n_nodes, self._current = 1, relaxed.bound
        yield
        if relaxed.status == Status.UNBOUNDED:
            self.is_unbounded = True
            self._heuristics.find_any()
            return relaxed
        was_cut_short = self._heuristics.is_hurried
        if relaxed.solution is None and relaxed.status == Status.TIME_LIMIT:
            relaxed = search.relax(Node(bound=relaxed.bound), hurry=0.0)
        yield from self._heuristics.at_root(relaxed)
        if was_cut_short and not self._heuristics.is_done(relaxed):
            return search.relax(Node(bound=relaxed.bound, duals=relaxed.duals))
        return relaxed

    def _cut(self, node: Node, relaxed: Relaxation) -> Generator[None, None, Relaxation]:
        """Add cuts and solve again, until none is violated or their gains tail off."""
        search, n_idle = self.search, 0
        patience = _IDLE_ROUNDS_AT_ROOT if self.n_nodes == 1 else _IDLE_ROUNDS
        for round_number in itertools.count():
            if relaxed.solution is None:
                break
            search.pool.age(relaxed.solution)
            is_open = not (relaxed.is_whole or search.is_cut_off(relaxed.estimate))
            has_gains = n_idle < patience and round_number < _MOST_ROUNDS
            if not (
                is_open
                and has_gains
                and relaxed.has_converged
                and search.add_cuts(relaxed.solution)
            ):
                break
            before = relaxed.estimate
            relaxed = search.relax(node._replace(bound=relaxed.bound, duals=relaxed.duals))
            gap = search.upper - before if search.incumbent else 0.05 * abs(before)
            n_idle = 0 if relaxed.estimate - before > _LEAST_GAIN * gap else n_idle + 1
            self._current = relaxed.bound
            yield
        return relaxed

    def _next_node(self, children: list[Node], relaxed: Relaxation) -> Node | None:
        """File the children, and take the first of them, or else the best open node."""
        search = self.search
        plunges = bool(children) and self._is_promising(children[0])
        for rank, child in enumerate(children):
            if rank or not plunges:
                entry = search.rounded(child.bound), self._detours + max(rank, child.is_drifting)
                heapq.heappush(self._open, (*entry, next(self._order), child))
        if plunges:
            return children[0]
        self._closed = min(self._closed, math.inf if children else relaxed.bound)
        self._current = math.inf
        if not self._open or search.is_cut_off(self._open[0][0]):
            return None
        self._current, self._detours, _, node = heapq.heappop(self._open)
        return node

    def _is_promising(self, child: Node) -> bool:
        """Whether its bound lies in the better half of the gap."""
        least = self._open[0][0] if self._open else math.inf
        bound = self.search.rounded(child.bound)
        return not (
            child.is_drifting or (bound > least and bound - least > self.search.upper - bound)
        )

    def _children(self, node: Node, relaxed: Relaxation) -> list[Node]:
        """None where the node is settled or cannot be split, and itself for another try."""
        search, solution = self.search, relaxed.solution
        is_solved = relaxed.status in (Status.OPTIMAL, Status.INTERRUPTED)
        is_settled = relaxed.is_whole and is_solved and search.is_gap_rounding(relaxed.bound)
        if is_settled or search.is_cut_off(relaxed.bound):
            return []
        node = node._replace(bound=relaxed.bound, duals=relaxed.duals)
        looks_closed = relaxed.is_whole or search.is_cut_off(relaxed.estimate)
        if solution is None or (looks_closed and not is_solved):
            has_claims = search.root is not None and search.root.bound is not None
            if has_claims and search.become_strict():
                return [node]
            if relaxed.status == Status.STALLED:
                return self._give_up(relaxed.message)
            return self._give_up("the oracles' answers do not prove a node's bound")
        # Rounding broke a row or raised the cost, so the LP's last digits matter.
        if is_nearly_whole(solution, search.master) and (
            search.pool.flush() or search.become_strict()
        ):
            return [node]
        if self._brancher is None:
            return self._give_up("pass a branching rule, or objective_step if costs are whole")
        try:
            return [node.child(side) for side in self._brancher.sides(node, solution)]
        except CannotBranchError as error:
            return self._give_up(str(error))

    def _give_up(self, reason: str) -> list[Node]:
        self.obstacle = self.obstacle or reason
        return []
