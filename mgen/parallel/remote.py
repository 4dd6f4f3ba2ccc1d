"""What crews of other processes have in common.

The parts are dealt into one share for each worker. A share travels once, and then stays in that
worker's cache under a token. So a part's state never travels, and does not depend on scheduling.
"""

import itertools
import logging
import math
import threading
import time
import uuid
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mgen.interrupts import raise_if_stopped
from mgen.parallel.crew import Crew, Job, Outcome
from mgen.parallel.packing import PackingError, pack, pack_all, unpack, unpack_error
from mgen.parallel.worker import Order, Reply

logger = logging.getLogger("mgen")

PATIENCE = 2.0  # seconds to wait for a worker that should be free
_TICK = 0.5  # seconds between looks at the workers, while no task ends
_MOST_LOSSES = 3  # of one share in one job; after that the job itself is what kills workers


@dataclass(eq=False)
class Share:
    """Some of the parts. `content` is their pickle, and is dropped once a worker has answered."""

    positions: range
    content: bytes | None
    token: int = -1
    home: int | str | None = None  # its worker's process id, or Dask address
    lasting: set[int] = field(default_factory=set)  # the numbers of the objects that it has


@dataclass
class Turn:
    """One job on its way. A job of None frees the shares.

    Attributes
    ----------
    waiting : dict
        The positions to run, for each share that has yet to answer.
    tasks : dict
        For each task under way, the share that it is for, or None if any may take it.
    misses : list of float
        The times at which tasks came back with no work done.
    """

    number: int
    job: Job | None
    waiting: dict[Share, list[int]]
    outcome: Outcome = field(default_factory=lambda: Outcome({}, {}))
    tasks: dict[Future[Reply], Share | None] = field(default_factory=dict)
    misses: list[float] = field(default_factory=list)
    losses: list[Share] = field(default_factory=list)


class RemoteCrew(Crew):
    """Part k is in share k mod n. `names` are what messages call the parts."""

    _lost_errors: tuple[type[BaseException], ...] = (CancelledError,)

    def __init__(
        self, parts: Sequence[Any], names: Sequence[str], executor: Any, n_workers: int
    ) -> None:
        self.n_parts = len(parts)
        self._parts, self._names = parts, names
        self._executor, self._n_workers = executor, n_workers
        self._id, self._numbers = uuid.uuid4().hex, itertools.count()
        count = min(n_workers, len(parts))
        dealt = [range(first, len(parts), count) for first in range(count)]
        self._shares = [Share(positions, self._packed(positions)) for positions in dealt]
        self._lasting: dict[int, tuple[int, bytes, object]] = {}  # by id: number, bytes, object
        self._turn, self._is_closed = Turn(-1, None, {}), False

    @abstractmethod
    def _dispatch(self, turn: Turn) -> None:
        """Send the tasks that the waiting shares still need."""

    @abstractmethod
    def _note_miss(self, turn: Turn, share: Share | None, reply: Reply) -> None:
        """A task, which was for `share` or for any, has come back with no work done."""

    def _cancel_stranded(self, turn: Turn) -> None:
        """Cancel the tasks that wait for a dead worker, where a task can wait for one."""

    def _run(
        self, job: Job, positions: Sequence[int], lasting: Sequence[object], deadline: float
    ) -> Outcome:
        if self._is_closed:
            raise RuntimeError("these workers were released when their `with` block ended")
        turn = Turn(next(self._numbers), job, {})
        for position in positions:
            turn.waiting.setdefault(self._shares[position % len(self._shares)], []).append(position)
        if self._await_abandoned(deadline):
            self._lasting = {
                id(item): self._lasting.get(id(item)) or (next(self._numbers), pack(item), item)
                for item in lasting
            }
            self._complete(turn, deadline)
        return turn.outcome

    def close(self) -> None:
        """Free what the workers hold. One that is still busy is not waited for."""
        if not self._is_closed:
            self._is_closed, seconds = True, 0.1 if self._turn.waiting else PATIENCE
            thread = threading.Thread(target=self._release, daemon=True)
            thread.start()
            thread.join(seconds)

    def _release(self) -> None:
        with suppress(BaseException):  # the executor is closed or broken, and its memory gone
            self._await_abandoned(math.inf)
            self._lasting = {}
            turn = Turn(next(self._numbers), None, {s: [] for s in self._shares if s.home})
            self._complete(turn, math.inf)

    def _complete(self, turn: Turn, deadline: float) -> None:
        self._turn = turn
        while turn.waiting:
            self._dispatch(turn)
            if not self._wait(turn, deadline):
                return

    def _await_abandoned(self, deadline: float) -> bool:
        """Let the tasks end that Ctrl-C or a time limit left behind. False if they do not."""
        turn = self._turn
        while turn.waiting and turn.tasks:
            if not self._wait(turn, deadline):
                return False
        for share in turn.waiting:
            share.lasting = set()  # it may or may not have seen that job
        return True

    def _wait(self, turn: Turn, deadline: float) -> bool:
        """Wait for some task, or for a tick. Whether there is time left."""
        raise_if_stopped()
        seconds = min(max(deadline - time.perf_counter(), 0.0), _TICK)
        if not wait(turn.tasks, seconds, FIRST_COMPLETED).done:
            self._cancel_stranded(turn)
        for task in [task for task in turn.tasks if task.done()]:
            self._receive(turn, task)
        return time.perf_counter() < deadline

    def _packed(self, positions: range) -> bytes:
        try:
            return pack_all({position: self._parts[position] for position in positions})
        except PackingError as fault:
            raise TypeError(
                f"{self._names[fault.position]} cannot be sent to another process: {fault.error}. "
                "Give it __getstate__ and __setstate__, or use a ThreadPoolExecutor"
            ) from None

    def _delivery(self, share: Share) -> bytes:
        """The share's parts, under a new token so that no older copy can answer for them."""
        share.token = next(self._numbers)
        share.content = share.content or self._packed(share.positions)
        return share.content

    def _order(self, turn: Turn, shares: Sequence[Share]) -> Order:
        """The job for whichever of these shares a worker holds."""
        numbers = {identity: number for identity, (number, _, _) in self._lasting.items()}
        lasting = {
            number: None if all(number in share.lasting for share in shares) else content
            for number, content, _ in self._lasting.values()
        }
        job = None if turn.job is None else pack(turn.job, numbers)
        wanted = {share.token: turn.waiting[share] for share in shares}
        return Order(self._id, turn.number, job, lasting, wanted, len(self._shares) == 1)

    def _receive(self, turn: Turn, task: Future[Reply]) -> None:
        addressee = turn.tasks.pop(task)
        try:
            reply = task.result()
        except self._lost_errors:
            reply = Reply()
        share = next((share for share in turn.waiting if share.token == reply.token), None)
        if share is None:
            self._note_miss(turn, addressee, reply)
            return
        share.home, share.content = share.home or reply.process, None
        share.lasting = set() if reply.error else {entry[0] for entry in self._lasting.values()}
        del turn.waiting[share]
        if reply.error is None:
            turn.outcome.results.update(unpack(reply.results) if reply.results else {})
            return
        error = turn.outcome.errors[reply.position] = unpack_error(reply.error)
        if reply.is_unsent:
            name = self._names[reply.position]
            error.add_note(f"The answer of {name} cannot be pickled, and must travel.")

    def _lose(self, turn: Turn, share: Share) -> None:
        """Its worker has gone, so it starts again elsewhere from the caller's own parts."""
        share.home, share.token, share.lasting = None, -1, set()
        if turn.job is None:
            del turn.waiting[share]
            return
        first, *others = turn.waiting[share]
        names = self._names[first] + (f" and {len(others)} more" if others else "")
        turn.losses.append(share)
        if turn.losses.count(share) > _MOST_LOSSES:
            raise RuntimeError(
                f"{_MOST_LOSSES + 1} workers in a row died while they ran {names}. "
                "Look for a crash, or for a lack of memory, in their logs"
            )
        logger.warning("a worker has gone, so another one takes over %s", names)
