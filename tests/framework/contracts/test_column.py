import numpy as np
import pytest
from scipy import sparse

import mgen

DENSE = [0.0, 2.0, 0.0, -1.0]


@pytest.mark.parametrize(
    "coefficients",
    [
        DENSE,
        np.array([0, 2, 0, -1]),
        {3: -1, 1: 2},
        sparse.coo_array(np.array(DENSE)),
        sparse.csr_matrix([DENSE]),
        sparse.csc_array(np.array([DENSE]).T),
    ],
)
def test_every_form_of_coefficients_means_the_same(coefficients):
    column = mgen.Column(3, coefficients)
    duals = mgen.Duals([1, 2, 3, 5], cost_weight=-1, blocks=[7, 0.5], block=1)
    assert column.dense(4).tolist() == DENSE
    assert mgen.Column(3, column.coefficients).dense(4).tolist() == DENSE
    assert duals.reduced_cost(3, coefficients) == -3 - (4 - 5) - 0.5


def test_a_column_copies_its_coefficients():
    buffer = np.ones(2)
    column = mgen.Column(1, buffer)
    buffer[:] = 0
    assert column.coefficients.tolist() == [1, 1]


def test_ancestry_stays_short_and_exact():
    random = np.random.default_rng(0)
    merged = mgen.Column(1, random.normal(size=5))
    for _ in range(300):
        new = mgen.Column(random.normal(), random.normal(size=5))
        merged = mgen.Aggregate([merged, new], np.array([0.9, 0.1]), 5)
        assert len(merged.parts) <= 2 * (5 + 2)
    assert merged.shares.sum() == pytest.approx(1)
    assert merged.shares @ [part.cost for part in merged.parts] == pytest.approx(merged.cost)
    recovered = merged.shares @ [part.coefficients for part in merged.parts]
    assert recovered == pytest.approx(merged.coefficients)
