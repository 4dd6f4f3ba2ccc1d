"""An oracle that stands in front of another."""

from typing import Any

from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced, PricingOracle, as_oracle
from mgen.contracts.questions import price_with_rows
from mgen.contracts.row import Row


class Wrapper(PricingOracle[Any, Duals]):
    """Passes every member of the contract on to `oracle`. Override `price`, and call `super()`."""

    def __init__(self, oracle: OracleLike) -> None:
        self.oracle = as_oracle(oracle)
        self.obeys_boxes, self.obeys_limits = self.oracle.obeys_boxes, self.oracle.obeys_limits
        self.has_whole_costs, self.is_slow = self.oracle.has_whole_costs, self.oracle.is_slow

    @property
    def name(self) -> str:
        return self.oracle.name

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and self.oracle.is_built_in

    def revalidate(self, column: Any) -> Any:
        return self.oracle.revalidate(column)

    def prices(self, row: Row) -> bool:
        return True  # `price` holds the inner oracle to that

    def price(self, duals: Duals) -> Priced[Any]:
        return price_with_rows(self.oracle, duals)

    def improves(self, column: Any, duals: Duals) -> bool:
        """Whether a column from elsewhere improves, and keeps to what the inner oracle obeys."""
        is_usable = not self.obeys_limits or duals.decisions.is_within_limits(column)
        return is_usable and duals.improves(column)
