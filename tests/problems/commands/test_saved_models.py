import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from mgen.problems import KernelSVC, LPBoostClassifier, MultipleKernelSVC, PSDBoost
from mgen.problems.app.saved.store import load_model, save_model

STORED = Path(__file__).parents[2] / "stored" / "models-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
FRAME, CLASSES = load_wine(return_X_y=True, as_frame=True)
FRAME, CLASSES = FRAME / FRAME.std(), CLASSES.to_numpy()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_models_of_version_1_still_predict_the_same(name, tmp_path):
    """These files stand for users' models: never write them again."""
    expected, data = EXPECTED[name], STORED / EXPECTED[name]["data"]
    save_model(load_model(STORED / f"{name}.npz"), tmp_path / "copy")
    for model in (load_model(STORED / f"{name}.npz"), load_model(tmp_path / "copy")):
        assert model.predict(data).tolist() == expected["labels"]
        values = (model.transform if name == "psdboost" else model.decision_function)(data)
        assert values.ravel() == pytest.approx(expected["values"], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("labels", [CLASSES, CLASSES == 1, np.array(["a", "01", "NA"])[CLASSES]])
@pytest.mark.parametrize(
    "estimator",
    [
        KernelSVC(break_ties=True),
        KernelSVC(kernel="linear"),
        KernelSVC(kernel="poly", degree=2, coef0=1),
        LPBoostClassifier(nu=0.3),
        MultipleKernelSVC(),
        MultipleKernelSVC(["linear", {"kernel": "rbf", "features": ["proline", "hue"]}]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_loaded_classifier_agrees_with_the_estimator(estimator, labels, tmp_path):
    save_model(estimator.fit(FRAME[::2], labels[::2]), tmp_path / "model")
    model = load_model(tmp_path / "model")
    for data in (
        FRAME.iloc[:, ::-1].rename(columns=str.upper),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
    ):
        assert model.decision_function(data) == pytest.approx(estimator.decision_function(FRAME))
        assert model.predict(data).tolist() == estimator.predict(FRAME).tolist()
        assert model.predict(data).dtype.kind == labels.dtype.kind


def test_sparse_support_vectors_stay_sparse(tmp_path):
    points = sparse.random_array((60, 4000), density=0.005, format="csr", rng=0)
    estimator = KernelSVC().fit(points, np.arange(60) % 3)
    save_model(estimator, tmp_path / "model")
    decisions = load_model(tmp_path / "model").decision_function(points)
    assert decisions == pytest.approx(estimator.decision_function(points))
    assert (tmp_path / "model").stat().st_size < 60 * 4000 * 8 / 5


def test_a_metric_transforms_and_with_points_predicts(tmp_path):
    metric, path = PSDBoost(nu=0.3).fit(FRAME, CLASSES), tmp_path / "model"
    save_model(metric, path)
    assert load_model(path).transform(FRAME) == pytest.approx(metric.transform(FRAME))
    with pytest.raises(ValueError, match="only transforms"):
        load_model(path).predict(FRAME)
    save_model(metric, path, FRAME[::2], CLASSES[::2], n_neighbors=5)
    voters = KNeighborsClassifier(5).fit(metric.transform(FRAME[::2]), CLASSES[::2])
    assert (load_model(path).predict(FRAME) == voters.predict(metric.transform(FRAME))).all()
    with pytest.raises(ValueError, match="row 1, column 'hue': the number is missing"):
        load_model(path).predict(FRAME.assign(hue=np.nan))


def test_what_holds_code_is_not_saved(tmp_path):
    stump = DecisionTreeClassifier(max_depth=1)
    for estimator in (KernelSVC(kernel=np.inner), LPBoostClassifier(0.5, estimator=stump)):
        with pytest.raises(ValueError, match="be saved"):
            save_model(estimator.fit(FRAME.to_numpy(), CLASSES == 0), tmp_path / "model")
    with pytest.raises(NotFittedError):
        save_model(KernelSVC(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("the disk is full")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        save_model(load_model(STORED / "svm.npz"), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def changed_header(**changes):
    def change(array):
        text = json.dumps(json.loads(array.tobytes()) | changes)
        return np.frombuffer(text.encode(), np.uint8)

    return change


@pytest.mark.parametrize(
    ("kind", "name", "change", "fault"),
    [
        ("svm", "header", changed_header(version=2), "version 2, and this mgen reads version 1"),
        ("svm", "header", changed_header(names=["a"]), "contradict"),
        ("svm", "biases", lambda array: array.astype(object), "allow_pickle"),
        ("svm", "support", lambda array: array[1:], "support has the wrong shape"),
        ("svm-sparse", "support_columns", lambda array: array + 1000, "out of range"),
        ("lpboost", "stump_features", lambda array: array + 9, "out of range"),
    ],
)
def test_a_file_of_another_version_or_with_wrong_arrays_is_refused(
    kind, name, change, fault, tmp_path
):
    with np.load(STORED / f"{kind}.npz") as arrays:
        np.savez(tmp_path / "model.npz", **(dict(arrays) | {name: change(arrays[name])}))
    with pytest.raises(ValueError, match=fault):
        load_model(tmp_path / "model.npz")


def test_a_damaged_file_is_refused_or_unchanged_in_effect(tmp_path):
    content, path = (STORED / "svm.npz").read_bytes(), tmp_path / "model"
    rows = [[1.0, 5000, "red"], [2.0, 4000, "blue"]]
    expected = load_model(STORED / "svm.npz").decision_function(rows)
    for place in range(0, len(content), 37):
        path.write_bytes(content[:place])
        with pytest.raises(ValueError, match="cannot be read as a model"):
            load_model(path)
        path.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        with suppress(ValueError):
            assert (load_model(path).decision_function(rows) == expected).all()


def test_a_saved_classifier_predicts_without_importing_scikit_learn():
    script = (
        "import sys; from mgen.problems import load_model; "
        "load_model(sys.argv[1]).predict(sys.argv[2]); assert 'sklearn' not in sys.modules"
    )
    files = STORED / "svm.npz", STORED / EXPECTED["svm"]["data"]
    subprocess.run([sys.executable, "-c", script, *files], check=True)
