"""Runs the loop on the dual program, and tells the outcome in the user's terms."""

import dataclasses
import math
import time
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.result import Status
from mgen.interrupts import inside_run
from mgen.loop.driver import Driver
from mgen.loop.options import Options
from mgen.loop.run import Run
from mgen.reports.history import History, Iteration
from mgen.semi_infinite.family import ForAll
from mgen.semi_infinite.grid import Grid
from mgen.semi_infinite.lipschitz import MAX_EVALUATIONS
from mgen.semi_infinite.master import DualMaster
from mgen.semi_infinite.oracle import Separator, largest_violation
from mgen.semi_infinite.ordinary import Ordinary
from mgen.semi_infinite.result import SemiInfiniteResult

_SWAPPED = {Status.UNBOUNDED: Status.INFEASIBLE, Status.INFEASIBLE: Status.UNBOUNDED}
_MESSAGES = {
    Status.OPTIMAL: "x solves a relaxation, and is proven feasible",
    Status.CONVERGED: "no violation was found, but nothing proves that none exists",
    Status.INFEASIBLE: "finitely many of the constraints contradict each other",
    Status.UNBOUNDED: "x is feasible, and stays so along `ray`",
    Status.STALLED: "the LP cannot remove the violation: loosen `tolerance`, or rescale",
}
_NO_BOUND = (
    "no violation was found, but the multipliers prove no bound: the optimum may not be attained. "
    "Give x bounds"
)
_NO_PROOF = (
    f"no violation was found, but {MAX_EVALUATIONS:,} evaluations did not prove it: "
    "raise proof_tolerance"
)
_SEEMS_UNBOUNDED = (
    "it seems unbounded: no violation was found at x or along `ray`, but nothing proves it. Add "
    "bounds, or give each ForAll an exact `separate`"
)


class Exchange(Driver[SemiInfiniteResult]):
    """Minimises `sign · costs @ x`. Each step is one iteration of the loop on the dual program.

    A ray makes the program unbounded only if the program is feasible. So after a ray, a second
    run of the loop looks for any feasible x, with `sign` 0.
    """

    def __init__(
        self,
        costs: Floats,
        sign: float,
        families: Sequence[ForAll],
        ordinary: Ordinary,
        options: Options,
    ) -> None:
        super().__init__(options)
        self._costs, self._sign, self._families, self._ordinary = costs, sign, families, ordinary
        self._grids: list[Grid] = []
        self._parts: tuple[DualMaster, Separator] | None = None
        self._run: Run | None = None
        self._ray: Floats | None = None
        self._is_ray_proven = self._may_evaluate = False
        self._violation: float | None = None  # of an x that did not pass the search

    def _step(self) -> Iteration:
        self._may_evaluate, started = False, time.perf_counter()
        self._grids = self._grids or [Grid(each, len(self._costs)) for each in self._families]
        evaluated = time.perf_counter()
        run = self._run = self._run or self._new_run()
        built = time.perf_counter()
        dual = next(run)
        record = self._record(
            *self._objective_and_bound(is_final=False),
            columns=dual.columns,
            added=dual.added,
            master_seconds=dual.master_seconds + built - evaluated,
            pricing_seconds=dual.pricing_seconds + evaluated - started,
        )
        if run.ending is not None:
            self._conclude(*run.ending)
        if record.iteration == self.options.max_iterations:
            self.end(Status.ITERATION_LIMIT, "max_iterations was reached")
        self._may_evaluate = True
        return record

    def _new_run(self) -> Run:
        allowed = self.options.tolerance, self.options.min_improvement
        samples = [grid.sample() for grid in self._grids]
        master = DualMaster(self._sign * self._costs, self._ordinary, samples, *allowed)
        self._parts = master, Separator(self._grids, master)
        options = dataclasses.replace(
            self.options,
            tolerance=0.0,  # the oracle applies it, to each constraint by its own terms
            min_improvement=0.0,
            time_limit=max(self.deadline - time.perf_counter(), 0.0),
            max_iterations=None,
            callback=None,
            progress=False,
        )
        return Run(*self._parts, options)

    def _conclude(self, dual_status: Status, message: str) -> None:
        """End as the loop on the dual program did, or go on after a ray."""
        assert self._parts is not None
        master, separator = self._parts
        claim, status = master.claim, _SWAPPED.get(dual_status, dual_status)
        if claim and claim.status == "unbounded" and separator.has_ray and not claim.fault:
            self._ray = claim.x / np.abs(claim.x).max()
            self._is_ray_proven, self._sign, self._run = status is Status.UNBOUNDED, 0.0, None
            return
        if status is Status.STALLED and claim and claim.fault:
            if claim.is_feasible and separator.accepted:
                status, message = Status.CONVERGED, _NO_BOUND
        elif status is Status.CONVERGED and all(each.has_proof for each in self._families):
            message = _NO_PROOF
        else:
            message = _MESSAGES.get(status, message)

        if status not in (Status.OPTIMAL, Status.CONVERGED):
            self._ray = None
        if self._ray is None:
            self.end(status, message)
        elif status is Status.OPTIMAL and self._is_ray_proven:
            self.end(Status.UNBOUNDED, _MESSAGES[Status.UNBOUNDED])
        else:
            self.end(Status.STALLED, _SEEMS_UNBOUNDED)

    def interrupt(self) -> None:
        self._may_evaluate = False
        super().interrupt()

    def _finish(self) -> None:
        # After Ctrl-C or an error, the user's function is not called again: it may be slow, or be
        # what failed.
        if self._may_evaluate and self._parts is not None:
            self._may_evaluate, (master, separator) = False, self._parts
            if separator.accepted is None and master.point is not None:
                with inside_run:
                    self._violation = largest_violation(separator.check(master.point))
        super()._finish()

    def _objective_and_bound(self, is_final: bool) -> tuple[float | None, float | None]:
        if self._parts is None or not self._sign:
            return None, None
        master, separator = self._parts
        accepted, objective = separator.accepted, None
        bound = master.checked_bound if is_final or accepted else master.bound
        if accepted is not None:
            objective = float(self._costs @ accepted.x)
            bound = min(bound, self._sign * objective)  # rounding never puts it past the objective
        return objective, None if bound == -math.inf else self._sign * bound + 0.0

    @property
    def result(self) -> SemiInfiniteResult:
        """The last x, and what is proven about it."""
        status, message = self.ending or (Status.INTERRUPTED, "the run is not finished")
        objective, bound = self._objective_and_bound(is_final=True)
        x, violation, proven, ray = None, self._violation, None, None
        active = [(np.zeros((0, each.dimension)), np.zeros(0)) for each in self._families]
        multipliers = np.zeros(len(self._ordinary.sides))
        if self._parts is not None:
            master, separator = self._parts
            active, multipliers = (
                list(map(master.active, range(len(active)))),
                master.ordinary_multipliers,
            )
            if separator.accepted is not None:
                x, violation, proven = separator.accepted
            elif master.point is not None:
                x = master.point.x
        if x is not None and violation is not None:
            violation = max(violation, self._ordinary.violation(x))
            proven = None if proven is None else max(proven, violation)
            if self._ray is not None and status in (Status.UNBOUNDED, Status.STALLED):
                objective, ray = float(self._costs @ x), self._ray
        active = [each.merged(*pair) for each, pair in zip(self._families, active, strict=True)]
        return SemiInfiniteResult(
            status, message, x, objective, bound, violation, proven,
            points=[points for points, _ in active],
            multipliers=[weights for _, weights in active],
            marginals=self._ordinary.marginals(self._sign * multipliers),
            ray=ray, history=History(self.history), seconds=self.seconds,
        )  # fmt: skip
