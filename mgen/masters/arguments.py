"""Checks on the arguments that several masters take."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.master import MasterProblem
from mgen.contracts.tolerances import Tolerances
from mgen.lp.polyhedron import is_empty


def check_columns(
    master: MasterProblem[Any, Any], columns: Sequence[Column], what: str, n_rows: int
) -> None:
    """Raise ValueError for a column that the user gave, and that does not fit the master."""
    ones = np.ones(n_rows)
    for position, column in enumerate(columns):
        try:
            if not math.isfinite(column.cost + column.dot(ones)):
                raise ValueError("it holds NaN or infinity")
            if not 0 <= column.block < max(len(master.blocks), 1):
                raise ValueError(f"the master has no block {column.block}")
        except ValueError as fault:
            raise ValueError(f"{what} {position} is bad: {fault}") from None


def check_costs(master: MasterProblem[Any, Any], columns: Sequence[Column]) -> None:
    """Raise ValueError for a column that breaks the promise of `min_column_cost`."""
    if promised := master.min_column_cost:
        least = min((column.cost for column in columns), default=math.inf)
        if least < promised * (1 - 1e-12):
            raise ValueError(f"a column costs {least:g}, below min_column_cost={promised:g}")


def check_promises(master: MasterProblem[Any, Any], may_be_negative: bool) -> None:
    """`may_be_negative` says whether the objective, without the columns' costs, can be."""
    for name in ("max_total_weight", "min_column_cost"):
        value = getattr(master, name)
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    if master.min_column_cost and (master.maximize or master.blocks or may_be_negative):
        raise ValueError(
            "min_column_cost gives a bound only when the master minimises, has no blocks, and "
            "its objective is known to be nonnegative. Use max_total_weight instead"
        )


def row_ranges(lower: ArrayLike | None, upper: ArrayLike | None) -> tuple[Floats, Floats]:
    """Both sides as read-only vectors of one length."""
    sides = [
        np.atleast_1d(Tolerances.with_infinities(default if side is None else side))
        for side, default in ((lower, -np.inf), (upper, np.inf))
    ]
    both_given = np.ndim(lower) and np.ndim(upper)  # type: ignore[arg-type]
    if max(side.ndim for side in sides) > 1 or (both_given and sides[0].shape != sides[1].shape):
        raise ValueError(
            "row_lower and row_upper must be vectors of one length, not of shapes "
            f"{sides[0].shape} and {sides[1].shape}"
        )
    zeros = np.zeros(sides[0].shape if len(sides[1]) == 1 else sides[1].shape)
    row_lower, row_upper = read_only(sides[0] + zeros), read_only(sides[1] + zeros)
    for row in is_empty(row_lower, row_upper).nonzero()[0]:
        raise empty_interval_error(f"row {row}", row_lower[row], row_upper[row])
    return row_lower, row_upper


def read_only(numbers: Floats) -> Floats:
    """A copy that cannot be edited."""
    copy = numbers.copy()
    copy.flags.writeable = False
    return copy


def edit_error(what: str) -> ValueError:
    """For an edit that a kept model would not see."""
    return ValueError(f"{what} is read-only: build a new master, and pass warm_start=result")


def empty_interval_error(what: str, lower: float, upper: float) -> ValueError:
    """For bounds that cross."""
    return ValueError(f"{what} has the bounds [{lower}, {upper}], between which no number lies")
