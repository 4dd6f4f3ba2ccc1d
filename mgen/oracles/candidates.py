"""Pricing by a pass over a finite matrix."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.branching import Flags
from mgen.contracts.column import Column, sparse_column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.contracts.row import Row, with_rows
from mgen.contracts.tolerances import Tolerances


class CandidateOracle(PricingOracle[Column, Duals]):
    """The exact oracle of a finite set of columns. It prices generated rows too.

    Parameters
    ----------
    costs : number, or array of shape (n_candidates,)
    matrix : dense or sparse array of shape (n_rows, n_candidates)
    payloads : sequence of length n_candidates, or None for the candidates' numbers
    n_columns : int or None
        How many of the best candidates to return. None is half the rows, and at least 10.
    """

    obeys_boxes = True

    def __init__(
        self,
        costs: ArrayLike,
        matrix: Any,
        *,
        payloads: Sequence[Any] | None = None,
        n_columns: int | None = None,
    ) -> None:
        convert: Any = sparse.csc_array if sparse.issparse(matrix) else np.asarray
        self.matrix = convert(matrix, dtype=float)
        if self.matrix.ndim != 2:
            raise ValueError(
                f"matrix must have shape (n_rows, n_candidates), not {np.shape(matrix)}"
            )
        if sparse.issparse(matrix) and not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        count = self.matrix.shape[1]
        self.payloads = range(count) if payloads is None else list(payloads)
        if np.shape(costs) not in ((), (count,)) or len(self.payloads) != count:
            raise ValueError(
                f"costs and payloads need one entry for each of the {count} candidates"
            )
        self.costs = np.broadcast_to(np.asarray(costs, dtype=float), count)
        if not np.isfinite(self.matrix.sum() + self.costs.sum()):
            raise ValueError("the candidates hold NaN or infinity")
        n_columns = max(self.matrix.shape[0] // 2, 10) if n_columns is None else n_columns
        if n_columns < 1:
            raise ValueError(f"n_columns must be at least 1, not {n_columns!r}")
        self.n_columns = min(n_columns, count)
        self.has_whole_costs = not (self.costs % 1).any()
        self._added: dict[Row, Floats] = {}

    def price(self, duals: Duals) -> Priced[Column]:
        n_rows, count = self.matrix.shape
        if len(duals.rows) - len(duals.added_rows) != n_rows:
            raise ValueError(f"the candidates have {n_rows} rows, and the master {len(duals.rows)}")
        if not count:
            return Priced(exact=True)
        costs = duals.cost_weight * self.costs - duals.rows[:n_rows] @ self.matrix
        self._added = {row: self._entries_in(row) for row in duals.added_rows}
        for dual, row in zip(duals.rows[n_rows:], duals.added_rows, strict=True):
            costs -= dual * self._added[row]
        if duals.decisions:
            allowed, entries = self._judged(duals)
            if not allowed.any():
                return Priced(reduced_cost_bound=np.inf)
            costs = np.where(allowed, costs - duals.decision_rows @ entries, np.inf)
        best = np.argpartition(costs, self.n_columns - 1)[: self.n_columns]
        columns = [self._column(number) for number in best[costs[best] < np.inf]]
        if duals.added_rows:
            columns = [with_rows(column, n_rows, duals.added_rows) for column in columns]
        return Priced(columns, exact=True)

    def revalidate(self, column: Column) -> Column | None:
        """The candidate with the same coefficients, and of several the nearest in cost."""
        mixer, signatures, order = self._index
        center, radius = column.dot(mixer), Tolerances.feasibility * column.magnitude(mixer)
        first = signatures.searchsorted(center - radius)
        alike = order[first : signatures.searchsorted(center + radius, side="right")]
        if not len(alike):
            return None
        return self._column(alike[np.abs(self.costs[alike] - column.cost).argmin()])

    @cached_property
    def _index(self) -> tuple[Floats, Floats, Indices]:
        """Random weights on the rows, the candidates' weighted sums in order, and that order."""
        mixer = np.random.default_rng(0).uniform(1, 2, self.matrix.shape[0])
        signatures = mixer @ self.matrix
        order = signatures.argsort(kind="stable")
        return mixer, signatures[order], order

    def _judged(self, duals: Duals) -> tuple[Flags, Floats]:
        """As `Decisions.judge`, for all candidates. Boxes need only rows of the matrix."""
        decisions, (n_rows, count) = duals.decisions, self.matrix.shape
        columns: Any = range(count)
        if decisions.beyond_boxes:
            columns = [self._column(number).replace(block=duals.block) for number in columns]
        values = self.matrix[decisions.boxes.variables]
        values = values.toarray() if sparse.issparse(values) else values
        return decisions.judge(columns, n_rows, (values, np.full(count, duals.block)))

    def _entries_in(self, row: Row) -> Floats:
        if row in self._added:
            return self._added[row]
        return np.array([row.entry(self._column(number)) for number in range(len(self.costs))])

    def _column(self, number: int) -> Column:
        matrix, cost, payload = self.matrix, self.costs[number], self.payloads[number]
        if isinstance(matrix, np.ndarray):
            return Column(cost, matrix[:, number], payload=payload)
        own = slice(matrix.indptr[number], matrix.indptr[number + 1])
        rows = matrix.indices[own].copy()
        return sparse_column(cost, rows, matrix.data[own], matrix.shape[0], payload)
