"""The contract of branching: the decisions that a rule takes, and that oracles obey."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.points import Point, variables_of
from mgen.contracts.row import Row

Flags = NDArray[np.bool_]
Condition = tuple[int, float, float]  # a variable, and the least and the most that it may be


class Box(NamedTuple):
    """The columns of `block`, or of all blocks, whose variables meet every condition.

    A condition is (variable, lower, upper). The variables of a plain column are its coefficients.
    """

    conditions: tuple[Condition, ...]
    block: int | None = None

    def __call__(self, column: Column) -> float:
        """1 if the column lies in the box, else 0. So a box can serve as a `Row`'s coefficient."""
        if column.is_ray or self.block not in (None, column.block):
            return 0
        entries = enumerate(column.variables) if isinstance(column, Point) else None
        values = dict(entries or zip(*column.entries(), strict=True))
        return all(low <= values.get(place, 0) <= high for place, low, high in self.conditions)


class Decision:
    """One side of a branching. It forbids columns, adds a row to the master, or both.

    The built-in oracles obey any decision that is stated in boxes. For another kind, override
    `allows`, or give the row any function, and teach your oracle about it.

    Attributes
    ----------
    forbidden : sequence of Box
    row : Row or None
        It may bind columns only.
    """

    forbidden: Sequence[Box] = ()
    row: Row | None = None

    def allows(self, column: Column) -> bool:
        """Whether the column may be used on this side."""
        return not any(box(column) for box in self.forbidden)


class Boxes:
    """Boxes as flat arrays. The conditions of box k stand from starts[k] to starts[k + 1]."""

    def __init__(self, boxes: Iterable[Box]) -> None:
        self.members = list(boxes)
        self.starts = np.cumsum([0, *(len(box.conditions) for box in self.members)])
        flat = np.array([part for box in self.members for part in box.conditions], dtype=float)
        places, self.lower, self.upper = flat.reshape(-1, 3).T.copy()
        self.variables = places.astype(np.int64)
        self.width = int(places.max(initial=-1)) + 1
        self.blocks = np.array([-1 if box.block is None else box.block for box in self.members])

    def where_all(self, holds: Flags) -> Flags:
        """From (n_conditions, ...), whether all of each box's hold, as (n_boxes, ...)."""
        failures = np.zeros((len(holds) + 1, *holds.shape[1:]), dtype=np.int16)
        np.cumsum(~holds, axis=0, out=failures[1:])
        return failures[self.starts[1:]] == failures[self.starts[:-1]]

    def contain(self, values: Floats, blocks: Indices) -> Flags:
        """As (n_boxes, n_columns), from the `values` (n_conditions, n_columns) of `variables`.

        Block −1 marks a ray.
        """
        inside = self.where_all((values >= self.lower[:, None]) & (values <= self.upper[:, None]))
        own = self.blocks[:, None]
        return inside & (blocks >= 0) & ((own < 0) | (own == blocks))


class Decisions(tuple[Decision, ...]):
    """The decisions in force at a node, from the root down.

    Attributes
    ----------
    rows : list of Row
        Theirs, in the order of `duals.decision_rows`.
    limits : array of shape (n_rows,), or None
        During a dive, the largest coefficient still of use in each row. An oracle may ignore it.
    """

    limits: Floats | None = None

    @cached_property
    def rows(self) -> list[Row]:
        return [decision.row for decision in self if decision.row is not None]

    @cached_property
    def boxes(self) -> Boxes:
        """Those of the rows that count a box, in order, and then all that are forbidden."""
        counted: list[Any] = [box for row in self.rows if isinstance(box := row.coefficient, Box)]
        return Boxes([*counted, *(box for decision in self for box in decision.forbidden)])

    @cached_property
    def beyond_boxes(self) -> list[Decision]:
        """The decisions that are not stated in boxes alone."""
        return [
            decision
            for decision in self
            if type(decision).allows is not Decision.allows
            or not (decision.row is None or isinstance(decision.row.coefficient, Box))
        ]

    @cached_property
    def _named_blocks(self) -> set[int | None]:
        """None stands for all."""
        return {None} if self.beyond_boxes else {box.block for box in self.boxes.members}

    def judge(
        self, columns: Sequence[Column], n_rows: int, known: tuple[Floats, Indices] | None = None
    ) -> tuple[Flags, Floats]:
        """Which columns are allowed, and their entries in `rows`, as (len(rows), len(columns)).

        `known` holds the arguments of `boxes.contain`, where the caller has them at hand.
        """
        if known is None and self._named_blocks.isdisjoint([None, *(c.block for c in columns)]):
            return np.ones(len(columns), dtype=bool), np.zeros((len(self.rows), len(columns)))
        values, blocks = known or (
            variables_of(columns, n_rows, self.boxes.width).T[self.boxes.variables],
            blocks_of(columns),
        )
        inside = self.boxes.contain(values, blocks)
        is_boxed = np.array([isinstance(row.coefficient, Box) for row in self.rows], dtype=bool)
        entries = np.empty((len(self.rows), len(columns)))
        entries[is_boxed] = inside[: is_boxed.sum()]
        allowed: Any = ~inside[is_boxed.sum() :].any(axis=0)
        for place in np.flatnonzero(~is_boxed):
            entries[place] = [self.rows[place].entry(column) for column in columns]
        for decision in self.beyond_boxes:
            allowed &= np.array([decision.allows(column) for column in columns], dtype=bool)
        return allowed, entries


def blocks_of(columns: Sequence[Column]) -> Indices:
    """Each column's block, with −1 for a ray."""
    return np.array([-1 if column.is_ray else column.block for column in columns], dtype=int)


def at_least(variable: int, value: float) -> Condition:
    """The condition variable ≥ value."""
    return variable, value, math.inf


def below(variable: int, value: float) -> Condition:
    """The condition variable < value, for whole numbers."""
    return variable, -math.inf, value - 1
