"""Runs the loop on the dual program, and tells the outcome in the user's terms."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.result import Status
from mgen.interrupts import inside_run, is_nested
from mgen.loop.options import Options
from mgen.loop.run import Run
from mgen.numerics.threads import blas_threads_for
from mgen.reports.history import History, Iteration, relative_gap
from mgen.semi_infinite.claim import Claim
from mgen.semi_infinite.family import ForAll
from mgen.semi_infinite.grid import Grid
from mgen.semi_infinite.lipschitz import MAX_EVALUATIONS
from mgen.semi_infinite.master import DualMaster, Sample
from mgen.semi_infinite.oracle import Accepted, Separator, largest_violation
from mgen.semi_infinite.ordinary import Ordinary
from mgen.semi_infinite.result import SemiInfiniteResult

_STARTING_POINTS_PER_VARIABLE = 8
# Active points this near each other, as a share of the box, stand for one point of tangency.
_SAME_POINT = 1e-4

_MESSAGES = {
    Status.OPTIMAL: "x solves a relaxation, and is proven feasible",
    Status.CONVERGED: "no violation was found, but nothing proves that none exists",
    Status.INFEASIBLE: "finitely many of the constraints contradict each other",
    Status.ITERATION_LIMIT: "max_iterations was reached",
    Status.STALLED: "the LP cannot remove the violation: loosen `tolerance`, or rescale",
}
_NO_BOUND = (
    "no violation was found, but the multipliers prove no bound: the optimum may not be attained. "
    "Give x bounds"
)


class Exchange:
    """The grids, the limits and the history, which the runs on one program share."""

    def __init__(
        self, families: Sequence[ForAll], ordinary: Ordinary, options: Options, started: float
    ) -> None:
        self._families, self._ordinary = families, ordinary
        self._options, self._started = options, started
        self._history = History()
        self._sign = 0.0  # of the user's objective in the minimising form; 0 without one
        self._costs = np.zeros(ordinary.rows.shape[1])
        self._grids: list[Grid] = []
        self._parts: tuple[DualMaster, Separator] | None = None
        # Building counts toward the next iteration: (master, pricing).
        self._setup_seconds = 0.0, 0.0

    def find_feasible(self) -> SemiInfiniteResult:
        """Go on without an objective."""
        return self.solve(self._costs, 0.0)

    def solve(self, costs: Floats, sign: float) -> SemiInfiniteResult:
        """Minimise `sign · costs @ x`. A result with a `ray` says nothing of feasibility."""
        self._costs, self._sign, self._parts = costs, sign, None
        try:
            with inside_run:
                before = time.perf_counter()
                self._grids = self._grids or [Grid(each, len(costs)) for each in self._families]
                with blas_threads_for(2 * max(grid.rows.size for grid in self._grids)):
                    return self._result(*self._run(time.perf_counter() - before))
        except (KeyboardInterrupt, Exception) as error:
            is_ctrl_c = isinstance(error, KeyboardInterrupt)
            message = "stopped by the user" if is_ctrl_c else f"{type(error).__name__} was raised"
            # The user's function may be slow, or be what failed, so it is not called again.
            partial = self._result(Status.INTERRUPTED, message, checks=False)
            if is_ctrl_c and not is_nested():
                return partial
            error.partial_result = partial  # type: ignore[union-attr]
            raise

    def _run(self, grid_seconds: float) -> tuple[Status, str]:
        """How the loop on the dual program ends."""
        before, costs = time.perf_counter(), self._costs
        samples = []
        for grid in self._grids:
            chosen = grid.sample(_STARTING_POINTS_PER_VARIABLE * len(costs))
            samples.append(Sample(grid.points[chosen], grid.rows[chosen], grid.sides[chosen]))
        allowed = self._options.tolerance, self._options.min_improvement
        master = DualMaster(self._sign * costs, self._ordinary, samples, *allowed)
        self._parts = master, Separator(len(costs), self._grids, master.active)
        self._setup_seconds = time.perf_counter() - before, grid_seconds
        if len(self._history) == self._options.max_iterations:
            return Status.ITERATION_LIMIT, ""

        run = Run(*self._parts, self._loop_options())
        records: Iterator[Iteration] = (self._history[-1] for _ in run)
        if self._options.progress:
            from mgen.reports.progress import shown  # rich is slow to import

            records = shown(records)
        for _ in records:
            pass
        ending = run.result
        return ending.status, ending.message

    def _loop_options(self) -> Options:
        options = self._options
        # The oracle applies the tolerance, to each constraint by its own terms.
        changes: dict[str, Any] = {"tolerance": 0.0, "min_improvement": 0.0}
        if options.time_limit is not None:
            changes["time_limit"] = max(options.time_limit - self._elapsed(), 0.0)
        if options.max_iterations is not None:
            changes["max_iterations"] = options.max_iterations - len(self._history)
        return dataclasses.replace(options, callback=self._record, progress=False, **changes)

    def _elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _accepted(self) -> Accepted | None:
        """The last x that passed the search, unless it has since failed the LP's check."""
        assert self._parts is not None
        master, separator = self._parts
        claim, accepted = master.claim, separator.accepted
        if claim is not None and accepted is not None:
            is_refuted = np.array_equal(claim.x, accepted.x) and not claim.is_feasible
            if is_refuted or claim.status == "infeasible":
                separator.accepted = None
        return separator.accepted

    def _sides(self, bound: float) -> tuple[float | None, float | None]:
        """The user's objective and bound, from the dual's objective."""
        accepted = self._accepted()
        if not self._sign:
            return None, None
        objective = None if accepted is None else float(self._costs @ accepted.x)
        if objective is not None:
            bound = min(bound, self._sign * objective)  # rounding never puts it past the objective
        return objective, None if bound == -math.inf else self._sign * bound + 0.0

    def _record(self, dual: Iteration) -> object:
        assert self._parts is not None
        master, separator = self._parts
        objective, bound = self._sides(master.checked_bound if separator.accepted else master.bound)
        record = Iteration(
            len(self._history) + 1,
            objective,
            bound,
            relative_gap(objective, bound),
            dual.columns,
            dual.added,
            dual.master_seconds + self._setup_seconds[0],
            dual.pricing_seconds + self._setup_seconds[1],
            self._elapsed(),
        )
        self._setup_seconds = 0.0, 0.0
        self._history.append(record)
        return self._options.callback is not None and self._options.callback(record)

    def _verdict(
        self, dual_status: Status, message: str, claim: Claim | None
    ) -> tuple[Status, str]:
        if dual_status is Status.STALLED and claim is not None and claim.fault:
            if claim.is_feasible and self._accepted():
                return Status.CONVERGED, _NO_BOUND
            return Status.STALLED, message
        swapped = {Status.UNBOUNDED: Status.INFEASIBLE, Status.INFEASIBLE: Status.UNBOUNDED}
        status = swapped.get(dual_status, dual_status)
        searched = any(g.family.lipschitz is None and not g.family.separate for g in self._grids)
        if status is Status.CONVERGED and not searched:
            return status, (
                f"no violation was found, but {MAX_EVALUATIONS:,} evaluations did not prove it: "
                "raise proof_tolerance"
            )
        return status, _MESSAGES.get(status, message)

    def _result(self, dual_status: Status, message: str, checks: bool = True) -> SemiInfiniteResult:
        if self._parts is None:
            return self._empty_result(dual_status, message)
        master, separator = self._parts
        claim, trial = master.claim, master.trial
        status, message = self._verdict(dual_status, message, claim)
        x = violation = proven = ray = None
        if (accepted := self._accepted()) is not None:
            x, violation, proven = accepted
        elif trial is not None and trial.cost_weight:
            x = trial.x
            violation = largest_violation(separator.check(trial)) if checks else None
        elif claim and separator.has_ray and status is not Status.INTERRUPTED and not claim.fault:
            ray = claim.x / np.abs(claim.x).max()
        if x is not None and violation is not None:
            violation = max(violation, self._ordinary.violation(x))
            proven = None if proven is None else max(proven, violation)

        objective, bound = self._sides(master.checked_bound)
        active = [_merged(each, *master.active(place)) for place, each in enumerate(self._families)]
        return SemiInfiniteResult(
            status=status,
            message=message,
            x=x,
            objective=objective,
            bound=bound,
            violation=violation,
            proven_violation=proven,
            points=[points for points, _ in active],
            multipliers=[multipliers for _, multipliers in active],
            marginals=self._ordinary.marginals(self._sign * master.ordinary_multipliers()),
            ray=ray,
            history=History(self._history),
            seconds=self._elapsed(),
        )

    def _empty_result(self, status: Status, message: str) -> SemiInfiniteResult:
        """That of a run which ended before its first LP."""
        return SemiInfiniteResult(
            status, message, x=None, objective=None, bound=None, violation=None,
            proven_violation=None,
            points=[each.as_given(np.zeros((0, each.dimension))) for each in self._families],
            multipliers=[np.zeros(0) for _ in self._families],
            marginals=self._ordinary.marginals(0 * self._ordinary.sides),
            ray=None, history=History(self._history), seconds=self._elapsed(),
        )  # fmt: skip


def _merged(family: ForAll, points: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
    """A family's active points and multipliers, with each cluster merged into its mean."""
    if len(points) > 1:
        near = np.abs(points[:, None] - points) <= _SAME_POINT * (family.high - family.low)
        leaders = near.all(axis=2).argmax(axis=1)
        if (leaders != np.arange(len(points))).any():
            shares = (np.unique(leaders)[:, None] == leaders) * multipliers
            multipliers = shares.sum(axis=1)
            points = (shares / multipliers[:, None] @ points).clip(family.low, family.high)
    return family.as_given(points), multipliers
