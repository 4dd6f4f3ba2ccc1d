"""Real signals at chosen moments."""

import os
import signal
import threading
import time
from contextlib import contextmanager


@contextmanager
def python_handles_sigint():
    """A test runner in the background may have inherited SIGINT as ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextmanager
def ctrl_c_after(seconds):
    """Send SIGINT then. Yields a function that gives the seconds since that moment."""
    due = time.perf_counter() + seconds
    timer = threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT])
    with python_handles_sigint():
        try:
            timer.start()
            yield lambda: time.perf_counter() - due
        finally:
            timer.cancel()
            timer.join()


@contextmanager
def ctrl_c_at_call(monkeypatch, owner, name, number):
    """Send SIGINT as `owner.name` is called for the `number`th time."""
    function, calls = getattr(owner, name), []

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) == number:
            signal.raise_signal(signal.SIGINT)
        return function(*arguments, **keywords)

    with python_handles_sigint(), monkeypatch.context() as patch:
        patch.setattr(owner, name, counted)
        yield
