"""Pricing on one worker and on two, and what travels between them."""

import multiprocessing
import pickle
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster
from scipy import sparse

import mgen
from benchmarks.common import print_header, print_row, timed
from mgen.lp.polyhedron import AffineMap, Polyhedron
from mgen.oracles.mip import MipOracle

N_OWN_ROWS, N_SHARED_ROWS = 3, 3
SHAPES = (160, 14), (32, 22)  # blocks and items. The second has few, of very uneven difficulty
Problem = tuple[mgen.LinearMaster, list[Any]]


def knapsack_blocks(n_blocks: int, n_items: int) -> Problem:
    """Each block picks items within its own capacities, and all draw on shared resources."""
    random, oracles = np.random.default_rng(0), []
    ones, zeros = np.ones(n_items), np.zeros(n_items)
    for _ in range(n_blocks):
        sizes = random.integers(1, 100, (N_OWN_ROWS, n_items)).astype(float)
        uses = random.integers(1, 100, (N_SHARED_ROWS, n_items)).astype(float)
        profits = sizes.mean(axis=0) + uses.mean(axis=0) + random.integers(0, 30, n_items)
        limits = np.zeros(N_OWN_ROWS), sizes.sum(axis=1) // 2
        region = Polyhedron(sparse.csr_array(sizes), *limits, zeros, ones, ones > 0)
        profit = AffineMap(sparse.csr_array(profits[None]), np.zeros(1))
        use = AffineMap(sparse.csr_array(uses), np.zeros(N_SHARED_ROWS))
        oracles.append(MipOracle(region, profit, use))
    supply = np.full(N_SHARED_ROWS, 18.0 * n_items * n_blocks)
    blocks = [mgen.Block(minimum=0)] * n_blocks
    return mgen.LinearMaster(row_upper=supply, maximize=True, blocks=blocks), oracles


def candidate_blocks(n_candidates: int) -> Problem:
    """Two cheap oracles, each with a matrix of 50 rows."""
    random = np.random.default_rng(0)
    oracles = [
        mgen.CandidateOracle(1, random.random((50, n_candidates)) ** 4, n_columns=1) for _ in "ab"
    ]
    return mgen.LinearMaster(np.ones(50)), oracles


@contextmanager
def dask_cluster(n_workers: int) -> Iterator[Client]:
    """Processes of one thread each, on the loopback interface."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield client


EXECUTORS: dict[str, Callable[[int], Any]] = {
    "threads": ThreadPoolExecutor,
    "processes": partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    "Dask": dask_cluster,
}


def traffic(executor: Any, n_candidates: int) -> tuple[int, int]:
    """The bytes handed to the executor in the first iteration, and their mean in 20 more."""
    sizes: list[int] = []

    def counting(send: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any, **options: Any) -> Any:
            sizes[-1] += len(pickle.dumps(arguments))
            return send(*arguments, **options)

        return counted

    names = [name for name in ("submit", "scatter") if hasattr(executor, name)]
    for name in names:
        setattr(executor, name, counting(getattr(executor, name)))
    run = mgen.iterate(*candidate_blocks(n_candidates), executor=executor, stabilization=None)
    for _ in range(21):
        sizes.append(0)
        next(run)
    for name in names:
        delattr(executor, name)
    run.interrupt()
    return sizes[0], round(statistics.mean(sizes[1:]))


def round_milliseconds(executor: Any) -> float:
    """The median time for a round of pricing that takes next to no work."""
    result = mgen.solve(*candidate_blocks(1000), executor=executor, stabilization=None)
    return 1e3 * statistics.median(step.pricing_seconds for step in result.history)


def solved_on(executor: Any, shape: tuple[int, int]) -> tuple[float, mgen.Result]:
    """The median of three runs, each on new oracles."""
    runs = [timed(partial(mgen.solve, *knapsack_blocks(*shape), executor=executor)) for _ in "abc"]
    return sorted(runs, key=lambda run: run[0])[1]


def speed_up(shape: tuple[int, int]) -> None:
    serial_seconds, serial = solved_on(None, shape)
    assert serial.status == "optimal"
    share = sum(step.pricing_seconds for step in serial.history) / serial_seconds
    print_row("{} × {}".format(*shape), f"none: {share:.0%} in pricing", serial_seconds, "", "")
    for name, start in EXECUTORS.items():
        seconds = []
        for n_workers in (1, 2):
            with start(n_workers) as executor:
                mgen.solve(*knapsack_blocks(2, 5), executor=executor, max_iterations=1)  # imports
                took, result = solved_on(executor, shape)
            assert (result.objective, result.bound) == (serial.objective, serial.bound)
            seconds.append(took)
        print_row("", name, *seconds, f"{seconds[0] / seconds[1]:.2f}×")


def run(data: Path) -> None:
    """Print the tables. The problems are generated, so `data` is not read."""
    print_header("blocks × items", "executor", "one worker", "two workers", "ratio")
    for shape in SHAPES:
        speed_up(shape)
    print()
    print_header("executor", "idle round, ms", "candidates", "first iteration, bytes", "later ones")
    for name, start in EXECUTORS.items():
        with start(2) as executor:
            idle = round_milliseconds(executor)
            if name == "threads":
                print_row(name, idle, "", "", "")
                continue
            for count in (1000, 100_000):
                print_row(name, idle, *(f"{n:,}" for n in (count, *traffic(executor, count))))
