"""Checks on the arguments that several masters take."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.master import MasterProblem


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
