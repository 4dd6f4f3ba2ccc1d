"""How many threads BLAS may use."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import OpenBLASController, ThreadpoolController

# Below this, waking a thread costs more than it saves, and idle ones spin against other work.
_FLOPS_WORTH_THREADS = 1e8


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas().lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl would ignore all other threads from now on, and one of them may lift the limit.
    OpenBLASController.clear_controlling_thread()


class _OneBlasThread:
    """A context with one BLAS thread. It yields the cores that this frees for the caller.

    The limit holds for the whole process, so the first user sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[int] = []
        self._counts: list[int] = []  # each library's threads without the limit

    def __enter__(self) -> int:
        with self._lock:
            if not self._users:
                self._counts = [each.num_threads or 1 for each in _blas().lib_controllers]
                _set_blas_threads([1] * len(self._counts))
            self._users.append(threading.get_ident())
            return max(min(self._counts, default=1) // len(set(self._users)), 1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            if not self._users:
                _set_blas_threads(self._counts)

    def after_fork(self) -> None:
        """Only the forking thread lives on, so no other holds the lock or will lift the limit."""
        self._lock = threading.Lock()
        had_users = bool(self._users)
        self._users = [user for user in self._users if user == threading.get_ident()]
        if had_users and not self._users:
            _set_blas_threads(self._counts)


one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.after_fork)


def blas_threads_for(flops: float) -> AbstractContextManager[Any]:
    """A context with one BLAS thread, unless a typical product of `flops` operations is large."""
    return nullcontext() if flops >= _FLOPS_WORTH_THREADS else one_blas_thread
