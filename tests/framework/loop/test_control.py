"""Limits, callbacks, stepping, and what survives an interruption."""

import logging
import time

import numpy as np
import pytest
from reference import best_of, covering

import mgen

COSTS, MATRIX, DEMAND, OPTIMUM = covering()
ORACLE = best_of(COSTS, MATRIX)


def new_master():
    return mgen.LinearMaster(DEMAND, min_column_cost=1)


def assert_holds_a_solution(result):
    covered = sum(weight * column.coefficients for column, weight in result.expand())
    assert (covered >= DEMAND - 1e-7).all()
    assert result.bound <= OPTIMUM <= result.objective


def on_call(number, action):
    calls = iter(range(1, 10**6))

    def oracle(duals):
        if next(calls) == number:
            action()
        return ORACLE(duals)

    return oracle


def raiser(error):
    def action():
        raise error

    return action


def test_ctrl_c_keeps_the_best_solution():
    result = mgen.solve(new_master(), on_call(8, raiser(KeyboardInterrupt())))
    assert result.status == "interrupted"
    assert_holds_a_solution(result)


def test_an_exception_carries_the_best_solution_and_the_master_goes_on():
    master = new_master()
    with pytest.raises(ZeroDivisionError) as caught:
        mgen.solve(master, on_call(8, raiser(ZeroDivisionError())))
    assert_holds_a_solution(caught.value.partial_result)
    assert mgen.solve(master, ORACLE).objective == pytest.approx(OPTIMUM)


def test_time_limit(monkeypatch):
    clock = time.perf_counter
    jump = on_call(8, lambda: monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1e4))
    result = mgen.solve(new_master(), jump, time_limit=1e3)
    assert result.status == "time_limit"
    assert_holds_a_solution(result)


def test_no_time_at_all():
    assert mgen.solve(new_master(), ORACLE, time_limit=0).status == "time_limit"


def test_iteration_limit():
    result = mgen.solve(new_master(), ORACLE, max_iterations=8)
    assert (result.status, len(result.history)) == ("iteration_limit", 8)
    assert_holds_a_solution(result)


def test_a_callback_can_stop_the_run():
    result = mgen.solve(new_master(), ORACLE, callback=lambda record: record.iteration == 7)
    assert (result.status, len(result.history)) == ("interrupted", 7)


def test_stepping_can_pause_and_go_on():
    run = mgen.iterate(new_master(), ORACLE)
    first = [next(run) for _ in range(7)]
    assert_holds_a_solution(run.result)
    assert first + list(run) == run.result.history
    assert run.result.status == "optimal"


@pytest.mark.parametrize("options", [{"gap": 0.1}, {"gap": 0, "absolute_gap": 1.0}])
def test_a_loose_gap_stops_sooner(options):
    loose, tight = mgen.solve(new_master(), ORACLE, **options), mgen.solve(new_master(), ORACLE)
    assert loose.status == "optimal"
    assert len(loose.history) < len(tight.history)
    assert loose.gap <= 0.1 or loose.objective - loose.bound <= 1


def test_history_is_monotone_and_timed():
    history = mgen.solve(new_master(), ORACLE).history
    bounds = [record.bound for record in history if record.bound is not None]
    objectives = [record.objective for record in history if record.objective is not None]
    assert min(np.diff(bounds)) >= 0 >= max(np.diff(objectives))
    assert 0 < sum(r.master_seconds + r.pricing_seconds for r in history) <= history[-1].seconds


def test_silent_unless_asked(capsys, caplog):
    mgen.solve(new_master(), ORACLE)
    assert capsys.readouterr() == ("", "")
    with caplog.at_level(logging.INFO, "mgen"):
        mgen.solve(new_master(), ORACLE, progress=True)
    assert "iteration 2: objective" in caplog.text
    assert f"{OPTIMUM:.8g}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [{"gap": -1}, {"gap": np.nan}, {"max_columns": 0}, {"max_iterations": 1.5}, {"callback": 1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mgen.solve(new_master(), ORACLE, **options)
