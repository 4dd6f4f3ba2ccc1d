import itertools
import time

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import mgen

WIDTHS, ROLL = np.array([45, 36, 31, 14]), 100
DEMAND = np.array([97, 610, 395, 211])


def packings(weights, capacity, bounds):
    counts = np.array(list(itertools.product(*(range(bound + 1) for bound in bounds))))
    return counts[counts @ weights <= capacity].astype(float)


def whole_optimum(costs, matrix, lower, upper):
    found = optimize.milp(
        costs, constraints=(matrix, lower, upper), integrality=np.ones(len(costs))
    )
    return found.fun if found.status == 0 else None


class Listed(mgen.BoundedOracle):
    """The best of a list of columns, so that every decision is obeyed by splitting bounds."""

    def __init__(self, costs, rows):
        self.costs, self.rows = costs, rows

    def price_within(self, duals, lower, upper):
        fits = np.flatnonzero(((self.rows >= lower) & (self.rows <= upper)).all(axis=1))
        if not len(fits):
            return mgen.Priced([], exact=True)
        best = fits[(duals.cost_weight * self.costs - self.rows @ duals.rows)[fits].argmin()]
        return mgen.Priced([mgen.Column(self.costs[best], self.rows[best])], exact=True)


def triangle():
    """Three rows and a column for each pair: the LP takes half of each, for 1.5."""
    rows = np.vstack([1 - np.eye(3), np.eye(3)])
    return mgen.LinearMaster(np.ones(3), np.ones(3)), Listed(np.ones(6), rows)


def plain_patterns(duals):
    table = packings(WIDTHS, ROLL, ROLL // WIDTHS)
    return mgen.Priced([mgen.Column(1, table[(table @ duals.rows).argmax()])], exact=True)


def test_a_plain_function_gets_a_solution_and_an_honest_bound():
    result = mgen.solve_integer(mgen.LinearMaster(DEMAND), plain_patterns)
    assert (result.status, result.objective, result.bound) == (
        "converged",
        453,
        pytest.approx(452.25),
    )
    assert (sum(w * c.coefficients for c, w in result.expand()) >= DEMAND).all()
    assert not (result.weights % 1).any()
    rounded = mgen.solve_integer(mgen.LinearMaster(DEMAND), plain_patterns, objective_step=1)
    assert (rounded.status, rounded.bound) == ("optimal", 453)


def test_a_heuristic_oracle_proves_nothing():
    def heuristic(duals):
        return mgen.Priced(plain_patterns(duals).columns)

    result = mgen.solve_integer(mgen.LinearMaster(DEMAND), heuristic, objective_step=1)
    assert (result.status, result.objective, result.bound) == ("converged", 453, None)


@pytest.mark.filterwarnings("ignore::mgen.ColumnLimitWarning")
def test_aggregates_never_reach_the_solution():
    master = mgen.LinearMaster(DEMAND, min_column_cost=1)
    result = mgen.solve_integer(master, mgen.KnapsackOracle(WIDTHS, ROLL), max_columns=3)
    assert result.objective == 453
    assert not any(isinstance(column, mgen.Aggregate) for column in result.columns)
    assert all(not (column.coefficients % 1).any() for column in result.columns)


@given(st.integers(0, 10**6), st.sampled_from(["table", "frontier", "listed"]), st.booleans())
def test_both_rules_match_the_whole_integer_program(seed, kind, is_pairwise):
    rng = np.random.default_rng(seed)
    weights, item_costs = rng.integers(25, 60, 7), rng.integers(0, 3, 7)
    demand = np.r_[1, rng.choice([1, 1, 1, 2], 6)]
    table = packings(weights, 100, demand)
    costs = 7 + table @ item_costs
    scale = 1.0 if kind == "table" else 1 / 3
    oracle = mgen.KnapsackOracle(
        weights * scale, 100 * scale, bounds=demand, cost=7, item_costs=item_costs
    )
    if kind == "listed":
        costs = costs + rng.random(len(costs))
        oracle = Listed(costs, table)
    rule = mgen.RyanFoster() if is_pairwise else mgen.VariableBranching()
    result = mgen.solve_integer(mgen.LinearMaster(demand, demand), oracle, branching=rule)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(whole_optimum(costs, table.T, demand, demand))


@given(st.integers(0, 10**6))
def test_the_knapsack_prices_around_boxes_exactly(seed):
    rng = np.random.default_rng(seed)
    weights, bounds = rng.integers(1, 9, 5), rng.integers(1, 3, 5)
    pairs = [rng.choice(5, 2, replace=False).tolist() for _ in range(5)]
    boxes = [mgen.Box(((one, 1, np.inf), (other, -np.inf, 1))) for one, other in pairs[2:]]
    decisions = mgen.Decisions(
        [
            mgen.Together(*pairs[0]),
            mgen.Apart(*pairs[1]),
            mgen.VariableBound(0, 2, lower=rng.integers(2)),
            *(mgen.Count(box, lower=1) for box in [*boxes, mgen.Box(())]),
        ]
    )
    rows = [decision.row for decision in decisions if decision.row]
    rows.append(mgen.Row(mgen.Linear({0: 1, 3: -2}), lower=0))
    added = {"added_rows": rows, "added_duals": rng.normal(size=5)}
    duals = mgen.Duals(rng.normal(0.5, 1, 5), decisions=decisions, **added)
    everything = [mgen.Column(1, counts) for counts in packings(weights, 14, bounds)]
    least = min([0, *(duals.column_cost(column, 0) for column in everything)])
    for scale in (1, 1 / 3):
        priced = mgen.KnapsackOracle(weights * scale, 14 * scale, bounds=bounds).price(duals)
        found = [duals.column_cost(column, 0) for column in priced.columns]
        assert priced.exact
        assert min([0, *found]) == pytest.approx(least)
        assert all(decision.allows(c) for decision in decisions for c in priced.columns)


def test_integer_infeasibility_is_proven_only_by_branching():
    def pairs_only():
        return mgen.LinearMaster(np.ones(3), np.ones(3)), Listed(np.ones(3), 1 - np.eye(3))

    assert mgen.solve_integer(*pairs_only()).status == "stalled"
    assert mgen.solve_integer(*pairs_only(), branching=mgen.RyanFoster()).status == "infeasible"


def test_a_rule_of_ones_own_with_a_row():
    class Limit(mgen.Decision):
        def __init__(self, **sides):
            self.row = mgen.Row(lambda column: 1.0, **sides)

    def on_the_number_of_columns(node):
        total = node.weights.sum()
        return [Limit(lower=np.ceil(total)), Limit(upper=np.floor(total))] if total % 1 else []

    def oracle(duals):
        return mgen.Priced(
            map(mgen.Column, np.ones(6), triangle()[1].rows, strict=True), exact=True
        )

    result = mgen.solve_integer(triangle()[0], oracle, branching=on_the_number_of_columns)
    assert (result.status, result.objective) == ("optimal", 2)


def test_an_oracle_that_ignores_the_decisions_is_named():
    master, listed = triangle()

    def deaf(duals):
        return listed.price_within(duals, -np.inf, np.inf)

    with pytest.raises(mgen.OracleError, match=r"deaf.*forbids") as caught:
        mgen.solve_integer(master, deaf, branching=mgen.RyanFoster())
    assert caught.value.partial_result.objective == 2


def test_counts_are_kept_from_an_oracle_that_cannot_price_them():
    rule = mgen.VariableBranching()
    result = mgen.solve_integer(mgen.LinearMaster(DEMAND), plain_patterns, branching=rule)
    assert result.status == "converged"
    assert "BoundedOracle" in result.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"branching": lambda node: [mgen.Decision()]}, "does not cut off"),
        ({"branching": mgen.RyanFoster}, "such as"),
        ({"objective_step": 0.7}, "is false"),
        ({"start": [(mgen.Column(1, [1, 1, 0]), 1)]}, "not a feasible"),
        ({"max_nodes": 0}, "max_nodes"),
        ({"cuts": mgen.SubsetRowCuts}, "cuts must be a function"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mgen.solve_integer(*triangle(), **options)


def test_ryan_foster_wants_a_promise_for_covering_rows():
    with pytest.raises(ValueError, match="covering=True"):
        mgen.solve_integer(
            mgen.LinearMaster(np.ones(3)), triangle()[1], branching=mgen.RyanFoster()
        )


def test_limits_keep_the_best_solution():
    rule = mgen.RyanFoster()
    result = mgen.solve_integer(*triangle(), branching=rule, max_nodes=1)
    assert (result.status, result.objective, result.bound) == (
        "iteration_limit",
        2,
        pytest.approx(1.5),
    )
    stopped = mgen.solve_integer(*triangle(), branching=rule, callback=lambda step: step.objective)
    assert (stopped.status, stopped.objective) == ("interrupted", 2)


def test_a_time_limit_in_the_root_still_gives_a_solution():
    rng = np.random.default_rng(0)
    knapsack = mgen.KnapsackOracle(rng.integers(20, 400, 60), 1000, n_columns=1)

    def slow(duals):
        time.sleep(0.02)
        return knapsack.price(duals)

    knapsack.price(mgen.Duals(np.ones(60)))
    master = mgen.LinearMaster(
        np.full(60, 3), columns=map(mgen.Column, np.ones(60), np.eye(60), strict=True)
    )
    result = mgen.solve_integer(master, slow, time_limit=0.5)
    assert result.status == "time_limit"
    assert result.objective < 180


def test_an_unbounded_master_needs_an_integer_solution():
    master = mgen.LinearMaster([0.5], maximize=True)
    result = mgen.solve_integer(master, Listed(np.ones(1), np.ones((1, 1))))
    assert (result.status, result.objective) == ("unbounded", np.inf)


def test_pyomo_front_ends_branch_on_both_kinds_of_variable():
    model = pyo.ConcreteModel()
    model.bought = pyo.Var(range(4), domain=pyo.NonNegativeIntegers)
    demand, prices = [3, 5, 2, 4], [0.6, 0.4, 0.45, 0.3]
    model.rows = pyo.Constraint(range(4), rule=lambda m, row: m.bought[row] == demand[row])
    model.cost = pyo.Objective(expr=sum(p * model.bought[i] for i, p in enumerate(prices)))
    pattern = pyo.ConcreteModel()
    pattern.count = pyo.Var(range(4), domain=pyo.NonNegativeIntegers)
    pattern.fits = pyo.Constraint(
        expr=sum(w * pattern.count[i] for i, w in enumerate(WIDTHS)) <= ROLL
    )
    result = mgen.solve_integer(
        mgen.PyomoMaster(model, model.rows, allow_integers=True),
        mgen.PyomoOracle(pattern, cost=1, coefficients=pattern.count),
        branching=mgen.VariableBranching(),
    )
    table = packings(WIDTHS, ROLL, ROLL // WIDTHS)
    matrix = np.hstack([table.T, np.eye(4)])
    optimum = whole_optimum(np.r_[np.ones(len(table)), prices], matrix, demand, demand)
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))
    assert pyo.value(model.cost) + result.weights.sum() == pytest.approx(optimum)


def test_a_heuristic_of_ones_own_is_heard_but_checked():
    def offer(*rows):
        def heuristic(known, seconds):
            assert known[0].objective == pytest.approx(1.5)
            columns = [mgen.Column(1, row, payload="mine") for row in rows]
            return mgen.Candidate(len(rows), columns, np.ones(len(rows)), None)

        return mgen.solve_integer(*triangle(), heuristic=heuristic, objective_step=1)

    assert [column.payload for column in offer([1, 1, 0], [0, 0, 1]).columns] == ["mine", "mine"]
    assert offer([1, 1, 0]).objective == 2


def test_no_time_at_all_is_a_time_limit():
    assert mgen.solve_integer(*triangle(), time_limit=0).status == "time_limit"


def test_a_large_offset_hides_no_gap():
    start = [(mgen.Column(1, row), count) for row, count in zip(np.eye(4), DEMAND, strict=True)]
    master, oracle = mgen.LinearMaster(DEMAND, offset=1e14), mgen.KnapsackOracle(WIDTHS, ROLL)
    assert mgen.solve_integer(master, oracle, start=start, gap=0).objective == 1e14 + 453


def test_a_huge_knapsack_is_not_overfilled_by_one():
    oracle = mgen.KnapsackOracle([5e12 + 1, 5e12], 1e13, bounds=1)
    assert oracle.price(mgen.Duals(np.ones(2))).columns[0].coefficients.sum() == 1


@pytest.mark.parametrize("seed", range(30))
def test_candidates_obey_every_decision(seed):
    random = np.random.default_rng(seed)
    is_partition = seed % 2 == 0
    drawn = random.integers(1, 2 if is_partition else 4, (6, 25)) * (random.random((6, 25)) < 0.4)
    matrix, costs = np.c_[drawn, np.eye(6)], np.r_[random.integers(3, 9, 25), np.full(6, 9)]
    demand = np.ones(6) if is_partition else random.integers(1, 9, 6)
    whole = optimize.milp(costs, constraints=(matrix, demand, demand), integrality=1)
    result = mgen.solve_integer(
        mgen.LinearMaster(demand, demand),
        mgen.CandidateOracle(costs, matrix if seed % 3 else sparse.csc_array(matrix), n_columns=2),
        branching=mgen.RyanFoster() if is_partition else mgen.VariableBranching(),
    )
    assert (result.status, result.objective) == ("optimal", round(whole.fun))


def test_a_rule_that_cannot_branch_loses_no_solution():
    widths, demand = np.array([45, 36, 31, 14]), [97, 610, 395, 211]
    patterns = np.array([p for p in np.ndindex(8, 8, 8, 8) if widths @ p <= 100])

    def best(duals):
        return mgen.Priced([mgen.Column(1, patterns[(patterns @ duals.rows).argmax()])], exact=True)

    for rule in (None, mgen.VariableBranching()):
        assert mgen.solve_integer(mgen.LinearMaster(demand), best, branching=rule).objective == 453
    cut_short = mgen.solve_integer(mgen.LinearMaster(demand), best, max_iterations=2)
    assert cut_short.status == "iteration_limit"
