"""What a command costs beyond its imports and its reading, beside the same call from Python.

Both run in this process, in turns, after a first run that imports and compiles. A command's time
runs from parsing its arguments to its last output, less the time inside its readers.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import mgen
from mgen import problems
from mgen.cli import main_app
from mgen.problems.app.commands import fit
from mgen.problems.app.saved import store
from mgen.problems.app.tables import reading, schema, training
from mgen.problems.assignment import reader as assignment_reader
from mgen.problems.block_models import model_files
from mgen.problems.coloring import reader as coloring_reader
from mgen.problems.cutting import reader as cutting_reader
from mgen.problems.sdp import readers

from .common import load_table, print_header, print_row, timed

REPEATS = 5
_READERS = [
    (fit, "read_table"),
    (fit, "prepare"),
    (reading, "read_table"),
    (schema.Schema, "points"),
    (store, "load_model"),
    (readers, "read_gset"),
    (readers, "read_sdpa"),
    (cutting_reader, "read_bpplib"),
    (assignment_reader, "read_assignment"),
    (coloring_reader, "read_dimacs"),
    (model_files, "read_model"),
]


def run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_header("command", "data", "command, s", "Python, s", "ratio")
        for kind in ("psdboost", "lpboost", "svm", "mkl"):
            learn(data, Path(folder), kind)
        solve(data)
        print()
        read(data, Path(folder))
    help_command = [sys.executable, "-m", "mgen", "--help"]
    seconds, _ = timed(lambda: subprocess.run(help_command, capture_output=True), REPEATS)
    print(f"\n`mgen --help` takes {seconds:.2f} s.")


def learn(data: Path, folder: Path, kind: str) -> None:
    name, n_rows, estimator = {
        "psdboost": ("magic", 5000, problems.PSDBoost(random_state=0)),
        "lpboost": ("spambase", None, problems.LPBoostClassifier()),
        "svm": ("magic", None, make_pipeline(StandardScaler(), problems.KernelSVC())),
        "mkl": ("spambase", None, problems.MultipleKernelSVC()),
    }[kind]
    points, labels = load_table(data, name, n_rows)
    table = pd.DataFrame(points).add_prefix("x")
    train, new, model = (folder / name for name in ("train.csv", "new.parquet", "model.npz"))
    table.assign(label=labels).to_csv(train, index=False)
    line = ["fit", kind, train, "--out", model]
    compare(line, f"{name}, {len(points):,} rows", lambda: estimator.fit(points, labels))

    # Enough rows that the call takes a time worth measuring.
    many = np.resize(points, (50_000 if kind in ("svm", "mkl") else 200_000, points.shape[1]))
    pd.DataFrame(many, columns=table.columns).to_parquet(new)

    def predict() -> Any:
        if kind != "psdboost":
            return estimator.predict(many)
        voters = KNeighborsClassifier(3).fit(estimator.transform(points), labels)
        return voters.predict(estimator.transform(many))

    compare(["predict", model, new], f"{kind}, {len(many):,} rows", predict)


def solve(data: Path) -> None:
    path = data / "gset" / "G22.txt"
    graph = problems.read_gset(path)
    compare(["solve", "maxcut", path, "--json"], path.stem, lambda: problems.max_cut(graph))
    path = data / "sdp" / "maxG11.dat-s"
    program = problems.read_sdpa(path)
    compare(["solve", "sdp", path, "--json"], path.stem, lambda: problems.solve_sdp(program))
    for name, path, read, solver in [
        (
            "cutting-stock",
            "binpacking/bpp/Hard28_BPP13.txt",
            problems.read_bpplib,
            problems.cutting_stock,
        ),
        ("assignment", "gap/c10100.txt", problems.read_assignment, problems.generalized_assignment),
        ("coloring", "coloring/queen8_8.col", problems.read_dimacs, problems.color_graph),
    ]:
        call = partial(solver, *read(data / path), relax=True, gap=1e-6)
        compare(["solve", name, data / path, "--relax", "--json"], f"{Path(path).stem}, LP", call)
    files = [data / "dec" / f"gap8_4.txt.{suffix}" for suffix in ("lp", "dec")]
    call = partial(mgen.solve_model, problems.read_model(*files), relax=True, gap=1e-6)
    compare(
        ["solve", "model", files[0], "--dec", files[1], "--relax", "--json"], "gap8_4, LP", call
    )


def compare(line: list[Any], data: str, call: Callable[[], Any]) -> None:
    pairs = [(beyond_reading(line), timed(call)[0]) for _ in range(REPEATS + 1)][1:]
    command, python = map(statistics.median, zip(*pairs, strict=True))
    name = " ".join(word for word in line[:2] if isinstance(word, str))
    print_row(name, data, command, python, f"{command / python:.2f}")


def beyond_reading(line: list[Any]) -> float:
    """The command's seconds, less those in its readers."""
    spent, is_reading = 0.0, False

    def clocked(reader: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal spent, is_reading
            if is_reading:
                return reader(*arguments)
            is_reading = True
            seconds, value = timed(partial(reader, *arguments))
            spent, is_reading = spent + seconds, False
            return value

        return call

    with ExitStack() as stack:
        for owner, name in _READERS:
            stack.enter_context(patch.object(owner, name, clocked(getattr(owner, name))))
        started = time.perf_counter()
        answer = CliRunner().invoke(main_app(), list(map(str, line)), catch_exceptions=False)
        seconds = time.perf_counter() - started
    assert answer.exit_code == 0, answer.stderr
    return seconds - spent


def read(data: Path, folder: Path) -> None:
    """From a file to the matrix of features and the class numbers."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200_000, 20)).round(6)).add_prefix("x")
    table["label"] = random.choice(["yes", "no"], len(table))
    table.to_csv(folder / "points.csv", index=False)
    table.to_csv(folder / "commas.csv", index=False, sep=";", decimal=",")
    table.to_parquet(folder / "points.parquet")
    table[:2000].to_excel(folder / "points.xlsx", index=False)

    def with_pandas(reader: Callable[..., Any], path: Path, **options: Any) -> Any:
        frame = reader(path, **options)
        return pd.factorize(frame.pop("label")), frame.to_numpy(float)

    read_csv = partial(with_pandas, pd.read_csv)
    print_header("file", "mgen, s", "peer", "peer, s", "ratio")
    for what, path, peer in [
        ("CSV, 200,000 × 20", folder / "points.csv", read_csv),
        ("with decimal commas", folder / "commas.csv", partial(read_csv, sep=";", decimal=",")),
        ("mnist5k.csv.gz", data / "ml" / "mnist5k.csv.gz", read_csv),
        ("Parquet, 200,000 × 20", folder / "points.parquet", partial(with_pandas, pd.read_parquet)),
        ("Excel, 2,000 × 20", folder / "points.xlsx", partial(with_pandas, pd.read_excel)),
        ("a9a.libsvm.gz", data / "ml" / "a9a.libsvm.gz", load_svmlight_file),
    ]:
        ours, _ = timed(lambda path=path: training.prepare(reading.read_table(path)), REPEATS)
        theirs, _ = timed(partial(peer, path), REPEATS)
        name = "scikit-learn" if peer is load_svmlight_file else "pandas"
        print_row(what, ours, name, theirs, f"{ours / theirs:.2f}")
