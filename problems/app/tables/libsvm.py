"""LIBSVM files: `label index:value ...` on each line. Labels stay as they were written."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from . import numbers
from .table import Table, quoted

MAX_INDEX = 10_000_000
_LINE_END = re.compile("[\r\n]")
_ENTRY = r"[0-9]+:[-+]?[.,]?[0-9][-+.,0-9eE]*"
_TYPICAL_LINE = re.compile(
    rf"^[ \t]*(?:[^\s,;#\"]+[ \t]+)?(?:qid:\d+[ \t]+)?(?:{_ENTRY}(?:[ \t]+|$))+(?:#.*)?$", re.M
)


@dataclass
class SparseTable:
    """`points` has a column for each index from 0. `labels` has one column, empty where none is."""

    points: Any
    labels: Table

    @property
    def source(self) -> str:
        return self.labels.source

    def __len__(self) -> int:
        return len(self.labels)


def is_libsvm(text: str) -> bool:
    """Whether one of the first lines is that of a LIBSVM file."""
    end = _LINE_END.search(text, 20_000)
    head = _with_line_feeds(text[: end.start()] if end else text)
    return ":" in head and _TYPICAL_LINE.search(head) is not None


def read_libsvm(source: str, text: str) -> SparseTable:
    """The points in a text. Indices may come in any order."""
    lines = pc.split_pattern(pa.array([_with_line_feeds(text)]), "\n").flatten()
    if "#" in text:
        lines = pc.replace_substring_regex(lines, r"(^|\s)#.*", "")
    lines = pc.utf8_trim_whitespace(lines)
    line_numbers = np.flatnonzero(pc.binary_length(lines)) + 1
    if not len(line_numbers):
        raise ValueError(f"{source} is empty")
    split = pc.ascii_split_whitespace(lines.take(line_numbers - 1))
    words, starts = split.flatten(), np.asarray(split.offsets)[:-1]
    first = words.take(starts)
    has_label = pc.invert(pc.match_substring_regex(first, "^[0-9]+:"))
    is_entry = np.ones(len(words), dtype=bool)
    is_entry[starts] = ~np.asarray(has_label)
    if "qid:" in text:  # it groups rows for ranking, and is no feature
        is_entry &= ~np.asarray(pc.starts_with(words, "qid:"))
    entries = words.filter(is_entry)
    rows = np.asarray(pc.list_parent_indices(split))[is_entry]

    def require(is_right: Any, fault: str) -> None:
        if not np.all(is_right):
            entry = int(np.argmin(is_right))
            word = quoted(entries[entry].as_py())
            raise ValueError(f"{source}, line {line_numbers[rows[entry]]}: {word} {fault}")

    indices, values = _split_entries(entries, require)
    shape = len(starts), int(indices.max(initial=0)) + 1
    if not ((np.diff(indices) > 0) | (np.diff(rows) > 0)).all():
        is_first = np.zeros(len(indices), dtype=bool)
        is_first[np.unique(rows * shape[1] + indices, return_index=True)[1]] = True
        require(is_first, "repeats an index")
    points = sparse.csr_array((values, (rows.astype(np.int32), indices.astype(np.int32))), shape)
    labels = pa.chunked_array([pc.if_else(has_label, first, "")])
    return SparseTable(
        points, Table(source, None, [labels], lambda row: f"line {line_numbers[row]}")
    )


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _split_entries(entries: Any, require: Callable[[Any, str], None]) -> tuple[Any, Any]:
    halves = pc.split_pattern(entries, ":")
    require(np.asarray(pc.list_value_length(halves)) == 2, "is not index:value")
    left, right = pc.list_element(halves, 0), pc.list_element(halves, 1)
    require(np.asarray(pc.ascii_is_decimal(left)), "is not index:value")
    indices = np.asarray(pc.cast(left, pa.float64()))
    require(indices <= MAX_INDEX, f"has an index over {MAX_INDEX:,}")
    if numbers.contains(right, ","):  # the format groups no thousands
        right = pc.replace_substring(right, ",", ".")
    values = numbers.parse(right, ".")
    is_finite = numbers.fits(right, ".") if values is None else np.isfinite(values)
    require(is_finite & (values is not None or not is_finite.all()), "has no finite value")
    return indices.astype(np.int64), values
