"""Several binary SVM duals on one kernel, and what their master and oracle tell each other.

With β = αy, the model of a problem is w = Σ β_n φ(x_n) and a bias b. A point's residual is
y − w · φ(x), so the reduced cost of its α is y (b − residual), or its margin less 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import mgen
from mgen import Floats, Indices

from ..shared.kernels.matrices import Kernel
from ..shared.one_vs_one import Problems


class Dual:
    """The data: lower ≤ β ≤ upper and K's diagonal, at every position. `limits` bound α."""

    def __init__(
        self, kernel: Kernel, diagonal: Floats, problems: Problems, limits: Floats
    ) -> None:
        self.kernel, self.problems, self.diagonal = kernel, problems, diagonal[problems.rows]
        self.lower = problems.signs * limits
        self.upper = np.maximum(self.lower, 0.0)
        np.minimum(self.lower, 0.0, out=self.lower)

    def state(self, beta: Floats, residual: Floats) -> tuple[Floats, ...]:
        """The arrays that the functions of `smo` work on."""
        return beta, residual, self.lower, self.upper, self.diagonal

    def propagate(
        self, residual: Floats, targets: Indices, sources: Indices, change: Floats
    ) -> None:
        """Update `residual` at `targets` for this change of β at `sources`."""
        moved, rows = change.nonzero()[0], self.problems.rows
        if len(moved) and len(targets):
            effect = self.kernel.times(rows[targets], rows[sources[moved]], change[moved])
            residual[targets] -= effect


@dataclass(eq=False, kw_only=True)
class ModelDuals(mgen.Duals):
    """The duals of the SVM's dual are the model: `rows` holds each problem's −b, and `beta` w.

    Attributes
    ----------
    residual : array of shape (n_positions,)
        Those that the master has at hand for this β, and NaN for the others.
    is_halted : array of shape (n_problems,)
        The master can take these problems no further.
    has_negative_curvature : bool
        The master has met two points that show the kernel not to be PSD.
    """

    beta: Floats
    residual: Floats
    is_halted: Any = False
    has_negative_curvature: bool = False


@dataclass(eq=False, repr=False)
class WorkingSets(mgen.Column):
    """The points that enter the master, as one column, since thousands do in each iteration.

    Its cost is the first-order gain of a short move of each set's two worst points against each
    other. Such a move keeps Σβ = 0, so it has no coefficient in those rows.

    Attributes
    ----------
    problems, tolerances : arrays of shape (n_sets,)
        Each set's problem, and the KKT violation at which to leave it.
    sets : list of arrays
        The positions in each set.
    residual : array of shape (n_positions,)
        That of each point in a set, and NaN for the others. The master works in this array.
    """

    cost: float
    problems: Indices
    tolerances: Floats
    sets: list[Indices]
    residual: Floats

    def __post_init__(self) -> None:
        super().__init__(self.cost, {})

    def key(self) -> int:
        return id(self)  # the same points may well be worth another visit


class _SupportVector(mgen.Column):
    def key(self) -> tuple[int, ...]:
        return self.payload, *self.coefficients


@dataclass(eq=False)
class SupportVectors(Sequence[mgen.Column]):
    """A column for each α > 0, made on demand: its cost is 1, and its y is in its problem's row.

    Its payload is its entry of `rows`. All three arrays have the shape (n_columns,).
    """

    rows: Indices
    problems: Indices
    signs: Indices

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        row, problem, sign = self.rows[place], self.problems[place], self.signs[place]
        if isinstance(place, slice):
            return SupportVectors(row, problem, sign)
        return _SupportVector(1, {int(problem): sign}, payload=int(row))
