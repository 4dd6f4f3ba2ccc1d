"""What runs in a worker process. It caches shares of the parts, and runs jobs on them."""

import multiprocessing
import os
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mgen.interrupts import interruptible, stopped_by
from mgen.numerics.threads import one_blas_thread
from mgen.parallel.packing import PackingError, pack_all, pack_error, unpack


class Order(NamedTuple):
    """One task. It runs the job on one of the wanted shares, if its process holds any.

    Attributes
    ----------
    crew : str
    turn : int
        Grows with each of the crew's jobs. A share does each turn once.
    job : bytes, or None to drop the shares
    lasting : dict
        The job's lasting objects by number. One that the shares have already is None.
    wanted : dict
        For each share's token, the positions of the parts to use.
    is_alone : bool
        The crew has one share, so BLAS may keep its threads.
    may_double : bool
        Take a delivered share even if this worker has one.
    pause : float
        Seconds to wait if there is nothing to do, so that the next task goes to another worker.
    """

    crew: str
    turn: int
    job: bytes | None
    lasting: dict[int, bytes | None]
    wanted: dict[int, list[int]]
    is_alone: bool
    may_double: bool = True
    pause: float = 0.0


class Reply(NamedTuple):
    """The token of the share that did the job, or None, and its packed results or first error."""

    token: int | None = None
    process: int = 0
    results: bytes | None = None
    error: bytes | None = None
    position: int = 0  # of the error
    is_unsent: bool = False  # the error is that a result could not be packed
    is_vacant: bool = False  # this worker has no share of the crew


@dataclass
class _Share:
    content: bytes | None
    thread: int = field(default_factory=threading.get_ident)
    parts: dict[int, Any] = field(default_factory=dict)
    lasting: dict[int, object] = field(default_factory=dict)
    turn: int = -1
    lock: threading.Lock = field(default_factory=threading.Lock)


_shares: dict[tuple[str, int], _Share] = {}
_lock = threading.Lock()


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()  # a thread that the fork did not copy may hold the old one


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def serve(order: Order, delivery: bytes | None) -> Reply:
    """Carry out an order. `delivery` holds the parts of its one wanted share."""
    with _lock:
        own = {token: share for (crew, token), share in _shares.items() if crew == order.crew}
        is_vacant = all(share.thread != threading.get_ident() for share in own.values())
        if delivery is not None and (is_vacant or order.may_double):
            (new,) = order.wanted
            own[new] = _shares[order.crew, new] = _Share(delivery)
        token = next((k for k in own if k in order.wanted and own[k].turn < order.turn), None)
        if token is not None:
            own[token].turn = order.turn
            if order.job is None:
                del _shares[order.crew, token]
                return Reply(token)
    if token is None:
        time.sleep(order.pause)
        return Reply(is_vacant=is_vacant)
    share, stop = own[token], threading.Event()

    def work() -> Reply:
        # The share is locked, since an abandoned job may still be running in another thread.
        with share.lock, nullcontext() if order.is_alone else one_blas_thread, stopped_by(stop):
            return _work(order, token, share)

    # HiGHS keeps a team of threads for each thread that calls it. A fork copies the team's record
    # but not its threads, so a MIP on the forked thread would wait for ever.
    return interruptible(work, stop.set) if _is_forked_thread() else work()


def _is_forked_thread() -> bool:
    return (
        multiprocessing.parent_process() is not None
        and multiprocessing.get_start_method(allow_none=True) == "fork"
        and threading.current_thread() is threading.main_thread()
    )


def _work(order: Order, token: int, share: _Share) -> Reply:
    assert order.job is not None
    reply, results, position = Reply(token, os.getpid()), {}, min(order.wanted[token])
    try:
        share.lasting = {
            number: share.lasting[number] if number in share.lasting else unpack(content or b"")
            for number, content in order.lasting.items()
        }
        job = unpack(order.job, share.lasting)  # first, since its clock starts here
        if share.content is not None:
            share.parts, share.content = unpack(share.content), None
        for position in order.wanted[token]:
            results[position] = job(share.parts[position], position)
    except BaseException as error:  # Ctrl-C too, which would otherwise end a Dask worker
        return reply._replace(error=pack_error(error), position=position)
    try:
        return reply._replace(results=pack_all(results))
    except PackingError as fault:
        content = pack_error(fault.error)
        return reply._replace(error=content, position=fault.position, is_unsent=True)
