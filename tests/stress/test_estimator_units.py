"""The same problem in other units and another order has the same answer.

Each test solves a problem as drawn, and again rescaled by powers of ten and permuted. Both runs
must end with a proof, and the two intervals from objective to bound must meet.
"""

import numpy as np
import pytest
from awkward_data import awkward, gram, random_triplets
from reference import soft_margin
from scipy import optimize
from stress_seeds import seeds

import mgen
from mgen.problems import (
    KernelSVC,
    LPBoostClassifier,
    MultipleKernelSVC,
    PSDBoost,
    TripletEmbedding,
)
from mgen.problems.psdboost.rows import TripletRows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def powers_of_ten(random, size=None):
    return 10.0 ** random.integers(-8, 9, size)


def assert_same(plain, scaled, unit, noise):
    """`scaled` is `plain` times `unit`. `noise` is the rounding of `plain`'s values."""
    assert {plain.status, scaled.status} <= {"optimal", "converged"}
    low, high = sorted([plain.objective, plain.bound])
    other_low, other_high = sorted([scaled.objective / unit, scaled.bound / unit])
    assert max(low, other_low) <= min(high, other_high) + noise


@pytest.mark.parametrize("seed", seeds(100))
def test_kernel_svc(seed):
    random, points, labels, unit = awkward(seed)
    points = (points - points.mean(axis=0)) / points.std(axis=0).max()
    kernel = ["linear", "rbf", "poly", "precomputed"][seed % 4]
    labels[4::5] += 2 * (seed % 3 == 0)
    C, weights = 10.0 ** random.integers(-2, 3), random.integers(1, 4, len(points))
    order, weight_unit = random.permutation(len(points)), powers_of_ten(random)
    kernel_unit = unit**2 if kernel in ("linear", "precomputed") else 1.0
    moved = unit * points[order][:, random.permutation(points.shape[1])]
    if kernel == "precomputed":
        points = gram(points, "rbf", 1.0)
        moved = kernel_unit * points[np.ix_(order, order)]
    plain = KernelSVC(C, kernel=kernel, tol=1e-7).fit(points, labels, weights)
    scaled = KernelSVC(C / kernel_unit / weight_unit, kernel=kernel, tol=1e-7)
    scaled.fit(moved, labels[order], weight_unit * weights[order])
    assert_same(plain.result_, scaled.result_, 1 / kernel_unit, 1e-9 * plain.result_.objective)
    for model in (plain, scaled):
        model.set_params(decision_function_shape="ovo")
    # Where no point is free the bias is not unique, so compare the decisions about their mean.
    change = plain.decision_function(points)[order] - scaled.decision_function(moved)
    assert np.ptp(change, axis=0).max() < 1e-2


@pytest.mark.parametrize("seed", seeds(75))
def test_multiple_kernels(seed):
    random, points, labels, unit = awkward(seed, 50)
    points = (points - points.mean(axis=0)) / points.std(axis=0).max()
    C, weights = 10.0 ** random.integers(-2, 3), random.integers(1, 4, len(points))
    order, weight_unit = random.permutation(len(points)), powers_of_ten(random)
    kernels, kernel_unit = [None, ["linear", "rbf", "poly"], "precomputed"][seed // 9 % 3], 1.0
    moved = points[order] * (powers_of_ten(random, points.shape[1]) if kernels is None else unit)
    if seed % 2:
        kernels, kernel_unit = "precomputed", unit
    if kernels == "precomputed":
        points = [gram(points, *kernel) for kernel in [("linear", 1), ("rbf", 0.1), ("rbf", 3)]]
        moved = [kernel_unit * matrix[np.ix_(order, order)] for matrix in points[::-1]]
    plain = MultipleKernelSVC(kernels, C=C).fit(points, labels, weights)
    scaled = MultipleKernelSVC(kernels, C=C / kernel_unit / weight_unit)
    scaled.fit(moved, labels[order], weight_unit * weights[order])
    assert_same(plain.result_, scaled.result_, 1 / kernel_unit, 1e-9 * plain.result_.objective)


@pytest.mark.parametrize("seed", seeds(75))
def test_lpboost(seed):
    random, points, labels, weight_unit = awkward(seed)
    weights, order = random.integers(1, 4, len(points)), random.permutation(len(points))
    moved = (points * powers_of_ten(random, points.shape[1]))[order, ::-1]
    options = {"nu": random.choice([0.1, 0.4, 0.8]), "master": ["lp", "multipliers"][seed % 2]}
    plain = LPBoostClassifier(**options).fit(points, labels, weights)
    scaled = LPBoostClassifier(**options).fit(
        moved, 1 - labels[order], weight_unit * weights[order]
    )
    assert_same(plain.result_, scaled.result_, 1.0, 1e-9)


@pytest.mark.parametrize("seed", seeds(75))
def test_psdboost(seed):
    random, points, labels, unit = awkward(seed, 30)
    triplets = random_triplets(random, labels, 40)
    loss = ["hinge", "logistic", "exponential", "lp"][seed % 4]
    if loss == "lp":
        points = points[:, :3]

    def fitted(points, triplets, unit):
        options = {"loss": loss, "temperature": unit**2}
        if loss in ("hinge", "lp"):
            options = {"nu": 0.5, "master": "lp" if loss == "lp" else "factored"}
        return PSDBoost(**options).fit_triplets(points, triplets).result_

    order = random.permutation(len(points))
    scaled = fitted(unit * points[order, ::-1], order.argsort()[triplets[::-1]], unit)
    assert_same(fitted(points, triplets, 1.0), scaled, unit**2, 1e-9 * points.var(axis=0).sum())


@pytest.mark.parametrize("seed", seeds(50))
def test_the_default_metric_does_not_depend_on_each_features_unit(seed):
    random, points, labels, _ = awkward(seed)
    units = powers_of_ten(random, points.shape[1])
    distances = []
    for given in (points, points * units):
        mapped = PSDBoost().fit(given, labels).transform(given - given[0])
        lengths = np.linalg.norm(mapped[1:] - mapped[:-1], axis=1)
        distances.append(lengths / lengths.mean())
    assert distances[1] == pytest.approx(distances[0], abs=1e-2)


@pytest.mark.parametrize("seed", seeds(25))
def test_triplet_embedding(seed):
    random = np.random.default_rng(seed)
    points, triplets = random.normal(size=(15, 2)), np.argsort(random.random((150, 15)))[:, :3]
    near, far = (np.square(points[triplets[:, 0]] - points[triplets[:, k]]).sum(1) for k in (1, 2))
    triplets[near > far] = triplets[near > far][:, [0, 2, 1]]
    loss = {"nu": 0.4} if seed % 2 else {"temperature": 0.02}
    renamed = random.permutation(15)[random.permutation(triplets)]
    plain, moved = (TripletEmbedding(**loss).fit(each).result_ for each in (triplets, renamed))
    assert_same(plain, moved, 1.0, 1e-12)


@pytest.mark.parametrize("seed", seeds(150))
def test_convex_hull_master(seed):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers(2, 9), random.integers(2, 40)
    vertices, target = random.random((n_rows, n_columns)) + 0.01, 1.5 * random.random(n_rows)
    costs = random.random(n_columns) * random.choice([0, 0.1])
    function, gradient = [
        (lambda x: 1 + np.square(x - target).sum(), lambda x: 2 * (x - target)),
        (lambda x: 10 + x.sum() - target @ np.log(x), lambda x: 1 - target / x),
        (lambda x: np.exp(3 * (x - target)).sum(), lambda x: 3 * np.exp(3 * (x - target))),
    ][seed % 3]

    def solved(unit, row_units, order):
        master = mgen.ConvexHullMaster(
            lambda x: unit * function(x / row_units),
            lambda x: unit * gradient(x / row_units) / row_units,
            row_units,
        )
        matrix = row_units[:, None] * vertices[:, order]
        return mgen.solve(master, mgen.CandidateOracle(unit * costs[order], matrix, n_columns=1))

    unit, row_units = powers_of_ten(random), powers_of_ten(random, n_rows)
    scaled = solved(unit, row_units, random.permutation(n_columns))
    assert_same(solved(1.0, np.ones(n_rows), np.arange(n_columns)), scaled, unit, 1e-12)
    point = scaled.variables / row_units
    cost = sum(column.cost * weight for column, weight in scaled.expand()) / unit
    frank_wolfe_gap = gradient(point) @ point + cost - (gradient(point) @ vertices + costs).min()
    assert scaled.objective / unit == pytest.approx(function(point) + cost, rel=1e-12)
    assert frank_wolfe_gap <= 1e-2 * scaled.objective / unit


def soft_margin_optimum(margins, caps):
    """min π over the row weights w, with w · margins ≤ π for each column."""
    n_rows, n_columns = margins.shape
    return optimize.linprog(
        np.r_[np.zeros(n_rows), 1],
        A_ub=np.c_[margins.T, -np.ones(n_columns)],
        b_ub=np.zeros(n_columns),
        A_eq=[np.r_[np.ones(n_rows), 0]],
        b_eq=[1],
        bounds=[*((0, cap) for cap in caps), (None, None)],
    ).fun


@pytest.mark.parametrize("seed", seeds(150))
def test_soft_margin_master(seed):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers(3, 60), random.integers(2, 40)
    margins = random.normal(size=(n_rows, n_columns)) + random.choice([0, 0.5])
    nu, importance = random.choice([0.05, 0.3, 1.0]), random.integers(1, 4, n_rows)
    optimum = soft_margin_optimum(margins, importance / importance.sum() / nu)
    unit, order = powers_of_ten(random), random.permutation(n_rows)
    method = ["lp", "multipliers"][seed % 2]
    master = mgen.SoftMarginMaster(
        n_rows, nu, importance=powers_of_ten(random) * importance[order], method=method
    )
    if seed % 3 == 0:  # a useless first column of quite another size must not set the unit
        useless = -(np.abs(margins).max() * 10.0 ** random.integers(0, 9)) * np.ones(n_rows)
        master.add_columns([mgen.Column(0, unit * useless)])
    elif seed % 3 == 1 and optimum > 0.01:
        master.add_columns([mgen.Column(0, unit * margins[order, 0] / 10 ** random.integers(9))])
    oracle = mgen.CandidateOracle(np.zeros(n_columns), unit * margins[order], n_columns=2)
    result = mgen.solve(master, oracle, stabilization=mgen.Proximal() if seed % 5 == 0 else "auto")
    assert result.status == "optimal", result
    assert result.objective / unit - 1e-9 <= optimum <= result.bound / unit + 1e-9
    assert result.objective / unit == pytest.approx(optimum, rel=2e-6, abs=1e-8)


@pytest.mark.parametrize("seed", seeds(75))
def test_factored_margin_master(seed):
    random, points, labels, unit = awkward(9 * seed, 30)
    triplets, loss = random_triplets(random, labels, 40), ["hinge", "logistic"][seed % 2]

    def solved(unit, triplets):
        rows = TripletRows(unit * points, triplets)
        softness = {"nu": 0.5} if loss == "hinge" else {"temperature": unit**2}
        master = mgen.FactoredMarginMaster(rows, loss=loss, **softness)
        result = mgen.solve(master, mgen.EigenvectorOracle(rows, 4), gap=1e-5, patience=100)
        if loss == "hinge":
            margins = rows.at(mgen.factor_of(result.columns, result.weights)).values
            assert result.objective == pytest.approx(soft_margin(margins, 0.5), rel=1e-9, abs=0)
        return result

    assert_same(solved(1.0, triplets), solved(unit, triplets[::-1]), unit**2, 1e-10)
