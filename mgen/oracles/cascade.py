"""Cheap oracles first, the exact one last."""

from typing import Any

from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced, as_oracle
from mgen.oracles.wrapper import Wrapper


class Cascade(Wrapper):
    """Ask the oracles in order, until one finds an improving column or is exact.

    All of them must search the same columns. The last one's claims prove the bound, and it alone
    has to obey decisions and to price generated rows.
    """

    def __init__(self, *oracles: OracleLike) -> None:
        if not oracles:
            raise ValueError("a Cascade needs at least one oracle")
        super().__init__(oracles[-1])
        self.oracles = [*map(as_oracle, oracles[:-1]), self.oracle]
        self._speaker = self.oracle

    @property
    def name(self) -> str:
        return self._speaker.name

    @property
    def is_built_in(self) -> bool:
        return all(oracle.is_built_in for oracle in self.oracles)

    def price(self, duals: Duals) -> Priced[Any]:
        is_restricted = duals.added_rows or duals.decisions or duals.decisions.limits is not None
        for oracle in self.oracles[:-1]:
            self._speaker = oracle
            answer = oracle.price(duals.replace(rows=duals.rows.copy()))
            if is_restricted:
                answer = Priced(c for c in answer.columns if self.improves(c, duals))
            if _is_final(answer, duals):
                return answer
        self._speaker = self.oracle
        return super().price(duals)


def _is_final(answer: Priced[Any], duals: Duals) -> bool:
    try:
        return answer.exact or any(duals.improves(column) for column in answer.columns)
    except AttributeError, ValueError:
        return True  # malformed: the loop says what is wrong with it
