import cvxpy as cp
import numpy as np
import pytest

from mgen.problems import CvxpySDPSolver


def test_values_and_duals_match_clarabel():
    cost = np.random.default_rng(0).normal(size=(4, 4))
    first, second = cp.Variable((4, 4), symmetric=True), cp.Variable((2, 2), PSD=True)
    scalar = cp.Variable()
    limits = [
        first >> 0.1 * np.eye(4),
        cp.trace(first) + cp.trace(second) + scalar == 5,
        first[0, 1] >= 0.3,
        second[0, 1] == 0.2,
        scalar >= 1,
    ]
    goal = cp.trace(cost @ first) + second[0, 0] + 2 * second[1, 1] + scalar + 7
    problem = cp.Problem(cp.Minimize(goal), limits)
    expected = problem.solve(solver="CLARABEL")
    matrix, duals = first.value, [limit.dual_value for limit in limits]
    assert problem.solve(solver=CvxpySDPSolver(), gap=1e-6) == pytest.approx(expected, rel=1e-5)
    assert problem.status == "optimal"
    assert first.value == pytest.approx(matrix, abs=1e-2)
    for limit, dual in zip(limits, duals, strict=True):
        assert limit.dual_value == pytest.approx(dual, abs=1e-2)


def test_maximising_and_infeasibility():
    matrix = cp.Variable((3, 3), PSD=True)
    problem = cp.Problem(cp.Maximize(-cp.sum(matrix) + 1 + matrix[0, 1]), [cp.diag(matrix) == 1])
    expected = problem.solve(solver="CLARABEL")
    assert problem.solve(solver=CvxpySDPSolver()) == pytest.approx(expected, abs=1e-3)
    problem = cp.Problem(problem.objective, [*problem.constraints, matrix[0, 1] >= 2])
    problem.solve(solver=CvxpySDPSolver())
    assert problem.status == "infeasible"


def test_problems_that_do_not_fit_are_refused():
    matrix, free = cp.Variable((2, 2), PSD=True), cp.Variable()
    for goal, limits, options, fault in [
        (free, [free >= matrix[0, 1], cp.trace(matrix) == 1], {}, "free"),
        (matrix[0, 1], [], {}, "trace_bound"),
        (matrix[0, 1], [], {"trace_bound": 10}, "trace bound is active"),
        (cp.exp(matrix[0, 1]), [cp.trace(matrix) == 1], {}, "cannot solve .* ExpCone"),
        (cp.Variable(boolean=True) + matrix[0, 1], [cp.trace(matrix) == 1], {}, "integer"),
        (free, [free >= -1e20, free == matrix[0, 1], cp.trace(matrix) == 1], {}, "free"),
    ]:
        with pytest.raises(cp.SolverError, match=fault):
            cp.Problem(cp.Minimize(goal), limits).solve(solver=CvxpySDPSolver(), **options)
