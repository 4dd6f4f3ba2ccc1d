import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import metric_optimum, random_triplets, recomputed_sides, triplet_differences
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mgen.matrices.rows
from mgen.problems import PSDBoost
from mgen.problems.psdboost.triplets import mine_triplets

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
IRIS, SPECIES = load_iris(return_X_y=True)


def assert_is_a_metric(model):
    assert model.result_.status == "optimal"
    assert np.isfinite(model.components_).all()
    assert np.trace(model.get_mahalanobis_matrix()) == pytest.approx(1)


@pytest.mark.parametrize("master", ["factored", "lp"])
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([0.01, 0.1, 0.37, 0.8, 1.0]))
def test_matches_the_sdp(master, seed, dimension, nu):
    points, triplets = random_triplets(seed, 25, dimension, 40)
    model = PSDBoost(nu=nu, master=master, gap=1e-6).fit_triplets(points, triplets)
    objective, bound = recomputed_sides(model, points, triplets)
    assert model.result_.status == "optimal"
    assert (objective, bound) == pytest.approx((model.result_.objective, model.result_.bound))
    assert objective == pytest.approx(metric_optimum(points, triplets, nu), rel=3e-6, abs=1e-6)


@pytest.mark.parametrize("dataset", [load_digits, load_wine])
def test_certified_on_raw_data_with_screened_rows(dataset):
    points, labels = dataset(return_X_y=True)
    triplets = mine_triplets(points, labels, 3)
    model = PSDBoost(nu=0.3).fit_triplets(points, triplets)
    objective, bound = recomputed_sides(model, points, triplets)
    assert 0 <= bound - objective <= 1e-4 * abs(bound)


def test_the_matrix_free_path_reaches_the_same_optimum(monkeypatch):
    points, triplets = random_triplets(0, 150, 40, 1500)
    dense = PSDBoost(nu=0.2).fit_triplets(points, triplets)
    monkeypatch.setattr(mgen.matrices.rows, "DENSE_LIMIT", 10)
    model = PSDBoost(nu=0.2).fit_triplets(points, triplets)
    assert model.result_.objective == pytest.approx(dense.result_.objective, rel=2e-4)
    assert recomputed_sides(model, points, triplets)[1] <= model.result_.bound + 1e-12


def test_the_papers_algorithm_step_by_step():
    points, triplets = random_triplets(3, 30, 4, 50)
    far, near = triplet_differences(points, triplets)
    weights, edge, margins, edges = np.full(50, 1 / 50), -np.inf, [], []
    while True:
        values, vectors = np.linalg.eigh((far.T * weights) @ far - (near.T * weights) @ near)
        if values[-1] <= edge + 1e-2:
            break
        margins.append([*((far @ vectors[:, -1]) ** 2 - (near @ vectors[:, -1]) ** 2), -1])
        *weights, edge = linprog(
            [0] * 50 + [1], margins, [0] * len(margins), [[1] * 50 + [0]], [1],
            bounds=[(0, 1 / (0.25 * 50))] * 50 + [(None, None)],
        ).x  # fmt: skip
        edges.append(edge)

    options = {"stabilization": None, "columns_per_iteration": 1, "epsilon": 1e-2, "gap": 0}
    model = PSDBoost(nu=0.25, master="lp", **options).fit_triplets(points, triplets)
    assert [record.objective for record in model.result_.history[1:]] == pytest.approx(edges)


def test_aggregation_converges_and_gives_the_matrix_back():
    points, triplets = random_triplets(1, 60, 8, 120)
    model = PSDBoost(nu=0.3, master="lp", max_columns=12, gap=1e-3).fit_triplets(points, triplets)
    objective, bound = recomputed_sides(model, points, triplets)
    assert bound - objective <= 1e-3 * abs(bound)
    assert max(record.columns for record in model.result_.history) <= 12
    assert any(isinstance(column, mgen.Aggregate) for column in model.result_.columns)
    matrix = sum(w * np.outer(c.payload, c.payload) for c, w in model.result_.expand())
    assert matrix == pytest.approx(model.get_mahalanobis_matrix())


def test_stacked_triplets_mean_the_same_as_row_numbers():
    points, triplets = random_triplets(0, 30, 5, 60)
    by_number = PSDBoost(0.3, gap=1e-7).fit_triplets(points, triplets)
    stacked = PSDBoost(0.3, gap=1e-7).fit_triplets(points[triplets])
    assert stacked.result_.objective == pytest.approx(by_number.result_.objective)


def test_transform_matrix_and_distance_agree():
    model = PSDBoost(0.3).fit(IRIS, SPECIES)
    distances = cdist(IRIS[:1], IRIS, "mahalanobis", VI=model.get_mahalanobis_matrix())[0]
    mapped = model.transform(IRIS)
    matrix = sum(w * np.outer(c.payload, c.payload) for c, w in model.result_.expand())
    assert matrix == pytest.approx(model.get_mahalanobis_matrix())
    assert np.linalg.norm(mapped - mapped[0], axis=1) == pytest.approx(distances)
    assert model.pair_distance([[IRIS[0], point] for point in IRIS]) == pytest.approx(distances)


@pytest.mark.parametrize("count", [1, 4])
def test_n_components(count):
    model = PSDBoost(n_components=count).fit(IRIS, SPECIES)
    assert model.transform(IRIS).shape == (150, count)
    assert_is_a_metric(model)


def test_a_lone_point_is_only_an_impostor():
    points, labels = np.array([[0], [1], [2], [3], [1.5]]), np.array([0, 0, 0, 0, 1])
    triplets = mine_triplets(points, labels, 3)
    assert 4 not in triplets[:, :2]
    assert (triplets[:, 2] == 4).all()
    assert_is_a_metric(PSDBoost(n_neighbors=3).fit(points, labels))


@pytest.mark.parametrize("master", ["factored", "lp"])
def test_small_classes_and_duplicate_points(master):
    points = np.array([[0, 0], [0, 0], [0, 0], [1, 2], [0, 0], [1, 2], [3, 1.0]])
    labels = np.array([0, 0, 0, 0, 1, 1, 1])
    anchors, near, far = mine_triplets(points, labels, 5).T
    assert (anchors != near).all()
    assert (labels[anchors] == labels[near]).all()
    assert (labels[anchors] != labels[far]).all()
    assert_is_a_metric(PSDBoost(n_neighbors=5, master=master).fit(points, labels))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("nu", [0.1, "auto"])
def test_no_trace_is_spent_where_differences_vanish(dtype, nu):
    random = np.random.default_rng(0)
    free = random.normal(size=(80, 3)) * [1, 10, 0.1]
    points = np.column_stack([free, np.full(80, 7.3), free[:, 0] + free[:, 1]]).astype(dtype)
    model = PSDBoost(nu).fit(points, random.integers(0, 2, 80))
    assert nu == "auto" or model.result_.objective < -1e-4
    assert model.components_ @ [0, 0, 0, 1, 0] == pytest.approx(0)
    assert model.components_ @ [1, 1, 0, 0, -1] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(("nu", "master"), [(0.3, "factored"), (0.3, "lp"), ("auto", "factored")])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_units_and_origin_do_not_matter(nu, master, scale, shift):
    points = IRIS + np.random.default_rng(0).normal(0, 0.01, IRIS.shape)

    def neighbours(points):
        mapped = PSDBoost(nu, master=master).fit(points, SPECIES).transform(points)
        return cdist(mapped, mapped).argsort(axis=1)[:, :4]

    assert (neighbours(points * scale + shift) == neighbours(points)).all()


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 10]), st.sampled_from([0.1, 0.3, 0.7]))
def test_noise_with_features_of_very_different_scale_converges(seed, dimension, nu):
    random = np.random.default_rng(seed)
    points = random.normal(size=(100, dimension)) * 10 ** random.uniform(-2, 2, dimension)
    assert_is_a_metric(PSDBoost(nu).fit(points, np.arange(100) % 2))


def test_an_optimum_of_exactly_zero_is_not_taken_for_a_false_bound():
    points = np.array([[0.0], [0.3], [0.1], [0.7]])
    triplets = [[0, 1, 2], [0, 2, 3], [0, 3, 1]]
    result = PSDBoost(nu=1).fit_triplets(points, triplets).result_
    assert (result.status, result.objective) == ("optimal", pytest.approx(0))


def test_few_triplets_give_a_low_rank():
    points, triplets = random_triplets(0, 9, 10, 3)
    model = PSDBoost().fit_triplets(points, triplets)
    assert np.linalg.matrix_rank(model.get_mahalanobis_matrix(), tol=1e-3) <= 3


def test_wide_data_needs_no_square_matrix():
    random = np.random.default_rng(0)
    labels = np.arange(200) % 4
    points = random.normal(size=(200, 5000)) + random.normal(size=(4, 5000))[labels] / 5
    PSDBoost().fit(points[:, :150], labels)  # imports and compiling are not counted
    tracemalloc.start()
    model = PSDBoost().fit(points, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_is_a_metric(model)
    assert len(model.components_) < 200
    assert peak < 5000**2 * 8 / 2


def test_minus_one_is_an_ordinary_class():
    shifted, plain = PSDBoost().fit(IRIS, SPECIES - 1), PSDBoost().fit(IRIS, SPECIES)
    assert np.array_equal(shifted.components_, plain.components_)


def test_tables_keep_their_feature_names():
    table = load_iris(as_frame=True).data
    model = PSDBoost(n_components=2).set_output(transform="pandas").fit(table, SPECIES)
    assert model.transform(table).columns.tolist() == ["psdboost0", "psdboost1"]


def test_the_default_beats_euclidean_distance_whatever_each_features_unit():
    points, labels = load_wine(return_X_y=True)
    noise = np.random.default_rng(0).normal(size=(len(points), 20))
    points = np.hstack([points, noise])
    units = np.logspace(-3, 3, points.shape[1])

    def accuracy(mapper, points):
        return cross_val_score(
            make_pipeline(mapper, KNeighborsClassifier(3)), points, labels
        ).mean()

    assert accuracy(PSDBoost(), points) > accuracy(StandardScaler(), points) + 0.02
    assert accuracy(PSDBoost(), points * units) == accuracy(PSDBoost(), points)


def test_the_default_predicts_unseen_triplets():
    points, triplets = random_triplets(0, 200, 12, 1500)
    model = PSDBoost().fit_triplets(points, triplets[:1000])
    assert model.score_triplets(points, triplets[1000:]) > 0.9


def test_triplet_scores_and_the_metric_function():
    points, triplets = random_triplets(0, 30, 4, 50)
    model = PSDBoost(0.5).fit_triplets(points, triplets)
    distance = pickle.loads(pickle.dumps(model.get_metric()))
    margins = [
        distance(a, far, squared=True) - distance(a, near) ** 2 for a, near, far in points[triplets]
    ]
    assert model.triplet_margins(points, triplets) == pytest.approx(margins)
    assert (model.predict_triplets(points[triplets]) == np.sign(margins)).all()
    assert model.score_triplets(points[triplets]) == np.mean(np.array(margins) > 0)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_mined_triplets_hold_the_nearest_points(seed, count):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(40, 3)), np.arange(40) % 3
    distances = cdist(points, points) + np.diag(np.full(40, np.inf))
    same = labels[:, None] == labels
    near, far = (
        np.where(side, distances, np.inf).argsort(axis=1)[:, :count] for side in (same, ~same)
    )
    expected = [[row, j, k] for row in range(40) for j in near[row] for k in far[row]]
    assert mine_triplets(points, labels, count).tolist() == expected


def test_sparse_input_means_the_same():
    matrix = sparse.csr_array(IRIS)
    mapped = PSDBoost().fit(matrix, SPECIES).transform(matrix)
    assert mapped == pytest.approx(PSDBoost().fit_transform(IRIS, SPECIES))


@pytest.mark.parametrize("nu", [0.3, "auto"])
def test_no_time_at_all_still_gives_a_metric(nu):
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        assert PSDBoost(nu, time_limit=0).fit(IRIS, SPECIES).components_.any()


@pytest.mark.parametrize("nu", [0.3, "auto"])
def test_the_time_limit_cuts_the_mining_short_across_all_classes(nu):
    labels = np.arange(3000) // 1000
    points = np.random.default_rng(0).normal(size=(3000, 4)) + labels[:, None]
    with pytest.warns(ConvergenceWarning) as caught:
        model = PSDBoost(nu, time_limit=0).fit(points, labels)
    assert "only 250 points" in str(caught[0].message)
    assert len(model.result_.duals.rows) == 250 * 9
    with pytest.warns(ConvergenceWarning):
        triplets = mine_triplets(points, labels, 1, deadline=0)
    assert (triplets == mine_triplets(points, labels, 1)[::12]).all()


def test_an_ill_conditioned_vertex_is_reached():
    random = np.random.default_rng(61)
    points = random.normal(size=(random.integers(50, 400), random.integers(4, 25)))
    model = PSDBoost(0.05, gap=1e-7).fit(points, random.integers(3, size=len(points)))
    assert model.result_.status == "optimal"


def test_max_triplets_draws_with_the_seed():
    first, again, other = (
        PSDBoost(max_triplets=100, random_state=seed).fit(IRIS, SPECIES) for seed in (0, 0, 1)
    )
    assert len(first.result_.duals.rows) == 100
    assert first.result_.objective == again.result_.objective != other.result_.objective


def test_a_limit_warns_and_keeps_the_best_metric():
    with pytest.warns(ConvergenceWarning, match="iteration_limit"):
        model = PSDBoost(0.3, max_iterations=2).fit(IRIS, SPECIES)
    assert np.trace(model.get_mahalanobis_matrix()) == pytest.approx(1)


def test_a_fitted_model_holds_no_training_points():
    points, triplets = random_triplets(0, 3000, 30, 500)
    assert len(pickle.dumps(PSDBoost(0.3).fit_triplets(points, triplets))) < points.nbytes / 20


@pytest.mark.parametrize(
    ("fit", "fault"),
    [
        (lambda: PSDBoost(nu=0).fit(IRIS, SPECIES), "nu must"),
        (lambda: PSDBoost(master="sdp").fit(IRIS, SPECIES), "master must"),
        (lambda: PSDBoost(n_components=5).fit(IRIS, SPECIES), "n_components"),
        (lambda: PSDBoost().fit(IRIS, 0 * SPECIES), "one class"),
        (lambda: PSDBoost().fit(IRIS[:3], [0, 1, 2]), "one sample"),
        (lambda: PSDBoost().fit(0 * IRIS, SPECIES), "identical"),
        (lambda: PSDBoost().fit_triplets(IRIS, [[0, 1, 150]]), "triplet 0"),
        (lambda: PSDBoost().fit_triplets(IRIS, [[0, 1, -1]]), "triplet 0"),
        (lambda: PSDBoost().fit_triplets(IRIS, [[0, 1, 2.5]]), "whole row numbers"),
        (lambda: PSDBoost().fit_triplets(IRIS, [0, 1, 2]), r"shape \(m, 3\)"),
        (lambda: PSDBoost().fit_triplets(IRIS), r"\(m, 3, D\)"),
    ],
)
def test_bad_input_is_named(fit, fault):
    with pytest.raises(ValueError, match=fault):
        fit()


@parametrize_with_checks([PSDBoost()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_default_keeps_a_feature_that_no_mined_triplet_crosses():
    random = np.random.default_rng(0)
    points = np.column_stack([random.uniform(-1, 1, 400), random.integers(0, 2, 400)])
    labels = (points[:, 0] > 0) ^ (points[:, 1] > 0)
    pipeline = make_pipeline(PSDBoost(), KNeighborsClassifier(1))
    assert cross_val_score(pipeline, points, labels, cv=2).mean() > 0.95


def test_the_default_copes_when_only_duplicates_are_mined():
    random = np.random.default_rng(0)
    points = random.integers(0, 2, (2000, 3))
    model = PSDBoost().fit(points, points[:, 0] ^ (random.random(2000) < 0.2))
    assert model.get_mahalanobis_matrix()[0, 0] > 0.01


def test_scales_that_cannot_be_resolved_are_refused():
    points = np.column_stack([IRIS, 1e8 * np.random.default_rng(0).normal(size=150)])
    with pytest.raises(ValueError, match="differ in scale"):
        PSDBoost(0.2).fit(points, SPECIES)
    assert_is_a_metric(PSDBoost().fit(points, SPECIES))


def test_one_wild_point_does_not_loosen_the_gap():
    model = PSDBoost(0.2, gap=1e-2).fit(np.vstack([IRIS, [9999] * 4]), np.r_[SPECIES, 0])
    assert model.result_.gap <= 1e-2


def test_a_collapse_onto_nearly_collinear_features_is_called_out():
    random = np.random.default_rng(0)
    free = random.normal(size=(200, 2))
    with pytest.warns(UserWarning, match="collapsed"):
        PSDBoost(0.2).fit(np.column_stack([free, free.sum(axis=1).round(4)]), np.arange(200) % 2)


def test_few_components_do_not_depend_on_units():
    points, labels = load_wine(return_X_y=True)
    pipeline = make_pipeline(PSDBoost(n_components=2), KNeighborsClassifier(1))
    assert cross_val_score(pipeline, points, labels).mean() > 0.9
