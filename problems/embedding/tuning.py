"""The default embedding: its rank and its loss, chosen on held-out triplets.

As the loss hardens, the convex optimum fits single triplets with ever more weak directions. Its
leading directions, refitted at a fixed rank, predict better. So it is solved once under a soft
loss, and each rank is then refitted from there under harder and harder ones.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mgen import Floats

from ..psdboost.losses import Loss
from ..psdboost.scoring import triplet_error
from ..shared.fitting import Keep, on_ctrl_c
from .master import refit
from .rows import GramRows

_NUS = (0.9, 0.7, 0.5, 0.35, 0.2, 0.1, 0.05)
_TEMPERATURES = tuple(0.5**power for power in range(9))  # in mean squared distances
_RANKS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_PATIENCE = 2  # ranks in a row that gain nothing
_LEAST_GAIN = 0.005  # of the error, for a higher rank to be taken
_LEAST_HELD_OUT, _MOST_HELD_OUT = 20, 20_000


class Choice(NamedTuple):
    """A loss, an embedding (n, rank) fitted under it, and the error on held-out triplets."""

    loss: Loss
    embedding: Floats
    error: float = math.inf


def path_of(name: str, n_objects: int) -> list[Loss]:
    """The losses to try, softest first. At trace one, the mean squared distance is about 2 / n."""
    if name == "hinge":
        return [Loss(name, nu) for nu in _NUS]
    return [Loss(name, share * 2 / n_objects) for share in _TEMPERATURES]


def leading(embedding: Floats, rank: int) -> Floats:
    """The first `rank` columns, with a little noise, since a refit cannot move away from zeros."""
    start = np.random.default_rng(0).normal(size=(len(embedding), rank))
    start *= 0.03 * np.linalg.norm(embedding) / np.linalg.norm(start)
    start[:, : embedding.shape[1]] += embedding[:, :rank]
    return start


def tune(
    rows: GramRows,
    optimum: Floats,
    path: Sequence[Loss],
    rank: int | None,
    deadline: float,
    keep: Keep[Choice],
) -> Choice:
    """The best refit of the convex `optimum` (n, k) to the rows not held out, at `rank` or any."""
    n_held_out = min(rows.n_rows // 10, _MOST_HELD_OUT)
    if n_held_out < _LEAST_HELD_OUT:
        return Choice(path[3], leading(optimum, rank or optimum.shape[1]))
    held_out, rest = np.split(np.random.default_rng(0).permutation(rows.n_rows), [n_held_out])
    training, unseen = rows.subset(np.sort(rest)), rows.triplets[held_out]

    def hardened(embedding: Floats) -> Choice:
        best = Choice(path[0], embedding)
        for loss in path:
            embedding = refit(training, loss, embedding, deadline)
            error = triplet_error(embedding, unseen)
            if error >= best.error or time.perf_counter() > deadline:
                break
            best = Choice(loss, embedding, error)
        return best

    def keep_if_better() -> None:
        # Until the error rises again, the ranks tried may be too low to beat the optimum.
        if best.error < triplet_error(optimum[:, :rank], unseen):
            keep(best)

    best, n_failures = Choice(path[0], leading(optimum, rank or optimum.shape[1])), 0
    for tried in [rank] if rank else [each for each in _RANKS if each < rows.dimension]:
        with on_ctrl_c(keep_if_better):
            found = hardened(leading(optimum, tried))
        is_better = found.error < (1 - _LEAST_GAIN) * best.error
        best, n_failures = (found, 0) if is_better else (best, n_failures + 1)
        if n_failures == _PATIENCE or time.perf_counter() > deadline:
            break
    return best
