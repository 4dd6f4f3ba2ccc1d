"""Each part of a CVXPY model is modelled as it was when wrapped, or refused by name."""

import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest

import mgen

PRICES = np.array([3.0, -1.0, 2.0, 0.7])


def least(oracle, prices=PRICES):
    column = oracle.price(mgen.Duals(prices)).columns[0]
    return column.cost - prices @ column.coefficients


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize(
    "attributes",
    [
        *({name: True} for name in ("nonpos", "pos", "symmetric", "diag", "PSD", "NSD")),
        {"sparsity": ([0, 1], [1, 1])},
        {"bounds": [-1e30, cp.Parameter(value=1.0)]},
    ],
    ids=lambda attributes: next(iter(attributes)),
)
@pytest.mark.filterwarnings("ignore:.*sparse CVXPY expression")
def test_attributes_hold(attributes, norm):
    x = cp.Variable((2, 2), **attributes)
    entries = cp.vec(x, order="C")
    region, cost = [cp.norm(entries, norm) <= 2], 0.5 * cp.norm1(entries)
    oracle = pickle.loads(pickle.dumps(mgen.CvxpyOracle(region, cost=cost, coefficients=x)))
    optimum = cp.Problem(cp.Minimize(cost - PRICES @ entries), region).solve(cp.CLARABEL)
    assert least(oracle) == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize("ineq_form", [False, True])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_finite_set_matches_enumeration(ineq_form):
    x, allowed = cp.Variable(4, bounds=[-2, 6]), [-1, 0.5, 3, 7]
    region = [cp.FiniteSet(x, allowed, ineq_form=ineq_form), cp.sum(x) <= 4]
    points = np.array([p for p in itertools.product(allowed[:3], repeat=4) if sum(p) <= 4])
    oracle = mgen.CvxpyOracle(region, cost=cp.norm1(x), coefficients=x)
    assert least(oracle) == pytest.approx((np.abs(points).sum(axis=1) - points @ PRICES).min())


def test_what_is_not_understood_is_refused_by_name():
    class Custom(cp.NonNeg):
        pass

    x, whole = cp.Variable(2), cp.Variable(2, boolean=True, name="on")
    wave = cp.Variable(2, complex=True, name="wave")
    partly = cp.Variable((2, 2), symmetric=True, integer=[(0, 0)], name="partly")
    for region, message in [
        ([Custom(x)], "kind Custom"),
        ([cp.abs(wave) <= x], "complex variable wave"),
        ([cp.FiniteSet(x, [0, 1]), cp.norm(x) <= 1], "FiniteSet must be piecewise linear"),
        ([cp.transforms.indicator([cp.FiniteSet(x, [0, 1])]) <= 0], "FiniteSet inside"),
        ([cp.norm(x) <= whole[0]], "integer variable on"),
        ([partly[0] == x], "symmetric variable partly"),
        ([x <= cp.Parameter(name="room")], "parameter room has no value"),
        ([x <= np.nan], "NaN"),
        ([cp.SOC(cp.Constant(np.inf), x)], "infinite"),
    ]:
        with pytest.raises(ValueError, match=message):
            mgen.CvxpyOracle(region, cost=0, coefficients=x)
    for region, activity, message in [
        ([cp.FiniteSet(x, [0, 1])], x, "FiniteSet"),
        ([x >= 0], x + whole, "boolean variable on"),
        ([Custom(x)], x, "kind Custom"),
    ]:
        with pytest.raises(ValueError, match=message):
            mgen.CvxpyMaster(cp.Problem(cp.Minimize(0), region), activity)


def test_a_master_takes_complex_variables():
    activity, wave = cp.Variable(2), cp.Variable(complex=True)
    parts = [cp.real(wave) == activity[0], cp.imag(wave) == activity[1]]
    master = mgen.CvxpyMaster(cp.Problem(cp.Minimize(cp.abs(wave)), parts), activity, blocks=1)
    result = mgen.solve(master, mgen.CandidateOracle(0, 2 * np.eye(2)))
    assert (result.objective, wave.value) == pytest.approx((np.sqrt(2), 1 + 1j), rel=1e-4)


@pytest.mark.parametrize(
    "cost",
    [
        lambda x, rate, weights: rate * weights @ x,
        lambda x, rate, weights: rate * cp.norm1(cp.multiply(weights, x)),
        lambda x, rate, weights: rate * weights @ cp.square(x),
        lambda x, rate, weights: weights @ cp.huber(x, rate),
    ],
)
def test_parameters_and_arrays_are_read_once(cost):
    x, rate, weights = cp.Variable(4), cp.Parameter(nonneg=True, value=0.5), np.arange(1.0, 5.0)
    region, made = [x <= 4 * rate, x >= -1], rate * x + rate
    oracle = mgen.CvxpyOracle(region, cost=cost(x, rate, weights), coefficients=made)
    goal = cp.Minimize(cost(x, rate, weights) - 9 * PRICES @ made)
    optimum = cp.Problem(goal, region).solve(cp.CLARABEL, ignore_dpp=True)
    rate.value, weights[:] = 7.0, 100.0
    assert least(oracle, 9 * PRICES) == pytest.approx(optimum)


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("far", [1e15, 1e20, np.inf])
def test_far_sides_limit_nothing_or_everything(far, norm):
    x = cp.Variable(2)
    region = [cp.norm(x, norm) <= 5, x <= np.array([1, far]), x >= -far, cp.abs(x) <= far]
    oracle = mgen.CvxpyOracle(region, cost=0, coefficients=x)
    assert least(oracle, np.array([0.0, 1.0])) == pytest.approx(-5)
    for never in (x >= far, x == far):
        oracle = mgen.CvxpyOracle([*region, never], cost=0, coefficients=x)
        assert oracle.price(mgen.Duals([1, 1])).reduced_cost_bound == np.inf
    master = mgen.CvxpyMaster(cp.Problem(cp.Maximize(x[0]), region), x)
    assert mgen.solve(master, mgen.CandidateOracle(0, np.eye(2))).objective == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("norm", [1, 2])
def test_a_column_is_checked_and_costed_anew(norm, unit):
    def oracle(radius, price):
        x = cp.Variable(2, nonneg=True)  # unnamed, so each oracle has another name for it
        region = [cp.norm(x, norm) <= radius * unit]
        return mgen.CvxpyOracle(region, cost=price * cp.norm(x, norm), coefficients=price * x)

    old = oracle(5, 1).price(mgen.Duals([3, 4])).columns[0]
    for radius in (5, 50):
        new = oracle(radius, 2).revalidate(old)
        assert new.cost / unit == pytest.approx(10)
        assert new.coefficients / unit == pytest.approx(2 * old.coefficients / unit)
    assert oracle(4.999, 1).revalidate(old) is None
    for payload in (None, {}, {"x": [1.0]}, {"x": "text"}, {"x": [np.nan, 0]}, {"x": [-unit, 0]}):
        assert oracle(5, 1).revalidate(old.replace(payload=payload)) is None
