"""The contract of a pricing oracle."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.row import Row


class Priced[ColumnT: Column]:
    """An oracle's answer.

    Parameters
    ----------
    columns : iterable of Column
        Candidates. The loop drops duplicates and those that do not improve.
    exact : bool
        No column has a lower reduced cost than the best one returned. With no columns it says
        that none has a negative reduced cost.
    reduced_cost_bound : float or None
        No column has a reduced cost below this number, as `Duals.reduced_cost` counts it.
    """

    __slots__ = ("columns", "exact", "reduced_cost_bound")

    def __init__(
        self,
        columns: Iterable[ColumnT] = (),
        *,
        exact: bool = False,
        reduced_cost_bound: float | None = None,
    ) -> None:
        self.columns = list(columns)
        self.exact = exact
        self.reduced_cost_bound = reduced_cost_bound

    def __repr__(self) -> str:
        return (
            f"Priced({len(self.columns)} columns, exact={self.exact}, "
            f"reduced_cost_bound={self.reduced_cost_bound})"
        )


class PricingOracle[ColumnT: Column, DualsT: Duals](ABC):
    """Finds columns with a negative reduced cost. A plain function of the duals serves too.

    Attributes
    ----------
    obeys_boxes : bool
        It obeys every branching decision that is stated in boxes, and prices its row.
    obeys_limits : bool
        In a dive, it keeps to `duals.decisions.limits`.
    has_whole_costs : bool
        Every column costs a whole number, so `solve_integer` may round its bounds.
    is_slow : bool
        A call costs about as much as a small MIP, so a tree tries heuristics before it dives.
    """

    obeys_boxes: bool = False
    obeys_limits: bool = False
    has_whole_costs: bool = False
    is_slow: bool = False

    @abstractmethod
    def price(self, duals: DualsT) -> Priced[ColumnT]:
        """Return the best columns that you can find for these duals."""

    def prices(self, row: Row) -> bool:
        """Whether `price` accounts for this generated row even if it does not read its dual.

        That is so where all of its columns have 0 there. Otherwise mgen sees whether `price` reads
        `duals.added_duals`, itself or through `column_cost` or `variable_prices`.
        """
        return False

    def revalidate(self, column: ColumnT) -> ColumnT | None:
        """A column of a warm start or a checkpoint as it is today, or None if it is not ours.

        By default it is marked as unverified, and no proof rests on it until `price` returns it.
        """
        return column.replace(is_unverified=True)

    @property
    def name(self) -> str:
        """What messages call this oracle."""
        return type(self).__name__

    @property
    def is_built_in(self) -> bool:
        """Whether mgen itself answers for its claims."""
        return type(self).__module__.startswith("mgen.")


OracleLike = PricingOracle[Any, Any] | Callable[[Any], Priced[Any]]


class _FunctionOracle(PricingOracle[Any, Any]):
    is_built_in = False

    def __init__(self, function: Callable[[Any], Priced[Any]]) -> None:
        self.function = function

    def price(self, duals: Any) -> Priced[Any]:
        return self.function(duals)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


class _NoColumns(PricingOracle[Any, Any]):
    has_whole_costs = obeys_boxes = True

    def price(self, duals: Any) -> Priced[Any]:
        return Priced(exact=True)

    def revalidate(self, column: Any) -> None:
        return None


def as_oracles(oracles: OracleLike | Sequence[OracleLike]) -> list[PricingOracle[Any, Any]]:
    """A list of oracles, from one or from several. None at all means that there is no column."""
    listed = oracles if isinstance(oracles, Sequence) else [oracles]
    return [as_oracle(oracle) for oracle in listed] or [_NO_COLUMNS]


_NO_COLUMNS = _NoColumns()


def as_oracle(oracle: OracleLike) -> PricingOracle[Any, Any]:
    """The oracle itself, or a function wrapped as one."""
    if isinstance(oracle, PricingOracle):
        return oracle
    if isinstance(oracle, type):
        raise TypeError(f"{oracle.__name__} is a class: pass an instance, {oracle.__name__}(...)")
    if not callable(oracle):
        raise TypeError(
            f"{type(oracle).__name__} is not an oracle: subclass mgen.PricingOracle and write "
            "price(duals), or pass a function of the duals"
        )
    return _FunctionOracle(oracle)
