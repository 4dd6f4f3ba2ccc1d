"""How mgen creates and runs a HiGHS model."""

import threading
import time
from functools import partial
from typing import Any

import highspy
import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.errors import MasterError
from mgen.contracts.tolerances import Tolerances
from mgen.interrupts import interruptible
from mgen.lp.polyhedron import Polyhedron

ModelStatus = highspy.HighsModelStatus
PRIMAL_SIMPLEX, DUAL_SIMPLEX = 4, 1
FEASIBILITY_TOLERANCE = Tolerances.feasibility  # absolute for HiGHS, so the data are scaled first
ROBUST_TOLERANCE = 1e-7  # HiGHS's own default
_NOISE = 1e-3 * FEASIBILITY_TOLERANCE
_LARGEST_COST = 1e17  # HiGHS takes 1e20 as infinite
_BRIEF_WORK = 5e7  # rows times entries, of an LP that the simplex method solves within a second

_DECIDED = (
    ModelStatus.kOptimal,
    ModelStatus.kInfeasible,
    ModelStatus.kUnbounded,
    ModelStatus.kUnboundedOrInfeasible,
)
_local = threading.local()


def new_model(**options: Any) -> highspy.Highs:
    """A silent, empty model with tight tolerances, and without presolve so that it starts warm."""
    model = highspy.Highs()
    defaults: dict[str, Any] = {
        "output_flag": False,
        "presolve": "off",
        "primal_feasibility_tolerance": FEASIBILITY_TOLERANCE,
        "dual_feasibility_tolerance": FEASIBILITY_TOLERANCE,
        "small_matrix_value": 1e-12,
    }
    for name, value in (defaults | options).items():
        check(model.setOptionValue(name, value), f"the option {name}={value!r}")
    return model


def model_of(region: Polyhedron, **options: Any) -> highspy.Highs:
    """A model of the region, without an objective. Its last variable is an extra one."""
    model, matrix, integers = new_model(**options), region.matrix, region.is_integer.nonzero()[0]
    # HiGHS does not solve a model without variables, so one fixed at zero is always there.
    lower, upper = np.append(region.lower, 0.0), np.append(region.upper, 0.0)
    check(model.addVars(len(lower), lower, upper), "a bound")
    status = model.addRows(
        matrix.shape[0], region.row_lower, region.row_upper,
        matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data,
    )  # fmt: skip
    check(status, "a row: its numbers are too far apart in size")
    model.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8))
    return model


def finite_costs(costs: Floats) -> Floats:
    """Scaled costs, held below what HiGHS would take as infinite."""
    return np.minimum(np.maximum(costs, -_LARGEST_COST), _LARGEST_COST)


def without_noise(numbers: Any) -> Floats:
    """HiGHS's values or duals, with zero for what lies far below its tolerance.

    Alone in a row whose side is zero, a stray 1e-15 would violate it by all of its terms.
    """
    numbers = np.fromiter(numbers, float, len(numbers))
    numbers[np.abs(numbers) < _NOISE] = 0.0
    return numbers


def solution_of(model: highspy.Highs) -> tuple[Floats, Floats]:
    """The variables' values and the rows' duals, without noise."""
    solution = model.getSolution()
    values = solution.col_value
    both = without_noise([*values, *solution.row_dual])
    return both[: len(values)], both[len(values) :]


def check(status: highspy.HighsStatus, what: str) -> None:
    """HiGHS reports a refused change only through its return value."""
    if status == highspy.HighsStatus.kError:
        raise MasterError(f"HiGHS refused {what}")


def run(model: highspy.Highs, deadline: float) -> highspy.HighsModelStatus:
    """Solve an LP from its kept basis, and from nothing if that fails.

    Returns optimal, infeasible, unbounded, or "unbounded or infeasible". Raises TimeoutError at
    the `time.perf_counter()` deadline.
    """
    # An LP's time limit is compared with a clock that adds up over all runs of the model.
    seconds = max(deadline - time.perf_counter(), 0.0)
    model.setOptionValue("time_limit", model.getRunTime() + seconds)
    _run_lp(model)
    status = model.getModelStatus()
    for method in (DUAL_SIMPLEX, PRIMAL_SIMPLEX):
        if status not in _DECIDED and status != ModelStatus.kTimeLimit:
            status = _run_cold(model, method)
    if status == ModelStatus.kTimeLimit:
        raise TimeoutError
    if status not in _DECIDED:
        raise MasterError(
            f"HiGHS ended with '{model.modelStatusToString(status)}', from a warm and from a cold "
            "start. Look for costs or coefficients of very different sizes"
        )
    return status


def _run_cold(model: highspy.Highs, method: int) -> highspy.HighsModelStatus:
    """Run from no basis, with HiGHS's own tolerances, which are its most robust."""
    robust: dict[str, Any] = {
        "solver": "simplex",
        "simplex_strategy": method,
        "primal_feasibility_tolerance": ROBUST_TOLERANCE,
        "dual_feasibility_tolerance": ROBUST_TOLERANCE,
    }
    kept = {name: model.getOptionValue(name)[1] for name in robust}
    model.clearSolver()
    for name, value in robust.items():
        model.setOptionValue(name, value)
    _run_lp(model)
    status = model.getModelStatus()
    for name, value in kept.items():
        model.setOptionValue(name, value)
    return status


def _run_lp(model: highspy.Highs) -> None:
    if model.getNumRow() * model.getNumNz() <= _BRIEF_WORK:
        model.run()
    else:
        run_interruptibly(model)


def run_interruptibly(model: highspy.Highs) -> None:
    """`model.run()`. After Ctrl-C, only the simplex method is sure to have let go of the model."""
    # HiGHS reads its time limit as it goes, and far more often than it calls back.
    interruptible(partial(_run_alone, model), partial(model.setOptionValue, "time_limit", 0.0))


def _run_alone(model: highspy.Highs) -> None:
    """Each thread's first run sizes its pool of HiGHS threads, which would spin beside ours."""
    if not hasattr(_local, "has_run"):
        _local.has_run = True
        new_model(threads=1).run()
    model.run()
