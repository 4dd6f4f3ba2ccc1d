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
