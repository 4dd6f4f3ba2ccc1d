"""Sharing work between cores.

Threads run compiled code without the interpreter's lock, while BLAS keeps to one thread. They
number as many as BLAS had, so the limits of joblib and threadpoolctl hold here too. No thread
outlives its `all_cores` block, which keeps `fork` safe.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import mgen

_local = threading.local()


@contextmanager
def all_cores() -> Iterator[None]:
    """Let `share` use several threads inside this block. Blocks may nest."""
    if hasattr(_local, "pool"):
        yield
        return
    with (
        mgen.one_blas_thread as _local.n_cores,
        ThreadPoolExecutor(_local.n_cores, initializer=_enter_job) as _local.pool,
    ):
        try:
            yield
        finally:
            del _local.pool


def n_threads() -> int:
    """How many threads `share` would use here."""
    return _local.n_cores if getattr(_local, "pool", None) else 1


def share(job: Callable[[Any], object], items: Iterable[Any], worthwhile: bool = True) -> None:
    """Call `job` on every item. Inside a job, or outside `all_cores`, this is a plain loop.

    A long job calls `mgen.raise_if_stopped()` now and then, which on a helper stands for Ctrl-C.
    """
    items = list(items)
    n_helpers = min(n_threads(), len(items)) - 1 if worthwhile else 0
    if n_helpers < 1:
        for item in items:
            job(item)
        return
    pool = _local.pool
    try:
        _enter_job()
        mgen.share_work(job, items, pool, n_helpers, caller_works=True)
    finally:
        _local.pool = pool


def _enter_job() -> None:
    _local.pool = None


def slices(length: int, longest: int, fewest: int = 1) -> list[slice]:
    """Cut range(length) into even parts of at most `longest`, a multiple of `fewest` in number."""
    count = min(-(-length // (longest * fewest)) * fewest, length)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]
