"""The smooth losses of BoostMetric (Shen, Kim, Wang and van den Hengel), as margins to maximise."""

import math
from abc import ABC, abstractmethod

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.numerics.compiler import compiled

_FACTORS = 512  # in [1/2, 1], which share one logarithm


class SmoothMargin(ABC):
    """A smooth concave f(margins) = min_w [w · margins + penalty(w)], with a temperature T.

    The minimiser w is the gradient of f. Zero margins give f = 0, at the weights `shares`, whose
    penalty is 0. As T grows, f tends to the mean margin.
    """

    def __init__(self, n_rows: int, temperature: float | None) -> None:
        if not (isinstance(temperature, int | float | np.floating) and 0 < temperature < math.inf):
            raise ValueError(f"temperature must be a positive number, not {temperature!r}")
        self.n_rows, self.temperature = n_rows, float(temperature)
        self.shares = np.full(n_rows, 1 / n_rows)

    def value(self, margins: Floats) -> float:
        """The value f of `margins`, of shape (m,)."""
        return self.evaluate(margins)[0]

    @abstractmethod
    def evaluate(self, margins: Floats) -> tuple[float, Floats]:
        """The value f, and the weights (m,)."""

    @abstractmethod
    def curvatures(self, weights: Floats) -> Floats:
        """About the diagonal (m,) of minus the Hessian, where the gradient is `weights`."""


class ExponentialMargin(SmoothMargin):
    """f = −T log mean exp(−margins / T), with the penalty T Σ w log(m w) over Σ w = 1."""

    def evaluate(self, margins: Floats) -> tuple[float, Floats]:
        least = margins.min()
        exponents = (least - margins) / self.temperature
        weights = np.exp(exponents)
        mean = weights.mean()
        # At a high temperature the mean is so near 1 that its logarithm would be rounding.
        logarithm = math.log(mean) if mean < 0.99 else math.log1p(np.expm1(exponents).mean())
        return float(least - self.temperature * logarithm), weights / (mean * self.n_rows)

    def curvatures(self, weights: Floats) -> Floats:
        return weights / self.temperature


class LogisticMargin(SmoothMargin):
    """f = −2T mean log((1 + exp(−margins / T)) / 2).

    With p = m w / 2 in [0, 1], the penalty is 2T mean(log 2 + p log p + (1 − p) log(1 − p)).
    """

    def evaluate(self, margins: Floats) -> tuple[float, Floats]:
        exponents = np.abs(margins) / -self.temperature
        weights = np.exp(exponents)
        linear, logarithms = _logistic_sums(margins, weights)
        if logarithms > -1e-2 * self.n_rows:
            # At a high temperature the factors are so near 1 that their product would be rounding.
            logarithms = np.log1p(np.expm1(exponents) / 2).sum()
        return float(2 * (linear - self.temperature * logarithms) / self.n_rows), weights

    def curvatures(self, weights: Floats) -> Floats:
        return np.abs(weights * (1 - 0.5 * self.n_rows * weights)) / self.temperature


SMOOTH_LOSSES: dict[str, type[ExponentialMargin | LogisticMargin]] = {
    "exponential": ExponentialMargin,
    "logistic": LogisticMargin,
}


@compiled(fastmath=True)
def _logistic_sums(margins: Floats, decays: Floats) -> tuple[float, float]:
    """Σ min(margin, 0) and Σ log((1 + decay) / 2). Turns decays = exp(−|margin| / T) into w."""
    linear = logarithms = 0.0
    share = 1 / len(margins)
    for start in range(0, len(margins), _FACTORS):
        some_margins, some = margins[start : start + _FACTORS], decays[start : start + _FACTORS]
        product = 1.0
        for row in range(len(some)):
            margin, decay = some_margins[row], some[row]
            linear += margin if margin < 0.0 else 0.0
            product *= 0.5 + 0.5 * decay
            some[row] = share * (1.0 if margin < 0.0 else decay) / (0.5 + 0.5 * decay)
        logarithms += math.log(product)
    return linear, logarithms
