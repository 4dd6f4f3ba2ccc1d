"""Life in a process: kills, caches, Ctrl-C in compiled code, and forks."""

import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from signals import ctrl_c_after
from threadpoolctl import threadpool_info

import mgen
from mgen.parallel import spread

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")

LOOPS = """
import numpy as np
import mgen

@mgen.compiled()
def two_arrays(count):
    sums = np.zeros(2)
    for step in range(count):
        sums[step % 2] += np.sqrt(step)
    return sums, sums.copy()
"""


def python(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *arguments], timeout=120).returncode


def test_the_next_write_removes_a_killed_writers_draft(tmp_path):
    program = """
import os, sys, mgen
with mgen.atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    os.kill(os.getpid(), 9)
"""
    (tmp_path / "a").write_bytes(b"old")
    assert python(program, tmp_path / "a") == -signal.SIGKILL
    assert len(os.listdir(tmp_path)) == 2
    (tmp_path / ".b.0123456789ab").touch()  # a draft of version 0.2
    (tmp_path / ".other.0123456789ab").touch()
    with mgen.atomic_write(tmp_path / "b") as file:
        file.write(b"new")
    assert sorted(os.listdir(tmp_path)) == [".other.0123456789ab", "a", "b"]
    assert (tmp_path / "a").read_bytes() == b"old"


def test_a_living_writer_keeps_its_draft(tmp_path):
    def write(number):
        for _ in range(20):
            with mgen.atomic_write(tmp_path / "a") as file:
                file.write(bytes([number]) * 10_000)

    with mgen.atomic_write(tmp_path / "a") as slow, ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
        slow.write(b"last")
    assert os.listdir(tmp_path) == ["a"]
    assert (tmp_path / "a").read_bytes() == b"last"


@pytest.fixture
def import_loops(tmp_path, monkeypatch):
    """Imports LOOPS afresh, with `tmp_path / "cache"` as the only place for its machine code."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")

    def imported(more=""):
        if not (tmp_path / "loops.py").exists():
            (tmp_path / "loops.py").write_text(LOOPS + more)
        importlib.invalidate_caches()
        sys.modules.pop("loops", None)
        return importlib.import_module("loops")

    yield imported
    sys.modules.pop("loops", None)


def test_a_loop_is_compiled_without_a_writable_cache(import_loops, tmp_path):
    (tmp_path / "cache").touch()  # a file in the folder's place
    assert import_loops().two_arrays(2)[0].tolist() == [0, 1]


def test_a_cache_that_fails_later_costs_only_time(import_loops, tmp_path):
    loops = import_loops()
    (tmp_path / "cache").rename(tmp_path / "gone")
    (tmp_path / "cache").touch()
    assert loops.two_arrays(2)[0].tolist() == [0, 1]


def test_a_damaged_cache_is_written_again_without_old_drafts(import_loops, tmp_path):
    import_loops().two_arrays(2)
    for file in list((tmp_path / "cache").rglob("*.nb?")):
        file.write_bytes(file.read_bytes()[:40])
    draft = file.with_name(f"{file.name}.tmp.0123")
    draft.touch()
    os.utime(draft, (0, 0))
    assert import_loops().two_arrays(2)[0].tolist() == [0, 1]
    assert not draft.exists()
    loop = import_loops().two_arrays
    loop(2)
    assert sum(loop.stats.cache_hits.values()) == 1


def test_a_module_may_call_its_loop_while_it_is_imported(import_loops):
    for _ in ("compiled", "from the cache"):
        assert import_loops("sums = two_arrays(2)[0]").sums.tolist() == [0, 1]


def test_ctrl_c_while_a_loop_is_compiled_and_while_it_runs(import_loops):
    loop = import_loops().two_arrays
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.02):
        loop(2)
    assert loop(2)[0].tolist() == [0, 1]
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.02):
        loop(100_000_000)


def test_ctrl_c_reaches_worker_threads():
    def spin(part):
        for _ in range(2000):
            mgen.raise_if_stopped()
            time.sleep(0.01)

    def wait_natively(part):
        mgen.interruptible(lambda: released.wait(20), released.set)

    released = threading.Event()
    with ThreadPoolExecutor(2) as pool, spread([spin, wait_natively], pool) as crew:
        with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.1) as seconds_since:
            crew.map(lambda part: part(None))
        assert seconds_since() < 2
        assert crew.map(lambda part: mgen.raise_if_stopped()) == [None, None]


def test_every_solver_runs_in_a_fork_of_a_process_that_has_used_it():
    program = """
import multiprocessing, threading
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
import mgen
from mgen import problems

random = np.random.default_rng(0)
X = random.normal(size=(700, 5))
y, triplets = X[:, 0] + X[:, 1] ** 2 > 1, np.argsort(random.random((60, 12)))[:, :3]
ring = np.roll(np.eye(7), 1, axis=0) + np.roll(np.eye(7), -1, axis=0)

def objectives():
    estimators = [
        problems.KernelSVC(), problems.MultipleKernelSVC(), problems.PSDBoost(0.5),
        problems.LPBoostClassifier(0.7), problems.LPBoostClassifier(0.7, master="lp"),
    ]
    results = [estimator.fit(X, y).result_ for estimator in estimators] + [
        problems.TripletEmbedding(temperature=0.1).fit(triplets).result_,
        problems.solve_sdp(problems.max_cut_sdp(ring)),
        problems.cutting_stock([45, 36, 31, 14], 100, [97, 610, 395, 211]),
        problems.color_graph(np.argwhere(np.triu(ring)), 7),
        mgen.solve_semi_infinite([1.0], mgen.ForAll(lambda t: (-np.ones((len(t), 1)), -t), (0, 1))),
    ]
    return [result.objective for result in results]

def in_child():
    assert mgen.compiled()(lambda: 7)() == 7
    return objectives()

def hold_locks():
    with mgen.one_blas_thread, mgen.one_blas_thread._lock:
        with global_compiler_lock:
            is_held.set()
            is_forked.wait(0.3)
        is_forked.wait()

expected, is_held, is_forked = objectives(), threading.Event(), threading.Event()
threading.Thread(target=hold_locks, daemon=True).start()
is_held.wait()
with multiprocessing.get_context("fork").Pool(1) as pool:
    is_forked.set()
    assert np.allclose(pool.apply_async(in_child).get(60), expected, rtol=1e-3)
"""
    assert python(program) == 0


def test_any_thread_can_set_the_blas_limit_and_another_can_lift_it():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    limit = mgen.one_blas_thread
    with limit:  # the main thread must not keep control of BLAS after this
        pass
    before = counts()
    with ThreadPoolExecutor(1) as other:
        other.submit(limit.__enter__).result()
        assert counts() == {1}
        with limit:
            other.submit(limit.__exit__).result()
            assert counts() == {1}
        assert counts() == before
