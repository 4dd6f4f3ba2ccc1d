import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mgen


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
