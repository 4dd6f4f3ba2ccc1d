"""Training data from a table: which columns are numbers, which are categories, which are ids."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mgen import Floats, Indices

from .labels import find_label, read_classes
from .libsvm import SparseTable
from .numbers import MISSING
from .schema import Schema
from .table import MAX_COLUMNS, Table, folded, listed

MAX_CATEGORIES = 100  # unless the user says that the column is categorical
_ROWS_FOR_MEDIAN = 20_000
_FEW_ROWS = 10  # up to here, all values may differ by chance
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|idx|index|row|row[ _.]?(no|num|number|names?)|nr\.?|no\.|#|"
    r"unnamed: 0|)|.*[a-z]I[dD]"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d\d?(st|nd|rd|th)?"
# As categories they would match no later data, nor the same day in another spelling.
_DATE = re.compile(
    rf"([a-z]+,? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}"
    rf"|({_DAY}\W+{_MONTH}|{_MONTH}\W+{_DAY})\W+(\d\d){{1,2}})(,?[ t]\d\d?:\d\d.*)?"
)


class Training(NamedTuple):
    """`points` has shape (n, schema.n_features), and `labels` (n,) are places in `classes`."""

    schema: Schema
    points: Any
    classes: list[str]
    labels: Indices


def prepare(
    table: Table | SparseTable,
    label: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    most_classes: int | None = None,
) -> Training:
    """The table as training data. Columns are given by name, or by number from 1.

    Each column that is left out unasked, or is taken as categories, gets a warning.
    """
    if isinstance(table, SparseTable):
        if label is not None or ignore or categorical:
            options = "--label, --ignore and --categorical"
            raise ValueError(f"{table.source} is a LIBSVM file, to which {options} do not apply")
        schema = _sparse_schema(table)
        return Training(schema, schema.points(table), *read_classes(table.labels, 0, most_classes))

    if len(table.columns) < 2:
        fault = "has only one column, but needs a label and a feature. See --separator"
        raise ValueError(f"{table.source} {fault}")
    target = find_label(table, label)
    classes, labels = read_classes(table, target, most_classes)
    left_out, forced = ({table.choose(name) for name in names} for names in (ignore, categorical))
    if target in left_out:
        raise ValueError(f"{table.source}: column {table.title(target)} is the label. See --label")
    numbers: dict[int, Floats] = {}
    categories: dict[int, list[str]] = {}
    candidates = sorted(set(range(len(table.columns))) - left_out - {target})
    parsed = table.numbers([column for column in candidates if column not in forced])
    for column in candidates:
        if (values := parsed.get(column)) is not None:
            if _is_feature(table, column, values):
                numbers[column] = values
        elif found := _categories(table, column, is_forced=column in forced):
            categories[column] = found
    if not (used := sorted([*numbers, *categories])):
        raise ValueError(f"{table.source}: no column is left to serve as a feature")
    if table.names:
        for column in (*used, target):
            table.find(table.names[column])  # refuses a name that two columns have
    if unasked := [table.title(column) for column in categories if column not in forced]:
        _warn(table, f"text is taken as categories in the columns {listed(unasked)}")
    fills = np.array([_median(numbers[column]) if column in numbers else 0.0 for column in used])
    schema = Schema(len(table.columns), np.array(used), fills, table.names, target, categories)
    return Training(schema, schema.points(table, numbers), classes, labels)


def _sparse_schema(table: SparseTable) -> Schema:
    indices = table.points.indices
    if not len(indices):
        raise ValueError(f"{table.source}: no line has an index:value")
    first = min(int(indices.min()), 1)
    width = table.points.shape[1] - first
    # Hashed indices are mostly unused, and would only swell the model.
    used = np.arange(width) if width <= MAX_COLUMNS else np.unique(indices).astype(int) - first
    return Schema(width, used, np.zeros(len(used)), first_index=first)


def _is_feature(table: Table, column: int, values: Floats) -> bool:
    """False for an id, which in a file sorted by class would pass for the best feature of all."""
    if np.isnan(values).all():
        _warn(table, f"column {table.title(column)} is ignored, since it has no values")
        return False
    has_id_name = table.names is not None and _ID_NAME.fullmatch(table.names[column]) is not None
    if has_id_name and (values == values.round()).all():
        if len(np.unique(values)) > 0.9 * len(values):
            _warn(table, f"column {table.title(column)} is ignored, since it is an id")
            return False
    elif len(values) <= _FEW_ROWS or values[1] - values[0] != 1 or (np.diff(values) != 1).any():
        return True
    _warn(table, f"column {table.title(column)} looks like an id, but is used. See --ignore")
    return True


def _categories(table: Table, column: int, is_forced: bool) -> list[str]:
    """The values of a text column. None at all for dates, or if it names the rows."""
    values = sorted({folded(text) for text in table.texts(column)[0]})
    if is_forced:
        return values
    advice = "Give --ignore or --categorical with this column"
    share = table.share_of_numbers(column)
    if share >= 0.5:
        raise table.not_a_number(column, f", as others are. {advice}, or correct the cell")
    if all(_DATE.fullmatch(value) for value in values if value not in MISSING):
        _warn(table, f"column {table.title(column)} is ignored, since it holds dates")
        return []
    if len(values) == len(table) > _FEW_ROWS:
        _warn(table, f"column {table.title(column)} is ignored, since no two rows share its text")
        return []
    if len(values) > min(MAX_CATEGORIES, max(len(table) / 2, _FEW_ROWS)):
        fault = f"has {len(values)} different texts in {len(table)} rows, too many for categories"
        raise ValueError(f"{table.source}: column {table.title(column)} {fault}. {advice}")
    return values


def _median(values: Floats) -> float:
    """A middle value that occurs, so that a column of 0 and 1 stays one."""
    present = values if (is_finite := np.isfinite(values)).all() else values[is_finite]
    spaced = np.sort(present[:: 1 + len(present) // _ROWS_FOR_MEDIAN])
    return float(spaced[(len(spaced) - 1) // 2]) if len(spaced) else 0.0


def _warn(table: Table, message: str) -> None:
    warnings.warn(f"{table.source}: {message}", stacklevel=3)
