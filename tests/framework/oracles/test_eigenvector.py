import numpy as np
import pytest
from reference import random_triplets

import mgen
from mgen.problems.psdboost.rows import TripletRows


@pytest.fixture
def rows():
    return TripletRows(*random_triplets(0, 80, 40, 200))


def test_lanczos_and_dense_reach_the_same_certified_optimum(rows):
    dense, lanczos = (
        mgen.solve(mgen.FactoredMarginMaster(rows, 0.3), mgen.EigenvectorOracle(rows, 4, method))
        for method in ("dense", "lanczos")
    )
    assert dense.status == lanczos.status == "optimal"
    assert lanczos.objective == pytest.approx(dense.objective, rel=2e-6)
    assert lanczos.bound >= np.linalg.eigvalsh(rows.build_sum(lanczos.duals.rows))[-1]


def test_lanczos_on_the_second_eigenvalue_proves_no_false_bound(rows, monkeypatch):
    weights = np.full(200, 1 / 200)
    values, vectors = np.linalg.eigh(rows.build_sum(weights))
    second = values[[-2]], vectors[:, [-2]]
    monkeypatch.setattr("mgen.numerics.lanczos.settled_ritz_pairs", lambda *_: second)
    priced = mgen.EigenvectorOracle(rows, 1, "lanczos").price(mgen.Duals(weights, -1))
    assert priced.columns[0].dot(weights) == pytest.approx(values[-1])


def test_a_column_from_other_rows_is_recomputed_from_its_vector(rows):
    oracle, vector = mgen.EigenvectorOracle(rows), np.arange(rows.dimension, dtype=float)
    column = oracle.revalidate(mgen.Column(-5, np.ones(3), payload=vector))
    unit = vector / np.linalg.norm(vector)
    expected = [unit @ rows.build_sum(weights) @ unit for weights in np.eye(rows.n_rows)[:5]]
    assert (column.cost, list(column.coefficients[:5])) == (0, pytest.approx(expected))
    for payload in (None, "text", vector[1:], 0 * vector, np.nan * vector, [[1], [1, 2]]):
        assert oracle.revalidate(mgen.Column(0, np.ones(3), payload=payload)) is None
