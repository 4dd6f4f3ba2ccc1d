"""The knapsack oracle."""

import math
import time
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats, Indices
from mgen.contracts.coefficients import Boxes
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import Priced
from mgen.contracts.points import Point
from mgen.contracts.tolerances import Tolerances
from mgen.numerics.knapsack import add_up_lots, pack_by_table, split_into_lots, within_bounds
from mgen.numerics.knapsack_branching import pack_by_branching
from mgen.numerics.knapsack_search import pack_around_boxes
from mgen.oracles.bounded import BoundedOracle

_MAX_TABLE_CELLS = 200_000_000
_MAX_SEARCH_CELLS = 25_000_000  # that table holds floats
_LARGEST_WHOLE = 2**62  # so that two loads add up within an int64


class KnapsackOracle(BoundedOracle):
    """The exact oracle of packings: whole counts x with weights · x ≤ capacity, 0 ≤ x ≤ bounds.

    A packing's coefficients are x, one row an item, and it costs `cost` + item_costs · x.

    Parameters
    ----------
    weights : array of shape (n_items,)
        Whole numbers up to 2⁵³ fit exactly, and small ones give many columns a call. Others may
        exceed the capacity by their rounding.
    capacity : number
    bounds : number, array of shape (n_items,), or None for as many as fit
    cost : float
    item_costs : number, or array of shape (n_items,)
    n_columns : int
        The most packings returned by one call.
    """

    def __init__(
        self,
        weights: ArrayLike,
        capacity: float,
        *,
        bounds: ArrayLike | None = None,
        cost: float = 1.0,
        item_costs: ArrayLike = 0.0,
        n_columns: int = 200,
    ) -> None:
        sizes = np.array(weights, dtype=float)
        if sizes.ndim != 1 or not ((sizes >= 0) & (sizes < np.inf)).all():
            raise ValueError("weights must be a vector of finite numbers that are not negative")
        if not 0 <= capacity < math.inf:
            raise ValueError(f"capacity must be a finite number >= 0, not {capacity!r}")
        if n_columns < 1:
            raise ValueError(f"n_columns must be at least 1, not {n_columns!r}")
        self.cost, self.n_columns = float(cost), n_columns
        self.item_costs = _one_each(item_costs, len(sizes), "item_costs")
        limits = _one_each(np.inf if bounds is None else bounds, len(sizes), "bounds")
        # Rounding is forgiven, so that 0.1 + 0.2 fits into 0.3.
        roomy = float(capacity) * (1 + Tolerances.rounding)
        fitting = np.divide(roomy, sizes, out=np.full(len(sizes), np.inf), where=sizes > 0)
        limits = np.floor(np.minimum(limits, fitting))
        if not ((limits >= 0) & (limits < np.inf)).all():
            raise ValueError("bounds must not be negative, and an item of weight 0 needs one")

        costs = np.r_[self.cost, self.item_costs]
        self.has_whole_costs = bool((costs == costs.round()).all())
        self._limits, self._weights, self._capacity = limits, sizes, roomy
        self._whole: tuple[Indices, int] | None = None  # the weights and the capacity, exactly
        self._uses_table = False
        if (sizes == sizes.round()).all() and capacity < _LARGEST_WHOLE:
            is_whole = isinstance(capacity, Integral) or capacity % 1 == 0
            self._use_whole_weights(int(capacity if is_whole else min(roomy, capacity + 0.25)))

    def _use_whole_weights(self, capacity: int) -> None:
        """Divide by the weights' common factor, and choose between the table and the search."""
        weights = np.where(self._limits > 0, self._weights, 0.0).astype(np.int64)
        self._limits = np.where(
            weights > 0, np.minimum(self._limits, capacity // weights.clip(min=1)), self._limits
        )
        weights[self._limits == 0] = 0
        unit = max(int(np.gcd.reduce(weights, initial=0)), 1)
        weights, capacity = weights // unit, capacity // unit
        if (everything := weights @ self._limits) < 2**53:
            capacity = min(capacity, int(everything))
        self._whole, self._weights = (weights, capacity), weights.astype(float)
        n_lots = np.ceil(np.log2(self._limits + 1)).sum()
        self._uses_table = (n_lots + 16) * capacity <= _MAX_TABLE_CELLS
        # For the search, floats only preselect, and must not lose a packing to their rounding.
        self._capacity = capacity * (1.0 if self._uses_table else 1 + Tolerances.rounding)

    def n_variables(self, duals: Duals) -> int:
        if len(duals.rows) != len(self._limits):
            raise ValueError(
                f"there are {len(self._limits)} items, but the master has {len(duals.rows)} rows"
            )
        return len(self._limits)

    def worth(self, duals: Duals) -> tuple[Floats, float]:
        """Each item's value, and the total value above which a packing improves."""
        values = duals.rows - duals.cost_weight * self.item_costs
        return values, duals.cost_weight * self.cost - duals.block_dual

    def columns(self, counts: Floats) -> list[Column]:
        """The columns of the packings in `counts`, of shape (n_packings, n_items)."""
        return list(
            map(Column, (self.cost + counts @ self.item_costs).tolist(), counts, strict=True)
        )

    def revalidate(self, column: Column) -> Column | None:
        """The same packing at today's cost, or None if it is not one of this knapsack."""
        if isinstance(column, Point):
            counts = column.variables
        elif column.entries()[0].max(initial=-1) < len(self._limits):
            counts = column.dense(len(self._limits))
        else:
            return None
        if column.is_ray or counts.shape != self._limits.shape:
            return None
        is_allowed = (counts >= 0) & (counts <= self._limits) & (counts == counts.round())
        if not is_allowed.all() or self._room_beside(counts) < 0:
            return None
        fresh = self.columns(counts[None])[0]
        payload = column.payload if fresh.payload is None else fresh.payload
        return fresh.replace(block=column.block, payload=payload)

    def _room_beside(self, counts: Floats) -> Any:
        """What a packing leaves of the capacity: exactly, if the weights are whole."""
        if self._whole is None:
            return self._capacity - float(counts @ self._weights)
        (weights, capacity), used = self._whole, counts.nonzero()[0]
        return capacity - sum(int(counts[item]) * int(weights[item]) for item in used)

    def _worth_with_rows(self, duals: Duals) -> tuple[Floats, float]:
        values, threshold = self.worth(duals)
        return values + duals.variable_prices(
            len(values)
        ) if duals.added_rows else values, threshold

    def price_within(self, duals: Duals, lower: Floats, upper: Floats) -> Priced[Column]:
        values, threshold = self._worth_with_rows(duals)
        least, spare, ratios, room = within_bounds(
            values, self._weights, self._limits, lower, upper, self._capacity
        )
        if room < 0:
            return Priced([], exact=True)
        threshold -= float(least @ values)
        # From the worst ratio up, so that the further packings also hold the less wanted items.
        order = (-ratios).argsort(kind="stable")
        items, sizes, values, weights = split_into_lots(order, spare, values, self._weights)
        if self._uses_table:
            whole = weights.astype(np.int64)
            packings = pack_by_table(values, whole, int(room), threshold, self.n_columns)
            return Priced(self.columns(add_up_lots(packings, items, sizes, least)), exact=True)
        if self._whole is not None and (room := self._room_beside(least)) < 0:
            return Priced([], exact=True)
        exact = weights if self._whole is None else sizes.astype(np.int64) * self._whole[0][items]
        deadline = time.perf_counter() + duals.seconds_left
        packing, bound = pack_by_branching(values[::-1].copy(), exact[::-1].copy(), room, deadline)
        counts = add_up_lots(packing[None, ::-1].copy(), items, sizes, least)
        return self._answer(counts, threshold, bound)

    def _answer(self, counts: Floats, threshold: float, bound: float | None) -> Priced[Column]:
        """`bound` limits the worth of any packing, and is None after a complete search."""
        if bound is None:
            return Priced(self.columns(counts), exact=True)
        return Priced(self.columns(counts), reduced_cost_bound=threshold - bound)

    def price_around(
        self, duals: Duals, lower: Floats, upper: Floats, boxes: Boxes, gains: Floats
    ) -> Priced[Column]:
        most = np.minimum(upper, self._limits)
        cells = (len(most) + most.sum() / 8) * self._capacity
        if not self._uses_table or cells > _MAX_SEARCH_CELLS:
            return super().price_around(duals, lower, upper, boxes, gains)
        values, threshold = self._worth_with_rows(duals)
        named, ranking, ending, flat = _search_order(boxes)
        least = np.maximum(lower, 0.0)
        is_other = (values > 0) | (least > 0)
        is_other[named] = False
        order = np.concatenate([named, is_other.nonzero()[0]])
        weights, least, most = np.array([self._weights, least, most])[:, order].astype(
            np.int64, order="C"
        )
        threshold -= gains[boxes.starts[1:] == boxes.starts[:-1]].sum()  # these hold every packing
        packings, worths, bound = pack_around_boxes(
            values[order],
            weights,
            least,
            most,
            int(self._capacity),
            flat,
            ending,
            gains[ranking],
            threshold,
            time.perf_counter() + duals.seconds_left,
        )
        best = (-worths).argsort(kind="stable")[: min(self.n_columns, (worths > -np.inf).sum())]
        counts = np.zeros((len(best), len(values)))
        counts[:, order] = packings[best]
        return self._answer(counts, threshold, bound)


@lru_cache(maxsize=256)
def _search_order(boxes: Boxes) -> tuple[Indices, Indices, Indices, Any]:
    """The items that the boxes name, and the boxes as `pack_around_boxes` takes them."""
    places = {item: place for place, item in enumerate(dict.fromkeys(boxes.variables.tolist()))}
    renamed = [
        box._replace(
            conditions=tuple((places[item], low, high) for item, low, high in box.conditions)
        )
        for box in boxes.members
    ]
    last = np.array([max(box.conditions, default=(-1,))[0] for box in renamed])
    ranking = last.argsort(kind="stable")
    ranked = Boxes(renamed[place] for place in ranking)
    ending = last[ranking].searchsorted(np.arange(len(places) + 1))
    flat = ranked.starts, ranked.variables, ranked.lower, ranked.upper
    return np.array(list(places), dtype=np.int64), ranking, ending, flat


def _one_each(values: ArrayLike, n_items: int, name: str) -> Floats:
    array = np.array(values, dtype=float)
    if array.shape not in ((), (n_items,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number, or one for each of the {n_items} items")
    return array + np.zeros(n_items)
