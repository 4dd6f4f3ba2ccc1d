"""The state of several binary SVM duals on one kernel, which the master and the oracle share."""

import numpy as np

from mgen import Floats, Indices, Tolerances

from ..shared.kernels.matrices import Kernel
from ..shared.one_vs_one import Problems


class Dual:
    """β = αy and the residual y − Kβ at every position, and each problem's progress.

    `steps` counts each problem's SMO steps in place, so that several runs can share `most_steps`.
    """

    def __init__(
        self,
        kernel: Kernel,
        diagonal: Floats,
        problems: Problems,
        limits: Floats,
        alpha: Floats | None,
        steps: Indices,
        most_steps: Indices,
    ) -> None:
        self.kernel = kernel
        self.problems = problems
        self.state = np.zeros((5, len(problems.rows)))
        self.beta, self.residual, self.lower, self.upper, self.diagonal = self.state
        signed = problems.signs * limits
        np.minimum(signed, 0.0, out=self.lower)
        np.maximum(signed, 0.0, out=self.upper)
        self.residual[:] = problems.signs
        self.diagonal[:] = diagonal[problems.rows]
        self.objectives = np.zeros(len(problems))
        self.bias = np.zeros(len(problems))
        self.steps, self.most_steps = steps, most_steps
        self.is_stuck = np.zeros(len(problems), dtype=bool)
        self.least_curvature = 0.0
        if alpha is not None:
            for problem in range(len(problems)):
                span = problems.span(problem)
                self._start(problem, _feasible(alpha[span], problems.signs[span], limits[span]))

    def is_free(self, positions: Indices) -> np.ndarray:
        """Whether each of these points lies strictly between its bounds."""
        beta = self.beta[positions]
        return (beta > self.lower[positions]) & (beta < self.upper[positions])

    def propagate(self, targets: Indices, sources: Indices, change: Floats) -> None:
        """Update the residuals at `targets` for this change of β at `sources`."""
        moved, rows = change.nonzero()[0], self.problems.rows
        if len(moved) and len(targets):
            effect = self.kernel.times(rows[targets], rows[sources[moved]], change[moved])
            self.residual[targets] -= effect

    def _start(self, problem: int, alpha: Floats) -> None:
        span = self.problems.span(problem)
        positions, signs = np.arange(span.start, span.stop), self.problems.signs[span]
        self.beta[span] = alpha * signs
        self.propagate(positions, positions, self.beta[span])
        outputs = signs - self.residual[span]
        total, square = alpha.sum(), self.beta[span] @ outputs
        factor = total / square if square > 2 * total else 1.0  # if worse than α = 0, scale it down
        if factor < 1:
            self.beta[span] *= factor
            self.residual[span] = signs - factor * outputs
        self.objectives[problem] = factor * total - factor**2 * square / 2


def _feasible(alpha: Floats, signs: Floats, limits: Floats) -> Floats:
    """α within its bounds, with the smallest of the heavier class dropped until Σαy = 0."""
    alpha = np.where(alpha >= limits * (1 - Tolerances.rounding), limits, np.maximum(alpha, 0.0))
    excess = alpha @ signs
    if abs(excess) > Tolerances.rounding * alpha.sum():
        heavier = np.flatnonzero(signs * excess > 0)
        heavier = heavier[np.argsort(alpha[heavier])]
        alpha[heavier] = np.clip(np.cumsum(alpha[heavier]) - abs(excess), 0.0, alpha[heavier])
    return alpha
