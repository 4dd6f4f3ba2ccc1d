"""Cheap oracles first, the exact one last."""

from typing import Any

from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced, PricingOracle, as_oracle


class Cascade(PricingOracle[Any, Duals]):
    """Ask the oracles in order, until one finds an improving column or is exact.

    All of them must search the same columns. The last one's claims prove the bound.
    """

    def __init__(self, *oracles: OracleLike) -> None:
        if not oracles:
            raise ValueError("a Cascade needs at least one oracle")
        self.oracles = [as_oracle(oracle) for oracle in oracles]
        self._speaker = self.oracles[-1]
        self.obeys_boxes = self._speaker.obeys_boxes
        self.has_whole_costs = self._speaker.has_whole_costs

    @property
    def name(self) -> str:
        return self._speaker.name

    @property
    def is_built_in(self) -> bool:
        return all(oracle.is_built_in for oracle in self.oracles)

    def revalidate(self, column: Any) -> Any:
        return self.oracles[-1].revalidate(column)

    def price(self, duals: Duals) -> Priced[Any]:
        for oracle in self.oracles[:-1]:
            self._speaker = oracle
            answer = oracle.price(duals.replace(rows=duals.rows.copy()))
            if duals.decisions and not oracle.obeys_boxes:
                answer = Priced(filter(duals.improves, answer.columns))
            if _is_final(answer, duals):
                return answer
        self._speaker = self.oracles[-1]
        return self._speaker.price(duals)


def _is_final(answer: Priced[Any], duals: Duals) -> bool:
    try:
        return answer.exact or any(duals.improves(column) for column in answer.columns)
    except AttributeError, ValueError:
        return True  # malformed: the loop says what is wrong with it
