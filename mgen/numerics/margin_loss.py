"""The ν soft margin, and its smooth approximation."""

from __future__ import annotations

import numba
import numpy as np

from mgen.contracts.arrays import Floats


class SoftMargin:
    """The least weighted mean of m margins: min w · margins over Σ w = 1, 0 ≤ w ≤ cap.

    With cap = 1/(ν m) this is the mean of the smallest fraction ν of the margins, and equals
    max ρ − cap · Σ max(0, ρ − margin).
    """

    def __init__(self, n_rows: int, nu: float) -> None:
        if not (isinstance(nu, int | float | np.floating) and 0 < nu <= 1):
            raise ValueError(f"nu must be a number in (0, 1], not {nu!r}")
        if n_rows < 1:
            raise ValueError("a soft margin needs at least one row")
        self.n_rows = n_rows
        self.nu = float(nu)
        self.cap = min(1.0 / (self.nu * n_rows), 1.0)

    def value(self, margins: Floats) -> float:
        """The soft margin of `margins`, of shape (m,)."""
        n_full = min(int(1.0 / self.cap), self.n_rows - 1)
        ordered = np.partition(margins, n_full)
        return float(self.cap * ordered[:n_full].sum() + (1 - n_full * self.cap) * ordered[n_full])

    def uniform_weights(self) -> Floats:
        """The centre of the feasible weights."""
        return np.full(self.n_rows, 1.0 / self.n_rows)

    def nearest_weights(self, weights: Floats) -> Floats:
        """The feasible weights nearest to these."""
        zeros = np.zeros(self.n_rows)
        return proximal_weights(zeros, weights, zeros + 1, self.cap, 1.0, 0.0)[0]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"})
def proximal_weights(
    margins: Floats, center: Floats, steps: Floats, cap: float, total: float, threshold: float
) -> tuple[Floats, float, float]:
    """Minimise w · margins + Σ (w − center)² / (2 · steps) over Σ w = total, 0 ≤ w ≤ cap.

    The solution is w = clip(center + steps · (ρ − margins), 0, cap), with ρ found by a
    safeguarded Newton method from the guess `threshold`. All arrays have shape (m,).

    Returns w, ρ, and the proximal term Σ (w − center)² / (2 · steps).
    """
    weights = np.empty(len(margins))
    low, high = -np.inf, np.inf
    for _ in range(200):
        mass = slope = 0.0
        for row in range(len(margins)):
            weight = center[row] + steps[row] * (threshold - margins[row])
            slope += steps[row] if (weight > 0.0) & (weight < cap) else 0.0
            weight = weight if weight > 0.0 else 0.0
            weight = weight if weight < cap else cap
            weights[row] = weight
            mass += weight
        if abs(mass - total) <= 1e-13:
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
                    lowest = min(lowest, margins[row] - (cap + center[row]) / steps[row])
                    highest = max(highest, margins[row] + (2 * cap - center[row]) / steps[row])
                low, high = max(low, lowest), min(high, highest)
            guess = 0.5 * (low + high)
            if not low < guess < high:
                break
        threshold = guess

    # With long steps, one rounding unit of ρ moves the sum by more than a bound can ignore.
    shift = (total - mass) / slope if slope > 0.0 else 0.0
    distance = 0.0
    for row in range(len(margins)):
        weight = weights[row]
        moved = min(max(weight + shift * steps[row], 0.0), cap)
        weight = moved if (weight > 0.0) & (weight < cap) else weight
        weights[row] = weight
        distance += (weight - center[row]) ** 2 / steps[row]
    return weights, threshold, 0.5 * distance
