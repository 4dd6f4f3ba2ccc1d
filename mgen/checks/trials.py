"""What the two checkers share: a short run, and every column seen in it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, Priced, PricingOracle, as_oracle


class Witnesses:
    """Columns known to exist. Any claim that one of them contradicts is false."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        self._by_key: dict[Hashable, Column] = {}
        self.add(columns)

    def add(self, columns: Iterable[Column]) -> None:
        """Remember these."""
        self._by_key.update({column.key() or id(column): column for column in columns})

    @property
    def columns(self) -> list[Column]:
        """All of them."""
        return list(self._by_key.values())


def cost_terms(columns: Iterable[Column], duals: Duals) -> tuple[Floats, Floats]:
    """The columns' costs, and their worth `duals.rows · coefficients`."""
    terms = np.array([(column.cost, column.dot(duals.rows)) for column in columns]).reshape(-1, 2)
    return terms[:, 0], terms[:, 1]


class Unproven(PricingOracle[Any, Any]):
    """An oracle with its claims withheld, so that a false one cannot cut a trial run short."""

    def __init__(self, oracle: OracleLike) -> None:
        self.oracle = as_oracle(oracle)
        self.calls: list[tuple[Duals, Priced[Any]]] = []

    @property
    def name(self) -> str:
        return self.oracle.name

    def price(self, duals: Any) -> Priced[Any]:
        asked = duals.replace(rows=duals.rows.copy(), _judge=None)
        answer = self.oracle.price(duals)
        if not isinstance(answer, Priced):
            return answer
        self.calls.append((asked, answer))
        return Priced(answer.columns)
