"""The oracle of matrix generation."""

import math
from typing import Literal

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.contracts.tolerances import Tolerances
from mgen.matrices.duals import MatrixDuals
from mgen.matrices.rank_one import RankOne
from mgen.matrices.rows import MatrixRows
from mgen.numerics.eigen import is_above_spectrum, top_eigenpairs

_CALLS_BETWEEN_PROOFS = 5
_FEWEST_STEPS, _MOST_STEPS = 40, 640


class EigenvectorOracle(PricingOracle[RankOne, Duals]):
    """Prices the matrices z zᵀ with ‖z‖ = 1: the best z is the top eigenvector of H = Σ w_r A_r.

    Parameters
    ----------
    rows : MatrixRows
        The matrices A_r.
    n_columns : int
        How many of the top eigenvectors to return.
    method : "auto", "dense" or "lanczos"
        "dense" solves the whole eigenproblem, which is exact. "lanczos" only multiplies by H. It
        can settle on a lower eigenvalue, so it claims a bound λ only after factorising λI − H,
        which it does as the reduced cost shrinks. "auto" is dense up to 1,024 dimensions.

    Attributes
    ----------
    failure_probability : float
        The chance that a bound claimed so far is false. It is 0 unless `MatrixDuals` came with a
        matrix too large to factorise, whose bound rests on Lanczos from a random start.
    """

    def __init__(
        self,
        rows: MatrixRows,
        n_columns: int = 1,
        method: Literal["auto", "dense", "lanczos"] = "auto",
    ) -> None:
        if method not in ("auto", "dense", "lanczos"):
            raise ValueError(f"method must be 'auto', 'dense' or 'lanczos', not {method!r}")
        if n_columns < 1:
            raise ValueError(f"n_columns must be at least 1, not {n_columns!r}")
        self.rows = rows
        self.n_columns = min(n_columns, rows.dimension)
        dense = rows.is_dense if method == "auto" else method == "dense"
        self.is_dense = dense or self.n_columns >= rows.dimension - 1
        self._random = np.random.default_rng(0)
        self._last_top = np.zeros(rows.dimension)
        self._gain_when_proven = math.inf
        self._calls_since_proof = 0
        self._steps = _FEWEST_STEPS
        self.failure_probability = 0.0

    def price(self, duals: Duals) -> Priced[RankOne]:
        if not self.is_dense and isinstance(duals, MatrixDuals):
            return self._price_near_span(duals)
        if not self.is_dense and (priced := self._price_by_lanczos(duals)) is not None:
            return priced
        values, vectors = top_eigenpairs(self.rows.weighted_sum(duals.rows), self.n_columns)
        if isinstance(duals, MatrixDuals):
            vectors = _of_use(values, vectors, duals)
        return Priced(self._columns(vectors), exact=True)

    def revalidate(self, column: Column) -> RankOne | None:
        """The column of the payload's direction in these rows, whichever rows it came from."""
        try:
            vector = np.asarray(column.payload)
        except ValueError:  # a ragged sequence
            return None
        if (
            column.is_ray
            or vector.shape != (self.rows.dimension,)
            or vector.dtype.kind not in "fiu"
        ):
            return None
        length = float(np.linalg.norm(vector))
        if not 0 < length < math.inf:
            return None
        return RankOne(vector.astype(float) / length, self.rows).replace(block=column.block)

    def _columns(self, vectors: Floats) -> list[RankOne]:
        return [RankOne(vector, self.rows) for vector in vectors.T.copy()]

    def _price_near_span(self, duals: MatrixDuals) -> Priced[RankOne]:
        """A short search, and a proof once the gain is within the tolerance or one is overdue."""
        from mgen.numerics import lanczos

        matrix, size = self.rows.operator(duals.rows), self.rows.dimension
        self._calls_since_proof += 1
        while True:
            start = self._last_top + self._random.normal(size=size) / math.sqrt(size)
            values, vectors = lanczos.top_ritz_pairs(
                matrix, start, duals.span, self._steps, self.n_columns
            )
            self._last_top, columns = vectors[:, 0], self._columns(_of_use(values, vectors, duals))
            gain = float(values[0]) + duals.block_dual
            is_close = gain < 0.8 * duals.tolerance
            if not is_close and self._calls_since_proof < _CALLS_BETWEEN_PROOFS:
                break
            ceiling = (duals.tolerance if is_close else 2 * gain) - duals.block_dual
            is_proven = lanczos.factorises_below(ceiling, matrix)
            if is_proven is None:
                hoped = ceiling
                ceiling = lanczos.probable_ceiling(matrix, (hoped - values[0]) / 2, self._random)
                if ceiling > hoped:  # the search missed the top, and the next must go further
                    self._steps = min(2 * self._steps, _MOST_STEPS)
                self.failure_probability += lanczos.FAILURE_PROBABILITY
            if is_proven is not False:
                self._calls_since_proof = 0
                return Priced(columns, reduced_cost_bound=-ceiling - duals.block_dual)
            is_exhausted, self._steps = (
                self._steps == _MOST_STEPS,
                min(2 * self._steps, _MOST_STEPS),
            )
            if gain > 0.01 * duals.tolerance or is_exhausted:
                break
        # A weak bound is better than none, should the run be stopped here.
        return Priced(columns, reduced_cost_bound=-lanczos.disc_ceiling(matrix) - duals.block_dual)

    def _price_by_lanczos(self, duals: Duals) -> Priced[RankOne] | None:
        """None when the factorisation shows that Lanczos missed the top."""
        from mgen.numerics import lanczos

        size = self.rows.dimension
        matrix = self.rows.operator(duals.rows)
        start = self._last_top + self._random.normal(size=size) / math.sqrt(size)
        values, vectors = lanczos.settled_ritz_pairs(matrix, start, self.n_columns)
        top, self._last_top, columns = float(values[0]), vectors[:, 0], self._columns(vectors)

        gain = top + duals.block_dual
        self._calls_since_proof += 1
        is_due = self._calls_since_proof >= _CALLS_BETWEEN_PROOFS
        if not is_due and gain > max(0.5 * self._gain_when_proven, Tolerances.claim * abs(top)):
            return Priced(columns)
        self._gain_when_proven, self._calls_since_proof = gain, 0
        slack = max(0.01 * gain, 0.1 * Tolerances.optimality * abs(top))
        if not is_above_spectrum(top + slack, self.rows.weighted_sum(duals.rows)):
            return None
        return Priced(columns, reduced_cost_bound=-gain - slack)


def _of_use(values: Floats, vectors: Floats, duals: MatrixDuals) -> Floats:
    """The top vector, and others that improve. The loop would price the rest only to drop them."""
    return vectors[:, : max(np.count_nonzero(values + duals.block_dual > 0), 1)]
