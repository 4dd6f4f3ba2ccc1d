"""Options, reports and bad input."""

import numpy as np
import pytest

import mgen

COSTS = 1 / np.arange(1, 7)


def above_tangent(t):
    return t[:, None] ** np.arange(6), np.tan(t)


FAMILY = mgen.ForAll(above_tangent, over=(0, 1))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_history_is_in_the_users_terms(sign):
    seen = []
    result = mgen.solve_semi_infinite(sign * COSTS, FAMILY, maximize=sign < 0, callback=seen.append)
    assert seen == result.history
    bounds = sign * result.history.to_frame()["bound"]
    assert bounds.is_monotonic_increasing
    assert bounds.iloc[0] < sign * result.objective
    assert seen[0].objective is None
    assert seen[-1].objective == result.objective == pytest.approx(sign * 0.6160852)
    assert result.gap < 1e-12
    assert "converged" in repr(result)
    assert "0.61608515" in repr(result)


def test_the_plot_shows_the_bound():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("Agg")
    result = mgen.solve_semi_infinite(COSTS, FAMILY)
    figure = result.plot()
    assert result.bound in [line.get_ydata()[-1] for line in figure.axes[0].lines]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("options", "status"),
    [({"max_iterations": 1}, "iteration_limit"), ({"callback": lambda _: True}, "interrupted")],
)
def test_an_early_end_reports_its_violation(options, status):
    result = mgen.solve_semi_infinite(COSTS, FAMILY, **options)
    rows, sides = above_tangent(np.linspace(0, 1, 100_001))
    assert (result.status, result.objective) == (status, None)
    assert result.violation == pytest.approx((sides - rows @ result.x).max(), rel=1e-4)
    assert result.bound < 0.61608515


def test_no_time():
    result = mgen.solve_semi_infinite(COSTS, FAMILY, time_limit=0)
    assert result.status == "time_limit"
    assert "time_limit" in repr(result)


@pytest.mark.parametrize(
    "options", [{"stabilization": mgen.Smoothing()}, {"max_columns": 12}, {"progress": True}]
)
def test_the_loops_options(options):
    result = mgen.solve_semi_infinite(COSTS, FAMILY, **options)
    assert result.status == "converged"
    assert result.objective == pytest.approx(0.6160852)
    assert max(step.columns for step in result.history) <= options.get("max_columns", 1000)


@pytest.mark.parametrize("options", [{"tolerance": 1e-4}, {"min_improvement": 1e-4}])
def test_a_loose_tolerance_ends_sooner(options):
    result = mgen.solve_semi_infinite(COSTS, FAMILY, **options)
    assert (result.status, len(result.history)) == ("converged", 1)
    assert 1e-9 < result.violation < 1e-4


def test_an_error_keeps_the_last_solution():
    def failing(t):
        if len(t) > 1000:
            raise KeyError("too many")
        return above_tangent(t)

    with pytest.raises(KeyError) as caught:
        mgen.solve_semi_infinite(COSTS, mgen.ForAll(failing, (0, 1)))
    assert COSTS @ caught.value.partial_result.x == pytest.approx(0.6160852)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda t: (np.vander(t, 6).T, t), r"A of shape \(6, 257\)"),
        (lambda t: (np.vander(t, 6), t[:, None]), r"b of shape \(257, 1\)"),
        (lambda t: np.vander(t, 6), "the pair A, b"),
        (lambda t: (np.vander(t, 6), 1j * t), "complex"),
        (lambda t: ([1, t], t), "dense arrays"),
        (lambda t: (np.vander(t, 6), np.where(t == 0.5, np.nan, t)), "NaN or infinity at t = 0.5"),
    ],
)
def test_a_bad_function_is_named(function, words):
    with pytest.raises(ValueError, match=rf"ForAll\(<lambda>, over=\(0, 1\)\).*{words}"):
        mgen.solve_semi_infinite(COSTS, mgen.ForAll(function, (0, 1)))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"over": (1, 0)}, "low <= high"),
        ({"over": (0, np.inf)}, "finite"),
        ({"over": (0, 1, 2)}, "pairs"),
        ({"over": [(0, 1)] * 5}, "at most 4 dimensions"),
        ({"over": [(0, 1)] * 3, "grid": 1000}, "250,000"),
        ({"over": (0, 1), "lipschitz": -1}, ">= 0"),
        ({"over": (0, 1), "lipschitz": 1, "separate": min}, "not both"),
    ],
)
def test_a_bad_family(arguments, words):
    with pytest.raises(ValueError, match=words):
        mgen.ForAll(above_tangent, **arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"c": [np.nan]}, "finite"),
        ({"families": [above_tangent]}, "ForAll"),
        ({"A_ub": np.ones((1, 6))}, "together"),
        ({"A_eq": np.ones((1, 5)), "b_eq": [1]}, "shapes"),
        ({"bounds": [(0, 1)] * 2}, "one pair"),
        ({"bounds": (1, 0)}, "no number"),
        ({"tolerance": 0}, "tolerance"),
        ({"separate": min}, "give it to ForAll"),
    ],
)
def test_a_bad_program(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mgen.solve_semi_infinite(**{"c": COSTS, "families": FAMILY} | arguments)


def failing_at(call, error):
    """A family whose function raises at this call, and the list of its calls."""
    calls = []

    def constraints(t):
        calls.append(len(t))
        if len(calls) == call:
            raise error
        return above_tangent(t)

    return mgen.ForAll(constraints, (0, 1)), calls


def count_calls():
    family, calls = failing_at(0, None)
    mgen.solve_semi_infinite(COSTS, family)
    return len(calls)


def test_ctrl_c_at_any_call_ends_the_run_there():
    for call in range(1, count_calls() + 1):
        family, calls = failing_at(call, KeyboardInterrupt)
        result = mgen.solve_semi_infinite(COSTS, family)
        assert (result.status, len(calls)) == ("interrupted", call)
        assert "interrupted" in repr(result)
        if call > 1:
            assert 0.616 < result.bound <= 0.6160852
            assert COSTS @ result.x == pytest.approx(result.bound)


@pytest.mark.parametrize("call", [1, 3])
def test_ctrl_c_reaches_the_outer_run(call):
    def oracle(duals):
        mgen.solve_semi_infinite(COSTS, failing_at(call, KeyboardInterrupt)[0])
        pytest.fail("the inner run swallowed Ctrl-C")

    assert mgen.solve(mgen.LinearMaster([1]), oracle).status == "interrupted"

    def constraints(t):
        mgen.solve(mgen.LinearMaster([1]), lambda duals: failing.constraints(t))
        pytest.fail("the inner run swallowed Ctrl-C")

    failing = failing_at(1, KeyboardInterrupt)[0]
    assert mgen.solve_semi_infinite(COSTS, mgen.ForAll(constraints, (0, 1))).status == "interrupted"


def test_stop_iteration_is_an_error():
    def exhausted(_):
        return next(iter(()))

    for call in range(1, count_calls() + 1):
        with pytest.raises(RuntimeError, match="StopIteration"):
            mgen.solve_semi_infinite(COSTS, failing_at(call, StopIteration)[0])
    with pytest.raises(RuntimeError, match="StopIteration"):
        mgen.solve_semi_infinite(COSTS, mgen.ForAll(above_tangent, (0, 1), separate=exhausted))
    with pytest.raises(RuntimeError, match="StopIteration"):
        mgen.solve_semi_infinite(COSTS, FAMILY, callback=exhausted)


def test_the_search_for_a_feasible_point_after_a_ray_shares_the_history_and_the_limits():
    family = mgen.ForAll(lambda t: (np.c_[2 + t, 0 * t], t), (0, 1), separate=lambda x: [0, 1])
    whole = mgen.solve_semi_infinite([1, 1], family)
    assert (whole.status, [step.iteration for step in whole.history]) == ("unbounded", [1, 2])
    for options, status in [
        ({"max_iterations": 1}, "iteration_limit"),
        ({"callback": lambda _: True}, "interrupted"),
    ]:
        result = mgen.solve_semi_infinite([1, 1], family, **options)
        assert (result.status, result.ray, len(result.history)) == (status, None, 1)
