"""Optima, against closed forms and against the LP on a fine grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, sparse
from scipy.optimize import linprog

import mgen

INTEGRALS = 1 / np.arange(1, 7)
TANGENT_OPTIMUM = 0.6160852


def above_tangent(t):
    return t[:, None] ** np.arange(6), np.tan(t)


def within(basis, target, over):
    """|basis(t) @ x[:-1] - target(t)| <= x[-1]."""
    return [
        mgen.ForAll(lambda t, s=sign: (np.c_[s * basis(t), np.ones(len(t))], s * target(t)), over)
        for sign in (1, -1)
    ]


def violation(families, x):
    blocks = [f.constraints(np.linspace(f.low[0], f.high[0], 50_021)) for f in families]
    return max((sides - rows @ x).max() for rows, sides in blocks)


def test_the_tangent_example_and_its_gauss_rule():
    family = mgen.ForAll(above_tangent, over=(0, 1))
    result = mgen.solve_semi_infinite(INTEGRALS, [family])
    assert result.status == "converged"
    assert result.objective == pytest.approx(TANGENT_OPTIMUM, abs=1e-7)
    assert violation([family], result.x) <= result.violation + 1e-13 < 1e-10
    # The dual is the four-point Lobatto rule.
    inner = 0.5 / np.sqrt(5)
    assert result.points[0] == pytest.approx([0, 0.5 - inner, 0.5 + inner, 1], abs=1e-6)
    assert result.multipliers[0] == pytest.approx(np.array([1, 5, 5, 1]) / 12, abs=1e-6)
    assert len(result.history) <= 6


@pytest.mark.parametrize("degree", [1, 2, 5, 10, 15, 20, 22])
def test_a_power_is_approximated_with_chebyshevs_error(degree):
    families = within(lambda t: t[:, None] ** np.arange(degree), lambda t: t**degree, (-1, 1))
    result = mgen.solve_semi_infinite(np.eye(degree + 1)[-1], families)
    assert result.status == "converged"
    assert result.objective == pytest.approx(2.0 ** (1 - degree), rel=1e-5)
    assert violation(families, result.x) < 1e-9
    extremes = np.cos(np.pi * np.arange(degree, -1, -1) / degree)
    assert np.sort(np.concatenate(result.points)) == pytest.approx(extremes, abs=2e-3)


@pytest.mark.parametrize(("degree", "high"), [(12, 1), (8, 1000), (8, 1e-3)])
def test_monomials_on_other_intervals(degree, high):
    families = within(lambda t: np.vander(t, degree), lambda t: t**degree, (0, high))
    result = mgen.solve_semi_infinite(np.eye(degree + 1)[-1], families)
    assert result.status == "converged"
    assert result.objective == pytest.approx(2 * (high / 4) ** degree, rel=1e-4, abs=0)


def test_a_filter_is_no_worse_than_remez():
    def cosines(frequency):
        return np.cos(2 * np.pi * np.outer(frequency, np.arange(16)))

    families = within(cosines, np.ones_like, (0, 0.2)) + within(cosines, np.zeros_like, (0.25, 0.5))
    result = mgen.solve_semi_infinite(np.eye(17)[-1], families)
    taps = signal.remez(31, [0, 0.2, 0.25, 0.5], [1, 0], fs=1)
    ripple = violation(families, np.r_[taps[15], 2 * taps[16:], 0])
    assert 0.99 * ripple < result.objective <= ripple
    assert violation(families, result.x) < 1e-10


@pytest.mark.parametrize("target", [lambda t: np.abs(t - 0.3137), lambda t: np.sqrt(t + 1)])
def test_kinks_and_infinite_slopes(target):
    families = within(lambda t: np.vander(t, 7), target, (-1, 1))
    result = mgen.solve_semi_infinite(np.eye(8)[-1], families)
    assert result.status == "converged"
    for family in families:
        rows, sides = family.constraints(np.r_[0.3137, np.linspace(-1, 1, 50_001)])
        assert (sides - rows @ result.x).max() < 1e-10


@given(st.integers(0, 10_000), st.booleans())
def test_random_programs_match_the_lp_on_a_fine_grid(seed, maximize):
    random = np.random.default_rng(seed)
    size = random.integers(2, 8)
    inside, costs = random.normal(size=(2, size))

    def family(mixing):
        def constraints(t):
            rows = np.cos(np.outer(t, np.arange(5)) + mixing[:, 0]) @ mixing
            return rows, rows @ inside - 1 - 0.5 * np.sin(3 * t)

        return mgen.ForAll(constraints, over=(0, 3))

    families = [family(mixing) for mixing in random.normal(size=(2, 5, size))]
    A_ub, A_eq = random.normal(size=(2, size)), random.normal(size=(1, size))
    common = {"A_eq": A_eq, "b_eq": A_eq @ inside, "bounds": np.c_[inside - 2, inside + 1]}
    b_ub = A_ub @ inside + 0.3
    result = mgen.solve_semi_infinite(
        costs, families, A_ub=sparse.csr_array(A_ub), b_ub=b_ub, maximize=maximize, **common
    )
    sign = -1 if maximize else 1
    rows, sides = zip(*(f.constraints(np.linspace(0, 3, 2001)) for f in families), strict=True)
    whole = linprog(sign * costs, -np.vstack([*rows, -A_ub]), -np.hstack([*sides, -b_ub]), **common)
    assert result.status == "converged"
    assert result.objective == pytest.approx(sign * whole.fun, abs=1e-4)
    assert max(violation(families, result.x), result.violation) < 1e-9

    marginals = result.marginals
    gradient = marginals["ineqlin"] @ A_ub + marginals["eqlin"] @ A_eq
    gradient += marginals["lower"] + marginals["upper"]
    for each, points, multipliers in zip(families, result.points, result.multipliers, strict=True):
        gradient += sign * multipliers @ each.constraints(points)[0]
    assert gradient == pytest.approx(costs, abs=1e-5)
    assert (sign * marginals["ineqlin"] <= 0).all()
    assert (sign * marginals["lower"] >= 0).all()


@given(st.integers(0, 10_000), st.integers(-12, 12), st.integers(-12, 12), st.integers(-25, 25))
def test_units_do_not_change_the_answer(seed, row_power, cost_power, growth):
    units = 10.0 ** np.random.default_rng(seed).integers(-8, 9, 6)

    def rescaled(t):
        rows, sides = above_tangent(t)
        weights = 10.0**row_power * np.exp(growth * t)
        return weights[:, None] * rows * units, weights * sides

    costs = 10.0**cost_power * INTEGRALS * units
    result = mgen.solve_semi_infinite(costs, mgen.ForAll(rescaled, (0, 1)))
    assert result.status == "converged"
    assert result.objective / 10.0**cost_power == pytest.approx(TANGENT_OPTIMUM, abs=1e-7)
    assert violation([mgen.ForAll(above_tangent, (0, 1))], result.x * units) < 1e-9


def test_a_huge_unrelated_variable_does_not_loosen_the_tolerance():
    family = mgen.ForAll(lambda t: (np.c_[above_tangent(t)[0], 0 * t], np.tan(t)), (0, 1))
    bounds = [(-1e9, 1e9)] * 6 + [(1e9, None)]
    result = mgen.solve_semi_infinite([*INTEGRALS, 1], family, bounds=bounds)
    assert result.status == "converged"
    assert INTEGRALS @ result.x[:6] == pytest.approx(TANGENT_OPTIMUM, abs=1e-7)
    assert violation([family], result.x) < 1e-9


def test_solutions_that_are_not_unique():
    def repeated(t):
        rows, sides = above_tangent(t)
        return np.c_[rows, rows[:, 1] + rows[:, 2], 0 * t], sides

    result = mgen.solve_semi_infinite([*INTEGRALS, 1 / 2 + 1 / 3, 0], mgen.ForAll(repeated, (0, 1)))
    assert result.objective == pytest.approx(TANGENT_OPTIMUM, abs=1e-7)
    assert np.abs(result.x).max() < 100
    # Only the value at one point counts, and then nothing does.
    family = mgen.ForAll(above_tangent, (0, 1))
    for costs, optimum in ((0.3 ** np.arange(6), np.tan(0.3)), (np.zeros(6), 0)):
        result = mgen.solve_semi_infinite(costs, family)
        assert result.status == "converged"
        assert result.objective == pytest.approx(optimum, abs=1e-8)
        assert violation([family], result.x) < 1e-8


@pytest.mark.parametrize("target", [np.zeros_like, lambda t: 1 + t**3])
def test_an_exact_fit(target):
    result = mgen.solve_semi_infinite(
        np.eye(7)[-1], within(lambda t: np.vander(t, 6), target, (0, 1))
    )
    assert result.status == "converged"
    assert abs(result.objective) < 1e-11
    assert abs(result.bound) < 1e-11


def test_rounding_where_every_term_vanishes_is_no_constraint():
    def sines(t):
        return np.sin(np.pi * np.outer(t, [1, 2])), np.cos(np.pi * (t - 0.5)) * (
            1.5 - 0.5 * np.cos(np.pi * t)
        )

    result = mgen.solve_semi_infinite([1, 0], mgen.ForAll(sines, (0, 1)))
    assert result.status == "converged"
    assert result.objective == pytest.approx(1.5, abs=1e-8)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_boxes(dimension):
    """The lowest plane above a concave quadratic, at a given point, is its tangent plane."""
    random = np.random.default_rng(dimension)
    mixing = np.eye(dimension) + 0.4 * random.normal(size=(dimension, dimension))
    point = random.uniform(-0.5, 1, dimension)

    def above(t):
        return np.c_[np.ones(len(t)), t], -((t @ mixing) ** 2).sum(axis=1)

    result = mgen.solve_semi_infinite([1, *point], mgen.ForAll(above, [(-1, 2)] * dimension))
    assert result.status == "converged"
    assert result.objective == pytest.approx(-((point @ mixing) ** 2).sum(), abs=1e-9)
    assert result.points[0] == pytest.approx(point[None], abs=1e-4)
    slope = np.linalg.solve(mixing, result.x[1:])
    assert slope @ slope / 4 - result.x[0] < 1e-9


def test_an_approximation_on_a_square():
    def monomials(t):
        return np.column_stack(
            [t[:, 0] ** i * t[:, 1] ** j for i in range(5) for j in range(5 - i)]
        )

    families = within(monomials, lambda t: t[:, 0] ** 3 * t[:, 1] ** 2, [(-1, 1)] * 2)
    result = mgen.solve_semi_infinite(np.eye(16)[-1], families)
    assert result.status == "converged"
    assert result.objective == pytest.approx(2.0**-2 * 2.0**-1, abs=1e-9)


def test_an_interval_of_one_point():
    result = mgen.solve_semi_infinite([1], mgen.ForAll(lambda t: (t[:, None], 1), (2, 2)))
    assert result.x == pytest.approx([0.5])
