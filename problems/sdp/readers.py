"""Readers of SDPA sparse files and Gset graphs."""

import os
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from mgen import Tolerances

from ..shared.instance_file import InstanceFile
from .program import LARGEST_DIMENSION, SDP

_MOST_ITEMS = 100_000_000
_COMMENT, _SEPARATORS = '["*#%].*', ",;(){}="
# SCIP-SDP writes its extensions as lines that other readers take for comments.
_SECTIONS = {"*INTEGER": "integer variables", "*RANK": "blocks of rank one"}


class _SdpaFile(InstanceFile):
    """The lines of an SDPA file. The heading of an extension's section is an error."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        heading = r"\*(?:INTEGER|RANK)|\*(?i:integer|rank1)\s*$"
        comment = rf"^\s*(?!{heading}){_COMMENT}|(?<=[^\s])\s*{_COMMENT}"
        super().__init__(path, comment=comment, separators=_SEPARATORS)

    def __next__(self) -> list[str]:
        words = super().__next__()
        if words[0][0] == "*":
            for heading, content in _SECTIONS.items():
                if words[0].upper().startswith(heading):
                    raise self.error(f"{words[0]} declares {content}, which mgen cannot solve for")
        return words


def read_sdpa(path: str | os.PathLike[str]) -> SDP:
    """The SDP max ⟨F_0, X⟩ s.t. ⟨F_i, X⟩ = c_i of an SDPA sparse file, as SDPLIB states it.

    The blocks lie along the diagonal of one matrix.
    """
    lines = _SdpaFile(path)
    lines.skip_title()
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
    if max(map(abs, sides)) >= Tolerances.infinite:
        raise lines.error("a right-hand side of 1e20 or more is infinite, which no equation allows")

    entries: dict[tuple[int, int], float] = {}
    for words in lines:
        if len(words) != 5:
            raise lines.error(f"expected 'matrix block row column value', not {len(words)} fields")
        if words[0][0] == "-" and lines.real(words[0], "the matrix") < 0:
            raise lines.error(
                "a negative matrix is an indicator constraint, which mgen cannot solve for"
            )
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
    lines = InstanceFile(path, comment=_COMMENT, separators=_SEPARATORS)
    lines.skip_title()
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
    lines.end(f"the header announces only {count} edges")
    places = tuple(np.array(ends, dtype=int).reshape(-1, 2).T)
    one_way = sparse.csr_array((np.array(weights), places), shape=(size, size))
    return one_way + one_way.T
