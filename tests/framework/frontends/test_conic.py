"""Claims about cone programs whose numbers mislead an interior-point method."""

import signal
import threading
import time
from types import SimpleNamespace

import clarabel
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from signals import ctrl_c_at_call

import mgen
from mgen.frontends import conic
from mgen.lp import proximal
from mgen.lp.clarabel import run_clarabel

UNITS = [1e-8, 1e-4, 1, 1e4, 1e8]


def assert_prices(region, cost, coefficients, prices, optimum):
    priced = mgen.CvxpyOracle(region, cost=cost, coefficients=coefficients).price(
        mgen.Duals(prices)
    )
    (column,) = priced.columns
    assert (column.cost - column.coefficients @ prices) / optimum == pytest.approx(1, abs=1e-6)
    assert priced.reduced_cost_bound / optimum == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("unit", UNITS)
def test_known_optima_in_any_unit(unit):
    x, t, prices = cp.Variable(2), cp.Variable(), np.array([3.0, 4.0])
    assert_prices([cp.sum_squares(x) <= unit**2], 0, x, prices, -5 * unit)
    assert_prices([cp.abs(x) <= 1e15], cp.sum_squares(x), x, unit * prices, -6.25 * unit**2)
    assert_prices([], cp.sum_squares(x), unit * x, prices, -6.25 * unit**2)
    assert_prices([cp.norm(x) <= 1e9], cp.sum_squares(x), x, unit * prices, -6.25 * unit**2)
    assert_prices([x >= unit, cp.sum_squares(x) <= t], t, x, 0 * prices, 2 * unit**2)
    assert_prices([cp.sum(x) <= 2 * unit], -cp.geo_mean(x), x, 0 * prices, -unit)
    cost = -cp.sum(cp.log(x))
    assert_prices([], cost, x, -prices / unit, 2 + np.log(12 / unit**2))
    covariance = cp.Variable((2, 2), PSD=True)
    variances = [cp.diag(covariance) == np.array([unit, 4 / unit])]
    assert_prices(variances, 0, covariance[0, 1], np.ones(1), -2)


def test_a_far_solution_is_not_taken_for_none():
    x, t = cp.Variable(), cp.Variable()
    assert_prices([x >= 30, cp.exp(x) <= t], t, x, np.zeros(1), np.exp(30))
    assert_prices([cp.log(t) >= x, t <= 1e15], 0, x, np.ones(1), -np.log(1e15))


@pytest.mark.parametrize("unit", UNITS)
def test_rays_in_any_unit(unit):
    x, other = cp.Variable(2), cp.Variable(nonneg=True)
    for ball in (cp.norm(x) <= unit, cp.sum_squares(x) <= unit**2):
        oracle = mgen.CvxpyOracle([ball, cp.sum(x) >= 1.42 * unit], cost=other, coefficients=x)
        assert oracle.price(mgen.Duals([1, 1])).reduced_cost_bound == np.inf
    oracle = mgen.CvxpyOracle([cp.norm(x) <= 1], cost=-unit * other, coefficients=x)
    with pytest.raises(mgen.OracleError, match="unbounded"):
        oracle.price(mgen.Duals([1, 1]))
    oracle = mgen.CvxpyOracle([cp.norm(x) <= -unit], cost=-other, coefficients=x)
    assert oracle.price(mgen.Duals([1, 1])).reduced_cost_bound == np.inf
    problem = cp.Problem(cp.Maximize(x[0] / unit), [cp.norm(x) <= 2 * x[0] + unit])
    result = mgen.solve(mgen.CvxpyMaster(problem, x), mgen.CandidateOracle(0, unit * np.eye(2)))
    assert result.status == "unbounded"


@pytest.mark.parametrize("lie", ["PrimalInfeasible", "DualInfeasible", "outside", "inside"])
def test_no_false_answer_of_the_solver_is_passed_on(lie, monkeypatch):
    def lying(*problem, **settings):
        raw = run_clarabel(*problem, **settings)
        factor = {"outside": 1.1, "inside": 0.5}.get(lie, 1.0)
        x, z = factor * np.array(raw.x), factor * np.array(raw.z)
        return SimpleNamespace(status=lie if factor == 1 else "Solved", x=x, s=raw.s, z=z)

    monkeypatch.setattr(conic, "run_clarabel", lying)
    x = cp.Variable(2)
    oracle = mgen.CvxpyOracle([cp.norm(x) <= 1], cost=0, coefficients=x)
    priced = oracle.price(mgen.Duals([3, 4]))
    assert priced.reduced_cost_bound is None
    assert all(np.linalg.norm(column.coefficients) <= 1 for column in priced.columns)
    master = mgen.CvxpyMaster(cp.Problem(cp.Minimize(cp.norm(x))), x, blocks=1)
    assert mgen.solve(master, mgen.CandidateOracle(0, np.eye(2))).status == "stalled"


def test_ctrl_c_ends_a_long_solve():
    size = 2500
    rows = sparse.csc_array(1.0 * (np.random.default_rng(0).random((2 * size, size)) < 0.004))
    problem = (
        sparse.csc_array((size, size)),
        -np.ones(size),
        sparse.vstack([rows, -sparse.eye_array(size)], format="csc"),
        np.r_[np.ones(2 * size), np.zeros(size)],
        [clarabel.NonnegativeConeT(3 * size)],
    )
    sent = []

    def press():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(0.3, press)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            run_clarabel(*problem, 5.0)
    finally:
        timer.cancel()
    assert time.perf_counter() - sent[0] < 1


def test_the_proximal_master_uses_the_call_that_ctrl_c_ends(monkeypatch):
    oracle = mgen.CandidateOracle(1, np.random.default_rng(0).random((8, 200)), n_columns=1)
    with ctrl_c_at_call(monkeypatch, proximal, "run_clarabel", 2):
        result = mgen.solve(mgen.LinearMaster(np.ones(8)), oracle, stabilization=mgen.Proximal())
    assert result.status == "interrupted"
    assert result.objective is not None
