import numpy as np
import pytest

import mgen


def only(column):
    return lambda duals: mgen.Priced([column], exact=True)


@pytest.mark.parametrize("unit", [1, 1e-8, 1e-10])
def test_tiny_rows_are_not_overlooked(unit):
    oracle = only(mgen.Column(1, [2 * unit]))
    assert mgen.solve_integer(mgen.LinearMaster([3 * unit]), oracle).objective == 2
    assert mgen.solve_integer(mgen.LinearMaster([3 * unit], [3 * unit]), oracle).objective is None


def test_a_start_that_falls_a_little_short_of_a_huge_row_is_refused():
    column, master = mgen.Column(1, [1.5]), mgen.LinearMaster([1e8 + 0.7])
    with pytest.raises(ValueError, match="not a feasible"):
        mgen.solve_integer(master, only(column), start=[(column, 66666661)])
    with pytest.raises(TypeError, match="pairs"):
        mgen.solve_integer(master, only(column), start=[column])


def test_max_iterations_is_named_as_the_obstacle():
    oracle = mgen.KnapsackOracle([45, 36], 100)
    result = mgen.solve_integer(mgen.LinearMaster([9, 7]), oracle, max_iterations=1)
    assert "max_iterations" in result.message


def test_data_rounded_to_eight_digits_still_meets_its_row():
    result = mgen.solve_integer(mgen.LinearMaster([1], [1]), only(mgen.Column(1, [0.33333333])))
    assert (result.status, result.objective) == ("optimal", 3)


@pytest.mark.parametrize("unit", [1, 1e-8, 1e5])
def test_one_unit_too_many_in_two_billion_is_infeasible(unit):
    oracle = mgen.CandidateOracle([-5, -4], [[unit * (10**9 + 1), unit * 10**9], [1, 0], [0, 1]])
    master = mgen.LinearMaster(row_upper=[unit * 2e9, 1, 1])
    result = mgen.solve_integer(master, oracle, branching=mgen.VariableBranching())
    assert (result.status, result.objective) == ("optimal", -5)


@pytest.mark.parametrize(("lower", "upper", "optimum"), [(0, 3.5, 38), (0.2, 0.8, None)])
def test_an_integer_variable_keeps_to_the_integers_within_its_bounds(lower, upper, optimum):
    variable = mgen.Variable(1, [1], lower=lower, upper=upper, integer=True)
    master, oracle = mgen.LinearMaster([10], variables=[variable]), mgen.CandidateOracle(5, [[1]])
    result = mgen.solve_integer(master, oracle, branching=mgen.VariableBranching())
    assert (result.status, result.objective) == ("optimal" if optimum else "infeasible", optimum)


@pytest.mark.parametrize("big", [1e6, 1e9, 1e10])
@pytest.mark.parametrize("block", [-1, 0])
def test_a_nearly_closed_big_m_row_is_paid_for(big, block):
    """Buying one unit through x ≤ big · y costs the whole set-up of y."""
    model = mgen.BlockModel(
        [1, 100, 200],
        [[1, 0, 1], [1, -big, 0]],
        [1, -np.inf],
        [np.inf, 0],
        [-1, block],
        upper=[np.inf, 1, 1],
        integer=[False, True, False],
    )
    result = mgen.solve_model(model)
    assert (result.status, result.objective) == ("optimal", pytest.approx(101))
