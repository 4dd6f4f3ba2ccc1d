"""The dual of a semi-infinite program as a master: its columns are constraints, its duals x."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.tolerances import Tolerances
from mgen.semi_infinite.claim import Claim
from mgen.semi_infinite.finite import FiniteProgram
from mgen.semi_infinite.ordinary import Ordinary


class Cut(Column):
    """The constraint `row @ x >= side`, as a column. Its payload is (family number, *point)."""

    _length = None

    def __init__(self, side: float, row: Floats, payload: tuple[float, ...]) -> None:
        self.cost, self._values, self.payload = side, row, payload

    def key(self) -> Hashable:
        return self.payload


class Sample(NamedTuple):
    """Constraints of one family: points (k, dim), rows (k, n) and sides (k,)."""

    points: Floats
    rows: Floats
    sides: Floats


@dataclass(eq=False)
class Trial(Duals):
    """A point x to test, or with `cost_weight` 0 a ray. `rows` is −x.

    Attributes
    ----------
    leeway : array of shape (n,)
        About `tolerance · |x|`.
    tolerance, least_allowed : float
        The violation allowed: relative to a constraint's terms, and at least.
    """

    leeway: Floats = field(default_factory=lambda: np.zeros(0))
    tolerance: float = 0.0
    least_allowed: float = 0.0

    @property
    def x(self) -> Floats:
        """The point or ray, of shape (n,)."""
        return 0.0 - self.rows

    def slack(self, rows: Floats, sides: Floats) -> Floats:
        """`A @ x − b`, or `A @ x` for a ray. It is the constraint's reduced cost."""
        return self.cost_weight * sides - rows @ self.rows

    def allowed(self, rows: Floats, sides: Floats) -> Floats:
        """The violation that counts as none: `|A| @ leeway + tolerance · |b|`."""
        allowed = np.abs(rows) @ self.leeway + np.abs(self.tolerance * self.cost_weight * sides)
        return np.maximum(allowed, self.least_allowed)

    def recompute(self) -> None:
        """The loop only scales a trial, and `scaled` sees to `leeway`."""

    def scaled(self, factor: float) -> Trial:
        return super().scaled(factor).replace(leeway=factor * self.leeway)


class DualMaster(MasterProblem[Cut, Trial]):
    """max Σ λ_t b(t), subject to Σ λ_t A(t) = costs and λ ≥ 0.

    The ordinary constraints and the starting samples are ordinary variables, never dropped.

    Attributes
    ----------
    claim : Claim or None
        The last relaxation's answer.
    trial : Trial or None
        The last relaxation's solution or ray. None before the first, and if it is infeasible.
    bound : float
        The last relaxation's optimum, or −inf where its multipliers seem to prove none.
    """

    maximize = True
    accepts_aggregates = False

    def __init__(
        self,
        costs: Floats,
        ordinary: Ordinary,
        samples: Sequence[Sample],
        tolerance: float,
        least_allowed: float,
    ) -> None:
        self.claim: Claim | None = None
        self.trial: Trial | None = None
        self._costs, self._samples = costs, samples
        self._tolerance, self._least_allowed = tolerance, least_allowed
        self.bound = self._objective = -math.inf
        self._solved_with: list[Cut] = []
        constraints = [(sample.rows, sample.sides) for sample in samples]
        self._program = FiniteProgram(costs, ordinary, constraints, tolerance)
        sizes = [len(ordinary.sides), *(len(sample.sides) for sample in samples)]
        self._ends: Indices = np.cumsum(sizes)
        self._multipliers = np.zeros(sum(sizes))

    def add_columns(self, columns: Sequence[Cut]) -> None:
        rows = np.array([column.coefficients for column in columns])
        self._program.add_cuts(rows, np.array([column.cost for column in columns]))
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._program.remove_cuts(np.array(positions, dtype=int))
        super().remove_columns(positions)

    def solve(self, request: SolveRequest) -> MasterSolution[Trial]:
        answer, multipliers = self._program.solve(request.deadline, request.is_strict)
        trial = Trial(
            -answer.x,
            -1.0,
            leeway=answer.leeway,
            tolerance=self._tolerance,
            least_allowed=self._least_allowed,
        )
        objective: float | None = math.inf
        if answer.status == "unbounded":
            objective, trial.cost_weight, trial.least_allowed = None, 0.0, 0.0
            trial.objective = -float(self._costs @ answer.x)
        elif answer.status == "optimal":
            objective = float(self._costs @ answer.x)
            # More constraints never lower the optimum. Rounding may, and so may a repair.
            if 0 < (fall := self._objective - objective) < math.inf:
                terms = np.abs(self._costs) @ np.abs(answer.x)
                objective = self._objective if fall <= Tolerances.optimality * terms else objective
            self._objective = objective
        self.claim, self.bound = answer, self._objective if answer.meets_costs else -math.inf
        self._multipliers, self._solved_with = multipliers, list(self.columns)
        self.trial = None if answer.status == "infeasible" else trial
        fixed = self._ends[-1]
        return MasterSolution(
            objective, multipliers[fixed:], trial, multipliers[:fixed], check=lambda: answer.fault
        )

    @property
    def checked_bound(self) -> float:
        """The last relaxation's optimum if that passes its check, and otherwise −inf."""
        is_proven = self.claim and self.claim.status == "optimal" and not self.claim.fault
        return self._objective if is_proven else -math.inf

    def ordinary_multipliers(self) -> Floats:
        """Those of the ordinary constraints' rows."""
        return self._multipliers[: self._ends[0]]

    def active(self, family: int) -> tuple[Floats, Floats]:
        """A family's points (k, dim) with a positive multiplier, in order, and those (k,)."""
        points = self._samples[family].points
        multipliers = self._multipliers
        starting = multipliers[self._ends[family] : self._ends[family + 1]]
        generated = multipliers[self._ends[-1] :]
        used = starting.nonzero()[0]
        found = np.column_stack([points[used], starting[used]]).tolist()
        for position in generated.nonzero()[0].tolist():
            owner, *point = self._solved_with[position].payload
            if owner == family:
                found.append([*point, generated[position]])
        table = np.array(sorted(found)).reshape(-1, points.shape[1] + 1)
        return table[:, :-1], table[:, -1]
