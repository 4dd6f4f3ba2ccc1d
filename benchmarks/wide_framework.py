"""The continuous framework beside its peers, on generated inputs of many shapes and sizes.

Each pair must agree on the optimum. A time is the median of three runs where a run is short, and
includes building the model. A peer is cut off at `LIMIT` seconds.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse

import mgen
from benchmarks import cutting_stock, cutting_stock_pyomo, semi_infinite
from benchmarks.common import print_header, print_row, timed
from benchmarks.sdp import as_sdpa
from benchmarks.sdp_peers import TOLERANCE, run_csdp
from benchmarks.wide_inputs import covering, random_graph, random_stock, sdp_of_graph
from mgen.problems import CvxpySDPSolver, max_cut_sdp, solve_sdp

LIMIT = 10.0
Answer = tuple[float, float] | None  # seconds and optimum, or None when cut off


class Case(NamedTuple):
    name: str
    ours: Callable[[], float]
    peer_name: str
    peer: Callable[[], Answer]
    agreement: float = 1e-5


def optimum(result: Any) -> float:
    assert result.status in ("optimal", "converged"), result.message
    return result.objective


def clocked(job: Callable[..., float], *arguments: Any) -> Callable[[], Answer]:
    return partial(timed, partial(job, *arguments))


def quiet_highs(**options: Any) -> highspy.Highs:
    model = highspy.Highs()
    for name, value in ({"output_flag": False} | options).items():
        model.setOptionValue(name, value)
    return model


def stock_cases() -> Iterator[Case]:
    for count, roll in ((5, 100), (40, 500), (150, 2000), (400, 2000), (30, 200_000)):
        stock = random_stock(count, roll)
        name, loop = (
            f"cutting stock, {count} widths, roll {roll:,}",
            clocked(cutting_stock.by_hand, stock),
        )
        ours = partial(cutting_stock.with_one_pattern, stock)
        yield Case(f"{name}, own oracle", lambda f=ours: optimum(f()), "HiGHS loop", loop)
        if count in (5, 40):
            ours = partial(cutting_stock_pyomo.with_mgen, stock)
            loop = clocked(cutting_stock_pyomo.by_hand, stock)
            yield Case(f"{name}, Pyomo", lambda f=ours: optimum(f()), "Pyomo loop", loop)


def whole_lp(costs: np.ndarray, matrix: Any, demand: np.ndarray, n_blocks: int) -> Answer:
    """The faster of HiGHS's simplex and interior-point methods, on all the columns."""
    count, answers = len(costs), []
    convexity = sparse.kron(sparse.eye_array(n_blocks), np.ones((1, count // max(n_blocks, 1))))
    whole = sparse.vstack([sparse.csc_array(matrix), *[convexity][:n_blocks]], format="csc")
    lower, upper = np.r_[demand, np.ones(n_blocks)], np.r_[demand + np.inf, np.ones(n_blocks)]
    for solver in ("simplex", "ipm"):
        started = time.perf_counter()
        limit = min([LIMIT, *(seconds for seconds, _ in answers)])
        model = quiet_highs(solver=solver, time_limit=limit, presolve="off")
        model.addRows(len(lower), lower, upper, 0, [], [], [])
        entries = whole.nnz, whole.indptr[:-1], whole.indices, whole.data
        model.addCols(count, costs, np.zeros(count), np.full(count, np.inf), *entries)
        model.run()
        if model.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            answers.append((time.perf_counter() - started, model.getObjectiveValue()))
    return min(answers, default=None)


def best_of(costs: np.ndarray, columns: np.ndarray) -> Callable[[mgen.Duals], mgen.Priced]:
    def best_column(duals: mgen.Duals) -> mgen.Priced:
        best = (duals.cost_weight * costs - columns @ duals.rows).argmin()
        return mgen.Priced([mgen.Column(costs[best], columns[best])], exact=True)

    return best_column


def with_own_oracles(costs: np.ndarray, matrix: Any, demand: np.ndarray, n_blocks: int) -> float:
    parts = (np.split(each, max(n_blocks, 1)) for each in (costs, matrix.T))
    master = mgen.LinearMaster(demand, blocks=n_blocks)
    return optimum(mgen.solve(master, list(map(best_of, *parts, strict=True))))


def loop_by_hand(costs: np.ndarray, matrix: Any, demand: np.ndarray, n_blocks: int) -> float:
    """One column a block and iteration on a kept model, from big-M columns."""
    n_rows, model = len(demand), quiet_highs(simplex_strategy=4)
    lower, upper = np.r_[demand, np.ones(n_blocks)], np.r_[demand + np.inf, np.ones(n_blocks)]
    rows, ones = np.arange(len(lower)), np.ones(len(lower))
    model.addRows(len(rows), lower, upper, 0, [], [], [])
    model.addCols(len(rows), 1e3 * ones, 0 * ones, np.inf * ones, len(rows), rows, rows, ones)
    parts = list(
        zip(*(np.split(each, max(n_blocks, 1)) for each in (costs, matrix.T)), strict=True)
    )
    while True:
        model.run()
        duals, held = np.array(model.getSolution().row_dual), model.getNumCol()
        value = model.getObjectiveValue()
        for block, (own_costs, columns) in enumerate(parts):
            reduced = own_costs - columns @ duals[:n_rows]
            if (
                reduced[best := reduced.argmin()]
                < (duals[n_rows + block] if n_blocks else 0) - 1e-6
            ):
                used = columns[best].nonzero()[0]
                values = columns[best, used]
                if n_blocks:
                    used, values = np.append(used, n_rows + block), np.append(values, 1.0)
                model.addCol(own_costs[best], 0, np.inf, len(used), used, values)
        if model.getNumCol() == held:
            return value


def with_candidates(costs: np.ndarray, matrix: Any, demand: np.ndarray, unit: float = 1) -> float:
    """`unit` scales the costs, and spreads the rows' units from its inverse to itself."""
    units = np.geomspace(1 / unit, unit, len(demand))
    oracle = mgen.CandidateOracle(unit * costs, sparse.diags_array(units) @ matrix)
    return optimum(mgen.solve(mgen.LinearMaster(units * demand), oracle)) / unit


def linear_cases() -> Iterator[Case]:
    shapes = {
        "tiny": (5, 50, 0.5, 0),
        "dense": (50, 20_000, 1.0, 0),
        "sparse": (200, 10_000, 0.03, 0),
        "50 blocks": (30, 10_000, 0.2, 50),
        "500 blocks": (30, 50_000, 0.2, 500),
    }
    for name, shape in shapes.items():
        costs, matrix, demand = covering(*shape)
        data = costs, np.asfortranarray(matrix.toarray()), demand, shape[-1]
        name, ours = f"LP, {name}, {shape[0]} × {shape[1]:,}", partial(with_own_oracles, *data)
        yield Case(f"{name}, own oracle", ours, "HiGHS loop", clocked(loop_by_hand, *data))
        if shape[-1]:
            yield Case(f"{name}, own oracle", ours, "whole LP", partial(whole_lp, *data))
    for shape, unit in (
        ((30, 300_000, 0.2), 1),
        ((500, 20_000, 0.01), 1),
        ((100, 20_000, 0.1), 1e6),
    ):
        data = covering(*shape, 0)
        name = f"LP, {shape[0]} × {shape[1]:,}{', badly scaled' * (unit > 1)}, `CandidateOracle`"
        ours, peer = partial(with_candidates, *data, unit), partial(whole_lp, *data, 0)
        yield Case(name, ours, "whole LP" + ", well scaled" * (unit > 1), peer)


def hull_cases() -> Iterator[Case]:
    """The point of a hull that is nearest to a target."""

    def by_hull(points: np.ndarray, target: np.ndarray) -> float:
        master = mgen.ConvexHullMaster(
            lambda x: np.square(x - target).sum(), lambda x: 2 * (x - target), 0 * target
        )
        return optimum(mgen.solve(master, mgen.CandidateOracle(0, points)))

    def by_cvxpy_master(points: np.ndarray, target: np.ndarray) -> float:
        x = cp.Variable(len(target))
        master = mgen.CvxpyMaster(cp.Problem(cp.Minimize(cp.sum_squares(x - target))), x, blocks=1)
        return optimum(mgen.solve(master, best_of(np.zeros(points.shape[1]), points.T)))

    def nearest(points: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
        weights = cp.Variable(points.shape[1], nonneg=True)
        distance = cp.sum_squares(points @ weights - target)
        value = cp.Problem(cp.Minimize(distance), [cp.sum(weights) == 1]).solve(cp.CLARABEL)
        return value, points @ weights.value - target

    def cvxpy_loop(points: np.ndarray, target: np.ndarray) -> float:
        held = [(target @ points).argmax()]
        while True:
            value, residual = nearest(points[:, held], target)
            held.append((slopes := residual @ points).argmin())
            if 2 * (residual @ (residual + target) - slopes.min()) <= 1e-6 * value:
                return value

    for shape in ((5, 50), (50, 5000), (200, 2000)):
        random = np.random.default_rng(shape)
        data, name = (
            (random.normal(size=shape), random.normal(size=shape[0])),
            "{} × {:,}".format(*shape),
        )
        whole = clocked(lambda *data: nearest(*data)[0], *data)
        yield Case(f"hull, {name}, `ConvexHullMaster`", partial(by_hull, *data), "Clarabel", whole)
        ours, loop = partial(by_cvxpy_master, *data), clocked(cvxpy_loop, *data)
        yield Case(f"hull, {name}, `CvxpyMaster`", ours, "CVXPY loop", loop)


def semi_infinite_cases() -> Iterator[Case]:
    def on_grid(costs: np.ndarray, families: list[mgen.ForAll]) -> Answer:
        rows, sides = semi_infinite.on_grid(families, semi_infinite.GRID)
        options = {"simplex_strategy": 4, "time_limit": LIMIT}
        answer = semi_infinite.highs(costs, rows, sides, "dual", options)
        return answer and (answer[0], costs @ answer[1])

    def solved(costs: np.ndarray, families: list[mgen.ForAll]) -> float:
        return optimum(mgen.solve_semi_infinite(costs, families))

    targets = {
        "exp": (np.exp, 3),
        "abs": (np.abs, 12),
        "Runge": (lambda t: 1 / (1 + 25 * t * t), 40),
    }
    for name, (target, count) in targets.items():
        basis = partial(np.polynomial.chebyshev.chebvander, deg=count - 1)
        data = np.eye(count + 1)[-1], semi_infinite.within(basis, target, (-1, 1))
        ours, peer = partial(solved, *data), partial(on_grid, *data)
        yield Case(f"minimax, {name}, {count} terms", ours, "HiGHS on a grid", peer, 1e-4)
    data = semi_infinite.low_pass(101)
    yield Case(
        "FIR, 101 taps", partial(solved, *data), "HiGHS on a grid", partial(on_grid, *data), 1e-3
    )


def sdp_cases() -> Iterator[Case]:
    graphs = [("theta", 20, 0.3), ("theta", 70, 0.2), ("theta", 120, 0.05), ("theta", 120, 0.5)]
    graphs += [("theta", 250, 0.1), ("theta", 450, 0.005), ("bisection", 60, 0.1)]
    graphs += [("bisection", 200, 0.05), ("bisection", 700, 0.01), ("max-cut", 20, 0.3)]
    for kind, size, density in [*graphs, ("max-cut", 1200, 0.01)]:
        graph = random_graph(size, density)
        program = max_cut_sdp(graph) if kind == "max-cut" else sdp_of_graph(kind, graph)
        ours, peer = partial(solve_sdp, program), partial(run_csdp, as_sdpa(program), LIMIT)
        name = f"{kind}, {size} nodes, {graph.nnz // 2:,} edges"
        yield Case(name, lambda f=ours: optimum(f()), "CSDP", peer, 2e-3)

    def through_cvxpy(kind: str, graph: Any, **options: Any) -> float:
        matrix, edges = cp.Variable(graph.shape, PSD=True), sparse.triu(graph).nonzero()
        if kind == "theta":
            goal, limits = cp.sum(matrix), [cp.trace(matrix) == 1, matrix[edges] == 0]
        else:
            goal, limits = cp.sum(1 - matrix[edges]) / 2, [cp.diag(matrix) == 1]
        return cp.Problem(cp.Maximize(goal), limits).solve(**options)

    for kind, size in (("theta", 30), ("theta", 100), ("max-cut", 150)):
        solve = partial(through_cvxpy, kind, random_graph(size, 0.1))
        ours, peer = (
            partial(solve, solver=CvxpySDPSolver()),
            partial(solve, solver="SCS", eps=TOLERANCE),
        )
        yield Case(f"{kind}, {size} nodes, through CVXPY", ours, "SCS", clocked(peer), 2e-3)


def first_run_case() -> Case:
    """A whole process, with its imports, for an LP of one row."""
    ours = "import mgen; mgen.solve(mgen.LinearMaster([1]), mgen.CandidateOracle(1, [[1]]))"
    theirs = "import highspy; h = highspy.Highs(); h.silent(); h.addVar(1, 2); h.run()"

    def process(code: str) -> float:
        return subprocess.check_call([sys.executable, "-c", code])

    return Case(
        "a new process, tiny LP", partial(process, ours), "highspy", clocked(process, theirs)
    )


def run(data: Path) -> None:
    """Print the table."""
    print_header("case", "mgen s", "peer", "peer s", "ratio")
    for cases in (stock_cases, linear_cases, hull_cases, semi_infinite_cases, sdp_cases):
        for case in cases():
            compare(case)
    compare(first_run_case())


def compare(case: Case) -> None:
    """Print one row. The first of three runs may load compiled code."""
    seconds, value = timed(case.ours)
    if seconds < 2:
        seconds, value = timed(case.ours, 3 if seconds < 0.5 else 1)
    answer = case.peer()
    if answer is None:
        print_row(
            case.name, seconds, case.peer_name, f"over {LIMIT:g}", f"over {LIMIT / seconds:.3g}"
        )
        return
    if answer[0] < 0.5:
        answer = sorted(filter(None, [answer, case.peer(), case.peer()]))[1]
    assert abs(value - answer[1]) <= case.agreement * abs(value), (case.name, value, answer)
    print_row(case.name, seconds, case.peer_name, answer[0], answer[0] / seconds)
