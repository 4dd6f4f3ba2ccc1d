"""Instance files: BPPLIB, OR-Library assignment and DIMACS graphs."""

import os

import numpy as np

import mgen

from ..instance_file import InstanceFile
from .coloring import MAX_VERTICES

_MAX_ITEMS = 10_000_000
_MAX_DEMAND = 10**12
_MAX_PAIRS = 10_000_000  # of an agent and a job


def read_bpplib(path: str | os.PathLike[str]) -> tuple[mgen.Floats, float, mgen.Floats]:
    """The widths, the roll and the demand, from either of BPPLIB's formats.

    Both start with a count and the capacity. Then each line holds a weight, or a weight and its
    demand.
    """
    file = InstanceFile(path)
    file.skip_title()
    announced, capacity = file.header(2, "the count and the capacity")
    count = file.integer(announced, "the count", 1, _MAX_ITEMS)
    roll = file.real(capacity, "the capacity")
    widths: list[float] = []
    demand, n_words = [], 0
    while len(widths) < count:
        words = file.next(f"item {len(widths) + 1} of {count}")
        n_words = n_words or len(words)
        if n_words <= 2 and len(words) != n_words:
            what = "one weight" if n_words == 1 else "a weight and a demand"
            raise file.error(f"expected {what}, as on the first item's line")
        has_demand = n_words == 2
        for word in words[:1] if has_demand else words:
            widths.append(file.real(word, "a weight"))
            demand.append(file.integer(words[1], "a demand", 0, _MAX_DEMAND) if has_demand else 1)
            if not 0 < widths[-1] <= roll:
                raise file.error(f"the weight {word} is not between 0 and the capacity {capacity}")
    too_many = f"the header announces only {count} items"
    if len(widths) > count:
        raise file.error(too_many)
    file.end(too_many)
    return np.array(widths), roll, np.array(demand, dtype=float)


def read_assignment(path: str | os.PathLike[str]) -> tuple[mgen.Floats, mgen.Floats, mgen.Floats]:
    """The costs, the consumption and the capacities of one problem in OR-Library's format."""
    file = InstanceFile(path)
    file.skip_title()
    agents, jobs = file.words(2, "size")
    n_agents = file.integer(agents, "the number of agents", 1, _MAX_PAIRS)
    n_jobs = file.integer(jobs, "the number of jobs", 1, _MAX_PAIRS // n_agents)

    def numbers(count: int, what: str) -> mgen.Floats:
        return np.array([file.real(word, f"a {what}") for word in file.words(count, what)])

    costs = numbers(n_agents * n_jobs, "cost").reshape(n_agents, n_jobs)
    consumption = numbers(n_agents * n_jobs, "consumption").reshape(n_agents, n_jobs)
    capacities = numbers(n_agents, "capacity")
    file.end(
        f"more numbers than {n_agents} agents and {n_jobs} jobs take. If the file holds several "
        "problems, save each on its own, without the count in front"
    )
    return costs, consumption, capacities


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
