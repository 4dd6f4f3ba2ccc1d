"""KernelSVC beside scikit-learn's SVC and, if it is installed, scikit-learn-intelex."""

import multiprocessing
import resource
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.svm import SVC

from benchmarks.common import load_table, print_header, print_row, standardized, timed
from mgen.problems import KernelSVC

SETS = ["magic", "letter", "a9a", "mnist5k", "phoneme"]
OTHER_SETTINGS = [
    ("magic", {"C": 300}),
    ("magic", {"C": 10, "gamma": 3}),
    ("magic", {"kernel": "poly", "coef0": 1}),
    ("a9a", {"C": 100}),
    ("a9a", {"kernel": "linear"}),
    ("letter", {"kernel": "linear"}),
    ("mnist5k", {"kernel": "poly"}),
    ("phoneme", {"C": 1000, "gamma": 2}),
]


def load(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Dense points, which is what both peers are fastest on."""
    if name == "a9a":
        points, labels = load_svmlight_file(str(data / "ml" / "a9a.libsvm.gz"), n_features=123)
        return points.toarray(), labels
    points, labels = load_table(data, name)
    return points / 255 if name == "mnist5k" else standardized(points), labels


def find_peers() -> dict[str, type]:
    try:
        from sklearnex.svm import SVC as IntelSVC
    except ImportError:
        return {"SVC": SVC}
    return {"SVC": SVC, "intelex": IntelSVC}


def seconds_of(job):
    """The median of three calls, or one call if it is long."""
    seconds, value = timed(job)
    return (seconds, value) if seconds > 2 else timed(job, 3)


def compare(cases, peers: dict[str, type]) -> None:
    """Fit on four fifths and predict the rest, all at tol=1e-3 and cache_size=200."""
    names = ["KernelSVC", *peers]
    times = [f"{name} {task} s" for task in ("fit", "predict") for name in names]
    print_header("data", "rows", *times, "gap", "labels that differ from SVC's")
    table = []
    for title, points, labels, parameters in cases:
        cut = len(labels) * 4 // 5
        fits, predictions = [], []
        for kind in (KernelSVC, *peers.values()):
            fits.append(seconds_of(partial(kind(**parameters).fit, points[:cut], labels[:cut])))
            predictions.append(seconds_of(partial(fits[-1][1].predict, points[cut:])))
        table.append([seconds for seconds, _ in fits + predictions])
        n_different = (predictions[0][1] != predictions[1][1]).sum()
        print_row(title, cut, *table[-1], fits[0][1].result_.gap, n_different)
    means = np.reshape([geometric_mean(column) for column in zip(*table, strict=True)], (2, -1))
    print()
    for peer, (fit, predict) in zip(peers, (means[:, 1:] / means[:, :1]).T, strict=True):
        print(f"Geometric mean against {peer}: fit {fit:.1f}×, predict {predict:.1f}×.")
    print()


def compare_small(sets) -> None:
    sizes = (150, 400, 1000)
    print_header("data", *(f"{size} rows: KernelSVC / SVC ms" for size in sizes))
    for name, (points, labels) in sets.items():
        cells = []
        for size in sizes:
            jobs = (partial(kind().fit, points[:size], labels[:size]) for kind in (KernelSVC, SVC))
            cells.append(" / ".join(f"{1e3 * timed(job, 9)[0]:.1f}" for job in jobs))
        print_row(name, *cells)
    print()


def fit_large() -> tuple[float, int, float]:
    """Seconds, support vectors, and the peak MB of the whole process, imports and data included."""
    points, labels = make_classification(100_000, 20, n_informative=10, flip_y=0.1, random_state=0)
    seconds, model = timed(partial(KernelSVC().fit, points, labels))
    return seconds, len(model.support_), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(data: Path) -> None:
    # First, since a child's peak memory starts from its parent's.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print_header("rows", "cache MB", "fit s", "support vectors", "peak MB of the process")
        print_row(100_000, 200, *pool.apply(fit_large))
    print()
    sets, peers = {name: load(data, name) for name in SETS}, find_peers()
    for kind in (KernelSVC, *peers.values()):  # load the compiled code
        for points, labels in (sets["phoneme"], sets["mnist5k"]):
            kind().fit(points[:500], labels[:500]).predict(points[:500])
    compare([(name, *sets[name], {}) for name in SETS], peers)
    others = [
        (f"{name} {parameters}", sets[name][0][:10_000], sets[name][1][:10_000], parameters)
        for name, parameters in OTHER_SETTINGS
    ]
    compare(others, peers)
    compare_small(sets)
