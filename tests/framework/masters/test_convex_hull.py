import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import mgen


def log_sum_exp_problem(seed):
    random = np.random.default_rng(seed)
    points, costs = 3 * random.normal(size=(8, 60)), random.random(60)
    weights = cp.Variable(60, nonneg=True)
    objective = cp.log_sum_exp(points @ weights) + costs @ weights + 10
    optimum = cp.Problem(cp.Minimize(objective), [cp.sum(weights) == 1]).solve(cp.CLARABEL)
    return mgen.CandidateOracle(costs + 10, points, n_columns=2), optimum


@given(st.integers(0, 10**6))
def test_corrective_steps_agree_with_cvxpy(seed):
    oracle, optimum = log_sum_exp_problem(seed)
    result = mgen.solve(mgen.ConvexHullMaster(logsumexp, softmax, np.zeros(8)), oracle, gap=1e-8)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))
    assert result.variables == pytest.approx(sum(w * c.coefficients for c, w in result.expand()))


@pytest.mark.parametrize(("step", "limit"), [("greedy", None), ("corrective", 3)])
def test_cheaper_steps_converge_too(step, limit):
    oracle, optimum = log_sum_exp_problem(0)
    master = mgen.ConvexHullMaster(logsumexp, softmax, np.zeros(8), step=step)
    result = mgen.solve(master, oracle, gap=2e-3, max_columns=limit)
    assert result.status == "optimal"
    assert result.bound <= optimum <= result.objective
    assert len(result.history) > 15


def test_columns_outside_the_domain_are_mixed_into_it():
    master = mgen.ConvexHullMaster(lambda x: -np.log(x).sum(), lambda x: -1 / x, np.ones(6))
    result = mgen.solve(master, mgen.CandidateOracle(0, np.eye(6), n_columns=1))
    assert (result.status, result.variables) == ("optimal", pytest.approx(np.full(6, 1 / 6)))


def test_a_hull_outside_the_domain_is_not_called_optimal():
    master = mgen.ConvexHullMaster(lambda x: -np.log(x).sum(), lambda x: -1 / x, np.ones(2))
    result = mgen.solve(master, mgen.CandidateOracle(0, [[1, 2], [0, 0]]))
    assert (result.status, result.objective) == ("stalled", None)
