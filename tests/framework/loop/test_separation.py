import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import best_of, covering, whole_lp

import mgen


def lazy_rows(matrix, lower, upper):
    rows = [
        mgen.Row(lambda column, entries=entries: entries[column.payload], low, high)
        for entries, low, high in zip(matrix, lower, upper, strict=True)
    ]
    return lambda candidate: rows  # the loop keeps only those that are violated


@pytest.mark.filterwarnings("ignore::mgen.ColumnLimitWarning")
@given(st.integers(0, 10**6), st.sampled_from([None, None, 9]), st.booleans())
def test_generated_rows_agree_with_the_whole_lp(seed, limit, is_pooled):
    costs, matrix, demand, _ = covering(seed, n_rows=12, n_columns=30)
    upper = demand + np.random.default_rng(seed).choice([1, np.inf, np.inf], 12)
    status, optimum = whole_lp(costs, matrix, demand, upper)
    oracle = mgen.CandidateOracle(costs, matrix[:4], n_columns=3)
    result = mgen.solve(
        mgen.LinearMaster(demand[:4], upper[:4], min_column_cost=1),
        mgen.ColumnPool(oracle) if is_pooled else oracle,
        separate=lazy_rows(matrix[4:], demand[4:], upper[4:]),
        max_columns=limit,
        gap=1e-4,
    )
    assert result.status == status
    if status == "optimal":
        assert result.objective == pytest.approx(optimum, rel=1e-4)
        covered = sum(weight * matrix[:, column.payload] for column, weight in result.expand())
        assert np.clip(covered, demand, upper) == pytest.approx(covered, abs=1e-5)


def test_rows_on_ordinary_variables_stay_hidden_from_the_oracle():
    # Pay 1 for each unit of a column and x² for each unit bought in, with x² built from tangents.
    def tangent(candidate):
        x = candidate.variables[0]
        return [mgen.Row(lower=-x * x, variables=[-2 * x, 1])]

    master = mgen.LinearMaster([3], variables=[mgen.Variable(0, [1]), mgen.Variable(1, [0])])
    result = mgen.solve(master, best_of(np.ones(1), np.ones((1, 1))), separate=tangent)
    assert (result.status, result.objective) == ("optimal", pytest.approx(2.75))
    assert sum(record.added_rows for record in result.history) > 3


@pytest.mark.parametrize("form", [np.array, lambda entries: dict(enumerate(entries))])
def test_an_oracle_that_ignores_generated_rows_is_refused(form):
    costs, matrix, demand, _ = covering()

    def unaware(duals):
        best = np.argmin(costs - duals.rows[:4] @ matrix[:4])
        column = mgen.Column(costs[best], form(matrix[:4, best]), payload=best)
        return mgen.Priced([column], exact=True)

    separate = lazy_rows(matrix[4:], demand[4:], demand[4:] + np.inf)
    with pytest.raises(mgen.OracleError, match=r"unaware.*added_rows"):
        mgen.solve(mgen.LinearMaster(demand[:4]), unaware, separate=separate)


def test_an_unbounded_relaxation_is_cut_along_its_ray_or_proves_nothing():
    def solved(rows):
        master = mgen.LinearMaster(variables=[mgen.Variable(-1)])
        return mgen.solve(master, [], separate=lambda candidate: rows)

    capped = solved([mgen.Row(upper=5000, variables=[1])])
    assert (capped.status, capped.objective) == ("optimal", -5000)
    assert solved([]).status == "stalled"
