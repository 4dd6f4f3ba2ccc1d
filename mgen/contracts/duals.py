"""The prices that a master hands to its oracles, and the reduced cost."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decisions
from mgen.contracts.coefficients import Linear
from mgen.contracts.column import Column
from mgen.contracts.row import Rows
from mgen.contracts.table import ColumnTable

_VECTORS = ("rows", "blocks", "private_rows", "added_duals")
_NONE = np.zeros(0)


class Watch(NamedTuple):
    """The fields that a copy of the duals holds back, and the names of those that were read."""

    fields: dict[str, Floats]
    read: set[str]


@dataclass(eq=False)
class Duals:
    """Dual values of the master's minimising form.

    A ≥ row has a dual ≥ 0, a ≤ row a dual ≤ 0, and a negative reduced cost improves, whether the
    master minimises or maximises. Subclass it to hand your oracles more: see `recompute`.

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
        The lazy rows, cuts and branching rows that bind columns.
    private_rows : array
        The duals of the rows that bind only ordinary variables.
    added_duals : array of shape (len(added_rows),)
        A column's reduced cost falls by `added_duals[k] * added_rows[k].entry(column)`.
    decisions : tuple of Decision
        In branch-and-price, those in force. An oracle returns only columns that they allow.
    seconds_left : float
        Until the run's time limit. A slow oracle should return what it has by then.
    accuracy : float
        An improving column this near the least reduced cost is good enough for now.
    incumbent : float
        The best solution's value on the scale of `objective`, or infinity. In a tree, that of
        the best integer solution.
    """

    rows: Floats
    cost_weight: float = 1.0
    blocks: Floats = field(default_factory=_NONE.view)
    objective: float | None = None
    block: int = 0
    added_rows: Rows = field(default_factory=Rows)
    private_rows: Floats = field(default_factory=_NONE.view)
    _: KW_ONLY
    added_duals: Floats = field(default_factory=_NONE.view)
    decisions: Decisions = field(default_factory=Decisions)
    seconds_left: float = math.inf
    accuracy: float = 0.0
    incumbent: float = math.inf
    _judge: Callable[[Column], bool] | None = field(default=None, repr=False)  # set by the loop
    _watch: Watch | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.rows = np.asarray(self.rows, dtype=float)
        self.blocks = np.asarray(self.blocks, dtype=float)
        self.added_duals = np.asarray(self.added_duals, dtype=float)
        if type(self.added_rows) is not Rows:
            self.added_rows = Rows(self.added_rows)

    @property
    def block_dual(self) -> float:
        """The dual of this block's convexity row, or 0 without one."""
        return float(self.blocks[self.block]) if len(self.blocks) else 0.0

    def reduced_cost(self, cost: float, coefficients: Any) -> float:
        """`cost_weight · cost − rows · coefficients − block_dual`, which leaves out added rows."""
        return self.own_cost(Column(cost, coefficients), self.block)

    def column_cost(self, column: Column, block: int | None = None) -> float:
        """The reduced cost, with the added rows. Infinite if a decision forbids the column."""
        block = self.block if block is None else block
        cost = self.own_cost(column, block)
        if not (self.added_rows or self.decisions):
            return cost
        column = column if column.block == block else column.replace(block=block)
        if not all(decision.allows(column) for decision in self.decisions):
            return math.inf
        pairs = zip(self.added_duals.tolist(), self.added_rows, strict=True)
        return cost - sum(dual * row.entry(column) for dual, row in pairs if dual)

    def own_cost(self, column: Column, block: int) -> float:
        """The part of the reduced cost that comes from the master's own rows."""
        cost = self.cost_weight * column.cost - column.dot(self.rows)
        return cost - float(self.blocks[block]) if len(self.blocks) and not column.is_ray else cost

    def added_costs(self, table: ColumnTable) -> Floats:
        """The other part, for many columns at once."""
        costs = -self.added_rows.worth(self.added_duals, table)
        return np.where(self.decisions.allow(table), costs, np.inf) if self.decisions else costs

    def terms(self, column: Column, block: int) -> float:
        """The sum of the absolute terms in `own_cost`, against which its rounding is judged."""
        own = abs(float(self.blocks[block])) if len(self.blocks) else 0.0
        return abs(self.cost_weight * column.cost) + column.magnitude(self.rows) + own

    def variable_prices(self, n_variables: int) -> Floats:
        """What the `Linear` rows take off the reduced cost for one unit of each variable."""
        if (batch := self.added_rows.batches.get(Linear)) is None:
            return np.zeros(n_variables)
        if self._watch is not None:
            self._watch.read.add("linear")
        return batch[1].prices(self.unwatched_duals[batch[0]], self.block, n_variables)

    def improves(self, column: Column) -> bool:
        """Whether the loop would add this column: it is new, and its reduced cost is negative."""
        if self._judge is not None:
            return self._judge(column)
        return self.column_cost(column) < 0

    def recompute(self) -> None:
        """Bring a subclass's own fields into line with `rows`, which the loop has just changed.

        Without this method, duals that have more fields are priced only as the master gave them.
        """

    @property
    def is_movable(self) -> bool:
        """Whether a blended, scaled or edited copy is still right."""
        return not self.has_own_fields or type(self).recompute is not Duals.recompute

    @property
    def has_own_fields(self) -> bool:
        """Whether a subclass, or a master, has given it more attributes."""
        return not vars(self).keys() <= Duals.__dataclass_fields__.keys()

    def replace(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes changed."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **attributes)
        return twin

    def moved(self, **attributes: Any) -> Self:
        """As `replace`, for other dual values."""
        twin = self.replace(**attributes)
        twin.recompute()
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
        return self.moved(objective=keep * self.objective + share * other.objective, **mixed)

    def scaled(self, factor: float) -> Self:
        """Every dual value, and their objective, times `factor`."""
        assert self.objective is not None
        vectors = {name: factor * getattr(self, name) for name in _VECTORS}
        return self.moved(objective=factor * self.objective, **vectors)

    def watched(self) -> tuple[Self, set[str]]:
        """A copy, and a set that hears whether `rows` or `added_duals` is read from it."""
        watch = Watch({"rows": self.rows, "added_duals": self.added_duals}, set())
        twin = self.replace(_watch=watch)
        for name in watch.fields:
            vars(twin).pop(name, None)
        return twin, watch.read

    @property
    def unwatched_duals(self) -> Floats:
        """`added_duals`, for mgen's own use: reading them here does not count as pricing them."""
        return self.added_duals if self._watch is None else self._watch.fields["added_duals"]

    def without(self, places: list[int]) -> Self:
        """A copy with zero duals on these added rows, which is watched as these are."""
        duals = self.unwatched_duals.copy()
        duals[places] = 0.0
        if self._watch is None:
            return self.replace(added_duals=duals)
        twin = self.replace(
            _watch=Watch(self._watch.fields | {"added_duals": duals}, self._watch.read)
        )
        vars(twin).pop("added_duals", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        held_back = {name: getattr(self, name) for name in ("rows", "added_duals")}
        return {**self.__dict__, **held_back, "_judge": None, "_watch": None}

    if not TYPE_CHECKING:  # where it would hide every misspelt name

        def __getattr__(self, name: str) -> Floats:
            if self._watch is None or name not in self._watch.fields:
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            self._watch.read.add(name)
            return vars(self).setdefault(name, self._watch.fields[name])
