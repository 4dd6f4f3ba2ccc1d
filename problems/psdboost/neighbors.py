"""Each point's nearest neighbours inside and outside its class."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mgen import Floats, Indices, compiled

from ..kernels.cores import all_cores, share, slices

_TILE = 256, 2048


class Neighbors(NamedTuple):
    """Row numbers and squared distances, both of shape (n_anchors, 2, k) and nearest first.

    Along the middle axis, 0 is the anchor's own class and 1 the others. Where there are fewer than
    k, the distance is infinite.
    """

    anchors: Indices
    rows: Indices
    distances: Floats

    def triplets(self) -> Indices:
        """Every neighbour of each anchor paired with every impostor, as (m, 3) row numbers."""
        near, far = self.rows[:, 0, :, None], self.rows[:, 1, None, :]
        is_real = self.distances < np.inf
        roles = np.stack(np.broadcast_arrays(self.anchors[:, None, None], near, far), axis=-1)
        return roles[is_real[:, 0, :, None] & is_real[:, 1, None, :]]


def find_neighbors(points: Floats, labels: Indices, anchors: Indices, count: int) -> Neighbors:
    """The `count` nearest of `points` (n, D) on both sides, for each anchor but itself."""
    points = points - points.mean(axis=0)  # distances come from products, which an offset spoils
    norms = np.einsum("ij,ij->i", points, points)
    if not np.isfinite(norms).all():
        raise ValueError("the features are too large to square: rescale them")
    rows = np.zeros((len(anchors), 2, count), dtype=np.int64)
    distances = np.full(rows.shape, np.inf)

    def search(part: slice) -> None:
        own = anchors[part]
        doubled = -2 * points[own]
        for others in slices(len(points), _TILE[1]):
            tile = doubled @ points[others].T
            _keep_nearest(tile, own, others.start, norms, labels, rows[part], distances[part])

    with all_cores():
        share(search, slices(len(anchors), _TILE[0]), len(anchors) * len(points) > 500_000)
    return Neighbors(anchors, rows, np.maximum(distances + norms[anchors, None, None], 0.0))


@compiled()
def _keep_nearest(
    tile: Floats,
    anchors: Indices,
    first: int,
    norms: Floats,
    labels: Indices,
    rows: Indices,
    distances: Floats,
) -> None:
    """Insert the tile's points into the sorted lists. `tile` holds −2 xᵀz; ‖x‖² is left out."""
    last, tile_norms = rows.shape[2] - 1, norms[first:]
    for place in range(len(anchors)):
        products, nearest, numbers = tile[place], distances[place], rows[place]
        reach = max(nearest[0, last], nearest[1, last])
        for column in range(len(products)):
            distance = products[column] + tile_norms[column]
            if distance < reach and first + column != anchors[place]:
                side = int(labels[first + column] != labels[anchors[place]])
                if distance < nearest[side, last]:
                    slot = last
                    while slot and nearest[side, slot - 1] > distance:
                        nearest[side, slot] = nearest[side, slot - 1]
                        numbers[side, slot] = numbers[side, slot - 1]
                        slot -= 1
                    nearest[side, slot], numbers[side, slot] = distance, first + column
                    reach = max(nearest[0, last], nearest[1, last])
