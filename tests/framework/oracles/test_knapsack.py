import itertools
import signal
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mgen
from mgen.numerics import knapsack_branching


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from([1, 6, 0.1, 1e9 + 0.5]), st.sampled_from([1, -1, 0]))
def test_finds_the_best_packing_and_only_packings(seed, unit, cost_weight):
    random = np.random.default_rng(seed)
    size, capacity = random.integers(1, 6), random.integers(0, 40)
    weights, bounds = random.integers(0, 15, size), random.integers(0, 5, size)
    item_costs, duals = random.normal(size=size), mgen.Duals(random.normal(1, 2, size), cost_weight)
    packings = [x for x in itertools.product(*map(range, bounds + 1)) if weights @ x <= capacity]

    oracle = mgen.KnapsackOracle(
        weights * unit, capacity * unit, bounds=bounds, cost=2, item_costs=item_costs
    )
    columns = oracle.price(duals).columns
    assert all(tuple(column.coefficients) in packings for column in columns)
    assert min(duals.reduced_cost(c.cost, c.coefficients) for c in columns) == pytest.approx(
        min(duals.reduced_cost(2 + item_costs @ x, x) for x in packings)
    )


def test_an_item_that_fits_no_roll_is_proven_infeasible():
    result = mgen.solve(mgen.LinearMaster([1, 1]), mgen.KnapsackOracle([3, 11], 10))
    assert result.status == "infeasible"


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"weights": [1, -1]}, "not negative"),
        ({"weights": [1, 0]}, "weight 0 needs one"),
        ({"capacity": np.nan}, "capacity"),
        ({"bounds": [1, 2, 3]}, "bounds must be one number, or one for each"),
    ],
)
def test_bad_input_is_named(arguments, fault):
    with pytest.raises(ValueError, match=fault):
        mgen.KnapsackOracle(**{"weights": [1, 2], "capacity": 5} | arguments)


@pytest.mark.parametrize("widest_frontier", [None, 4, 10**6])
@pytest.mark.parametrize("size", [2 * 10**9, 2**53])
def test_near_ties_match_enumeration(size, widest_frontier, monkeypatch):
    if widest_frontier:  # the first search gives up at once, and every slice is short
        monkeypatch.setattr(knapsack_branching, "_FIRST_STEPS_AN_ITEM", 1)
        monkeypatch.setattr(knapsack_branching, "STEPS_A_SLICE", 7)
        monkeypatch.setattr(knapsack_branching, "_WIDEST_FRONTIER", widest_frontier)
    for seed in range(60):
        random = np.random.default_rng(seed)
        coarse, bounds = random.integers(1, 20, 7), random.integers(1, 3, 7)
        weights = coarse * (size // 20) + random.integers(0, 3, 7)
        packings = np.indices(bounds + 1).reshape(7, -1).T
        capacity = int(random.choice(packings @ weights)) + int(random.integers(0, 2))
        values = [weights % 10**10, coarse + 1, random.normal(1, 1, 7)][seed % 3].astype(float)
        lower = random.integers(0, 2, 7) * (seed % 4 == 0)
        fitting = packings[(packings @ weights <= capacity) & (packings >= lower).all(axis=1)]

        oracle = mgen.KnapsackOracle(weights, capacity, bounds=bounds)
        answer = oracle.price_within(mgen.Duals(values), lower + 0.0, np.full(7, np.inf))
        assert answer.exact
        assert len(answer.columns) == min(len(fitting), 1)
        for column in answer.columns:
            assert column.coefficients.tolist() in fitting.tolist()
            assert column.coefficients @ values == pytest.approx(max(fitting @ values), rel=1e-13)


def test_counts_of_billions():
    answer = mgen.KnapsackOracle([3, 5], 10**12 + 1).price(mgen.Duals([3.0, 4.9]))
    assert answer.columns[0].coefficients.tolist() == [(10**12 - 4) // 3, 1]


def endless_search(around_boxes):
    """An oracle, duals at which no bound prunes, and the worth of some packing."""
    if around_boxes:  # every packing needs the costly last item, which shows only at the end
        without_last = mgen.Box((*((item, 0, 1) for item in range(59)), (59, 0, 0)))
        decisions = mgen.Decisions([mgen.Count(without_last, upper=0)])
        duals = mgen.Duals(np.r_[np.ones(59), -5], decisions=decisions)
        return mgen.KnapsackOracle(np.ones(60), 30, bounds=1), duals, 29 - 5
    weights = np.random.default_rng(0).integers(10**12, 2 * 10**12, 80)
    oracle = mgen.KnapsackOracle(np.r_[4 * weights, 1], 4 * int(weights[::2].sum()) + 3, bounds=1)
    return oracle, mgen.Duals(np.r_[weights, 0.0]), weights[::2].sum()


@pytest.mark.parametrize("around_boxes", [False, True])
def test_at_the_time_limit_the_answer_is_inexact_and_its_bound_true(around_boxes):
    oracle, duals, worth = endless_search(around_boxes)
    oracle.price(duals.replace(seconds_left=0.0))  # compiles
    started = time.process_time()
    answer = oracle.price(duals.replace(seconds_left=0.1))
    assert time.process_time() - started < 1
    assert not answer.exact
    assert -np.inf < answer.reduced_cost_bound <= 1 - worth
    assert all(oracle.revalidate(column) for column in answer.columns)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize("around_boxes", [False, True])
def test_ctrl_c_ends_a_search(around_boxes):
    oracle, duals, _ = endless_search(around_boxes)
    oracle.price(duals.replace(seconds_left=0.0))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.4)
    started = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            oracle.price(duals.replace(seconds_left=30.0))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - started < 2


def test_columns_from_elsewhere_are_costed_again_or_refused():
    oracle = mgen.KnapsackOracle(
        [10**15, 10**15 + 1, 1], 2 * 10**15, bounds=2, item_costs=[1, 2, 3]
    )
    for coefficients in ([2, 0, 0], {0: 2}):
        fresh = oracle.revalidate(mgen.Column(0, coefficients, payload="mine"))
        assert (fresh.cost, fresh.coefficients.tolist(), fresh.payload) == (3, [2, 0, 0], "mine")
    for foreign in ([1, 1, 0], [0, 0, 3], [0.5, 0, 0], [-1, 0, 0], [1, 0], {3: 1}):
        assert oracle.revalidate(mgen.Column(1, foreign)) is None
