import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import soft_margin, stump_margins, stump_optimum
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import mgen
from mgen.problems import LPBoostClassifier, PSDBoost

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
CANCER, IS_BENIGN = load_breast_cancer(return_X_y=True)


def noisy(seed, n_rows=60):
    random = np.random.default_rng(seed)
    points = random.normal(size=(n_rows, 3)).round(1)
    return points, np.where(points[:, 0] + points[:, 1] + random.normal(size=n_rows) > 0, 1, -1)


@pytest.mark.filterwarnings("ignore:nu=.* is too small")
@pytest.mark.parametrize("master", ["multipliers", "lp"])
@given(st.integers(0, 10**6), st.sampled_from([0.05, 0.3, 0.55, 0.8, 1.0]))
def test_matches_the_lp_over_all_stumps(master, seed, nu):
    points, signs = noisy(seed)
    model = LPBoostClassifier(nu, master=master, gap=1e-6).fit(points, signs)
    optimum = pytest.approx(stump_optimum(points, signs, nu), rel=2e-6, abs=2e-7)
    assert model.result_.status == "optimal"
    assert soft_margin(signs * model.decision_function(points), nu) == optimum
    assert (stump_margins(points, signs) @ model.result_.duals.rows).max() == optimum
    assert model.estimator_weights_.sum() == pytest.approx(1)


def test_screened_rows_and_merged_columns_reach_the_same_optimum():
    points, signs = noisy(1, 2000)
    optimum = stump_optimum(points, signs, 0.55)
    for options in ({}, {"max_columns": 15, "master": "lp"}, {"max_columns": 4}):
        model = LPBoostClassifier(0.55, gap=1e-3, **options).fit(points, signs)
        margin = soft_margin(signs * model.decision_function(points), 0.55)
        assert margin == pytest.approx(optimum, rel=1e-3)
    assert len(model.result_.columns) <= 4
    points[:, 0] += points[:, 2]  # now the optimum takes more stumps than fit unmerged
    model = LPBoostClassifier(0.7, gap=1e-2, max_columns=4).fit(points, signs)
    assert len(model.result_.columns) <= 4 < len(model.estimators_)


def test_sample_weights_mean_repeated_rows():
    points, signs = noisy(1)
    counts = np.random.default_rng(0).integers(0, 4, len(signs))
    model = LPBoostClassifier(0.5, gap=1e-7).fit(points, signs, sample_weight=counts)
    optimum = stump_optimum(points.repeat(counts, axis=0), signs.repeat(counts), 0.5)
    assert model.result_.objective == pytest.approx(optimum)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0, 1], [-1, 1]])
@pytest.mark.parametrize("estimator", [None, LogisticRegression(), DecisionTreeClassifier()])
def test_one_stump_separates_and_labels_keep_their_kind(labels, estimator):
    points, targets = np.arange(8.0)[:, None], np.repeat(labels, 4)
    predicted = LPBoostClassifier(estimator=estimator).fit(points, targets).predict(points)
    assert (predicted.tolist(), predicted.dtype) == (targets.tolist(), targets.dtype)


def test_a_learner_copes_with_duals_on_one_class():
    points, targets = np.zeros((20, 1)), np.arange(20) < 5
    model = LPBoostClassifier(0.2, estimator=LogisticRegression(), master="lp")
    with pytest.warns(UserWarning, match="too small"):
        model.fit(points, targets)
    assert model.result_.bound is None


def test_a_learner_is_heuristic_and_seeded():
    tree = DecisionTreeClassifier(max_depth=2, max_features=5)
    first, second = (
        LPBoostClassifier(0.2, estimator=tree, random_state=0).fit(CANCER, IS_BENIGN) for _ in "12"
    )
    assert (first.result_.status, first.result_.bound) == ("converged", None)
    assert first.result_.objective == second.result_.objective > 0.1
    assert first.feature_importances_.sum() == pytest.approx(1)


def test_a_tiny_nu_is_called_out_and_the_default_avoids_it():
    points, signs = noisy(2, 1000)
    points = points.round()
    with pytest.warns(UserWarning, match="nu=0.05 is too small"):
        LPBoostClassifier(0.05).fit(points, signs)
    model = LPBoostClassifier().fit(points, signs)
    assert model.result_.objective > 1e-3
    assert model.score(points, signs) > 0.7
    assert model.feature_importances_.argmin() == 2


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.3, 0.5]))
def test_the_default_has_a_positive_optimum_even_on_noise(seed, share):
    random = np.random.default_rng(seed)
    points, targets = random.integers(0, 3, (201, 2)), np.arange(201) < 201 * share
    assert LPBoostClassifier().fit(points, targets).result_.objective > 1e-6


def test_neighbouring_floats_are_told_apart():
    points = np.array([[1.0], [np.nextafter(1, 2)], [-1e308], [1e308]])
    assert LPBoostClassifier().fit(points, [0, 1, 0, 1]).predict(points).tolist() == [0, 1, 0, 1]


def test_many_classes_tables_and_searches():
    table, wines = load_wine(return_X_y=True, as_frame=True)
    assert cross_val_score(LPBoostClassifier(), table, wines).mean() > 0.9
    pipeline = make_pipeline(PSDBoost(), LPBoostClassifier())
    search = GridSearchCV(pipeline, {"psdboost__nu": [0.3, 0.6]}, cv=2).fit(table, wines)
    assert search.score(table, wines) > 0.8
    model = pickle.loads(pickle.dumps(LPBoostClassifier().fit(table, wines)))
    assert model.nu_.shape == (3,)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame(table.to_numpy(), columns=table.columns[::-1]))


@pytest.mark.parametrize("master", ["multipliers", "lp"])
def test_without_time_the_vote_is_the_best_stump(master):
    points, signs = noisy(0)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = LPBoostClassifier(0.5, master=master, time_limit=0).fit(points, signs)
    best_edge = stump_margins(points, signs).mean(axis=1).max()
    assert np.mean(signs * model.decision_function(points)) == pytest.approx(best_edge)
    assert model.result_.bound == pytest.approx(best_edge)


def test_sparse_input_means_the_same():
    dense = LPBoostClassifier(0.2).fit(CANCER, IS_BENIGN).decision_function(CANCER)
    matrix = sparse.csr_array(CANCER)
    assert (LPBoostClassifier(0.2).fit(matrix, IS_BENIGN).decision_function(matrix) == dense).all()


@pytest.mark.parametrize("limit", [{"time_limit": 0}, {"max_iterations": 1}])
def test_a_limit_still_gives_a_model(limit):
    with pytest.warns(ConvergenceWarning):
        model = LPBoostClassifier(**limit).fit(CANCER, IS_BENIGN)
    assert model.score(CANCER, IS_BENIGN) > 0.85


def test_the_stump_oracle_passes_the_checker():
    from mgen.problems.lpboost.stumps import StumpOracle

    points, signs = noisy(0)
    known = [mgen.Column(0, margins) for margins in stump_margins(points, signs)]
    oracle, master = StumpOracle(points, signs * 1.0, 3), mgen.SoftMarginMaster(60, 0.5)
    assert mgen.check_oracle(oracle, master, columns=known, n_trials=30) is None


@pytest.mark.parametrize(
    ("options", "fault"),
    [({"nu": 2}, "nu must"), ({"estimator": KNeighborsClassifier()}, "sample_weight")],
)
def test_bad_parameters_are_named(options, fault):
    with pytest.raises(ValueError, match=fault):
        LPBoostClassifier(**options).fit(CANCER, IS_BENIGN)


def weight_equivalence(_):
    # The optimal vote is not unique. Equal objectives are tested above.
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "the optimum is not unique")


@parametrize_with_checks([LPBoostClassifier()], expected_failed_checks=weight_equivalence)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_failed_fit_does_not_give_the_old_votes_the_new_classes():
    X, y = load_wine(return_X_y=True)
    model = LPBoostClassifier().fit(X, y)
    with pytest.raises(ValueError, match="Negative values"):
        model.set_params(estimator=MultinomialNB()).fit(-X, y + 5)
    with pytest.raises(NotFittedError):
        model.predict(X)
