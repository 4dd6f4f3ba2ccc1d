"""How a task reaches a worker process: through a pool, or through a Dask client."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, Executor
from typing import Any

from mgen.parallel.worker import Order, Reply, serve

Address = int | str  # a process id in a pool, or a Dask worker's address


def dask_client(executor: object) -> Any:
    """The Dask client that this is, or that its `get_executor` made it from. Otherwise None."""
    distributed = sys.modules.get("distributed")  # whoever has a client has imported it
    client = getattr(executor, "_client", executor)
    return client if distributed and isinstance(client, distributed.Client) else None


def check_executor(executor: object) -> None:
    """Refuse what is neither an executor nor a Dask client."""
    if not isinstance(executor, Executor) and dask_client(executor) is None:
        raise ValueError(
            "executor must be a concurrent.futures executor, such as ProcessPoolExecutor(4), or a "
            f"Dask client, not {executor!r}"
        )


def worker_count(executor: Any) -> int:
    """How many tasks this executor or Dask client runs at once."""
    if (client := dask_client(executor)) is None:
        check_executor(executor)
        # Executors have no public word for it. Python's own and loky's keep this attribute.
        return getattr(executor, "_max_workers", None) or os.cpu_count() or 1
    if client.asynchronous:
        raise ValueError("executor must be a blocking Dask client, not an asynchronous one")
    if not (count := sum(client.nthreads().values())):
        raise ValueError("the Dask cluster has no worker yet: call client.wait_for_workers(n)")
    return count


class PoolRoute:
    """A pool gives a task to any worker, so tasks are sent until the right one has had one."""

    can_aim = False
    lost_errors: tuple[type[BaseException], ...] = (CancelledError,)

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def send(self, order: Order, delivery: bytes | None, address: Address | None) -> Any:
        """A future of the worker's address and its reply."""
        return self._executor.submit(_serve_in_pool, order, delivery)

    def roomiest(self, taken: Iterable[Address | None]) -> Address | None:
        """Where a share should go, given where the others are."""
        return None

    def is_alive(self, address: Address) -> bool | None:
        """None if the executor does not tell."""
        processes = getattr(self._executor, "_processes", None)
        return address in processes if isinstance(processes, dict) else None

    def cancel_stranded(self, addresses: Mapping[Any, Address | None]) -> None:
        """A pool's tasks wait for no particular worker."""


class DaskRoute:
    """A task goes to the worker named, and to another if that one has died."""

    can_aim = True

    def __init__(self, client: Any) -> None:
        from distributed import KilledWorker

        self._client = client
        self.lost_errors: tuple[type[BaseException], ...] = (CancelledError, KilledWorker)

    def send(self, order: Order, delivery: bytes | None, address: Address | None) -> Any:
        """A future of the worker's address and its reply."""
        workers = None if address is None else [address]
        if delivery is not None and workers:
            try:  # inside a task, the data would stay with the scheduler
                delivery = self._client.scatter(delivery, workers=workers, hash=False, timeout=1)
            except OSError, KeyError:  # that worker has just died
                workers = None
        placing = {"workers": workers, "allow_other_workers": True} if workers else {}
        return self._client.submit(_serve_in_dask, order, delivery, pure=False, **placing)

    def roomiest(self, taken: Iterable[Address | None]) -> Address | None:
        """Where a share should go, given where the others are."""
        load, threads = Counter(taken), self._client.nthreads()
        return min(sorted(threads), key=lambda name: load[name] / threads[name], default=None)

    def is_alive(self, address: Address) -> bool | None:
        """Whether the scheduler still knows this worker."""
        return address in self._client.nthreads()

    def cancel_stranded(self, addresses: Mapping[Any, Address | None]) -> None:
        """Cancel futures for dead workers. If all died at once, Dask gives them to no new one."""
        living = self._client.nthreads()
        for future, address in addresses.items():
            if address is not None and address not in living:
                future.cancel()


def _serve_in_pool(order: Order, delivery: bytes | None) -> tuple[Address, Reply]:
    return os.getpid(), serve(order, delivery)


def _serve_in_dask(order: Order, delivery: bytes | None) -> tuple[Address, Reply]:
    from distributed import get_worker

    return get_worker().address, serve(order, delivery)
