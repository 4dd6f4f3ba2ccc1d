"""What the two checkers share: a short run, and every column seen in it."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import OracleLike, Priced
from mgen.oracles.wrapper import Wrapper


class Witnesses:
    """Columns known to exist. Any claim that one of them contradicts is false."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        self._by_key: dict[Hashable, Column] = {}
        self.add(columns)

    def add(self, columns: Iterable[Column]) -> None:
        """Remember these."""
        self._by_key.update({column.key(): column for column in columns})

    @property
    def columns(self) -> list[Column]:
        """All of them."""
        return list(self._by_key.values())


def cost_terms(columns: Iterable[Column], duals: Duals) -> tuple[Floats, Floats]:
    """The columns' costs, and their worth `duals.rows · coefficients`."""
    terms = np.array([(column.cost, column.dot(duals.rows)) for column in columns]).reshape(-1, 2)
    return terms[:, 0], terms[:, 1]


class Unproven(Wrapper):
    """An oracle with its claims withheld, so that a false one cannot cut a trial run short."""

    def __init__(self, oracle: OracleLike) -> None:
        super().__init__(oracle)
        self.calls: list[tuple[Duals, Priced[Any]]] = []

    def price(self, duals: Any) -> Priced[Any]:
        asked = duals.replace(rows=duals.rows.copy(), _judge=None)
        answer = super().price(duals)
        if not isinstance(answer, Priced):
            return answer
        self.calls.append((asked, answer))
        return Priced(answer.columns)


def try_random_duals(oracle: Unproven, n_trials: int, random: np.random.Generator) -> None:
    """Price changed copies of the run's duals. Each row keeps a sign that it was seen with."""
    seen = [duals for duals, _ in oracle.calls]
    seen = [duals for duals in seen if duals.cost_weight] or seen
    for _ in range(n_trials):
        first, second = (seen[pick] for pick in random.integers(len(seen), size=2))
        mixed = np.where(random.random(len(first.rows)) < 0.5, first.rows, second.rows)
        rows = mixed * random.lognormal(0, random.choice([0.03, 0.3, 1]), len(mixed))
        answer = oracle.price(first.moved(rows=rows) if first.is_movable else first)
        try:
            if not np.isfinite(cost_terms(answer.columns, first)).all():
                raise ValueError("it holds NaN or infinity")
        except (ValueError, AttributeError) as fault:
            raise OracleError(f"oracle {oracle.name} returned a bad answer: {fault}") from None
