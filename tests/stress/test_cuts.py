"""Branch-cut-and-price and Benders, beside HiGHS on the whole problem."""

import numpy as np
import pytest
from random_partitions import TwoStage, partitioning_optimum, random_partitioning
from stress_seeds import seeds

import mgen


def one_by_one(costs, matrix):
    columns = [mgen.Column(cost, entries) for cost, entries in zip(costs, matrix.T, strict=True)]

    def best_column(duals):
        best = min(columns, key=duals.column_cost)
        return mgen.Priced([best] if duals.column_cost(best) < np.inf else [], exact=True)

    return best_column


@pytest.mark.parametrize("seed", seeds(1000))
def test_set_partitioning_with_cuts_matches_highs(seed, record_property):
    costs, matrix = random_partitioning(seed)
    master = mgen.LinearMaster(np.ones(len(matrix)), 1)
    oracle = mgen.CandidateOracle(costs, matrix) if seed % 3 else one_by_one(costs, matrix)
    result = mgen.solve_integer(
        master,
        mgen.ColumnPool(oracle) if seed % 5 == 0 else oracle,
        branching=mgen.RyanFoster(),
        cuts=mgen.SubsetRowCuts(master, max_cuts=1 + seed % 20),
    )
    was_cut = any(record.cuts for record in result.history)
    record_property("outcome", f"{result.status}{' with cuts' * was_cut}")
    optimum = partitioning_optimum(costs, matrix)
    assert (result.status, result.objective) == ("optimal" if optimum else "infeasible", optimum)
    if optimum:
        assert (sum(n * column.dense(len(matrix)) for column, n in result.expand()) == 1).all()


@pytest.mark.parametrize("seed", seeds(200))
def test_benders_matches_highs(seed, record_property):
    problem = TwoStage(seed)
    result = mgen.solve_integer(problem.master(), [], separate=problem.benders)
    record_property("outcome", str(result.status))
    optimum = problem.optimum()
    assert result.status == ("infeasible" if optimum is None else "optimal")
    assert result.objective == pytest.approx(optimum, rel=2e-6, abs=1e-6)
