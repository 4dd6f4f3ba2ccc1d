"""Row generation."""

from collections.abc import Callable, Iterable

import numpy as np

from mgen.contracts.row import Candidate, Row

# Above an LP solver's tolerance, so that a row that the master holds is never violated.
_VIOLATION = 1e-7


def violated_rows(
    separate: Callable[[Candidate], Iterable[Row] | None], candidate: Candidate
) -> list[Row]:
    """Those of the callback's rows that the candidate does violate."""
    solution = candidate.expand()
    violated = []
    for row in separate(candidate) or ():
        if not isinstance(row, Row):
            raise TypeError(f"separate must return mgen.Row objects, not {type(row).__name__}")
        terms = np.array([weight * row.entry(column) for column, weight in solution])
        if row.variables is not None:
            if np.shape(row.variables) != np.shape(candidate.variables):  # type: ignore[arg-type]
                raise ValueError("a generated row needs one entry for each ordinary variable")
            terms = np.r_[terms, np.multiply(row.variables, candidate.variables)]  # type: ignore[arg-type]
        if not np.isfinite(terms).all():
            raise ValueError("a generated row holds NaN or infinity")
        excess = max(row.lower - terms.sum(), terms.sum() - row.upper)
        if excess > _VIOLATION * np.abs(terms).sum():
            violated.append(row)
    return violated
