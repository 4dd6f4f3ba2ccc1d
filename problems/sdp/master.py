"""What the factored masters of an SDP share."""

import math
from abc import abstractmethod

import numpy as np

import mgen
from mgen import Floats

from .accuracy import Accuracy, Allowance
from .program import SDP
from .trace import Trace

_FIRST_RANK = 16


class FactoredMaster(mgen.MasterProblem[mgen.RankOne, mgen.MatrixDuals]):
    """An SDP over X = L Lᵀ, whose columns z zᵀ it moves as well as weighs.

    The cost is row 0, with the constant dual ±1, so the oracle's matrix is H = Σ y_i A_i ∓ C and
    the bound is the dual objective of y, less the trace bound times λmax(H).

    An X that violates constraints can beat the optimum. So it counts as a solution only when the
    violation is small, and then with an objective worsened by what the violation may be worth.

    Parameters
    ----------
    size : float
        A guess of the trace.

    Attributes
    ----------
    allowed_gap : float
        At the last solution.
    worst_value : float
        Twice what ±⟨C, X⟩ can reach within the trace bound. A bound past it excludes every X.
    """

    accepts_aggregates = False
    has_all_duals = False  # `improve` gave also those that `normalised` implies

    def __init__(self, program: SDP, trace: Trace, size: float, accuracy: Accuracy) -> None:
        self.program, self.trace, self.accuracy = program, trace, accuracy
        self.rows, self.maximize = program.rows, program.maximize
        self.blocks = (mgen.Block(trace.bound, None if trace.is_fixed else 0.0),)
        self.sign, self.size = program.sign, size
        self.allowed_gap = 0.0
        doubt = 500 if 0 in self.rows.operators else 1  # an operator's norm is only an estimate
        self.worst_value = 2 * doubt * trace.bound * float(program.norms[0])
        # Some optimum has rank (rank + 1) / 2 ≤ m, and a few spare columns speed the way there.
        self._largest_rank = min(math.isqrt(2 * self.rows.n_rows) + 4, program.dimension)
        shape = program.dimension, min(_FIRST_RANK, self._largest_rank)
        start = np.random.default_rng(0).normal(size=shape)
        self.factor = self.normalised(start * math.sqrt(size) / np.linalg.norm(start))
        self._weights = np.zeros(0)
        self._last: mgen.MatrixDuals | None = None

    @abstractmethod
    def improve(self, dual_error: float, deadline: float) -> Floats:
        """Move `factor`, and return the duals (m,), apart from those that `normalised` implies.

        `dual_error` is the part of the gap that the oracle's last columns showed.
        """

    def normalised(self, factor: Floats) -> Floats:
        """The factor, scaled to the diagonal or the trace that the constraints fix."""
        if self.trace.diagonal is not None:
            return factor * np.sqrt(self.trace.diagonal / row_products(factor, factor))[:, None]
        if self.trace.is_fixed:
            return factor * math.sqrt(self.trace.bound / np.vdot(factor, factor))
        return factor

    def expected_diagonal(self) -> Floats:
        """The best guess (n,) so far of an optimal X's diagonal."""
        return row_products(self.factor, self.factor)

    def violations(self, values: Floats, duals: Floats, allowance: Allowance) -> tuple[float, bool]:
        """What X, with these values (m + 1,), may gain by violations, and whether they pass."""
        excess = self.program.excess(values[1:])
        # Without an interior point the error grows as √violation, and is twice duals · violation.
        worth = 3 * float(np.abs(duals) @ excess)
        return worth, worth <= 0.5 * allowance.gap and bool((excess <= allowance.violations).all())

    def solve(self, request: mgen.SolveRequest) -> mgen.MasterSolution[mgen.MatrixDuals]:
        dual_error = math.inf if self._last is None else self._admit_directions(self._last)
        weights = np.concatenate([[-self.sign], self.improve(dual_error, request.deadline)])
        at_factor, trace = self.rows.at(self.factor), self.trace
        objective = float(at_factor.values[0])
        allowance = self.accuracy.at(at_factor)
        allowed = allowance.gap
        worth, is_feasible = self.violations(at_factor.values, weights[1:], allowance)
        if is_feasible:
            self.allowed_gap = allowed

        block_dual = 0.0
        if trace.diagonal is not None and not self.has_all_duals:
            pull = row_products(at_factor.multiply(weights), self.factor) / trace.diagonal
            weights[1:][trace.diagonal_rows] -= pull * trace.proof[trace.diagonal_rows]
        elif trace.is_fixed and not self.has_all_duals:
            block_dual = -float(weights @ at_factor.values) / trace.bound
        dual_objective = self.program.dual_objective(weights[1:]) + trace.bound * block_dual
        room = allowed - (self.sign * objective + worth - dual_objective)

        span, self._weights = mgen.spectral_form(self.factor)
        self.columns = [mgen.RankOne(vector, self.rows) for vector in span.T]
        self._last = mgen.MatrixDuals(
            weights,
            self.sign,
            np.array([block_dual]),
            dual_objective,
            span=span,
            tolerance=0.98 * max(room, 0.1 * allowed) / trace.bound,
        )
        value = objective + self.sign * worth if is_feasible else None
        return mgen.MasterSolution(value, self._weights, self._last)

    def _admit_directions(self, duals: mgen.MatrixDuals) -> float:
        """Widen the factor by the new columns that it lacks. Returns the gap that they show."""
        offered = self.columns[len(self._weights) :]
        if not offered:
            return 0.0
        vectors = mgen.factor_of(offered, np.ones(len(offered)))
        edges = row_products(vectors.T, self.rows.at(vectors).multiply(duals.rows).T)
        gains = edges + duals.block_dual
        is_held = self._weights > 1e-6 * self._weights[0]
        outside = vectors - duals.span[:, is_held] @ (duals.span[:, is_held].T @ vectors)
        is_novel = np.square(outside).sum(axis=0) > 0.5
        entering = outside[:, is_novel & (gains > max(duals.tolerance, 0.2 * gains.max()))]
        entering = entering[:, : max(self._largest_rank - np.count_nonzero(is_held), 0)]
        if entering.size:
            kept = (duals.span * np.sqrt(self._weights))[:, : self._largest_rank - len(entering.T)]
            length = math.sqrt(0.1 * self._weights[is_held][-1])
            self.factor = self.normalised(np.hstack([kept, length * entering]))
        return float(gains.max()) * self.trace.bound


def row_products(left: Floats, right: Floats) -> Floats:
    """The diagonal of left · rightᵀ."""
    return np.einsum("ij,ij->i", left, right)
