"""The contract of a master problem."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.result import Result
from mgen.contracts.row import Candidate, Row
from mgen.contracts.tolerances import Tolerances


@dataclass(frozen=True)
class Block:
    """A convexity row: the weights of the block's columns sum to `multiplicity`.

    With `minimum`, the sum may be anything from `minimum` to `multiplicity`. So `Block(5,
    minimum=0)` stands for five identical subproblems, each of which may stay unused.
    """

    multiplicity: float = 1.0
    minimum: float | None = None

    def __post_init__(self) -> None:
        if self.multiplicity >= Tolerances.infinite:
            object.__setattr__(self, "multiplicity", math.inf)
        if not (0 <= self.lower <= self.multiplicity and self.lower < math.inf):
            raise ValueError(f"{self} needs 0 <= minimum <= multiplicity, and a finite minimum")

    @property
    def lower(self) -> float:
        """The least total weight."""
        return self.multiplicity if self.minimum is None else self.minimum

    def cheapest(self, price: float) -> float:
        """The least value of `price · total weight`."""
        return price * (self.lower if price >= 0 else self.multiplicity)


@dataclass(frozen=True)
class ProximalTerm:
    """Asks for the duals that maximise `dual objective − ‖rows − center‖² / (2 · step)`."""

    center: Floats
    step: float


@dataclass
class SolveRequest:
    """What the loop asks of one master solve. An exact master may ignore all of it.

    Attributes
    ----------
    accuracy : float
        The absolute error in the objective that is good enough for now. It follows the gap, and
        is infinite until there is one.
    deadline : float
        The `time.perf_counter()` reading at which to give up.
    proximal : ProximalTerm or None
        Sent only to a master that sets `accepts_proximal`.
    is_strict : bool
        An earlier answer failed its `check`, so take the time to be accurate.
    """

    accuracy: float = math.inf
    deadline: float = math.inf
    proximal: ProximalTerm | None = None
    is_strict: bool = False

    @property
    def seconds_left(self) -> float:
        """The time until the deadline, never negative."""
        return max(self.deadline - time.perf_counter(), 0.0)


@dataclass
class MasterSolution[DualsT: Duals]:
    """A master's answer.

    Attributes
    ----------
    objective : float or None
        The value of a feasible solution, in the master's own sense. None when it has none, and
        infinite when the master is unbounded.
    weights : array of shape (len(master.columns),)
    duals : Duals
        Where to price. An infeasible master gives a Farkas ray, with `cost_weight` 0.
    variables : array or None
        The values of the master's ordinary variables.
    proximal_weights : array or None
        The weights that solve the proximal problem, where they differ from `weights`.
        Aggregation preserves these.
    check : function or None
        Called before a run ends on this answer. It tests the answer on the user's own data, and
        returns None, or a phrase that names the fault.
    ray : (Candidate, Candidate) or None
        For an unbounded master, a solution and an improving direction, so that rows can cut it.
    is_elastic : bool
        In a tree, the solution violates a row, and pays for that in its objective.
    """

    objective: float | None
    weights: Floats
    duals: DualsT
    variables: Floats | None = None
    proximal_weights: Floats | None = None
    check: Callable[[], str | None] | None = field(default=None, repr=False)
    ray: tuple[Candidate, Candidate] | None = None
    is_elastic: bool = False


class MasterProblem[ColumnT: Column, DualsT: Duals](ABC):
    """The problem restricted to the columns generated so far.

    Only `solve` is required: it reads `self.columns`. A master that keeps a solver's model also
    extends `add_columns` and `remove_columns`. A master that moves its columns replaces
    `self.columns` inside `solve`. A master that runs out of time raises `TimeoutError`.

    Attributes
    ----------
    maximize : bool
    blocks : sequence of Block
        The convexity rows. With several, the loop takes one oracle for each.
    max_total_weight, min_column_cost : float or None
        Promises that give a bound before convergence when there is no convexity row: some
        optimal solution's weights sum to at most the first; no column costs less than the second.
    piecewise_linear : bool
        The duals jump between solves, as an LP's do, so smoothing is on by default.
    accepts_proximal : bool
        `solve` honours `request.proximal`.
    accepts_aggregates : bool
        A convex combination of columns is a column that this master can hold.
    accepts_rays : bool
        A `Ray` is kept out of its block's convexity row.
    caveat : str or None
        What a result's message must add, such as a relaxation that the user may not expect.
    """

    maximize: bool = False
    blocks: Sequence[Block] = ()
    max_total_weight: float | None = None
    min_column_cost: float | None = None
    piecewise_linear: bool = False
    accepts_proximal: bool = False
    accepts_aggregates: bool = True
    accepts_rays: bool = False
    caveat: str | None = None

    @cached_property
    def columns(self) -> list[ColumnT]:
        """The columns held, in the order of a solution's weights."""
        return []

    @abstractmethod
    def solve(self, request: SolveRequest) -> MasterSolution[DualsT]:
        """Optimise over the columns held, of which there may be none."""

    def add_columns(self, columns: Sequence[ColumnT]) -> None:
        """Append these columns."""
        self.columns.extend(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        """Drop the columns at these ascending positions, and keep the others in order."""
        for position in reversed(positions):
            del self.columns[position]

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Optional, for `separate`: take these rows, and hand them on in `duals.added_rows`."""
        raise TypeError(f"separate needs add_rows(rows), which {type(self).__name__} lacks")

    @property
    def accepts_rows(self) -> bool:
        """Whether it has an `add_rows` of its own."""
        return type(self).add_rows is not MasterProblem.add_rows

    def duals_with(self, surcharges: Floats, request: SolveRequest) -> DualsT | None:
        """Optional: the duals, had each column cost more by this share of its reduced cost's terms.

        The loop prices there to break ties among reduced costs of zero, before it ends a run.
        """
        return None

    def finish(self, result: Result[ColumnT, DualsT]) -> None:  # noqa: B027
        """Hear the result of a run that has ended, say to write it back into a user's model."""
