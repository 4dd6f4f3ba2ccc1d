"""Tables whose columns have types: Parquet files and data frames."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from .numbers import Cells
from .table import MAX_COLUMNS, Table, as_text, quoted

MAX_CELLS = 500_000_000
_INDEX = re.compile(r"__index_level_\d+__")  # pandas' unnamed index


def read_parquet(source: str, content: bytes, decimal: str | None) -> Table:
    """The table in a Parquet file."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        n_rows, width = file.metadata.num_rows, file.metadata.num_columns
        if width > MAX_COLUMNS or n_rows * width > MAX_CELLS:
            raise ValueError(f"{source} has over {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
        stored = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source} cannot be read as a Parquet file: {error}") from None
    named = zip(stored.column_names, stored.columns, strict=True)
    kept = [(name.strip(), cells) for name, cells in named if not _INDEX.fullmatch(name)]
    if not kept:
        raise ValueError(f"{source} is empty")
    columns = [_simple(source, name, cells) for name, cells in kept]
    rows = np.flatnonzero(np.logical_or.reduce([np.asarray(c.is_valid()) for c in columns]))
    if len(rows) < n_rows:
        columns = [cells.take(rows) for cells in columns]
    return Table(
        source, [name for name, _ in kept], columns, lambda row: f"row {rows[row] + 1}", decimal
    )


def from_frame(data: Any) -> Table:
    """The table of a data frame, or of rows without names."""
    frame = pd.DataFrame(data)
    has_names = not isinstance(frame.columns, pd.RangeIndex)
    names = [str(name).strip() for name in frame.columns]
    columns = []
    for name, (_, values) in zip(names, frame.items(), strict=True):
        if values.dtype == object:
            values = values.astype("string")
        columns.append(_simple("X", name, pa.chunked_array([pa.array(values)])))
    return Table("X", names if has_names else None, columns, lambda row: f"row {row + 1}")


def _simple(source: str, name: str, cells: Cells) -> Cells:
    """The cells as numbers or as text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_nested(cells.type):
        raise ValueError(f"{source}: column {quoted(name)} holds {cells.type}, not single values")
    if cells.type in (pa.string(), pa.large_string(), pa.binary()):
        return cells.cast(pa.string())
    texts = [None if value is None else as_text(value) for value in cells.to_pylist()]
    return pa.chunked_array([texts], pa.string())
