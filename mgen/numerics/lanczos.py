"""The top of the spectrum of a large symmetric matrix: sparse, or known only by its products."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.numerics.eigen import is_above_spectrum, is_definite_band
from mgen.numerics.long_calls import interruptible_if_long

FAILURE_PROBABILITY = 1e-12  # of one proof by a random start
_LARGEST_FACTOR = 25_000_000  # entries, which take 200 MB
_LARGEST_DENSE_OPERATOR = 2000
_MOST_STEPS, _MOST_RESTARTS = 100_000, 20


def _lanczos(matrix: Any, start: Floats) -> Iterator[tuple[Floats, float, float]]:
    """Each Lanczos vector, with its diagonal and next off-diagonal entry of the tridiagonal."""
    vector, previous, link = start / np.linalg.norm(start), start, 0.0
    while True:
        product = matrix @ vector - link * previous
        diagonal = float(product @ vector)
        product -= diagonal * vector
        size, link = abs(diagonal) + link, math.sqrt(product @ product)
        yield vector, diagonal, link
        if link <= Tolerances.rounding * size:
            return
        vector, previous = product / link, vector


def top_ritz_pairs(
    matrix: Any, start: Floats, span: Floats, steps: int, count: int
) -> tuple[Floats, Floats]:
    """Up to `count` Ritz values, descending, and vectors (D, count).

    They come from the columns of `span` (D, rank) and from `steps` Lanczos steps from `start`.
    """
    vectors, diagonal, links = zip(*islice(_lanczos(matrix, start), steps), strict=True)
    mixtures = linalg.eigh_tridiagonal(diagonal, links[:-1])[1][:, -count:]

    def orthonormal_basis() -> Floats:
        candidates = np.hstack([span, np.array(vectors).T @ mixtures])
        return linalg.qr(candidates, mode="economic", check_finite=False)[0]

    work = 10 * len(start) * (span.shape[1] + count) ** 2 + 30 * len(start) * len(vectors)
    basis = interruptible_if_long(orthonormal_basis, 2 * work)
    values, mixtures = np.linalg.eigh(basis.T @ (matrix @ basis))
    return values[: -count - 1 : -1], basis @ mixtures[:, : -count - 1 : -1]


def settled_ritz_pairs(matrix: Any, start: Floats, count: int) -> tuple[Floats, Floats]:
    """`top_ritz_pairs`, restarted from its top vector until that is close to an eigenvector."""
    vectors = np.zeros((len(start), 0))
    for _ in range(_MOST_RESTARTS):
        values, vectors = top_ritz_pairs(matrix, start, vectors, 4 * count + 40, count)
        start = vectors[:, 0]
        if np.linalg.norm(matrix @ start - values[0] * start) <= Tolerances.claim * abs(values[0]):
            break
    return values, vectors


def disc_ceiling(matrix: Any) -> float:
    """Gershgorin's bound on λmax, which is infinite for an operator."""
    if not sparse.issparse(matrix):
        return math.inf
    centers = matrix.diagonal()
    return float((abs(matrix).sum(axis=1) - abs(centers) + centers).max())


def factorises_below(value: float, matrix: Any) -> bool | None:
    """Whether value · I − matrix has a Cholesky factor. None when that would be too large."""
    size = matrix.shape[0]
    if not sparse.issparse(matrix):
        is_small = size <= _LARGEST_DENSE_OPERATOR
        return is_above_spectrum(value, matrix @ np.eye(size)) if is_small else None
    # A band's fill is known beforehand, which that of a general sparse factor is not.
    places = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    entries = matrix.tocoo()
    rows, columns = places[entries.row], places[entries.col]
    width = int((rows - columns).max(initial=0)) + 1
    if 2 * width > size and 2 * size**2 <= _LARGEST_FACTOR:
        return is_above_spectrum(value, matrix.toarray())
    if width * size > _LARGEST_FACTOR:
        return None
    band, is_lower = np.zeros((width, size), order="F"), rows >= columns
    band[(rows - columns)[is_lower], columns[is_lower]] = -entries.data[is_lower]
    band[0] += value
    return is_definite_band(band)


def probable_ceiling(matrix: Any, slack: float, random: np.random.Generator) -> float:
    """A number above every eigenvalue, except with `FAILURE_PROBABILITY`; about λmax + `slack`.

    After k Lanczos steps from a random start, an extreme Ritz value is off by more than ε times
    the spectrum's width with probability at most 1.648 √D exp(−√ε (2k − 1)) (Kuczyński and
    Woźniakowski, 1992). Applying this at both ends bounds the width too.
    """
    size = matrix.shape[0]
    exponent = math.log(2 * 1.648 * math.sqrt(size) / FAILURE_PROBABILITY)

    def extremes(steps: int) -> tuple[float, float]:
        run = islice(_lanczos(matrix, random.normal(size=size)), steps)
        diagonal, links = np.array([step[1:] for step in run]).T
        low, high = (
            linalg.eigvalsh_tridiagonal(diagonal, links[:-1], "i", (place, place))[0]
            for place in (0, len(diagonal) - 1)
        )
        return float(high), float(high - low)

    width = extremes(30)[1]
    steps = int(min(50 + exponent / 2 * math.sqrt(width / max(slack, 1e-300)), _MOST_STEPS))
    top, width = extremes(steps)
    error = (exponent / (2 * steps - 1)) ** 2
    return top + error * width / (1 - 2 * error)
