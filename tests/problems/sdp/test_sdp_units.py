"""The same problem in other units has the same answer."""

import cvxpy as cp
import numpy as np
import pytest
from random_sdps import Disguise, assert_true_claims, random_sdp, with_clarabel
from scipy.sparse.linalg import aslinearoperator

from mgen.problems import SDP, CvxpySDPSolver, max_cut, max_cut_sdp, solve_sdp


def entry(first, second):
    matrix = np.zeros((3, 3))
    matrix[first, second] = 0.5
    return matrix + matrix.T


VARIANCES = [entry(axis, axis) for axis in range(3)]


@pytest.mark.parametrize(
    "kind", ["fixed trace", "capped trace", "diagonal", "wild", "chained", "zero optimum"]
)
def test_rescaling_permuting_and_idle_sides_change_nothing(kind):
    random = np.random.default_rng(len(kind))
    for _ in range(3):
        data = random_sdp(random, kind)
        optimum = with_clarabel(data)
        for chance in (0, 1, 1):
            disguise = Disguise(data, random, chance)
            result = solve_sdp(disguise.program())
            assert result.status == ("infeasible" if optimum == np.inf else "optimal")
            assert_true_claims(kind, data, disguise, result, optimum)


@pytest.mark.parametrize("variance", [1e-12, 1e10, 1e16])
@pytest.mark.parametrize("form", ["equations", "caps", "trace", "operators"])
def test_two_correlations_limit_the_third_whatever_the_variances(form, variance):
    rows = [*VARIANCES, entry(0, 1), entry(0, 2)]
    lower = upper = [variance, 1, 1, 0.9 * variance**0.5, 0.9 * variance**0.5]
    options = {}
    if form == "caps":
        lower, upper = [-1e30] * 3 + lower[3:], upper[:3] + [1e19] * 2
    if form == "trace":
        rows, lower = [*rows, np.eye(3)], [*lower, 0]
        upper = [*upper, 3 * variance + 3]
    if form == "operators":
        rows, options = list(map(aslinearoperator, rows)), {"trace_bound": 2 * variance + 4}
    result = solve_sdp(SDP(entry(1, 2), rows, lower, upper), **options)
    assert (result.status, result.objective) == ("optimal", pytest.approx(0.62, rel=2e-4))
    assert result.gap <= 1e-4
    assert np.square(result.factor).sum() <= result.trace_bound * (1 + 1e-4)
    sides = [*lower, -np.inf], [*upper, 0.61]
    assert (
        solve_sdp(SDP(entry(1, 2), [*rows, entry(1, 2)], *sides), **options).status == "infeasible"
    )


@pytest.mark.parametrize("huge", [1e6, 1e12, 1e15])
def test_a_huge_number_sets_no_tolerance(huge):
    penalised = solve_sdp(SDP(np.diag([huge, 1, 2]), [np.eye(3)], 1, 1))
    assert (penalised.status, penalised.objective) == ("optimal", pytest.approx(1, rel=1e-4))
    at_zero = solve_sdp(SDP(np.eye(3) + entry(0, 1), [entry(0, 1)], 0, 0), trace_bound=huge)
    assert (at_zero.status, at_zero.objective, at_zero.bound) == ("optimal", 0, 0)
    rows = [VARIANCES[0], VARIANCES[1] - VARIANCES[0], VARIANCES[1] - 2 * VARIANCES[0], np.eye(3)]
    sides = [1, 0, 0, huge]
    assert solve_sdp(SDP(entry(1, 2), rows, sides, sides)).status == "infeasible"


def test_a_side_of_1e20_is_infinite():
    program = SDP(-np.eye(2), [np.eye(2)], -1e20, 1e20)
    assert (program.lower[0], program.upper[0]) == (-np.inf, np.inf)
    for trace_bound in (None, 1e20):
        with pytest.raises(ValueError, match="no bound on the trace"):
            solve_sdp(program, trace_bound=trace_bound)
    with pytest.raises(ValueError, match="1e20 or more is infinite"):
        SDP(np.eye(2), [np.eye(2)], 1e20, 1e20)


def test_a_large_sdp_in_other_units():
    random, size = np.random.default_rng(0), 250
    upper = np.triu(random.random((size, size)) < 0.03, 1)
    plain = max_cut_sdp(upper + upper.T)
    scales, rows = 10.0 ** random.integers(-8, 9, size), plain.rows
    cost = rows.build_sum(np.eye(size + 1)[0]) / scales / scales[:, None]
    diagonal = [np.diag(axis) for axis in np.eye(size)]
    result = solve_sdp(SDP(cost, diagonal, scales**2, scales**2, maximize=True))
    assert (result.status, result.objective) == (
        "optimal",
        pytest.approx(solve_sdp(plain).objective, 1e-4),
    )
    assert np.linalg.norm(result.factor, axis=1) == pytest.approx(scales, rel=1e-9, abs=0)
    slack = (cost + np.diag(result.duals)) * scales * scales[:, None]
    assert np.linalg.eigvalsh(slack)[-1] <= 1e-9


@pytest.mark.parametrize("weights", [(1,), (-2, 3, 7), (0.3, np.pi)])
def test_a_cut_does_not_depend_on_the_units_or_the_order(weights):
    random = np.random.default_rng(1)
    upper = np.triu(random.random((7, 7)) < 0.6, 1) * random.choice(weights, (7, 7))
    graph = upper + upper.T
    best = max(side @ graph @ (1 - side) for side in map(np.array, np.ndindex(*[2] * 7)))
    plain = max_cut(graph)
    for unit in 10.0 ** np.arange(-8, 9, 2):
        order = random.permutation(9)
        moved = unit * np.pad(graph, (0, 2))[order][:, order]
        cut = max_cut(moved)
        assert (cut.status, cut.objective / unit) == (plain.status, pytest.approx(best))
        assert cut.bound / unit == pytest.approx(plain.bound, rel=2e-4)
        assert cut.sides @ moved @ (1 - cut.sides) / unit == pytest.approx(best)


@pytest.mark.parametrize("seed", range(8))
def test_cvxpy_models_in_other_units(seed):
    random = np.random.default_rng(seed)
    data = random_sdp(random, ["fixed trace", "capped trace", "diagonal", "chained"][seed % 4])
    disguise = Disguise(data, random, chance=1)
    matrix = cp.Variable(data.cost.shape, PSD=True)
    values = disguise.matrices.reshape(len(data.lower), -1) @ cp.vec(matrix, order="C")
    limits = [values >= disguise.lower, values <= disguise.upper]
    problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(disguise.cost, matrix))), limits)
    value = problem.solve(solver=CvxpySDPSolver()) / disguise.cost_unit
    assert (problem.status, value) == (
        "optimal",
        pytest.approx(with_clarabel(data), rel=2e-4, abs=1e-6),
    )


@pytest.mark.parametrize("far", [1, 1e3, 1e6, 1e15])
def test_a_far_bound_or_constant_in_cvxpy_gives_the_right_answer_or_none(far):
    matrix, scalar = cp.Variable((2, 2), PSD=True), cp.Variable()
    limits = [cp.trace(matrix) == 1, scalar == matrix[0, 1], scalar >= -far, scalar <= far]
    shifted = cp.Problem(cp.Minimize(far * cp.trace(matrix) - far + matrix[0, 1]), limits[:1])
    for problem in (cp.Problem(cp.Minimize(scalar), limits), shifted):
        try:
            problem.solve(solver=CvxpySDPSolver())
        except cp.SolverError:
            assert far == 1e15
            continue
        if far < 1e15 or problem.status == "optimal":
            assert (problem.status, problem.value) == ("optimal", pytest.approx(-0.5, rel=2e-4))
