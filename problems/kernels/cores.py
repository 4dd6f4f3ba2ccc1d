"""Sharing work between cores.

Threads run compiled code without the interpreter's lock, while BLAS keeps to one thread. They
number as many as BLAS had, so the limits of joblib and threadpoolctl hold here too. No thread
outlives its `all_cores` block, which keeps `fork` safe.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_local = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS has one limit for the whole process: the first user sets it and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.n_cores = 1

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                libraries = _blas().lib_controllers
                self.n_cores = min((each.num_threads or 1 for each in libraries), default=1)
                self.limiter = _blas().limit(limits=1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limiter.restore_original_limits()


_limit = _BlasLimit()


@contextmanager
def all_cores() -> Iterator[None]:
    """Let `share` use several threads inside this block. Blocks may nest."""
    if hasattr(_local, "pool"):
        yield
        return
    with _limit, ThreadPoolExecutor(_limit.n_cores) as _local.pool:
        try:
            yield
        finally:
            del _local.pool


def n_threads() -> int:
    """How many threads `share` would use here."""
    return max(_limit.n_cores // _limit.users, 1) if getattr(_local, "pool", None) else 1


def share(job: Callable[[Any], object], items: Iterable[Any], worthwhile: bool = True) -> None:
    """Call `job` on every item. Inside a job, or outside `all_cores`, this is a plain loop."""
    queue = deque(items)
    n_helpers = min(n_threads(), len(queue)) - 1 if worthwhile else 0
    if n_helpers < 1:
        for item in queue:
            job(item)
        return

    def work() -> None:
        _local.pool = None
        try:
            while True:
                try:
                    item = queue.popleft()
                except IndexError:
                    return
                job(item)
        finally:
            queue.clear()  # after an error, the others stop too

    pool = _local.pool
    helpers = [pool.submit(work) for _ in range(n_helpers)]
    try:
        work()
    finally:
        _local.pool = pool
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def slices(length: int, longest: int, fewest: int = 1) -> list[slice]:
    """Cut range(length) into even parts of at most `longest`, a multiple of `fewest` in number."""
    count = min(-(-length // (longest * fewest)) * fewest, length)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]
