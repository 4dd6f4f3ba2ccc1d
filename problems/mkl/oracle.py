"""The SVM as the oracle of multiple kernel learning.

Let D_k(α) be the SVM's dual objective under kernel k. The problem is

    min_β max_α Σ β_k D_k(α),   β on the simplex.

A column is an α, with the D_k(α) as its margins. The master is the hard-margin LP, which has one
row for each kernel and β as its duals. The best column for some β solves the SVM under Σ β_k K_k.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

import mgen
from mgen import Floats, Indices

from ..shared.fitting import FINISHED, deadline_after, seconds_until
from ..shared.kernels.matrices import Kernel, StoredKernel
from ..shared.one_vs_one import Problems
from ..svm.solve import Solution, solve_svms
from .kernel_set import KernelSet, WeightedSum

_LEAST_TOL = mgen.Tolerances.optimality
_MOST_FREE = 2500  # Newton's step factorises a matrix of this many support vectors


class Trial(NamedTuple):
    """The SVM at one β: its primal objective `bound`, and D_k(α) as `objectives` (n_kernels,).

    `free` holds each pair's free support vectors: their rows, and K_k αy there (rows, n_kernels).
    """

    weights: Floats
    kernel: Kernel
    solution: Solution
    bound: float
    objectives: Floats
    free: list[tuple[Indices, Floats]]


def _unmeasured(weights: Floats, kernel: Kernel, solution: Solution) -> Trial:
    bound = math.inf if solution.result.bound is None else solution.result.bound
    return Trial(weights, kernel, solution, bound, np.zeros(0), [])


class SVMOracle(mgen.PricingOracle[mgen.Column, mgen.Duals]):
    """Solves the SVM from the last α. Its primal objective bounds every column.

    Parameters
    ----------
    kernels : KernelSet
    problems, upper
        The pairs of classes, which share β, and the bounds on their α.
    gap : float
        The relative duality gap that each SVM solve must reach.
    cache_size : float

    Attributes
    ----------
    best : Trial or None
        The solve with the lowest primal objective.
    """

    def __init__(
        self,
        kernels: KernelSet,
        problems: Problems,
        upper: Floats,
        gap: float,
        cache_size: float,
    ) -> None:
        self.kernels, self.problems, self.upper = kernels, problems, upper
        self.gap, self.cache_size = gap, cache_size
        self.best: Trial | None = None
        self._tol = 1e-3
        self._alpha: Floats | None = None

    def on_sample(self, thinning: int) -> SVMOracle:
        """A rough oracle on about one point in `thinning`, whose best β is a cheap first guess."""
        problems = self.problems
        # The first point of each class stays, so that no pair loses a class.
        is_kept = np.r_[True, np.diff(problems.signs) != 0]
        is_kept[::thinning] = True
        starts = np.r_[0, is_kept.cumsum()][problems.starts]
        sample = Problems(problems.rows[is_kept], problems.signs[is_kept], starts)
        return SVMOracle(
            self.kernels, sample, thinning * self.upper[is_kept], 1e-2, self.cache_size
        )

    def price(self, duals: mgen.Duals) -> mgen.Priced[mgen.Column]:
        deadline = deadline_after(duals.seconds_left)
        kernel, solution = self._solve(duals.rows, deadline)
        trial = _unmeasured(duals.rows, kernel, solution)
        bound, is_best = trial.bound, self.best is None or trial.bound < self.best.bound
        if is_best:
            self.best = trial
        # Once time has run out, only the model is wanted.
        objectives, free = self._measure(solution) if seconds_until(deadline) else (np.zeros(0), [])
        if is_best:
            self.best = trial._replace(objectives=objectives, free=free)
        columns = [mgen.Column(0, objectives)] if len(objectives) else []
        return mgen.Priced(columns, reduced_cost_bound=-bound - duals.block_dual)

    def _measure(self, solution: Solution) -> tuple[Floats, list[tuple[Indices, Floats]]]:
        """A trial's `objectives` and `free`."""
        objectives, free = np.full(self.kernels.n_kernels, solution.alpha.sum()), []
        spans = map(self.problems.span, range(len(self.problems)))
        supports = [span.start + solution.alpha[span].nonzero()[0] for span in spans]
        signed_alpha = solution.alpha * self.problems.signs
        vectors = [(self.problems.rows[support], signed_alpha[support]) for support in supports]
        multiplied = zip(supports, vectors, self.kernels.each_times_all(vectors), strict=True)
        for support, (rows, signed), products in multiplied:
            objectives -= 0.5 * signed @ products
            inside = np.flatnonzero(solution.alpha[support] < self.upper[support])
            if len(inside := inside[:: len(inside) // _MOST_FREE + 1]):
                free.append((rows[inside], products[inside]))
        return objectives, free

    def _solve(self, weights: Floats, deadline: float) -> tuple[Kernel, Solution]:
        kernel: Kernel = WeightedSum(self.kernels, weights)
        n_rows, room = self.kernels.n_rows, self.cache_size
        stored = 8 * n_rows**2 / 2**20
        if stored <= room / 3 and len(self.problems.rows) >= n_rows:  # the best trial keeps one too
            kernel, room = StoredKernel(kernel.gram(np.arange(n_rows)), True), room - 2 * stored

        def keep(unfinished: Solution) -> None:
            self.best = self.best or _unmeasured(weights, kernel, unfinished)

        solve = partial(solve_svms, kernel, self.problems, self.upper, cache_size=room, keep=keep)
        while True:
            solution = solve(tol=self._tol, alpha=self._alpha, deadline=deadline)
            self._alpha, result = solution.alpha, solution.result
            is_stuck = self._tol <= _LEAST_TOL or result.status not in FINISHED
            if is_stuck or (result.gap or 0.0) <= self.gap:
                return kernel, solution
            self._tol /= 10
