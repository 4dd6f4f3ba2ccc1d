"""The groups of objects that triplets link, directly or through others."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from mgen import Floats

from .rows import GramRows


class Groups:
    """No margin changes when a group is moved or turned: only distances within one are learned.

    Attributes
    ----------
    count : int
    labels : integer array of shape (n,)
    """

    def __init__(self, rows: GramRows) -> None:
        links = rows.laplacian(np.ones(rows.n_rows), 1.0)
        self.count, self.labels = connected_components(links, directed=False)
        ends = np.bincount(self.labels).cumsum()
        self._members = np.split(np.argsort(self.labels, kind="stable"), ends[:-1])

    def aligned(self, embedding: Floats) -> Floats:
        """Each group of `embedding` (n, k) centred, and along its principal axes, longest first.

        Axes of no length are dropped.
        """
        aligned = np.zeros(embedding.shape)
        for members in self._members:
            centered = embedding[members] - embedding[members].mean(axis=0)
            axes, lengths, _ = np.linalg.svd(centered, full_matrices=False)
            # The sign of an axis is arbitrary. Fixing it makes the embedding repeatable.
            signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(lengths))])
            aligned[members, : len(lengths)] = axes * (signs * lengths)
        traces = np.square(aligned).sum(axis=0)
        return aligned[:, traces >= 1e-12 * traces[0]]
