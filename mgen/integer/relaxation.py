"""One node's LP: a run of the loop, and what it gives."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from mgen.contracts.column import Column, expand
from mgen.contracts.duals import Duals
from mgen.contracts.master import MasterSolution
from mgen.contracts.oracle import PricingOracle
from mgen.contracts.result import Status
from mgen.contracts.row import Candidate
from mgen.integer.integrality import Solution, integer_variables
from mgen.integer.node import Navigator, Node
from mgen.loop.options import Options
from mgen.loop.run import Run
from mgen.loop.separation import along
from mgen.masters.linear import LinearMaster


class Relaxation(NamedTuple):
    """What a node's LP gave, in the minimising form.

    Attributes
    ----------
    bound : float
        Proven, and infinite for an infeasible node.
    estimate : float
        As `bound`, but taking the oracles as exact.
    status : Status
        "interrupted" if the LP was solved only as far as it matters.
    solution : Solution or None
        Without a dive's fixed columns.
    is_whole : bool
    duals : Duals or None
    message : str
    """

    bound: float
    estimate: float
    status: Status
    solution: Solution | None = None
    is_whole: bool = False
    duals: Duals | None = None
    message: str = ""

    @property
    def has_converged(self) -> bool:
        """Whether no oracle finds an improving column."""
        return self.status in (Status.OPTIMAL, Status.CONVERGED)


INFEASIBLE = Relaxation(math.inf, math.inf, Status.INFEASIBLE)


class NodeRun(Run[Column, Duals]):
    """The loop on a master that stands at `node`. The root has no navigator.

    Attributes
    ----------
    fixed_cost : float
        That of a dive's fixed columns in the minimising form, which the master leaves out.
    upper : float
        The best integer solution's value, for the oracles.
    """

    def __init__(
        self,
        master: LinearMaster,
        oracles: Sequence[PricingOracle[Any, Any]],
        options: Options,
        node: Node,
        navigator: Navigator | None,
        is_strict: bool = False,
    ) -> None:
        self.node, self._navigator = node, navigator
        super().__init__(master, oracles, options)
        self._audit.is_strict, self._audit.needs_only_bound = is_strict, True
        self.fixed_cost = self._best.sign * sum(column.cost * n for column, n in node.fixed)
        self.upper = math.inf

    @property
    def objective(self) -> float:
        """The LP's best value so far in the minimising form, with the fixed columns."""
        return self._best.upper + self.fixed_cost

    @property
    def bound(self) -> float:
        """Proven for the node, on the same scale."""
        return max(self.node.bound, min(self._best.lower, self._best.upper) + self.fixed_cost)

    @property
    def duals(self) -> Duals | None:
        """Those that prove the bound, or else the last, unless those are a ray."""
        duals = self._best.proof or self._last_duals
        return duals if duals is not None and duals.cost_weight else None

    @property
    def may_be_whole(self) -> bool:
        """A quick test of the best solution: a plain column's weight must be an integer."""
        if (best := self._best.solution) is None:
            return False
        distances = np.abs(best.weights - best.weights.round())
        if distances.max(initial=0.0) < 0.01:
            return True
        return type(self._best.columns[int(distances.argmax())]) is not Column

    def solution(self) -> Solution | None:
        """The best so far, unless it violates a row or uses an unverified column."""
        best = self._best.solution
        if best is None or best.variables is None or best.is_elastic:
            return None
        pairs = expand(self._best.columns, best.weights)
        if any(column.is_unverified for column, _ in pairs):
            return None
        return Solution.of(pairs, best.variables)

    def _solve_master(self) -> MasterSolution[Any] | None:
        solution = super()._solve_master()
        if solution is not None and self._navigator is not None:
            self._navigator.note_use(solution.weights)
        return solution

    def _given_columns(self) -> Sequence[Column]:
        return self.master.columns if self._navigator is None else self._navigator.given

    def _candidates(self, solution: MasterSolution[Any]) -> Iterator[Candidate]:
        candidates = super()._candidates(solution)
        if solution.ray is not None:  # a callback may judge only integer values
            (start, ray), master = solution.ray, cast(LinearMaster, self.master)
            rounded, integers = np.array(start.variables), integer_variables(master)
            rounded[integers] = rounded[integers].round()
            candidates = chain(candidates, along(start._replace(variables=rounded), ray))
        for candidate in candidates:
            yield Candidate(
                candidate.objective + self._best.sign * self.fixed_cost,
                (*candidate.columns, *(column for column, _ in self.node.fixed)),
                np.append(candidate.weights, [count for _, count in self.node.fixed]),
                candidate.variables,
            )

    def _incumbent(self) -> float:
        return self.upper - self.fixed_cost

    def _tell_master(self) -> None:
        """It hears only the integer result."""
