"""OR-Library's assignment files."""

import os

import numpy as np

import mgen

from ..shared.instance_file import InstanceFile

_MAX_PAIRS = 10_000_000  # of an agent and a job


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
