"""The SVM is a master and an oracle that meet only in the loop."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics.pairwise import rbf_kernel

import mgen
from mgen.problems import KernelSVC
from mgen.problems.shared.kernels.matrices import StoredKernel
from mgen.problems.shared.one_vs_one import Problems
from mgen.problems.svm.dual import Dual, ModelDuals
from mgen.problems.svm.master import SupportVectorMaster
from mgen.problems.svm.oracle import ViolatorOracle

X, Y = make_classification(300, 6, flip_y=0.05, random_state=0)
SIGNS, GRAM = 2.0 * Y - 1, rbf_kernel(X, gamma=0.2)
IRIS = load_iris(return_X_y=True)


def dual():
    problems = Problems(np.arange(300), SIGNS, np.array([0, 300]))
    return Dual(StoredKernel(GRAM, True), np.ones(300), problems, np.ones(300))


def fitted(C):
    """β and the bias under this C, which are feasible under C = 1 too."""
    model, beta = KernelSVC(C, gamma=0.2, tol=1e-9).fit(X, Y), np.zeros(300)
    beta[model.support_] = model.dual_coef_[0]
    return beta, model.intercept_[0]


def test_the_oracle_prices_whichever_model_it_is_handed():
    oracle = ViolatorOracle(dual(), 1e-6, capacity=16, shrinking=False, seed=0)
    for C in (0.1, 1.0, 0.5, 0.1):  # no master exists, and the models come in no order
        beta, bias = fitted(C)
        priced = oracle.price(ModelDuals([-bias], -1, beta=beta, residual=np.full(300, np.nan)))
        residual = SIGNS - GRAM @ beta
        if C == 1:
            assert (priced.columns, priced.reduced_cost_bound) == ([], pytest.approx(0, abs=1e-6))
            continue
        (column,) = priced.columns
        (entering,) = column.sets
        assert column.residual[entering] == pytest.approx(residual[entering])
        can_rise = np.flatnonzero(beta < (SIGNS > 0))
        assert can_rise[residual[can_rise].argmax()] in entering
        hinge = np.maximum(SIGNS * (residual - oracle.bias), 0).sum()
        gap = beta @ GRAM @ beta + hinge - np.abs(beta).sum()
        assert -priced.reduced_cost_bound == pytest.approx(gap, rel=1e-5)


def test_a_plain_solve_needs_nothing_but_the_two_parts():
    master = SupportVectorMaster(dual(), None, 1e-8, 64, np.zeros(1, int), np.array([10**6]))
    result = mgen.solve(master, ViolatorOracle(dual(), 1e-8, 64, True, 0), tolerance=0)
    assert result.status == "optimal"
    assert result.duals.beta == pytest.approx(fitted(1.0)[0], abs=1e-4)


def test_the_results_columns_are_the_support_vectors():
    weights = np.arange(300) % 4
    model = KernelSVC(gamma=0.2).fit(X, Y, weights)
    columns, alpha = zip(*model.result_.expand(), strict=True)
    assert [column.payload for column in columns] == model.support_.tolist()
    assert alpha == pytest.approx(np.abs(model.dual_coef_[0]))
    assert {column.cost for column in columns} == {1}

    model = KernelSVC().fit(*IRIS)
    result = model.result_
    assert {column.payload for column in result.columns} == set(model.support_)
    assert len(result.columns) == np.count_nonzero(model.dual_coef_)
    signs = np.array([column.dense(3) for column in result.columns])
    assert result.weights @ signs == pytest.approx(np.zeros(3), abs=1e-9)
    assert set(IRIS[1][[c.payload for c in result.columns if c.dense(3)[1]]]) == {0, 2}
    assert [c.payload for c in result.columns[1:3]] == [result.columns[k].payload for k in (1, 2)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("parameters", "data", "status"),
    [
        ({"tol": 1e-8}, IRIS, "optimal"),
        ({"tol": 0.1}, IRIS, "converged"),
        ({"kernel": "sigmoid", "tol": 1e-8}, IRIS, "converged"),
        ({"kernel": "precomputed", "tol": 1e-9}, (GRAM, Y), "converged"),
        ({"max_iter": 5}, IRIS, "iteration_limit"),
        ({"tol": 1e-16}, IRIS, "stalled"),
    ],
)
def test_the_status_is_the_loops(parameters, data, status, monkeypatch):
    endings = []
    monkeypatch.setattr(SupportVectorMaster, "finish", lambda _, result: endings.append(result))
    result = KernelSVC(**parameters).fit(*data).result_
    (loops,) = endings
    assert result.status == loops.status == status
    assert (result.objective, result.bound) == (loops.objective, loops.bound)
