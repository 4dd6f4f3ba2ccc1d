"""When the tree looks for integer solutions: by dives, by the restricted MIP, or the user's way."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from mgen.contracts.result import Status
from mgen.contracts.row import Candidate
from mgen.integer.dive import dive
from mgen.integer.integrality import Solution, integer_program, solution_at
from mgen.integer.node import Node
from mgen.integer.relaxation import Relaxation
from mgen.integer.search import Search
from mgen.lp.mip import best_found

_DIVE_SHARE = 0.25  # of all iterations, after the root's dive
_LAST_DIVES = 4
_FIRST_MIP = 8  # the node after which the restricted master is first solved as a MIP
_FEW_COLUMNS = 300  # in that MIP. With more it costs more than the nodes that it saves
_FEWEST_STEPS = 4  # of HiGHS's search in that MIP
_STEPS_AN_ITERATION = 0.03  # more of them, for each iteration of the loop so far
_STEPS_A_SLOW_ITERATION = 5.0  # where the oracles solve MIPs themselves
_USERS_SHARE = 0.2  # of the time so far, which the user's heuristic is told to take
_N_RECENT = 4  # LP solutions that it is shown

Heuristic = Callable[[list[Candidate], float], Candidate | None]


class Heuristics:
    """Their budgets are counted in work. Only after `hurry_at` does the clock cut a dive short."""

    def __init__(self, search: Search, heuristic: Heuristic | None, hurry_at: float) -> None:
        self._search, self._heuristic, self._hurry_at = search, heuristic, hurry_at
        self._started = time.perf_counter()
        self._is_pricing_slow = any(oracle.is_slow for oracle in search.oracles)
        self._recent: deque[Solution] = deque(maxlen=_N_RECENT)
        self._next_mip, self._dive_iterations = _FIRST_MIP, 0
        self._avoided: set[Hashable] = set()

    @property
    def is_hurried(self) -> bool:
        """Whether the time limit is near."""
        return time.perf_counter() >= self._hurry_at

    def is_done(self, relaxed: Relaxation) -> bool:
        """Whether nothing is left to find below this LP, or no time to find it."""
        return self._search.is_cut_off(relaxed.estimate) or not self._search.seconds_left

    def at_root(self, root: Relaxation) -> Iterator[None]:
        """Pause after each heuristic."""
        if root.solution is None or root.is_whole:
            return
        if root.status == Status.TIME_LIMIT:  # a dive may not get to its end
            self._solve_restricted(self._search.seconds_left / 2)
        elif (self._heuristic or self._is_pricing_slow) and not self.is_done(root):
            self._recent.append(root.solution)
            self._try_mip()
            yield
        if not self.is_done(root):
            self._dive(Node(), root)
            yield

    def at_node(self, node: Node, relaxed: Relaxation, n_nodes: int) -> None:
        """Run those that are due."""
        self._recent.extendleft([relaxed.solution] if relaxed.solution else [])
        if n_nodes >= self._next_mip:
            self._next_mip *= 2
            self._try_mip()
        if self._dive_iterations < _DIVE_SHARE * self._search.n_iterations:
            self._dive(node, relaxed)

    def as_last_resort(self, root: Relaxation) -> Iterator[None]:
        """Where the tree cannot close the gap, heuristics are all that is left."""
        if root.solution is None or root.is_whole:
            return
        for _ in range(_LAST_DIVES):
            if not self.is_done(root):
                self._dive(Node(), root)
                yield
        if not self.is_done(root):
            self._solve_restricted(self._search.seconds_left)
            yield

    def find_any(self) -> None:
        """For an unbounded LP, where one integer solution settles the matter."""
        if self._search.incumbent is None:
            self._solve_restricted(self._search.seconds_left, any_will_do=True)

    def _dive(self, node: Node, relaxed: Relaxation) -> None:
        before = self._search.n_iterations
        dive(self._search, node, relaxed, self._avoided, self._hurry_at)
        self._dive_iterations += self._search.n_iterations - before

    def _try_mip(self) -> None:
        """The user's heuristic, or else the restricted MIP."""
        search, started = self._search, time.perf_counter()
        if self._heuristic is None or not self._recent:
            rate = _STEPS_A_SLOW_ITERATION if self._is_pricing_slow else _STEPS_AN_ITERATION
            steps = _FEWEST_STEPS + rate * search.n_iterations
            self._solve_restricted(search.seconds_left, _FEW_COLUMNS, steps)
            return
        known = [*self._recent, *([search.incumbent] if search.incumbent else [])]
        seconds = min(max(_USERS_SHARE * (started - self._started), 0.05), search.seconds_left)
        found = self._heuristic([each.candidate(search.master) for each in known], seconds)
        if found is not None:
            search.offer_foreign(found.expand(), found.variables)

    def _solve_restricted(
        self,
        seconds: float,
        max_columns: int = 10**9,
        max_steps: float = math.inf,
        any_will_do: bool = False,
    ) -> None:
        """Offer the search the best integer solution that HiGHS finds among the columns at hand."""
        search, started = self._search, time.perf_counter()
        master, columns = search.master, search.navigator.lately_used(max_columns)
        region, costs = integer_program(master, columns, search.pool.required)
        better = search.upper - search.sign * master.offset - 0.99 * (search.step or 0.0)
        if any_will_do:
            costs, better = 0 * costs, math.inf
        point = best_found(region, costs, seconds, better, max_steps)
        search.tally.master_seconds += time.perf_counter() - started
        if solution := solution_at(point, columns, master):
            search.offer(solution)
