"""The one call of Clarabel, which Ctrl-C can end."""

import threading
from collections.abc import Sequence
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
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

    `quadratic` holds only its upper triangle. `settings` are those of `DefaultSettings`.
    After `seconds` the status is MaxTime. Nothing is scaled or checked here.
    """
    options = clarabel.DefaultSettings()
    for name, value in {"verbose": False, "time_limit": max(seconds, 0.0), **settings}.items():
        setattr(options, name, value)
    # Clarabel holds the GIL while it takes in the problem, and releases it to solve.
    solver = clarabel.DefaultSolver(quadratic, costs, matrix, sides, list(cones), options)
    if sum(matrix.shape) <= _FEW:
        raise_if_stopped()
        return solver.solve()
    cancelled = threading.Event()
    solver.set_termination_callback(lambda progress: cancelled.is_set())
    return interruptible(solver.solve, cancelled.set)


def one_sided(lower: Floats, upper: Floats) -> tuple[Indices, Floats, Floats, int]:
    """lower ≤ v ≤ upper in Clarabel's form, which is signs · v[places] ≤ sides.

    Returns places, signs, sides, and how many of the first hold with equality.
    """
    is_range = lower != upper
    kinds = ~is_range, is_range & np.isfinite(lower), is_range & np.isfinite(upper)
    equal, above, below = map(np.flatnonzero, kinds)
    signs = np.repeat([1.0, -1.0, 1.0], [len(equal), len(above), len(below)])
    sides = np.concatenate([upper[equal], -lower[above], upper[below]])
    return np.concatenate([equal, above, below]), signs, sides, len(equal)
