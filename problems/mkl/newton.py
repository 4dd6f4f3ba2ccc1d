"""A stabiliser that prices at Newton's step for the kernel weights.

The SVM's optimum J(β) is convex, with gradient D_k(α). On the free support vectors F, with
G = [K_k αy]_F, its Hessian is Gᵀ Λ G, where Λ inverts K_FF on the vectors that sum to zero. The
master's LP still proves the lower side of the gap, and takes over where Newton's step fails.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

import mgen
from mgen import Floats

from .oracle import SVMOracle, Trial

_SHORTEST_STEP = 0.1


class NewtonStabilizer(mgen.Stabilizer):
    """Steps from the oracle's best β, and halves the step while that brings no better one."""

    def __init__(self, oracle: SVMOracle, guess: Floats | None = None) -> None:
        self.oracle, self.guess = oracle, guess
        self._origin: Trial | None = None
        self._target, self._length = np.zeros(0), 1.0

    def pricing_points(self, master_duals: mgen.Duals) -> Iterator[mgen.Duals]:
        if (best := self.oracle.best) is not None:
            if best is not self._origin:
                self._origin, self._target = best, newton_target(best)
                self._length = min(max(4 * self._length, 0.5), 1.0)
            else:
                self._length /= 2
            target, length = self._target, self._length
            if length < _SHORTEST_STEP:
                target, length = master_duals.rows, 0.3
            yield master_duals.replace(rows=(1 - length) * best.weights + length * target)
        elif self.guess is not None:
            yield master_duals.replace(rows=self.guess)
        yield master_duals


def newton_target(trial: Trial) -> Floats:
    """The β on the simplex that minimises J's quadratic model at this trial."""
    hessian = np.zeros((len(trial.weights),) * 2)
    for rows, products in trial.free:
        matrix = trial.kernel.gram(rows)
        matrix.flat[:: len(rows) + 1] += 1e-5 * matrix.diagonal().mean()
        try:
            factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            continue  # the step is then too long, and gets halved
        sides = np.column_stack([products, np.ones(len(rows))])
        solved = linalg.solve_triangular(factor, sides, lower=True, check_finite=False)
        whitened, ones = solved[:, :-1], solved[:, -1] / np.linalg.norm(solved[:, -1])
        whitened -= np.outer(ones, ones @ whitened)
        hessian += whitened.T @ whitened
    return mgen.minimize_on_simplex(
        lambda weights: trial.objectives + hessian @ (weights - trial.weights),
        lambda _: hessian.copy(),
        trial.weights,
        1e-8 * abs(float(trial.weights @ trial.objectives)),
        math.inf,
    )
