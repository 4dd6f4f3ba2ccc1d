"""What every kind of run shares: its history, callback, progress display, Ctrl-C and errors."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mgen.contracts.result import Outcome, Status
from mgen.interrupts import inside_run, is_nested, raise_if_stopped
from mgen.loop.options import Options
from mgen.reports.history import History, Iteration, relative_gap

logger = logging.getLogger("mgen")


class Driver[ResultT: Outcome](ABC):
    """An iterable of `Iteration`s. Write `_step` and `result`.

    Attributes
    ----------
    ending : (Status, message) or None
        The first reason to stop.
    deadline : float
        The `time.perf_counter()` reading at which the time limit is reached.
    """

    def __init__(self, options: Options, history: History | None = None) -> None:
        self.options, self.history = options, history or History()
        self.ending: tuple[Status, str] | None = None
        self.seconds = self.history[-1].seconds if self.history else 0.0
        now, limit = time.perf_counter(), options.time_limit
        self.deadline = math.inf if limit is None else now + limit
        self._started = now - self.seconds

    @abstractmethod
    def _step(self) -> Iteration:
        """Do some work, call `end` if that was the last, and return `_record(...)`."""

    @property
    @abstractmethod
    def result(self) -> ResultT:
        """The best solution and bound so far."""

    def _finish(self) -> None:
        """Called when the run has ended, in whatever way."""
        self.seconds = time.perf_counter() - self._started
        logger.info("%s: %s", *self.ending or ())

    def end(self, status: Status, message: str) -> None:
        """End the run, unless it has ended."""
        self.ending = self.ending or (status, message)

    def interrupt(self) -> None:
        """End the run here, and keep its best solution."""
        self.end(Status.INTERRUPTED, "stopped by the user")
        self._finish()

    def to_the_end(self) -> ResultT:
        """Take all steps. Ctrl-C ends the run, and within another run passes on to that one."""
        try:
            for _ in self:
                pass
        except KeyboardInterrupt as error:
            self.interrupt()
            if is_nested():
                error.partial_result = self.result  # type: ignore[attr-defined]
                raise
        return self.result

    def __iter__(self) -> Iterator[Iteration]:
        if not self.options.progress:
            return self
        from mgen.reports.progress import shown  # rich is slow to import

        return shown(self)

    def __next__(self) -> Iteration:
        if self.ending is not None:
            raise StopIteration
        try:
            with inside_run:
                raise_if_stopped()
                record = self._step()
                if self.options.callback is not None and self.options.callback(record):
                    self.end(Status.INTERRUPTED, "the callback asked to stop")
            if self.ending is not None:
                self._finish()
        except Exception as error:
            self.end(Status.INTERRUPTED, f"{type(error).__name__} was raised")
            with suppress(Exception):  # a second failure must not hide the first
                self._finish()
            if not hasattr(error, "partial_result"):
                error.add_note("The best solution so far is in this exception's `partial_result`.")
            error.partial_result = self.result  # type: ignore[attr-defined]
            if isinstance(error, StopIteration):  # which the caller would take for the run's end
                raise RuntimeError("a master or a callback raised StopIteration") from error
            raise
        return record

    def _record(self, objective: float | None, bound: float | None, **counts: Any) -> Iteration:
        """Append an iteration. `counts` are its other fields, but for its number and `seconds`."""
        before, self.seconds = self.seconds, time.perf_counter() - self._started
        inside = counts["master_seconds"] + counts["pricing_seconds"]
        counts["other_seconds"] = max(self.seconds - before - inside, 0.0)
        sides = objective, bound, relative_gap(objective, bound)
        record = Iteration(len(self.history) + 1, *sides, seconds=self.seconds, **counts)
        self.history.append(record)
        logger.info("%s", record)
        return record
