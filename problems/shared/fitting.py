"""How an estimator runs the loop: under one deadline for the whole fit, and open to Ctrl-C."""

import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import mgen

STOPPED_BY_USER = "stopped by the user"
FINISHED = (mgen.Status.OPTIMAL, mgen.Status.CONVERGED)
Result = mgen.Result[Any, Any]
type Keep[Best] = Callable[[Best], object]  # takes the best that a step had found before Ctrl-C


def ignore(best: object) -> None:
    """The `Keep` of a caller that has no use for unfinished work."""


def deadline_after(time_limit: float | None) -> float:
    """The `time.perf_counter()` reading at which time runs out."""
    return time.perf_counter() + (math.inf if time_limit is None else time_limit)


def seconds_until(deadline: float) -> float:
    """The time that is left, never negative."""
    return max(deadline - time.perf_counter(), 0.0)


def part_way_to(deadline: float, share: float) -> float:
    """The deadline of a step that may take this share of the time that is left."""
    return deadline_after(share * seconds_until(deadline))


@contextmanager
def on_ctrl_c(keep: Callable[[], object]) -> Iterator[None]:
    """Call `keep` before Ctrl-C leaves this block."""
    try:
        yield
    except KeyboardInterrupt:
        keep()
        raise


def solve_by(
    deadline: float, master: Any, oracle: Any, keep: Keep[Result] = ignore, **options: Any
) -> Result:
    """`mgen.solve`, as one step of a fit. Ctrl-C is raised, after `keep(result)`."""
    run = mgen.iterate(master, oracle, time_limit=seconds_until(deadline), **options)
    with on_ctrl_c(lambda: keep(interrupted(run.result))), mgen.inside_run:
        return run.to_the_end()


def solve_until_ctrl_c(deadline: float, master: Any, oracle: Any, **options: Any) -> Result:
    """`solve_by`, where Ctrl-C ends the run as a limit does once it has a solution."""
    result = mgen.solve(master, oracle, time_limit=seconds_until(deadline), **options)
    if result.objective is None and result.message.startswith(STOPPED_BY_USER):
        raise KeyboardInterrupt
    return result


def interrupted(result: Result | None = None) -> Result:
    """This result, or one of a run that never began, as ended by Ctrl-C."""
    status, message = mgen.Status.INTERRUPTED, STOPPED_BY_USER
    if result is None:
        history = mgen.History()
        return mgen.Result(status, message, None, None, [], np.zeros(0), None, None, history, 0.0)
    return dataclasses.replace(result, status=status, message=message)


def warn_if_unfinished(result: Result, who: str, what: str, stacklevel: int) -> None:
    """Warn that `who` keeps the best `what` found. `stacklevel` counts from the caller."""
    if result.status not in FINISHED:
        gap = "no bound" if result.gap is None else f"a gap of {result.gap:.2g}"
        warnings.warn(
            f"{who} ended as {result.status} with {gap}. The best {what} found is kept.",
            ConvergenceWarning,
            stacklevel=stacklevel + 1,
        )
