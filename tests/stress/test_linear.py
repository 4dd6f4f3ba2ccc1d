"""Random masters and oracles against the whole problem, solved by SciPy or CVXPY."""

import time
import tracemalloc
import warnings
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from reference import whole_lp
from stress_seeds import seeds

import mgen
from mgen.loop import bundle
from mgen.lp import method

KINDS = ("covering", "sparse", "mixed", "degenerate", "dependent", "wild")
STABILISERS = ("auto", "auto", None, mgen.Smoothing(), mgen.Smoothing(0.8), mgen.Proximal())


def random_lp(random, kind):
    """An LP of moderate numbers, in blocks. Only a "wild" one is likely to have no optimum."""
    n_rows, n_columns = random.integers(1, 25 if kind == "sparse" else 10), random.integers(2, 80)
    shape = n_rows, n_columns
    if kind in ("covering", "sparse", "degenerate"):
        matrix = random.integers(1, 3, shape) * (
            random.random(shape) < 0.5 - 0.4 * (kind == "sparse")
        )
        costs = np.ones(n_columns) if kind == "degenerate" else random.uniform(1, 2, n_columns)
    else:
        matrix = random.integers(-3, 4, shape) * (random.random(shape) < 0.7)
        costs = random.integers(-2 if kind == "wild" else 0, 6, n_columns) * 1.0
    matrix = matrix * 1.0
    if kind == "dependent":
        matrix[n_rows // 2 :] = random.integers(-1, 2, (n_rows - n_rows // 2, 1)) * matrix[0]
        matrix[:, n_columns // 2] = matrix[:, 0]
    n_blocks = min(random.choice([0, 0, 1, 4]), n_columns)
    owners = np.arange(n_columns) % max(n_blocks, 1)
    is_ray = (random.random(n_columns) < random.choice([0, 0.1])) & (n_blocks > 0)
    is_ray[:n_blocks] = False
    convexity = (owners == np.arange(n_blocks)[:, None]) & ~is_ray
    point = random.integers(0, 3, n_columns) * (random.random(n_columns) < 0.3) * 1.0
    point[:n_blocks] += 1
    most = convexity @ point
    activity = matrix @ point + (kind == "wild") * random.integers(-9, 10, n_rows)
    sense = random.integers(0, 1 if kind in ("covering", "sparse") else 4, n_rows)
    lower = np.where(sense == 1, -np.inf, activity - (sense == 3))
    upper = np.where(sense == 0, np.inf, activity)
    sign = random.choice([1, -1])
    return SimpleNamespace(
        costs=sign * costs, matrix=matrix, lower=lower, upper=upper, sign=sign, owners=owners,
        is_ray=is_ray, convexity=convexity, most=most, least=most * random.integers(0, 2, n_blocks),
    )  # fmt: skip


def solved_whole(lp):
    sides = np.r_[lp.lower, lp.least], np.r_[lp.upper, lp.most]
    return whole_lp(lp.costs, np.vstack([lp.matrix, lp.convexity]), *sides, lp.sign < 0)


def block_oracle(lp, block, costs, matrix):
    def best_columns(duals):
        reduced = duals.cost_weight * costs - duals.rows @ matrix
        columns = []
        for kind in (mgen.Column, mgen.Ray):
            own = np.flatnonzero((lp.owners == block) & (lp.is_ray == kind.is_ray))
            if len(own):
                best = own[reduced[own].argmin()]
                columns.append(kind(costs[best], matrix[:, best], payload=best))
        return mgen.Priced(columns, exact=True)

    return best_columns


def bound_from(lp, duals):
    """The Lagrangian at these row duals, in the minimising form."""
    reduced = lp.sign * lp.costs - duals @ lp.matrix
    rounding = 1e-6 * (1 + np.abs(duals).max() * 3)
    assert reduced[~lp.convexity.any(axis=0)].min(initial=0) > -rounding
    bound = duals @ np.where(duals > 0, lp.lower, np.where(duals < 0, lp.upper, 0))
    for members, least, most in zip(lp.convexity, lp.least, lp.most, strict=True):
        bound += min(least * reduced[members].min(), most * reduced[members].min())
    return bound


def check(lp, result, cost_unit=1.0, weight_unit=1.0, row_units=1.0):
    status, optimum = solved_whole(lp)
    assert result.status == status
    if status != "optimal":
        return
    unit, slack = cost_unit * weight_unit, 1e-5 * (1 + abs(optimum))
    assert result.objective / unit == pytest.approx(optimum, abs=slack)
    assert lp.sign * (result.bound / unit - optimum) <= 0.1 * slack
    proven = bound_from(lp, result.duals.rows * row_units / cost_unit)
    assert proven == pytest.approx(lp.sign * optimum, abs=slack)
    weights = np.zeros(len(lp.costs))
    for column, weight in result.expand():
        weights[column.payload] += weight / weight_unit
    activity = np.r_[lp.matrix @ weights, lp.convexity @ weights]
    assert (activity >= np.r_[lp.lower, lp.least] - 1e-5).all()
    assert (activity <= np.r_[lp.upper, lp.most] + 1e-5).all()
    assert lp.costs @ weights == pytest.approx(optimum, abs=slack)


@pytest.mark.parametrize("seed", sorted({*seeds(900), 542}))
def test_a_linear_master_matches_the_whole_lp(seed, monkeypatch, record_property):
    if seed % 7 == 0:
        monkeypatch.setattr(method, "_FEWEST_ROWS", 0)  # so that interior points take part
    random = np.random.default_rng(seed)
    lp = random_lp(random, KINDS[seed % len(KINDS)])
    cost_unit, weight_unit = 10.0 ** (random.integers(-8, 9, 2) * random.integers(0, 2, 2))
    row_units = 10.0 ** (random.integers(-8, 9, len(lp.lower)) * random.integers(0, 2))
    costs, matrix = cost_unit * lp.costs, row_units[:, None] * lp.matrix
    master = mgen.LinearMaster(
        weight_unit * row_units * lp.lower,
        weight_unit * row_units * lp.upper,
        maximize=lp.sign < 0,
        blocks=list(map(mgen.Block, weight_unit * lp.most, weight_unit * lp.least, strict=True)),
    )
    oracles = [block_oracle(lp, block, costs, matrix) for block in range(max(len(lp.most), 1))]
    n_rows = len(lp.lower) + len(lp.most)
    with warnings.catch_warnings(action="ignore", category=mgen.ColumnLimitWarning):
        result = mgen.solve(
            master,
            oracles,
            stabilization=STABILISERS[random.integers(len(STABILISERS))],
            max_columns=random.choice([None, None, n_rows + 2, n_rows // 2 + 2]),
            absolute_gap=1e-8 * cost_unit * weight_unit,
            time_limit=20,
        )
    record_property("outcome", str(result.status))
    check(lp, result, cost_unit, weight_unit, row_units)


def pyomo_master(lp, blocks):
    model = pyo.ConcreteModel()
    model.nothing = pyo.Expression(expr=0)
    model.value = pyo.Objective(expr=0, sense=pyo.minimize if lp.sign > 0 else pyo.maximize)
    model.rows = pyo.ConstraintList()
    for low, high in zip(lp.lower.tolist(), lp.upper.tolist(), strict=True):
        model.rows.add((low, model.nothing, high))
    return mgen.PyomoMaster(model, model.rows, blocks=blocks)


@pytest.mark.parametrize("seed", seeds(60))
def test_a_pyomo_master_matches_the_whole_lp(seed, record_property):
    lp = random_lp(np.random.default_rng(seed), KINDS[seed % len(KINDS)])
    oracles = [block_oracle(lp, k, lp.costs, lp.matrix) for k in range(max(len(lp.most), 1))]
    master = pyomo_master(lp, list(map(mgen.Block, lp.most, lp.least, strict=True)))
    result = mgen.solve(master, oracles, absolute_gap=1e-8, time_limit=20)
    record_property("outcome", str(result.status))
    check(lp, result)


@pytest.mark.parametrize("seed", seeds(60))
def test_cvxpy_oracles_match_the_whole_problem(seed, record_property):
    random = np.random.default_rng(seed)
    n_rows, unit = random.integers(1, 5), 10.0 ** random.integers(-8, 9)
    demand = random.uniform(0, 4, n_rows)
    oracles, costs, outputs, limits = [], [], [], []
    for _ in range(random.integers(1, 4)):
        amounts, prices = cp.Variable(3, nonneg=True), random.uniform(0.5, 2, 3)
        costs.append(prices @ (cp.square(amounts) + 1 if seed % 2 else amounts + 1))
        outputs.append(random.integers(0, 3, (n_rows, 3)) @ amounts)
        limits.append(cp.norm(amounts, 2 if seed % 4 < 2 else 1) <= 1.5)
        oracles.append(
            mgen.CvxpyOracle(limits[-1:], cost=unit * costs[-1], coefficients=outputs[-1])
        )
    result = mgen.solve(mgen.LinearMaster(demand, blocks=len(oracles)), oracles, time_limit=20)
    whole = cp.Problem(cp.Minimize(sum(costs)), [*limits, sum(outputs) >= demand])
    whole.solve(cp.CLARABEL)
    record_property("outcome", str(result.status))
    assert result.status == whole.status
    if whole.status == "optimal":
        assert result.objective / unit == pytest.approx(whole.value, rel=1e-5)
        assert result.bound / unit <= whole.value * (1 + 1e-7)


@pytest.mark.parametrize("seed", seeds(100))
def test_a_projection_on_a_hull_matches_cvxpy(seed, record_property):
    random = np.random.default_rng(seed)
    dimension, count, unit = (
        random.integers(1, 12),
        random.integers(1, 60),
        10.0 ** random.integers(-8, 9),
    )
    rank = random.integers(1, dimension + 1)
    points = random.integers(-2, 3, (dimension, rank)) @ random.integers(-2, 3, (rank, count))
    target = random.normal(size=dimension) * random.choice([0.1, 10])
    weights = cp.Variable(count, nonneg=True)
    whole = cp.Problem(
        cp.Minimize(cp.sum_squares(points @ weights - target) + 1), [sum(weights) == 1]
    )
    optimum = whole.solve(cp.CLARABEL)
    if seed % 4:
        master = mgen.ConvexHullMaster(
            lambda x: np.square(x - unit * target).sum() + unit**2,
            lambda x: 2 * (x - unit * target),
            np.zeros(dimension),
        )
    else:
        unit, x = 10.0 ** random.integers(-2, 3), cp.Variable(dimension)
        distance = cp.sum_squares(x - unit * target) + unit**2
        master = mgen.CvxpyMaster(cp.Problem(cp.Minimize(distance)), x, blocks=1)
    result = mgen.solve(master, mgen.CandidateOracle(0, unit * points, n_columns=1), time_limit=20)
    record_property("outcome", str(result.status))
    assert result.status == "optimal"
    assert result.objective / unit**2 == pytest.approx(optimum, rel=1e-5)
    assert result.bound / unit**2 <= optimum * (1 + 1e-7)


@pytest.mark.parametrize(("limit", "noise"), [(20, 0), (4, 0.02)])
def test_only_the_history_grows_under_max_columns(limit, noise, monkeypatch, record_property):
    """The oracle gives cheaper columns for ever, so old ones must be dropped, or at 4 merged."""
    monkeypatch.setattr(bundle, "_REVIEW_PERIOD", 10**9)  # which would double the limit
    calls, random = iter(range(10**9)), np.random.default_rng(0)

    def ever_cheaper(duals):
        cost, entries = 0.999 ** next(calls), 1 + noise * random.random(6)
        entries[duals.rows.argmax()] += 0.1
        return mgen.Priced([mgen.Column(cost, entries, payload=bytes(5000))])

    count, master = 10_000 if len(seeds(100)) == 100 else 600, mgen.LinearMaster(np.ones(6))
    run = mgen.iterate(master, ever_cheaper, max_columns=limit, stabilization=None)
    used, has_merged = np.zeros(count), False
    tracemalloc.start()
    try:
        for iteration in range(count):
            next(run)
            used[iteration] = tracemalloc.get_traced_memory()[0]
            has_merged |= any(isinstance(column, mgen.Aggregate) for column in master.columns)
    finally:
        tracemalloc.stop()
    assert len(master.columns) <= limit
    assert has_merged == (limit == 4)
    growth = (used[-1] - used[count // 2]) / (count / 2)
    record_property("outcome", f"{growth:.0f} bytes an iteration")
    assert growth < (450 if count == 10_000 else 1000)  # a short run also fills Python's caches


def test_no_oracle_is_asked_once_time_is_up():
    asked = []

    def slow(duals):
        asked.append(duals.block)
        time.sleep(duals.seconds_left)
        return mgen.Priced([mgen.Column(1, [1])], exact=True)

    result = mgen.solve(mgen.LinearMaster([1], blocks=5), [slow] * 5, time_limit=0.3)
    assert (result.status, result.bound, asked) == ("time_limit", None, [0])


def test_a_conic_oracle_claims_nothing_without_time():
    x = cp.Variable(3)
    oracle = mgen.CvxpyOracle([cp.norm(x) <= 1], cost=0, coefficients=x)
    answer = oracle.price(mgen.Duals(np.ones(3), seconds_left=0.0))
    assert (answer.columns, answer.exact, answer.reduced_cost_bound) == ([], False, None)
