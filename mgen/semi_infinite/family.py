"""A family of constraints, one for each point of an interval or a box."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances

MAX_DIMENSION = 4
MAX_GRID_POINTS = 250_000
_GRID_SIDES = {1: 257, 2: 33, 3: 13, 4: 7}  # by dimension
_POINTS_PER_VARIABLE = 16
# Active points this near each other, as a share of the box, stand for one point of tangency.
_SAME_POINT = 1e-4


class ForAll:
    """The constraints `A(t) @ x >= b(t)`, for every t in an interval or a box.

    Parameters
    ----------
    constraints : function
        Takes k points, of shape (k,) on an interval and (k, dim) on a box. Returns A of shape
        (k, n), and b of shape (k,) or one number. There is no constraint where b is −inf, or
        one constant of −1e20 or less.
    over : (low, high), or a sequence of at most 4 such pairs
    grid : int or None
        The points along each side of the search grid.
    separate : function or None
        An exact separation oracle. Takes x and returns a point, or several, among which is a
        global minimiser of `A(t) @ x − b(t)`. It replaces the grid search, and gives proof.
    lipschitz : float, array of shape (n + 1,), or None
        Entry j of `[A(t), b(t)]` changes by at most `lipschitz[j] · ‖s − t‖₂` between any two
        points s and t. It gives proof, by branch and bound.
    proof_tolerance : float
        The violation that branch and bound rules out, as a share of the largest `|A(t) @ x|` or
        `|b(t)|` on the grid.
    """

    def __init__(
        self,
        constraints: Callable[[Floats], tuple[ArrayLike, ArrayLike]],
        over: ArrayLike,
        *,
        grid: int | None = None,
        separate: Callable[[Floats], ArrayLike] | None = None,
        lipschitz: ArrayLike | None = None,
        proof_tolerance: float = 1e-6,
    ) -> None:
        if not callable(constraints):
            raise TypeError(f"ForAll needs a function of t that returns A, b, not {constraints!r}")
        if separate is not None and not callable(separate):
            raise TypeError(f"separate must be a function of x, not {separate!r}")
        if separate is not None and lipschitz is not None:
            raise ValueError("give separate or lipschitz, not both: either one gives proof")
        self.constraints = constraints
        self.name = getattr(constraints, "__name__", type(constraints).__name__)
        ends = _checked_ends(over)
        self.is_interval = ends.ndim == 1
        self.low, self.high = ends.reshape(-1, 2).T
        self.dimension = len(self.low)
        if grid is not None and not (
            isinstance(grid, Integral)
            and grid >= 3
            and int(grid) ** self.dimension <= MAX_GRID_POINTS
        ):
            raise ValueError(
                f"grid must be an integer >= 3 that gives at most {MAX_GRID_POINTS:,} points in "
                f"all, not {grid!r}"
            )
        self.grid = grid
        self.separate = separate
        self.lipschitz = None if lipschitz is None else np.array(lipschitz, dtype=float)
        if self.lipschitz is not None and not np.all(
            np.isfinite(self.lipschitz) & (self.lipschitz >= 0)
        ):
            raise ValueError(f"lipschitz must be finite and >= 0, not {lipschitz!r}")
        if not 0 < proof_tolerance < 1:
            raise ValueError(f"proof_tolerance must lie between 0 and 1, not {proof_tolerance!r}")
        self.proof_tolerance = proof_tolerance
        self.has_proof = separate is not None or lipschitz is not None

    def grid_side(self, n_variables: int) -> int:
        """The points along each side of the search grid."""
        enough = int((_POINTS_PER_VARIABLE * n_variables) ** (1 / self.dimension)) | 1
        return self.grid or max(_GRID_SIDES[self.dimension], enough)

    def evaluate(
        self, points: Floats, n_variables: int, no_limit: float = -math.inf
    ) -> tuple[Floats, Floats]:
        """A (k, n) and b (k,) at points of shape (k, dim), checked. b ≤ `no_limit` is free."""
        # A copy, so that a function that edits its argument cannot move the points.
        answer = self._call(self.constraints, self.as_given(points).copy())
        if not (isinstance(answer, tuple | list) and len(answer) == 2):
            raise ValueError(f"{self} must return the pair A, b, not {type(answer).__name__}")
        try:
            rows, sides = np.asarray(answer[0]), np.asarray(answer[1])
            if "c" in (rows.dtype.kind, sides.dtype.kind):
                raise TypeError("they are complex")
            rows, sides = rows.astype(float, order="C"), sides.astype(float)
        except (TypeError, ValueError) as fault:
            raise ValueError(f"{self} must return dense arrays of real numbers: {fault}") from None
        if sides.ndim == 0:
            sides = np.full(len(points), sides)
        if rows.shape != (len(points), n_variables) or sides.shape != (len(points),):
            raise ValueError(
                f"{self} returned A of shape {rows.shape} and b of shape {sides.shape}. For "
                f"{len(points)} points and {n_variables} variables they must have the shapes "
                f"{(len(points), n_variables)} and {(len(points),)}"
            )
        # Sums of squares are the quickest test for NaN, infinity and huge sides.
        if np.vdot(rows, rows) < math.inf and np.vdot(sides, sides) < Tolerances.infinite**2:
            return rows, sides
        # No constraint is written as 0 · x ≥ −1e20, whose slack the search can compute with.
        is_free = sides <= no_limit
        rows[is_free], sides[is_free] = 0.0, -Tolerances.infinite
        for first in np.flatnonzero(~(np.isfinite(rows).all(axis=1) & np.isfinite(sides))):
            raise ValueError(
                f"{self} returned NaN or infinity at t = {self.as_given(points)[first]}"
            )
        return rows, sides

    def _call(self, function: Callable[[Floats], Any], argument: Floats) -> Any:
        try:
            return function(argument)
        except StopIteration as error:  # a loop around us would take it for its own end
            raise RuntimeError(f"a function of {self} raised StopIteration") from error

    def separating_points(self, x: Floats) -> Floats:
        """The answer of `separate`, checked, with shape (k, dim)."""
        assert self.separate is not None
        answer = self._call(self.separate, x.copy())
        points = np.array(answer, dtype=float)
        rounding = Tolerances.feasibility * (self.high - self.low)
        if points.size and (self.dimension == 1 or points.shape[-1:] == (self.dimension,)):
            points = points.reshape(-1, self.dimension)
            if np.all((self.low - rounding <= points) & (points <= self.high + rounding)):
                return points.clip(self.low, self.high)
        raise ValueError(
            f"the `separate` of {self} must return one or more points inside `over`, also when "
            f"none is violated, not {answer!r}"
        )

    def as_given(self, points: Floats) -> Floats:
        """Points of shape (k, dim) in the user's shape: (k,) on an interval."""
        return points[:, 0] if self.is_interval else points

    def merged(self, points: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
        """Active points (k, dim) and their multipliers, with each cluster merged into its mean."""
        if len(points) > 1:
            near = np.abs(points[:, None] - points) <= _SAME_POINT * (self.high - self.low)
            leaders = near.all(axis=2).argmax(axis=1)
            if (leaders != np.arange(len(points))).any():
                shares = (np.unique(leaders)[:, None] == leaders) * multipliers
                multipliers = shares.sum(axis=1)
                points = (shares / multipliers[:, None] @ points).clip(self.low, self.high)
        return self.as_given(points), multipliers

    def __repr__(self) -> str:
        sides = [f"({low:g}, {high:g})" for low, high in zip(self.low, self.high, strict=True)]
        over = sides[0] if self.is_interval else f"[{', '.join(sides)}]"
        return f"ForAll({self.name}, over={over})"


def _checked_ends(over: ArrayLike) -> Floats:
    try:
        ends = np.array(over, dtype=float)
    except TypeError, ValueError:
        ends = np.zeros(0)
    if ends.ndim not in (1, 2) or ends.shape[-1] != 2 or not ends.size:
        raise ValueError(f"over must be (low, high) or a list of such pairs, not {over!r}")
    if ends.size > 2 * MAX_DIMENSION:
        raise ValueError(f"a box may have at most {MAX_DIMENSION} dimensions, not {len(ends)}")
    if not all(-math.inf < low <= high < math.inf for low, high in ends.reshape(-1, 2).tolist()):
        raise ValueError(f"over needs finite ends with low <= high, not {over!r}")
    return ends
