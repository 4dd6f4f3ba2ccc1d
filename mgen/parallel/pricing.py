"""Asking all the oracles at once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block
from mgen.contracts.oracle import OracleLike, Priced, as_oracle
from mgen.contracts.questions import Holds, ask, would_add
from mgen.parallel.placement import Placement

_GRACE = 1.0  # seconds past the time limit, in which workers can hand in what they have


class Answer(NamedTuple):
    """`name` is the oracle's on the worker, and `approved` the columns that `improves` passed."""

    priced: Priced[Any]
    name: str
    approved: list[Column]


@dataclass
class Question:
    """One round of pricing, as a crew's job.

    The master's columns do not travel. So `duals.improves` knows only those in `held`, which are
    the ones that it has wrongly passed in this round.
    """

    duals: Duals
    master_duals: Duals
    limits: tuple[float, float]
    n_oracles: int
    n_blocks: int
    deadline: float
    held: dict[int, list[Column]] = field(default_factory=dict)

    def __call__(self, oracle: OracleLike, position: int) -> Answer:
        block, approved = self.block(position), []

        def held(column: Column) -> bool:
            return any(known.key() == column.key() for known in self.held.get(position, ()))

        def judge(column: Column) -> bool:
            if is_added := would_add(self.master_duals, self.limits, held, block, column):
                approved.append(column)
            return is_added

        oracle, own = as_oracle(oracle), self.duals.replace(block=block, _judge=judge)
        priced = ask(oracle, position, self.n_oracles, own, self.deadline)
        return Answer(priced, oracle.name, approved)

    def block(self, position: int) -> int:
        """The block that this oracle prices."""
        return position if self.n_blocks > 1 else 0

    def __getstate__(self) -> tuple[dict[str, Any], float, Any]:
        # Clocks differ between machines, and `limits` may change while the decisions last.
        return vars(self), self.deadline - time.perf_counter(), self.duals.decisions.limits

    def __setstate__(self, state: tuple[dict[str, Any], float, Any]) -> None:
        attributes, seconds_left, limits = state
        vars(self).update(attributes, deadline=time.perf_counter() + seconds_left)
        self.duals.decisions.limits = limits


class Workers:
    """One run's use of its executor. `names` are what the oracles last called themselves."""

    def __init__(
        self,
        oracles: Sequence[OracleLike],
        n_blocks: int,
        executor: Any,
        limits: tuple[float, float],
        deadline: float,
    ) -> None:
        self._is_borrowed = isinstance(executor, Placement)
        if self._is_borrowed:
            executor.require(oracles)
        self._placement = executor if self._is_borrowed else Placement(oracles, executor)
        self._terms = limits, len(oracles), n_blocks, deadline
        self._is_given_up = False  # a worker stayed silent past the time limit
        self.names: dict[int, str] = {}

    def ask(
        self, blocks: Sequence[Block], duals: Duals, master_duals: Duals, held: Holds
    ) -> dict[int, Priced[Any]]:
        """The answers by position. One that is too late counts as empty, and proves nothing."""
        question = Question(duals, master_duals, *self._terms)
        positions = [
            position
            for position in range(question.n_oracles)
            if not blocks or blocks[question.block(position)].multiplicity != 0
        ]
        answers: dict[int, Priced[Any]] = {position: Priced() for position in positions}
        lasting = [*duals.added_rows, duals.decisions] if duals.decisions else duals.added_rows
        while positions and not self._is_given_up:
            deadline = max(question.deadline, time.perf_counter()) + _GRACE
            fresh = self._placement.crew.run(question, positions, lasting, deadline)
            self._is_given_up = len(fresh) < len(positions)
            for position, answer in fresh.items():
                answers[position], self.names[position] = answer.priced, answer.name
            positions = [k for k in sorted(fresh) if _was_misled(question, k, fresh[k], held)]
        return answers

    def close(self) -> None:
        """Free the workers, unless they were placed for more runs than this."""
        if not self._is_borrowed:
            self._placement.close()


def _was_misled(question: Question, position: int, answer: Answer, held: Holds) -> bool:
    """Whether the oracle stopped at columns that the master has. If so, the question learns them.

    They can look improving only to a master that is not solved exactly.
    """
    if not answer.approved or answer.priced.exact or time.perf_counter() >= question.deadline:
        return False
    block = question.block(position)
    approved = [column.replace(block=block) for column in answer.approved]
    known = question.held.get(position, [])
    told = {column.key() for column in known}
    stale = [column for column in approved if held(column) and column.key() not in told]
    if not stale or any(
        would_add(question.master_duals, question.limits, held, block, column)
        for column in answer.priced.columns
    ):
        return False
    question.held[position] = known + stale
    return True
