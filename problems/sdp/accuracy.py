"""How closely a matrix must meet the constraints, and its objective the bound."""

import copy
import math
from typing import NamedTuple

import numpy as np

from mgen import Floats, Tolerances

from .program import SDP
from .rows import SparseValues

_BIG_M = 100  # a cost this many times the small ones does not widen the absolute gap any further
_WIDEST_EXCUSE = Tolerances.claim / Tolerances.optimality


class Allowance(NamedTuple):
    """The absolute gap, and the violations (m,), that are allowed at one X."""

    gap: float
    violations: Floats


class Accuracy:
    """Judges each constraint by its own terms: their size is about Σ |A_jk| √(X_jj X_kk).

    That size does not change with the units of the variables. It vanishes in a constraint such as
    X_00 = 0, so a floor is added: the size at X_jj = level · `unit`. The level is at most 1, and
    so low that no constraint with a side ≠ 0 has a floor above both its terms and that side.

    Parameters
    ----------
    program : SDP
        Equilibrated, so that each X_jj is expected to be about `unit`.
    absolute_gap : float or None
        None for a share of the objective's floor.
    """

    def __init__(
        self, program: SDP, unit: float, gap: float, absolute_gap: float | None, feasibility: float
    ) -> None:
        self.gap, self.absolute_gap, self.feasibility = gap, absolute_gap, feasibility
        floors = program.rows.sizes(np.full(program.dimension, unit))[1:]
        self._floors = np.where(floors > 0, floors, 1.0)
        self._sides = program.smallest_sides()
        self._gap_floor = (
            Tolerances.optimality * unit * math.sqrt(program.dimension) * _clipped_norm(program)
        )

        if program.has_blank_cost:  # every feasible X is optimal, whatever the duals say
            self._gap_floor *= _WIDEST_EXCUSE

    def tightened(self, share: float) -> Accuracy:
        """With this share of the violations. The gaps shrink too, but by half at most."""
        twin, gap_share = copy.copy(self), max(share, 0.5)
        twin.feasibility *= share
        twin.gap *= gap_share
        twin._gap_floor *= gap_share
        twin.absolute_gap = self.absolute_gap and gap_share * self.absolute_gap
        return twin

    def level(self, sizes: Floats) -> float:
        """The level of the floors, for the sizes (m + 1,) of the rows' terms."""
        return float((np.maximum(sizes[1:], self._sides) / self._floors).min(initial=1.0))

    def allowed_gap(self, objective: float, level: float = 1.0, size: float = 0.0) -> float:
        """The absolute gap that ends the run, where the objective's terms have this size."""
        least = self.absolute_gap
        if least is None:
            # Huge terms that cancel excuse a gap only while it is small beside the other costs.
            rounding = min(Tolerances.rounding * size, _WIDEST_EXCUSE * self._gap_floor)
            least = max(level * self._gap_floor, rounding)
        return max(self.gap * abs(objective) / (1 + self.gap), least)

    def at(self, values: SparseValues) -> Allowance:
        """The same for the equilibrated SDP as for the one given, at corresponding matrices."""
        sizes = values.sizes
        level = self.level(sizes)
        return Allowance(
            self.allowed_gap(float(values.values[0]), level, float(sizes[0])),
            self.feasibility * (sizes[1:] + level * self._floors),
        )


def _clipped_norm(program: SDP) -> float:
    """The cost's norm without its penalties, which a good X avoids."""
    table = program.rows.table
    costs = np.abs(table.data[: table.indptr[1]])
    if not len(costs):
        return float(program.norms[0])
    small = np.partition(costs, len(costs) // 10)[len(costs) // 10]
    clipped = np.minimum(costs, _BIG_M * small)
    return math.sqrt(clipped @ clipped)
