"""Cutting stock and bin packing. A column is a pattern: how many of each width one roll yields."""

import math
from collections import defaultdict
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import mgen

from ..shared.outcome import Plan, solved

_MOST_DIGITS = 13  # of a decimal roll. With more, any number is a decimal but for rounding


def cutting_stock(
    widths: ArrayLike, roll: float, demand: ArrayLike = 1, *, relax: bool = False, **options: Any
) -> mgen.IntegerResult:
    """Cut `demand` pieces of each width from the fewest rolls. With demand 1 it is bin packing.

    The solution is a list such as `[{"count": 2, "items": [98, 52]}]`, with no piece to spare.
    `relax` stops at the LP bound. `options` are those of `mgen.solve_integer`.
    """
    widths, demand = _by_width(widths, demand, roll)
    sizes, capacity = _in_whole_units(widths, roll)
    start = _first_fit_decreasing(sizes, demand, capacity)
    master = mgen.LinearMaster(row_lower=demand, min_column_cost=1, initial_duals=sizes / capacity)
    oracle = mgen.KnapsackOracle(sizes, capacity, bounds=demand)
    rule = mgen.RyanFoster(covering=True, priority=(sizes / capacity) ** 4)
    describe = partial(_cutting_plan, widths, None if relax else demand)
    fault_of = partial(_fault, widths, roll, demand, relax)
    search = {"branching": rule, "start": start}
    return solved(master, oracle, describe, fault_of, relax, search, options)


def _by_width(widths: ArrayLike, demand: ArrayLike, roll: float) -> tuple[mgen.Floats, mgen.Floats]:
    """The distinct widths, widest first, and the total demand for each."""
    given, wanted = np.array(widths, dtype=float), np.array(demand, dtype=float)
    if given.ndim != 1 or wanted.shape not in ((), given.shape):
        raise ValueError("widths must be a vector, and demand one number or one for each width")
    if not (((wanted >= 0) & (wanted <= 1e12)).all() and not (wanted % 1).any()):
        raise ValueError("demand must hold whole numbers from 0 to 1e12")
    wanted = wanted + np.zeros(len(given))
    given, wanted = given[wanted > 0], wanted[wanted > 0]
    if not 0 < roll < np.inf:
        raise ValueError(f"the roll must be a positive number, not {roll!r}")
    if len(bad := given[~((given > 0) & (given <= roll))]):
        raise ValueError(f"the width {bad[0]:g} is not between 0 and the roll's {roll:g}")
    if not len(given):
        raise ValueError("there is nothing to cut")
    negated, places = np.unique(-given, return_inverse=True)
    return -negated, np.bincount(places, wanted).astype(float)


def _are_whole(widths: mgen.Floats, roll: float) -> bool:
    return roll <= 2**53 and roll % 1 == 0 and not (widths % 1).any()


def _in_whole_units(widths: mgen.Floats, roll: float) -> tuple[mgen.Floats, float]:
    """Decimal widths as whole numbers, so that 0.1 + 0.2 fits into 0.3. Others as shares."""
    if _are_whole(widths, roll):
        return widths, float(roll)
    lengths = np.r_[widths, float(roll)] / 10.0 ** math.floor(math.log10(roll))
    for decimals in range(_MOST_DIGITS):
        scaled = lengths * 10**decimals
        if np.allclose(scaled, scaled.round(), rtol=mgen.Tolerances.rounding / 2, atol=0):
            return scaled[:-1].round(), float(scaled[-1].round())
    return widths / float(roll), 1.0


def _first_fit_decreasing(sizes: mgen.Floats, demand: mgen.Floats, capacity: float) -> Plan:
    left, plan = demand.copy(), []
    while left.any():
        pattern, room = np.zeros(len(sizes)), capacity
        while (fits := (sizes <= room) & (left > pattern)).any():
            item = fits.argmax()
            pattern[item] = min(left[item], room // sizes[item])
            room -= pattern[item] * sizes[item]
        count = (left[pattern > 0] // pattern[pattern > 0]).min()
        plan.append((mgen.Column(1, pattern), float(count)))
        left -= count * pattern
    return plan


def _fault(
    widths: mgen.Floats, roll: float, demand: mgen.Floats, relax: bool, patterns: Plan
) -> str | None:
    """What is wrong with a plan. Whole numbers must hold exactly, and others to their rounding."""
    # Rounding is forgiven once in the change of units and once in the knapsack.
    room = roll if _are_whole(widths, roll) else roll * (1 + 2 * mgen.Tolerances.rounding)
    cut = np.zeros(len(widths))
    for column, count in patterns:
        items, pieces = column.entries()
        if (pieces < 0).any() or (pieces % 1).any():
            return "a pattern does not hold whole pieces"
        if math.fsum([*(pieces * widths[items]).tolist(), -room]) > 0:
            return "a pattern overfills the roll"
        cut[items] += count * pieces
    if (is_short := cut < demand * (1 - relax * mgen.Tolerances.claim)).any():
        return f"the width {widths[is_short][0]:g} falls short of its demand"
    return None


def _cutting_plan(
    widths: mgen.Floats, demand: mgen.Floats | None, patterns: Plan
) -> list[dict[str, Any]]:
    """The patterns as lists of widths. Given the demand, pieces beyond it are left out."""
    plan: dict[tuple[tuple[float, float], ...], float] = defaultdict(float)
    left = np.full(len(widths), np.inf) if demand is None else demand.copy()
    for column, weight in patterns:
        items, pieces = column.entries()
        while weight > 0 and (used := left[items] > 0).any():
            items, pieces = items[used], np.minimum(pieces, left[items])[used]
            count = min(weight, np.floor(left[items] / pieces).min())
            plan[tuple(zip(widths[items].tolist(), pieces.tolist(), strict=True))] += count
            left[items] -= count * pieces
            weight -= count
    return [{"count": _plain(count), "items": _listed(cuts)} for cuts, count in plan.items()]


def _listed(cuts: tuple[tuple[float, float], ...]) -> list[float]:
    items: list[float] = []
    for width, pieces in cuts:
        items += repeat(_plain(width), int(pieces))
    return items


def _plain(number: float) -> float:
    return int(number) if number % 1 == 0 else float(number)
