import highspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import all_patterns, best_of, covering, whole_lp
from scipy import optimize, sparse

import mgen
from mgen.lp import highs

SEEDS = st.integers(0, 10**6)


def random_lp(seed):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers(1, 7), random.integers(1, 25)
    matrix = random.integers(-2, 5, (n_rows, n_columns)) * (
        random.random((n_rows, n_columns)) < 0.7
    )
    lower = random.integers(-3, 8, n_rows).astype(float)
    upper = lower + random.choice([0, 3, np.inf], n_rows)
    lower[(random.random(n_rows) < 0.3) & np.isfinite(upper)] = -np.inf
    return random.integers(-2, 9, n_columns).astype(float), matrix.astype(float), lower, upper


@settings(max_examples=300)
@given(SEEDS, st.booleans(), *[st.sampled_from([1, 1, 1e-9, 1e9])] * 3)
def test_agrees_with_the_whole_lp_at_any_scale(seed, maximize, cost_unit, row_unit, side_unit):
    costs, matrix, lower, upper = random_lp(seed)
    status, optimum = whole_lp(costs, matrix, lower, upper, maximize)
    master = mgen.LinearMaster(lower * side_unit, upper * side_unit, maximize=maximize)
    result = mgen.solve(master, best_of(costs * cost_unit, matrix * row_unit))
    assert result.status == status
    if status == "optimal":
        unit = cost_unit * side_unit / row_unit
        assert result.objective / unit == pytest.approx(optimum, abs=1e-7)
        assert result.bound / unit == pytest.approx(optimum, abs=1e-7)


@given(SEEDS, st.booleans(), st.sampled_from(["auto", mgen.Proximal()]))
def test_blocks_and_variables_agree_with_the_whole_lp(seed, maximize, stabilization):
    random = np.random.default_rng(seed)
    blocks = [mgen.Block(), mgen.Block(3), mgen.Block(2, minimum=0)]
    matrices, costs = random.normal(size=(3, 4, 15)), random.normal(size=(3, 15))
    lower, extra = 2 * random.normal(size=4), random.normal(size=4)
    upper = lower + np.array([0, 1, np.inf, 2])
    whole = np.block(
        [
            [np.hstack(matrices), extra[:, None]],
            [np.kron(np.eye(3), np.ones(15)), np.zeros((3, 1))],
            [np.zeros(45), 1],
        ]
    )
    sides = np.r_[lower, 1, 3, 0, 1], np.r_[upper, 1, 3, 2, 2]
    status, optimum = whole_lp(np.r_[costs.ravel(), 0.5], whole, *sides, maximize)

    variables = [mgen.Variable(0.5, extra, lower=1, upper=2)]
    master = mgen.LinearMaster(
        lower, upper, maximize=maximize, blocks=blocks, variables=variables, offset=10
    )
    oracles = [best_of(*block) for block in zip(costs, matrices, strict=True)]
    result = mgen.solve(master, oracles, stabilization=stabilization)
    assert result.status == status
    if status == "optimal":
        assert result.objective == pytest.approx(optimum + 10, rel=2e-6)
        assert 1 - 1e-9 <= result.variables[0] <= 2 + 1e-9
        sign = -1 if maximize else 1
        bounds = [record.bound for record in result.history if record.bound is not None]
        assert max(sign * np.array(bounds)) <= sign * (optimum + 10) + 1e-7


@pytest.mark.parametrize(
    ("lower", "upper", "maximize", "cost", "objective", "dual"),
    [
        (2, None, False, 3, 6, 3),
        (None, 2, False, -3, -6, -3),
        (None, 2, True, 3, 6, -3),
        (2, None, True, -3, -6, 3),
        (2, 2, False, 3, 6, 3),
        (2, 2, True, 3, 6, -3),
        (1, 2, False, 3, 3, 3),
        (1, 2, True, 3, 6, -3),
    ],
)
def test_one_sign_convention(lower, upper, maximize, cost, objective, dual):
    master = mgen.LinearMaster(lower, upper, maximize=maximize)
    result = mgen.solve(master, best_of(np.array([cost]), np.ones((1, 1))))
    assert (result.objective, result.duals.rows[0]) == (objective, dual)
    assert result.duals.cost_weight == (-1 if maximize else 1)
    assert result.duals.reduced_cost(cost, [1]) == 0


@pytest.mark.parametrize("cost", [1e-9, 1, 1e9])
@pytest.mark.parametrize("holds_back", [False, True])
def test_an_oracle_that_ignores_cost_weight_starts_an_empty_master(cost, holds_back):
    patterns, demand = all_patterns([45, 36, 31, 14], 100), np.array([97.0, 610, 395, 211])
    costs = cost * np.where(patterns.any(axis=0), 1.0, 0.0)

    def careless(duals):
        best = np.argmin(costs - duals.rows @ patterns)
        if holds_back and costs[best] >= duals.rows @ patterns[:, best]:
            return mgen.Priced([], exact=True)
        return mgen.Priced([mgen.Column(costs[best], patterns[:, best])], exact=True)

    result = mgen.solve(mgen.LinearMaster(demand), careless)
    assert (result.status, result.objective / cost) == ("optimal", pytest.approx(452.25))


def test_big_m_starting_columns_do_not_hide_small_costs():
    costs, matrix, demand, optimum = covering()
    columns = [mgen.Column(1e9, row) for row in np.eye(len(demand))]
    result = mgen.solve(mgen.LinearMaster(demand, columns=columns), best_of(1e-3 * costs, matrix))
    assert (result.status, result.objective) == ("optimal", pytest.approx(1e-3 * optimum))


def test_the_duals_prove_an_early_bound():
    costs, matrix, demand, _ = covering()
    master = mgen.LinearMaster(demand, min_column_cost=1)
    result = mgen.solve(master, best_of(costs, matrix), max_iterations=8)
    assert (costs - result.duals.rows @ matrix).min() >= -1e-12
    assert result.duals.rows @ demand == pytest.approx(result.bound)


def test_no_early_bound_without_a_promise():
    costs, matrix, demand, _ = covering()
    result = mgen.solve(mgen.LinearMaster(demand), best_of(costs, matrix), max_iterations=8)
    assert result.bound is None


def test_sparse_columns():
    costs, matrix, demand, optimum = covering()

    def sparse_oracle(duals):
        (column,) = best_of(costs, matrix)(duals).columns
        entries = dict(zip(*column.entries(), strict=True))
        return mgen.Priced([mgen.Column(column.cost, entries)], exact=True)

    assert mgen.solve(mgen.LinearMaster(demand), sparse_oracle).bound == pytest.approx(optimum)


@pytest.mark.parametrize("failures", [1, 2, 3, 5, 6, 1000])
def test_a_failed_warm_start_gets_two_cold_retries(monkeypatch, failures):
    costs, matrix, demand, optimum = covering()
    master = mgen.LinearMaster(demand)
    mgen.solve(master, best_of(costs, matrix), max_iterations=6)
    statuses, real = [highspy.HighsModelStatus.kSolveError] * failures, highspy.Highs.getModelStatus
    monkeypatch.setattr(
        highspy.Highs, "getModelStatus", lambda model: statuses.pop() if statuses else real(model)
    )
    if failures < 1000:  # phase one gets its own three tries, and then refinement
        assert mgen.solve(master, best_of(costs, matrix)).objective == pytest.approx(optimum)
    else:
        with pytest.raises(mgen.MasterError, match="cold"):
            mgen.solve(master, best_of(costs, matrix))


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({}, "needs row_lower"),
        ({"row_lower": [1, 2], "row_upper": [3]}, "one length"),
        ({"row_lower": [1, 5], "row_upper": [3, 4]}, "row 1"),
        ({"row_lower": [np.nan]}, "row 0"),
        ({"row_lower": [1], "columns": [mgen.Column(1, [1, 2])]}, "starting column 0"),
        ({"row_lower": [1], "min_column_cost": 1, "maximize": True}, "only when"),
        ({"row_lower": [1], "min_column_cost": 2, "columns": [mgen.Column(1, [1])]}, "below"),
    ],
)
def test_bad_input_is_named(arguments, fault):
    with pytest.raises(ValueError, match=fault):
        mgen.LinearMaster(**arguments)


@settings(max_examples=150)
@given(SEEDS, st.sampled_from([1e6, 1e9]), st.integers(0, 1))
def test_big_m_candidates_do_not_loosen_the_proof(seed, big, n_blocks):
    random = np.random.default_rng(seed)
    matrix, demand = random.integers(0, 6, (2, 8)).astype(float), random.integers(1, 3, 2)
    matrix[:, :2], costs = [[6, 3], [6, 3]], np.r_[big, random.integers(1, 9, 7) / 2]
    whole = np.vstack([matrix, np.ones((n_blocks, 8))])
    sides = np.r_[demand, [1] * n_blocks], np.r_[np.inf, np.inf, [1] * n_blocks]
    result = mgen.solve(mgen.LinearMaster(demand, blocks=n_blocks), best_of(costs, matrix))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(whole_lp(costs[1:], whole[:, 1:], *sides)[1])


def test_a_tiny_row_is_not_infeasible():
    result = mgen.solve(mgen.LinearMaster([1e-14]), mgen.CandidateOracle([1], [[1e-14]]))
    assert (result.status, result.objective) == ("optimal", pytest.approx(1))


def test_a_large_master_that_changes_much_takes_interior_points(monkeypatch):
    solvers, run = set(), highs.run

    def noted(model, deadline):
        solvers.add(model.getOptionValue("solver")[1])
        return run(model, deadline)

    monkeypatch.setattr(highs, "run", noted)
    random = np.random.default_rng(0)
    matrix = sparse.random_array((400, 4000), density=0.02, rng=random)
    costs, demand = 1 + matrix.sum(axis=0) * random.uniform(0.5, 1.5, 4000), np.ones(400)
    result = mgen.solve(mgen.LinearMaster(demand), mgen.CandidateOracle(costs, matrix))
    whole = optimize.linprog(costs, -matrix, -demand, method="highs-ipm")
    assert (result.status, solvers) == ("optimal", {"choose", "ipm"})
    assert result.objective == pytest.approx(whole.fun)
