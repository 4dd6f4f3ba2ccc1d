import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import mgen

PROBLEMS = {
    "quadratic": lambda a, target: cp.Problem(cp.Minimize(cp.sum_squares(a - 3 * target) + 2)),
    "cone": lambda a, target: cp.Problem(cp.Minimize(cp.norm(a)), [cp.norm(a - target) <= 0.1]),
    "linear": lambda a, target: cp.Problem(cp.Minimize(0), [a >= target]),
    "logarithm": lambda a, target: cp.Problem(cp.Maximize(cp.sum(cp.log(a))), [a <= 2]),
    "entropy": lambda a, target: cp.Problem(cp.Maximize(cp.sum(cp.entr(a))), [a[0] == target[0]]),
}


def candidates(seed, n_rows=5, n_columns=40):
    random = np.random.default_rng(seed)
    matrix = random.uniform(0.2, 2, (n_rows, n_columns)) * (
        random.random((n_rows, n_columns)) < 0.5
    )
    return matrix, random.uniform(0.1, 1, n_columns), matrix @ random.dirichlet(np.ones(n_columns))


def scan(matrix, costs):
    def best(duals):
        index = np.argmin(duals.cost_weight * costs - duals.rows @ matrix)
        return mgen.Priced([mgen.Column(costs[index], matrix[:, index])], exact=True)

    return best


def solve_whole(problem, activity, matrix, costs, blocks):
    weights = cp.Variable(len(costs), nonneg=True)
    links = [activity == matrix @ weights]
    for block in blocks:
        links += [cp.sum(weights) >= block.lower, cp.sum(weights) <= block.multiplicity]
    objective = type(problem.objective)(problem.objective.expr + costs @ weights)
    return cp.Problem(objective, problem.constraints + links).solve(cp.CLARABEL)


@pytest.mark.parametrize("kind", PROBLEMS)
@settings(max_examples=5, phases=[Phase.generate])
@given(
    seed=st.integers(0, 10_000),
    blocks=st.sampled_from([[], [mgen.Block()], [mgen.Block(2, minimum=0.5)]]),
)
def test_the_master_matches_the_whole_problem(kind, seed, blocks):
    matrix, costs, target = candidates(seed)
    activity = cp.Variable(5)
    problem = PROBLEMS[kind](activity, target)
    costs *= -1 if isinstance(problem.objective, cp.Maximize) else 1
    optimum = solve_whole(problem, activity, matrix, costs, blocks)
    result = mgen.solve(mgen.CvxpyMaster(problem, activity, blocks=blocks), scan(matrix, costs))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=2e-6, abs=1e-7)
    assert result.bound == pytest.approx(optimum, rel=2e-6, abs=1e-7)
    used = result.expand()
    assert len(used) <= 6
    assert activity.value == pytest.approx(sum(w * c.coefficients for c, w in used), abs=1e-7)
    assert max((np.max(c.violation()) for c in problem.constraints), default=0) <= 1e-7


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_objective_does_not_matter(scale):
    matrix, costs, target = candidates(0)
    activity = cp.Variable(5)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(activity)), [activity >= target])
    optimum = solve_whole(problem, activity, matrix, costs, [])
    scaled = cp.Problem(scale * problem.objective, problem.constraints)
    master = mgen.CvxpyMaster(scaled, activity, min_column_cost=0.1 * scale)
    result = mgen.solve(master, scan(matrix, scale * costs))
    assert (result.status, result.objective / scale) == ("optimal", pytest.approx(optimum))


def test_d_optimal_design_starts_from_a_singular_matrix():
    points = np.vander(np.linspace(-1, 1, 21), 3)
    matrix = np.array([np.outer(point, point).ravel() for point in points]).T
    information = cp.Variable((3, 3), symmetric=True)
    problem = cp.Problem(cp.Maximize(cp.log_det(information)))
    result = mgen.solve(
        mgen.CvxpyMaster(problem, information, blocks=1), scan(matrix, np.zeros(21))
    )
    # A third of the weight on each of −1, 0 and 1.
    assert (result.status, result.objective) == ("optimal", pytest.approx(np.log(4 / 27)))
    assert np.linalg.det(information.value) == pytest.approx(4 / 27, rel=1e-5)


def test_a_column_limit_is_kept():
    matrix, costs, target = candidates(1)
    activity = cp.Variable(5)
    problem = PROBLEMS["quadratic"](activity, target)
    optimum = solve_whole(problem, activity, matrix, costs, [mgen.Block()])
    master = mgen.CvxpyMaster(problem, activity, blocks=1)
    result = mgen.solve(master, scan(matrix, costs), max_columns=3, gap=1e-3)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=1e-3))
    assert len(result.columns) <= 3


def test_infeasible_unbounded_and_zero_optima():
    matrix, costs, target = candidates(2)
    activity = cp.Variable(5)

    def solve(objective, constraints=(), costs=costs, blocks=1, **options):
        master = mgen.CvxpyMaster(cp.Problem(objective, list(constraints)), activity, blocks=blocks)
        return mgen.solve(master, scan(matrix, costs), **options)

    assert solve(cp.Minimize(0), [cp.norm(activity - 10) <= 1]).status == "infeasible"
    assert solve(cp.Minimize(0), [activity >= 1, activity <= 0]).status == "infeasible"
    assert activity.value is None
    assert solve(cp.Maximize(cp.sum(activity)), blocks=0).status == "unbounded"
    inside = cp.Minimize(cp.sum_squares(activity - target))
    assert solve(inside, costs=0 * costs).objective == pytest.approx(0, abs=1e-9)
    assert solve(inside, costs=0 * costs, absolute_gap=1e-8).status == "optimal"


def test_a_bad_master_is_refused():
    activity, whole = cp.Variable(2), cp.Variable(2, integer=True)
    total = cp.Problem(cp.Minimize(cp.sum(activity)))
    for problem, options, message in [
        (cp.Problem(cp.Maximize(cp.norm(activity))), {}, "not convex"),
        (cp.Problem(cp.Minimize(0), [activity >= whole]), {}, "integer"),
        (cp.Problem(cp.Minimize(cp.Variable())), {}, "does not appear"),
        (total, {"min_column_cost": 1}, "nonnegative"),
        (total, {"columns": [mgen.Column(1, [1, 2, 3])]}, "has 2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            mgen.CvxpyMaster(problem, activity, **options)


@pytest.mark.parametrize("kind", ["square", "logarithm", "pieces", "profit"])
@settings(max_examples=3)
@given(seed=st.integers(0, 10_000))
def test_two_convex_blocks_match_the_whole_problem(kind, seed):
    random = np.random.default_rng(seed)
    blocks = []
    for _ in range(2):
        x, prices = cp.Variable(3), random.uniform(1, 2, 3)
        cost = {
            "square": cp.sum_squares(x - prices) + 1,
            "logarithm": 5 * prices @ x - cp.sum(cp.log(x)),
            "pieces": cp.norm1(x + prices),
            "profit": prices @ cp.sqrt(x) - 3 * cp.sum(x),
        }[kind]
        region = [cp.norm(x, "inf" if kind == "pieces" else 2) <= 2]
        blocks.append((region, cost, random.uniform(0.5, 1, (2, 3)) @ x))
    regions, costs, outputs = zip(*blocks, strict=True)
    sense = cp.Maximize if kind == "profit" else cp.Minimize
    optimum = cp.Problem(sense(sum(costs)), [*regions[0], *regions[1], sum(outputs) >= 3]).solve()
    oracles = [mgen.CvxpyOracle(region, cost=cost, coefficients=a) for region, cost, a in blocks]
    result = mgen.solve(mgen.LinearMaster([3, 3], blocks=2, maximize=kind == "profit"), oracles)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, rel=2e-6)
    assert result.bound == pytest.approx(optimum, rel=2e-6)


def test_a_semidefinite_oracle_under_a_quadratic_master():
    target = np.array([[1.0, 0.3], [0.3, 0.6]])
    point, activity = cp.Variable((2, 2), PSD=True), cp.Variable((2, 2))
    region = [cp.trace(point) == 1]
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(point - target)), region).solve(cp.CLARABEL)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(activity - target)))
    oracle = mgen.CvxpyOracle(region, cost=0, coefficients=point)
    result = mgen.solve(mgen.CvxpyMaster(problem, activity, blocks=1), oracle)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=2e-6))


def test_an_integer_oracle_matches_enumeration():
    widths, demand = np.array([45, 36, 31]), [97, 610, 395]
    count, trim = cp.Variable(3, integer=True, name="count"), cp.Variable(boolean=True, name="trim")
    region = [count >= 0, widths @ count <= 100 + 10 * trim]
    oracle = mgen.CvxpyOracle(region, cost=1 + 0.2 * trim, coefficients=count)
    patterns = np.array([p for p in itertools.product(range(4), repeat=3) if widths @ p <= 110])
    costs = 1 + 0.2 * (patterns @ widths > 100)
    whole = mgen.solve(mgen.LinearMaster(demand), scan(patterns.T, costs))
    result = mgen.solve(mgen.LinearMaster(demand), oracle)
    assert (result.status, result.objective) == ("optimal", pytest.approx(whole.objective))
    for column, _ in result.expand():
        oracle.load(column.payload)
        assert count.value.tolist() in patterns.tolist()
        assert count.value.tolist() == column.coefficients.tolist()


def test_an_oracle_that_cannot_answer_says_so():
    x = cp.Variable(2)

    def solve(constraints, cost, **options):
        oracle = mgen.CvxpyOracle(constraints, cost=cost, coefficients=x)
        return mgen.solve(mgen.LinearMaster([0.1, 0.1], blocks=1, **options), oracle)

    assert solve([cp.norm(x) <= 1, x >= 2], 0).status == "infeasible"
    assert solve([cp.norm(x) <= 0.1], 0).status == "infeasible"
    with pytest.raises(mgen.OracleError, match="unbounded"):
        solve([cp.norm(x) <= 2 * x[0]], -x[0])
    with pytest.raises(mgen.OracleError, match="concave when it maximises"):
        solve([cp.norm(x) <= 1], cp.norm(x), maximize=True)
    with pytest.raises(ValueError, match="affine"):
        mgen.CvxpyOracle(cost=0, coefficients=cp.square(x))
    with pytest.raises(ValueError, match="piecewise linear"):
        mgen.CvxpyOracle(cost=cp.norm(cp.Variable(2, integer=True)), coefficients=x)


def patterns():
    count = cp.Variable(3, integer=True, bounds=[0, 9])
    return mgen.CvxpyOracle([np.array([5, 7, 11]) @ count <= 24], cost=1, coefficients=count)


def test_a_linear_oracle_declares_and_obeys_what_its_mip_does():
    oracle, demand = patterns(), [7, 5, 3]
    assert (oracle.obeys_boxes, oracle.has_whole_costs) == (True, True)
    found, expected = (
        mgen.solve_integer(mgen.LinearMaster(demand), each, branching=mgen.VariableBranching())
        for each in (oracle, mgen.KnapsackOracle([5, 7, 11], 24, cost=1))
    )
    assert (found.status, found.objective) == ("optimal", expected.objective)


def test_a_conic_oracle_claims_no_bound_beside_a_row_that_it_does_not_price():
    x = cp.Variable(2)
    oracle = mgen.CvxpyOracle([cp.norm(x) <= 1], cost=0, coefficients=x)
    row = mgen.Row(lambda column: column.coefficients[0] ** 2, upper=1)
    assert not oracle.obeys_boxes
    with pytest.raises(mgen.OracleError, match=r"CvxpyOracle .* did not price"):
        oracle.price(mgen.Duals([3, 4], added_rows=[row], added_duals=[-1]))
