"""How Ctrl-C reaches native code, worker threads, and the outer run of a nested solve."""

import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_POLLING_SECONDS = 0.05
_GRACE_SECONDS = 0.3  # for cancelled work to end, before it is left behind


class _ThreadState(threading.local):
    depth = 0  # how many runs this thread is inside
    stop: threading.Event | None = None
    helper: _Helper | None = None


_state = _ThreadState()


class _InsideRun:
    """A context around a run's own work. A solve that starts within it is nested."""

    def __enter__(self) -> None:
        _state.depth += 1

    def __exit__(self, *error: object) -> None:
        _state.depth -= 1


inside_run = _InsideRun()


def is_nested() -> bool:
    """Whether another run waits for this one, so that Ctrl-C must be passed on to it."""
    return _state.depth > 0


@contextmanager
def stopped_by(stop: threading.Event) -> Iterator[None]:
    """On a worker thread, which gets no signals, let `stop` stand for Ctrl-C."""
    before, _state.stop = _state.stop, stop
    try:
        with inside_run:
            yield
    finally:
        _state.stop = before


def raise_if_stopped() -> None:
    """Raise KeyboardInterrupt on a worker thread whose run was interrupted."""
    if _state.stop is not None and _state.stop.is_set():
        raise KeyboardInterrupt


def interruptible[Value](
    work: Callable[[], Value], cancel: Callable[[], object] | None = None
) -> Value:
    """`work()`, for native code that releases the GIL, with Ctrl-C raised at once.

    Python handles a signal only between its own instructions. So the work runs on a helper thread
    while the caller waits. After Ctrl-C, `cancel()` asks it to end. It may go on for a while, so
    the caller must not use the objects of the interrupted work again.
    """
    if _state.helper is None or _state.helper.process != os.getpid():  # a fork copies no thread
        _state.helper = _Helper()
    done = threading.Lock()
    done.acquire()
    outcome: list[Any] = []
    try:
        _state.helper.inbox.put((work, outcome, done))
        while not done.acquire(timeout=_POLLING_SECONDS):
            raise_if_stopped()
    except BaseException:
        _state.helper = None
        if cancel is not None and not outcome:
            cancel()
            done.acquire(timeout=_GRACE_SECONDS)
        raise
    value, error = outcome
    if error is not None:
        raise error
    return value


class _Helper:
    """A thread that serves one caller, and ends once that caller drops it."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_serve, args=[self.inbox], name="mgen solver", daemon=True).start()
        weakref.finalize(self, self.inbox.put, None).atexit = False


def _serve(inbox: queue.SimpleQueue[Any]) -> None:
    while (job := inbox.get()) is not None:
        work, outcome, done = job
        try:
            outcome += work(), None
        except BaseException as error:
            outcome += None, error
        del job, work, outcome  # or the last model would stay in memory
        done.release()
