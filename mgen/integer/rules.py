"""Branching rules.

A rule is a function from a `Fractional` to the decisions of one branching, the likeliest first.
Or it offers a list of branchings, of which strong branching takes one.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Flags, Floats, Indices
from mgen.contracts.branching import Decision, Decisions
from mgen.contracts.coefficients import Box, Condition, at_least, below
from mgen.contracts.column import Column
from mgen.contracts.master import Block
from mgen.contracts.points import Point
from mgen.integer.decisions import Apart, Count, Together, VariableBound
from mgen.integer.integrality import WHOLE, fractionality
from mgen.masters.linear import LinearMaster


class Fractional(NamedTuple):
    """A node's solution, in which some weight is not whole.

    Attributes
    ----------
    columns : list of Column
        Those in use, without rays. One stands for all points that share its integer variables.
    weights : array of shape (len(columns),)
    variables : array of shape (len(columns), n_variables)
        Each `Point`'s variables, or each plain column's coefficients.
    blocks : array of shape (len(columns),)
    decisions : tuple of Decision
        Those in force.
    master : LinearMaster
        The one given to `solve_integer`.
    tolerance : float
        A weight this near an integer counts as one.
    """

    columns: list[Column]
    weights: Floats
    variables: Floats
    blocks: Indices
    decisions: Decisions
    master: LinearMaster
    tolerance: float = WHOLE


Branching = Sequence[Decision] | Sequence[Sequence[Decision]]
BranchingRule = Callable[[Fractional], Branching]

_MOST_OFFERS = 100


class VariableBranching:
    """Branch on the original variables, which must be whole numbers.

    A block that is used exactly once gets a `VariableBound`. Identical blocks stay merged, and
    get a `Count` of the copies that meet some bounds (Vanderbeck's component bounds).
    """

    def __call__(self, node: Fractional) -> list[list[Decision]]:
        is_open = fractionality(node.weights) > node.tolerance
        options: list[tuple[float, tuple[Condition, ...], int]] = []
        for block in np.unique(node.blocks[is_open]).tolist():
            chosen = is_open & (node.blocks == block)
            variables, weights = node.variables[chosen], node.weights[chosen]
            if np.any(variables % 1):
                raise ValueError(
                    "branching on variables needs whole numbers: give the columns whole "
                    "coefficients, or return mgen.Point(cost, coefficients, integer variables)"
                )
            row = node.master.blocks[block] if node.master.blocks else Block(math.inf, 0)
            if row.lower < row.multiplicity and fractionality(weights.sum()) > node.tolerance:
                options.append((1.0, (), block))  # the number of columns
            boxes = _fractional_boxes(variables, weights, node.tolerance)
            options += [(*found, block) for found in boxes]
        options.sort(key=lambda option: -option[0])
        return [_sides(node, Box(parts, block)) for _, parts, block in options[:_MOST_OFFERS]]


def _sides(node: Fractional, box: Box) -> list[Decision]:
    assert box.block is not None
    blocks = node.master.blocks
    if blocks and blocks[box.block].multiplicity == blocks[box.block].lower == 1:
        variable, edge, _ = box.conditions[0]
        above = VariableBound(box.block, variable, lower=edge)
        return [above, VariableBound(box.block, variable, upper=edge - 1)]
    is_inside = node.blocks == box.block
    for variable, lower, upper in box.conditions:
        is_inside &= (lower <= node.variables[:, variable]) & (node.variables[:, variable] <= upper)
    count = float(node.weights[is_inside].sum())
    return [Count(box, lower=math.ceil(count)), Count(box, upper=math.floor(count))]


class RyanFoster:
    """Branch on two rows: one column covers both (`Together`), or none does (`Apart`).

    It acts on rows that are covered at most once, and leaves side constraints such as a budget
    alone. Where the second row asks for more than one, the decisions are `Count`s that forbid a
    box. Without any such pair it is `VariableBranching`.

    Parameters
    ----------
    rows : row numbers, a mask, or None
        Those to act on. By default it finds them.
    covering : bool
        A promise that lets it act on "≥ 1" rows too: taking an entry out of a column leaves a
        column that costs no more.
    priority : array of shape (n_rows,), or None
        Positive numbers. Pairs of rows with large ones are taken first.
    """

    def __init__(
        self,
        *,
        rows: ArrayLike | None = None,
        covering: bool = False,
        priority: ArrayLike | None = None,
    ) -> None:
        self.rows, self.covering = rows, covering
        self.priority = None if priority is None else np.array(priority, dtype=float)
        if self.priority is not None and not (self.priority > 0).all():
            raise ValueError("priority must hold positive numbers")

    def __call__(self, node: Fractional) -> Branching:
        is_single, master = self._single_rows(node), node.master
        is_demand = counting_rows(master) & (master.row_lower[: len(is_single)] >= 1)
        is_used = is_single | (is_demand & (self.rows is None))
        rows, edges, covers = _thresholds(node.variables * is_used, least=1)
        shares = covers.T @ (covers * node.weights[:, None])  # the weight that covers each pair
        alone = shares.diagonal()[:, None] - shares
        scores = np.minimum(shares, alone)
        scores[(scores <= node.tolerance) | ~is_single[rows][:, None] | (rows[:, None] == rows)] = (
            0.0
        )
        if not scores.any():
            whole = node._replace(variables=node.variables * ~(node.variables % 1).any(axis=0))
            return VariableBranching()(whole)[:2]  # trials of rows cost more than they save
        if self.priority is not None:
            scores *= np.outer(self.priority[rows], self.priority[rows])
        one, other = np.unravel_index(scores.argmax(), scores.shape)
        first, second, edge = int(rows[one]), int(rows[other]), float(edges[other])
        if is_single[second] and edge == 1:
            return [Together(first, second), Apart(first, second)]
        sides = below(second, edge), at_least(second, edge)
        return [Count(Box((at_least(first, 1), side)), upper=0) for side in sides]

    def _single_rows(self, node: Fractional) -> np.ndarray:
        """The rows that one column covers, in some optimal solution."""
        if any(isinstance(column, Point) for column in node.columns):
            raise ValueError("RyanFoster acts on coefficients: use VariableBranching for Points")
        is_single = chosen_rows(single_rows(node.master, self.covering), self.rows)
        if self.priority is not None and self.priority.shape != is_single.shape:
            raise ValueError(f"priority must have one number for each of the {len(is_single)} rows")
        if not (is_single.any() or self.covering):
            raise ValueError(
                "RyanFoster needs rows with an upper bound of 1, whose coefficients are whole and "
                "not negative. If a column may leave out any of its entries at no cost, say so "
                "with RyanFoster(covering=True)"
            )
        return is_single


def counting_rows(master: LinearMaster) -> Flags:
    """The rows in which every column held has a whole number ≥ 0, and every ray has 0."""
    matrix, is_counting = master.table.coefficients, np.ones(master.table.n_rows, dtype=bool)
    is_ray = master.table.blocks[matrix.columns] < 0
    is_counting[matrix.rows[(matrix.values < 0) | (matrix.values % 1 != 0) | is_ray]] = False
    return is_counting


def single_rows(master: LinearMaster, covering: bool = False) -> Flags:
    """The counting rows with an upper side of 1, or with `covering` a lower side of 1."""
    n_rows = master.table.n_rows
    lower, upper = master.row_lower[:n_rows], master.row_upper[:n_rows]
    is_single = counting_rows(master) & ((upper <= 1) | (covering & (lower == 1)))
    for variable in master.variables:  # it may make room for a second column
        rows, values = variable.entries()
        makes_room = np.where(values > 0, variable.lower < 0, variable.upper > 0)
        is_single[rows[makes_room & (rows < n_rows)]] = False
    return is_single


def chosen_rows(is_single: Flags, rows: ArrayLike | None) -> Flags:
    """The user's choice among the rows that are covered at most once, or all of them."""
    if rows is None:
        return is_single
    is_chosen = np.zeros_like(is_single)
    try:
        is_chosen[np.asarray(rows)] = True
    except IndexError:
        raise ValueError(f"rows must be numbers below {len(is_single)}, or a mask") from None
    for row in np.flatnonzero(is_chosen & ~is_single):
        raise ValueError(
            f"row {row} can be covered more than once: it needs an upper side of 1, and "
            "coefficients that are whole and not negative"
        )
    return is_chosen


def _thresholds(variables: Floats, least: float | None = None) -> tuple[Indices, Floats, Floats]:
    """Every test "variable ≥ edge" that tells rows apart, or that has an edge from `least` up.

    Returns each test's variable and edge, and its outcomes as (n_rows, n_tests).
    """
    ordered = np.sort(variables, axis=0)
    floor = ordered[:1] if least is None else np.full_like(ordered[:1], least - 1)
    ranks, places = (np.diff(ordered, axis=0, prepend=floor) > 0).nonzero()
    edges = ordered[ranks, places]
    return places, edges, (variables[:, places] >= edges).astype(float)


def _fractional_boxes(
    variables: Floats, weights: Floats, whole: float
) -> list[tuple[float, tuple[Condition, ...]]]:
    """Short lists of conditions whose rows have a fractional total weight, and how fractional."""
    conditions: tuple[Condition, ...] = ()
    while True:
        places, edges, passes = _thresholds(variables)
        if not len(places):
            return []
        tests = list(map(at_least, places.tolist(), edges.tolist(), strict=True))
        singles = zip(fractionality(weights @ passes).tolist(), tests, strict=True)
        if found := [(score, (*conditions, test)) for score, test in singles if score > whole]:
            return found
        scores = fractionality(passes.T @ (passes * weights[:, None]))
        if scores.max() > whole:
            one, other = divmod(int(scores.argmax()), len(tests))
            return [(float(scores.max()), (*conditions, tests[one], tests[other]))]
        rarest = passes.sum(axis=0).argmin()
        conditions += (tests[rarest],)
        variables, weights = variables[passes[:, rarest] > 0], weights[passes[:, rarest] > 0]
