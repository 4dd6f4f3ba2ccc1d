"""A crew on a Dask cluster, where a share is scattered to a worker and its tasks follow it."""

import time
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import KilledWorker

from mgen.parallel.remote import RemoteCrew, Share, Turn
from mgen.parallel.worker import Reply, serve

_RETRY_SECONDS = 0.1


class DaskCrew(RemoteCrew):
    """Its executor is a client. Parts are kept out of Dask's store, which may copy or spill."""

    _lost_errors = (CancelledError, KilledWorker)

    def _dispatch(self, turn: Turn) -> None:
        for share in [share for share in turn.waiting if share not in turn.tasks.values()]:
            content = self._scatter(share) if share.home is None else None
            if share.home is None:
                time.sleep(_RETRY_SECONDS)  # until the cluster has a worker again
                return
            pinned = self._executor.get_executor(workers=[share.home], pure=False)
            turn.tasks[pinned.submit(serve, self._order(turn, [share]), content)] = share

    def _scatter(self, share: Share) -> Any:
        """Dask's future of the share's parts, on the worker with the fewest shares a thread."""
        content, threads = self._delivery(share), self._executor.nthreads()
        load = Counter(other.home for other in self._shares)
        for address in sorted(threads, key=lambda name: (load[name] / threads[name], name)):
            with suppress(OSError, KeyError):  # that worker is paused, or has just died
                future = self._executor.scatter(content, workers=[address], hash=False, timeout=1)
                share.home = address
                return future
        return None

    def _note_miss(self, turn: Turn, share: Share | None, reply: Reply) -> None:
        if share is not None:
            self._lose(turn, share)

    def _cancel_stranded(self, turn: Turn) -> None:
        living = self._executor.nthreads()
        for task, share in turn.tasks.items():
            if share is not None and share.home not in living:
                task.cancel()
