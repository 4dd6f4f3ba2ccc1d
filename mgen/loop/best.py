"""The best solution and the best bound of a run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.master import MasterSolution
from mgen.contracts.tolerances import Tolerances
from mgen.stabilization.base import PricingRound


class Best:
    """Both sides of the gap, in the minimising form.

    Attributes
    ----------
    upper : float
        The value of `solution`, whose weights belong to `columns`.
    lower : float
        The bound that `proof` proves.
    estimate : float
        The highest Lagrangian value seen, taking every oracle as exact. It steers and proves
        nothing.
    noise : float
        The gap that the tolerance on reduced costs can leave, at the duals in `proof`.
    is_provisional : bool
        As in the `PricingRound` that gave `lower`.
    """

    def __init__(self, sign: float) -> None:
        self.sign = sign
        self.forget_solution()
        self.forget_bound()

    def forget_solution(self) -> None:
        """Go back to having none."""
        self.upper = math.inf
        self.solution: MasterSolution[Any] | None = None
        self.columns: Sequence[Column] = ()

    def forget_bound(self) -> None:
        """Go back to having none."""
        self.lower = self.estimate = -math.inf
        self.proof: Any = None
        self.noise = self._largest_noise = 0.0
        self.is_provisional = False

    @property
    def rests_on_unverified_columns(self) -> bool:
        """Whether the solution uses an inherited column that nothing vouches for."""
        if self.solution is None:
            return False
        is_unbounded = math.isinf(self.upper)  # the weights then say nothing of the ray
        used = ((self.solution.weights > 0) | is_unbounded).nonzero()[0].tolist()
        return any(self.columns[place].is_unverified for place in used)

    @property
    def objective(self) -> float | None:
        """`upper` in the master's own sense."""
        return None if self.upper == math.inf else self.sign * self.upper + 0.0

    @property
    def bound(self) -> float | None:
        """`lower` in the master's own sense. Rounding never puts it past the objective."""
        return None if self.lower == -math.inf else self.sign * min(self.lower, self.upper) + 0.0

    @property
    def working_gap(self) -> float:
        """The absolute gap as estimated, which needs no proof."""
        return self.upper - max(self.lower, self.estimate)

    @property
    def open_gap(self) -> float:
        """The absolute gap as proven, or as estimated while there is no bound."""
        return self.working_gap if self.lower == -math.inf else self.upper - self.lower

    def is_bound_beaten(self) -> bool:
        """Whether the solution is better than the bound by more than rounding can explain."""
        excess = self.lower - self.upper
        if not excess > Tolerances.claim * abs(self.upper) or self.solution is None:
            return False
        # An objective near zero may be a sum of far larger terms.
        costs = np.abs([column.cost for column in self.columns])
        slack = Tolerances.claim * (abs(self.upper) + 1e-3 * costs @ self.solution.weights)
        if costs.any():  # with no weight in use, the duals still carry the costs' rounding
            slack += Tolerances.accuracy * np.median(costs[costs > 0])
        if (variables := self.solution.variables) is not None:  # whose costs the duals reflect
            slack += (
                Tolerances.accuracy
                * np.abs(variables).max(initial=0)
                * np.abs(self.proof.rows).sum()
            )
        return bool(excess > slack + 1e3 * self.noise + 1e-3 * self._largest_noise)

    def offer_solution(self, solution: MasterSolution[Any], columns: Sequence[Column]) -> None:
        """Keep this solution unless it is infeasible or worse."""
        if solution.objective is not None and self.sign * solution.objective <= self.upper:
            self.solution, self.columns = solution, tuple(columns)
            self.upper = self.sign * float(solution.objective)
            if self.estimate > self.upper:
                self.estimate = -math.inf

    def offer_round(self, priced: PricingRound) -> None:
        """Keep this round's bound if it is the best."""
        self.estimate = max(self.estimate, priced.estimate)
        self._largest_noise = max(self._largest_noise, priced.noise)
        if priced.bound > self.lower:
            self.lower, self.proof, self.noise = float(priced.bound), priced.proof, priced.noise
            self.is_provisional = priced.is_provisional
