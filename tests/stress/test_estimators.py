"""Awkward random problems, checked against the whole LP, CVXPY, and both sides recomputed."""

import warnings
from contextlib import contextmanager

import cvxpy as cp
import numpy as np
import pytest
from awkward_data import awkward, gram, random_triplets
from reference import metric_optimum, soft_margin, stump_margins, stump_optimum, triplet_differences
from smooth_reference import smooth_sides
from stress_seeds import seeds

from mgen.problems import (
    KernelSVC,
    LPBoostClassifier,
    MultipleKernelSVC,
    PSDBoost,
    TripletEmbedding,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def honest(record_property, answered):
    """A context that collects results. One that is unfinished must have come with a warning."""

    @contextmanager
    def collecting(is_solvable=True):
        results = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield results
        for result in results:
            record_property("outcome", f"{result.status}{'' if is_solvable else ', past rounding'}")
            assert result.status in ("optimal", "converged") or caught
            if is_solvable and result.status != "converged":  # an SVM that has met its `tol`
                answered(result)

    return collecting


def assert_encloses(result, optimum, gap, noise):
    assert result.objective <= optimum + noise
    assert result.bound is None or result.bound >= optimum - noise
    if result.status == "optimal":
        assert result.objective >= optimum - 1.01 * gap * abs(optimum) - noise


def least_primal(outputs, squared_norm, signs, C):
    """½‖w‖² + C Σ hinge, at the best bias, which puts some point on the margin."""
    margins = signs * (outputs + (signs - outputs)[:, None])
    return squared_norm / 2 + C * np.maximum(1 - margins, 0).sum(axis=1).min()


@pytest.mark.parametrize("seed", seeds(300))
def test_kernel_svc(seed, honest):
    random, points, labels, unit = awkward(seed, 70 if seed % 5 else 500)
    kernel, C = random.choice(["linear", "poly", "rbf"]), 10.0 ** random.integers(-3, 5)
    if kernel == "linear" and random.random() < 0.7:
        C /= unit**2  # the same problem in other units
    points, signs = points * unit, 2.0 * labels - 1
    gamma = 10.0 ** random.integers(-2, 2) / np.square(points - points.mean(axis=0)).mean()
    matrix = gram(points.astype(np.longdouble), kernel, gamma)
    # With every α at C, doubles give a decision value only to about this, which may exceed `tol`.
    rounding = 2e-16 * C * matrix.trace()
    with honest(is_solvable=rounding < 1e-6) as results:
        model = KernelSVC(C, kernel=kernel, gamma=gamma, degree=2, coef0=1, tol=1e-6)
        results.append(result := model.fit(points, labels).result_)
    assert np.isfinite(model.decision_function(points)).all()
    signed = np.zeros(len(points), dtype=np.longdouble)
    signed[model.support_] = model.dual_coef_[0]
    assert 0 <= (signed * signs).min() <= (signed * signs).max() <= C
    assert abs(signed.sum()) <= 1e-9 * np.abs(signed).sum()

    outputs = matrix @ signed
    dual = signs @ signed - signed @ outputs / 2
    primal = least_primal(outputs, signed @ outputs, signs, C)
    assert result.bound is None or result.bound >= dual * (1 - 1e-6)
    if result.status in ("optimal", "converged"):
        assert result.objective == pytest.approx(float(dual), rel=1e-6)
        slopes = signs - outputs
        can_rise, can_fall = signed < C * (signs > 0), signed > -C * (signs < 0)
        assert slopes[can_rise].max() - slopes[can_fall].min() <= 3e-6
    if result.status == "optimal":
        separated = np.ptp([outputs[signs > 0].min(), outputs[signs < 0].max()]) / 2
        if outputs[signs > 0].min() > outputs[signs < 0].max():
            primal = min(primal, signed @ outputs / separated**2 / 2)
        assert primal - dual <= 3e-6 * primal


@pytest.mark.parametrize("seed", seeds(200))
def test_lpboost(seed, honest):
    random, points, labels, unit = awkward(seed, 70 if seed % 5 else 250)
    nu = [0.01, 0.1, 0.3, 0.6, 1.0, "auto", "auto"][random.integers(7)]
    options = [{}, {}, {"master": "lp"}, {"max_columns": 60}][random.integers(4)]
    points, signs, gap = points * unit, 2 * labels - 1, random.choice([1e-4, 1e-7])
    with honest() as results:
        model = LPBoostClassifier(nu, gap=gap, **options).fit(points, labels)
        results.append(result := model.result_)
    assert_encloses(result, stump_optimum(points, signs, model.nu_), gap, 2e-7)
    margin = soft_margin(signs * model.decision_function(points), model.nu_)
    edge = (stump_margins(points, signs) @ result.duals.rows).max()
    assert (margin, edge) == pytest.approx((result.objective, result.bound), abs=1e-8)


@pytest.mark.parametrize("seed", seeds(100))
def test_multiple_kernels(seed, honest):
    random, points, labels, unit = awkward(seed, 50)
    C, signs = 10.0 ** random.integers(-2, 4), 2.0 * labels - 1
    points = points / points.std(axis=0).max()
    kernels = [("linear", 1), ("rbf", 0.1), ("rbf", 3), ("rbf", 3), ("rbf", 0), ("rbf", 1e4)]
    kernels = [kernels[k] for k in random.permutation(6)[: random.integers(1, 7)]]
    matrices = [gram(points, *kernel) for kernel in kernels]
    with honest() as results:
        # Kernels times s and C over s is the same problem, with its objective over s.
        model = MultipleKernelSVC("precomputed", C=C / unit)
        results.append(result := model.fit([unit * K for K in matrices], labels).result_)

    alpha, largest = cp.Variable(len(signs), bounds=[0, C]), cp.Variable()
    constraints = [signs @ alpha == 0]
    for values, vectors in map(np.linalg.eigh, matrices):
        roots = vectors * np.sqrt(np.maximum(values, 0))
        constraints.append(cp.norm(roots.T @ cp.multiply(signs, alpha)) <= largest)
    problem = cp.Problem(cp.Maximize(cp.sum(alpha) - largest**2 / 2), constraints)
    try:
        optimum = problem.solve(cp.CLARABEL) / unit
    except cp.SolverError:
        optimum = problem.solve(cp.SCS, eps=1e-8) / unit
    assert_encloses(result, optimum, 1e-3, 1e-5 * optimum)


def recomputed(model, matrix, points, triplets, loss):
    """The objective of the returned matrix, and the bound from the returned weights."""
    far, near = triplet_differences(points, triplets)
    weights = model.result_.duals.rows
    if "temperature" in loss:
        return smooth_sides(far, near, matrix, weights, **loss)
    assert weights.sum() == pytest.approx(1, abs=1e-9)
    assert 0 <= weights.min() <= weights.max() <= (1 + 1e-9) / (loss["nu"] * len(triplets))
    margins = ((far @ matrix) * far).sum(axis=1) - ((near @ matrix) * near).sum(axis=1)
    top = np.linalg.eigvalsh((far.T * weights) @ far - (near.T * weights) @ near)[-1]
    return soft_margin(margins, loss["nu"]), top


def draw_loss(random, typical_margin):
    if random.random() < 0.7:
        return {"nu": random.choice([0.02, 0.1, 0.3, 0.7, 1.0])}
    temperature = typical_margin * 10.0 ** random.integers(-2, 2)
    return {"loss": random.choice(["logistic", "exponential"]), "temperature": temperature}


@pytest.mark.parametrize("seed", seeds(250))
def test_psdboost(seed, honest):
    random, points, labels, unit = awkward(seed)
    triplets = random_triplets(random, labels, 300)
    loss, gap = draw_loss(random, unit**2), random.choice([1e-4, 1e-4, 1e-7])
    with honest() as results:
        model = PSDBoost(gap=gap, **loss).fit_triplets(points * unit, triplets)
        results.append(result := model.result_)

    # The metric is learned within the span of the differences.
    _, lengths, axes = np.linalg.svd(np.vstack(triplet_differences(points, triplets)), False)
    axes = axes[lengths > 1e-7 * lengths[0]]
    inside, matrix = (points - points[0]) @ axes.T, axes @ model.get_mahalanobis_matrix() @ axes.T
    assert matrix.trace() == pytest.approx(1)
    objective, bound = recomputed(model, matrix, inside * unit, triplets, loss)
    size = unit**2 * np.square(inside).mean()
    assert result.objective == pytest.approx(objective, rel=1e-8, abs=1e-10 * size)
    assert result.bound >= bound - 1e-10 * size
    if result.status == "optimal":
        assert bound - objective <= 1.01 * gap * max(abs(bound), abs(objective), 1e-2 * size)
    if "nu" in loss and len(axes) < 8:
        optimum = unit**2 * metric_optimum(inside, triplets, loss["nu"])
        assert_encloses(result, optimum, gap, 1e-6 * max(size, abs(optimum)))


@pytest.mark.parametrize("seed", seeds(50))
def test_the_default_metric(seed, honest):
    _, points, labels, unit = awkward(seed)
    with honest() as results:
        results.append((model := PSDBoost().fit(points * unit, labels)).result_)
    assert np.isfinite(model.transform(points * unit)).all()
    assert model.get_mahalanobis_matrix().trace() == pytest.approx(1)


@pytest.mark.parametrize("seed", seeds(100))
def test_triplet_embedding(seed, honest, record_property):
    random, points, _, _ = awkward(seed, 25 if seed % 10 else 300)
    triplets = np.argsort(random.random((random.integers(2, 15) * len(points), len(points))))[:, :3]
    far, near = (np.square(side).sum(axis=1) for side in triplet_differences(points, triplets))
    is_swapped = (near > far) ^ (random.random(len(far)) < random.choice([0, 0.1, 0.5]))
    triplets[is_swapped] = triplets[is_swapped][:, [0, 2, 1]]
    loss, objects = draw_loss(random, 1 / len(points)), np.eye(len(points))
    model = TripletEmbedding(n_objects=len(points), **loss)
    try:
        with honest() as results:
            results.append(result := model.fit(triplets).result_)
    except ValueError as error:
        if "contradict each other" not in str(error):
            raise
        record_property("outcome", "refused")
        assert len(points) > 25 or metric_optimum(objects, triplets, loss["nu"], "SCS") < 1e-4
        return
    objective, bound = recomputed(model, model.get_gram_matrix(), objects, triplets, loss)
    assert result.bound >= bound - 1e-12
    assert result.objective <= objective + 1e-9
    if result.status == "optimal":
        assert bound - objective <= 1.01e-3 * max(bound, 1e-3 / len(points))
