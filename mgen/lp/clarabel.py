"""The one call of Clarabel, which Ctrl-C can end."""

import threading
from collections.abc import Sequence
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.interrupts import interruptible, raise_if_stopped

# Up to this many rows and variables together, even a dense solve takes a fraction of a second,
# and most take so little that the way to another thread and back would show.
_FEW = 300


def run_clarabel(
    quadratic: sparse.csc_array,
    costs: Floats,
    matrix: sparse.csc_array,
    sides: Floats,
    cones: Sequence[Any],
    seconds: float,
    **settings: Any,
) -> Any:
    """Clarabel's solution of min ½ xᵀ quadratic x + costs · x, with sides − matrix @ x in `cones`.

    `quadratic` is symmetric, or an upper triangle. `settings` are those of `DefaultSettings`.
    After `seconds` the status is MaxTime. Nothing is scaled or checked here.
    """
    options = clarabel.DefaultSettings()
    for name, value in {"verbose": False, "time_limit": max(seconds, 0.0), **settings}.items():
        setattr(options, name, value)
    columns = np.arange(len(costs)).repeat(np.diff(quadratic.indptr))
    if (quadratic.indices > columns).any():
        quadratic = sparse.triu(quadratic, format="csc")
    # Clarabel holds the GIL while it takes in the problem, and releases it to solve.
    solver = clarabel.DefaultSolver(quadratic, costs, matrix, sides, list(cones), options)
    if sum(matrix.shape) <= _FEW:
        raise_if_stopped()
        return solver.solve()
    cancelled = threading.Event()
    if hasattr(solver, "set_termination_callback"):  # 0.10 has none, and runs on unheard
        solver.set_termination_callback(lambda progress: cancelled.is_set())
    return interruptible(solver.solve, cancelled.set)
