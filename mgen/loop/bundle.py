"""The columns that a master holds, kept under `max_columns`."""

import math
import time
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.branching import Decisions
from mgen.contracts.column import Aggregate, Column
from mgen.contracts.errors import ColumnLimitWarning
from mgen.contracts.master import MasterProblem, MasterSolution
from mgen.contracts.row import Row

# The limit is blamed for a stall when this many full iterations leave this much of the gap.
_REVIEW_PERIOD = 300
_STALLED_SHARE = 0.75
_CYCLING_PERIOD = 30


class Bundle:
    """Adds columns to a master, making room by dropping idle ones and merging light ones."""

    def __init__(self, master: MasterProblem[Any, Any], limit: int | None) -> None:
        self.master = master
        self.limit = limit
        self._keys: set[Hashable] = set()
        self._keyed: list[Column] | None = None
        self.is_cramped = False  # columns were merged, or dropping them stopped all progress
        self.is_fine = False  # rows or decisions can tell columns with one key apart
        self.decisions = Decisions()
        self._has_merged = False
        self.seconds = 0.0  # spent inside the master
        self._last_used: dict[int, int] = {}  # by id(column)
        self._clock = 0
        self._full_iterations = self._last_progress = 0
        self._least_gap = math.inf
        self._at_review = math.inf, 0.0  # the gap and the objective

    @property
    def keys(self) -> set[Hashable]:
        """Those of the columns held, found anew whenever the master has replaced its list."""
        if self._keyed is not self.master.columns:
            self._keyed = self.master.columns
            self._keys = {column.key() for column in self._keyed}
        return self._keys

    def holds(self, column: Column) -> bool:
        """Whether the master has this column. In a tree, or with added rows, payloads count too."""
        if column.key() not in self.keys:
            return False
        if not self.decisions.is_within_limits(column):
            return False  # a dive has closed the master's copy, yet the oracle insists on it
        return not self.is_fine or any(map(column.is_same, self.master.columns))

    def admit(self, columns: Sequence[Column], solution: MasterSolution[Any], gap: float) -> None:
        """Add these columns, best first, or as many of them as fit."""
        removed: list[int] = []
        if self.limit is not None:
            columns, removed = self._make_room(columns, solution, gap)
            self.keys.difference_update(self.master.columns[place].key() for place in removed)
        self.keys.update([column.key() for column in columns])
        started = time.perf_counter()
        if removed:
            self.master.remove_columns(removed)
        if columns:
            self.master.add_columns(columns)
        self.seconds += time.perf_counter() - started

    def remove(self, positions: list[int]) -> None:
        """Drop the columns at these ascending positions."""
        self.master.remove_columns(positions)
        self._keyed = None

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Give the master these rows."""
        started = time.perf_counter()
        self.master.add_rows(rows)
        self.seconds += time.perf_counter() - started

    def _make_room(
        self, columns: Sequence[Column], solution: MasterSolution[Any], gap: float
    ) -> tuple[Sequence[Column], list[int]]:
        """The columns to add, aggregates included, and the positions to remove."""
        held = self.master.columns
        weights = solution.weights
        if solution.proximal_weights is not None:
            weights = solution.proximal_weights
        self._clock += 1
        self._last_used = {
            id(column): self._clock if weight > 0 else self._last_used.get(id(column), self._clock)
            for column, weight in zip(held, weights + solution.weights, strict=True)
        }
        assert self.limit is not None
        if len(held) + len(columns) <= self.limit:
            return columns, []
        self._review(gap, solution.objective or 0.0)

        active = np.flatnonzero(weights > 0)
        fewest = len(active)
        if self.master.accepts_aggregates:
            fewest = len({(held[position].block, held[position].is_ray) for position in active})
        if fewest + min(len(columns), 1) > self.limit:
            self._raise_limit(
                f"the solution takes {fewest} places, and a new column one more", fewest + 1
            )
        room = self.limit - len(active)
        if room < 1 or self._has_merged:
            room = max(room, min(math.ceil(self.limit / 8), self.limit - fewest))
        columns = columns[:room]

        excess = max(len(held) + len(columns) - self.limit, 0)
        idle = np.flatnonzero(weights <= 0).tolist()
        removed = sorted(idle, key=lambda position: self._last_used[id(held[position])])[:excess]
        aggregates = []
        for group in self._groups_to_merge(weights, excess - len(removed)):
            members = [held[position] for position in group]
            # Other parts with the same coefficients could have other entries in added rows.
            n_rows = len(solution.duals.rows)
            aggregates.append(Aggregate(members, weights[group], n_rows, not self.is_fine))
            removed += group
            self._has_merged = self.is_cramped = True
        return [*aggregates, *columns], sorted(removed)

    def _groups_to_merge(self, weights: Floats, to_free: int) -> list[list[int]]:
        """The lightest columns in use, grouped by block, whose merging frees this many places."""
        groups: dict[tuple[int, bool], list[int]] = {}
        for position in np.argsort(weights, kind="stable").tolist():
            if to_free > 0 and weights[position] > 0:
                column = self.master.columns[position]
                group = groups.setdefault((column.block, column.is_ray), [])
                to_free -= bool(group)
                group.append(position)
        return [group for group in groups.values() if len(group) > 1]

    def _review(self, gap: float, objective: float) -> None:
        self._full_iterations += 1
        if gap < self._least_gap:
            self._least_gap, self._last_progress = gap, self._full_iterations
        self.is_cramped |= self._full_iterations > self._last_progress + _CYCLING_PERIOD
        if self._full_iterations % _REVIEW_PERIOD == 1:
            # A heuristic oracle makes the gap look small. While the solution fits unmerged, the
            # objective's own move counts too.
            old_gap, old_objective = self._at_review
            move = 0.0 if self._has_merged else abs(objective - old_objective)
            has_moved = move > (1 - _STALLED_SHARE) * old_gap
            if self._full_iterations > 1 and gap >= _STALLED_SHARE * old_gap and not has_moved:
                self._raise_limit(f"the gap hardly fell in {_REVIEW_PERIOD} iterations")
            self._at_review = gap, objective

    def _raise_limit(self, reason: str, least: int = 0) -> None:
        assert self.limit is not None
        raised = max(2 * self.limit, least)
        warnings.warn(
            f"max_columns={self.limit} cannot be kept: {reason}. Going on with {raised}.",
            ColumnLimitWarning,
            stacklevel=2,
        )
        self.limit = raised
