"""Threads that take work from a common queue."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, wait

from mgen.interrupts import raise_if_stopped, stopped_by

_POLLING_SECONDS = 0.05


def share_work[Item](
    job: Callable[[Item], object],
    items: Iterable[Item],
    threads: Executor,
    n_threads: int,
    *,
    caller_works: bool = False,
) -> None:
    """Call `job` on every item, on `n_threads` of a pool's threads, and perhaps on this one too.

    After an error or Ctrl-C no more items are begun, and `raise_if_stopped` raises on the threads.
    They have all left `job` by the time that this returns or raises.
    """
    queue, stop, tasks = deque(items), threading.Event(), list[Future[None]]()

    def work() -> None:
        try:
            while True:
                try:
                    item = queue.popleft()
                except IndexError:
                    return
                job(item)
                raise_if_stopped()
        finally:
            queue.clear()  # after an error, the others stop too

    def work_until_stopped() -> None:
        with stopped_by(stop):
            work()

    try:
        for _ in range(n_threads):
            tasks.append(threads.submit(work_until_stopped))
        if caller_works:
            work()
        for task in tasks:
            if queue or not task.cancel():  # one that has not started may have nothing left to do
                _await(task)
    except BaseException:
        queue.clear()
        stop.set()
        wait([task for task in tasks if not task.cancel()])
        raise


def _await(task: Future[None]) -> None:
    """`task.result()`, on a thread that may itself be a worker of an outer run."""
    while True:
        try:
            task.exception(_POLLING_SECONDS)
        except TimeoutError:
            raise_if_stopped()
        else:
            return task.result()
