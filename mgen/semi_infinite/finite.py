"""The LP over the constraints found so far: which rows the solver sees, and the repairs."""

import math
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.errors import MasterError
from mgen.lp.refinement import solve_checked
from mgen.semi_infinite.basis import orthonormal_basis, variable_units
from mgen.semi_infinite.claim import Claim, region_of
from mgen.semi_infinite.ordinary import Ordinary
from mgen.semi_infinite.relaxation import Relaxation

_FAR = 1e4  # times the solution's likely size
_NOISE = 10  # leeways


class FiniteProgram:
    """min costs · x, subject to the ordinary rows, the families' samples, and then the cuts.

    A row that x = 0 satisfies by a huge margin, such as x ≤ 1e15, is withheld from the solver
    until an answer violates it. Otherwise it would set the scale, and where the optimum is not
    unique it would offer a vertex so far out that rounding swamps the other rows.
    """

    def __init__(
        self,
        costs: Floats,
        ordinary: Ordinary,
        samples: Sequence[tuple[Floats, Floats]],
        tolerance: float,
    ) -> None:
        self._costs, self._ordinary, self._tolerance = costs, ordinary, tolerance
        self._families = [rows for rows, _ in samples]
        self._rows = np.concatenate([ordinary.rows, *self._families])
        self._sides = np.concatenate([ordinary.sides, *(sides for _, sides in samples)])
        self._units = variable_units(self._families, ordinary.rows, costs)

        self._distances = self._distances_of(self._rows, self._sides)
        forcing = np.sort(-self._distances[self._distances < 0])
        # The solver sees the rows up to the last of these distances.
        self._reaches = [_FAR * forcing[3 * len(forcing) // 4] if len(forcing) else 0.0]
        if not len(forcing) and self._distances.any():
            self._reaches.append(_FAR * self._distances[self._distances > 0].min())
        self._may_explore = True
        self._load()

    def add_cuts(self, rows: Floats, sides: Floats) -> None:
        """Append constraints, which are never withheld."""
        self._relaxation.add_rows(rows, sides)

    def remove_cuts(self, positions: Indices) -> None:
        """Drop the cuts at these ascending positions."""
        self._relaxation.remove_rows(positions + self._n_seen)

    def solve(self, deadline: float, is_strict: bool) -> tuple[Claim, Floats]:
        """The answer, and the multipliers of all rows, withheld ones included.

        If `is_strict`, an answer that fails its check is repaired. Raises TimeoutError at the
        `time.perf_counter()` deadline.
        """
        claim = self._settled(deadline, is_strict)
        if claim.status == "optimal" and self._are_far_rows_idle(claim):
            self._reach(self._reaches[:-1])
            claim = self._settled(deadline, is_strict)
        if claim.status == "optimal" and not claim.meets_costs and self._may_explore:
            claim = self._explored(claim, deadline, is_strict)
        return claim, self._multipliers(claim)

    def _settled(self, deadline: float, is_strict: bool) -> Claim:
        """An answer, with the rows that it needs brought into reach."""
        while True:
            claim = self._answer(deadline, is_strict)
            if claim.status == "infeasible" or self._n_seen == len(self._sides):
                return claim
            is_ray = claim.status == "unbounded"
            is_needed = ~self._is_seen & (self._rows @ claim.x < self._sides * (not is_ray))
            if not is_needed.any():
                return claim
            if is_ray and not is_strict and not is_needed[len(self._ordinary.sides) :].any():
                # The search may yet cut this ray off. If not, this fault makes the run strict.
                claim.fault = "the ray meets an ordinary constraint"
                return claim
            self._reach([*self._reaches, _FAR * self._distances[is_needed].min()])

    def _explored(self, near: Claim, deadline: float, is_strict: bool) -> Claim:
        """Where `near` proves no bound, the optimum may lie as far out as the rows allow."""
        if self._n_seen == len(self._sides):
            return near
        reaches, sizes = self._reaches, np.abs(self._costs)
        self._reach([*reaches, _FAR * self._distances[~self._is_seen].min()])
        far = self._settled(deadline, is_strict)
        if sizes @ np.abs(far.x) <= _FAR * max(abs(self._costs @ far.x), sizes @ np.abs(near.x)):
            return far
        # Its objective is what is left of huge terms, so rounding would decide it.
        self._may_explore = False
        self._reach(reaches)
        return near

    def _multipliers(self, claim: Claim) -> Floats:
        multipliers = claim.multipliers * (claim.status == "optimal")
        if self._n_seen == len(self._sides):
            return multipliers
        fixed = np.zeros(len(self._sides))
        fixed[self._is_seen] = multipliers[: self._n_seen]
        return np.concatenate([fixed, multipliers[self._n_seen :]])

    def _are_far_rows_idle(self, claim: Claim) -> bool:
        """Whether no row as far as those that came into reach last has a multiplier."""
        if len(self._reaches) == 1:
            return False
        used = claim.multipliers.nonzero()[0]
        distances = self._distances_of(claim.rows[used], claim.sides[used])
        return not (distances > self._reaches[-2]).any()

    def _distances_of(self, rows: Floats, sides: Floats) -> Floats:
        """How far from x = 0 each row starts to bind. It is negative where x = 0 violates it."""
        lengths = np.abs(rows * self._units).max(axis=1)
        return -sides / np.where(lengths > 0, lengths, np.inf)

    def _reach(self, reaches: list[float]) -> None:
        """Go on with other rows within reach, and the same cuts."""
        rows, sides = self._relaxation.rows[self._n_seen :], self._relaxation.sides[self._n_seen :]
        self._reaches = reaches
        self._load()
        if len(sides):
            self._relaxation.add_rows(rows, sides)

    def _load(self) -> None:
        """Start a solver on the rows within reach."""
        seen = self._is_seen = self._distances <= self._reaches[-1]
        self._n_seen, n_ordinary = int(seen.sum()), int(seen[: len(self._ordinary.sides)].sum())
        rows, sides = self._rows[seen], self._sides[seen]
        # A family's withheld rows still show how its cuts will be conditioned.
        basis = orthonormal_basis(self._families, rows[:n_ordinary], self._units)
        self._relaxation = Relaxation(self._costs, basis, self._tolerance, n_ordinary)
        nearer = self._reaches[-2] if len(self._reaches) > 1 else -math.inf
        self._relaxation.add_rows(rows, sides, is_typical=self._distances[seen] > nearer)

    def _answer(self, deadline: float, is_strict: bool) -> Claim:
        try:
            claim = self._cleaned(self._relaxation.solve(deadline))
        except MasterError:
            if (repaired := self._solved_again(deadline)) is None:
                raise
            return repaired
        if not is_strict or claim.fault is None:
            return claim
        # With costs on the edge of the rows' cone, each exact answer is a ray or a farther point,
        # until the violation is too small for any search to see. A feasible x is worth more.
        if claim.is_feasible and self._relaxation.has_play and not claim.meets_costs:
            return claim
        repaired = self._solved_again(deadline)
        if repaired is None or (claim.is_feasible and repaired.status != "optimal"):
            return claim
        return repaired

    def _cleaned(self, claim: Claim) -> Claim:
        """Undo the rounding that leaves x outside a bound, or at 1e-17 in a row such as x₀ ≥ 0."""
        if claim.status == "optimal" and len(self._ordinary.sides):
            clipped = claim.x.clip(self._ordinary.lower, self._ordinary.upper)
            claim.x = np.where(np.abs(clipped - claim.x) <= _NOISE * claim.leeway, clipped, claim.x)
        is_noise = np.abs(claim.x) < _NOISE * claim.leeway
        while is_noise.any():
            is_cause = is_noise & claim.rows[claim.violated()].any(axis=0)
            if not is_cause.any():
                break
            claim.x[is_cause], is_noise[is_cause] = 0.0, False
        return claim

    def _solved_again(self, deadline: float) -> Claim | None:
        """An answer by iterative refinement in the user's own variables, if any passes."""
        _, rows, sides, _ = problem = self._relaxation.problem
        answer = solve_checked(region_of(rows, sides, is_sparse=True), self._costs, deadline)
        if answer is None:
            return None
        x = answer.values if answer.ray is None else answer.ray
        leeway, is_optimal = self._tolerance * np.abs(x), answer.status == "optimal"
        claim = Claim(*problem, answer.status, x, leeway, answer.duals, is_optimal)
        return self._cleaned(claim)
