"""Readers of SDPA sparse files and Gset graphs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .program import LARGEST_DIMENSION, SDP

_MOST_ITEMS = 100_000_000
_COMMENT = re.compile(r'["*#%].*')
_PUNCTUATION = str.maketrans(",(){}=", "      ")


class _Lines:
    """A file's lines as lists of words, without comments. Errors name the current line."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.number = path, 0
        self._text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        self._lines = enumerate(self._text.split("\n"), 1)

    def __iter__(self) -> Iterator[list[str]]:
        for number, line in self._lines:
            if words := _COMMENT.sub("", line).translate(_PUNCTUATION).split():
                self.number = number
                yield words

    def error(self, fault: str) -> ValueError:
        return ValueError(f"{self.path}, line {max(self.number, 1)}: {fault}")

    def next(self, what: str) -> list[str]:
        for words in self:
            return words
        raise self.error(f"the file ends before {what}")

    def header(self, count: int, what: str) -> list[str]:
        """`count` words from one line or several. A remark may follow the last."""
        words: list[str] = []
        while len(words) < count:
            words += self.next(f"all of {what}" if words else what)
        if len(words) > count and words[count][0] in "+-.0123456789":
            raise self.error(f"too many numbers for {what}: expected {count}")
        return words[:count]

    def integer(self, word: str, what: str, least: int, most: int) -> int:
        value = self.real(word, what)
        if not (value.is_integer() and least <= value <= most):
            raise self.error(f"{what} must be an integer from {least} to {most}, not {word[:30]}")
        return int(value)

    def real(self, word: str, what: str) -> float:
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{what} must be a finite number, not {word[:30]!r}")
        return value


def read_sdpa(path: str | os.PathLike[str]) -> SDP:
    """The SDP max ⟨F_0, X⟩ s.t. ⟨F_i, X⟩ = c_i of an SDPA sparse file, as SDPLIB states it.

    The blocks lie along the diagonal of one matrix.
    """
    lines = _Lines(path)
    count, n_blocks = (
        lines.integer(lines.header(1, what)[0], what, 1, most)
        for what, most in [
            ("the number of constraints", _MOST_ITEMS),
            ("the number of blocks", LARGEST_DIMENSION),
        ]
    )
    sizes = [
        lines.integer(word, "a block size", -LARGEST_DIMENSION, LARGEST_DIMENSION)
        for word in lines.header(n_blocks, "the block sizes")
    ]
    *offsets, size = accumulate(map(abs, sizes), initial=0)
    if 0 in sizes or size > LARGEST_DIMENSION:
        raise lines.error(f"block sizes must be nonzero, and {LARGEST_DIMENSION} at most in all")
    words = lines.header(count, f"the {count} right-hand sides")
    sides = [lines.real(word, "a right-hand side") for word in words]

    entries: dict[tuple[int, int], float] = {}
    for words in lines:
        if len(words) != 5:
            raise lines.error(f"expected 'matrix block row column value', not {len(words)} fields")
        matrix = lines.integer(words[0], "the matrix", 0, count)
        block = lines.integer(words[1], "the block", 1, n_blocks) - 1
        row, column = sorted(
            offsets[block] + lines.integer(word, "an index", 1, abs(sizes[block])) - 1
            for word in words[2:4]
        )
        if sizes[block] < 0 and row != column:
            raise lines.error(f"block {block + 1} is diagonal, but this entry is not")
        if (matrix, row * size + column) in entries:
            raise lines.error("this entry, or its mirror image, was given before")
        value = lines.real(words[4], "the value")
        entries[matrix, row * size + column] = value if row == column else 2 * value
    # The format counts no entries, so a matrix without any is the only sign of a cut-off file.
    if missing := set(range(1, count + 1)) - {matrix for matrix, _ in entries}:
        raise lines.error(f"the file ends without an entry of matrix {min(missing)}")
    table = sparse.csr_array(
        (list(entries.values()), tuple(np.array(list(entries)).T)), shape=(count + 1, size**2)
    )
    end = table.indptr[1]
    cost = sparse.coo_array((table.data[:end], np.divmod(table.indices[:end], size)), (size, size))
    return SDP(cost, table[1:], sides, sides, maximize=True)


def read_gset(path: str | os.PathLike[str]) -> Any:
    """The symmetric CSR array of edge weights of a Gset file.

    The file has a line `nodes edges`, then `node node weight` for each edge, counting nodes from
    1. Parallel edges add up.
    """
    lines = _Lines(path)
    words = lines.header(2, "the header 'nodes edges'")
    size = lines.integer(words[0], "the number of nodes", 1, LARGEST_DIMENSION)
    count = lines.integer(words[1], "the number of edges", 0, _MOST_ITEMS)
    ends, weights = [], []
    for edge in range(count):
        words = lines.next(f"edge {edge + 1} of {count}")
        if len(words) != 3:
            raise lines.error(f"expected 'node node weight', not {len(words)} fields")
        ends.append([lines.integer(word, "a node", 1, size) - 1 for word in words[:2]])
        weights.append(lines.real(words[2], "the weight"))
    for _ in lines:
        raise lines.error(f"the header announces only {count} edges")
    places = tuple(np.array(ends, dtype=int).reshape(-1, 2).T)
    one_way = sparse.csr_array((np.array(weights), places), shape=(size, size))
    return one_way + one_way.T
