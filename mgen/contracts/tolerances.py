"""The one model of rounding.

Every test has the form |x| ≤ tolerance · Σ|terms of x|, so no answer depends on the units.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats


class Tolerances:
    """Constants: the share of a sum's terms that counts as zero, by what the sum means.

    Attributes
    ----------
    rounding : float
        What floating-point arithmetic leaves of terms that cancel.
    accuracy : float
        What a solved linear system leaves: rounding, with room for the system's condition.
    optimality : float
        Of a reduced cost, or of a gap. It is the default of the option `tolerance`.
    feasibility : float
        Of a row's violation.
    integrality : float
        The distance from an integer. Its unit is 1, so this tolerance alone is absolute.
    claim : float
        A plugin's claim counts as false only when it is wrong by this much.
    infinite : float
        A side or a bound of this size, or more, is no limit at all.
    """

    rounding: Final = 1e-14
    accuracy: Final = 1e-12
    optimality: Final = 1e-9
    feasibility: Final = 1e-9
    integrality: Final = 1e-7
    claim: Final = 1e-6
    infinite: Final = 1e20

    @staticmethod
    def with_infinities(limits: ArrayLike) -> Floats:
        """A copy of these sides or bounds, with ±inf for those of 1e20 or more."""
        limits = np.asarray(limits, dtype=float)
        return np.where(np.abs(limits) >= Tolerances.infinite, np.copysign(np.inf, limits), limits)


def without_rounding(sums: Any, terms: Any, tolerance: float = Tolerances.rounding) -> Floats:
    """Zero where the terms cancel. Scaling would magnify what is left, and take it for real."""
    return np.where(np.abs(sums) <= tolerance * terms, 0.0, sums)
