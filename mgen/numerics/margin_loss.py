"""The ν soft margin, and its smooth approximation."""

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.numerics.compiler import compiled

_SUM_ROUNDING = 10 * Tolerances.rounding  # of weights that sum to at most one


class SoftMargin:
    """The least weighted mean of m margins: min w · margins over Σ w = 1, 0 ≤ w ≤ caps.

    With caps = 1/(ν m) this is the mean of the smallest fraction ν of the margins, and equals
    max ρ − Σ caps · max(0, ρ − margins). A row of `importance` 2 counts as two rows.

    Attributes
    ----------
    shares : array of shape (m,)
        The importances, scaled to sum to one. They are the centre of the feasible weights.
    caps : array of shape (m,)
    """

    def __init__(self, n_rows: int, nu: float, importance: ArrayLike | None = None) -> None:
        if not (isinstance(nu, int | float | np.floating) and 0 < nu <= 1):
            raise ValueError(f"nu must be a number in (0, 1], not {nu!r}")
        if n_rows < 1:
            raise ValueError("a soft margin needs at least one row")
        shares = np.ones(n_rows) if importance is None else np.array(importance, dtype=float)
        if shares.shape != (n_rows,) or not ((shares > 0) & (shares < np.inf)).all():
            raise ValueError(f"importance must be {n_rows} positive numbers")
        self.n_rows, self.nu = n_rows, float(nu)
        self.shares = shares / shares.sum()
        self.caps = np.minimum(self.shares / self.nu, 1.0)
        self._is_even = shares.min() == shares.max()

    def with_nu(self, nu: float) -> SoftMargin:
        """The same rows under another ν."""
        return SoftMargin(self.n_rows, nu, self.shares)

    def value(self, margins: Floats) -> float:
        """The soft margin of `margins`, of shape (m,)."""
        if self._is_even:
            last = min(int(1.0 / self.caps[0]), self.n_rows - 1)
            threshold = np.partition(margins, last)[last]
        else:
            order = margins.argsort()
            last = min(int(self.caps[order].cumsum().searchsorted(1.0)), self.n_rows - 1)
            threshold = margins[order[last]]
        return float(threshold - self.caps @ np.maximum(threshold - margins, 0.0))

    def nearest_weights(self, weights: Floats) -> Floats:
        """The feasible weights nearest to these."""
        zeros = np.zeros(self.n_rows)
        return proximal_weights(zeros, weights, zeros + 1, self.caps, 1.0, 0.0)[0]


@compiled(fastmath={"reassoc", "contract", "nsz", "arcp"})
def proximal_weights(
    margins: Floats, center: Floats, steps: Floats, caps: Floats, total: float, threshold: float
) -> tuple[Floats, float, float]:
    """Minimise w · margins + Σ (w − center)² / (2 · steps) over Σ w = total, 0 ≤ w ≤ caps.

    The solution is w = clip(center + steps · (ρ − margins), 0, caps), with ρ found by a
    safeguarded Newton method from the guess `threshold`. All arrays have shape (m,).

    Returns w, ρ, and the proximal term Σ (w − center)² / (2 · steps).
    """
    weights = np.empty(len(margins))
    low, high = -np.inf, np.inf
    for _ in range(200):
        mass = slope = 0.0
        for row in range(len(margins)):
            cap = caps[row]
            weight = center[row] + steps[row] * (threshold - margins[row])
            slope += steps[row] if (weight > 0.0) & (weight < cap) else 0.0
            weight = weight if weight > 0.0 else 0.0
            weight = weight if weight < cap else cap
            weights[row] = weight
            mass += weight
        if abs(mass - total) <= _SUM_ROUNDING:
            break
        if mass < total:
            low = threshold
        else:
            high = threshold
        guess = threshold + (total - mass) / slope if slope > 0.0 else threshold
        if not low < guess < high:
            if low == -np.inf or high == np.inf:
                lowest, highest = np.inf, -np.inf
                for row in range(len(margins)):
                    lowest = min(lowest, margins[row] - (caps[row] + center[row]) / steps[row])
                    highest = max(
                        highest, margins[row] + (2 * caps[row] - center[row]) / steps[row]
                    )
                low, high = max(low, lowest), min(high, highest)
            guess = 0.5 * (low + high)
            if not low < guess < high:
                break
        threshold = guess

    # With long steps, one rounding unit of ρ moves the sum by more than a bound can ignore.
    shift = (total - mass) / slope if slope > 0.0 else 0.0
    distance = 0.0
    for row in range(len(margins)):
        weight, cap = weights[row], caps[row]
        moved = min(max(weight + shift * steps[row], 0.0), cap)
        weight = moved if (weight > 0.0) & (weight < cap) else weight
        weights[row] = weight
        distance += (weight - center[row]) ** 2 / steps[row]
    return weights, threshold, 0.5 * distance
