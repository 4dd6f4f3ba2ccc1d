import inspect
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from typer.testing import CliRunner

from mgen.cli import main_app
from mgen.problems import KernelSVC, LPBoostClassifier, MultipleKernelSVC, PSDBoost
from mgen.problems.app.commands import learners
from mgen.problems.app.tables.scaling import Scaling

KINDS = {
    "psdboost": PSDBoost,
    "lpboost": LPBoostClassifier,
    "svm": KernelSVC,
    "mkl": MultipleKernelSVC,
}
POINTS, CLASSES = load_wine(return_X_y=True, as_frame=True)  # in very different units
WINE = POINTS.assign(grape=np.array(["01", "NA", "=1+1"])[CLASSES])
TRAIN, TEST = WINE[::2], WINE[1::2]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv")  # sorted by class, and with pandas' index
    TEST.to_csv("test.csv", index=False)


def run(line, code=0):
    answer = CliRunner().invoke(main_app(), line, catch_exceptions=False)
    assert answer.exit_code == code, answer.stderr
    return answer


@pytest.mark.parametrize("kind", KINDS)
def test_the_defaults_give_a_good_model_on_a_raw_table(kind):
    report = json.loads(run(f"fit {kind} train.csv --test test.csv --out model --json").stdout)
    assert (report["rows"], report["features"], report["label"]) == (89, 13, "grape")
    predicted = run("predict model test.csv")
    assert np.mean(predicted.stdout.splitlines() == TEST.grape) == report["test_score"] > 0.85
    assert f"{report['test_score']:.2%}" in predicted.stderr


def test_the_svm_is_scikit_learns_on_standardised_features():
    run("fit svm train.csv -C 0.2 --gamma 0.3 --balanced --out model")
    peer = make_pipeline(StandardScaler(), SVC(C=0.2, gamma=0.3, class_weight="balanced"))
    expected = peer.fit(POINTS[::2], TRAIN.grape).predict(POINTS[1::2]).tolist()
    assert json.loads(run("predict model test.csv --json").stdout)["predictions"] == expected
    run("fit svm train.csv --no-scale --out model")
    expected = SVC().fit(POINTS[::2], TRAIN.grape).predict(POINTS[1::2]).tolist()
    assert run("predict model test.csv").stdout.splitlines() == expected


def test_features_with_one_range_keep_one_unit():
    pixels = np.random.default_rng(0).integers(0, 256, (500, 6)).astype(float)
    pixels[1:, 0] = 0
    assert set(Scaling.fitted_to(pixels).units) == {255}
    pixels[:, 1] /= 1000
    assert Scaling.fitted_to(pixels).apply(pixels).std(axis=0) == pytest.approx(1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_options_have_the_estimators_defaults(kind):
    options, defaults = (
        inspect.signature(getattr(learners, kind)).parameters,
        KINDS[kind]().get_params(),
    )
    shared = options.keys() & defaults.keys() - {"random_state"}
    assert len(shared) > 5
    assert {name: options[name].default for name in shared} == {
        name: defaults[name] for name in shared
    }


def test_prediction_matches_columns_by_name_or_else_by_position():
    run("fit svm train.csv --out model")
    expected, features = run("predict model test.csv").stdout, TEST.drop(columns="grape")
    turned = features.iloc[:, ::-1].rename(columns=lambda name: name.upper().replace("_", " "))
    turned.assign(note="new").to_csv("a.csv", sep=";", decimal=",")
    turned.to_excel("b.xlsx")
    turned.to_parquet("c.parquet")
    features.to_csv("d.tsv.gz", sep="\t", header=False, index=False)
    TEST.to_csv("e.csv", header=False)
    TEST.assign(grape="").to_csv("f.csv")
    dump_svmlight_file(features, CLASSES[1::2], "g.txt", zero_based=False)
    for name in ("a.csv", "b.xlsx", "c.parquet", "d.tsv.gz", "e.csv", "f.csv", "g.txt"):
        assert run(f"predict model {name}").stdout == expected, name
    for header in (True, False):
        features[:1].to_csv("one.csv", header=header, index=False)
        assert run("predict model one.csv").stdout == expected[:3]
    features.drop(columns="hue").to_csv("lacking.csv")
    assert "lacks the model's columns 'hue'" in run("predict model lacking.csv", 2).stderr


def test_numbers_as_names_are_not_taken_for_a_row():
    names = [*range(900, 380, -40), "Class"]
    TRAIN.to_csv("train.csv", header=names, index=False)
    TEST.iloc[:, :-1].to_csv("test.csv", header=names[:-1], index=False)
    assert json.loads(run("fit svm train.csv --out model --json").stdout)["rows"] == 89
    assert len(run("predict model test.csv").stdout.splitlines()) == 89


def test_unseen_categories_and_gaps_are_reported():
    TRAIN.assign(colour=np.where(TRAIN.hue > 1, "red", "white")).to_csv("train.csv")
    TEST.assign(colour="rosé", ash="").to_csv("test.csv")
    run("fit lpboost train.csv --label GRAPE --out model")
    answer = run("predict model test.csv")
    assert len(answer.stdout.splitlines()) == 89
    assert "'rosé'" in answer.stderr
    assert "89 in column 'ash'" in answer.stderr


@pytest.mark.parametrize("kind", ["svm", "mkl --kernel linear --kernel rbf:0.5 --kernel poly:2"])
def test_libsvm_files_of_different_widths(kind, tmp_path):
    (tmp_path / "a").write_text("+1 1:1 3:1\n+1 1:2\n-1 2:1\n-1 2:2 3:1\n")
    (tmp_path / "narrow").write_text("1 1:2\n-1.0 2:2\n")
    (tmp_path / "wide").write_text("1:2 9:1\n2:2\n")
    (tmp_path / "zero").write_text("1 1:1\n1 0:2\n")
    assert json.loads(run(f"fit {kind} a --test narrow --out m --json").stdout)["test_score"] == 1
    answer = run("predict m wide")
    assert (answer.stdout, "1 values are ignored" in answer.stderr) == ("+1\n-1\n", True)
    assert "line 2: index 0" in run("predict m zero", 2).stderr


def test_a_metric_writes_the_mapped_data_without_formulas(tmp_path):
    run("fit psdboost train.csv --nu 0.3 --n-components 2 --out model --plot run.png")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    run("predict model test.csv --transform mapped.csv")
    mapped = pd.read_csv("mapped.csv", keep_default_na=False)
    assert list(mapped) == ["component_1", "component_2", "label"]
    assert mapped.label.tolist() == TEST.grape.replace("=1+1", "'=1+1").tolist()
    assert json.loads(run("fit svm mapped.csv --test mapped.csv --json").stdout)["test_score"] > 0.9


@pytest.mark.parametrize(
    "line",
    [
        "psdboost --time-limit 0",
        "lpboost --max-iterations 1",
        "svm --max-iter 1",
        "mkl --max-iterations 1",
    ],
)
def test_a_limit_has_its_own_exit_code_and_still_saves(line):
    assert json.loads(run(f"fit {line} train.csv --out model --json", 3).stdout)["status"].endswith(
        "limit"
    )
    assert len(run("predict model test.csv").stdout.splitlines()) == 89


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("fit svm nothing.csv", "nothing.csv: No such file"),
        ("fit svm .", "cannot be read"),
        ("fit svm train.csv --label [red]", "no column '[red]'"),
        ("fit svm train.csv --label alcohol", "no classes"),
        ("fit svm train.csv -C -1", "C must be a positive"),
        ("fit svm train.csv --gamma big", "--gamma takes a number"),
        ("fit lpboost train.csv --nu 2", "nu"),
        ("fit mkl train.csv --kernel cubic", "--kernel takes"),
        ("fit svm train.csv --out ./train.csv", "would overwrite"),
        ("fit svm train.csv --test test.csv --out link", "would overwrite"),
        ("fit svm train.csv --out a.png --plot a.png", "would overwrite"),
        ("fit svm train.csv --out no/model", "no folder"),
        ("fit svm train.csv --plot a.txt", "must end in"),
        ("predict train.csv test.csv", "cannot be read as a model"),
        ("predict model test.csv --transform test.csv", "would overwrite"),
    ],
)
def test_bad_input_gets_its_cause_and_exit_code_2(line, fault, tmp_path):
    (tmp_path / "link").symlink_to("test.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    answer = run(line, 2)
    assert (answer.stdout, fault in answer.stderr) == ("", True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
