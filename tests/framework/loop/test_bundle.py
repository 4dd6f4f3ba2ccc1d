import numpy as np
import pytest
from reference import best_of, covering

import mgen


def assert_recoverable(result, costs, matrix, demand):
    weights = np.zeros(len(costs))
    for column, weight in result.expand():
        weights[column.payload] += weight
    assert (matrix @ weights >= demand - 1e-6).all()
    assert costs @ weights == pytest.approx(result.objective)


@pytest.mark.parametrize(
    ("limit", "gap", "promise"), [(24, 1e-6, {}), (8, 1e-3, {"min_column_cost": 1})]
)
def test_the_limit_is_kept_and_the_solution_recovered(limit, gap, promise):
    costs, matrix, demand, optimum = covering(n_rows=20, n_columns=400)
    master = mgen.LinearMaster(demand, **promise)
    result = mgen.solve(master, best_of(costs, matrix), max_columns=limit, gap=gap)
    assert result.status == "optimal"
    assert result.bound <= optimum * (1 + 1e-8) <= result.objective * (1 + 2e-8)
    assert max(record.columns for record in result.history) <= limit
    assert any(isinstance(column, mgen.Aggregate) for column in result.columns) == (limit == 8)
    assert_recoverable(result, costs, matrix, demand)


@pytest.mark.parametrize("options", [{"max_columns": 1}, {"max_columns": 3, "stabilization": None}])
def test_a_limit_that_cannot_be_kept_is_reported(options):
    costs, matrix, demand, optimum = covering()
    with pytest.warns(mgen.ColumnLimitWarning, match="cannot be kept"):
        result = mgen.solve(mgen.LinearMaster(demand), best_of(costs, matrix), **options)
    assert result.objective == pytest.approx(optimum, rel=1e-6)
    assert "could not be kept" in result.message
    assert_recoverable(result, costs, matrix, demand)


@pytest.mark.filterwarnings("ignore::mgen.ColumnLimitWarning")
@pytest.mark.parametrize("seed", range(3))
def test_merging_respects_blocks_and_equalities(seed):
    random = np.random.default_rng(seed)
    matrices, costs = random.normal(size=(3, 6, 40)), random.normal(size=(3, 40))
    target = matrices.mean(axis=2).sum(axis=0)
    oracles = [best_of(*block) for block in zip(costs, matrices, strict=True)]
    whole = mgen.solve(mgen.LinearMaster(target, target, blocks=3), oracles)
    result = mgen.solve(mgen.LinearMaster(target, target, blocks=3), oracles, max_columns=7)
    assert (result.status, result.objective) == ("optimal", pytest.approx(whole.objective, 1e-5))
    weights = np.zeros((3, 40))
    for column, weight in result.expand():
        weights[column.block, column.payload] += weight
    assert weights.sum(axis=1) == pytest.approx(1)
    assert np.einsum("brc,bc->r", matrices, weights) == pytest.approx(target, abs=1e-6)
