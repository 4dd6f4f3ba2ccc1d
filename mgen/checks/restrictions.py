"""The duals that a tree would hand an oracle: with rows, decisions, or a dive's limits."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decision, Decisions
from mgen.contracts.coefficients import Box, Linear, at_least
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.points import variable_entries
from mgen.contracts.row import Row, Rows


def random_rows(known: Sequence[Column], random: np.random.Generator) -> Iterator[Row]:
    """One of each kind, on the variables of a known column: a box, a linear one, a function."""
    places, values = variable_entries(known[int(random.integers(len(known)))])
    if len(places):
        pick = random.integers(len(places))
        box = Box((at_least(int(places[pick]), float(np.ceil(values[pick]))),))
        yield Row(box)  # type: ignore[arg-type]
        yield Row(Linear({int(places[pick]): 1 / abs(values[pick])}))
        yield Row(partial(Box.__call__, box))


def with_row(duals: Duals, row: Row, random: np.random.Generator, size: float) -> Duals:
    """With a dual of about this size on one more row, of a sign that its sides allow."""
    signs = [sign for sign, side in ((1, row.lower), (-1, row.upper)) if np.isfinite(side)]
    dual = random.choice(signs or [1, -1]) * random.lognormal() * size
    rows, added = Rows([*duals.added_rows, row]), np.append(duals.added_duals, dual)
    return duals.replace(added_rows=rows, added_duals=added)


def with_decision(
    duals: Duals, decision: Decision, random: np.random.Generator, size: float
) -> Duals:
    """Under this decision, with its row if it has one."""
    duals = duals.replace(decisions=Decisions([decision]))
    return duals if decision.row is None else with_row(duals, decision.row, random, size)


def with_limits(duals: Duals, known: Sequence[Column], random: np.random.Generator) -> Duals:
    """As in a dive that has closed some of the rows in which columns count whole things."""
    entries: Floats = np.array([column.dense(len(duals.rows)) for column in known])
    is_counting = ((entries >= 0) & (entries % 1 == 0)).all(axis=0)
    decisions = Decisions()
    decisions.limits = np.where(is_counting & (random.random(len(duals.rows)) < 0.3), 0.0, np.inf)
    return duals.replace(decisions=decisions)
