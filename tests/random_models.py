"""Seeded random block models, and HiGHS's answer to each as one compact model."""

import numpy as np
from scipy import linalg, optimize

import mgen


def random_model(seed):
    """Knapsack, mixed and unbounded blocks, some identical, with master and linking variables."""
    rng = np.random.default_rng(seed)
    n_linking_rows = rng.integers(1, 5)
    blocks = []
    for _ in range(rng.integers(1, 4)):
        blocks += [_random_block(rng, n_linking_rows)] * rng.choice([1, 1, 2, 3])
    n_own = rng.choice([0, 0, 1, 2])
    own = _random_variables(rng, n_own, n_linking_rows, rng.choice(["integer", "mixed"]))
    parts = [block[0] for block in blocks] + [own]
    costs, lower, upper, integer, point, linking = (
        np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
    )
    inner = linalg.block_diag(*(block[1] for block in blocks), np.zeros((0, n_own)))
    sides = np.hstack([*(block[2] for block in blocks), _sides(rng, linking @ point, 0.15)])
    if n_own and rng.random() < 0.5:
        inner[:, -1] = rng.integers(-2, 3, len(inner)) * (rng.random(len(inner)) < 0.5)
    labels = [number for number, block in enumerate(blocks) for _ in block[1]]
    order = rng.permutation(len(costs))
    return mgen.BlockModel(
        costs[order],
        np.vstack([inner, linking])[:, order],
        *sides,
        labels + [-1] * n_linking_rows,
        lower=lower[order],
        upper=upper[order],
        integer=integer[order],
        maximize=rng.random() < 0.5,
        offset=rng.choice([0, 0, 2.5]),
    )


def _random_block(rng, n_linking_rows):
    kind = rng.choice(["knapsack", "knapsack", "integer", "mixed", "continuous"])
    variables = _random_variables(rng, rng.integers(2, 6), n_linking_rows, kind)
    point = variables[4]
    if kind == "knapsack":
        matrix = rng.integers(1, 9, (1, len(point))) * rng.choice([1, 1, 1, -1], len(point))
        return variables, matrix, np.array([[-np.inf], matrix @ point + rng.integers(0, 9)])
    matrix = rng.integers(-4, 7, (rng.integers(1, 4), len(point)))
    return variables, matrix, _sides(rng, matrix @ point, 0.03)


def _random_variables(rng, size, n_linking_rows, kind):
    integer = rng.random(size) < {"mixed": 0.5, "continuous": 0}.get(kind, 1)
    lower = rng.choice([0.0, 0.0, 0.0, -2.0], size)
    upper = lower + rng.choice([1, 1, 2, 5], size)
    point = rng.integers(lower, upper + 1).astype(float)
    if rng.random() < 0.35:
        upper[rng.random(size) < 0.4] = np.inf
        lower[rng.random(size) < 0.1] = -np.inf
    costs = rng.integers(-9, 10, size) + (rng.random(size).round(2) if rng.random() < 0.3 else 0.0)
    linking = rng.integers(-2, 6, (n_linking_rows, size)) * (
        rng.random((n_linking_rows, size)) < 0.7
    )
    return costs, lower, upper, integer, point, linking


def _sides(rng, activity, chance_of_missing):
    """Bounds around a point's activity, which now and then miss it."""
    center = activity + (rng.random(len(activity)) < chance_of_missing) * rng.integers(-30, 30)
    kind = rng.integers(0, 4, len(activity))
    slack = rng.integers(0, 4, (2, len(activity))) * (kind != 0)
    return np.array(
        [
            np.where(kind == 1, -np.inf, center - slack[0]),
            np.where(kind == 2, np.inf, center + slack[1]),
        ]
    )


def compact_optimum(model, relax=False):
    """The status and the objective. The status is None where HiGHS cannot decide."""
    region, sign = model.region, -1 if model.maximize else 1

    def run(costs, integer):
        return optimize.milp(
            costs,
            constraints=optimize.LinearConstraint(
                region.matrix, region.row_lower, region.row_upper
            ),
            integrality=region.is_integer & integer,
            bounds=optimize.Bounds(region.lower, region.upper),
            options={"mip_rel_gap": 0, "time_limit": 2, "presolve": False},
        )

    feasible = run(0 * model.costs, not relax).status
    if feasible != 0:
        return "infeasible" if feasible == 2 else None, None
    if run(sign * model.costs, False).status == 3:
        return "unbounded", -sign * np.inf
    found = run(sign * model.costs, not relax)
    return ("optimal", sign * found.fun + model.offset) if found.status == 0 else (None, None)


def violation(region, values):
    """The largest violation of a row, relative to its terms where they exceed one."""
    activity = region.matrix @ values
    excess = np.maximum(region.row_lower - activity, activity - region.row_upper)
    return (excess / np.maximum(abs(region.matrix) @ np.abs(values), 1.0)).max(initial=0.0)
