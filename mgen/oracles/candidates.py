"""Pricing by a pass over a finite matrix."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.column import Column, sparse_column
from mgen.contracts.duals import Duals
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances


class CandidateOracle(PricingOracle[Column, Duals]):
    """The exact oracle of a finite set of columns. It obeys any decision, and prices any row.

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
        self._tables: dict[int, ColumnTable] = {}  # by block

    def price(self, duals: Duals) -> Priced[Column]:
        n_rows, count = self.matrix.shape
        if len(duals.rows) != n_rows:
            raise ValueError(f"the candidates have {n_rows} rows, and the master {len(duals.rows)}")
        if not count:
            return Priced(exact=True)
        costs = duals.cost_weight * self.costs - duals.rows @ self.matrix
        if duals.added_rows or duals.decisions:
            if duals.block not in self._tables:
                self._tables[duals.block] = _CandidateTable(self, duals.block)
            costs += duals.added_costs(self._tables[duals.block])
            if costs.min() == np.inf:
                return Priced(reduced_cost_bound=np.inf)
        best = np.argpartition(costs, self.n_columns - 1)[: self.n_columns]
        return Priced(map(self._column, best[costs[best] < np.inf].tolist()), exact=True)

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

    def _column(self, number: int) -> Column:
        matrix, cost, payload = self.matrix, self.costs[number], self.payloads[number]
        if isinstance(matrix, np.ndarray):
            return Column(cost, matrix[:, number], payload=payload)
        own = slice(matrix.indptr[number], matrix.indptr[number + 1])
        rows = matrix.indices[own].copy()
        return sparse_column(cost, rows, matrix.data[own], matrix.shape[0], payload)


class _CandidateTable(ColumnTable):
    """It reads the matrix itself, and makes `Column`s only if a user's function needs them."""

    def __init__(self, oracle: CandidateOracle, block: int) -> None:
        self._oracle, self._block = oracle, block
        self.n_rows, self._vectors = oracle.matrix.shape[0], {}

    def __len__(self) -> int:
        return len(self._oracle.costs)

    @cached_property
    def columns(self) -> list[Column]:  # type: ignore[override]
        return [self._oracle._column(n).replace(block=self._block) for n in range(len(self))]

    @cached_property
    def blocks(self) -> Indices:
        return np.full(len(self), self._block)

    @cached_property
    def coefficients(self) -> Nonzeros:
        return Nonzeros.of_sparse(sparse.csr_array(self._oracle.matrix.T)).transposed()

    @property
    def variables(self) -> Nonzeros:
        return self.coefficients

    @property
    def aggregates(self) -> list[int]:
        return []
