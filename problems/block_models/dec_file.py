"""GCG's .dec format, which names the constraints of each block."""

import os

import numpy as np

import mgen

from ..shared.instance_file import InstanceFile

_FLAGS = ("PRESOLVED", "CONSDEFAULTMASTER", "INCOMPLETE")
_BLOCK = ("BLOCK", "BLOCKCONS", "BLOCKCONSS")
_MASTER = ("MASTERCONS", "MASTERCONSS")
_VARIABLES = ("BLOCKVARS", "MASTERVAR", "MASTERVARS", "LINKINGVAR", "LINKINGVARS")


def read_row_blocks(path: str | os.PathLike[str], names: list[str]) -> mgen.Indices:
    """Each row's block. Unlisted rows are the master's, and variables follow from their rows."""
    places = {name: place for place, name in enumerate(names)}
    n_rows = len(names)
    file = InstanceFile(path, comment=r"\\.*|^\s*#.*", separators="")
    words = (word for line in file for word in line)
    listed: dict[int, int] = {}
    sections: set[int] = set()
    n_blocks, section = None, "title"
    for word in words:
        keyword = "" if word in places and section == "rows" else word.upper()
        if keyword in _FLAGS:
            file.integer(next(words, ""), keyword, 0, 1)
        elif keyword == "NBLOCKS":
            n_blocks, section = file.integer(next(words, ""), keyword, 0, 10 * n_rows + 1000), ""
        elif keyword in (*_BLOCK, *_MASTER) and n_blocks is not None:
            block = -1
            if keyword in _BLOCK:
                block = file.integer(next(words, ""), "a block's number", 0, n_blocks)
            sections.add(block)
            section = "rows"
        elif keyword in _VARIABLES:
            section = "variables"
        elif section == "rows" and word in places:
            if listed.setdefault(places[word], block) != block:
                raise file.error(f"the constraint {word} is listed in two places")
        elif section not in ("title", "variables"):
            hint = f". Its first is named {names[0]!r}" if names and not listed else ""
            raise file.error(f"the model has no constraint {word[:60]!r}{hint}")
    if n_blocks is None or (n_blocks and not sections):
        raise file.error("expected NBLOCKS, and after it the blocks")
    if -1 not in sections and len(sections) < n_blocks:
        raise file.error(f"the file ends after {len(sections)} of {n_blocks} blocks")
    return np.array([listed.get(row, -1) for row in range(n_rows)], dtype=int)
