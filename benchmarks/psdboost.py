"""PSDBoost beside SCS, Clarabel and CSDP."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.decomposition import PCA

from benchmarks import sdp_peers
from benchmarks.common import load_table, print_header, print_row, standardized, timed
from mgen.problems import PSDBoost
from mgen.problems.psdboost.triplets import mine_triplets

GAP = 1e-4
CUT_OFF = 120.0
# Set, points (one triplet each) and ν.
SMALL = [("pendigits", 1000, 0.1), ("letter", 1000, 0.3), ("segment", 1000, 0.2)]
LARGE = [
    ("segment", 2310, 0.2),
    ("letter", 5000, 0.4),
    ("pendigits", 10992, 0.1),
    ("optdigits", 2000, 0.1),
    ("spambase", 4601, 0.3),
    ("mnist5k", 3000, 0.3),
]


def recomputed_gap(model: PSDBoost, points: np.ndarray, triplets: np.ndarray) -> float:
    """The gap from the returned matrix and weights alone."""
    anchors = points[triplets[:, 0]]
    near, far = anchors - points[triplets[:, 1]], anchors - points[triplets[:, 2]]
    matrix, weights = model.get_mahalanobis_matrix(), model.result_.duals.rows
    shares = np.clip(model.nu * len(triplets) - np.arange(len(triplets)), 0, 1)
    assert np.isclose(matrix.trace(), 1)
    assert np.isclose(weights.sum(), 1)
    assert 0 <= weights.min() <= weights.max() <= (1 + 1e-9) / shares.sum()
    margins = ((far @ matrix) * far).sum(axis=1) - ((near @ matrix) * near).sum(axis=1)
    objective = shares @ np.sort(margins) / shares.sum()
    varying = np.ptp(points, axis=0) > 0
    edges = ((far.T * weights) @ far - (near.T * weights) @ near)[np.ix_(varying, varying)]
    bound = np.linalg.eigvalsh(edges)[-1]
    return float((bound - objective) / max(abs(bound), abs(objective)))


def compare(data: Path, name: str, n_points: int, nu: float) -> float:
    """Print one row, and return the fastest peer's seconds over mgen's."""
    points, labels = load_table(data, name, n_points)
    points = standardized(
        PCA(64, random_state=0).fit_transform(points) if name == "mnist5k" else points
    )
    triplets = mine_triplets(points, labels, 1)
    fit = partial(PSDBoost(nu=nu, gap=GAP).fit_triplets, points, triplets)
    fit()  # loads the compiled code
    seconds, model = timed(fit, repeats=5)
    gap = recomputed_gap(model, points, triplets)
    assert gap <= GAP

    far, near = (points[triplets[:, 0]] - points[triplets[:, role]] for role in (2, 1))
    rows = np.einsum("ri,rj->rij", far, far) - np.einsum("ri,rj->rij", near, near)
    fastest, cells = CUT_OFF, []
    for peer in (sdp_peers.scs, sdp_peers.clarabel, sdp_peers.csdp):
        # Only the fastest peer counts, so one that has clearly lost is cut off.
        limit = min(1.2 * fastest + 2, CUT_OFF)
        answer = peer(rows, nu, limit)
        cells.append(f"over {limit:.0f}" if answer is None else answer[0])
        if answer is not None:
            assert np.isclose(answer[1], model.result_.objective, rtol=1e-2, atol=1e-3)
            fastest = min(fastest, answer[0])
    shape = f"{len(triplets):,} × {points.shape[1]}"
    print_row(name, shape, nu, seconds, f"{gap:.0e}", *cells, f"{fastest / seconds:.0f}×")
    return fastest / seconds


def run(data: Path) -> None:
    """Print the table."""
    print_header(
        "set", "triplets × features", "ν", "mgen", "gap", "SCS", "Clarabel", "CSDP", "ratio"
    )
    small, large = ([compare(data, *case) for case in cases] for cases in (SMALL, LARGE))
    print(f"\nGeometric mean at 1,000 triplets: {geometric_mean(small):.0f}×")
    print(f"Geometric mean from 2,000 triplets: {geometric_mean(large):.0f}×")
