"""Problems that rounding decides, against exact arithmetic: other units, big Ms and near ties."""

import itertools

import numpy as np
import pytest
from rational_simplex import exact_lp
from reference import best_of
from stress_seeds import seeds

import mgen
from mgen.problems import generalized_assignment

CLAIMS = ("optimal", "infeasible", "unbounded")


@pytest.fixture
def judge(record_property, answered):
    def judged(result, status, optimum, unit=1.0, slack=0.0):
        record_property("outcome", f"{status}: {result.status}")
        if result.status in CLAIMS:
            assert result.status == status
        if status == "infeasible":
            assert result.objective is None
        if status != "optimal":
            return
        answered(result)
        if result.objective is not None:
            assert result.objective / unit >= optimum - slack
        if result.bound is not None:
            assert result.bound / unit <= optimum + slack
        if result.status == "optimal":
            assert result.objective / unit <= optimum + slack

    return judged


def small_lp(random):
    shape = random.integers(1, 6), random.integers(2, 10)
    matrix = random.integers(-3, 6, shape) * (random.random(shape) < 0.7) * 1.0
    costs = random.integers(random.choice([-3, 0, 1]), 9, shape[1]) * 1.0
    point = random.integers(0, 3, shape[1]) * (random.random(shape[1]) < 0.5)
    return costs, matrix, point


def sides_around(random, activity):
    activity = activity + (random.random() < 0.2) * random.integers(-5, 6, len(activity))
    sense = random.integers(0, 4, len(activity))
    lower = np.where(sense == 1, -np.inf, activity - 2 * (sense == 3))
    return lower, np.where(sense == 0, np.inf, activity)


def solved_lp(random, costs, matrix, lower, upper):
    """By one of the ways to pose an LP: some columns are ordinary variables, or it is a model."""
    way = random.integers(4)
    if way == 3:
        blocks = random.integers(-1, 2, len(lower))
        model = mgen.BlockModel(costs, matrix, lower, upper, blocks)
        return mgen.solve_model(model, time_limit=20)
    n_own = random.integers(len(costs)) if way == 2 else 0
    own = [mgen.Variable(costs[place], matrix[:, place]) for place in range(n_own)]
    rest = costs[n_own:], matrix[:, n_own:]
    oracle = best_of(*rest) if way else mgen.CandidateOracle(*rest, n_columns=2)
    return mgen.solve(mgen.LinearMaster(lower, upper, variables=own), oracle, time_limit=20)


@pytest.mark.parametrize("seed", seeds(2500))
def test_an_lp_has_one_answer_in_all_units(seed, judge):
    random = np.random.default_rng(seed)
    costs, matrix, point = small_lp(random)
    lower, upper = sides_around(random, matrix @ point)
    status, optimum = exact_lp(costs, matrix, lower, upper)
    rows, columns, (unit,) = (
        10.0 ** (random.integers(-8, 9, size) * (random.random() < 0.8))
        for size in (*matrix.shape, 1)
    )
    huge = random.choice([1e10, 1e15] if status == "optimal" else [np.inf]) * rows
    huge = random.choice([huge, np.full(len(rows), 1e20), np.inf + huge])
    row_order, order = map(random.permutation, matrix.shape)
    result = solved_lp(
        random,
        (unit * costs * columns)[order],
        (rows[:, None] * matrix * columns)[row_order][:, order],
        np.maximum(rows * lower, -huge)[row_order],
        np.minimum(rows * upper, huge)[row_order],
    )
    judge(result, status, optimum, unit, slack=2e-6 * (1 + abs(optimum or 0)))


@pytest.mark.parametrize("seed", sorted({*seeds(2000), 874}))
def test_an_lp_with_big_ms_matches_a_rational_simplex(seed, judge):
    random = np.random.default_rng(seed)
    costs, matrix, point = small_lp(random)
    big = 10.0 ** random.integers(4, 10)
    is_around_big = random.random() < 0.5
    lower, upper = sides_around(random, matrix @ point)
    matrix[random.random(matrix.shape) < 0.15] *= big
    costs[random.random(len(costs)) < 0.1] *= big
    if is_around_big:
        lower, upper = sides_around(random, matrix @ point)
    status, optimum = exact_lp(costs, matrix, lower, upper)
    result = solved_lp(random, costs, matrix, lower, upper)
    judge(result, status, optimum, slack=2e-6 * (1 + abs(optimum or 0)))


def near_ties(random, shape):
    """Multiples of a large number, off by a few units, of up to 2e9."""
    unit = 10 ** random.integers(5, 9)
    return random.integers(1, 20, shape) * unit + random.integers(0, 3, shape), unit


@pytest.mark.parametrize("seed", seeds(500))
def test_assignments_with_near_ties_match_brute_force(seed, judge):
    random = np.random.default_rng(seed)
    n_agents, n_jobs = random.integers(2, 4), random.integers(3, 7)
    (use, unit), costs = (
        near_ties(random, (n_agents, n_jobs)),
        random.integers(1, 30, (n_agents, n_jobs)),
    )
    plans = np.array(list(itertools.product(range(n_agents), repeat=n_jobs)))
    takes = plans[:, None, :] == np.arange(n_agents)[:, None]
    loads = (takes * use).sum(axis=2)
    capacities = loads[random.integers(len(plans))] // unit * unit + random.integers(0, 5, n_agents)
    totals = (takes * costs).sum(axis=(1, 2))[(loads <= capacities).all(axis=1)]
    result = generalized_assignment(costs, use, capacities, time_limit=20)
    judge(result, *(("optimal", totals.min()) if len(totals) else ("infeasible", None)))
    if result.solution is not None:
        assert (loads[plans.tolist().index(result.solution)] <= capacities).all()


@pytest.mark.parametrize("seed", sorted({*seeds(1000), 595}))
def test_integer_programs_with_near_ties_match_brute_force(seed, judge):
    random = np.random.default_rng(seed)
    n_rows, size = random.integers(1, 4), random.integers(3, 8)
    matrix, costs = near_ties(random, (n_rows, size))[0], random.integers(-30, 10, size)
    if seed % 5 == 0:
        costs = -near_ties(random, size)[0]
    points = np.array(list(itertools.product([0, 1], repeat=size)))
    activity = points @ matrix.T
    sides = activity[random.integers(len(points))] + random.integers(-2, 2, n_rows)
    sense = random.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    lower, upper = np.where(sense == 0, -np.inf, sides), np.where(sense == 1, np.inf, sides)
    totals = (points @ costs)[((lower <= activity) & (activity <= upper)).all(axis=1)]
    options = {"time_limit": 20, "gap": 0}
    if seed % 2:
        blocks = random.integers(-1, 1, n_rows)
        model = mgen.BlockModel(costs, matrix, lower, upper, blocks, upper=1, integer=True)
        result = mgen.solve_model(model, **options)
    else:
        master = mgen.LinearMaster(np.r_[lower, np.zeros(size)], np.r_[upper, np.ones(size)])
        oracle = mgen.CandidateOracle(costs, np.vstack([matrix, np.eye(size)]))
        result = mgen.solve_integer(master, oracle, branching=mgen.VariableBranching(), **options)
    judge(result, *(("optimal", totals.min()) if len(totals) else ("infeasible", None)))
