"""A part that errs must not lead to a false claim, nor Ctrl-C to a long wait."""

import os
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from random_sdps import random_sdp, with_clarabel
from scipy import sparse

import mgen
from mgen.numerics import eigen, long_calls
from mgen.problems import SDP, lovasz_theta, max_cut, solve_sdp
from mgen.problems.sdp import graphs, interior, lagrangian
from mgen.problems.sdp.master import FactoredMaster

DATA = random_sdp(np.random.default_rng(4), "fixed trace")


def program():
    return SDP(DATA.cost, list(DATA.matrices), DATA.lower, DATA.upper)


def random_graph(size, degree):
    upper = sparse.triu(sparse.random_array((size, size), density=degree / size, rng=0), 1)
    return (upper + upper.T).sign()


@pytest.mark.parametrize("claimed", [0, 1e9])
def test_a_false_bound_from_the_oracle_is_caught(claimed, monkeypatch):
    def price(self, duals):
        return mgen.Priced(reduced_cost_bound=claimed)

    monkeypatch.setattr(mgen.EigenvectorOracle, "price", price)
    monkeypatch.setattr(lagrangian, "_MOST_INTERIOR_WORK", 0)
    monkeypatch.setattr("mgen.problems.sdp.master._FIRST_RANK", 1)
    optimum, result = with_clarabel(DATA), solve_sdp(program(), max_iterations=30)
    assert result.status != "infeasible"
    assert result.bound is None or result.bound <= optimum + 1e-6
    assert result.status != "optimal" or result.objective == pytest.approx(optimum, rel=2e-4)


def test_a_master_that_accepts_violations_is_caught(monkeypatch):
    def improve(self, dual_error, deadline):
        cost = self.rows.build_sum(np.eye(self.rows.n_rows)[0])
        self.factor = self.normalised(np.linalg.eigh(cost)[1][:, :1])
        return np.zeros(len(DATA.lower))

    monkeypatch.setattr(FactoredMaster, "violations", lambda *_: (0.0, True))
    monkeypatch.setattr(lagrangian.LagrangianMaster, "improve", improve)
    repaired = solve_sdp(program(), max_iterations=50)
    assert repaired.status != "optimal"
    assert repaired.objective is None
    monkeypatch.setattr("mgen.problems.sdp.solve._TIGHTENINGS", (1.0,))  # no second attempt
    result = solve_sdp(program())
    assert (result.status, result.objective) == ("stalled", None)
    assert "is missed by" in result.message


def test_a_failed_attempt_is_repaired(monkeypatch):
    honest, calls = mgen.EigenvectorOracle.price, []

    def price(self, duals):
        calls.append(duals)
        return honest(self, duals) if len(calls) > 1 else mgen.Priced(reduced_cost_bound=1e3)

    monkeypatch.setattr(mgen.EigenvectorOracle, "price", price)
    result = solve_sdp(program())
    assert len(calls) == 2
    assert (result.status, result.objective) == (
        "optimal",
        pytest.approx(with_clarabel(DATA), rel=1e-4),
    )


def test_a_gap_that_rounding_keeps_open_is_not_optimal():
    cost = np.array([[1e15, 0, 0], [0, -1e15, 0.5], [0, 0.5, 0]])
    result = solve_sdp(SDP(cost, list(map(np.diag, np.eye(3))), 1, 1))
    assert result.status == "stalled"
    assert result.bound <= -1


def test_isolated_nodes_cost_next_to_nothing():
    size = 1_000_000
    graph = sparse.coo_array(([2.0, 2.0], ([5, size - 1], [size - 1, 5])), shape=(size, size))
    max_cut([[0, 1], [1, 0]])
    tracemalloc.start()
    started, cut = time.process_time(), max_cut(graph)
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (cut.status, cut.objective, cut.sides.shape) == ("optimal", 2, (size,))
    assert cut.sides[5] != cut.sides[-1]
    assert seconds < 1
    assert peak < 100e6


@pytest.mark.parametrize("options", [{}, {"trace_bound": 20}])
def test_the_relaxation_covers_the_isolated_nodes(options):
    graph = np.zeros((6, 6))
    graph[np.ix_([1, 2, 4], [1, 2, 4])] = 1 - np.eye(3)
    result = max_cut(graph, **options).relaxation
    matrix, cost = result.factor @ result.factor.T, (np.diag(graph.sum(axis=1)) - graph) / 4
    assert matrix.diagonal() == pytest.approx(1, rel=1e-4)
    assert np.vdot(cost, matrix) == pytest.approx(result.objective) == pytest.approx(2.25, rel=1e-4)
    assert sum(w * np.outer(c.payload, c.payload) for c, w in result.expand()) == pytest.approx(
        matrix
    )
    assert np.linalg.eigvalsh(cost + np.diag(result.duals[:6]))[-1] <= 1e-9
    assert -result.duals.sum() == pytest.approx(2.25, rel=1e-4)


def interrupt_at_call(monkeypatch, owner, name, count):
    honest, calls = getattr(owner, name), []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == count:
            raise KeyboardInterrupt
        return honest(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


def test_ctrl_c_on_the_central_path_keeps_its_point(monkeypatch):
    graph = random_graph(20, 5)
    optimum = lovasz_theta(graph).objective
    interrupt_at_call(monkeypatch, interior.CentralPath, "_advance", 5)
    result = lovasz_theta(graph)
    assert result.status == "interrupted"
    assert 0.9 * optimum < result.objective < optimum
    assert result.violation < 1e-9


def test_ctrl_c_keeps_the_best_cut_and_reaches_an_outer_run(monkeypatch):
    graph = random_graph(60, 8)
    interrupt_at_call(monkeypatch, graphs, "_climb", 3)
    cut = max_cut(graph)
    assert cut.status == "interrupted"
    assert graph.sum() / 4 < cut.objective == cut.sides @ (graph @ (1 - cut.sides))
    interrupt_at_call(monkeypatch, graphs, "_climb", 3)
    with pytest.raises(KeyboardInterrupt), mgen.inside_run:
        max_cut(graph)


def test_ctrl_c_before_the_loop_gives_a_result(monkeypatch):
    interrupt_at_call(monkeypatch, mgen.problems.sdp.solve, "estimated_units", 1)
    assert solve_sdp(program()).status == "interrupted"


def test_ctrl_c_ends_a_long_factorisation():
    band = np.zeros((1200, 6000), order="F")
    band[0] = 1
    eigen.is_definite_band(band[:600, :6000].copy(order="F"))  # loads what the call needs
    timer = threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT])
    started = time.thread_time()
    timer.start()
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        eigen.is_definite_band(band)
        timer.join()
    assert time.thread_time() - started < 0.05  # so this thread only waited


def test_long_calls_give_the_answers_of_short_ones(monkeypatch):
    for module in (eigen, long_calls):
        monkeypatch.setattr(module, "LONG_WORK", 0)
    half = np.random.default_rng(0).normal(size=(40, 40))
    matrix = half + half.T
    values = np.linalg.eigvalsh(matrix)[::-1]
    for count in (2, 10):
        top, vectors = eigen.top_eigenpairs(matrix, count)
        assert top == pytest.approx(values[:count])
        assert matrix @ vectors == pytest.approx(vectors * top)
    for shift in (1e-9, -1e-9):
        assert eigen.is_above_spectrum(values[0] + shift, matrix) == (shift > 0)
        least = 2 * np.cos(np.pi / 41)  # of the diagonal beside two bands of ones
        band = np.asfortranarray([np.full(40, least + shift), np.ones(40)])
        assert eigen.is_definite_band(band) == (shift > 0)
