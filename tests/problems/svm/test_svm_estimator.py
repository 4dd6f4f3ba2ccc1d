import pickle
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from mgen.problems import KernelSVC
from mgen.problems.shared.cores import all_cores, n_threads, share

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
IRIS = load_iris(return_X_y=True)
ALTERNATING = [[0], [1], [2], [3]], [0, 1, 0, 1]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_scikit_learns_checks(kernel):
    reason = "gamma='scale' and tol make a repeated row differ slightly from a weighted one"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    with warnings.catch_warnings(action="ignore"):
        check_estimator(
            KernelSVC(kernel=kernel), expected_failed_checks=dict.fromkeys(names, reason)
        )


def test_pipelines_searches_tables_clones_and_pickles():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), KernelSVC())
    search = GridSearchCV(pipeline, {"kernelsvc__C": [1e-3, 1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"kernelsvc__C": 1}
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X.columns)
    expected = search.decision_function(X)
    for twin in (pickle.loads(pickle.dumps(search)), clone(search.best_estimator_).fit(X, y)):
        np.testing.assert_array_equal(twin.decision_function(X), expected)
    assert (
        cross_val_score(KernelSVC(kernel="precomputed"), rbf_kernel(IRIS[0]), IRIS[1]).min() > 0.9
    )


def test_the_bias_without_margin_vectors_is_the_midpoint():
    model = KernelSVC(0.1, kernel="linear").fit([[0], [1]], [0, 1])
    assert model.intercept_ == pytest.approx([-0.05])
    assert model.result_.status == "optimal"


def test_zero_weights_are_missing_rows():
    X, y = IRIS
    for weights in (np.arange(150) % 3, y != 1):
        kept = np.flatnonzero(weights)
        model = KernelSVC(class_weight="balanced").fit(X, y, weights)
        without = KernelSVC(class_weight="balanced").fit(X[kept], y[kept], weights[kept])
        np.testing.assert_array_equal(model.support_, kept[without.support_])
        np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
        np.testing.assert_array_equal(model.decision_function(X), without.decision_function(X))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("shift", [1e4, 1e8])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_shift_changes_no_prediction(kernel, shift, is_sparse):
    X, y = IRIS
    options = {"kernel": kernel, "tol": 1e-8, "decision_function_shape": "ovo"}
    expected, moved = KernelSVC(gamma=0.1, **options).fit(X, y).decision_function(X), X + shift
    if is_sparse:
        moved = sparse.hstack([sparse.csr_array(moved), sparse.csr_array((150, 1000))])
    model = KernelSVC(gamma=0.1, **options).fit(moved, y)
    np.testing.assert_allclose(model.decision_function(moved), expected, atol=1e-5)


def test_a_huge_c_is_solved():
    model = KernelSVC(1e10, kernel="linear").fit(*ALTERNATING)
    assert model.result_.objective == pytest.approx(8e10 / 3, rel=1e-5)  # the least hinge loss
    assert model.coef_[0, 0] == pytest.approx(2 / 3, abs=1e-3)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_unscaled_features_under_a_polynomial_are_solved_or_named(load):
    X, y = load(return_X_y=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = KernelSVC(kernel="poly", gamma=1, coef0=1).fit(X[::2], y[::2])
    assert np.isfinite(model.decision_function(X)).all()
    assert len(caught) == model.fit_status_
    assert all("scale the features" in str(warning.message) for warning in caught)
    assert model.fit_status_ or model.score(X[::2], y[::2]) == 1


def test_max_iter_warns_and_keeps_a_true_bound():
    with pytest.warns(ConvergenceWarning, match="after 5 steps"):
        model = KernelSVC(max_iter=5).fit(*IRIS)
    assert (model.fit_status_, model.result_.status) == (1, "iteration_limit")
    assert model.result_.objective < KernelSVC().fit(*IRIS).result_.objective < model.result_.bound


@pytest.mark.parametrize(
    ("kernel", "data"),
    [
        ("linear", ALTERNATING),
        ("linear", IRIS),
        ("linear", make_classification(3000, flip_y=0.1, random_state=0)),
        ("poly", make_classification(500, 4, flip_y=0.2, random_state=0)),
        ("rbf", ([[0], [0], [1]], [0, 1, 1])),
        ("linear", ([[1], [1]], [0, 1])),
    ],
)
def test_a_hard_margin_that_does_not_exist_is_an_error(kernel, data):
    model = KernelSVC(np.inf, kernel=kernel)
    with pytest.raises(ValueError, match="cannot be separated"):
        model.fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(data[0])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_hard_margin_at_any_scale(scale):
    X = scale * np.array([[0, 0], [2, 2], [2, 0], [3, 0]])
    model = KernelSVC(np.inf, kernel="linear", tol=1e-9).fit(X, [0, 0, 1, 1])
    np.testing.assert_allclose([*model.coef_[0] * scale, *model.intercept_], [1, -1, -1], 1e-6)


def test_a_kernel_that_is_not_psd_claims_no_optimum():
    with pytest.warns(ConvergenceWarning, match="not positive semidefinite"):
        result = KernelSVC(kernel="precomputed").fit([[1, 2], [2, 1]], [0, 1]).result_
    assert (result.status, result.bound) == ("converged", None)
    result = KernelSVC(kernel="sigmoid").fit(*IRIS).result_
    assert (result.status, result.bound) == ("converged", None)


def test_a_matrix_too_large_to_test_is_not_called_optimal():
    X, y = make_classification(400, random_state=0)
    result = KernelSVC(kernel="precomputed", tol=1e-9).fit(rbf_kernel(X), y).result_
    assert result.status == "converged"
    assert "assumes" in result.message


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0, 1], [-1, 1]])
def test_predictions_are_of_the_labels_kind(labels):
    y = np.repeat(labels, 2)
    predicted = KernelSVC().fit(ALTERNATING[0], y).predict(ALTERNATING[0])
    assert (predicted.dtype, predicted.tolist()) == (y.dtype, y.tolist())


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_callable_kernel_takes_samples_of_any_kind(container):
    def shared_letters(left, right):
        return [[len(set(one) & set(other)) for other in right] for one in left]

    model = KernelSVC(kernel=shared_letters).fit(
        container(["ab", "abc", "xy", "xyz"]), [0, 0, 1, 1]
    )
    assert model.predict(container(["b", "zy"])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"C": 0}, "C must"),
        ({"C": np.nan}, "C must"),
        ({"kernel": "cubic"}, "kernel must"),
        ({"gamma": -1}, "gamma must"),
        ({"degree": 1.5}, "degree must"),
        ({"tol": 0}, "tol must"),
        ({"probability": True}, "CalibratedClassifierCV"),
        ({"class_weight": {0: -1}}, "class weights"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda left, right: left}, "returned shape"),
        ({"kernel": lambda left, right: left @ right.T * np.nan}, "NaN"),
        ({"kernel": "poly", "degree": 500, "gamma": 1}, "overflow"),
        ({"break_ties": True, "decision_function_shape": "ovo"}, "break_ties"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        KernelSVC(**parameters).fit(*IRIS)


def test_memory_follows_the_cache_and_only_support_vectors_are_kept():
    X, y = make_classification(6000, 5, class_sep=2, random_state=0)
    KernelSVC().fit(X, y)  # compiling is not counted
    tracemalloc.start()
    model = KernelSVC(cache_size=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20
    assert len(pickle.dumps(model)) < 2 * model.support_vectors_.nbytes + 10_000 < X.nbytes / 2


def test_threads_obey_limits_and_leave_nothing_behind():
    X, y = make_classification(3000, random_state=0)
    expected = KernelSVC().fit(X, y).decision_function(X)
    before = threadpool_info(), threading.active_count()
    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(lambda _: KernelSVC().fit(X, y), range(3)):
            np.testing.assert_allclose(model.decision_function(X), expected, atol=5e-3)
    with pytest.raises(ZeroDivisionError), all_cores():
        share(lambda number: 1 / number, range(-50, 50))
    assert (threadpool_info(), threading.active_count()) == before
    with threadpool_limits(1), all_cores():
        assert n_threads() == 1


@pytest.mark.parametrize("changes", [{}, {"kernel": "poly", "degree": 2, "coef0": 1, "verbose": 0}])
def test_it_takes_the_parameters_of_an_svc(changes):
    points = np.random.default_rng(0).normal(size=(80, 3))
    labels, peer = points[:, 0] > points[:, 1] ** 2, SVC(**changes)
    decisions = KernelSVC(**peer.get_params()).fit(points, labels).decision_function(points)
    assert decisions == pytest.approx(peer.fit(points, labels).decision_function(points), abs=5e-3)
    with pytest.raises(ValueError, match="probability"):
        KernelSVC(**peer.get_params() | {"probability": True}).fit(points, labels)
