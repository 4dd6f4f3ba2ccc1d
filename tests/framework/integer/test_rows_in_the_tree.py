"""Cuts, lazy rows and branching rows, and the master that the tree runs on."""

import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from random_partitions import TwoStage, partitioning_optimum, random_partitioning
from reference import best_of
from scipy import optimize

import mgen
from mgen.integer import pool

COSTS, MATRIX = random_partitioning(7, n_rows=9)
OPTIMUM = partitioning_optimum(COSTS, MATRIX)


def partitioning(kind=mgen.LinearMaster):
    return kind(np.ones(len(MATRIX)), 1)


def candidates():
    return mgen.CandidateOracle(COSTS, MATRIX)


def test_an_oracle_that_misses_a_rows_dual_gets_the_remedy():
    master = partitioning()
    with pytest.raises(mgen.OracleError, match=r"best_column.*did not price.*column_cost"):
        mgen.solve_integer(master, best_of(COSTS, MATRIX), cuts=mgen.SubsetRowCuts(master))
    assert not master.generated_rows


@pytest.mark.parametrize(
    "wrap", [mgen.ColumnPool, lambda last: mgen.Cascade(candidates_once, last)]
)
def test_a_wrapper_does_not_cover_for_its_oracle(wrap):
    master = partitioning()
    with pytest.raises(mgen.OracleError, match="did not price"):
        mgen.solve_integer(master, wrap(best_of(COSTS, MATRIX)), cuts=mgen.SubsetRowCuts(master))


def candidates_once(duals):
    duals.column_cost(mgen.Column(1, MATRIX[:, 0]))
    return mgen.Priced()


def test_a_heuristic_may_miss_rows_and_proves_nothing():
    master = partitioning()
    oracle = best_of(COSTS, MATRIX, exact=False)
    result = mgen.solve_integer(master, oracle, cuts=mgen.SubsetRowCuts(master))
    assert result.bound is None
    assert result.objective >= OPTIMUM


def routes(seed):
    places = np.random.default_rng(seed).integers(0, 30, (7, 2))
    length = np.hypot(*(places[:, None] - places).T).round()
    stops = [each for k in (1, 2, 3) for each in itertools.permutations(range(1, 7), k)]
    return [
        (length[(0, *s), (*s, 0)].sum(), s, list(itertools.pairwise((0, *s, 0)))) for s in stops
    ]


@pytest.mark.parametrize("is_linear", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_route_and_its_reverse_are_two_columns(seed, is_linear):
    columns = []
    for cost, stops, arcs in routes(seed):
        covers, variables = {stop - 1: 1 for stop in stops}, {7 * i + j: 1 for i, j in arcs}
        own = (variables,) if is_linear else ()
        columns.append((mgen.Point if is_linear else mgen.Column)(cost, covers, *own, payload=arcs))

    def oracle(duals):
        if not is_linear:
            return mgen.Priced(sorted(columns, key=duals.column_cost)[:5], exact=True)
        prices = duals.variable_prices(49)

        def reduced(route):
            return (
                duals.reduced_cost(route.cost, route.coefficients)
                - prices[[*route.variables]].sum()
            )

        return mgen.Priced(sorted(columns, key=reduced)[:5], exact=True)

    def on_an_arc(node):
        flow = np.zeros((7, 7))
        for column, weight in zip(node.columns, node.weights, strict=True):
            flow[tuple(zip(*column.payload, strict=True))] += weight
        number = int(np.abs(flow - flow.round()).argmax())
        uses = mgen.Linear({number: 1}) if is_linear else lambda c: divmod(number, 7) in c.payload
        sides = {"lower": np.ceil(flow.flat[number])}, {"upper": flow.flat[number] // 1}
        return [mgen.Decision(row=mgen.Row(uses, **side)) for side in sides]

    master = mgen.LinearMaster(np.ones(6), 1)
    result = mgen.solve_integer(master, oracle, branching=on_an_arc, objective_step=1)
    costs, matrix = zip(*((c.cost, c.dense(6)) for c in columns), strict=True)
    assert (result.status, result.objective) == (
        "optimal",
        partitioning_optimum(costs, np.array(matrix).T),
    )


def test_the_tree_runs_on_the_users_master_and_gives_it_back():
    class Counting(mgen.LinearMaster):
        n_in_nodes = n_finished = 0

        def solve(self, request):
            solution = super().solve(request)
            self.n_in_nodes += bool(solution.duals.decisions)
            return solution

        def finish(self, result):
            self.n_finished += 1

    master = partitioning(Counting)
    master.max_total_weight = 9
    root = mgen.solve(partitioning(), candidates()).objective
    assert (
        mgen.solve_integer(master, candidates(), branching=mgen.RyanFoster()).objective == OPTIMUM
    )
    assert (master.n_in_nodes > 0, master.n_finished, master.max_total_weight) == (True, 1, 9)
    assert mgen.solve(master, candidates()).objective == pytest.approx(root)
    assert (
        mgen.solve_integer(master, candidates(), branching=mgen.RyanFoster()).objective == OPTIMUM
    )


@pytest.mark.parametrize("seed", range(8))
def test_every_solution_passes_separate_whoever_found_it(seed):
    costs, matrix = random_partitioning(seed, n_rows=8)
    clashes = np.random.default_rng(seed).random((6, len(costs))) < 0.3
    rows = [
        mgen.Row(lambda column, clash=clash: clash[column.payload], upper=1) for clash in clashes
    ]

    def only_when_whole(candidate):
        return rows if np.allclose(candidate.weights, candidate.weights.round()) else []

    result = mgen.solve_integer(
        mgen.LinearMaster(np.ones(8), 1),
        mgen.CandidateOracle(costs, matrix),
        branching=mgen.RyanFoster(),
        separate=only_when_whole,
    )
    whole = optimize.milp(costs, constraints=[(matrix, 1, 1), (clashes, 0, 1)], integrality=1)
    assert result.objective == (None if whole.fun is None else round(whole.fun))


def test_a_start_must_pass_separate():
    column, row = mgen.Column(1, [1]), mgen.Row(lambda column: 1, upper=1)
    with pytest.raises(ValueError, match="not a feasible"):
        mgen.solve_integer(
            mgen.LinearMaster([1]), [], start=[(column, 2)], separate=lambda _: [row]
        )


def test_a_cut_that_removes_a_solution_is_refused():
    def too_deep(candidate):
        return [mgen.Row(lambda column: column.cost, lower=10 * OPTIMUM)]

    with pytest.raises(ValueError, match="removes an integer solution"):
        mgen.solve_integer(partitioning(), candidates(), branching=mgen.RyanFoster(), cuts=too_deep)


def test_cuts_see_converged_lps_and_stop_when_they_tail_off():
    objectives, steps = [], itertools.count(1)

    def feeble(candidate):
        objectives.append(candidate.objective)
        return [mgen.Row(lambda column: column.cost, lower=objectives[0] + 1e-4 * next(steps))]

    mgen.solve_integer(partitioning(), candidates(), cuts=feeble)
    assert objectives[0] == pytest.approx(mgen.solve(partitioning(), candidates()).objective)
    assert len(objectives) == 3


def test_idle_rows_rest_in_the_pool_and_come_back(monkeypatch):
    monkeypatch.setattr(pool, "_LIFETIME", 1)
    has_shrunk = False
    for seed in range(12):
        problem = TwoStage(seed)
        result = mgen.solve_integer(problem.master(), [], separate=problem.benders)
        assert result.objective == pytest.approx(problem.optimum())
        has_shrunk |= (np.diff([record.cuts for record in result.history]) < 0).any()
    assert has_shrunk


def test_cuts_reach_oracles_in_other_processes():
    master = partitioning()
    with ProcessPoolExecutor(1) as processes:
        options = {"branching": mgen.RyanFoster(), "cuts": mgen.SubsetRowCuts(master)}
        result = mgen.solve_integer(master, candidates(), executor=processes, **options)
    assert result.objective == OPTIMUM


@pytest.mark.parametrize("rows", [None, [0, 1, 2]])
@pytest.mark.parametrize("hours", [7.5, -1, 8])
def test_ryan_foster_leaves_a_budget_row_alone(hours, rows):
    crews = zip([(0, 1), (1, 2), (0, 2), (0,), (1,), (2,)], [hours, 8, 8, 4, 4, 4], strict=True)
    columns = [mgen.Column(1, dict.fromkeys(legs, 1) | {3: time}) for legs, time in crews]

    def oracle(duals):
        assert all(isinstance(each, mgen.Together | mgen.Apart) for each in duals.decisions)
        return mgen.Priced([c for c in columns if duals.column_cost(c) < np.inf], exact=True)

    master = mgen.LinearMaster([1, 1, 1, -np.inf], [1, 1, 1, 100])
    assert mgen.solve_integer(master, oracle, branching=mgen.RyanFoster(rows=rows)).objective == 2
    with pytest.raises(ValueError, match="row 3 can be covered more than once"):
        mgen.solve_integer(master, oracle, branching=mgen.RyanFoster(rows=[0, 3]))


def test_the_same_input_gives_the_same_tree_however_slow_the_clock(monkeypatch):
    costs, matrix = random_partitioning(3, n_rows=30)

    def trace():
        master, oracle = mgen.LinearMaster(np.ones(30), 1), mgen.CandidateOracle(costs, matrix)
        result = mgen.solve_integer(master, oracle, branching=mgen.RyanFoster(), max_nodes=20)
        return [
            (record.objective, record.bound, record.columns, record.nodes)
            for record in result.history
        ]

    first, ticks = trace(), itertools.count()
    monkeypatch.setattr("time.perf_counter", lambda: 7.0 * next(ticks))
    assert first[-1][-1] > 8
    assert trace() == first


def test_the_history_accounts_for_the_time_and_progress_shows_the_tree(capsys):
    master = partitioning()
    options = {"branching": mgen.RyanFoster(), "cuts": mgen.SubsetRowCuts(master, max_cuts=1)}
    result = mgen.solve_integer(master, candidates(), progress=True, **options)
    table = result.history.to_frame()
    parts = table[["master_seconds", "pricing_seconds", "other_seconds"]].to_numpy()
    assert parts.sum() == pytest.approx(table.seconds.iloc[-1])
    assert (table.nodes.iloc[-1], table.open_nodes.iloc[-1]) == (result.n_nodes, 0)
    assert {"nodes", "open", "cuts"} <= set(capsys.readouterr().err.split())


def test_an_oracle_reads_the_accuracy_and_the_incumbent():
    seen, inner = [], candidates()

    def oracle(duals):
        seen.append((bool(duals.decisions), duals.accuracy, duals.incumbent))
        return inner.price(duals)

    mgen.solve_integer(partitioning(), oracle, branching=mgen.RyanFoster())
    assert seen[0] == (False, np.inf, np.inf)
    assert any(accuracy < np.inf for _, accuracy, _ in seen)
    in_nodes = [incumbent for is_node, _, incumbent in seen if is_node]
    assert OPTIMUM <= min(in_nodes) < np.inf
