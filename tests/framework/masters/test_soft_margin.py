import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import best_of, soft_margin

import mgen


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.001, 0.23, 0.5, 1]),
    st.sampled_from([1, 1e-9, 1e9]),
    st.sampled_from(["auto", None, mgen.Proximal()]),
)
def test_agrees_with_the_whole_lp(seed, nu, unit, stabilization):
    margins = np.random.default_rng(seed).normal(0.3, 1, size=(30, 50))
    weights, threshold = cp.Variable(50, nonneg=True), cp.Variable()
    objective = threshold - cp.sum(cp.pos(threshold - margins @ weights)) / (nu * 30)
    optimum = cp.Problem(cp.Maximize(objective), [cp.sum(weights) == 1]).solve(cp.CLARABEL)

    oracle = best_of(np.zeros(50), unit * margins)
    result = mgen.solve(mgen.SoftMarginMaster(30, nu), oracle, stabilization=stabilization)
    assert result.status == "optimal"
    assert result.objective / unit == pytest.approx(optimum, rel=2e-6, abs=1e-7)
    assert (result.duals.rows @ margins).max() == pytest.approx(result.bound / unit)
    combined = sum(weight * column.coefficients for column, weight in result.expand())
    assert soft_margin(combined, nu) / unit == pytest.approx(result.objective / unit)


def test_starts_although_the_oracle_holds_back_negative_edges():
    def choosy(duals):
        column = mgen.Column(0, [-1, -2])
        improves = duals.reduced_cost(0, column.coefficients) < 0
        return mgen.Priced([column] if improves else [], exact=True)

    result = mgen.solve(mgen.SoftMarginMaster(2, 0.5), choosy)
    assert (result.status, result.objective) == ("optimal", -2)
