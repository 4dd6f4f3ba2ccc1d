"""The contract of a crew: objects that stay with an executor's workers, and jobs run on them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

Job = Callable[[Any, int], Any]  # called with a part and its position


class Outcome(NamedTuple):
    """What a job returned, and what it raised, by position."""

    results: dict[int, Any]
    errors: dict[int, BaseException]


class Crew(ABC):
    """Runs jobs on parts. Each part meets the jobs in order, and keeps its state between them."""

    n_parts: int

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`[function(part, *arguments) for part in parts]`, computed where the parts are."""
        results = self.run(partial(_call, function, arguments), range(self.n_parts))
        return [results[position] for position in range(self.n_parts)]

    def run(
        self,
        job: Job,
        positions: Sequence[int],
        lasting: Sequence[object] = (),
        deadline: float = math.inf,
    ) -> dict[int, Any]:
        """`job(part, position)` for each of these positions. The first one's error is raised.

        `lasting` are unchanging objects inside the job that later jobs will hold too. They travel
        once. A part in another process that has not answered by `deadline` is left out.
        """
        results, errors = self._run(job, positions, lasting, deadline)
        if errors:
            raise errors[min(errors)]
        return results

    @abstractmethod
    def _run(
        self, job: Job, positions: Sequence[int], lasting: Sequence[object], deadline: float
    ) -> Outcome: ...

    @abstractmethod
    def close(self) -> None:
        """Free what the workers hold. The executor stays open."""


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], part: Any, _: int) -> Any:
    return function(part, *arguments)
