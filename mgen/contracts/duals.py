"""The prices that a master hands to its oracles."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decisions
from mgen.contracts.column import Column
from mgen.contracts.row import Row

_VECTORS = ("rows", "blocks", "private_rows", "decision_rows")


@dataclass(eq=False)
class Duals:
    """Dual values of the master's minimising form.

    A ≥ row has a dual ≥ 0, a ≤ row a dual ≤ 0, and a negative reduced cost improves, whether the
    master minimises or maximises. Subclass it to hand your oracles more.

    Attributes
    ----------
    rows : array of shape (n_rows,)
    cost_weight : float
        1 when minimising, −1 when maximising, 0 for the Farkas ray of an infeasible master.
    blocks : array of shape (n_blocks,)
        The duals of the convexity rows. Empty when the master has none.
    objective : float or None
        The dual objective of the minimising form. A master that is solved exactly may leave it
        out, since it then equals `cost_weight` times the primal objective.
    block : int
        The block that the receiving oracle prices.
    added_rows : tuple of Row
        The generated rows that bind columns. Theirs are the last entries of `rows`.
    private_rows : array
        The duals of the rows that bind only ordinary variables.
    decisions : tuple of Decision
        In branch-and-price, those in force. An oracle returns only columns that they allow.
    decision_rows : array
        The duals of the decisions' rows. A column has no coefficients there, but its reduced cost
        falls by `decision_rows[k] * decisions.rows[k].entry(column)`.
    seconds_left : float
        Until the run's time limit. A slow oracle should return what it has by then.
    """

    rows: Floats
    cost_weight: float = 1.0
    blocks: Floats = field(default_factory=lambda: np.zeros(0))
    objective: float | None = None
    block: int = 0
    added_rows: tuple[Row, ...] = ()
    private_rows: Floats = field(default_factory=lambda: np.zeros(0))
    decisions: Decisions = field(default_factory=Decisions, kw_only=True)
    decision_rows: Floats = field(default_factory=lambda: np.zeros(0), kw_only=True)
    seconds_left: float = field(default=math.inf, kw_only=True)
    _judge: Callable[[Column], bool] | None = field(default=None, repr=False)  # set by the loop

    def __post_init__(self) -> None:
        self.rows = np.asarray(self.rows, dtype=float)
        self.blocks = np.asarray(self.blocks, dtype=float)

    @property
    def block_dual(self) -> float:
        """The dual of this block's convexity row, or 0 without one."""
        return float(self.blocks[self.block]) if len(self.blocks) else 0.0

    def reduced_cost(self, cost: float, coefficients: Any) -> float:
        """`cost_weight · cost − rows · coefficients − block_dual`. Negative improves."""
        return self.cost_weight * cost - Column(cost, coefficients).dot(self.rows) - self.block_dual

    def improves(self, column: Column) -> bool:
        """Whether the loop would add this column: it is new, and its reduced cost is negative."""
        if self._judge is not None:
            return self._judge(column)
        return self.column_cost(column, self.block) < 0

    def column_cost(self, column: Column, block: int) -> float:
        """The reduced cost of a column of this block, and infinity if a decision forbids it."""
        cost = self.cost_weight * column.cost - column.dot(self.rows)
        if len(self.blocks) and not column.is_ray:
            cost -= float(self.blocks[block])
        if self.decisions:
            allowed, entries = self.decisions.judge([column.replace(block=block)], len(self.rows))
            return cost - float(self.decision_rows @ entries[:, 0]) if allowed[0] else math.inf
        return cost

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_judge": None}

    def replace(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes changed."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **attributes)
        return twin

    def blend(self, other: Self, share: float) -> Self:
        """`(1 − share) · self + share · other`.

        The dual function is concave, so the blended `objective` is never above the true one, and
        bounds that rest on it hold.
        """
        assert self.objective is not None
        assert other.objective is not None
        keep = 1.0 - share
        mixed = {
            name: keep * mine + share * getattr(other, name)
            for name in _VECTORS
            if len(mine := getattr(self, name))
        }
        return self.replace(objective=keep * self.objective + share * other.objective, **mixed)

    def scaled(self, factor: float) -> Self:
        """Every dual value, and their objective, times `factor`."""
        assert self.objective is not None
        vectors = {name: factor * getattr(self, name) for name in _VECTORS}
        return self.replace(objective=factor * self.objective, **vectors)
