"""A crew on a pool of processes.

A pool gives a task to whichever worker is free, and cannot be told otherwise. So a task runs any
waiting share that its worker holds, and one that finds none is sent again.
"""

import time

from mgen.parallel.remote import PATIENCE, RemoteCrew, Share, Turn
from mgen.parallel.worker import Reply, serve

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2e-4, 0.02


class PoolCrew(RemoteCrew):
    """A worker turns down a second share, so that the shares spread over the pool."""

    _has_vacancy = True  # as far as is known, some worker has no share

    def _dispatch(self, turn: Turn) -> None:
        if len(turn.tasks) >= len(turn.waiting):
            return  # each of them may be at work on a share
        waited = time.perf_counter() - turn.misses[0] if turn.misses else 0.0
        for share in [share for share in turn.waiting if share not in turn.tasks.values()]:
            if share.home is not None and turn.misses and self._has_gone(share, waited):
                self._lose(turn, share)
            may_double = waited > PATIENCE or share in turn.losses
            if share in turn.waiting and share.home is None and (self._has_vacancy or may_double):
                content = self._delivery(share)
                order = self._order(turn, [share])._replace(may_double=may_double)
                turn.tasks[self._executor.submit(serve, order, content)] = share
        if len(turn.tasks) < len(turn.waiting):
            order = self._order(turn, [s for s in turn.waiting if s not in turn.tasks.values()])
            if turn.misses:
                order = order._replace(pause=min(max(waited, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            for _ in range(self._n_workers - len(turn.tasks)):
                turn.tasks[self._executor.submit(serve, order, None)] = None

    def _note_miss(self, turn: Turn, share: Share | None, reply: Reply) -> None:
        # Once a delivery is turned down, small tasks look for a vacant worker before the next.
        self._has_vacancy = reply.is_vacant or (self._has_vacancy and share is None)
        turn.misses.append(time.perf_counter())

    def _has_gone(self, share: Share, waited: float) -> bool:
        """Python's pools and loky's list their processes. Of others, only silence tells."""
        processes = getattr(self._executor, "_processes", None)
        return share.home not in processes if isinstance(processes, dict) else waited > PATIENCE
