"""The data of a semidefinite program."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from mgen import Floats, Tolerances

from .rows import SparseRows

LARGEST_DIMENSION = 1_000_000


class SDP:
    """Minimise or maximise ⟨cost, X⟩ subject to lower ≤ ⟨A_i, X⟩ ≤ upper and X ⪰ 0.

    Parameters
    ----------
    cost : matrix of shape (n, n)
        Dense, sparse or a SciPy `LinearOperator`. Only a matrix's symmetric part counts, and an
        operator must be symmetric.
    constraints : sequence of m such matrices, or one sparse array of shape (m, n²)
        The A_i. Row i of the single array is A_i flattened, which is faster to set up.
    lower, upper : number or array of shape (m,)
        Equal for an equation. A side of 1e20 or more is infinite.
    maximize : bool

    Attributes
    ----------
    rows : MatrixRows
        The cost, followed by the constraints.
    """

    def __init__(
        self,
        cost: Any,
        constraints: Any = (),
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        *,
        maximize: bool = False,
    ) -> None:
        shape = np.shape(cost)
        if len(shape) != 2 or shape[0] != shape[1] or not 0 < shape[0] <= LARGEST_DIMENSION:
            raise ValueError(
                f"the cost must be square, with 1 to {LARGEST_DIMENSION:,} rows, not {shape}"
            )
        self.maximize = maximize
        self.rows = _symmetric_rows(cost, constraints, shape[0])
        self.lower = _sides(lower, "lower", self.rows.n_rows - 1)
        self.upper = _sides(upper, "upper", self.rows.n_rows - 1)
        is_empty = ~(self.lower <= self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)
        if is_empty.any():
            row = is_empty.argmax()
            raise ValueError(
                f"constraint {row} allows no number: {self.lower[row]} to {self.upper[row]}"
                " (a side of 1e20 or more is infinite)"
            )

    @property
    def dimension(self) -> int:
        """n."""
        return self.rows.dimension

    @property
    def sign(self) -> float:
        """1 when minimising, and −1 when maximising."""
        return -1.0 if self.maximize else 1.0

    @property
    def norms(self) -> Floats:
        """The scales (m + 1,) of the cost and the constraints: their norms, with 1 for 0."""
        return np.where(self.rows.norms > 0, self.rows.norms, 1.0)

    @property
    def has_blank_cost(self) -> bool:
        """Whether every feasible X is optimal."""
        return not self.rows.norms[0]

    def has_contradictory_blank(self) -> bool:
        """Whether a constraint's matrix is 0, and its range excludes 0."""
        is_blank = self.rows.norms[1:] == 0
        return bool(is_blank.any() and self.excess_at_zero()[is_blank].any())

    def smallest_sides(self) -> Floats:
        """Each constraint's least |side| that is not 0, or infinity, of shape (m,)."""
        ends = np.abs([self.lower, self.upper])
        return np.where((ends > 0) & (self.rows.norms[1:] > 0), ends, np.inf).min(axis=0)

    def excess(self, values: Floats) -> Floats:
        """By how much the constraints' values (m,) lie outside their ranges."""
        return np.maximum(np.maximum(self.lower - values, values - self.upper), 0.0)

    def excess_at_zero(self) -> Floats:
        """The same, at X = 0."""
        return self.excess(np.zeros(len(self.lower)))

    def priced_sides(self, duals: Floats) -> Floats:
        """The values (m,) within the constraints' ranges at which `duals · values` is least."""
        return np.where(duals > 0, self.lower, np.where(duals < 0, self.upper, 0.0))

    def dual_objective(self, duals: Floats) -> float:
        """The least `duals · values` over the constraints' ranges."""
        return float(duals @ self.priced_sides(duals))

    def with_rows(self, rows: SparseRows) -> SDP:
        """A copy with other matrices."""
        twin = copy.copy(self)
        twin.rows = rows
        return twin

    def with_trace_at_most(self, bound: float) -> SDP:
        """A copy with the last constraint Tr X ≤ `bound`."""
        if not bound > 0:
            raise ValueError(f"the trace bound must be positive, not {bound!r}")
        size, old = self.dimension, self.rows.table.tocoo()
        twin = copy.copy(self)
        twin.lower = np.r_[self.lower, -np.inf]
        twin.upper = np.r_[self.upper, Tolerances.with_infinities(bound)]
        twin.rows = _tabulated(
            np.r_[old.row, np.full(size, self.rows.n_rows)],
            np.r_[self.rows.places[old.col], np.arange(size) * (size + 1)],
            np.r_[old.data, np.ones(size)],
            (self.rows.n_rows + 1, size),
            self.rows.operators,
        )
        return twin


def _sides(sides: ArrayLike, name: str, count: int) -> Floats:
    if np.shape(sides) not in ((), (count,)):
        raise ValueError(f"{name} has shape {np.shape(sides)}, but there are {count} constraints")
    return Tolerances.with_infinities(np.full(count, sides, dtype=float))


def _symmetric_rows(cost: Any, constraints: Any, size: int) -> SparseRows:
    is_flat = sparse.issparse(constraints)
    matrices = [cost] if is_flat else [cost, *constraints]
    operators = {}
    parts: list[Any] = [(np.zeros(0, dtype=int),) * 3]
    for row, matrix in enumerate(matrices):
        name = f"constraint {row - 1}" if row else "the cost"
        if np.shape(matrix) != (size, size):
            raise ValueError(f"{name} has shape {np.shape(matrix)}, not {(size, size)}")
        if isinstance(matrix, LinearOperator):
            operators[row] = _checked_operator(matrix, name)
        else:
            entries = sparse.coo_array(matrix if sparse.issparse(matrix) else np.asarray(matrix))
            places = entries.row.astype(np.int64) * size + entries.col
            parts.append((np.full(entries.nnz, row), places, entries.data))
    if is_flat:
        if constraints.shape[1:] != (size**2,):
            raise ValueError(
                f"the constraints have shape {constraints.shape}: give a list of matrices, or one "
                f"sparse array of shape (m, {size**2})"
            )
        entries = sparse.coo_array(constraints)
        parts.append((entries.row + 1, entries.col.astype(np.int64), entries.data))
    rows, places, values = map(np.concatenate, zip(*parts, strict=True))
    if np.iscomplexobj(values) or not np.isfinite(values).all():
        raise ValueError("the matrices must be real, without NaN or infinity")
    mirrored = places % size * size + places // size
    shape = (1 + constraints.shape[0] if is_flat else len(matrices), size)
    return _tabulated(
        np.tile(rows, 2), np.r_[places, mirrored], np.tile(values / 2, 2), shape, operators
    )


def _tabulated(
    rows: Any, places: Any, values: Any, shape: tuple[int, int], operators: Any
) -> SparseRows:
    places, columns = np.unique(places, return_inverse=True)
    table = sparse.csr_array((values, (rows, columns)), shape=(shape[0], len(places)), dtype=float)
    table.eliminate_zeros()
    return SparseRows(table, places, shape[1], operators)


def _checked_operator(operator: Any, name: str) -> Any:
    probes = np.random.default_rng(0).normal(size=(operator.shape[0], 4))
    square = probes.T @ (operator @ probes)
    allowed = Tolerances.feasibility * abs(square).max()
    if np.iscomplexobj(square) or not abs(square - square.T).max() <= allowed:
        raise ValueError(f"{name} is an operator that is not real, finite and symmetric")
    return operator
