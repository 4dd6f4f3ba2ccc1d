"""The SVM dual over the points that the oracle generated."""

import threading
from functools import partial

import numpy as np

import mgen
from mgen import Floats, Indices, Tolerances

from ..shared.cores import n_threads, share, slices
from ..shared.kernels.matrices import STORED_FORMULA
from . import smo
from .dual import Dual, ModelDuals, WorkingSets
from .newton import newton_steps

OVERFLOW = "the decision values overflow: scale the features, or lower C"
_TURN, _MOST_TURNS = 200, 30  # SMO steps between Newton's, and such turns in one solve
_FLOPS_A_VISIT = 40  # of an SMO step to one point


class SupportVectorMaster(mgen.MasterProblem[mgen.Column, ModelDuals]):
    """max Σα − ½ ΣΣ α_n α_m y_n y_m K_nm, Σαy = 0, 0 ≤ α ≤ C, summed over the problems.

    A solve moves the points that have entered, and holds all others. It then merges the support
    vectors into one column, whose payload is the model. The rows are the problems' Σαy = 0.

    `alpha` is a start, or None. `steps` counts each problem's SMO steps in place, so that several
    runs can share `most_steps`.
    """

    maximize = True
    blocks = (mgen.Block(1, minimum=0),)  # the oracle's bound covers a move of all points at once
    accepts_aggregates = False

    def __init__(
        self,
        dual: Dual,
        alpha: Floats | None,
        tol: float,
        capacity: int,
        steps: Indices,
        most_steps: Indices,
    ) -> None:
        self.dual, self.tol, self.capacity = dual, tol, capacity
        self.steps, self.most_steps = steps, most_steps
        self._caches = threading.local()
        self._credit = np.zeros(len(steps))  # SMO's work since the last Newton step
        self._least_curvature, self._is_refreshed = 0.0, False
        self._start(alpha)

    def solve(self, request: mgen.SolveRequest) -> mgen.MasterSolution[ModelDuals]:
        if request.is_strict and not self._is_refreshed:
            self._is_refreshed = True
            self._start(np.abs(self._beta))
        for column in self.columns:
            if isinstance(column, WorkingSets):
                self._optimize(column)
        objective = float(self.objectives.sum())
        if not np.isfinite(objective + self._bias.sum()):
            raise ValueError(OVERFLOW)
        self.duals = ModelDuals(
            -self._bias,
            -1.0,
            np.zeros(1),
            beta=self._beta,
            residual=self._residual,
            is_halted=self._is_stuck | (self.steps >= self.most_steps),
            has_negative_curvature=self._least_curvature < -1e-5,
        )
        self.columns = [mgen.Column(objective, {}, payload=self.duals)]
        return mgen.MasterSolution(objective, np.ones(1), self.duals, check=self._fault)

    def _fault(self) -> str | None:
        """Why the residuals, which were updated step by step, may be wrong by `tol`."""
        terms, firsts = np.abs(self._beta * self.dual.diagonal), self.dual.problems.starts[:-1]
        rounding = smo.RESIDUAL_ROUNDING * (np.add.reduceat(terms, firsts) + 4)
        has_drifted = (rounding * np.sqrt(self.steps) > 0.3 * self.tol).any()
        if rounding.max() >= self.tol or (has_drifted and not self._is_refreshed):
            return "rounding hides whether it meets tol"
        return None

    def _start(self, alpha: Floats | None) -> None:
        """Begin at α, made feasible, with every residual computed afresh."""
        dual, problems = self.dual, self.dual.problems
        self._beta, self._residual = np.zeros(len(problems.rows)), problems.signs
        self.objectives, self._bias = np.zeros((2, len(problems)))
        self._is_stuck = np.zeros(len(problems), dtype=bool)
        if alpha is None:
            return
        self._residual = self._residual.copy()
        for problem in range(len(problems)):
            span = problems.span(problem)
            positions, signs = np.arange(span.start, span.stop), problems.signs[span]
            own = _feasible(alpha[span], signs, dual.upper[span] - dual.lower[span])
            self._beta[span] = own * signs
            dual.propagate(self._residual, positions, positions, self._beta[span])
            total, square = own.sum(), self._beta[span] @ (signs - self._residual[span])
            self.objectives[problem] = total - square / 2
            if square > 2 * total:  # it is worse than α = 0
                self._scale(problem, float(total / square))
            if len(free := self._free(positions)):
                self._bias[problem] = self._residual[free].mean()

    def _optimize(self, entering: WorkingSets) -> None:
        """SMO on every set. One that uses up its steps goes on in turns of Newton and SMO."""
        # New arrays, since the duals handed out hold the old ones.
        self._beta, self._residual = self._beta.copy(), entering.residual
        sizes = np.array([len(positions) for positions in entering.sets])
        allowed = np.minimum(4 * sizes + 2000, (self.most_steps - self.steps)[entering.problems])
        steps = self._run_smo(entering.problems, entering.sets, entering.tolerances, allowed)
        self._is_stuck[entering.problems] = steps == 0
        for index in np.flatnonzero((steps == allowed) & (steps > _TURN)):
            problem, positions, one = entering.problems[index], entering.sets[index], [index]
            self._stretch(problem)
            turn = entering.problems[one], [positions], entering.tolerances[one], np.array([_TURN])
            for _ in range(_MOST_TURNS):
                has_steps = self.steps[problem] + _TURN <= self.most_steps[problem]
                is_cheap = self.dual.kernel.table() is not None  # else a turn remakes the matrix
                if not (self._accelerate(problem, positions) and has_steps and is_cheap):
                    break
                if self._run_smo(*turn)[0] < _TURN:
                    break

    def _run_smo(
        self, problems: Indices, sets: list[Indices], tolerances: Floats, most_steps: Indices
    ) -> Indices:
        dual, n_sets = self.dual, len(sets)
        sizes = np.array([len(positions) for positions in sets])
        starts = np.concatenate([[0], np.cumsum(sizes)])
        positions, state = np.concatenate(sets), dual.state(self._beta, self._residual)
        rows, table = dual.problems.rows[positions], dual.kernel.table()
        outcomes, stop = np.empty((n_sets, 4)), np.zeros(1, dtype=bool)
        visits = sizes * most_steps

        def run(part: slice) -> None:
            if table is None:
                gram = dual.kernel.gram(rows[starts[part.start] : starts[part.stop]])
                source = (gram, STORED_FORMULA, gram.reshape(-1), True)
            else:
                source = (*table, self._cache(int(sizes.max())), False)
            own = rows, positions, starts[part.start :], tolerances[part], most_steps[part]
            work = partial(smo.optimize_each, source, own, state, outcomes[part], stop)
            mgen.interruptible_if_long(
                work, _FLOPS_A_VISIT * visits[part].sum(), partial(stop.fill, True)
            )

        is_shared = dual.kernel.is_thread_safe and sizes @ sizes > 3e5
        longest = max(n_sets // (8 * n_threads()), 1) if is_shared else n_sets
        share(run, slices(n_sets, 1 if table is None else longest), is_shared)

        steps = outcomes[:, 0].astype(np.int64)
        self.steps[problems] += steps
        self.objectives[problems] += outcomes[:, 1]
        self._least_curvature = min(self._least_curvature, outcomes[:, 2].min())
        self._bias[problems] = outcomes[:, 3]
        self._credit[problems] += steps * (sizes + 100)
        return steps

    def _cache(self, size: int) -> Floats:
        """This thread's room for the kernel rows of a working set. Unused pages cost nothing."""
        if len(getattr(self._caches, "values", ())) < size**2:
            self._caches.values = ()  # so that the old and the new are never both held
            self._caches.values = np.empty(min(2 * size, self.capacity) ** 2)
        return self._caches.values

    def _free(self, positions: Indices) -> Indices:
        """Those of these points that lie strictly between their bounds."""
        beta = self._beta[positions]
        return positions[(beta > self.dual.lower[positions]) & (beta < self.dual.upper[positions])]

    def _scale(self, problem: int, factor: float) -> None:
        """Multiply all of a problem's α."""
        span = self.dual.problems.span(problem)
        signs, total = self.dual.problems.signs[span], np.abs(self._beta[span]).sum()
        self._beta[span] *= factor
        self._residual[span] = signs - factor * (signs - self._residual[span])
        self.objectives[problem] = factor * total - factor**2 * (total - self.objectives[problem])

    def _stretch(self, problem: int) -> None:
        """Scale all α up at once. Under a huge C, SMO would climb in steps of a fixed size."""
        dual, span = self.dual, self.dual.problems.span(problem)
        alpha = np.abs(self._beta[span])
        half_square = alpha.sum() - self.objectives[problem]  # ½‖w‖²
        fullest = (alpha / (dual.upper[span] - dual.lower[span])).max()
        factor = 1 / max(2 * half_square / alpha.sum(), fullest * (1 + 1e-12), 0.01)
        if factor > 2:
            self._scale(problem, factor)

    def _accelerate(self, problem: int, positions: Indices) -> bool:
        """Spend about as much on Newton steps as SMO has spent without finishing, if that pays."""
        dual, free = self.dual, self._free(positions)
        size = len(free)
        # Costs are in visits of SMO to one point.
        most_steps = int((2 * self._credit[problem] - size**3 / 40) / (5e4 + size**2))
        if size < 2 or 2 * size > self.capacity or most_steps < 1 + size // 16:
            return False
        self._credit[problem] = 0.0
        if 8 * size > self.capacity:
            self._caches.values = ()  # the matrices below take its place
        before, residual, lower, upper, _ = (
            values[free] for values in dual.state(self._beta, self._residual)
        )
        gram = dual.kernel.gram(dual.problems.rows[free])
        self._beta[free], gain = newton_steps(gram, before, residual, lower, upper, most_steps)
        self.objectives[problem] += gain
        dual.propagate(self._residual, positions, free, self._beta[free] - before)
        return True


def _feasible(alpha: Floats, signs: Floats, limits: Floats) -> Floats:
    """α within its bounds, with the smallest of the heavier class dropped until Σαy = 0."""
    alpha = np.where(alpha >= limits * (1 - Tolerances.rounding), limits, np.maximum(alpha, 0.0))
    excess = alpha @ signs
    if abs(excess) > Tolerances.rounding * alpha.sum():
        heavier = np.flatnonzero(signs * excess > 0)
        heavier = heavier[np.argsort(alpha[heavier])]
        alpha[heavier] = np.clip(np.cumsum(alpha[heavier]) - abs(excess), 0.0, alpha[heavier])
    return alpha
