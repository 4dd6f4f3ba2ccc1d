"""Solving binary SVMs on a given kernel matrix."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

import mgen
from mgen import Floats, Indices

from ..shared.cores import all_cores, n_threads
from ..shared.fitting import FINISHED, Keep, Result, ignore, interrupted, on_ctrl_c, seconds_until
from ..shared.kernels.matrices import Kernel, StoredKernel
from ..shared.one_vs_one import Problems
from .dual import Dual, SupportVectors
from .master import OVERFLOW, SupportVectorMaster
from .oracle import WHOLE, ViolatorOracle
from .smo import MOST_POINTS

_LARGEST_HARD_OBJECTIVE = 1e12  # times K's diagonal: a margin of under 1e-6 of the data's radius
NOT_PSD = "the kernel is not positive semidefinite (PSD)"


class Solution(NamedTuple):
    """The decision function of a problem is Σ α_n y_n k(x_n, x) + bias.

    Attributes
    ----------
    alpha : array of shape (n_positions,)
    bias : array of shape (n_problems,)
    result : mgen.Result
        Its objective and bound are sums over the problems. Its status is "optimal" or
        "converged" if and only if every problem meets `tol`.
    steps : array of shape (n_problems,)
    """

    alpha: Floats
    bias: Floats
    result: Result
    steps: Indices


def solve_svms(
    kernel: Kernel,
    problems: Problems,
    upper: Floats,
    *,
    tol: float = 1e-3,
    alpha: Floats | None = None,
    cache_size: float = 200.0,
    shrinking: bool = True,
    max_iter: int = -1,
    seed: int = 0,
    progress: bool = False,
    deadline: float = math.inf,
    keep: Keep[Solution] = ignore,
) -> Solution:
    """Solve every problem in one run of `mgen.solve`, to a KKT violation under `tol`.

    `upper` (n_positions,) holds the positive, perhaps infinite, bounds on α. `alpha` is a start,
    and need not be feasible. `cache_size` is in MiB. `max_iter` limits each problem's SMO steps.
    `deadline` is a `time.perf_counter()` reading, which ends the run once some α is positive.
    Raises ValueError if a hard margin does not exist. Ctrl-C is raised after a call of `keep` with
    the best Solution so far, if there is one.
    """
    sizes, diagonal = np.diff(problems.starts), kernel.diagonal()
    if not np.abs(diagonal).max() < 1e150:
        raise ValueError("the kernel's values overflow: scale the features")
    steps = np.zeros(len(sizes), dtype=np.int64)
    most_steps = np.full(len(sizes), max_iter) if max_iter >= 0 else 300_000 + 200 * sizes
    fits: list[_Fit] = []

    def fit(start: Floats | None, divisor: float = 1.0, may_give_up: bool = False) -> Floats:
        """α after one run, with C over `divisor`."""
        dual = Dual(kernel, diagonal, problems, upper if divisor == 1 else upper / divisor)
        master = SupportVectorMaster(dual, start, tol, capacity, steps, most_steps)
        oracle = ViolatorOracle(dual, tol, capacity, shrinking, seed)
        if divisor > 1:
            oracle.is_convex = False  # so that it claims no bound, which the full C would beat
        fits[:] = sorted(fits, key=_objective)[-1:]  # of the earlier runs, only the best is kept
        fits.append(_Fit(master, oracle, deadline, may_give_up, progress))
        fits[-1].run.to_the_end()
        return np.abs(master.duals.beta)

    def keep_the_best() -> None:
        if fits and _objective(best := max(fits, key=_objective)) > 0:
            result = interrupted(best.run.result)
            keep(best.solution(result, -result.columns[0].payload.rows))

    with all_cores(), on_ctrl_c(keep_the_best), mgen.inside_run:
        kernel, capacity = _use_cache(kernel, problems, cache_size * 2**20 / 8)
        stiffness = float(upper.max()) * float(np.abs(diagonal).mean())
        fit(alpha, may_give_up=max_iter < 0 and 1e3 <= stiffness < 1e30)
        if fits[-1].has_given_up:
            # C is large and the classes overlap. Each tenfold C starts near its answer.
            alpha = None
            for power in range(int(math.log10(stiffness)) - 1, 0, -1):
                alpha = fit(alpha, divisor=10.0**power)
                if (steps >= most_steps).any() or not seconds_until(deadline):
                    break
                alpha *= 10
            fit(alpha)
        return fits[-1].answer(may_stop=max_iter >= 0)


class _Fit:
    """One run of the loop, under SVC's limit on the steps."""

    def __init__(
        self,
        master: SupportVectorMaster,
        oracle: ViolatorOracle,
        deadline: float,
        may_give_up: bool,
        progress: bool,
    ) -> None:
        self.master, self.oracle = master, oracle
        self.deadline, self.may_give_up, self.has_given_up = deadline, may_give_up, False
        # The oracle applies SVC's stopping rule, so the loop takes every column that it returns.
        options = {"tolerance": 0.0, "callback": self._watch_limits, "progress": progress}
        self.run = mgen.iterate(master, oracle, **options)

    def _is_inseparable(self) -> bool:
        """Whether a hard margin is proven too thin: it is at most 1 / √(2 · objective)."""
        dual, firsts = self.master.dual, self.master.dual.problems.starts[:-1]
        if dual.upper.max() < np.inf:
            return False
        is_hard = np.minimum.reduceat(dual.upper - dual.lower, firsts) == np.inf
        scales = np.maximum.reduceat(abs(dual.diagonal), firsts)
        sizes = self.master.objectives * np.where(scales > 0, scales, 1.0)
        return bool((sizes[is_hard] > _LARGEST_HARD_OBJECTIVE).any())

    def _watch_limits(self, iteration: mgen.Iteration) -> bool:
        master, unsolved = self.master, self.oracle.unsolved
        if self.run.ending or iteration.objective is None:
            return False
        if master.steps.any() and not seconds_until(self.deadline):
            self.run.end(mgen.Status.TIME_LIMIT, "time ran out")
        elif master.duals.is_halted[unsolved].all():
            if (master.steps >= master.most_steps)[unsolved].any():
                self.run.end(mgen.Status.ITERATION_LIMIT, "the steps ran out")
            self.run.end(mgen.Status.STALLED, "rounding leaves no step to take")
        elif self.may_give_up:
            is_long = master.steps > 20_000 + 10 * np.diff(master.dual.problems.starts)
            self.has_given_up = bool((is_long & (self.oracle.violations > 2)).any())
        return self.has_given_up or self._is_inseparable()

    def answer(self, may_stop: bool) -> Solution:
        """The solution of a run that has ended, with what its message must add."""
        result, oracle, duals = self.run.result, self.oracle, self.master.duals
        if oracle.beta is not duals.beta:  # it ended on a bound that rounding had spoilt
            oracle.price(duals)
        if not np.isfinite(oracle.residual).all():
            raise ValueError(OVERFLOW)
        self._require_separation(may_stop)
        errors = np.maximum(oracle.violations, oracle.rounding)
        if result.status == mgen.Status.CONVERGED:
            result.message = "no KKT violation reaches tol"
        elif result.status not in (*FINISHED, mgen.Status.TIME_LIMIT):
            result.message += (
                f". The KKT conditions hold to {errors.max():.2g} after "
                f"{self.master.steps[errors.argmax()]} steps. Unscaled features or a huge C make "
                "the problem ill-conditioned: scale the features, or lower C"
            )
        if oracle.is_convex is False:
            result.message += f"; {NOT_PSD}, so this may be only a local optimum"
        elif oracle.is_convex is None:
            result.message += "; the bound assumes a PSD kernel, which was tested only in part"
        return self.solution(result, oracle.bias.copy())

    def solution(self, result: Result, bias: Floats) -> Solution:
        """The result, with the master's one merged column written out as its support vectors."""
        problems, beta = self.master.dual.problems, result.columns[0].payload.beta
        alpha, used = np.abs(beta), beta.nonzero()[0]
        owners = problems.starts[1:].searchsorted(used, side="right").astype(np.int32)
        columns = SupportVectors(problems.rows[used], owners, problems.signs[used].astype(np.int8))
        duals = mgen.Duals(-bias, -1.0)
        result = dataclasses.replace(result, columns=columns, weights=alpha[used], duals=duals)
        return Solution(alpha, bias, result, self.master.steps)

    def _require_separation(self, may_stop: bool) -> None:
        """Raise unless every hard margin was found, or the user's own limit ended the search."""
        oracle = self.oracle
        if self._is_inseparable():
            oracle.test_convexity(self.master.duals)
            reason = "no margin exceeds 1e-6 of the data's radius"
            if oracle.is_convex is False:
                reason = f"{NOT_PSD}, and the dual is unbounded"
        elif not may_stop and np.isinf(oracle.gaps).any() and (oracle.violations > 2).any():
            reason = f"no separating surface was found in {self.master.steps.max()} steps"
        else:
            return
        raise ValueError(
            f"the classes cannot be separated with C=inf: {reason}. "
            "Use a finite C, or scale the features"
        )


def _objective(fit: _Fit) -> float:
    return fit.run.result.objective or 0.0


def _use_cache(kernel: Kernel, problems: Problems, n_values: float) -> tuple[Kernel, int]:
    """The kernel, stored whole if that pays, and the largest working set that the rest allows."""
    n_sets, largest = min(n_threads(), len(problems)), int(np.diff(problems.starts).max())
    n_rows = int(problems.rows.max()) + 1
    is_reused = len(problems) > 1 and largest <= WHOLE
    is_cheaper_whole = kernel.is_costly and n_rows <= 4 * WHOLE
    fits = n_rows**2 + n_sets * min(largest, WHOLE) ** 2 <= n_values
    if fits and kernel.table() is None and (is_reused or is_cheaper_whole):
        kernel = StoredKernel(kernel.gram(np.arange(n_rows)), kernel.is_psd)
        n_values -= n_rows**2
    return kernel, min(max(math.isqrt(int(min(n_values, 1e18) / n_sets)), 8), MOST_POINTS)
