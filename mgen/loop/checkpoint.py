"""Checkpoints: a run's columns and history in one compressed JSON file.

Reading one runs no code. Bounds are not trusted across runs: a resumed run proves its own.
"""

import gzip
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mgen.contracts.column import Aggregate, Column
from mgen.contracts.points import Point, Ray
from mgen.files import atomic_write
from mgen.reports.history import History, Iteration

FORMAT, VERSION = "mgen checkpoint", 2  # version 1 lacks the keys "variables" and "is_ray"
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


class Checkpoint(NamedTuple):
    """What a checkpoint holds. `problem` describes the master that wrote it."""

    problem: dict[str, Any]
    columns: Sequence[Column]
    history: History


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write the file. A kill leaves the old one whole."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "problem": checkpoint.problem,
        "columns": [_encode_column(column) for column in checkpoint.columns],
        "history": [record._asdict() for record in checkpoint.history],
    }
    content = gzip.compress(json.dumps(document).encode(), compresslevel=1)
    with atomic_write(path) as file:
        file.write(content)


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Read a checkpoint. Raises ValueError for any other file, and for a damaged one."""
    try:
        document = json.loads(gzip.decompress(Path(path).read_bytes()))
        if document["format"] == FORMAT and document["version"] in range(1, VERSION + 1):
            return Checkpoint(
                document["problem"],
                [_decode_column(entry) for entry in document["columns"]],
                History(Iteration(**record) for record in document["history"]),
            )
        fault = f"it has version {document['version']}, and this mgen reads up to {VERSION}"
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
        fault = f"it is damaged, or another kind of file ({error})"
    raise ValueError(f"{path} cannot be read as a checkpoint: {fault}")


def _encode_column(column: Column) -> dict[str, Any]:
    if isinstance(column, Aggregate):
        parts = [_encode_column(part) for part in column.parts]
        return {"parts": parts, "shares": column.shares.tolist(), "rows": len(column.coefficients)}
    plain = column if type(column) in (Point, Ray) else column.plain()
    rows, values = plain.entries()
    coefficients = plain.coefficients
    return {
        "cost": plain.cost,
        "block": plain.block,
        "rows": rows.tolist(),
        "values": values.tolist(),
        "length": len(coefficients) if isinstance(coefficients, np.ndarray) else None,
        "payload": _encode(plain.payload),
        "variables": _encode(plain.variables) if isinstance(plain, Point) else None,
        "is_ray": plain.is_ray,
    }


def _decode_column(entry: dict[str, Any]) -> Column:
    if "parts" in entry:
        parts = [_decode_column(part) for part in entry["parts"]]
        return Aggregate(parts, np.array(entry["shares"]), entry["rows"])
    coefficients: Any = dict(zip(entry["rows"], entry["values"], strict=True))
    if entry["length"] is not None:
        coefficients = np.zeros(entry["length"])
        coefficients[entry["rows"]] = entry["values"]
    cost, payload = entry["cost"], _decode(entry["payload"])
    column = (Ray if entry.get("is_ray") else Column)(cost, coefficients, payload=payload)
    if entry.get("variables") is not None:
        column = Point(cost, coefficients, _decode(entry["variables"]), payload=payload)
    return column.replace(block=entry["block"])


def _encode(value: Any) -> Any:
    """A payload as JSON. Whatever JSON lacks becomes a list that starts with the type's name."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return ["numpy", value.dtype.str, value.shape, value.ravel().tolist()]
    if kind is dict:
        return ["dict", *([_encode(key), _encode(item)] for key, item in value.items())]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, *map(_encode, value)]
    raise TypeError(
        f"a checkpoint cannot hold a payload of type {kind.__name__}: use numbers, strings, NumPy "
        "arrays, and lists, tuples, sets or dicts of them"
    )


def _decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, *items = value
    if kind == "numpy":
        dtype, shape, entries = items
        return np.array(entries, dtype=dtype).reshape(shape)[()]
    if kind == "dict":
        return {_decode(key): _decode(item) for key, item in items}
    return _COLLECTIONS[kind](map(_decode, items))
