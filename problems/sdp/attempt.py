"""One run of matrix generation on an SDP, in one choice of units."""

import math
import time
from functools import partial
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
from .rows import SparseValues
from .scaling import equilibrated
from .trace import Trace, implied_trace

_ITERATIONS_BEFORE_RESCALING = 5
_MISLEADING_UNIT = 1e3  # the factor between X_jj and its unit at which a run starts anew
_SHARE_OF_GAP_FOR_ROUNDING = 1e-3
_NO_MATRIX = "no matrix satisfies the constraints"


class Attempt:
    """Equilibrates the SDP, solves it, and checks what the run claims on the SDP as given.

    A claim that fails ends as "stalled", which another attempt may mend.

    Parameters
    ----------
    units : array of shape (n,)
        The expected diagonal of X.
    known : Trace or None
        The trace of the given SDP, if that is fixed.
    gap, absolute_gap, feasibility
        As for `solve_sdp`.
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
        self._given = program
        self._program, self._scales, self._unit = equilibrated(program, units)
        is_unscaled = self._program is program
        self._trace = known if known and is_unscaled else implied_trace(self._program, self._unit)
        self._accuracy = Accuracy(self._program, self._unit, gap, absolute_gap, feasibility)
        self._ending: tuple[Status, str] | None = None  # where it is not the loop's own

    def run(
        self, tightening: float, may_rescale: bool, deadline: float, options: dict[str, Any]
    ) -> SDPResult:
        """`tightening` ≤ 1 multiplies the violations that the run allows, but not the check."""
        program, trace, accuracy = self._program, self._trace, self._accuracy.tightened(tightening)
        if trace.bound <= 0 or program.has_contradictory_blank():
            ending = Status.OPTIMAL, "only X = 0 satisfies the constraints"
            if self._given.excess_at_zero().any():
                ending = Status.INFEASIBLE, _NO_MATRIX
            return SDPResult.at_zero(self._given, *ending, self._given_trace_bound())
        size = trace.bound if trace.is_fixed else min(self._unit * program.dimension, trace.bound)
        is_plain = program.rows.n_rows == program.dimension + 1 and not program.rows.operators
        is_diagonal = is_plain and trace.diagonal is not None
        kind = DiagonalMaster if is_diagonal else LagrangianMaster
        self._master: FactoredMaster = kind(program, trace, size, accuracy)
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
                gap=accuracy.gap,
                absolute_gap=accuracy.absolute_gap or 0.0,
                time_limit=max(deadline - time.perf_counter(), 0.0),
                tolerance=10 * Tolerances.rounding,
                callback=self._should_stop,
                **options,
            )
        except (mgen.OracleError, mgen.MasterError) as error:
            # Both parts are ours. Mostly, an accepted violation was worth more than its duals said.
            run = error.partial_result  # type: ignore[union-attr]
            run.objective = run.bound = None
            self._ending = Status.STALLED, "the bound and the objective contradict each other"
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
        objective, bound, master = record.objective, record.bound, self._master
        if bound is not None and objective is None and master.sign * bound > master.worst_value:
            self._ending = Status.INFEASIBLE, _NO_MATRIX
        elif (
            bound is not None
            and objective is not None
            and abs(objective - bound) <= master.allowed_gap
        ):
            self._ending = Status.OPTIMAL, "the bound meets the objective"
        elif self._may_rescale and record.iteration % _ITERATIONS_BEFORE_RESCALING == 0:
            ratios = self._found_diagonal() / self._unit
            if max(1 / ratios.min(), ratios.mean()) > _MISLEADING_UNIT:
                self._ending = Status.STALLED, "X is far from the size that was expected"
        return self._ending is not None

    def _checked(self, run: mgen.Result[Any, Any]) -> SDPResult:
        """The run's answer in the given units, with no more claimed than the check confirms."""
        given, has_objective = self._given, run.objective is not None
        status, message = run.status, run.message
        if self._ending is not None and status is not Status.OPTIMAL:
            status, message = self._ending
        factor = mgen.factor_of(run.columns, run.weights) if has_objective else self._master.factor
        factor = factor * self._scales[:, None]
        values = given.rows.at(factor)
        if has_objective and given.sign * values.values[0] > 0 and not given.excess_at_zero().any():
            factor, values = factor[:, :0], given.rows.at(factor[:, :0])  # X = 0 is better
        allowance = self._accuracy.at(values)
        fault = claims.solution_fault(given, values, allowance.violations)
        if not has_objective and status is Status.INTERRUPTED:
            # Ctrl-C within a master leaves no duals to price violations, so none is allowed.
            share = min(Tolerances.feasibility / self._accuracy.feasibility, 1.0)
            has_objective = not claims.solution_fault(given, values, share * allowance.violations)
        objective = float(values.values[0]) if has_objective and not fault else None

        if status is Status.INFEASIBLE:
            fault, bound, duals = self._infeasibility_fault(run), None, None
        else:
            duals = self._feasible_duals(run, allowance.gap, is_at_zero=not factor.size)
            bound = None if duals is None else self._bound(values, duals, objective)
            fault = fault or claims.gap_fault(given, values, allowance, duals, self._accuracy.gap)
        if status in (Status.OPTIMAL, Status.INFEASIBLE):
            if fault is not None:
                status, message = Status.STALLED, f'"{status}" fails its check: {fault}'
        elif objective is None and status is not Status.INTERRUPTED:
            message += "; no matrix found so far satisfies the constraints closely enough"

        if objective is None or not factor.size:
            vectors, weights = factor[:, :0], np.zeros(0)
        elif run.objective is not None and self._program is given:
            vectors, weights = np.array([column.payload for column in run.columns]).T, run.weights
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

    def _feasible_duals(
        self, run: mgen.Result[Any, Any], margin: float, is_at_zero: bool = False
    ) -> Floats | None:
        """The duals (m,) behind the run's bound, if they prove it to a small share of `margin`."""
        given, trace = self._given, self._trace
        if given.has_blank_cost and run.objective is not None:
            return np.zeros(len(given.lower))
        if run.bound is None or run.duals is None:
            return None
        duals = run.duals.rows[1:]
        top = (given.dual_objective(duals) - given.sign * run.bound) / trace.bound  # ≥ λmax
        duals = duals - (top if trace.is_fixed else max(top, 0.0)) * trace.proof
        if not math.isfinite(given.dual_objective(duals)):
            return None
        if given.dimension > claims.LARGEST_DENSE:
            return duals  # the oracle has factorised this very matrix, at half the run's cost
        leeway = _SHARE_OF_GAP_FOR_ROUNDING * margin / trace.bound
        # At X = 0 only sides of 0 bind. Without the others' duals, the bound is exactly 0.
        tries = [duals * (given.priced_sides(duals) == 0), duals] if is_at_zero else [duals]
        is_feasible = partial(claims.is_dual_feasible, given, scales=self._scales, leeway=leeway)
        return next(filter(is_feasible, tries), None)

    def _bound(self, values: SparseValues, duals: Floats, objective: float | None) -> float:
        """As recomputed from the duals, but not past the objective, which a violation may beat."""
        sign, bound = self._given.sign, claims.dual_bound(self._given, values, duals)
        return sign * (bound if objective is None else min(bound, sign * objective)) + 0.0

    def _infeasibility_fault(self, run: mgen.Result[Any, Any]) -> str | None:
        reach = self._master.worst_value / 2
        if (duals := self._feasible_duals(run, reach)) is None:
            return "the duals are not feasible"
        if not claims.excludes_every_matrix(self._given, duals, 1.5 * reach):
            return "the constraints contradict each other only in their last digits"
        return None

    def _given_trace_bound(self) -> float:
        """Tr X = Σ scale_j² Y_jj, where Tr Y is bounded."""
        squares = self._scales**2
        if self._trace.diagonal is not None:
            return float(squares @ self._trace.diagonal)
        return max(self._trace.bound, 0.0) * float(squares.max())
