"""How hot loops are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# The user's cache comes before the package's folder. Files left there outlive an uninstall, and
# Python would then import the empty folders in place of a later editable install.
_CACHE_PLACES = "UserProvidedCacheLocator,UserWideCacheLocator,InTreeCacheLocator"


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator: `numba.njit` with these options, cached on disk, and releasing the GIL."""

    def decorate(function: Function) -> Function:
        config: Any = numba.config
        chosen = config.CACHE_LOCATOR_CLASSES
        config.CACHE_LOCATOR_CLASSES = chosen or _CACHE_PLACES
        try:
            dispatcher: Any = numba.njit(cache=True, nogil=True, **options)(function)
        finally:
            config.CACHE_LOCATOR_CLASSES = chosen
        return dispatcher

    return decorate
