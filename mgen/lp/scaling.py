"""The one scaling: units in which a solver's absolute tolerances suit the data.

Units are powers of two, so they add no rounding. Data of ordinary size keep the unit 1.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices
from mgen.lp.polyhedron import Polyhedron

_SMALLEST, _LARGEST_ENTRY, _LARGEST_SIDE = 2.0**-7, 2.0**14, 2.0**20  # that count as ordinary
# Means are taken of |entry| to this power. Nearer 0, a stray tiny entry would set a row's unit.
# Nearer 1, a big-M entry would, and hide the others inside the solver's tolerance.
_POWER = 0.25
_MOST_SWEEPS = 60
_TYPICAL_COST = 1024.0
LARGEST_COST = 1e17  # HiGHS takes 1e20 as infinite


class Units(NamedTuple):
    """The solver sees `x / variables`, and row i divided by `rows[i]`."""

    rows: Floats
    variables: Floats

    def scaled(self, region: Polyhedron) -> Polyhedron:
        """The region as the solver sees it."""
        matrix = region.matrix.copy()
        matrix.data *= self.variables[matrix.indices] / self.rows.repeat(np.diff(matrix.indptr))
        sides = region.row_lower / self.rows, region.row_upper / self.rows
        bounds = region.lower / self.variables, region.upper / self.variables
        return Polyhedron(matrix, *sides, *bounds, region.is_integer)


def units_of(region: Polyhedron, keep_ordinary: bool = True) -> Units:
    """Units that bring the entries, and the solution's likely values, near 1.

    The scaled region is the same in whatever units it was given, unless those were ordinary and
    `keep_ordinary` holds. Integer variables keep the unit 1.
    """
    matrix, (n_rows, n_variables) = region.matrix, region.matrix.shape
    is_entry = matrix.data != 0
    rows = np.arange(n_rows).repeat(np.diff(matrix.indptr))[is_entry]
    variables, sizes = matrix.indices[is_entry], np.abs(matrix.data[is_entry])
    ranges = np.maximum(np.abs(region.lower), np.abs(region.upper))
    # Rows and variables are the nodes of one graph, whose edges are the entries.
    ends = np.r_[rows, n_rows + variables]
    lower, upper = np.r_[region.row_lower, region.lower], np.r_[region.row_upper, region.upper]
    largest = np.zeros(n_rows + n_variables)
    np.maximum.at(largest, ends, np.r_[sizes, sizes])
    is_forced, sides = _telling_sides(lower, upper)
    if keep_ordinary and is_ordinary(largest).all() and _are_ordinary_sides(is_forced, sides):
        return Units(np.ones(n_rows), np.ones(n_variables))

    units = _equilibrated(rows, variables, sizes, n_rows, region.is_integer)
    groups = _connected_groups(rows, n_rows + variables, len(units))
    levels = _levels(groups, is_forced, sides / units)
    levels[groups[n_rows:][region.is_integer]] = 1.0
    units *= levels[groups]
    # A variable whose only entries are tiny would otherwise get a unit far above its range.
    units[n_rows:] = np.where(ranges > 0, np.minimum(units[n_rows:], ranges), units[n_rows:])
    units[n_rows:][region.is_integer] = 1.0
    return Units(*np.split(power_of_two(units), [n_rows]))


def is_ordinary(largest: Floats) -> np.ndarray:
    """Whether rows or columns with these largest entries need no scaling. Empty ones have 0."""
    return (largest <= _LARGEST_ENTRY) & ((largest >= _SMALLEST) | (largest == 0))


def column_units(starts: Indices, sizes: Floats) -> Floats:
    """The units of more variables, whose |entries| in scaled rows stand from starts[j] on."""
    counts = np.diff(starts)
    owners = np.arange(len(counts)).repeat(counts)
    means = np.bincount(owners, sizes**_POWER, len(counts)) / np.maximum(counts, 1)
    typical = means ** (1 / _POWER)
    return power_of_two(1 / np.where(is_ordinary(typical) | (typical == 0), 1.0, typical))


def cost_unit(costs: Floats) -> float:
    """A unit that puts the typical cost far above a solver's tolerance, whatever the largest."""
    sizes = np.abs(costs)
    largest = sizes.max(initial=0.0)
    if largest == 0:
        return 1.0
    ordered = np.sort(sizes[sizes > 1e-12 * largest])
    typical = max(ordered[(len(ordered) - 1) // 2], 1e-6 * largest)
    return float(power_of_two(typical / _TYPICAL_COST))


def power_of_two(sizes: Floats | float) -> Floats:
    """The nearest, for positive numbers."""
    return np.exp2(np.log2(sizes).round())


def _telling_sides(lower: Floats, upper: Floats) -> tuple[np.ndarray, Floats]:
    """Whether each interval excludes zero, and its nonzero end nearest to zero, or infinity."""
    ends = np.abs([lower, upper])
    return (lower > 0) | (upper < 0), np.where(ends > 0, ends, np.inf).min(axis=0)


def _are_ordinary_sides(is_forced: np.ndarray, sides: Floats) -> bool:
    """A huge side is harmless beside a smaller one, unless it forces the solution to be huge."""
    least = sides.min(initial=np.inf)
    most = sides[is_forced].max() if is_forced.any() else least
    return bool(least == np.inf or (least >= _SMALLEST and most <= _LARGEST_SIDE))


def _equilibrated(
    rows: Indices, variables: Indices, sizes: Floats, n_rows: int, is_integer: np.ndarray
) -> Floats:
    """The rows' and then the variables' units, in which each has a mean |entry|^p of 1.

    This is Sinkhorn's iteration. Its limit is unique, but for one factor in each connected group.
    """
    shape = n_rows, len(is_integer)
    powers = sparse.csr_array((sizes**_POWER, (rows, variables)), shape=shape)
    transposed = powers.T.tocsr()
    row_counts, variable_counts = np.diff(powers.indptr), np.diff(transposed.indptr)
    is_free = (variable_counts > 0) & ~is_integer
    row_units, variable_units = np.ones(n_rows), np.ones(len(is_integer))
    for _ in range(_MOST_SWEEPS):
        np.divide(powers @ variable_units, row_counts, out=row_units, where=row_counts > 0)
        before = variable_units.copy()
        np.divide(variable_counts, transposed @ (1 / row_units), out=variable_units, where=is_free)
        if np.abs(variable_units / before - 1).max(initial=0.0) < 0.01:
            break
    return np.r_[row_units, variable_units] ** (1 / _POWER)


def _connected_groups(first: Indices, second: Indices, n_nodes: int) -> Indices:
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    graph = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def _levels(groups: Indices, is_forced: np.ndarray, sides: Floats) -> Floats:
    """The likely size of each group's values: its median forcing side, or else its least side.

    A side that does not force the activity away from zero may be a huge stand-in for none.
    """
    n_groups = groups.max(initial=-1) + 1
    levels = np.full(n_groups, np.inf)
    np.minimum.at(levels, groups, sides)
    ordered = sides[is_forced][np.lexsort([sides[is_forced], groups[is_forced]])]
    counts = np.bincount(groups[is_forced], minlength=n_groups)
    levels[counts > 0] = ordered[(counts.cumsum() - counts + (counts - 1) // 2)[counts > 0]]
    return np.where(levels < np.inf, levels, 1.0)


def _unit(smallest: Floats, largest: Floats) -> Floats:
    """The power of 256 nearest the point of [smallest, largest] nearest one; 1 if it is empty."""
    nearest = np.where(largest > 0, np.minimum(np.maximum(smallest, 1.0), largest), 1.0)
    return np.exp2(8 * np.round(np.log2(nearest) / 8))


class OldUnits:
    """The solver sees `x / variable`, and row i divided by `rows[i]`."""

    def __init__(self) -> None:
        self.rows = np.ones(0)
        self.variable = 1.0
        self._sides = np.zeros(0)  # each row's largest finite bound
        self._smallest = np.zeros(0)  # each row's smallest and largest nonzero entry
        self._largest = np.zeros(0)
        self._settled = False

    def add_rows(self, lower: Floats, upper: Floats) -> None:
        """Append rows, in the unit 1 until `observe` has seen their entries."""
        sides = np.abs([lower, upper])
        self._sides = np.r_[self._sides, np.where(sides < np.inf, sides, 0.0).max(axis=0)]
        self._smallest = np.r_[self._smallest, np.full(len(lower), np.inf)]
        self._largest = np.r_[self._largest, np.zeros(len(lower))]
        self.rows = np.r_[self.rows, np.ones(len(lower))]
        self._settled = False

    def keep_rows(self, n_rows: int) -> None:
        """Forget all rows but the first `n_rows`."""
        self._sides, self.rows = self._sides[:n_rows], self.rows[:n_rows]
        self._smallest, self._largest = self._smallest[:n_rows], self._largest[:n_rows]

    def observe(self, rows: Indices, values: Floats) -> bool:
        """Take in new nonzero entries, and say whether the units changed."""
        if self._settled:
            return False
        np.minimum.at(self._smallest, rows, np.abs(values))
        np.maximum.at(self._largest, rows, np.abs(values))
        telling = (self._sides > 0) & (self._largest > 0)
        sizes = self._sides[telling] / self._largest[telling]
        variable = float(_unit(sizes.min(initial=np.inf), sizes.max(initial=0.0)))
        units = _unit(
            np.minimum(self._smallest * variable, np.where(self._sides > 0, self._sides, np.inf)),
            np.maximum(self._largest * variable, self._sides),
        )
        changed = variable != self.variable or not np.array_equal(units, self.rows)
        self.rows, self.variable = units, variable
        # More entries only widen a row's range, so a row in the unit 1 stays in it.
        self._settled = variable == 1 and bool(((units == 1) & (self._largest > 0)).all())
        return changed
