"""A linear or mixed-integer model whose rows are marked with blocks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.lp.polyhedron import Polyhedron


class BlockModel:
    """Optimise costs · x + offset, with row_lower ≤ matrix @ x ≤ row_upper and lower ≤ x ≤ upper.

    Parameters
    ----------
    costs : array of shape (n_variables,)
    matrix : array or sparse matrix of shape (n_rows, n_variables)
    row_lower, row_upper : numbers, or arrays of shape (n_rows,)
    row_blocks : array of shape (n_rows,)
        Each row's block, counted from 0, or −1 for a row of the master.
    lower, upper, integer : one value, or arrays of shape (n_variables,)
        A bound or a row's side of 1e20 or more counts as infinite.
    maximize : bool
    offset : float
    names : sequence of str, or None
        The variables' names. They are x0, x1, … by default.
    """

    def __init__(
        self,
        costs: ArrayLike,
        matrix: ArrayLike | sparse.sparray,
        row_lower: ArrayLike,
        row_upper: ArrayLike,
        row_blocks: ArrayLike,
        *,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = np.inf,
        integer: ArrayLike = False,
        maximize: bool = False,
        offset: float = 0.0,
        names: Sequence[str] | None = None,
    ) -> None:
        table = sparse.csr_array(matrix, dtype=float, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
        n_rows, n_variables = table.shape
        self.costs = _vector(costs, n_variables, "costs")
        self.maximize, self.offset = bool(maximize), float(offset)
        if not np.isfinite(np.r_[self.costs, table.data, self.offset]).all():
            raise ValueError("the costs, the matrix and the offset must be finite")
        blocks = _vector(row_blocks, n_rows, "row_blocks")
        if not (np.isfinite(blocks).all() and (blocks >= -1).all() and not (blocks % 1).any()):
            raise ValueError("row_blocks must hold whole numbers from -1 up")
        self.row_blocks = blocks.astype(np.int64)
        self.names = [f"x{n}" for n in range(n_variables)] if names is None else list(names)
        if not len(set(self.names)) == len(self.names) == n_variables:
            raise ValueError(f"names must be {n_variables} different names")

        is_integer = _vector(integer, n_variables, "integer") != 0
        least, most = _interval(lower, upper, n_variables, "")
        sides = _interval(row_lower, row_upper, n_rows, "row_")
        sides[(np.diff(table.indptr) == 0) & (np.abs(sides) <= Tolerances.accuracy)] = (
            0.0  # 3 · 0.1 = 0.3 holds
        )
        self.region = Polyhedron(table, sides[0], sides[1], least, most, is_integer).normalized()


def _interval(lower: ArrayLike, upper: ArrayLike, length: int, prefix: str) -> Floats:
    """Both ends, as (2, length). Ends that cross only by rounding are made to meet."""
    ends = np.array(
        [_vector(lower, length, prefix + "lower"), _vector(upper, length, prefix + "upper")]
    )
    is_crossed = (ends[0] > ends[1]) & np.isclose(
        ends[0], ends[1], rtol=Tolerances.accuracy, atol=0
    )
    ends[0, is_crossed] = ends[1, is_crossed]
    return ends


def _vector(values: ArrayLike, length: int, name: str) -> np.ndarray:
    array = np.array(values, dtype=float)
    if array.shape not in ((), (length,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number or {length} numbers, without NaN")
    return array + np.zeros(length)
