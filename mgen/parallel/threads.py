"""A crew of threads, which use the caller's own objects."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from mgen.contracts.oracle import PricingOracle
from mgen.interrupts import raise_if_stopped
from mgen.numerics.threads import one_blas_thread
from mgen.numerics.work_queue import share_work
from mgen.parallel.crew import Crew, Job, Outcome


class ThreadCrew(Crew):
    """One task for each thread takes parts from a common queue."""

    def __init__(self, parts: Sequence[Any], executor: Executor, n_threads: int) -> None:
        self.n_parts = len(parts)
        self._parts, self._executor, self._n_threads = parts, executor, n_threads
        self._group_of = _groups(parts)

    def _run(
        self, job: Job, positions: Sequence[int], lasting: Sequence[object], deadline: float
    ) -> Outcome:
        groups: dict[int, list[int]] = {}
        for position in positions:
            groups.setdefault(self._group_of[position], []).append(position)
        outcome, n_tasks = Outcome({}, {}), min(self._n_threads, len(groups))

        def run_group(group: list[int]) -> None:
            for position in group:
                raise_if_stopped()
                if position > min(list(outcome.errors), default=position):
                    return
                try:
                    outcome.results[position] = job(self._parts[position], position)
                except Exception as error:
                    outcome.errors[position] = error

        with one_blas_thread if n_tasks > 1 else nullcontext():
            share_work(run_group, groups.values(), self._executor, n_tasks)
        return outcome

    def close(self) -> None:
        """Threads hold nothing between jobs."""


def _groups(parts: Sequence[Any]) -> list[int]:
    """A label for each part. Parts that share an oracle get one label, and so one thread."""
    labels = list(range(len(parts)))
    first_user: dict[int, int] = {}
    for position, part in enumerate(parts):
        for owner in _owners(part, set()):
            old, new = labels[position], labels[first_user.setdefault(owner, position)]
            if old != new:
                labels = [new if label == old else label for label in labels]
    return labels


def _owners(part: Any, seen: set[int]) -> Iterator[int]:
    """The ids of the part and of the oracles that it wraps. A plain function has no state."""
    part = part.__self__ if isinstance(part, MethodType) else part
    if isinstance(part, FunctionType | partial) or id(part) in seen:
        return
    seen.add(id(part))
    yield id(part)
    for value in getattr(part, "__dict__", {}).values():
        for inner in value if isinstance(value, list | tuple) else (value,):
            if isinstance(inner, PricingOracle | MethodType):
                yield from _owners(inner, seen)
