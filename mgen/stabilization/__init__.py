"""Replaceable parts that keep the duals from jumping between iterations."""

import copy
from typing import Any

from mgen.contracts.master import MasterProblem
from mgen.stabilization.base import PricingRound, Stabilizer
from mgen.stabilization.proximal import Proximal
from mgen.stabilization.smoothing import Smoothing

__all__ = ["PricingRound", "Proximal", "Smoothing", "Stabilizer", "choose_stabilizer"]


def choose_stabilizer(
    master: MasterProblem[Any, Any], choice: Stabilizer | str | None
) -> Stabilizer:
    """A fresh stabiliser for the `stabilization` option."""
    if not isinstance(choice, Stabilizer):
        return Smoothing() if choice == "auto" and master.piecewise_linear else Stabilizer()
    if choice.needs_proximal and not master.accepts_proximal:
        raise ValueError(f"master {type(master).__name__} does not accept a proximal term")
    return copy.copy(choice)
