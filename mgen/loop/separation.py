"""Row generation."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mgen.contracts.row import Candidate, Row, Rows

Separator = Callable[[Candidate], Iterable[Row] | None]

# Above an LP solver's tolerance, so that a row that the master holds is never violated.
VIOLATION = 1e-7
_DISTANCES = (1e1, 1e3, 1e6, 1e9)  # along a ray, as multiples of the point's own size


def rows_from(separate: Separator, candidate: Candidate) -> Rows:
    """The callback's answer."""
    answer = separate(candidate)
    rows = Rows([answer] if isinstance(answer, Row) else answer or ())
    for row in rows:
        if not isinstance(row, Row):
            raise TypeError(f"separate must return mgen.Row objects, not {type(row).__name__}")
    return rows


def violated(rows: Rows, candidate: Candidate, n_rows: int) -> list[Row]:
    """Those of these rows that the candidate violates. `n_rows` is the length of its columns."""
    if not rows:
        return []
    (lower, upper), (activity, terms) = rows.sides, rows.activities(candidate, n_rows)
    is_violated = np.maximum(lower - activity, activity - upper) > VIOLATION * terms
    return [rows[place] for place in is_violated.nonzero()[0].tolist()]


def along(start: Candidate, ray: Candidate) -> Iterator[Candidate]:
    """A point of an unbounded master, and ever farther ones. `ray.objective` is the slope."""
    yield start
    assert start.variables is not None
    assert ray.variables is not None
    sizes = [np.abs(np.r_[each.weights, each.variables]).max() for each in (start, ray)]
    for distance in _DISTANCES:
        step = distance * math.ceil(max(sizes[0], 1.0)) / sizes[1]
        yield Candidate(
            start.objective + step * ray.objective,
            start.columns,
            start.weights + step * ray.weights,
            start.variables + step * ray.variables,
        )
