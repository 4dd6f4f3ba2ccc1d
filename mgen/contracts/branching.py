"""The contract of branching: the decisions that a rule takes, and that oracles obey."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.coefficients import Box, Boxes
from mgen.contracts.column import Column
from mgen.contracts.row import Row
from mgen.contracts.table import ColumnTable


class Decision:
    """One side of a branching. It forbids columns, adds a row to the master, or both.

    The built-in oracles obey any decision that is stated in boxes. For another kind, override
    `allows`, or give the row any function, and teach your oracle about it.

    Parameters
    ----------
    forbidden : iterable of Box
    row : Row or None
    """

    forbidden: Sequence[Box] = ()
    row: Row | None = None

    def __init__(self, forbidden: Iterable[Box] = (), row: Row | None = None) -> None:
        # Only what was given is set, so that a subclass may define either as a property.
        if boxes := [forbidden] if isinstance(forbidden, Box) else list(forbidden):
            if not all(isinstance(box, Box) for box in boxes):
                raise TypeError("forbidden takes mgen.Box objects: for more, override allows")
            self.forbidden = boxes
        if row is not None:
            self.row = row

    def allows(self, column: Column) -> bool:
        """Whether the column may be used on this side."""
        return not any(box(column) for box in self.forbidden)


class Decisions(tuple[Decision, ...]):
    """The decisions in force at a node, from the root down. Their rows are in `duals.added_rows`.

    Attributes
    ----------
    limits : array of shape (n_rows,), or None
        During a dive, the largest coefficient still of use in each row. An oracle may ignore it.
    """

    limits: Floats | None = None

    @cached_property
    def forbidden(self) -> Boxes:
        """The boxes of them all."""
        return Boxes(box for decision in self for box in decision.forbidden)

    @cached_property
    def beyond_boxes(self) -> list[Decision]:
        """The decisions that have an `allows` of their own."""
        return [decision for decision in self if type(decision).allows is not Decision.allows]

    def allow(self, table: ColumnTable) -> Flags:
        """Which of these original columns all decisions allow."""
        is_allowed = np.ones(len(table), dtype=bool)
        if self.forbidden.members:
            is_allowed &= ~self.forbidden.entries(table).any(axis=0)
        for decision in self.beyond_boxes:
            is_allowed &= table.each(decision.allows, decision, bool)
        return is_allowed

    def is_within_limits(self, column: Column) -> bool:
        """Whether no coefficient exceeds its row's limit."""
        if self.limits is None:
            return True
        rows, values = column.entries()
        return bool((values <= self.limits[rows]).all())
