"""Generalised assignment. Each agent is a block, and a column is a set of jobs that it can do."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import mgen


def generalized_assignment(
    costs: ArrayLike,
    consumption: ArrayLike,
    capacities: ArrayLike,
    *,
    maximize: bool = False,
    relax: bool = False,
    **options: Any,
) -> mgen.IntegerResult:
    """Give each job to one agent, within the agents' capacities, at the least total cost.

    `costs` and `consumption` have shape (n_agents, n_jobs). The solution lists each job's agent,
    counted from 0, or with `relax` each job's shares. `options` are those of `mgen.solve_integer`.
    """
    costs, consumption = np.array(costs, dtype=float), np.array(consumption, dtype=float)
    capacities = np.array(capacities, dtype=float)
    if costs.ndim != 2 or consumption.shape != costs.shape or capacities.shape != costs.shape[:1]:
        raise ValueError(
            "costs and consumption must have shape (n_agents, n_jobs), and capacities (n_agents,)"
        )
    n_agents, n_jobs = costs.shape
    once = sparse.hstack([sparse.eye_array(n_jobs)] * n_agents)
    model = mgen.BlockModel(
        costs.ravel(),
        sparse.vstack(
            [once, sparse.block_diag([sparse.coo_array(row[None]) for row in consumption])]
        ),
        row_lower=np.r_[np.ones(n_jobs), np.full(n_agents, -np.inf)],
        row_upper=np.r_[np.ones(n_jobs), capacities],
        row_blocks=np.r_[np.full(n_jobs, -1), np.arange(n_agents)],
        upper=1,
        integer=True,
        maximize=maximize,
    )
    result = mgen.solve_model(model, relax=relax, **options)
    if result.solution is not None:
        shares = np.reshape(list(result.solution.values()), costs.shape).T
        result.solution = (shares if relax else shares.argmax(axis=1)).tolist()
    return result
