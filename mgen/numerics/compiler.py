"""How hot loops are compiled."""

import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from mgen.interrupts import interruptible

# The user's cache comes before the package's folder. Files left there outlive an uninstall, and
# Python would then import the empty folders in place of a later editable install.
_CACHE_PLACES = "UserProvidedCacheLocator,UserWideCacheLocator,InTreeCacheLocator"
_LONGEST_WRITE = 600  # seconds, after which a draft in the cache has lost its writer
_numba_class: Any = CPUDispatcher
_call, _compile = _numba_class.__call__, _numba_class._compile_for_args

if hasattr(os, "register_at_fork"):
    # A child that was forked while another thread compiled would wait for that lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options, releasing the GIL, and open to Ctrl-C.

    The machine code is cached on disk wherever that is possible.
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        if type(dispatcher) is not CPUDispatcher:  # NUMBA_DISABLE_JIT is set
            return dispatcher
        loop: Any = dispatcher
        loop.__class__ = _CompiledLoop
        config: Any = numba.config
        chosen = config.CACHE_LOCATOR_CLASSES
        config.CACHE_LOCATOR_CLASSES = chosen or _CACHE_PLACES
        try:
            with suppress(RuntimeError, OSError):  # no folder is writable, or there is no source
                loop._cache = _OptionalCache(function)
        finally:
            config.CACHE_LOCATOR_CLASSES = chosen
        return loop

    return decorate


class _CompiledLoop(CPUDispatcher):
    """Raises Ctrl-C as KeyboardInterrupt, where numba would lose it or raise something else."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return _call(self, *arguments, **keywords)
        except SystemError as error:
            # A signal is handled while numba wraps the results, which it goes on doing.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if cause is None:
                raise
            raise cause from None

    def _compile_for_args(self, *arguments: Any, **keywords: Any) -> Any:
        """Compile on a helper thread: LLVM runs for seconds, and its callbacks drop exceptions."""
        work = partial(_compile, self, *arguments, **keywords)
        if global_compiler_lock.is_locked() or _is_importing():
            return work()  # the helper would wait for a lock that this thread holds
        return interruptible(work)


def _is_importing() -> bool:
    names = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return "<frozen importlib._bootstrap>" in names


class _OptionalCache(FunctionCache):
    """A cache that is full, unreadable or damaged costs only the time to compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)
            for draft in Path(self.cache_path).glob("*.nb[ci].tmp.*"):
                if draft.stat().st_mtime < time.time() - _LONGEST_WRITE:
                    draft.unlink()
