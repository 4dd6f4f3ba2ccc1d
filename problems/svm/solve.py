"""Solving binary SVMs on a given kernel matrix."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mgen
from mgen import Floats, Indices

from ..cores import all_cores, n_threads
from ..shared.fitting import interrupt_with, interrupted, solve_by
from ..shared.kernels.matrices import Kernel, StoredKernel, is_psd
from ..shared.one_vs_one import Problems
from .dual import Dual
from .master import SupportVectorMaster
from .oracle import WHOLE, ViolatorOracle
from .smo import MOST_POINTS

_MOST_POINTS_TESTED = 200  # the test for a PSD matrix is cubic
NOT_PSD = "the kernel is not positive semidefinite (PSD), so this may be only a local optimum"
_Run = tuple[ViolatorOracle, mgen.Result[Any, Any]]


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
    bias: Any
    result: mgen.Result[mgen.Column, mgen.Duals]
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
) -> Solution:
    """Solve every problem in one run of `mgen.solve`, to a KKT violation under `tol`.

    `upper` (n_positions,) holds the positive, perhaps infinite, bounds on α. `alpha` is a start,
    and need not be feasible. `cache_size` is in MiB. `max_iter` limits each problem's SMO steps.
    `deadline` is a `time.perf_counter()` reading, which ends the run once some α is positive.
    Raises ValueError if a hard margin does not exist. Ctrl-C is raised with the best Solution so
    far, if any, as its `best_of`.
    """
    sizes = np.diff(problems.starts)
    most_steps = np.full(len(sizes), max_iter) if max_iter >= 0 else 300_000 + 200 * sizes
    with all_cores():
        kernel, capacity = _use_cache(kernel, problems, cache_size * 2**20 / 8)
        new_oracle = partial(
            ViolatorOracle, tol=tol, capacity=capacity, shrinking=shrinking, seed=seed
        )
        runs = _Runs(kernel, problems, upper, most_steps, new_oracle, deadline, progress)
        try:
            oracle, result = runs.solve(alpha, may_climb=max_iter < 0)
            dual = oracle.dual
            if not np.isfinite(dual.residual).all():
                raise ValueError("the decision values overflow: scale the features, or lower C")
            is_convex = _is_convex(dual)
        except KeyboardInterrupt:
            raise interrupt_with(runs.best_solution()) from None
    alpha = np.abs(dual.beta)
    _require_separation(oracle, is_convex, may_stop=max_iter >= 0)
    if result.bound is not None:
        # Each residual is known only to its rounding.
        result.bound += float(oracle.rounding @ np.add.reduceat(alpha, problems.starts[:-1]))
    support = np.unique(problems.rows[alpha > 0])
    result = dataclasses.replace(
        result,
        **_verdict(result, oracle, is_convex),
        columns=[mgen.Column(result.objective or 0.0, {}, payload=support)],
        duals=mgen.Duals(-dual.bias, -1.0),
    )
    if is_convex is False:
        result = dataclasses.replace(result, bound=None, history=_without_bounds(result.history))
    return Solution(alpha, dual.bias.copy(), result, dual.steps)


class _Runs:
    """The runs of `mgen.solve` that lead to one answer. They share their steps and their best α."""

    def __init__(
        self,
        kernel: Kernel,
        problems: Problems,
        upper: Floats,
        most_steps: Indices,
        new_oracle: Callable[[Dual], ViolatorOracle],
        deadline: float,
        progress: bool,
    ) -> None:
        self.kernel, self.problems, self.upper = kernel, problems, upper
        self.most_steps, self.new_oracle = most_steps, new_oracle
        self.deadline, self.progress = deadline, progress
        self.diagonal = kernel.diagonal()
        if not np.abs(self.diagonal).max() < 1e150:
            raise ValueError("the kernel's values overflow: scale the features")
        self.steps = np.zeros(len(problems), dtype=np.int64)
        self._started = time.perf_counter()
        self._best: _Snapshot | None = None

    def solve(self, alpha: Floats | None, may_climb: bool) -> _Run:
        """The last run, at the full C. With `may_climb`, runs at smaller C may prepare it."""
        stiffness = float(self.upper.max()) * float(np.abs(self.diagonal).mean())
        oracle, result = self._run(alpha, may_give_up=may_climb and 1e3 <= stiffness < 1e30)
        if result.status is mgen.Status.INTERRUPTED:
            # C is large and the classes overlap. Each tenfold C starts near its answer.
            alpha = None
            for power in range(int(math.log10(stiffness)) - 1, 0, -1):
                alpha = np.abs(self._run(alpha, divisor=10.0**power)[0].dual.beta)
                if (self.steps >= self.most_steps).any() or self._is_late():
                    break
                alpha *= 10
            oracle, result = self._run(alpha)
        has_drifted = oracle.rounding * np.sqrt(self.steps) > 0.3 * oracle.tol
        if not self._is_late() and (has_drifted & (oracle.violations < oracle.tol)).any():
            # Rounding adds up over the steps, so check the answer on fresh residuals.
            oracle, result = self._run(np.abs(oracle.dual.beta))
        return oracle, result

    def best_solution(self) -> Solution | None:
        """The best α that was priced, and so has a bias. None while that is α = 0."""
        if (best := self._best) is None:
            return None
        alpha = np.abs(best.beta)
        support = np.unique(self.problems.rows[alpha > 0])
        history = mgen.History(best.history)
        if not best.has_bound:
            history = _without_bounds(history)
        result = dataclasses.replace(
            interrupted(),
            objective=best.objective,
            bound=history[-1].bound,
            columns=[mgen.Column(best.objective, {}, payload=support)],
            weights=np.ones(1),
            duals=mgen.Duals(-best.bias, -1.0),
            history=history,
            seconds=time.perf_counter() - self._started,
        )
        return Solution(alpha, best.bias, result, self.steps)

    def _is_late(self) -> bool:
        return time.perf_counter() > self.deadline and bool(self.steps.any())

    def _run(self, start: Floats | None, divisor: float = 1.0, may_give_up: bool = False) -> _Run:
        """One run, with C over `divisor`. It is "interrupted" if it gave up."""
        limits, history = self.upper / divisor, []
        dual = Dual(
            self.kernel, self.diagonal, self.problems, limits, start, self.steps, self.most_steps
        )
        oracle, has_bound = self.new_oracle(dual), divisor == 1 and bool(self.kernel.is_psd)

        def keep_and_ask_to_stop(iteration: mgen.Iteration) -> bool:
            history.append(iteration)
            objective = float(dual.objectives.sum())
            if objective > (self._best.objective if self._best else 0.0):
                beta, bias = dual.beta.copy(), dual.bias.copy()
                self._best = _Snapshot(objective, beta, bias, history, has_bound)
            return self._is_late() or (may_give_up and oracle.is_crawling)

        try:
            result = solve_by(
                math.inf,
                SupportVectorMaster(dual, oracle.capacity),
                oracle,
                gap=0.0,  # the oracle applies SVC's stopping rule
                tolerance=0.0,
                callback=keep_and_ask_to_stop,
                progress=self.progress,
            )
        except mgen.OracleError as error:
            # An SVM's bound is beaten only when rounding has swamped the kernel's values.
            oracle.rounding[:] = np.fmax(np.fmax(oracle.rounding, oracle.violations), oracle.tol)
            unfinished = error.partial_result  # type: ignore[attr-defined]
            return oracle, dataclasses.replace(unfinished, status=mgen.Status.STALLED)
        if result.status is mgen.Status.OPTIMAL and result.duals is not None:
            oracle.price(result.duals)  # an earlier bound may have ended the run unsurveyed
        if result.status is mgen.Status.INTERRUPTED and self._is_late():
            return oracle, dataclasses.replace(result, status=mgen.Status.TIME_LIMIT)
        return oracle, result


class _Snapshot(NamedTuple):
    """β = αy and the biases after some iteration. `has_bound`: the run's bounds hold at full C."""

    objective: float
    beta: Floats
    bias: Floats
    history: list[mgen.Iteration]
    has_bound: bool


def _without_bounds(history: mgen.History) -> mgen.History:
    return mgen.History(each._replace(bound=None, gap=None) for each in history)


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


def _is_convex(dual: Dual) -> bool | None:
    """Whether the kernel is PSD. None if it is too large to test whole, and no fault was seen."""
    if dual.kernel.is_psd is not None:
        return dual.kernel.is_psd
    rows = np.unique(dual.problems.rows)
    is_whole = len(rows) <= _MOST_POINTS_TESTED
    if not is_whole:
        rows = np.unique(dual.problems.rows[dual.beta != 0])
        rows = rows[:: len(rows) // _MOST_POINTS_TESTED + 1]
    if dual.least_curvature < -1e-5 or (len(rows) and not is_psd(dual.kernel.gram(rows))):
        return False
    return True if is_whole else None


def _require_separation(oracle: ViolatorOracle, is_convex: bool | None, may_stop: bool) -> None:
    """Raise unless every hard margin was found, or the user's own limit ended the search."""
    if oracle.is_inseparable.any() and is_convex is False:
        reason = "the kernel is not positive semidefinite (PSD), and the dual is unbounded"
    elif oracle.is_inseparable.any():
        reason = "no margin exceeds 1e-6 of the data's radius"
    elif not may_stop and np.isinf(oracle.gaps).any() and (oracle.violations > 2).any():
        reason = f"no separating surface was found in {oracle.dual.steps.max()} steps"
    else:
        return
    raise ValueError(
        f"the classes cannot be separated with C=inf: {reason}. "
        "Use a finite C, or scale the features"
    )


def _verdict(
    result: mgen.Result[Any, Any], oracle: ViolatorOracle, is_convex: bool | None
) -> dict[str, Any]:
    """The status and the message."""
    errors = np.maximum(oracle.violations, oracle.rounding)
    worst = int(errors.argmax())
    status, message = mgen.Status.CONVERGED, "no KKT violation reaches tol"
    if result.status is mgen.Status.TIME_LIMIT:
        status, message = result.status, "time ran out"
    elif errors[worst] >= oracle.tol:
        is_spent = oracle.dual.steps[worst] >= oracle.dual.most_steps[worst]
        status = mgen.Status.ITERATION_LIMIT if is_spent else mgen.Status.STALLED
        cause = f"after {oracle.dual.steps[worst]} steps" if is_spent else "because of rounding"
        message = (
            f"the KKT conditions hold only to {errors[worst]:.2g} {cause}. Unscaled features or a "
            "huge C make the problem ill-conditioned: scale the features, or lower C"
        )
    elif is_convex is None:
        message += "; the bound assumes that the kernel is PSD, which was tested only in part"
    elif is_convex and result.gap is not None and result.gap <= mgen.Options.gap:
        status, message = mgen.Status.OPTIMAL, "the bound meets the objective"
    if is_convex is False:
        message += f"; {NOT_PSD}"
    return {"status": status, "message": message}
