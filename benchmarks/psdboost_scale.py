"""PSDBoost on large, wide and badly scaled data, each case in a process of its own."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA

from benchmarks.common import load_table, print_header, print_row, timed
from benchmarks.psdboost import recomputed_gap
from mgen.problems import PSDBoost
from mgen.problems.psdboost.triplets import mine_triplets

# Set, points, neighbours (their square is the triplets a point), principal components, options.
CASES: list[tuple[str, int | None, int, int | None, dict[str, Any]]] = [
    ("mnist5k", 4000, 5, 64, {"nu": 0.3}),
    ("mnist5k", 4000, 16, 64, {"nu": 0.3}),
    ("mnist5k", None, 3, None, {"nu": 0.3}),
    ("spambase", None, 3, None, {"nu": 0.1}),
    ("spambase", None, 3, None, {"nu": 0.3}),
    ("letter", None, 3, None, {"nu": 0.1}),
    ("letter", None, 3, None, {"nu": 0.3}),
    ("pendigits", 300, 1, None, {"nu": 0.1, "master": "lp", "max_columns": 30, "gap": 1e-3}),
]


def measure(
    data: Path,
    name: str,
    n_points: int | None,
    n_neighbors: int,
    n_components: int | None,
    options: dict[str, Any],
) -> None:
    """Print one row."""
    points, labels = load_table(data, name, n_points)
    if n_components:
        points = PCA(n_components, random_state=0).fit_transform(points)
    triplets = mine_triplets(points, labels, n_neighbors)
    PSDBoost(0.3).fit_triplets(points[:, :200], triplets[:500])  # loads the compiled code
    seconds, model = timed(lambda: PSDBoost(**options).fit_triplets(points, triplets))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    gap = f"{recomputed_gap(model, points, triplets):.0e}"
    shape = f"{len(triplets):,} × {points.shape[1]}"
    settings = ", ".join(f"{key}={value}" for key, value in options.items())
    print_row(name, shape, settings, model.result_.status, gap, model.n_iter_, seconds, megabytes)


def run(data: Path) -> None:
    """Print the table."""
    print_header(
        "set", "triplets × features", "options", "status", "gap", "iterations", "seconds", "peak MB"
    )
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for case in CASES:
            pool.submit(measure, data, *case).result()
