"""The oracle of a semi-infinite program: it finds the constraints that x violates."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.semi_infinite.grid import Grid, Minima
from mgen.semi_infinite.lipschitz import branch_and_bound, check_constants
from mgen.semi_infinite.master import Cut, DualMaster, Trial
from mgen.semi_infinite.search import local_minima

# Where to cut around an estimated point of tangency, in shares of the stretch that is violated.
_CLUSTER = np.array([-(2.0**-4), -(2.0**-8), -(2.0**-12), 2.0**-12, 2.0**-8, 2.0**-4])


class Accepted(NamedTuple):
    """An x that passed the search and the check. `proven` bounds its violation, or is None."""

    x: Floats
    violation: float
    proven: float | None


class Separator(PricingOracle[Cut, Trial]):
    """Searches every family. An x that passes is checked on finer grids, and then proven.

    Attributes
    ----------
    has_ray : bool
        The last trial was a ray, and it passed.
    """

    def __init__(self, grids: Sequence[Grid], master: DualMaster) -> None:
        self._grids, self._master, self.has_ray = grids, master, False
        self._accepted: Accepted | None = None
        self._finer: list[Grid] = []
        for grid in grids:
            if grid.family.lipschitz is not None:
                check_constants(grid)

    @property
    def accepted(self) -> Accepted | None:
        """The last x that passed, unless it has since failed the LP's check."""
        claim, accepted = self._master.claim, self._accepted
        if claim is not None and accepted is not None:
            is_refuted = not claim.is_feasible and np.array_equal(claim.x, accepted.x)
            if is_refuted or claim.status == "infeasible":
                self._accepted = None
        return self._accepted

    def price(self, duals: Trial) -> Priced[Cut]:
        self.has_ray, deadline = False, time.perf_counter() + duals.seconds_left
        searched = _search(self._grids, duals)
        if cuts := self._cuts(searched):
            return Priced(cuts)
        checked = self.check(duals)
        for grid, claimed, found in zip(self._grids, searched, checked, strict=True):
            if grid.family.separate is not None:
                _hold_to_claim(grid, claimed, found)
        if cuts := self._cuts(checked):
            return Priced(cuts)

        proofs = [
            _prove(grid, duals, found, deadline)
            for grid, found in zip(self._grids, searched, strict=True)
        ]
        if cuts := self._cuts([lowest for lowest, _ in proofs]):
            return Priced(cuts)
        bounds = [bound for _, bound in proofs if bound is not None]
        is_proven = len(bounds) == len(proofs)
        if duals.cost_weight == 0:
            self.has_ray, self._accepted = True, None
        else:
            violation = largest_violation([*checked, *(lowest for lowest, _ in proofs)])
            proven = max(*bounds, violation) if is_proven else None
            self._accepted = Accepted(duals.x, violation, proven)
        return Priced(exact=is_proven)

    def check(self, trial: Trial) -> list[Minima]:
        """Each family's local minima on its finer grid, which shares nothing with the search."""
        if not self._finer:
            self._finer = [grid.finer() for grid in self._grids]
        return local_minima(self._finer, trial)

    def _cuts(self, found: Sequence[Minima]) -> list[Cut]:
        cuts: list[Cut] = []
        for number, (grid, minima) in enumerate(zip(self._grids, found, strict=True)):
            points, slack, _ = minima.violated()
            if not len(points):
                continue
            points = points[slack.argsort()[: 2 * grid.rows.shape[1] + 16]]
            if grid.family.dimension == 1:
                extra = _near_tangencies(points[:, 0], *self._master.active(number))
                points = np.concatenate([points, extra[:, None]])
            rows, sides = grid.evaluate(points)
            payloads = [(number, *point) for point in points.tolist()]
            cuts += map(Cut, sides.tolist(), rows, payloads, strict=True)
        return cuts


def largest_violation(found: Sequence[Minima]) -> float:
    """The largest `b − A @ x` at any of these points, or 0."""
    return max(0.0, *(-float(minima.slack.min()) for minima in found))


def _search(grids: Sequence[Grid], trial: Trial) -> list[Minima]:
    searched = iter(local_minima([grid for grid in grids if grid.family.separate is None], trial))
    return [
        next(searched)
        if grid.family.separate is None
        else grid.judge(grid.family.separating_points(trial.x), trial)
        for grid in grids
    ]


def _prove(
    grid: Grid, trial: Trial, searched: Minima, deadline: float
) -> tuple[Minima, float | None]:
    """The lowest points known, and a proven bound on the family's violation or None."""
    if grid.family.lipschitz is not None:
        return branch_and_bound(grid, trial, deadline)
    return searched, None if grid.family.separate is None else largest_violation([searched])


def _hold_to_claim(grid: Grid, claimed: Minima, checked: Minima) -> None:
    # A millionfold of the tolerance: far more than an exact oracle's own rounding.
    excess = min(claimed.slack.min(), 0.0) - checked.slack - 1e6 * checked.allowed
    if excess.max() > 0:
        worst = excess.argmax()
        raise OracleError(
            f"the `separate` of {grid.family} is not exact: it found no violation, but there is "
            f"one at t = {grid.family.as_given(checked.points)[worst]}. It must return a global "
            "minimiser of A(t) @ x - b(t)"
        )


def _near_tangencies(violated: Floats, active: Floats, multipliers: Floats) -> Floats:
    """Points around the estimated tangencies of a family on an interval.

    An LP stands in for a tangency by two active points, and is most violated midway between them.
    Cutting there only halves their distance. But their mean, weighted by the multipliers, is the
    point of tangency to second order, so cuts around it converge much faster.
    """
    if len(active) < 2:
        return violated[:0]
    ends = active[:, 0]
    right = ends[1:-1].searchsorted(violated) + 1
    width = ends[right] - ends[right - 1]
    is_midway = np.abs(ends[right] - violated - 0.5 * width) < 0.15 * width
    right, width = right[is_midway], width[is_midway]
    if not len(right):
        return violated[:0]
    share = multipliers[right] / (multipliers[right] + multipliers[right - 1])
    shares = share[:, None] + _CLUSTER
    return (ends[right - 1, None] + shares * width[:, None])[(shares > 0) & (shares < 1)]
