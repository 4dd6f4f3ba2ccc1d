import numpy as np
import pytest
from reference import best_of, covering
from scipy import sparse

import mgen

COSTS, MATRIX, DEMAND, OPTIMUM = covering()


class Counted(mgen.PricingOracle):
    def __init__(self, oracle):
        self.oracle, self.calls = oracle, 0

    def price(self, duals):
        self.calls += 1
        return self.oracle(duals)


def test_a_cascade_proves_the_optimum_with_few_exact_calls():
    heuristic = Counted(best_of(COSTS[:150], MATRIX[:, :150], exact=False))
    exact = Counted(best_of(COSTS, MATRIX))
    result = mgen.solve(mgen.LinearMaster(DEMAND), mgen.Cascade(heuristic, exact))
    assert (result.status, result.bound) == ("optimal", pytest.approx(OPTIMUM))
    assert 0 < exact.calls < heuristic.calls / 2


def test_a_cascade_names_the_stage_at_fault():
    def short(duals):
        return mgen.Priced([mgen.Column(1, [1])])

    with pytest.raises(mgen.OracleError, match="oracle short"):
        mgen.solve(mgen.LinearMaster(DEMAND), mgen.Cascade(short, best_of(COSTS, MATRIX)))


@pytest.mark.parametrize(("size", "saves_calls"), [(1000, True), (2, False)])
def test_a_pool_serves_a_second_run(size, saves_calls):
    exact = Counted(best_of(COSTS, MATRIX))
    pool = mgen.ColumnPool(exact, size=size)
    mgen.solve(mgen.LinearMaster(DEMAND), pool)
    first, exact.calls = exact.calls, 0
    result = mgen.solve(mgen.LinearMaster(DEMAND), pool)
    assert (result.status, result.bound) == ("optimal", pytest.approx(OPTIMUM))
    assert (exact.calls < first / 2) == saves_calls


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_candidates_come_back_with_their_payloads(form):
    names = [f"column {number}" for number in range(len(COSTS))]
    oracle = mgen.CandidateOracle(COSTS, form(MATRIX), payloads=names)
    result = mgen.solve(mgen.LinearMaster(DEMAND), oracle)
    cost = sum(weight * COSTS[names.index(column.payload)] for column, weight in result.expand())
    assert (result.status, cost) == ("optimal", pytest.approx(OPTIMUM))


def test_a_bad_column_in_a_large_batch_is_named():
    columns = [mgen.Column(1, [number, 1]) for number in range(9)] + [mgen.Column(1, [np.nan, 1])]
    with pytest.raises(mgen.OracleError, match="NaN"):
        mgen.solve(mgen.LinearMaster([1, 1]), lambda duals: mgen.Priced(columns))
