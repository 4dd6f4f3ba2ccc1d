"""Solving an SDP by matrix generation."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import mgen
from mgen import Status

from .attempt import Attempt
from .program import SDP
from .result import SDPResult
from .scaling import estimated_units
from .trace import UnboundedTraceError, fixed_trace

GAP, FEASIBILITY = 1e-4, 1e-5
_TIGHTENINGS = (1.0, 1e-1, 1e-2, 1e-4, 1e-6)  # of the violations, in each attempt


def solve_sdp(
    program: SDP,
    *,
    trace_bound: float | None = None,
    gap: float = GAP,
    absolute_gap: float | None = None,
    feasibility: float = FEASIBILITY,
    time_limit: float | None = None,
    max_iterations: int = 1000,
    progress: bool = False,
) -> SDPResult:
    """Solve an SDP whose trace is bounded.

    Parameters
    ----------
    trace_bound : float or None
        Adds the constraint Tr X ≤ this. Needed where the constraints show no bound.
    absolute_gap : float or None
        For optima near zero. The default is about 1e-9 of the objective's terms, leaving out
        costs far above the others.
    feasibility : float
        Each constraint may be violated by this share of its own terms.
    gap, time_limit, max_iterations, progress
        As for `mgen.solve`.
    """
    started = time.perf_counter()
    if not isinstance(program, SDP):
        raise TypeError(f"solve_sdp takes an SDP, not a {type(program).__name__}")
    if not 0 < feasibility < 1:
        raise ValueError(f"feasibility must be between 0 and 1, not {feasibility!r}")
    limits: dict[str, Any] = {"max_iterations": max_iterations, "progress": progress}
    mgen.Options(gap=gap, absolute_gap=absolute_gap or 0, time_limit=time_limit, **limits)  # checks
    if trace_bound is not None:
        program = program.with_trace_at_most(trace_bound)
    deadline = started + (math.inf if time_limit is None else time_limit)
    results: list[SDPResult] = []
    try:
        with mgen.one_blas_thread:
            for result in _attempts(program, (gap, absolute_gap, feasibility), deadline, limits):
                results.append(result)
    except KeyboardInterrupt:
        if mgen.is_nested():
            raise
        results.append(
            SDPResult.at_zero(program, Status.INTERRUPTED, "stopped by the user", math.inf)
        )
    result = _combined(results)
    if trace_bound is not None and trace_bound < mgen.Tolerances.infinite:
        _note_trace_bound(result, program, trace_bound)
    result.seconds = time.perf_counter() - started
    return result


def _attempts(
    program: SDP,
    targets: tuple[float, float | None, float],
    deadline: float,
    limits: dict[str, Any],
) -> Iterator[SDPResult]:
    """Solve until an answer passes its check: each time more strictly, in the last X's units."""
    known = fixed_trace(program)
    attempt = Attempt(program, estimated_units(program, known), known, *targets)
    for tightening in _TIGHTENINGS:
        may_rescale = tightening != _TIGHTENINGS[-1]
        result = attempt.run(tightening, may_rescale, deadline, limits)
        left = limits["max_iterations"] and limits["max_iterations"] - len(result.history)
        limits = limits | {"max_iterations": left}
        yield result
        if result.status is not Status.STALLED or not may_rescale:
            return
        if left == 0 or time.perf_counter() >= deadline:
            result.status = Status.ITERATION_LIMIT if left == 0 else Status.TIME_LIMIT
            return
        try:
            attempt = Attempt(program, attempt.better_units(), known, *targets)
        except UnboundedTraceError:  # the LP for the trace fails in these units
            return


def _combined(results: list[SDPResult]) -> SDPResult:
    """The attempt with the best answer, with the last one's ending and the history of all."""
    last = results[-1]
    if len(results) == 1:
        return last

    def shortfall(result: SDPResult) -> tuple[bool, bool, float]:
        return result.objective is None, result.bound is None, result.gap or 0.0

    is_proven = last.status in (Status.OPTIMAL, Status.INFEASIBLE)
    best = last if is_proven else min(reversed(results), key=shortfall)
    history = mgen.History()
    for result in results:
        count, seconds = len(history), history[-1].seconds if history else 0.0
        history += [
            record._replace(iteration=count + record.iteration, seconds=seconds + record.seconds)
            for record in result.history
        ]
    best.status, best.message, best.history = last.status, last.message, history
    return best


def _note_trace_bound(result: SDPResult, program: SDP, trace_bound: float) -> None:
    """Say where the answer holds only with the trace bound that the user gave."""
    result.trace_bound = min(result.trace_bound, trace_bound)
    if result.status is Status.INFEASIBLE:
        result.message += f" with a trace of at most {trace_bound:g}"
    elif np.square(result.factor).sum() > 0.99 * trace_bound and not fixed_trace(program):
        result.is_trace_bound_active = True
        result.message += "; the trace bound is active, so a larger one may give a better value"
