"""Runs on every kind of executor, beside the serial run and the whole LP."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib.externals import loky
from scipy.linalg import block_diag
from scipy.optimize import linprog
from threadpoolctl import threadpool_info

import mgen
from mgen.parallel import placed, spread, worker

N_ROWS = 5


def on(*names):
    return pytest.mark.parametrize("executor", names, indirect=True)


def blocks(count=4, size=40, seed=0):
    random = np.random.default_rng(seed)
    return [(random.uniform(1, 2, size), random.random((N_ROWS, size))) for _ in range(count)]


def master_of(data):
    demand = sum(matrix.mean(axis=1) for _, matrix in data)
    return mgen.LinearMaster(demand, blocks=len(data))


def optimum_of(data):
    costs, matrix = (np.hstack(parts) for parts in zip(*data, strict=True))
    convexity = block_diag(*(np.ones(len(own)) for own, _ in data))
    demand = sum(own.mean(axis=1) for _, own in data)
    return linprog(costs, -matrix, -demand, convexity, np.ones(len(data))).fun


def exact(data):
    return [mgen.CandidateOracle(*block, n_columns=1) for block in data]


def sampling(block, seed):
    """A closure with state: it tries a few random candidates before it tries them all."""
    (costs, matrix), random = block, np.random.default_rng(seed)

    def guess(duals):
        tried = random.choice(len(costs), 15)
        return mgen.Priced(mgen.Column(costs[k], matrix[:, k], payload=k) for k in tried)

    return mgen.Cascade(guess, mgen.CandidateOracle(costs, matrix))


def trace(result):
    return [(step.objective, step.bound, step.added) for step in result.history]


def n_held():
    return len(sys.modules["mgen.parallel.worker"]._shares)


def shares_held(executor):
    if hasattr(executor, "run"):
        return sum(executor.run(n_held).values())
    with spread([0, 1], executor) as crew:
        return sum(crew.map(lambda _: len(worker._shares) - 1))


@on("threads", "fork", "spawn", "loky_pool", "counting", "dask")
def test_oracles_with_state_take_the_serial_runs_very_steps(executor):
    data = blocks()
    serial, parallel = (
        mgen.solve(master_of(data), [sampling(b, k) for k, b in enumerate(data)], executor=each)
        for each in (None, executor)
    )
    assert parallel.status == "optimal"
    assert parallel.objective == pytest.approx(optimum_of(data), rel=1e-6)
    assert trace(parallel) == trace(serial)
    assert [c.payload for c in parallel.columns] == [c.payload for c in serial.columns]


@settings(max_examples=8)
@given(count=st.integers(1, 7), seed=st.integers(0, 1000))
def test_any_number_of_blocks_gives_the_whole_lps_optimum(fork, count, seed):
    data = blocks(count, 15, seed)
    result = mgen.solve(master_of(data), exact(data), executor=fork)
    assert result.objective == pytest.approx(optimum_of(data), rel=1e-6)


def test_an_oracle_keeps_its_worker_in_a_pool_with_more_workers_than_oracles():
    with ProcessPoolExecutor(5) as pool, spread([[], []], pool) as crew:
        visits = [crew.map(lambda seen: (seen.append(0), len(seen), os.getpid())) for _ in range(9)]
    assert [[count for _, count, _ in visit] for visit in visits] == [[k, k] for k in range(1, 10)]
    assert len({tuple(process for *_, process in visit) for visit in visits}) == 1


def test_data_travels_once_for_many_runs_and_cheap_blocks_are_batched(counting):
    def sizes(n_candidates):
        data, counting.sizes = blocks(30, n_candidates), []
        with placed(oracles := exact(data), counting) as workers:
            runs = [
                mgen.solve(master_of(data), oracles, executor=workers, stabilization=None)
                for _ in range(2)
            ]
        assert len(counting.sizes) < 10 * sum(len(run.history) for run in runs)
        return sorted(counting.sizes, reverse=True)

    small, large = sizes(20), sizes(2000)
    assert large[1] > 1e6
    assert sum(size > 1e6 for size in large) <= 4  # a busy worker may pass a share on
    assert np.median(large) == pytest.approx(np.median(small), rel=0.2)


def test_generated_rows_travel_once_and_keep_their_identity(counting):
    data, ballast = blocks(2), np.ones(50_000)
    row = mgen.Row(lambda column: ballast[0] * (column.payload % 2), upper=0.25)

    def separate(candidate):
        used = sum(weight * row.entry(column) for column, weight in candidate.expand())
        return [row] if used > 0.25 + 1e-7 else []

    serial, parallel = (
        mgen.solve(master_of(data), exact(data), separate=separate, executor=each)
        for each in (None, counting)
    )
    assert len(parallel.duals.added_rows) == 1
    assert trace(parallel) == trace(serial)
    assert 2 <= sum(size > ballast.nbytes for size in counting.sizes) < len(parallel.history)


@on("threads", "fork")
def test_a_block_of_multiplicity_zero_is_not_asked(executor):
    data = blocks(2)
    master = mgen.LinearMaster(data[0][1].mean(axis=1), blocks=[mgen.Block(), mgen.Block(0)])
    result = mgen.solve(master, [exact(data)[0], lambda duals: 1 / 0], executor=executor)
    assert result.objective == pytest.approx(optimum_of(data[:1]), rel=1e-6)


@on("threads", "fork")
def test_a_held_column_that_seems_to_improve_does_not_hide_the_exact_oracle(executor):
    margins = np.random.default_rng(0).normal(0.3, 1, (60, 30))

    def solve(executor):
        pool = mgen.ColumnPool(mgen.CandidateOracle(0, margins, n_columns=1))
        master = mgen.SoftMarginMaster(60, 0.3, method="multipliers")
        return mgen.solve(master, pool, gap=1e-4, executor=executor)

    result = solve(executor)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve(None).objective, rel=2e-4)


def test_threads_never_share_an_oracle_but_do_share_a_function(threads):
    class Solitary(mgen.PricingOracle):
        lock = threading.Lock()

        def price(self, duals):
            assert self.lock.acquire(blocking=False)
            time.sleep(0.02)
            self.lock.release()
            return mgen.Priced([])

    def meet(duals):
        barrier.wait(10)
        return mgen.Priced([])

    one, barrier = Solitary(), threading.Barrier(2)
    for oracles in ([one, mgen.ColumnPool(one), one.price], [meet, meet]):
        assert mgen.solve(mgen.LinearMaster([0]), oracles, executor=threads).status == "converged"


@on("threads", "fork", "spawn")
def test_blas_has_one_thread_in_each_worker(executor):
    before = threadpool_info()
    with spread([0, 1], executor) as crew:
        libraries = [each for _ in range(5) for each in crew.map(lambda _: threadpool_info())]
    assert threadpool_info() == before
    own = [i for each in libraries for i in each if "numpy" in i["filepath"]]
    assert {library["num_threads"] for library in own} <= {1}
    assert own or not any("numpy" in library["filepath"] for library in threadpool_info())


class PickyError(ArithmeticError):
    def __init__(self, block, reason):
        super().__init__(f"{reason} in block {block}")
        self.lock = threading.Lock()


@on("threads", "fork", "dask")
@pytest.mark.parametrize("error", [KeyError, PickyError])
def test_the_first_oracles_error_keeps_its_type_and_name(executor, error):
    def faulty(duals):
        time.sleep(0.02 * (duals.block == 1))
        raise error(duals.block, "trouble")

    data = blocks(3)
    with pytest.raises(error, match="trouble") as caught:
        mgen.solve(master_of(data), [exact(data)[0], faulty, faulty], executor=executor)
    assert "Raised inside oracle faulty (number 1)." in caught.value.__notes__
    assert caught.value.partial_result.status == "interrupted"


def test_faults_are_named(fork):
    def solve(*oracles, executor=fork):
        mgen.solve(mgen.LinearMaster([1]), oracles, executor=executor)

    def nothing(duals):
        return mgen.Priced([])

    def short(duals):
        return mgen.Priced([mgen.Column(1, [])])

    def locked(duals):
        return mgen.Priced([mgen.Column(1, [1], payload=threading.Lock())])

    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"oracle <lambda> \(number 2\) cannot be sent"):
        solve(nothing, nothing, lambda duals: lock)
    with pytest.raises(TypeError, match=r"oracle locked \(number 2\) cannot be pickled"):
        solve(nothing, nothing, locked)
    with pytest.raises(mgen.OracleError, match="oracle short returned a bad column"):
        solve(mgen.Cascade(short, nothing))
    with pytest.raises(mgen.OracleError, match="oracle <lambda> returned list"):
        solve(lambda duals: [])
    for wrong in (4, ProcessPoolExecutor):
        with pytest.raises(ValueError, match="executor must be"):
            solve(nothing, executor=wrong)
    with placed(nothing, fork) as workers, pytest.raises(ValueError, match="other oracles"):
        solve(short, executor=workers)
    with pytest.raises(RuntimeError, match="released"):
        solve(nothing, executor=workers)
    with placed(nothing, None) as workers:
        assert workers is None


@on("fork", "dask")
def test_the_workers_memory_is_freed_however_a_run_ends(executor):
    data = blocks(2, 5)
    finished = mgen.iterate(master_of(data), exact(data), executor=executor, max_iterations=1)
    dropped = mgen.iterate(master_of(data), exact(data), executor=executor)
    next(dropped)
    assert shares_held(executor) == 2
    next(finished)
    del dropped
    gc.collect()
    assert shares_held(executor) == 0


def test_oracles_see_the_time_left_and_a_stuck_worker_is_not_waited_for(tmp_path):
    def stuck(duals):
        (tmp_path / "left").write_text(str(duals.seconds_left))
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return mgen.Priced([], exact=True)

    with ProcessPoolExecutor(1) as pool:
        result = mgen.solve(mgen.LinearMaster([1]), stuck, time_limit=0.2, executor=pool)
        (tmp_path / "go").touch()
    assert (result.status, result.bound) == ("time_limit", None)
    assert 0 <= float((tmp_path / "left").read_text()) <= 0.2


@on("threads", "fork", "dask")
def test_ctrl_c_keeps_the_best_solution_and_the_workers_serve_again(executor):
    data, parent, calls = blocks(2), os.getpid(), []
    oracles = exact(data)
    first = oracles[0]

    def interrupting(duals):
        calls.append(duals.cost_weight)
        if sum(calls) == 2 and duals.cost_weight:
            os.kill(parent, signal.SIGINT)
            time.sleep(0.1)
        return first.price(duals)

    oracles[0], master = interrupting, master_of(data)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with placed(oracles, executor) as workers:
            stopped, resumed = (mgen.solve(master, oracles, executor=workers) for _ in range(2))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert stopped.status == "interrupted"
    assert stopped.objective > resumed.objective == pytest.approx(optimum_of(data), rel=1e-6)


def fatal_once(oracle, marker):
    calls = []

    def price(duals):
        calls.append(0)
        if len(calls) == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return oracle.price(duals)

    return price


def test_a_dask_worker_that_is_killed_in_mid_run_loses_nothing(dask, tmp_path, caplog):
    data = blocks()
    oracles = exact(data)
    serial = mgen.solve(master_of(data), oracles)
    oracles[1] = fatal_once(oracles[1], tmp_path / "killed")
    result = mgen.solve(master_of(data), oracles, executor=dask)
    assert "a worker has gone" in caplog.text
    assert result.status == "optimal"
    assert trace(result) == trace(serial)
    dask.wait_for_workers(2, timeout=60)


def test_a_run_waits_for_new_dask_workers_when_all_are_killed(dask):
    data, processes = blocks(2), dask.run(os.getpid).values()
    run = mgen.iterate(master_of(data), exact(data), executor=dask, time_limit=60)
    next(run)
    for process in processes:
        os.kill(process, signal.SIGKILL)
    list(run)
    assert run.result.status == "optimal"
    assert run.result.objective == pytest.approx(optimum_of(data), rel=1e-6)
    dask.wait_for_workers(2, timeout=60)


def test_a_pool_that_retires_its_idle_workers_loses_nothing(caplog):
    data = blocks(2)
    with loky.ProcessPoolExecutor(
        1, timeout=0.2, context=multiprocessing.get_context("fork")
    ) as pool:
        run = mgen.iterate(master_of(data), exact(data), executor=pool)
        next(run)
        while pool._processes:
            time.sleep(0.02)
        list(run)
    assert "a worker has gone" in caplog.text
    assert run.result.objective == pytest.approx(optimum_of(data), rel=1e-6)


def test_a_broken_pool_leaves_the_columns_within_reach(tmp_path):
    data = blocks(1)
    with ProcessPoolExecutor(1) as pool, pytest.raises(BrokenProcessPool) as caught:
        mgen.solve(master_of(data), fatal_once(exact(data)[0], tmp_path / "killed"), executor=pool)
    assert caught.value.partial_result.columns


def test_a_mip_runs_in_a_fork_of_a_process_in_which_highs_has_threads(fork):
    program = """
import multiprocessing, time, highspy, numpy as np
from concurrent.futures import ProcessPoolExecutor
from mgen.parallel import spread

def knapsack(threads):
    model, places = highspy.Highs(), np.arange(15)
    model.setOptionValue("output_flag", False)
    model.setOptionValue("threads", threads)
    model.addVars(15, np.zeros(15), np.ones(15))
    model.changeColsIntegrality(15, places, np.ones(15, np.uint8))
    sizes = np.random.default_rng(0).integers(1, 100, (3, 15)).astype(float)
    model.changeColsCost(15, places, -sizes.sum(axis=0))
    for row in sizes:
        model.addRow(0, row.sum() // 3, 15, places, row)
    model.run()
    return model.getObjectiveValue()

optimum = knapsack(4)
pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
with spread([4], pool) as crew:
    found = crew.run(lambda part, _: knapsack(part), [0], deadline=time.perf_counter() + 20)
for process in multiprocessing.active_children():
    process.kill()
assert found == {0: optimum}
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


@on("fork", "dask")
def test_a_job_that_was_left_behind_ends_before_the_next_begins(executor):
    def slow(seen, _):
        time.sleep(0.3)
        seen.append("slow")

    with spread([[], []], executor) as crew:
        assert crew.run(slow, [0, 1], deadline=time.perf_counter() + 0.05) == {}
        assert crew.map(lambda seen: [*seen, "next"]) == [["slow", "next"]] * 2


def test_a_dask_worker_that_restarts_between_jobs_is_replaced(dask, caplog):
    with spread([1, 2], dask) as crew:
        assert crew.map(abs) == [1, 2]
        dask.restart_workers([min(dask.nthreads())], timeout=60)
        assert crew.map(abs) == [1, 2]
    assert caplog.text.count("a worker has gone") == 1
    dask.wait_for_workers(2, timeout=60)
