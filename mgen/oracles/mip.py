"""Pricing by an LP or MIP on one kept HiGHS model."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp import claims
from mgen.lp.mip import Found, MixedIntegerProgram, ample_seconds, is_search_finite
from mgen.lp.polyhedron import AffineMap, Polyhedron
from mgen.lp.refinement import can_grow
from mgen.lp.scaling import units_of
from mgen.oracles.bounded import BoundedOracle

_MANY_INTEGERS = 20
_WIDEST_BOX = 1e8  # times the model's own numbers
_PRICING_OPTIONS = {
    "parallel": "off",  # or the answer would depend on the threads
    # These heuristics solve MIPs of their own, which double a small MIP's time.
    **{f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")},
}


class MipOracle(BoundedOracle):
    """Each point x of `region` is a column, with `cost(x)` and `coefficients(x)`.

    A call changes only the model's objective, to `cost_weight · cost − rows · coefficients`. A
    column's payload is x; override `column` for another.

    Parameters
    ----------
    region : Polyhedron
    cost, coefficients : AffineMap
        With one output, and with one for each row of the master.
    gap : float
        The relative gap at which a MIP may stop, once it has an improving column.
    time_limit : float or None
        Seconds for one solve.
    """

    obeys_limits = False  # a coefficient need not be whole

    def __init__(
        self,
        region: Polyhedron,
        cost: AffineMap,
        coefficients: AffineMap,
        *,
        gap: float = 0.0,
        time_limit: float | None = None,
    ) -> None:
        if not 0 <= gap < math.inf:
            raise ValueError(f"gap must be a number >= 0, not {gap!r}")
        if time_limit is not None and not time_limit > 0:
            raise ValueError(f"time_limit must be a positive number, not {time_limit!r}")
        self.region = region = region.normalized()
        self.cost, self.coefficients = cost, coefficients
        self._gap = float(gap)
        self._seconds = math.inf if time_limit is None else float(time_limit)
        self._may_not_end = time_limit is None and can_grow(region, region.is_integer)
        self._costs = cost.matrix.toarray()[0]
        self._transposed = coefficients.matrix.T.tocsr()
        self._magnitudes = abs(self._transposed)
        self._program = MixedIntegerProgram(region, **_PRICING_OPTIONS)
        self._deadline, self.is_slow = (
            math.inf,
            len(region.row_lower) > 1 and int(region.is_integer.sum()) >= _MANY_INTEGERS,
        )
        self.branched = coefficients  # the variables that branching acts on
        self._bounded = np.zeros(0, dtype=int)  # those of them that have a row in the program
        self.has_whole_costs = bool(self._is_whole_valued(cost)[0])

    def column(self, values: Floats) -> Column:
        """The column of one point of the region."""
        return Column(self.cost(values)[0], self.coefficients(values), payload=values)

    def values_in(self, payload: Any) -> Floats | None:
        """The point behind a column's payload, or None if it is not a payload of this oracle."""
        return payload if isinstance(payload, np.ndarray) else None

    def column_if_feasible(self, values: Floats | None) -> Column | None:
        """As `column`, or None unless `values` are a point of the region."""
        if values is None or values.shape != self._costs.shape:
            return None
        return None if claims.solution_fault(self.region, values) else self.column(values)

    def revalidate(self, column: Column) -> Column | None:
        return self.column_if_feasible(self.values_in(column.payload))

    def price_within(self, duals: Duals, lower: Floats, upper: Floats) -> Priced[Column]:
        check_row_count(self.name, len(self.coefficients.constants), duals)
        self._deadline = time.perf_counter() + duals.seconds_left
        cell = self._cell(lower, upper)
        objective, terms = self._objective(duals)
        constant = duals.reduced_cost(self.cost.constants[0], self.coefficients.constants)
        constant -= float(
            duals.variable_prices(len(self.branched.constants)) @ self.branched.constants
        )

        def noise(point: Floats) -> float:
            return Tolerances.optimality * float(terms @ np.abs(point) + abs(constant))

        def improving(points: list[Floats]) -> list[Floats]:
            return [point for point in points if objective @ point + constant < -noise(point)]

        found = self._search(objective, cell, self._gap)
        if found is not None and self._gap and not improving(found.points):
            found = self._search(objective, cell)
        if found is None:
            return self._price_unbounded(objective, cell, improving)
        points, bound = found.points[:1] + improving(found.points[1:]), found.bound
        columns = [self.column(point) for point in points]
        if points and objective @ points[0] - bound <= noise(points[0]):
            return Priced(columns, exact=True)
        return Priced(columns, reduced_cost_bound=None if bound == -math.inf else bound + constant)

    def _objective(self, duals: Duals) -> tuple[Floats, Floats]:
        """Each variable's reduced cost, and the sum of its absolute terms."""
        objective = duals.cost_weight * self._costs - self._transposed @ duals.rows
        terms = np.abs(duals.cost_weight * self._costs) + self._magnitudes @ np.abs(duals.rows)
        if duals.added_rows:
            prices = duals.variable_prices(len(self.branched.constants))
            objective -= prices @ self.branched.matrix
            terms += np.abs(prices) @ abs(self.branched.matrix)
        return without_rounding(objective, terms, 10 * Tolerances.rounding), terms

    def _is_whole_valued(self, outputs: AffineMap) -> Flags:
        """Which outputs are whole at every point of the region."""
        matrix = outputs.matrix
        is_odd = (matrix.data % 1 != 0) | (
            ~self.region.is_integer[matrix.indices] & (matrix.data != 0)
        )
        return (np.diff(np.r_[0, is_odd.cumsum()][matrix.indptr]) == 0) & (
            outputs.constants % 1 == 0
        )

    def _cell(self, lower: Floats, upper: Floats) -> Polyhedron:
        """The region, with the variables that branching acts on within these bounds."""
        is_new = (lower > -np.inf) | (upper < np.inf)
        is_new[self._bounded] = False
        if is_new.any():
            if (is_odd := is_new & ~self._is_whole_valued(self.branched)).any():
                raise OracleError(
                    f"coefficient {is_odd.argmax()} of oracle {self.name} need not be whole, so it "
                    "cannot be branched on. Use mgen.solve_model on the whole model"
                )
            self._bounded = places = np.r_[self._bounded, is_new.nonzero()[0]]
            no_side = np.full(len(places), np.inf)
            grown = self.region.with_rows(self.branched.matrix[places], -no_side, no_side)
            self._program = MixedIntegerProgram(grown, **_PRICING_OPTIONS)
        if not len(places := self._bounded):
            return self.region
        constants = self.branched.constants[places]
        return self._program.region.replace(
            row_lower=np.append(self.region.row_lower, lower[places] - constants),
            row_upper=np.append(self.region.row_upper, upper[places] - constants),
        )

    def _search(self, objective: Floats, cell: Polyhedron, gap: float = 0.0) -> Found | None:
        """None means unbounded, or maybe infeasible."""
        if cell.has_empty_interval:
            return Found([], math.inf)
        now = time.perf_counter()
        deadline = min(self._deadline, now + self._seconds)
        if self._may_not_end and (soon := now + ample_seconds(cell)) < deadline:
            found = self._program.minimize(objective, cell, soon, gap)
            is_over = time.perf_counter() < soon
            if found is None or is_over or not is_search_finite(cell, objective, found):
                return found
        return self._program.minimize(objective, cell, deadline, gap)

    def _price_unbounded(
        self, objective: Floats, cell: Polyhedron, improving: Callable[[list[Floats]], list[Floats]]
    ) -> Priced[Column]:
        """Search ever wider boxes: a far enough point stands in for a ray, but proves nothing."""
        units = units_of(cell)
        scaled = units.scaled(cell)
        sides = np.abs(np.r_[scaled.lower, scaled.upper, scaled.row_lower, scaled.row_upper])
        size = sides.max(where=sides < np.inf, initial=1.0)
        for radius in size * np.geomspace(10, _WIDEST_BOX, 8):
            ends = np.ceil(radius) * units.variables
            box = cell.replace(lower=cell.lower.clip(min=-ends), upper=cell.upper.clip(max=ends))
            found = self._search(objective, box)
            if found is not None and (points := improving(found.points)):
                return Priced([self.column(point) for point in points])
        found = self._search(0 * objective, cell)
        if found is None or found.bound == math.inf:  # without an objective nothing is unbounded
            return Priced([], reduced_cost_bound=math.inf)
        if not found.points or time.perf_counter() >= self._deadline:
            return Priced([])
        raise unbounded_error(self.name)


def check_row_count(name: str, n_coefficients: int, duals: Duals) -> None:
    """Refuse duals that come from a master with other rows."""
    if n_coefficients != len(duals.rows):
        raise OracleError(
            f"oracle {name} has {n_coefficients} coefficients, "
            f"but the master has {len(duals.rows)} rows"
        )


def unbounded_error(name: str) -> OracleError:
    """What to raise when no column answers the duals."""
    return OracleError(
        f"the pricing problem of oracle {name} is unbounded, and the whole problem may be too. "
        "Give its variables bounds"
    )
