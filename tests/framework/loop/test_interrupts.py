"""Ctrl-C inside HiGHS, and inside a nested solve."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mgen
from mgen.lp import highs


def market_split():
    """A block that HiGHS would search for days."""
    rows = np.random.default_rng(0).integers(0, 100, (7, 60))
    sides = rows.sum(axis=1) // 2
    matrix, blocks = np.vstack([rows, np.ones(60)]), [0] * 7 + [-1]
    limits = np.r_[sides, 1], np.r_[sides, 60]
    return mgen.BlockModel(rows[0] % 8 + 1, matrix, *limits, blocks, upper=1, integer=True)


@pytest.mark.parametrize("n_threads", [0, 2])
def test_ctrl_c_ends_a_search_inside_highs(n_threads, monkeypatch):
    real, main = highs._run_alone, threading.main_thread().ident

    def run_and_press(model):
        threading.Timer(0.1, signal.pthread_kill, [main, signal.SIGINT]).start()
        real(model)

    monkeypatch.setattr(highs, "_run_alone", run_and_press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(2) as threads:
            result = mgen.solve_model(market_split(), executor=threads if n_threads else None)
    finally:
        signal.signal(signal.SIGINT, before)
    assert result.status == "interrupted"


@pytest.mark.parametrize("inner", [mgen.solve, mgen.solve_integer])
@pytest.mark.parametrize("outer", [mgen.solve, mgen.solve_integer])
def test_ctrl_c_reaches_the_outer_run(inner, outer):
    def pressed(duals):
        raise KeyboardInterrupt

    def nested(duals):
        inner(mgen.LinearMaster([1]), pressed)
        return mgen.Priced([], exact=True)

    result = outer(mgen.LinearMaster([1], columns=[mgen.Column(2, [1])]), nested)
    assert (result.status, result.bound) == ("interrupted", None)
    assert inner(mgen.LinearMaster([1]), pressed).status == "interrupted"
