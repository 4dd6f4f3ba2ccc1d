"""Putting oracles, or any other objects, on an executor's workers."""

import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from mgen.contracts.oracle import OracleLike, _FunctionOracle, as_oracle
from mgen.contracts.questions import oracle_label
from mgen.parallel.crew import Crew
from mgen.parallel.executors import dask_client, worker_count
from mgen.parallel.pools import PoolCrew
from mgen.parallel.threads import ThreadCrew


class Placement:
    """Oracles on their workers. It serves as the `executor` of any run over these oracles."""

    def __init__(self, oracles: OracleLike | Sequence[OracleLike], executor: Any) -> None:
        self._oracles = _listed(oracles)
        count = len(self._oracles)
        names = [
            f"oracle {oracle_label(as_oracle(oracle).name, position, count)}"
            for position, oracle in enumerate(self._oracles)
        ]
        self.crew = _crew(self._oracles, names, executor)
        self.close = weakref.finalize(self, self.crew.close)  # a run may be dropped unfinished
        self.close.atexit = False

    def require(self, oracles: OracleLike | Sequence[OracleLike]) -> None:
        """Refuse other oracles than those that were placed."""
        if _listed(oracles) != self._oracles:
            raise ValueError("these workers hold other oracles: pass those that were placed")


@contextmanager
def placed(oracles: OracleLike | Sequence[OracleLike], executor: Any) -> Iterator[Placement | None]:
    """Send oracles to the workers once, for many runs.

        with placed(oracles, executor) as workers:
            for master in masters:
                mgen.solve(master, oracles, executor=workers)

    The runs must be given the same oracles in the same order, and take turns. Other processes hold
    copies, so later changes to the caller's oracles do not reach them: put what changes in the
    duals. The workers' memory is freed when the block ends.

    `executor` is a `concurrent.futures` executor or a Dask client. None yields None, and what
    another `placed` has yielded is yielded again.
    """
    if isinstance(executor, Placement):
        executor.require(oracles)
    if executor is None or isinstance(executor, Placement):
        yield executor
        return
    placement = Placement(oracles, executor)
    try:
        yield placement
    finally:
        placement.close()


def spread(parts: Sequence[Any], executor: Any) -> closing[Crew]:
    """Send any objects to the workers once, for an oracle that splits its own work.

    with spread(np.array_split(matrix, worker_count(executor)), executor) as crew:
        products = crew.map(np.dot, vector)
    """
    names = [f"{type(part).__name__} (number {position})" for position, part in enumerate(parts)]
    return closing(_crew(list(parts), names, executor))


def _crew(parts: Sequence[Any], names: Sequence[str], executor: Any) -> Crew:
    count, client = worker_count(executor), dask_client(executor)
    if isinstance(executor, ThreadPoolExecutor):
        return ThreadCrew(parts, executor, count)
    if client is None:
        return PoolCrew(parts, names, executor, count)
    from mgen.parallel.clusters import DaskCrew  # Dask is optional

    return DaskCrew(parts, names, client, count)


def _listed(oracles: OracleLike | Sequence[OracleLike]) -> list[Any]:
    """The oracles as the user wrote them, whether or not `as_oracle` has wrapped a function."""
    listed: Sequence[Any] = oracles if isinstance(oracles, Sequence) else [oracles]
    return [each.function if isinstance(each, _FunctionOracle) else each for each in listed]
