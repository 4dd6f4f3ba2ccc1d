"""The result of an SDP."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import mgen
from mgen import Floats, Status

from .program import SDP


@dataclass(repr=False, eq=False, kw_only=True)
class SDPResult(mgen.Result[mgen.Column, Any]):
    """A `Result` whose columns' payloads are the eigenvectors of X, and weights its eigenvalues.

    Attributes
    ----------
    objective : float or None
        ⟨cost, X⟩. None while X violates the constraints by more than the tolerance.
    duals : array of shape (m,) or None
        The y that proves `bound`: ±cost − Σ y_i A_i ⪰ 0, with + when minimising. A given
        `trace_bound` is one more constraint, the last.
    factor : array of shape (n, rank)
        L, with X = L Lᵀ.
    violation : float
        The most by which X misses a constraint, in that constraint's units.
    trace_bound : float
        No feasible X has a larger trace.
    is_trace_bound_active : bool
        X reaches a given `trace_bound`, so the SDP without it may have a better optimum.
    failure_probability : float
        The chance that `bound` is false: 0 unless the matrix was too large to factorise.
    """

    factor: Floats
    violation: float
    trace_bound: float
    is_trace_bound_active: bool = False
    failure_probability: float = 0.0

    @classmethod
    def at_zero(cls, program: SDP, status: Status, message: str, trace_bound: float) -> SDPResult:
        """A result at X = 0, without a run."""
        value = 0.0 if status is Status.OPTIMAL else None
        run: Any = status, message, value, value, (), np.zeros(0), None, None, mgen.History(), 0.0
        violation = float(program.excess_at_zero().max(initial=0.0))
        factor = np.zeros((program.dimension, 0))
        return cls(*run, factor=factor, violation=violation, trace_bound=trace_bound)

    def details(self) -> dict[str, str]:
        lines = {"violation": f"{self.violation:.1e}", "trace": f"at most {self.trace_bound:.6g}"}
        if self.failure_probability:
            lines["risk"] = f"the bound is false with probability {self.failure_probability:.0e}"
        return super().details() | lines


def eigenvector_columns(vectors: Floats) -> list[mgen.Column]:
    """A column without rows for each of the vectors (n, rank)."""
    blank = mgen.Column(0, ())
    return [blank.replace(payload=vector) for vector in vectors.T]
