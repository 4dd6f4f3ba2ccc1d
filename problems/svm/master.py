"""The SVM dual over the points that the oracle generated."""

import threading
from functools import partial

import numpy as np

import mgen
from mgen import Floats, Indices

from ..cores import n_threads, open_to_ctrl_c, share, slices
from ..shared.kernels.matrices import STORED_FORMULA
from . import smo
from .dual import Dual
from .newton import newton_steps

_TURN, _MOST_TURNS = 200, 30  # SMO steps between Newton's, and such turns in one solve
_FLOPS_A_VISIT = 40  # of an SMO step to one point


class Batch(mgen.Column):
    """The working sets of several problems, as one column.

    Its cost is the first-order gain of a short move of each set's two worst points against each
    other. Such a move keeps Σαy = 0, so it has no coefficient in those rows.

    Attributes
    ----------
    problems : array of shape (n_sets,)
    sets : list of arrays
        The positions in each working set.
    tolerances, most_steps : arrays of shape (n_sets,)
        The KKT violation and the number of steps at which to leave each set.
    """

    def __init__(
        self,
        gain: float,
        problems: Indices,
        sets: list[Indices],
        tolerances: Floats,
        most_steps: Indices,
    ) -> None:
        super().__init__(gain, {})
        self.problems, self.sets = problems, sets
        self.tolerances, self.most_steps = tolerances, most_steps

    def key(self) -> int:
        return id(self)  # the same points may well be worth another visit


class SupportVectorMaster(mgen.MasterProblem[mgen.Column, mgen.Duals]):
    """max Σα − ½ ΣΣ α_n α_m y_n y_m K_nm, Σαy = 0, 0 ≤ α ≤ C, summed over the problems.

    A solve moves the points of the new batch and holds all others, which together act as one
    aggregate. It then merges the batch into that aggregate. The rows are the problems' Σαy = 0,
    and their duals are minus the biases as last priced.
    """

    maximize = True
    max_total_weight = 1.0  # the oracle's bound covers a move of all points at once
    accepts_aggregates = False

    def __init__(self, dual: Dual, capacity: int) -> None:
        self.dual = dual
        self.capacity = capacity
        self._caches = threading.local()
        self._credit = np.zeros(len(dual.problems))  # SMO's work since the last Newton step

    def solve(self, request: mgen.SolveRequest) -> mgen.MasterSolution[mgen.Duals]:
        for column in self.columns:
            if isinstance(column, Batch):
                self._optimize(column)
        objective = float(self.dual.objectives.sum())
        self.columns = [mgen.Column(objective, {})]
        return mgen.MasterSolution(objective, np.ones(1), mgen.Duals(-self.dual.bias, -1.0))

    def _optimize(self, batch: Batch) -> None:
        """SMO on every set. One that uses up its steps goes on in turns of Newton and SMO."""
        dual, steps = self.dual, self._run_smo(batch)
        dual.is_stuck[batch.problems] = steps == 0
        for index in np.flatnonzero((steps == batch.most_steps) & (steps > _TURN)):
            problem, positions, one = batch.problems[index], batch.sets[index], [index]
            self._stretch(problem, positions)
            turn = Batch(
                0.0, batch.problems[one], [positions], batch.tolerances[one], np.array([_TURN])
            )
            for _ in range(_MOST_TURNS):
                has_steps = dual.steps[problem] + _TURN <= dual.most_steps[problem]
                is_cheap = dual.kernel.table() is not None  # else a turn would remake the matrix
                if not (self._accelerate(problem, positions) and has_steps and is_cheap):
                    break
                if self._run_smo(turn)[0] < _TURN:
                    break

    def _run_smo(self, batch: Batch) -> Indices:
        dual, n_sets = self.dual, len(batch.sets)
        sizes = np.array([len(positions) for positions in batch.sets])
        starts = np.concatenate([[0], np.cumsum(sizes)])
        positions = np.concatenate(batch.sets)
        rows, table = dual.problems.rows[positions], dual.kernel.table()
        outcomes, stop = np.empty((n_sets, 3)), np.zeros(1, dtype=bool)
        visits = sizes * batch.most_steps

        def run(part: slice) -> None:
            if table is None:
                gram = dual.kernel.gram(rows[starts[part.start] : starts[part.stop]])
                source = (gram, STORED_FORMULA, rows, gram.reshape(-1), True)
            else:
                source = (*table, rows, self._cache(int(sizes.max())), False)
            limits = batch.tolerances[part], batch.most_steps[part]
            sets = positions, starts[part.start :], dual.state, *limits, outcomes[part]
            work = partial(smo.optimize_each, *source, *sets, stop)
            open_to_ctrl_c(work, _FLOPS_A_VISIT * visits[part].sum(), partial(stop.fill, True))

        is_shared = dual.kernel.is_thread_safe and sizes @ sizes > 3e5
        longest = max(n_sets // (8 * n_threads()), 1) if is_shared else n_sets
        share(run, slices(n_sets, 1 if table is None else longest), is_shared)

        steps = outcomes[:, 0].astype(np.int64)
        dual.steps[batch.problems] += steps
        dual.objectives[batch.problems] += outcomes[:, 1]
        dual.least_curvature = min(dual.least_curvature, outcomes[:, 2].min())
        self._credit[batch.problems] += steps * (sizes + 100)
        return steps

    def _cache(self, size: int) -> Floats:
        """This thread's room for the kernel rows of a working set. Unused pages cost nothing."""
        if len(getattr(self._caches, "values", ())) < size**2:
            self._caches.values = ()  # so that the old and the new are never both held
            self._caches.values = np.empty(min(2 * size, self.capacity) ** 2)
        return self._caches.values

    def _stretch(self, problem: int, positions: Indices) -> None:
        """Scale all α up at once. Under a huge C, SMO would climb in steps of a fixed size."""
        dual, span = self.dual, self.dual.problems.span(problem)
        alpha = np.abs(dual.beta[span])
        total = alpha.sum()
        half_square = total - dual.objectives[problem]  # ½‖w‖²
        fullest = (alpha / (dual.upper[span] - dual.lower[span])).max()
        factor = 1 / max(2 * half_square / total, fullest * (1 + 1e-12), 0.01)
        if factor > 2:
            signs = dual.problems.signs[positions]
            dual.beta[span] *= factor
            dual.residual[positions] = signs - factor * (signs - dual.residual[positions])
            dual.objectives[problem] = factor * total - factor**2 * half_square

    def _accelerate(self, problem: int, positions: Indices) -> bool:
        """Spend about as much on Newton steps as SMO has spent without finishing, if that pays."""
        dual = self.dual
        free = positions[dual.is_free(positions)]
        size = len(free)
        # Costs are in visits of SMO to one point.
        most_steps = int((2 * self._credit[problem] - size**3 / 40) / (5e4 + size**2))
        if size < 2 or 2 * size > self.capacity or most_steps < 1 + size // 16:
            return False
        self._credit[problem] = 0.0
        if 8 * size > self.capacity:
            self._caches.values = ()  # the matrices below take its place
        before, residual, lower, upper, _ = dual.state[:, free]
        gram = dual.kernel.gram(dual.problems.rows[free])
        dual.beta[free], gain = newton_steps(gram, before, residual, lower, upper, most_steps)
        dual.objectives[problem] += gain
        dual.propagate(positions, free, dual.beta[free] - before)
        return True
