"""One run of matrix generation on an SDP, in one choice of units."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

import mgen
from mgen import Floats, Status, Tolerances

from . import claims
from .accuracy import Accuracy
from .diagonal import DiagonalMaster
from .lagrangian import LagrangianMaster
from .master import FactoredMaster
from .program import SDP
from .result import SDPResult, eigenvector_columns
from .scaling import equilibrated
from .trace import Trace, implied_trace

_ITERATIONS_BEFORE_RESCALING = 5
_MISLEADING_UNIT = 1e3  # the factor between X_jj and its unit at which a run starts anew
_SHARE_OF_GAP_FOR_ROUNDING = 1e-3


class Attempt:
    """Equilibrates the SDP, solves it, and checks what the run claims on the SDP as given.

    Parameters
    ----------
    units : array of shape (n,)
        The expected diagonal of X.
    known : Trace or None
        The trace of the given SDP, if that is fixed.
    gap, absolute_gap, feasibility
        As for `solve_sdp`.

    Attributes
    ----------
    fault : str or None
        After `run`, why its answer is not to be taken. Another attempt may mend that.
    """

    def __init__(
        self,
        program: SDP,
        units: Floats,
        known: Trace | None,
        gap: float,
        absolute_gap: float | None,
        feasibility: float,
    ) -> None:
        self.fault: str | None = None
        self._given = program
        self._program, self._scales, self._unit = equilibrated(program, units)
        is_known = known is not None and self._program is program
        self._trace = known if known and is_known else implied_trace(self._program, self._unit)
        self._accuracy = Accuracy(self._program, self._unit, gap, absolute_gap, feasibility)
        self._claim: Status | None = None  # for which the callback ended the run

    def run(
        self, tightening: float, may_rescale: bool, deadline: float, options: dict[str, Any]
    ) -> SDPResult:
        """`tightening` ≤ 1 multiplies the violations that the master allows itself."""
        program, trace = self._program, self._trace
        if trace.bound <= 0 or program.has_contradictory_blank():
            return self._at_zero()
        size = trace.bound if trace.is_fixed else min(self._unit * program.dimension, trace.bound)
        is_plain = program.rows.n_rows == program.dimension + 1 and not program.rows.operators
        is_diagonal = is_plain and trace.diagonal is not None
        kind = DiagonalMaster if is_diagonal else LagrangianMaster
        self._master: FactoredMaster = kind(program, trace, size, self._accuracy, tightening)
        self._may_rescale = may_rescale and trace.diagonal is None
        oracle = mgen.EigenvectorOracle(
            program.rows,
            4 if is_diagonal else 16,  # more constraints, higher rank
            "dense" if program.dimension <= claims.LARGEST_DENSE else "lanczos",
        )
        try:
            run = mgen.solve(
                self._master,
                oracle,
                gap=self._accuracy.gap,
                absolute_gap=self._accuracy.absolute_gap or 0.0,
                time_limit=max(deadline - time.perf_counter(), 0.0),
                tolerance=10 * Tolerances.rounding,
                callback=self._should_stop,
                **options,
            )
        except (mgen.OracleError, mgen.MasterError) as error:
            # Both parts are ours. Mostly, an accepted violation was worth more than its duals said.
            run = error.partial_result  # type: ignore[union-attr]
            run.objective = run.bound = None
            self.fault = "rounding made the bound and the objective contradict each other"
        result = self._checked(run)
        result.failure_probability = oracle.failure_probability
        return result

    def better_units(self) -> Floats:
        """The diagonal (n,) of the X that the run came to, raised to its floor."""
        return self._found_diagonal() * self._scales**2

    def _found_diagonal(self) -> Floats:
        diagonal = self._master.expected_diagonal()
        level = self._accuracy.level(self._program.rows.sizes(diagonal))
        return np.maximum(diagonal, level * self._unit)

    def _should_stop(self, record: mgen.Iteration) -> bool:
        """Ends the run for what the loop cannot see: its own absolute gap is a constant."""
        objective, bound = record.objective, record.bound
        if bound is not None and objective is None:
            if self._program.sign * bound > self._master.worst_value:
                self._claim = Status.INFEASIBLE
        elif bound is not None and objective is not None:
            if abs(objective - bound) <= self._master.allowed_gap:
                self._claim = Status.OPTIMAL
        is_due = self._may_rescale and record.iteration % _ITERATIONS_BEFORE_RESCALING == 0
        if is_due and self._claim is None:
            ratios = self._found_diagonal() / self._unit
            if max(1 / ratios.min(), ratios.mean()) > _MISLEADING_UNIT:
                self._claim = Status.STALLED
        return self._claim is not None

    def _checked(self, run: mgen.Result[Any, Any]) -> SDPResult:
        """The run's answer in the given units, with no more claimed than the check confirms."""
        given = self._given
        status, message = run.status, run.message
        if self._claim is not None and status is not Status.OPTIMAL:
            if self._claim is not Status.STALLED or status is Status.INTERRUPTED:
                status, message = self._claim, "the bound meets the objective"
        if run.objective is None:
            factor = self._master.factor * self._scales[:, None]
        else:
            factor = mgen.factor_of(run.columns, run.weights) * self._scales[:, None]
        values = given.rows.at(factor)
        allowance = self._accuracy.at(values)
        if run.objective is None:
            # Ctrl-C within a master's solve leaves an X without duals to price its violations.
            share = Tolerances.feasibility / self._accuracy.feasibility
            exact = allowance._replace(violations=min(share, 1.0) * allowance.violations)
            is_kept = status is Status.INTERRUPTED and self.fault is None
            has_solution = is_kept and not claims.solution_fault(given, values, exact)
        else:
            self.fault = claims.solution_fault(given, values, allowance)
            has_solution = self.fault is None

        objective = float(values.values[0]) if has_solution else None
        margin = self._master.worst_value / 2 if status is Status.INFEASIBLE else allowance.gap
        bound, duals = self._proven_bound(run, margin)
        if status is Status.INFEASIBLE:
            worst = self._master.worst_value * 0.9
            if duals is None or not claims.excludes_every_matrix(given, duals, worst):
                self.fault = "the constraints seem to contradict each other, but only by rounding"
            message, bound, duals = "no matrix satisfies the constraints", None, None
        elif status is Status.OPTIMAL and self.fault is None:
            self.fault = "the duals are not feasible"
            if duals is not None:
                self.fault = claims.gap_fault(given, values, allowance, duals, self._accuracy.gap)
        elif self._claim is Status.STALLED and status is Status.STALLED:
            self.fault = "X is far from the size that was expected"
        elif objective is None and status is not Status.INTERRUPTED:
            message = "no matrix found so far satisfies the constraints closely enough"
        if self.fault is not None and (self._claim or status is not Status.TIME_LIMIT):
            status, message = Status.STALLED, f"the answer fails its check: {self.fault}"

        if run.objective is not None and self._program is given:
            vectors, weights = np.array([column.payload for column in run.columns]).T, run.weights
        elif objective is None:
            vectors, weights = factor[:, :0], np.zeros(0)
        else:
            vectors, weights = mgen.spectral_form(factor)
        return SDPResult(
            status,
            message,
            objective,
            bound,
            eigenvector_columns(vectors),
            weights,
            None,
            duals,
            run.history,
            run.seconds,
            factor=factor,
            violation=float(given.excess(values.values[1:]).max()),
            trace_bound=self._given_trace_bound(),
        )

    def _proven_bound(
        self, run: mgen.Result[Any, Any], margin: float
    ) -> tuple[float | None, Floats | None]:
        """The run's bound and the duals (m,) that prove it, to a small share of `margin`."""
        given, trace = self._given, self._trace
        if given.has_blank_cost and run.objective is not None:
            return 0.0, np.zeros(len(given.lower))
        if run.bound is None or run.duals is None:
            return None, None
        duals = run.duals.rows[1:]
        top = (given.dual_objective(duals) - given.sign * run.bound) / trace.bound
        duals = duals - (top if trace.is_fixed else max(top, 0.0)) * trace.proof
        # For a larger matrix the oracle's own factorisation is the proof, and as dear as the run.
        if given.dimension <= claims.LARGEST_DENSE:
            leeway = _SHARE_OF_GAP_FOR_ROUNDING * margin / trace.bound
            if not claims.is_dual_feasible(given, duals, self._scales, leeway):
                return None, None
        bound = min(given.dual_objective(duals), given.sign * run.bound)
        return (given.sign * bound + 0.0, duals) if math.isfinite(bound) else (None, None)

    def _given_trace_bound(self) -> float:
        """Tr X = Σ scale_j² Y_jj, where Tr Y is bounded."""
        squares = self._scales**2
        if self._trace.diagonal is not None:
            return float(squares @ self._trace.diagonal)
        return max(self._trace.bound, 0.0) * float(squares.max())

    def _at_zero(self) -> SDPResult:
        """The answer where no matrix but 0 is left, or a constraint 0 ≥ 1 leaves none."""
        violation = float(self._given.excess(np.zeros(len(self._given.lower))).max())
        ending: Any = Status.OPTIMAL, "only X = 0 satisfies the constraints", 0.0, 0.0
        if violation:
            ending = Status.INFEASIBLE, "no matrix satisfies the constraints", None, None
        return SDPResult.without_run(
            *ending, self._given.dimension, violation, self._given_trace_bound()
        )
