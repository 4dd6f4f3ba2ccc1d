"""Data, timing and tables for every suite."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file


def load_table(data: Path, name: str, n_rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The features and the class numbers of a shuffled set, cut to `n_rows`."""
    if (path := data / "ml" / f"{name}.libsvm.gz").exists():
        points, signs = load_svmlight_file(path)
        order = np.random.default_rng(0).permutation(len(signs))[:n_rows]
        return points.toarray()[order], (signs[order] > 0).astype(int)
    table = pd.read_csv(data / "ml" / f"{name}.csv.gz").sample(frac=1, random_state=0)[:n_rows]
    labels = pd.factorize(table.pop("label"), sort=True)[0]
    return np.ascontiguousarray(table, dtype=float), labels


def standardized(points: np.ndarray) -> np.ndarray:
    """Mean zero and variance one, without the constant features."""
    points = points[:, points.std(axis=0) > 0]
    return np.ascontiguousarray((points - points.mean(axis=0)) / points.std(axis=0))


def timed[Value](job: Callable[[], Value], repeats: int = 1) -> tuple[float, Value]:
    """The median seconds of `repeats` calls, and the last call's value."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = job()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), value


def print_row(*cells: Any) -> None:
    """One row of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*headings: str) -> None:
    """The head of a Markdown table."""
    print_row(*headings)
    print("|" + "---|" * len(headings))
