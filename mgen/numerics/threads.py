"""How many threads BLAS may use."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

# Below this, waking a thread costs more than it saves, and idle ones spin against other work.
_FLOPS_WORTH_THREADS = 1e8


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads_for(flops: float) -> AbstractContextManager[Any]:
    """A context with one BLAS thread, unless a typical product of `flops` operations is large."""
    if flops >= _FLOPS_WORTH_THREADS:
        return nullcontext()
    return _controller().limit(limits=1, user_api="blas")
