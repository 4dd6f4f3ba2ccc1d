"""The choice of a loss on the triplets' margins, and of its one parameter."""

import math
from numbers import Real
from typing import Any, NamedTuple

import mgen

_NAMES = ("hinge", "exponential", "logistic")


class Loss(NamedTuple):
    """`softness` is ν for the hinge, and the temperature for a smooth loss."""

    name: str
    softness: float

    @property
    def nu(self) -> float:
        """ν, or NaN for a smooth loss."""
        return self.softness if self.name == "hinge" else math.nan

    @property
    def keywords(self) -> dict[str, Any]:
        """The loss as `mgen.FactoredMarginMaster` takes it."""
        return {"loss": self.name, "nu" if self.name == "hinge" else "temperature": self.softness}

    def scale(self, typical_margin: float) -> float:
        """The size of a typical objective. The logistic one never exceeds 2T log 2."""
        return min(typical_margin, self.softness) if self.name == "logistic" else typical_margin

    def set_on(self, master: mgen.FactoredMarginMaster) -> None:
        """Give this softness to a master that has the same kind of loss."""
        (master.set_nu if self.name == "hinge" else master.set_temperature)(self.softness)

    def __str__(self) -> str:
        return f"{'nu' if self.name == 'hinge' else 'temperature'}={self.softness:g}"


def check_loss(name: Any, nu: Any, temperature: Any, default: str) -> tuple[str, Loss | None]:
    """The name of the loss that an estimator's parameters mean, and the loss if they fix it."""
    if name == "auto":
        name = "hinge" if nu != "auto" else default if temperature == "auto" else "logistic"
    if name not in _NAMES:
        raise ValueError(f"loss must be 'auto' or one of {_NAMES}, not {name!r}")
    if nu != "auto":
        mgen.SoftMargin(1, nu)
        if name != "hinge":
            raise ValueError(f"nu belongs to the hinge loss: give the {name} loss a temperature")
    if temperature != "auto":
        if not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf):
            raise ValueError(f"temperature must be positive, or 'auto', not {temperature!r}")
        if name == "hinge":
            raise ValueError("temperature belongs to the smooth losses, and nu to the hinge loss")
    softness = nu if name == "hinge" else temperature
    return name, None if softness == "auto" else Loss(name, float(softness))
