"""How a table's columns become a model's features."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mgen import Floats, Indices

from ...shared.dense import MAX_DENSE_CELLS
from .libsvm import SparseTable
from .table import Table, folded, listed, quoted


@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns, counted from 0.

    Attributes
    ----------
    width : the number of columns, with the label and the ignored ones
    used : array of shape (k,)
        The columns that make features, in order.
    fills : array of shape (k,)
        What stands in for a missing number. With NaN, none may be missing.
    names : of all columns, if there was a header
    label : the label's column, if it is one of them
    categories : for each text column, its folded values, of which each makes a feature of 0 and 1
    first_index : the LIBSVM index of column 0
    """

    width: int
    used: Indices
    fills: Floats
    names: list[str] | None = None
    label: int | None = None
    categories: dict[int, list[str]] = field(default_factory=dict)
    first_index: int = 1

    @property
    def n_features(self) -> int:
        return len(self.used) + sum(len(values) - 1 for values in self.categories.values())

    def points(self, table: Table | SparseTable, known: Mapping[int, Floats] | None = None) -> Any:
        """The features (n, n_features), as CSR for a LIBSVM file.

        Columns are matched by name if both tables have names, and otherwise by position. For the
        training table itself, `known` holds its columns of numbers.
        """
        if isinstance(table, SparseTable):
            return self._sparse_points(table)
        if len(table) * self.n_features > MAX_DENSE_CELLS:
            size = f"{len(table):,} rows of {self.n_features:,} features"
            raise ValueError(f"{table.source}: {size} are over {MAX_DENSE_CELLS:,} cells")
        places = self._match(table) if known is None else self.used.tolist()
        numeric = ~np.isin(self.used, list(self.categories))
        parsed = table.numbers(np.array(places)[numeric].tolist()) if known is None else known
        features, gaps, start = np.zeros((self.n_features, len(table))), {}, 0
        is_empty = np.ones(len(table), dtype=bool)
        for own, column, fill in zip(self.used.tolist(), places, self.fills, strict=True):
            if values := self.categories.get(own):
                is_empty &= _mark(features[start : start + len(values)], table, column, values)
                start += len(values)
                continue
            if (numbers := parsed[column]) is None:
                raise table.not_a_number(column)
            features[start] = numbers
            is_missing = ~np.isfinite(numbers)
            if is_missing.any():
                _check_gaps(table, column, numbers, fill)
                features[start, is_missing] = fill
                gaps[column] = int(is_missing.sum())
            is_empty &= is_missing
            start += 1
        if len(places) > 1 and is_empty.any():
            raise table.error(int(is_empty.argmax()), places[0], "the row has no feature at all")
        if gaps:
            counts = listed([f"{count} in column {table.title(c)}" for c, count in gaps.items()])
            fault = f"missing numbers are replaced by the training median: {counts}"
            warnings.warn(f"{table.source}: {fault}", stacklevel=2)
        return features.T

    def label_of(self, table: Table | SparseTable) -> tuple[Table, int] | None:
        """The table and column in which these data have their labels, if they have any."""
        column: int | None = 0
        if isinstance(table, SparseTable):
            table = table.labels
        elif self.names and table.names:
            column = None if self.label is None else self._find(table, self.label)
        elif self.label is None:
            column = self.width if len(table.columns) == self.width + 1 else None
        else:
            column = self.label if len(table.columns) == self.width else None
        return None if column is None or table.texts(column)[0] == [""] else (table, column)

    def _find(self, table: Table, own: int) -> int | None:
        assert self.names is not None
        column = table.find(self.names[own])
        # Where x and X are two columns, neither stands in for the other.
        if column is None or table.names is None or table.names[column] == self.names[own]:
            return column
        return None if table.names[column] in self.names else column

    def _match(self, table: Table) -> list[int]:
        """The table's column for each of `used`."""
        used: list[int] = self.used.tolist()
        if self.names and table.names:
            found = [self._find(table, own) for own in used]
            lacking = [
                quoted(self.names[own]) for own, c in zip(used, found, strict=True) if c is None
            ]
            if lacking:
                raise ValueError(f"{table.source} lacks the model's columns {listed(lacking)}")
            return [column for column in found if column is not None]
        label = self.width if self.label is None else self.label
        full = max(self.width, label + 1)
        # A smaller table lacks the label, or the ignored columns too.
        layouts = {
            len(used): list(range(len(used))),
            full - 1: [c - (c > label) for c in used],
            full: used,
        }
        if len(table.columns) not in layouts:
            raise ValueError(
                f"{table.source} has {len(table.columns)} columns. Without names on both sides "
                f"they are matched by position, which takes {full - 1}, or {full} with the label"
            )
        if table.names:
            fault = "the model has no column names, so columns are matched by position"
            warnings.warn(f"{table.source}: {fault}", stacklevel=2)
        return layouts[len(table.columns)]

    def _sparse_points(self, table: SparseTable) -> Any:
        if self.categories:
            raise ValueError(f"{table.source}: a LIBSVM file cannot hold the model's text columns")
        points = table.points
        if self.first_index and (zeros := np.flatnonzero(points.indices == 0)).size:
            place = table.labels.place(int(np.searchsorted(points.indptr, zeros[0], "right")) - 1)
            raise ValueError(
                f"{table.source}, {place}: index 0, but the model's indices start at 1"
            )
        columns = self.used if self.label is None else np.arange(len(self.used))
        wanted = columns + self.first_index
        shape = len(table), max(points.shape[1], int(wanted[-1]) + 1)
        chosen = sparse.csr_array((points.data, points.indices, points.indptr), shape)[:, wanted]
        if lost := np.count_nonzero(points.data) - np.count_nonzero(chosen.data):
            fault = f"{lost} values are ignored, since the training data lacked their indices"
            warnings.warn(f"{table.source}: {fault}", stacklevel=2)
        return chosen


def _check_gaps(table: Table, column: int, numbers: Floats, fill: float) -> None:
    if np.isinf(numbers).any():
        raise table.error(int(np.isinf(numbers).argmax()), column, "the number is infinite")
    if np.isnan(fill):
        raise table.error(int(np.isnan(numbers).argmax()), column, "the number is missing")


def _mark(block: Floats, table: Table, column: int, values: list[str]) -> np.ndarray:
    """Set a 1 in `block` (len(values), n) at each row's value. Returns which cells are empty."""
    texts, places = table.texts(column)
    lines = {value: line for line, value in enumerate(values)}
    found = np.array([lines.get(folded(text), -1) for text in texts])
    if unseen := [quoted(text) for text, line in zip(texts, found, strict=True) if line < 0]:
        where = f"{table.source}, column {table.title(column)}"
        fault = (
            f"values that the training data lacked count as none of the others: {listed(unseen)}"
        )
        warnings.warn(f"{where}: {fault}", stacklevel=2)
    rows = np.flatnonzero(found[places] >= 0)
    block[found[places[rows]], rows] = 1.0
    return np.array([not text for text in texts])[places]
