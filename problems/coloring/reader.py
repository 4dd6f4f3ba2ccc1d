"""DIMACS graph files."""

import os

import numpy as np

import mgen

from ..shared.instance_file import InstanceFile
from .solve import MAX_VERTICES


def read_dimacs(path: str | os.PathLike[str]) -> tuple[mgen.Indices, int]:
    """The edges, with vertices counted from 0, and the number of vertices of a DIMACS graph."""
    file = InstanceFile(path, comment=r"^\s*[cC].*|[#%].*")
    header = next((words for words in file if words[0].lower() in ("p", "e")), [""])
    if header[0].lower() != "p" or len(header) != 4:
        raise file.error("expected the line 'p edge VERTICES EDGES' before any edge")
    n_vertices = file.integer(header[2], "the number of vertices", 1, MAX_VERTICES)
    announced = file.integer(header[3], "the number of edges", 0, n_vertices**2)
    edges = []
    for kind, *ends in file:
        if kind.lower() != "e" or len(ends) != 2:
            raise file.error("expected an edge, as 'e VERTEX VERTEX'")
        first, second = (file.integer(end, "a vertex", 1, n_vertices) for end in ends)
        if first == second:
            raise file.error(f"vertex {first} is joined to itself, so it can have no colour")
        edges.append((first - 1, second - 1))
    # A file that lists each edge twice may count it once.
    n_distinct = len({(min(edge), max(edge)) for edge in edges})
    if announced not in (len(edges), n_distinct):
        raise file.error(f"the header announces {announced} edges, but there are {len(edges)}")
    return np.array(edges, dtype=int).reshape(-1, 2), n_vertices
