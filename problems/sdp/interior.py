"""A primal-dual interior-point method, which gives a small SDP's master its start."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from mgen import Floats, Tolerances

from .program import SDP
from .schur import SchurComplement

_MOST_STEPS = 60
_COSTLY_PRODUCTS = 100  # the dimension from which products of matrices decide a step's time
_SHARE_OF_THE_WAY = 0.95  # to the edge of the cone


class PathPoint(NamedTuple):
    """X (n, n), the constraints' duals (m,), and their complementarity, in the SDP's units."""

    matrix: Floats
    duals: Floats
    gap: float


class _Step(NamedTuple):
    matrix: Floats
    surplus: Floats
    slack: Floats
    duals: Floats


class CentralPath:
    """Mehrotra's predictor and corrector, along the direction of Helmberg, Kojima and Monteiro.

    It solves min ⟨C, X⟩ with ⟨A_i, X⟩ − surplus_i = b_i, where a range is two rows, an upper side
    changes sign, and an equation has no surplus. The cost and the rows have norm 1.
    """

    def __init__(self, program: SDP) -> None:
        lower, upper, norms = program.lower, program.upper, program.norms
        is_equation = lower == upper
        groups = is_equation, ~is_equation & (lower > -np.inf), ~is_equation & (upper < np.inf)
        equations, above, below = map(np.flatnonzero, groups)
        self._rows = program.rows
        self._used = np.r_[equations, above, below]
        self._free = len(equations)  # the duals after these are positive
        self._scales = np.r_[np.ones(self._free + len(above)), -np.ones(len(below))]
        self._scales /= norms[1:][self._used]
        self._sides = np.r_[lower[equations], lower[above], upper[below]] * self._scales
        self._schur = SchurComplement(program.rows, self._used, self._scales)
        self._cost_unit = norms[0]
        weights = np.zeros(self._rows.n_rows)
        weights[0] = program.sign / norms[0]
        self._cost = self._rows.build_sum(weights)

    def follow(self, diagonal: Floats) -> Iterator[PathPoint]:
        """The iterates from X = diag(`diagonal`), until rounding stops them."""
        size, free = len(diagonal), self._free
        matrix, level = np.diag(diagonal), diagonal.mean()
        # A loose row, such as a generous trace bound, must start with the surplus that it has.
        surplus = np.maximum((self._schur.values(matrix) - self._sides)[free:], level)
        duals = np.r_[np.zeros(free), level / surplus]
        point = _Step(matrix, surplus, np.diag(level / diagonal), duals)
        for _ in range(_MOST_STEPS):
            moved = self._advance(point, size + len(surplus))
            if moved is None:
                return
            point = moved
            duals = np.bincount(self._used, point.duals * self._scales, self._rows.n_rows - 1)
            gap = np.vdot(point.matrix, point.slack) + point.surplus @ point.duals[free:]
            yield PathPoint(point.matrix, self._cost_unit * duals, self._cost_unit * float(gap))

    def _advance(self, point: _Step, degree: int) -> _Step | None:
        matrix, surplus, slack, duals = point
        free, positive = self._free, duals[self._free :]
        root, failed = lapack.dpotrf(slack, lower=True)
        if failed:
            return None
        root = lapack.dtrtri(root, lower=True)[0]
        inverse = root.T @ root
        if (factor := self._factorise(matrix, inverse, surplus / positive)) is None:
            return None
        dual_residual = self._cost - slack - self._schur.weighted_sum(duals)
        base = self._sides
        is_feasible = np.abs(dual_residual).max() <= Tolerances.rounding * np.abs(slack).max()
        if len(matrix) < _COSTLY_PRODUCTS or not is_feasible:
            base = base + self._schur.values(matrix @ dual_residual @ inverse)
        else:  # a full step has left only rounding, which is not worth two products
            dual_residual[:] = 0.0

        def direction(target: Floats | float, targets: Floats | float) -> tuple[_Step, Floats]:
            """Toward X = target − X dZ Z⁻¹, and likewise for the surpluses. Also dZ Z⁻¹."""
            sides = base - self._schur.values(target) if np.ndim(target) else base.copy()
            sides[free:] += targets
            change = lapack.dpotrs(factor, sides, lower=True)[0]
            slack_change = dual_residual - self._schur.weighted_sum(change)
            move = target - matrix @ (ratio := slack_change @ inverse)
            surplus_change = targets - surplus - surplus / positive * change[free:]
            return _Step(
                0.5 * (move + move.T) - matrix, surplus_change, slack_change, change
            ), ratio

        def moved(step: _Step, is_exact: bool) -> _Step:
            primal = _length(matrix, step.matrix, surplus, step.surplus, is_exact)
            dual = _length(slack, step.slack, positive, step.duals[free:], is_exact)
            lengths = primal, primal, dual, dual
            return _Step(*(a + t * b for a, t, b in zip(point, lengths, step, strict=True)))

        def centrality(at: _Step) -> float:
            return float(np.vdot(at.matrix, at.slack) + at.surplus @ at.duals[free:]) / degree

        (guess, ratio), now = direction(0.0, 0.0), centrality(point)
        if not (0 < now < np.inf and np.isfinite(guess.duals).all()):
            return None
        goal = now * min(max(centrality(moved(guess, False)) / now, 0.1), 1.0) ** 2
        target = goal * inverse - guess.matrix @ ratio
        step, _ = direction(target, (goal - guess.surplus * guess.duals[free:]) / positive)
        return moved(step, True) if np.isfinite(step.duals).all() else None

    def _factorise(self, matrix: Floats, inverse: Floats, ratios: Floats) -> Floats | None:
        """Cholesky's factor of the normal equations, shifted a little where rows are dependent."""
        for shift in (1e-14, 1e-11, 1e-8):
            system = self._schur.at(matrix, inverse)
            diagonal = system.diagonal() * (1 + shift)
            diagonal[self._free :] += ratios
            np.fill_diagonal(system, np.where(diagonal == 0, 1.0, diagonal))
            factor, failed = lapack.dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
            if not failed:
                return factor
        return None


def _length(matrix: Floats, move: Floats, vector: Floats, change: Floats, is_exact: bool) -> float:
    """A step of at most 1 that stays well inside both cones. A few factorisations bracket it."""

    def is_inside(length: float) -> bool:
        return not lapack.dpotrf((matrix + length * move).T, clean=False, overwrite_a=True)[1]

    length = longest = 1 / max(_SHARE_OF_THE_WAY, (-change / vector).max(initial=0.0))
    while length > 1e-9 and not is_inside(length):
        longest, length = length, 0.75 * length
    for _ in range(2 if is_exact and length < longest else 0):
        middle = 0.5 * (length + longest)
        length, longest = (middle, longest) if is_inside(middle) else (length, middle)
    return _SHARE_OF_THE_WAY * length if length > 1e-9 else 0.0
