"""Ctrl-C ends a fit at once, and the estimator keeps the best model so far."""

import json

import numpy as np
import pytest
from awkward_data import gram
from reference import soft_margin
from signals import ctrl_c_after, ctrl_c_at_call
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from typer.testing import CliRunner

import mgen
from mgen.cli import main_app
from mgen.problems import (
    KernelSVC,
    LPBoostClassifier,
    MultipleKernelSVC,
    PSDBoost,
    TripletEmbedding,
    load_model,
)
from mgen.problems.embedding import estimator as embedding
from mgen.problems.embedding import tuning as embedding_tuning
from mgen.problems.lpboost.stumps import StumpOracle
from mgen.problems.mkl.oracle import SVMOracle
from mgen.problems.psdboost import tuning
from mgen.problems.svm.master import SupportVectorMaster


def data(n_rows, n_classes=2):
    random = np.random.default_rng(0)
    points = random.normal(size=(n_rows, 6))
    scores = points[:, 0] + 0.5 * points[:, 1] + 0.4 * random.normal(size=n_rows)
    return points, scores.argsort().argsort() * n_classes // n_rows


@pytest.fixture
def at_call(monkeypatch):
    return lambda *where: ctrl_c_at_call(monkeypatch, *where)


def test_an_svm_keeps_a_feasible_model_and_true_bounds(at_call):
    (X, y), model = data(2500), KernelSVC(gamma=0.2)
    with pytest.raises(KeyboardInterrupt), at_call(SupportVectorMaster, "solve", 5):
        model.fit(X, y)
    result, signed = model.result_, model.dual_coef_[0]
    assert (result.status, model.fit_status_) == ("interrupted", 1)
    assert np.abs(signed).max() <= 1
    assert signed.sum() == pytest.approx(0, abs=1e-9)
    dual = np.abs(signed).sum() - signed @ gram(model.support_vectors_, "rbf", 0.2) @ signed / 2
    assert result.objective == pytest.approx(dual)
    assert model.score(X, y) > 0.8
    optimum = model.set_params(warm_start=True).fit(X, y).result_.objective
    assert result.objective < optimum < result.bound


def test_a_long_compiled_call_of_an_svm_is_cut_short():
    KernelSVC().fit(*data(50))
    X, y = data(40_000, 40)
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.4) as seconds_since:
        KernelSVC(100).fit(X, y)
    assert seconds_since() < 1


def test_a_grid_search_stops_and_a_fit_without_a_model_leaves_none(at_call):
    X, y = data(200)
    with pytest.raises(KeyboardInterrupt), at_call(SupportVectorMaster, "solve", 5):
        GridSearchCV(KernelSVC(), {"C": [1, 2]}).fit(X, y)
    model = KernelSVC().fit(X, y)
    with pytest.raises(KeyboardInterrupt), at_call(SupportVectorMaster, "solve", 2):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    "where",
    [(SupportVectorMaster, "solve", 3), (SVMOracle, "_measure", 1), (SVMOracle, "price", 2)],
)
def test_multiple_kernels_keep_the_best_svm(where, at_call):
    (X, y), model = data(600), MultipleKernelSVC()
    with pytest.raises(KeyboardInterrupt), at_call(*where):
        model.fit(X, y)
    assert model.result_.status == "interrupted"
    assert model.kernel_weights_.sum() == pytest.approx(1)
    assert model.score(X, y) > 0.8


def test_lpboost_keeps_its_vote(at_call):
    (X, y), model = data(300), LPBoostClassifier()
    with pytest.raises(KeyboardInterrupt), at_call(StumpOracle, "price", 5):
        model.fit(X, y)
    margin = soft_margin((2 * y - 1) * model.decision_function(X), model.nu_)
    assert (model.result_.status, model.result_.objective) == ("interrupted", pytest.approx(margin))


def test_lpboost_gives_unreached_pairs_to_their_larger_class(at_call):
    (X, y), model = data(300, 3), LPBoostClassifier(0.5, decision_function_shape="ovo")
    with pytest.raises(KeyboardInterrupt), at_call(StumpOracle, "__init__", 2):
        model.fit(X, y, np.array([2, 3, 1])[2 - y])
    assert [result.status for result in model.results_] == ["optimal", *["interrupted"] * 2]
    assert (model.decision_function(X)[:, 1:] == [-1, 1]).all()


def test_psdboost_keeps_the_best_metric_that_tuning_found(at_call):
    (X, y), model = data(300), PSDBoost()
    with pytest.raises(KeyboardInterrupt), at_call(tuning, "solve_by", 2):
        model.fit(X, y)
    matrix = model.get_mahalanobis_matrix()
    assert (model.result_.status, matrix.trace()) == ("interrupted", pytest.approx(1))
    assert matrix.diagonal().argmax() == 0


def test_psdboost_returns_from_its_last_solve_once_that_has_a_metric(at_call):
    X, y = data(300)
    with pytest.raises(KeyboardInterrupt), at_call(mgen.EigenvectorOracle, "price", 1):
        PSDBoost(0.5).fit(X, y)
    with pytest.warns(ConvergenceWarning), at_call(mgen.EigenvectorOracle, "price", 3):
        assert PSDBoost(0.5).fit(X, y).result_.status == "interrupted"


@pytest.mark.parametrize("where", [(embedding_tuning, "refit", 12), (embedding, "refit", 1)])
def test_an_embedding_is_kept_during_its_refit(where, at_call):
    points, model = data(30)[0][:, :2], TripletEmbedding()
    triplets = np.argsort(np.random.default_rng(0).random((900, 30)))[:, :3]
    near, far = (np.square(points[triplets[:, 0]] - points[triplets[:, k]]).sum(1) for k in (1, 2))
    triplets[near > far] = triplets[near > far][:, [0, 2, 1]]
    with pytest.raises(KeyboardInterrupt), at_call(*where):
        model.fit(triplets)
    assert model.result_.status == "interrupted"
    assert model.score(triplets) > 0.85


def test_the_command_saves_what_it_has(at_call, tmp_path):
    X, y = data(300)
    np.savetxt(tmp_path / "d.csv", np.c_[X, y], "%g", ",", header="a,b,c,d,e,f,label", comments="")
    line = ["fit", "lpboost", str(tmp_path / "d.csv"), "--out", str(tmp_path / "m.npz"), "--json"]
    with at_call(StumpOracle, "price", 1):
        assert CliRunner().invoke(main_app(), line).exit_code == 130
    assert not (tmp_path / "m.npz").exists()
    with at_call(StumpOracle, "price", 5):
        outcome = CliRunner().invoke(main_app(), line)
    assert (outcome.exit_code, json.loads(outcome.stdout)["status"]) == (3, "interrupted")
    assert np.mean(load_model(tmp_path / "m.npz").predict(X).astype(int) == y) > 0.75
