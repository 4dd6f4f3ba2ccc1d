"""What stands between a master's answer and the status: checks, repairs and inherited columns."""

import numpy as np
import pytest
from reference import best_of, covering, whole_lp

import mgen

COSTS, MATRIX, DEMAND, OPTIMUM = covering()
WIDTHS, ORDERS = np.array([45, 36, 31, 14]), [97, 610, 395, 211]


class SloppyMaster(mgen.MasterProblem):
    """min x with x ≥ 1, which it takes as met by 0.9 until it is asked to be strict."""

    def __init__(self, learns):
        self.learns = learns

    def solve(self, request):
        value = 1.0 if request.is_strict and self.learns else 0.9
        fault = None if value == 1 else "x is below 1"
        return mgen.MasterSolution(value, np.zeros(0), mgen.Duals([1.0]), check=lambda: fault)


def nothing(duals):
    return mgen.Priced([], exact=True)


def test_a_failed_check_is_repaired():
    result = mgen.solve(SloppyMaster(learns=True), nothing)
    assert (result.status, result.objective, result.bound) == ("optimal", 1, 1)


def test_a_check_that_fails_again_allows_no_claim():
    result = mgen.solve(SloppyMaster(learns=False), nothing)
    assert result.status == "stalled"
    assert "x is below 1" in result.message


@pytest.mark.parametrize("seed", range(10))
def test_a_tiny_column_does_not_hide_behind_the_rounding_of_a_huge_one(seed):
    random = np.random.default_rng(seed)
    costs, matrix, demand, optimum = covering(seed, n_rows=5, n_columns=20)
    units = random.choice([1e-9, 1e9], len(costs))
    result = mgen.solve(mgen.LinearMaster(demand), best_of(costs * units, matrix * units))
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))


@pytest.mark.parametrize("top", [1e12, 1e15, 1e20, 1e30])
def test_a_huge_second_side_keeps_the_row(top):
    result = mgen.solve(mgen.LinearMaster(ORDERS, top), mgen.KnapsackOracle(WIDTHS, 100))
    assert (result.status, result.objective) == ("optimal", pytest.approx(452.25))


def test_1e20_is_infinite_in_sides_bounds_and_blocks():
    gain = mgen.CandidateOracle([-1], [[1]])
    free = mgen.Variable(1, [0], lower=-1e20)
    for master, oracle in [
        (mgen.LinearMaster(row_upper=[1e20]), gain),
        (mgen.LinearMaster([0], blocks=[mgen.Block(1e20, minimum=0)]), gain),
        (mgen.LinearMaster([0], variables=[free]), nothing),
    ]:
        assert mgen.solve(master, oracle).status == "unbounded"


def test_a_master_cannot_be_edited():
    own = mgen.Variable(3, [1], upper=1)
    master = mgen.LinearMaster([1], variables=[own])
    for edit in (
        lambda: master.row_lower.fill(7),
        lambda: setattr(master, "row_upper", np.ones(1)),
        lambda: setattr(master, "maximize", True),
        lambda: setattr(master.variables[0], "upper", 0),
        lambda: master.variables[0].coefficients.fill(2),
    ):
        with pytest.raises(ValueError, match="read-only"):
            edit()
    own.upper = 0
    assert master.variables[0].upper == 1


def test_relaxed_integer_variables_are_named():
    master = mgen.LinearMaster([1], variables=[mgen.Variable(1, [2], integer=True)])
    assert "relaxed" in mgen.solve(master, nothing).message
    assert "relaxed" not in mgen.solve_integer(master, nothing).message


def test_stop_iteration_is_an_error_wherever_it_comes_from():
    def exhausted(_):
        return next(iter(()))

    with pytest.raises(mgen.OracleError, match="StopIteration"):
        mgen.solve(mgen.LinearMaster([1]), exhausted)
    with pytest.raises(RuntimeError, match="StopIteration"):
        mgen.solve(mgen.LinearMaster(DEMAND), best_of(COSTS, MATRIX), callback=exhausted)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("make", [best_of, mgen.CandidateOracle])
def test_inherited_columns_make_no_false_optimum(seed, make, tmp_path):
    random = np.random.default_rng(seed)
    limit = {"max_columns": 10, "max_iterations": 40} if seed % 4 == 3 else {}
    path = tmp_path / "run"
    earlier = mgen.solve(mgen.LinearMaster(DEMAND), make(COSTS, MATRIX), checkpoint=path, **limit)
    costs = COSTS * np.where(random.random(len(COSTS)) < 0.3, 1.2, 1.0)
    is_kept = random.random(len(COSTS)) < 0.8
    costs, matrix = costs[is_kept], MATRIX[:, is_kept]
    start = {"warm_start": earlier} if seed % 2 else {"checkpoint": path, "resume": True}
    result = mgen.solve(mgen.LinearMaster(DEMAND), make(costs, matrix), **start)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(whole_lp(costs, matrix, DEMAND, DEMAND + np.inf)[1])
    for column, _ in result.expand():
        assert column.cost == costs[column.payload]


def test_an_inherited_column_makes_nothing_feasible_or_unbounded():
    earlier = mgen.solve(mgen.LinearMaster([1], [1]), best_of(-np.ones(1), np.ones((1, 1))))
    empty = best_of(np.ones(1), np.zeros((1, 1)))
    assert mgen.solve(mgen.LinearMaster([1]), empty, warm_start=earlier).status == "infeasible"
    dear = best_of(np.ones(1), np.ones((1, 1)))
    assert mgen.solve(mgen.LinearMaster([1]), dear, warm_start=earlier).objective == 1


def test_a_master_that_is_no_lp_generates_unverified_columns_again():
    def projection(points, **options):
        master = mgen.ConvexHullMaster(lambda x: x @ x, lambda x: 2 * x, np.zeros(2))
        return mgen.solve(master, best_of(np.zeros(2), points), **options)

    result = projection(3 * np.eye(2), warm_start=projection(np.eye(2)))
    assert (result.status, result.objective) == ("optimal", pytest.approx(4.5))


def test_the_tree_uses_no_unverified_column():
    earlier = mgen.solve(mgen.LinearMaster([4]), best_of(np.ones(1), np.array([[4.0]])))
    for claims in ({"exact": True}, {"exact": False}):
        oracle = best_of(np.ones(1), np.array([[2.0]]), **claims)
        assert mgen.solve_integer(mgen.LinearMaster([4]), oracle, warm_start=earlier).objective == 2


def test_the_users_own_check_drops_keeps_or_recosts():
    earlier = mgen.solve(mgen.LinearMaster([1]), best_of(np.ones(1), np.ones((1, 1))))

    def run(**options):
        master = mgen.LinearMaster([1], columns=[mgen.Column(9, [1])])
        return mgen.solve(master, lambda duals: mgen.Priced(), warm_start=earlier, **options)

    assert "no oracle has confirmed" in run().message
    assert run(revalidate=lambda column: False).objective == 9
    assert run(revalidate=lambda column: column.replace(cost=4.0)).objective == 4
    trusted = run(revalidate=lambda column: True)
    assert trusted.objective == 1
    assert "confirmed" not in trusted.message
    with pytest.raises(TypeError, match="revalidate must return"):
        run(revalidate=lambda column: 4.0)


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_models_checkpoint_is_checked_against_the_new_model(n_rows, tmp_path):
    def best(room):
        matrix = [[1, 1, 1]] + [[3, 4, 5]] * n_rows
        sides, blocks = [3] + [room] * n_rows, [-1] + [0] * n_rows
        model = mgen.BlockModel([-4, -5, -7], matrix, -np.inf, sides, blocks, upper=1, integer=True)
        return mgen.solve_model(model, checkpoint=tmp_path / "run", resume=True).objective

    assert [best(12), best(8), best(9)] == [-16, -11, -12]
