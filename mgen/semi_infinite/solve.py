"""The entry point, which checks the problem."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.tolerances import Tolerances
from mgen.loop.options import Options
from mgen.numerics.threads import blas_threads_for
from mgen.semi_infinite.exchange import Exchange
from mgen.semi_infinite.family import ForAll
from mgen.semi_infinite.ordinary import Ordinary
from mgen.semi_infinite.result import SemiInfiniteResult

# These speak of the dual's columns and rows, which the user never sees.
_UNSUITED_OPTIONS = (
    "separate",
    "warm_start",
    "checkpoint",
    "checkpoint_interval",
    "resume",
    "executor",
)


def solve_semi_infinite(
    c: ArrayLike,
    families: ForAll | Iterable[ForAll],
    *,
    A_ub: Any = None,
    b_ub: ArrayLike | None = None,
    A_eq: Any = None,
    b_eq: ArrayLike | None = None,
    bounds: Any = None,
    maximize: bool = False,
    tolerance: float = 1e-12,
    **options: Any,
) -> SemiInfiniteResult:
    """Minimise `c @ x`, subject to `A(t) @ x >= b(t)` for every t of every family.

    Parameters
    ----------
    c : array of shape (n,)
    families : ForAll, or several
    A_ub, b_ub, A_eq, b_eq, bounds
        As in `scipy.optimize.linprog`, except that x is free unless `bounds` is given.
        A side or a bound of 1e20 or more is infinite.
    maximize : bool
    tolerance : float
        A violation counts as none up to `tolerance · (|A(t)| @ |x| + |b(t)|)`.
    **options
        See `Options`. `stabilization` is off unless you ask for it.
    """
    costs = np.array(c, dtype=float, ndmin=1)
    if costs.ndim != 1 or not len(costs) or not np.isfinite(costs).all():
        raise ValueError(f"c must be a vector of finite numbers, not {c!r}")
    listed = list(families) if isinstance(families, Iterable) else [families]
    if not listed or not all(isinstance(family, ForAll) for family in listed):
        raise TypeError(f"families must be one or more mgen.ForAll(...), not {families!r}")
    if not Tolerances.rounding <= tolerance < 1:
        raise ValueError(
            f"tolerance must be from {Tolerances.rounding} to below 1, not {tolerance!r}"
        )
    for name in _UNSUITED_OPTIONS:
        if name in options:
            hint = ": give it to ForAll" if name == "separate" else ""
            raise TypeError(f"solve_semi_infinite does not take `{name}`{hint}")
    settings = Options.from_keywords({"tolerance": tolerance, **options})
    ordinary = Ordinary(len(costs), A_ub, b_ub, A_eq, b_eq, bounds)
    n_points = max(each.grid_side(len(costs)) ** each.dimension for each in listed)
    with blas_threads_for(2 * n_points * len(costs)):
        return Exchange(costs, -1.0 if maximize else 1.0, listed, ordinary, settings).to_the_end()
