"""What kind of executor this is, and how large."""

import os
import sys
from concurrent.futures import Executor
from typing import Any


def dask_client(executor: object) -> Any:
    """The Dask client that this is, or that its `get_executor` made it from. Otherwise None."""
    distributed = sys.modules.get("distributed")  # whoever has a client has imported it
    client = getattr(executor, "_client", executor)
    return client if distributed and isinstance(client, distributed.Client) else None


def worker_count(executor: Any) -> int:
    """How many tasks this executor or Dask client runs at once."""
    if (client := dask_client(executor)) is None:
        if not isinstance(executor, Executor):
            raise ValueError(
                "executor must be a concurrent.futures executor, such as ProcessPoolExecutor(4), "
                f"or a Dask client, not {executor!r}"
            )
        # Executors have no public word for it. Python's own and loky's keep this attribute.
        return getattr(executor, "_max_workers", None) or os.cpu_count() or 1
    if client.asynchronous:
        raise ValueError("executor must be a blocking Dask client, not an asynchronous one")
    if not (count := sum(client.nthreads().values())):
        raise ValueError("the Dask cluster has no worker yet: call client.wait_for_workers(n)")
    return count
