"""Linear algebra that may take longer than Ctrl-C should wait."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from mgen.interrupts import interruptible

LONG_WORK = 1e9  # multiplications, which take about a tenth of a second


def interruptible_if_long[Value](
    work: Callable[[], Value], flops: float, cancel: Callable[[], object] | None = None
) -> Value:
    """`work()`, which must release the GIL. Short work is spared the change of threads.

    `flops` counts additions and multiplications alike.
    """
    return work() if flops < 2 * LONG_WORK else interruptible(work, cancel)


def interruptible_lapack(routine: str, *arguments: bytes | int | float | np.ndarray) -> int:
    """Call a LAPACK routine with all its arguments but `info`, and return that.

    Arrays must be in Fortran's order. SciPy's own wrappers hold the GIL, which ctypes releases.
    """
    from numba.extending import get_cython_function_address

    info = np.zeros(1, dtype=np.intc)
    kinds: dict[type, Any] = {bytes: "S1", int: np.intc, float: float}
    arrays = [
        each if isinstance(each, np.ndarray) else np.array([each], dtype=kinds[type(each)])
        for each in (*arguments, info)
    ]
    assert all(array.flags.f_contiguous for array in arrays)
    address = get_cython_function_address("scipy.linalg.cython_lapack", routine)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)
    interruptible(lambda: function(*[array.ctypes.data for array in arrays]))
    return int(info[0])
