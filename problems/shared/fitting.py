"""How an estimator runs the loop: under one deadline for the whole fit, and open to Ctrl-C."""

import dataclasses
import math
import time
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import mgen

STOPPED_BY_USER = "stopped by the user"


def deadline_after(time_limit: float | None) -> float:
    """The `time.perf_counter()` reading at which time runs out."""
    return time.perf_counter() + (math.inf if time_limit is None else time_limit)


def seconds_until(deadline: float) -> float:
    """The time that is left, never negative."""
    return max(deadline - time.perf_counter(), 0.0)


def part_way_to(deadline: float, share: float) -> float:
    """The deadline of a step that may take this share of the time that is left."""
    return deadline_after(share * seconds_until(deadline))


def solve_by(
    deadline: float, master: Any, oracle: Any, callback: Any = None, **options: Any
) -> mgen.Result[Any, Any]:
    """`mgen.solve`, as one step of a fit. Ctrl-C is raised, with the result as its `best_of`."""
    was_asked = False

    def is_enough(iteration: mgen.Iteration) -> bool:
        nonlocal was_asked
        return (was_asked := bool(callback(iteration)))

    if callback is not None:
        options["callback"] = is_enough if callable(callback) else callback
    if deadline < math.inf:
        options["time_limit"] = seconds_until(deadline)
    result = mgen.solve(master, oracle, **options)
    if result.status == mgen.Status.INTERRUPTED and not was_asked:
        raise interrupt_with(interrupted(result))
    return result


def solve_until_ctrl_c(
    deadline: float, master: Any, oracle: Any, **options: Any
) -> mgen.Result[Any, Any]:
    """`solve_by`, where Ctrl-C ends the run as a limit does once it has a solution."""
    try:
        return solve_by(deadline, master, oracle, **options)
    except KeyboardInterrupt as interrupt:
        if (result := best_of(interrupt)) is None or result.objective is None:
            raise
        return result


def interrupt_with(best: Any) -> KeyboardInterrupt:
    """Ctrl-C, carrying the best that one step of a fit had found up to the next."""
    interrupt = KeyboardInterrupt()
    vars(interrupt)["best_so_far"] = best
    return interrupt


def best_of(interrupt: KeyboardInterrupt) -> Any:
    """What `interrupt_with` was given, or None. It is handed out once, to the nearest caller."""
    return vars(interrupt).pop("best_so_far", None)


def interrupted(result: mgen.Result[Any, Any] | None = None) -> mgen.Result[Any, Any]:
    """This result, or one of a run that never began, as ended by Ctrl-C."""
    status, message = mgen.Status.INTERRUPTED, STOPPED_BY_USER
    if result is None:
        history = mgen.History()
        return mgen.Result(status, message, None, None, [], np.zeros(0), None, None, history, 0.0)
    return dataclasses.replace(result, status=status, message=message)


def warn_if_unfinished(result: mgen.Result[Any, Any], who: str, what: str, stacklevel: int) -> None:
    """Warn that `who` keeps the best `what` found. `stacklevel` counts from the caller."""
    if result.status not in (mgen.Status.OPTIMAL, mgen.Status.CONVERGED):
        gap = "no bound" if result.gap is None else f"a gap of {result.gap:.2g}"
        warnings.warn(
            f"{who} ended as {result.status} with {gap}. The best {what} found is kept.",
            ConvergenceWarning,
            stacklevel=stacklevel + 1,
        )
