import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from mgen.problems import KernelSVC
from mgen.problems.shared.kernels.functions import KernelFunction
from mgen.problems.shared.kernels.matrices import Kernel
from mgen.problems.shared.one_vs_one import Problems
from mgen.problems.svm.solve import solve_svms

KERNELS = ["linear", "poly", "rbf"]


def blobs(n_rows, n_classes=2, n_features=6, seed=0):
    return make_classification(
        n_rows, n_features, n_informative=4, n_classes=n_classes, flip_y=0.05, random_state=seed
    )


def gram(left, right, kernel, gamma=0.2):
    return pairwise_kernels(left, right, kernel, filter_params=True, gamma=gamma, coef0=1, degree=3)


def check_certificate(model, X, y, limits):
    """Recompute feasibility, the KKT violation, the bias and both objectives."""
    signs, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    alpha = beta * signs
    outputs = gram(X, X[model.support_], model.kernel, model.gamma) @ model.dual_coef_[0]
    residual = signs - outputs
    assert ((alpha >= 0) & (alpha <= limits)).all()
    assert abs(beta.sum()) <= 1e-10 * alpha.sum()
    can_rise = np.where(signs > 0, alpha < limits, alpha > 0)
    can_fall = np.where(signs > 0, alpha > 0, alpha < limits)
    assert residual[can_rise].max() - residual[can_fall].min() < model.tol + 1e-9
    if (is_free := can_rise & can_fall).any():
        assert model.intercept_[0] == pytest.approx(residual[is_free].mean(), abs=1e-7)
    dual = alpha.sum() - beta @ outputs / 2
    slacks = np.maximum(1 - signs * (outputs + model.intercept_[0]), 0)
    primal = beta @ outputs / 2 + (limits * slacks).sum()
    assert model.result_.objective == pytest.approx(dual, rel=1e-8)
    assert dual * (1 - 1e-8) <= model.result_.bound <= primal * (1 + 1e-8)


@pytest.mark.parametrize("name", [*KERNELS, "sigmoid"])
@pytest.mark.parametrize("density", [1.0, 0.01])
def test_kernel_values_are_scikit_learns(name, density):
    points = sparse.random(300, 200, density, "csr", random_state=0) * 3
    function = KernelFunction.fitted_to(points, name, 0.02, 3, 1.0)
    assert function.is_dense == (density == 1)
    prepared, weights = function.prepare(points), np.linspace(-1, 1, 300)
    expected = gram(prepared, prepared, name, 0.02)
    np.testing.assert_allclose(function.matrix(prepared, prepared), expected, 1e-12, 1e-12)
    np.testing.assert_allclose(function.diagonal(prepared), expected.diagonal(), 1e-12)
    np.testing.assert_allclose(
        function.times(prepared, prepared, weights), expected @ weights, 1e-10, 1e-10
    )


def test_the_exponential_keeps_double_precision():
    line = np.linspace(0, 30, 5000)[:, None]
    values = KernelFunction("rbf").matrix(np.zeros((1, 1)), line)[0]
    np.testing.assert_allclose(values, np.exp(-(line[:, 0] ** 2)), rtol=2e-14, atol=1e-130)


@pytest.mark.parametrize(
    ("kernel", "C"), [("linear", 1), ("poly", 0.1), ("rbf", 10), ("rbf", np.inf), ("poly", np.inf)]
)
def test_the_optimum_is_that_of_the_qp(kernel, C):
    X, y = blobs(50)
    signs, alpha = 2.0 * y - 1, cp.Variable(50, nonneg=True)
    square = cp.quad_form(cp.multiply(signs, alpha), cp.psd_wrap(gram(X, X, kernel)))
    constraints = [signs @ alpha == 0] + ([alpha <= C] if np.isfinite(C) else [])
    optimum = cp.Problem(cp.Maximize(cp.sum(alpha) - square / 2), constraints).solve("CLARABEL")

    tight = KernelSVC(C, kernel=kernel, gamma=0.2, coef0=1, tol=1e-8).fit(X, y).result_
    assert tight.status == "optimal"
    assert tight.objective == pytest.approx(optimum, rel=1e-6)
    rough = KernelSVC(C, kernel=kernel, gamma=0.2, coef0=1, tol=0.3).fit(X, y).result_
    assert rough.status == "converged"
    assert rough.objective < optimum < rough.bound


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(20, 400),
    n_features=st.sampled_from([6, 40]),
    kernel=st.sampled_from(KERNELS),
    C=st.sampled_from([1e-3, 1.0, 100.0]),
    cache_size=st.sampled_from([0.05, 200]),
    shrinking=st.booleans(),
)
def test_every_fit_meets_tol_when_recomputed(seed, n_rows, n_features, **parameters):
    X, y = blobs(n_rows, n_features=n_features, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.1, 2, n_rows)
    model = KernelSVC(gamma=0.2, coef0=1, **parameters).fit(X, y, weights)
    check_certificate(model, X, y, model.C * weights)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shrinking", [True, False])
def test_a_large_problem_is_generated_in_batches(kernel, shrinking):
    X, y = blobs(3000)
    model = KernelSVC(kernel=kernel, gamma=0.2, coef0=1, shrinking=shrinking).fit(X, y)
    assert len(model.result_.history) > 3
    check_certificate(model, X, y, 1.0)


def test_a_huge_c_on_overlapping_classes_is_solved():
    X, y = blobs(1500, n_features=12)
    model = KernelSVC(1e6, kernel="linear").fit(X, y)
    normal, bias, signs = cp.Variable(12), cp.Variable(), 2.0 * y - 1
    hinge = cp.sum(cp.pos(1 - cp.multiply(signs, X @ normal + bias)))
    optimum = cp.Problem(cp.Minimize(hinge + cp.sum_squares(normal) / 2e6)).solve("CLARABEL")
    assert model.fit_status_ == 0
    assert model.result_.objective == pytest.approx(1e6 * optimum, rel=1e-5)


def test_the_objective_is_svcs_and_the_seed_changes_only_the_path():
    X, y = blobs(2500)
    peer = SVC(gamma=0.2).fit(X, y)
    beta = peer.dual_coef_[0]
    optimum = abs(beta).sum() - beta @ rbf_kernel(peer.support_vectors_, gamma=0.2) @ beta / 2
    models = [KernelSVC(gamma=0.2, random_state=seed).fit(X, y) for seed in (None, None, 1)]
    assert [model.result_.objective for model in models] == pytest.approx([optimum] * 3, rel=1e-6)
    assert models[0].intercept_ == models[1].intercept_ != models[2].intercept_


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", [*KERNELS, "sigmoid", "precomputed", rbf_kernel])
def test_attributes_shapes_and_signs_are_svcs(kernel, n_classes):
    X, y = blobs(160, n_classes, n_features=40)
    X = rbf_kernel(X, X[:120]) if kernel == "precomputed" else X
    weights = np.linspace(0.5, 2, 120)
    parameters = {"kernel": kernel, "tol": 1e-9, "class_weight": "balanced", "C": 0.5}
    model = KernelSVC(**parameters).fit(X[:120], y[:120], weights)
    peer = SVC(**parameters).fit(X[:120], y[:120], weights)
    names = ["support_", "n_support_", "dual_coef_", "intercept_", "classes_", "class_weight_"]
    names += ["shape_fit_", "fit_status_"] + ["coef_"] * (kernel == "linear")
    for name in names + ["support_vectors_"] * isinstance(kernel, str):
        assert np.shape(getattr(model, name)) == np.shape(getattr(peer, name)), name
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-4)
    assert model.n_iter_.shape == peer.n_iter_.shape
    assert hasattr(model, "coef_") == (kernel == "linear")
    for options in (
        {},
        {"break_ties": True},
        {"break_ties": False, "decision_function_shape": "ovo"},
    ):
        ours, theirs = model.set_params(**options), peer.set_params(**options)
        np.testing.assert_allclose(
            ours.decision_function(X), theirs.decision_function(X), atol=1e-3
        )
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("cache_size", [0.02, 1, 200])
def test_the_cache_size_does_not_change_a_multiclass_model(cache_size):
    X, y = load_digits(n_class=4, return_X_y=True)
    options = {"tol": 1e-6, "decision_function_shape": "ovo"}
    model, peer = KernelSVC(cache_size=cache_size, **options).fit(X, y), SVC(**options).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("density", [0.3, 0.01])
def test_sparse_input_gives_the_dense_model(kernel, density):
    X, y = sparse.random(150, 400, density, "csr", random_state=0), np.arange(150) % 3
    model = KernelSVC(kernel=kernel, tol=1e-8).fit(X, y)
    dense = KernelSVC(kernel=kernel, tol=1e-8).fit(X.toarray(), y)
    assert sparse.issparse(model.support_vectors_)
    np.testing.assert_allclose(model.dual_coef_.toarray(), dense.dual_coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, dense.intercept_, atol=1e-5)
    for fitted, points in ((model, X), (model, X.toarray()), (dense, X.tocoo())):
        np.testing.assert_array_equal(fitted.predict(points), dense.predict(X.toarray()))


def test_integer_weights_equal_repeated_rows():
    X, y = blobs(80, 3)
    counts = np.random.default_rng(0).integers(0, 4, 80)
    weighted = KernelSVC(gamma=0.2, tol=1e-9).fit(X, y, counts)
    repeated = KernelSVC(gamma=0.2, tol=1e-9).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.result_.objective == pytest.approx(repeated.result_.objective, rel=1e-10)
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_reaches_the_same_optimum_in_fewer_steps(n_classes):
    X, y = blobs(600, n_classes)
    model = KernelSVC(warm_start=True).fit(X, y)
    assert not model.fit(X, y).n_iter_.any()
    for C in (1.1, 1.0):
        cold = KernelSVC(C).fit(X, y)
        assert model.set_params(C=C).fit(X, y).n_iter_.sum() < cold.n_iter_.sum()
        assert model.result_.objective == pytest.approx(cold.result_.objective, rel=1e-5)
    for other in ((X, y[::-1]), (X, y, np.arange(600) % 3), (X[:99], y[:99])):
        expected = KernelSVC().fit(*other).result_.objective
        assert model.fit(*other).result_.objective == pytest.approx(expected, rel=1e-5)


def test_any_kernel_object_and_any_start_serve():
    X, y = blobs(200)
    matrix = gram(X, X, "rbf")

    class Blocks(Kernel):
        def block(self, rows, columns):
            return matrix[np.ix_(rows, columns)]

        def diagonal(self):
            return matrix.diagonal()

    peer = SVC(kernel="precomputed", tol=1e-8).fit(matrix, y)
    for start in (None, np.random.default_rng(0).uniform(-0.1, 1.2, 200)):
        problems = Problems(np.arange(200), 2.0 * y - 1, np.array([0, 200]))
        solution = solve_svms(Blocks(), problems, np.ones(200), tol=1e-8, alpha=start)
        decisions = matrix @ (solution.alpha * (2 * y - 1)) + solution.bias
        np.testing.assert_allclose(decisions, peer.decision_function(matrix), atol=1e-5)
        assert solution.result.status == "optimal"


@pytest.mark.parametrize("name", ["poly", "rbf"])
def test_kernels_that_skip_zeros_match_scikit_learn(name):
    random = np.random.default_rng(0)
    points = random.normal(size=(700, 61)) * (random.random((700, 61)) < 0.1)
    points[:, 0], points[5] = 3.0, 0.0
    function = KernelFunction.fitted_to(points, name, 0.1, coef0=1)
    prepared, weights = function.prepare(points), random.normal(size=(700, 3))
    expected = pairwise_kernels(points, metric=name, gamma=0.1, coef0=1, filter_params=True)
    assert np.allclose(function.matrix(prepared, prepared), expected, rtol=1e-12)
    for table in (weights, weights[:, 0], weights[:, :1]):
        assert np.allclose(function.times(prepared, prepared, table), expected @ table, rtol=1e-10)
