"""Clarabel on a scaled program: each answer is checked unscaled, and repaired by new units."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances
from mgen.frontends.conic_program import ACCURACY, ConicRegion, Objective
from mgen.lp.clarabel import run_clarabel

_TARGETS = 1e-11, 1e-8  # Clarabel's tolerance. The second is for where it breaks down at the first
_MOST_ROUNDS, _MOST_MISSES = 12, 2  # a miss is a round that gains nothing, in units that fit
_STEP = 1e5  # the factor by which a round changes a size, where no point tells it
_LEEWAY = 1e2  # a size within this factor of the value is right
_NOISE_LEVELS = 0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4


class ConicSolution(NamedTuple):
    """The optimum lies between `bound` and `value`, to first order in the solver's residuals.

    Attributes
    ----------
    status : str
        "solved": `values` are feasible, and `bound` is −inf unless `duals` are too. "infeasible"
        and "unbounded": a ray proves it, the latter only if the region has a point.
    sizes : array of shape (n_variables,)
        The units in which the variables were solved.
    cost_size : float
        The objective's largest term, at those sizes.
    """

    status: Literal["solved", "infeasible", "unbounded", "failed"]
    values: Floats
    duals: Floats
    sizes: Floats
    cost_size: float
    value: float = math.inf
    bound: float = -math.inf

    @property
    def error(self) -> float:
        """How far `value` may be from the optimum."""
        return self.value - self.bound


class ConicSolver:
    """Minimises over `region`, with the variables in units of `sizes`, or unscaled for None."""

    def __init__(self, region: ConicRegion, sizes: Floats | None) -> None:
        self.region, self.is_scaled = region, sizes is not None
        self.sizes = np.ones(region.matrix.shape[1]) if sizes is None else sizes
        units = None if sizes is None else region.cones.units(region.terms(sizes))
        self._transform, matrix = region.cones.transform(units), region.matrix
        self._matrix = _compressed(matrix, matrix.values * self.sizes[matrix.columns])
        self._sides = region.sides
        if self._transform is not None:
            self._matrix = self._transform @ self._matrix
            self._sides = self._transform @ region.sides
        self._matrix.sort_indices()

    def solve(
        self, objective: Objective, deadline: float = math.inf, enough: float = -math.inf
    ) -> ConicSolution:
        """The best checked answer. Raises TimeoutError at the `time.perf_counter()` deadline.

        Each round takes its units from the last one's point. A value below `enough` ends them.
        """
        solver, boost, n_misses = self, 1.0, 0
        answers: list[ConicSolution] = []
        for _ in range(_MOST_ROUNDS):
            least_error = min((answer.error for answer in answers), default=math.inf)
            target = _TARGETS[n_misses > 0 and least_error == math.inf]
            found, next_sizes = solver._run(objective, boost, target, deadline, self.sizes)
            if found.status in ("infeasible", "unbounded"):
                return found
            answers.append(found)
            if found.value < enough or self._is_final(objective, found, boost):
                break
            sizes = solver._sizes_at(objective, found) if next_sizes is None else next_sizes
            is_sized = 1 / _LEEWAY <= (sizes / solver.sizes).max(initial=0.0) <= _LEEWAY
            n_misses += (is_sized or least_error < math.inf) and found.error >= least_error / 10
            if n_misses == _MOST_MISSES:
                break
            size = max(abs(found.value), found.cost_size / _STEP)
            if is_sized and boost == 1.0 and found.error < math.inf and size < found.cost_size / 8:
                # Clarabel's tolerance is absolute for an objective below one, so enlarge it.
                boost = found.cost_size / size
            else:
                solver, boost = ConicSolver(self.region, sizes), 1.0
        return min(answers, key=lambda answer: (answer.error, answer.value))

    def _is_final(self, objective: Objective, found: ConicSolution, boost: float) -> bool:
        """Whether the error is too small to matter, or another round would not lessen it."""
        size, error = abs(found.value), found.error
        if error == math.inf or error <= Tolerances.optimality * size:
            return error < math.inf
        if size * boost >= found.cost_size / 8:
            is_sized = bool((np.abs(found.values) <= _LEEWAY * found.sizes).all())
            return is_sized and error <= ACCURACY * size
        # Where the optimum is zero, no share of it can be reached. min q x² − c x is about c² / q.
        linear, curved = objective.largest_terms(self.sizes)
        natural = linear * linear / max(linear, curved) if linear else curved
        return error <= Tolerances.rounding * natural

    def _run(
        self, objective: Objective, boost: float, target: float, deadline: float, first: Floats
    ) -> tuple[ConicSolution, Floats | None]:
        """One checked answer and, if it has no point, the sizes to try next.

        The objective is `boost` times its usual unit. `first` are the first round's sizes.
        """
        region, sizes = self.region, self.sizes
        cost_size = objective.size_at(sizes)
        unit = (cost_size or 1.0) / boost
        quadratic, curvatures = objective.quadratic, objective.curvatures(sizes) / unit
        raw = run_clarabel(
            _compressed(quadratic, curvatures * (quadratic.rows <= quadratic.columns)),
            objective.costs * sizes / unit,
            self._matrix,
            self._sides,
            region.cones.for_clarabel(),
            deadline - time.perf_counter(),
            **dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), target),
            tol_infeas_rel=target / 100,
        )
        status = str(raw.status)
        if status == "MaxTime":
            raise TimeoutError
        point, multipliers = np.array(raw.x), np.array(raw.z)
        values, duals = sizes * point, unit * self._unscaled(multipliers)
        failed = ConicSolution("failed", values, duals, sizes, cost_size)
        if not math.isfinite(values.sum() + duals.sum()):
            return failed, sizes * _STEP
        if status.endswith("PrimalInfeasible"):
            if _holds_without_noise(multipliers, lambda z: region.is_refuted_by(self._unscaled(z))):
                return failed._replace(status="infeasible"), None
            # The ray shows only that some variable with a residual must be far above its size.
            return failed, _enlarged(sizes, region.prices(duals)[0] * sizes)
        if status.endswith("DualInfeasible"):
            if _holds_without_noise(point, lambda ray: region.is_endless(sizes * ray, objective)):
                return failed._replace(status="unbounded"), None
            return failed, _enlarged(sizes, point)
        if not region.contains(values, sizes):
            return failed, None

        # A size that shrank while the others did not must not excuse a negative reduced cost.
        reach = np.maximum(sizes, first * min((sizes / first).max(initial=0.0), 1.0))
        bound = region.dual_bound(objective, values, duals, (cost_size or 1.0) / reach)
        # The point is not exactly feasible, so its value is charged for its residual.
        residual = np.abs(self._matrix @ point + np.array(raw.s) - self._sides)
        value = objective(values) + unit * float(residual @ np.abs(multipliers))
        return failed._replace(status="solved", value=value, bound=min(bound, value)), None

    def _sizes_at(self, objective: Objective, found: ConicSolution) -> Floats:
        """The point's own sizes. A variable near zero gets the size at which it would matter."""
        values, region = np.abs(found.values), self.region
        terms = region.prices(found.duals)[1] + np.abs(objective.costs)
        with np.errstate(all="ignore"):
            in_objective = objective.size_at(values) / terms
        in_rows = np.maximum(region.telling_sizes(values), self.sizes / 10)
        telling = np.fmin(in_objective, in_rows)
        return np.max([values, telling, self.sizes / _STEP], axis=0)

    def _unscaled(self, multipliers: Floats) -> Floats:
        return multipliers if self._transform is None else multipliers @ self._transform


def _compressed(pattern: Nonzeros, values: Floats) -> sparse.csc_array:
    """The matrix with these values in that pattern, less the zeros."""
    kept = values.nonzero()[0]
    order = kept[pattern.columns[kept].argsort(kind="stable")]
    starts = pattern.columns[order].searchsorted(np.arange(pattern.shape[1] + 1))
    return sparse.csc_array((values[order], pattern.rows[order], starts), shape=pattern.shape)


def _holds_without_noise(ray: Floats, is_proof: Callable[[Floats], Any]) -> bool:
    """An interior point's ray is tiny where it should be zero, and a proof needs the zeros."""
    shares = np.abs(ray) / (np.abs(ray).max(initial=0.0) or 1.0)
    return any(is_proof(np.where(shares > noise, ray, 0.0)) for noise in _NOISE_LEVELS)


def _enlarged(sizes: Floats, direction: Floats) -> Floats:
    shares = np.abs(direction) / (np.abs(direction).max(initial=0.0) or 1.0)
    return sizes * np.maximum(_STEP * shares, 1.0)
