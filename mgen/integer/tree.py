"""The tree of branch-and-price. Without a rule it is the root and its heuristics."""

import heapq
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from mgen.contracts.result import Status
from mgen.contracts.row import Candidate
from mgen.integer.branching import Brancher, CannotBranchError
from mgen.integer.dive import dive
from mgen.integer.integrality import Solution, cost_of, is_nearly_whole
from mgen.integer.node import Node
from mgen.integer.restricted import solve_restricted
from mgen.integer.rules import BranchingRule
from mgen.integer.search import Relaxation, Search

_ROOT_SHARE = 0.6  # of the time limit. The rest is kept for finding a solution
_DIVE_SHARE = 0.25  # of all iterations, after the root's dive
_LAST_DIVES = 4
_FIRST_MIP = 8  # the node after which the restricted master is first solved as a MIP
_MIP_SHARE = 0.2  # of the time so far, for each
_ROOT_MIP_SHARE = 0.5
_FEW_COLUMNS = 300  # in that MIP. With more it costs more than the nodes that it saves
_N_RECENT = 4  # LP solutions that a heuristic is shown

Heuristic = Callable[[list[Candidate], float], Candidate | None]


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
        self.search, self.rule, self.heuristic = search, rule, heuristic
        self._recent: deque[Solution] = deque(maxlen=_N_RECENT)
        self.n_nodes = 0
        self.obstacle: str | None = None
        self.is_unbounded = self.is_branching = self.is_exhausted = False
        self._open: list[tuple[float, int, int, Node]] = []
        self._order = itertools.count(0, -1)
        self._current = -math.inf  # the bound of the node in hand
        self._closed = math.inf  # the least bound of those that are done with
        self._brancher = rule and Brancher(search, rule)
        self._next_mip = _FIRST_MIP
        self._dive_iterations = 0
        self._avoided: set[Hashable] = set()

    @property
    def bound(self) -> float:
        """Proven for the whole problem, in the minimising form."""
        least = min(self._current, self._closed, self._open[0][0] if self._open else math.inf)
        return min(self.search.rounded(least), self.search.upper)

    def steps(self) -> Iterator[None]:
        """Pause after the root's LP, each of its heuristics, and each node."""
        search, node = self.search, Node()
        total = search.seconds_left
        relaxed = search.relax_root(_ROOT_SHARE * total)
        self.n_nodes, self._current = 1, relaxed.bound
        yield
        if relaxed.status == Status.UNBOUNDED:
            self.is_unbounded = True
            if search.incumbent is None:
                solve_restricted(search, search.seconds_left, any_will_do=True)
            return
        if relaxed.solution is None and relaxed.status == Status.TIME_LIMIT:
            relaxed = search.relax(node._replace(bound=relaxed.bound), hurry=0.0)
        yield from self._try_heuristics(relaxed)
        if search.seconds_left < (1 - _ROOT_SHARE) * total and not self._is_done(relaxed):
            relaxed = search.relax(node._replace(bound=relaxed.bound, duals=relaxed.duals))

        root, detours = relaxed, 0
        while True:
            self._current = relaxed.bound
            if not search.seconds_left and not search.is_cut_off(relaxed.bound):
                return
            children = self._children(node, relaxed)
            plunges = bool(children) and self._is_promising(children[0])
            for rank, child in enumerate(children):
                if rank or not plunges:
                    entry = search.rounded(child.bound), detours + max(rank, child.is_drifting)
                    heapq.heappush(self._open, (*entry, next(self._order), child))
            if plunges:
                node = children[0]
            else:
                self._closed = min(self._closed, math.inf if children else relaxed.bound)
                self._current = math.inf
                if not self._open or search.is_cut_off(self._open[0][0]):
                    if self.obstacle and not search.is_cut_off(self.bound):
                        self.is_branching = False
                        yield from self._try_harder(root)
                    self.is_exhausted = True
                    return
                self._current, detours, _, node = heapq.heappop(self._open)
            self.is_branching = True
            yield
            relaxed = search.relax(node)
            self.n_nodes += 1
            self._recent.extendleft([relaxed.solution] if relaxed.solution else [])
            if self.n_nodes >= self._next_mip:
                self._next_mip *= 2
                self._try_mip(_MIP_SHARE)
            if self._dive_iterations < _DIVE_SHARE * search.n_iterations:
                self._dive(node, relaxed)

    def _is_promising(self, child: Node) -> bool:
        """Whether its bound lies in the better half of the gap."""
        least = self._open[0][0] if self._open else math.inf
        bound = self.search.rounded(child.bound)
        return not (
            child.is_drifting or (bound > least and bound - least > self.search.upper - bound)
        )

    def _try_mip(self, share: float) -> None:
        """Give the user's heuristic, or else the restricted MIP, this share of the time so far."""
        search = self.search
        seconds = min(
            max(share * (time.perf_counter() - search.started), 0.05), search.seconds_left
        )
        if self.heuristic is None or not self._recent:
            solve_restricted(search, seconds, max_columns=_FEW_COLUMNS)
            return
        known = [*self._recent, *([search.incumbent] if search.incumbent else [])]
        found = self.heuristic([Candidate(cost_of(s, search.master), *s) for s in known], seconds)
        if found is not None:
            search.offer_foreign(found.expand(), found.variables)

    def _is_done(self, relaxed: Relaxation) -> bool:
        return self.search.is_cut_off(relaxed.estimate) or not self.search.seconds_left

    def _try_heuristics(self, root: Relaxation) -> Iterator[None]:
        search = self.search
        if root.solution is None or root.is_whole:
            return
        if root.status == Status.TIME_LIMIT:
            solve_restricted(search, search.seconds_left / 2)  # a dive may not get to its end
        elif (self.heuristic or search.is_pricing_slow) and not self._is_done(root):
            self._recent.append(root.solution)
            self._try_mip(_ROOT_MIP_SHARE)
            yield
        if not self._is_done(root):
            self._dive(Node(), root)
            yield

    def _try_harder(self, root: Relaxation) -> Iterator[None]:
        """Where the tree cannot close the gap, heuristics are all that is left."""
        if root.solution is None or root.is_whole:
            return
        for _ in range(_LAST_DIVES):
            if not self._is_done(root):
                self._dive(Node(), root)
                yield
        if not self._is_done(root):
            solve_restricted(self.search, self.search.seconds_left)
            yield

    def _dive(self, node: Node, relaxed: Relaxation) -> None:
        before = self.search.n_iterations
        dive(self.search, node, relaxed, self._avoided)
        self._dive_iterations += self.search.n_iterations - before

    def _children(self, node: Node, relaxed: Relaxation) -> list[Node]:
        """None where the node is settled, or cannot be split."""
        search, solution = self.search, relaxed.solution
        if search.is_cut_off(relaxed.bound):
            return []
        is_solved = relaxed.status in (Status.OPTIMAL, Status.INTERRUPTED)  # as far as it matters
        if relaxed.is_whole and is_solved and search.is_gap_rounding(relaxed.bound):
            return []
        node = node._replace(bound=relaxed.bound, duals=relaxed.duals)
        looks_closed = relaxed.is_whole or search.is_cut_off(relaxed.estimate)
        if solution is None or (looks_closed and not is_solved):
            if search.has_proven_bounds and search.become_strict():
                return [node]
            return self._give_up("the oracles' answers do not prove a node's bound")
        # Rounding broke a row or raised the cost, so the LP's last digits matter.
        if is_nearly_whole(solution, search.master) and search.become_strict():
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
