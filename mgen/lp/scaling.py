"""The one scaling: units in which a solver's absolute tolerances suit the data.

Units are powers of two, so they add no rounding. Data of ordinary size keep the unit 1.
"""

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
    matrix, (n_rows, n_variables) = region.nonzeros, region.nonzeros.shape
    is_entry = matrix.values != 0
    rows, variables = matrix.rows[is_entry], matrix.columns[is_entry]
    sizes, (lower, upper) = np.abs(matrix.values[is_entry]), region.limits
    largest = np.zeros(n_rows + n_variables)  # rows and variables are the nodes of one graph
    np.maximum.at(largest, rows, sizes)
    np.maximum.at(largest, n_rows + variables, sizes)
    is_forced, sides = _telling_sides(lower, upper)
    if keep_ordinary and is_ordinary(largest).all() and _are_ordinary_sides(is_forced, sides):
        return Units(np.ones(n_rows), np.ones(n_variables))

    units = _equilibrated(rows, variables, sizes, n_rows, region.is_integer)
    groups = _connected_groups(rows, n_rows + variables, len(units))
    levels = _levels(groups, is_forced, sides / units)
    levels[groups[n_rows:][region.is_integer]] = 1.0
    units *= levels[groups]
    # A variable whose only entries are tiny would otherwise get a unit far above its range.
    ranges = np.maximum(np.abs(region.lower), np.abs(region.upper))
    units[n_rows:] = np.where(ranges > 0, np.minimum(units[n_rows:], ranges), units[n_rows:])
    units[n_rows:][region.is_integer] = 1.0
    return Units(*np.split(power_of_two(units), [n_rows]))


def is_ordinary(largest: Floats) -> np.ndarray:
    """Whether rows or columns with these largest entries need no scaling. Empty ones have 0."""
    return (largest <= _LARGEST_ENTRY) & ((largest >= _SMALLEST) | (largest == 0))


def are_ordinary(sizes: Floats) -> bool:
    """Whether all these |entries| are of ordinary size."""
    # On short arrays, argmin takes a fraction of the time of min.
    return not len(sizes) or bool(
        sizes[sizes.argmin()] >= _SMALLEST and sizes[sizes.argmax()] <= _LARGEST_ENTRY
    )


def column_units(owners: Indices, sizes: Floats, count: int) -> Floats:
    """The units of `count` more variables, from their |entries| in rows that are scaled already."""
    if are_ordinary(sizes):
        return np.ones(count)
    totals, counts = np.bincount(owners, sizes**_POWER, count), np.bincount(owners, minlength=count)
    typical = (totals / np.maximum(counts, 1)) ** (1 / _POWER)
    return power_of_two(1 / np.where(is_ordinary(typical), 1.0, typical))


def cost_unit(costs: Floats) -> float:
    """A unit that puts the typical cost far above a solver's tolerance, whatever the largest."""
    sizes = np.abs(costs)
    largest = sizes.max(initial=0.0)
    if largest == 0:
        return 1.0
    ordered = np.sort(sizes[sizes > 1e-12 * largest])
    typical = max(ordered[(len(ordered) - 1) // 2], 1e-6 * largest)
    return float(power_of_two(max(typical / _TYPICAL_COST, np.finfo(float).tiny)))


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
