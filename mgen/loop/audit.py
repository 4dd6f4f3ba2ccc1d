"""The checks between the first reason to end a run and its status."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterSolution, SolveRequest
from mgen.contracts.result import Status
from mgen.contracts.tolerances import Tolerances
from mgen.loop.best import Best
from mgen.loop.bundle import Bundle
from mgen.loop.pricing import Pricer
from mgen.loop.termination import Termination

_PROOFS = (Status.OPTIMAL, Status.INFEASIBLE, Status.UNBOUNDED)
_DISCOUNT = 10 * Tolerances.optimality  # of a column's terms: just enough for an LP solver to see
_SURCHARGE = Tolerances.claim


class Audit:
    """Confirms an ending, or mends what is wrong with it and lets the run go on.

    Attributes
    ----------
    is_strict : bool
        An answer of the master has failed its check.
    needs_only_bound : bool
        As in a tree, which checks its solutions itself. A bound holds however the master erred.
    """

    def __init__(
        self, termination: Termination, best: Best, pricer: Pricer, bundle: Bundle, deadline: float
    ) -> None:
        self.is_strict = self.needs_only_bound = False
        self._termination, self._best, self._pricer = termination, best, pricer
        self._bundle, self._master = bundle, bundle.master
        self._request = SolveRequest(deadline=deadline)

    def review(self, solution: MasterSolution[Any]) -> list[Column]:
        """Test the ending that `solution` led to. If the run goes on, these columns join it."""
        assert self._termination.ending is not None
        best, status = self._best, self._termination.ending[0]
        is_claim = status in _PROOFS
        if is_claim and best.rests_on_unverified_columns:
            return self._replace_unverified(solution)
        is_closed = status == Status.OPTIMAL and not self._termination.is_bound_beaten
        if not (self.needs_only_bound and is_closed) and (fault := self._fault(solution)):
            self._repair(fault)
            return []
        if self._termination.is_bound_beaten:
            self._explain_beaten_bound()
        elif is_claim and self._termination.is_provisional:
            if columns := self._hidden_columns(solution):
                best.forget_bound()
                self._termination.reopen()
            return columns
        return []

    def _fault(self, last: MasterSolution[Any]) -> str | None:
        best = self._best.solution
        for solution in [last] if best is None or best is last else [last, best]:
            if solution.check is not None and (fault := solution.check()):
                return fault
        return None

    def _repair(self, fault: str) -> None:
        if self.is_strict:
            if self._termination.is_bound_beaten:
                self._best.forget_bound()
            self._termination.replace(
                Status.STALLED,
                f"the master's answer fails the check on your data, since {fault}. Look for "
                "numbers of very different sizes within one row",
            )
            return
        self.is_strict = True
        self._best.forget_solution()
        self._best.forget_bound()
        self._termination.reopen()

    def _explain_beaten_bound(self) -> None:
        best, pricer, master = self._best, self._pricer, self._master
        claimed, was_provisional = best.sign * best.lower, best.is_provisional
        best.forget_bound()
        promised = master.max_total_weight or master.min_column_cost
        is_ours = type(master).__module__.startswith("mgen.") and all(
            oracle.is_built_in for oracle in pricer.oracles
        )
        if was_provisional or (is_ours and not self.is_strict):
            self.is_strict = True
            self._termination.reopen()
        elif is_ours and not promised:
            message = "rounding spoilt the bound: look for numbers of very different sizes"
            self._termination.replace(Status.STALLED, message)
        else:
            self._termination.reopen()
            names = ", ".join(map(pricer.name, range(len(pricer.oracles))))
            raise OracleError(
                f"the bound {claimed:.9g} from oracle {names} is beaten by a feasible solution of "
                f"value {best.objective:.9g}, so its `exact` or `reduced_cost_bound` was false"
                + (", or the master's max_total_weight or min_column_cost is" if promised else "")
                + ". mgen.check_oracle and mgen.check_master tell a faulty oracle from a faulty "
                "master"
            )

    def _hidden_columns(self, solution: MasterSolution[Any]) -> list[Column]:
        """Improving columns that the oracles passed over for one whose reduced cost is rounding.

        A column with entries near 1e8 can show −1e-8 for its reduced cost of zero. A column with
        entries near 1e-8 then loses to it, however much it would gain with a large weight. With a
        small discount on the columns held, their reduced costs turn positive, and it wins.
        """
        duals = self._master.duals_with(np.full(len(solution.weights), -_DISCOUNT), self._request)
        if duals is None:
            return []
        return [
            column
            for column in self._pricer.columns_at(duals)
            if not self._bundle.holds(column) and _gain(column, duals) > Tolerances.claim
        ]

    def _replace_unverified(self, solution: MasterSolution[Any]) -> list[Column]:
        """Drop the inherited columns that nothing vouches for, and get the true ones back.

        At a small surcharge, each of them that is in use has a negative reduced cost. So an exact
        oracle returns it, or one as good, unless it is not among that oracle's columns.
        """
        master, found = self._master, dict[Hashable, Column]()
        is_doubted = np.array([column.is_unverified for column in master.columns], dtype=bool)
        places = {_content(master.columns[place]): place for place in is_doubted.nonzero()[0]}
        can_ask = self._bundle.limit is None and math.isfinite(solution.objective or 0.0)
        surcharges = _SURCHARGE * is_doubted
        while can_ask and (duals := master.duals_with(surcharges, self._request)) is not None:
            vouched = {c.key() for c in master.columns if not c.is_unverified} | found.keys()
            answers = {c.key(): c for c in self._pricer.columns_at(duals)}
            new = [
                column
                for key, column in answers.items()
                if key not in vouched and _gain(column, duals) > Tolerances.optimality
            ]
            if not new:
                break
            found |= {column.key(): column for column in new}
            surcharges[[places[key] for key in map(_content, new) if key in places]] = 0.0
            others = [column for column in new if _content(column) not in places]
            self._bundle.admit(others, solution, math.inf)
            surcharges = np.r_[surcharges, np.zeros(len(others))]
        self._bundle.remove(is_doubted.nonzero()[0].tolist())
        self._best.forget_solution()
        self._termination.reopen()
        return [column for key, column in found.items() if key not in self._bundle.keys]


def _gain(column: Column, duals: Any) -> float:
    """Minus the reduced cost, as a share of its terms."""
    terms = duals.terms(column, column.block)
    return -duals.column_cost(column, column.block) / terms if terms else 0.0


def _content(column: Column) -> Hashable:
    """Equal for columns that enter the master alike, whether they are stored dense or sparse."""
    rows, values = column.entries()
    return column.block, column.is_ray, column.cost, tuple(rows.tolist()), values.tobytes()
