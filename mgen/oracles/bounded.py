"""Oracles that obey every built-in branching rule, because they can price within bounds."""

import math
from abc import abstractmethod
from functools import lru_cache

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decisions
from mgen.contracts.coefficients import Box, Boxes
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced, PricingOracle
from mgen.contracts.row import Row
from mgen.contracts.table import ColumnTable


class BoundedOracle(PricingOracle[Column, Duals]):
    """Write `price_within`, and `price` obeys all decisions that are stated in boxes.

    Where the best column lies in a forbidden box, or misses the dual of a counted one, the bounds
    are split at that box's edge and both parts are priced. To price `Linear` rows too, subtract
    `duals.variable_prices` in `price_within`.
    """

    obeys_boxes = obeys_limits = True

    @abstractmethod
    def price_within(self, duals: Duals, lower: Floats, upper: Floats) -> Priced[Column]:
        """As `price`, among the columns whose variables lie within these bounds.

        A bound may be infinite. Where no column is left, return `Priced([], exact=True)`.
        """

    def n_variables(self, duals: Duals) -> int:
        """One for each row. An oracle that returns `Point`s overrides this and `useful_limits`."""
        return len(duals.rows)

    def useful_limits(self, limits: Floats) -> Floats:
        """Upper bounds on the variables, from a dive's `limits` on the coefficients."""
        return limits

    def prices(self, row: Row) -> bool:
        return isinstance(row.coefficient, Box)

    def price(self, duals: Duals) -> Priced[Column]:
        size, decisions = self.n_variables(duals), duals.decisions
        lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
        if decisions.limits is not None and self.obeys_limits:
            upper[:] = self.useful_limits(decisions.limits)
        if not (decisions or duals.added_rows):
            return self.price_within(duals, lower, upper)
        if decisions.beyond_boxes:
            raise OracleError(
                f"oracle {self.name} obeys only decisions that are stated in boxes, which "
                f"{decisions.beyond_boxes[0]!r} is not"
            )
        places, counted = duals.added_rows.batches.get(Box, ([], None))
        narrowings, boxes, rows = _for_block(counted, decisions.forbidden, duals.block)
        for variable, least, most in narrowings:
            lower[variable] = max(lower[variable], least)
            upper[variable] = min(upper[variable], most)
        if (lower > upper).any():
            return Priced([], exact=True)
        if not boxes.members:
            return self.price_within(duals, lower, upper)
        gains = np.append(duals.unwatched_duals[places], -np.inf)[rows]
        return self.price_around(duals.without(places), lower, upper, boxes, gains)

    def price_around(
        self, duals: Duals, lower: Floats, upper: Floats, boxes: Boxes, gains: Floats
    ) -> Priced[Column]:
        """Price where a column in box k gains `gains[k]`, which is −inf for a forbidden box."""
        cells, found = [(lower, upper)], []
        best, proven = 0.0, math.inf  # the least reduced cost found, and the least possible
        while cells:
            lower, upper = cells.pop()
            least, most = lower[boxes.variables], upper[boxes.variables]
            is_settled = (least >= boxes.lower) & (most <= boxes.upper)
            is_inside = boxes.where_all(is_settled)
            is_open = boxes.where_all((most >= boxes.lower) & (least <= boxes.upper)) & ~is_inside
            hoped = float(gains[is_inside | (is_open & (gains > 0))].sum())
            if hoped == -math.inf:
                continue
            # The hoped-for gain is the same for the whole cell, so it can act as the block's dual.
            block_duals = np.full(duals.block + 1, duals.block_dual + hoped)
            hopeful = duals.replace(blocks=block_duals, decisions=Decisions(), _judge=None)
            answer = self.price_within(hopeful, lower, upper)
            if any(column.is_ray for column in answer.columns):
                return answer
            costs = np.array([hopeful.own_cost(column, duals.block) for column in answer.columns])
            if len(costs):
                table = ColumnTable(answer.columns, len(duals.rows))
                if duals.unwatched_duals.any():  # on rows that count no box
                    placed = [column.replace(block=duals.block) for column in answer.columns]
                    table = ColumnTable(placed, len(duals.rows))
                    costs -= duals.added_rows.worth(duals.unwatched_duals, table)
                contains = boxes.entries(table)
                actual = costs + hoped - np.where(contains, gains[:, None], 0.0).sum(axis=0)
                found += [answer.columns[place] for place in np.flatnonzero(actual < math.inf)]
                best = min(best, float(actual.min()))
                losses = np.where(contains[:, costs.argmin()], -gains, gains)
                losses[~is_open] = 0.0
                if costs.min() < best and losses.max() > 0:
                    start = boxes.starts[losses.argmax()]
                    cells += _split(lower, upper, boxes, start + is_settled[start:].argmin())
                    continue
            claim = answer.reduced_cost_bound
            if answer.exact:
                claim = float(costs.min()) if len(costs) else 0.0
            proven = min(proven, -math.inf if claim is None else claim)
        if proven >= best:
            return Priced(found, exact=True) if best < 0 else Priced([], exact=True)
        return Priced(found, reduced_cost_bound=None if proven == -math.inf else proven)


def _split(lower: Floats, upper: Floats, boxes: Boxes, place: int) -> list[tuple[Floats, Floats]]:
    """The two parts of a cell on either side of an edge of the condition at `place`."""
    variable = boxes.variables[place]
    edge = boxes.lower[place] if lower[variable] < boxes.lower[place] else boxes.upper[place] + 1
    raised, lowered = lower.copy(), upper.copy()
    raised[variable], lowered[variable] = edge, edge - 1
    return [(lower, lowered), (raised, upper)]


@lru_cache(maxsize=1024)
def _for_block(
    counted: Boxes | None, forbidden: Boxes, block: int
) -> tuple[list[tuple[int, float, float]], Boxes, list[int]]:
    """The bounds that the decisions imply, the other boxes, and their rows (−1 if forbidden)."""
    narrowings, boxes, rows = [], [], []
    everything = counted.members if counted else []
    n_counted = len(everything)
    for place, box in enumerate([*everything, *forbidden.members]):
        if box.block not in (None, block):
            continue
        is_forbidden = place >= n_counted
        if is_forbidden and len(box.conditions) == 1:
            variable, least, most = box.conditions[0]
            if least == -math.inf or most == math.inf:
                ends = (most + 1, math.inf) if least == -math.inf else (-math.inf, least - 1)
                narrowings.append((variable, *ends))
                continue
        boxes.append(box._replace(block=None))
        rows.append(-1 if is_forbidden else place)
    return narrowings, Boxes(boxes), rows
