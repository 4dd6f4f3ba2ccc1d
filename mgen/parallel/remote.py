"""A crew of other processes.

The parts are dealt into one share for each worker, and a share stays in the process that it first
reached. So a part's state never has to travel, and does not depend on the executor's scheduling.
"""

import itertools
import logging
import math
import queue
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mgen.parallel.crew import Crew, Job, Outcome
from mgen.parallel.packing import pack, unpack
from mgen.parallel.routes import Address, DaskRoute, PoolRoute
from mgen.parallel.worker import Order, Reply

logger = logging.getLogger("mgen")

_PATIENCE = 2.0  # seconds to look for a vacant worker, or for one that may have gone
_TICK = 1.0  # seconds between looks for tasks that can never run
_MOST_LOSSES = 3  # of one share in one job; after that the job itself is what kills workers
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2e-4, 0.02


@dataclass(eq=False)
class _Share:
    """`key` names this copy of the parts, and `home` is where it is, or is going."""

    positions: range
    content: bytes | None
    key: int
    home: Address | None = None
    is_home: bool = False
    lasting: set[int] = field(default_factory=set)  # the numbers of the objects that it has


class _Task(NamedTuple):
    turn: int
    share: _Share | None  # None if any share may take it
    is_delivery: bool
    address: Address | None


@dataclass
class _Turn:
    """One job on its way. `waiting` has the positions of each share that has yet to answer."""

    job: Job | None
    waiting: dict[_Share, list[int]]
    outcome: Outcome = field(default_factory=lambda: Outcome({}, {}))
    losses: list[_Share] = field(default_factory=list)
    first_miss: float = math.inf
    pause: float = 0.0
    has_vacancy: bool = True

    @property
    def is_impatient(self) -> bool:
        return time.perf_counter() > self.first_miss + _PATIENCE


class RemoteCrew(Crew):
    """Part k is in share k mod n. `names` are what messages call the parts."""

    def __init__(
        self,
        parts: Sequence[Any],
        names: Sequence[str],
        route: PoolRoute | DaskRoute,
        n_workers: int,
    ) -> None:
        self.n_parts = len(parts)
        self._parts, self._names, self._route, self._n_workers = parts, names, route, n_workers
        self._id, self._numbers, self._turn = uuid.uuid4().hex, itertools.count(), 0
        count = min(n_workers, len(parts))
        dealt = [range(first, len(parts), count) for first in range(count)]
        self._shares = [_Share(own, self._packed(own), next(self._numbers)) for own in dealt]
        self._lasting: dict[int, tuple[int, bytes, object]] = {}  # by id: number, bytes, object
        self._tasks: dict[Any, _Task] = {}  # by future
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._is_closed = self._is_busy = False

    def _packed(self, positions: range) -> bytes:
        try:
            return pack({position: self._parts[position] for position in positions})
        except Exception as error:
            if len(positions) > 1:
                for position in positions:
                    self._packed(range(position, position + 1))
            raise TypeError(
                f"{self._names[positions[0]]} cannot be sent to another process: {error}. Give it "
                "__getstate__ and __setstate__, or use a ThreadPoolExecutor"
            ) from None

    def _run(
        self, job: Job, positions: Sequence[int], lasting: Sequence[object], deadline: float
    ) -> Outcome:
        if self._is_closed:
            raise RuntimeError("these workers were released when their `with` block ended")
        self._lasting = {
            id(item): self._lasting.get(id(item)) or (next(self._numbers), pack(item), item)
            for item in lasting
        }
        turn = _Turn(job, {})
        for position in positions:
            turn.waiting.setdefault(self._shares[position % len(self._shares)], []).append(position)
        try:
            self._complete(turn, deadline)
        finally:
            self._is_busy = bool(turn.waiting)
            for share in turn.waiting:
                share.lasting = set()  # it may or may not have seen this job
        return turn.outcome

    def close(self) -> None:
        """Free what the workers hold. One that is still busy is not waited for."""
        if not self._is_closed:
            self._is_closed = True
            thread = threading.Thread(target=self._release, daemon=True)
            thread.start()
            thread.join(0.1 if self._is_busy else _PATIENCE)

    def _release(self) -> None:
        with suppress(BaseException):  # the executor is closed or broken, and its memory gone
            while self._tasks:
                self._wait(_Turn(None, {}), _TICK)
            self._lasting = {}
            self._complete(_Turn(None, {s: [] for s in self._shares if s.is_home}), math.inf)

    def _complete(self, turn: _Turn, deadline: float) -> None:
        self._turn += 1
        while turn.waiting:
            self._dispatch(turn)
            self._wait(turn, min(max(deadline - time.perf_counter(), 0.0), _TICK))
            if time.perf_counter() >= deadline and self._finished.empty():
                return

    def _wait(self, turn: _Turn, seconds: float) -> None:
        try:
            future = self._finished.get(timeout=seconds)
        except queue.Empty:
            self._route.cancel_stranded({key: task.address for key, task in self._tasks.items()})
        else:
            self._receive(turn, future)

    def _dispatch(self, turn: _Turn) -> None:
        """Send tasks, unless enough are on their way for all the shares that must answer."""
        tasks = [t for t in self._tasks.values() if t.turn == self._turn or t.is_delivery]
        if len(tasks) >= len(turn.waiting) and all(t.turn == self._turn for t in tasks):
            return
        if turn.first_miss < math.inf:
            self._find_losses(turn)
            turn.pause = min(max(2 * turn.pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        aimed_at = {task.share for task in tasks}
        unserved = [share for share in turn.waiting if share not in aimed_at]
        if not unserved:
            return
        order = self._order(turn, unserved)
        for share in list(unserved):
            if not share.is_home and (turn.has_vacancy or turn.is_impatient):
                self._deliver(turn, order, share)
            elif self._route.can_aim:
                self._send(replace(order, wanted={share.key: turn.waiting[share]}), share)
            else:
                continue
            unserved.remove(share)
        if len(unserved) > sum(task.share is None for task in tasks):
            busy = sum(t.turn == self._turn for t in self._tasks.values())
            for _ in range(max(self._n_workers - busy, 1)):
                self._send(order, None)

    def _order(self, turn: _Turn, shares: list[_Share]) -> Order:
        numbers = {identity: number for identity, (number, _, _) in self._lasting.items()}
        lasting = {
            number: None if all(number in share.lasting for share in shares) else content
            for number, content, _ in self._lasting.values()
        }
        job = None if turn.job is None else pack(turn.job, numbers)
        wanted = {share.key: turn.waiting[share] for share in shares}
        is_alone = len(self._shares) == 1
        return Order(self._id, self._turn, job, lasting, wanted, is_alone, pause=turn.pause)

    def _deliver(self, turn: _Turn, order: Order, share: _Share) -> None:
        share.content = share.content or self._packed(share.positions)
        share.home = self._route.roomiest(s.home for s in self._shares if s is not share)
        may_double = self._route.can_aim or turn.is_impatient or share in turn.losses
        order = replace(order, wanted={share.key: turn.waiting[share]}, may_double=may_double)
        self._send(order, share, share.content)

    def _send(self, order: Order, share: _Share | None, delivery: bytes | None = None) -> None:
        address = share.home if share else None
        future = self._route.send(order, delivery, address)
        self._tasks[future] = _Task(self._turn, share, delivery is not None, address)
        future.add_done_callback(self._finished.put)

    def _receive(self, turn: _Turn, future: Any) -> None:
        task = self._tasks.pop(future)
        try:
            address, reply = future.result()
        except self._route.lost_errors:
            address, reply = None, Reply()
        share = next((share for share in self._shares if share.key == reply.key), None)
        if share is not None and task.is_delivery:
            share.home, share.is_home, share.content = address, True, None
        if task.turn != self._turn:
            return
        if share in turn.waiting:
            assert share is not None
            del turn.waiting[share]
            self._take(turn.outcome, share, reply)
            return
        turn.first_miss = min(turn.first_miss, time.perf_counter())
        if not self._route.can_aim:
            turn.has_vacancy = reply.is_vacant or (turn.has_vacancy and not task.is_delivery)
        elif task.share in turn.waiting and address in (None, task.share.home):
            self._lose(turn, task.share)  # a new worker may have taken a dead one's address

    def _take(self, outcome: Outcome, share: _Share, reply: Reply) -> None:
        share.lasting = set() if reply.errors else {entry[0] for entry in self._lasting.values()}
        outcome.results.update(unpack(reply.results) if reply.results else {})
        outcome.errors.update({at: unpack(error) for at, error in reply.errors.items()})
        if reply.unsent is not None:
            note = f"The answer of {self._names[reply.unsent]} cannot be pickled, and must travel."
            outcome.errors[reply.unsent].add_note(note)

    def _find_losses(self, turn: _Turn) -> None:
        aimed_at = {task.share for task in self._tasks.values()}
        for share in list(turn.waiting):
            if share.is_home and share.home is not None and share not in aimed_at:
                is_alive = self._route.is_alive(share.home)
                if not is_alive and (is_alive is not None or turn.is_impatient):
                    self._lose(turn, share)

    def _lose(self, turn: _Turn, share: _Share) -> None:
        """Its worker has gone, so it starts again elsewhere from the caller's own parts."""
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
        share.key, share.home, share.is_home = next(self._numbers), None, False
        share.lasting, turn.has_vacancy = set(), True
