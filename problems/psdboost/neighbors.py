"""Each point's nearest neighbours inside and outside its class."""

import math
import time
from typing import NamedTuple

import numpy as np

from mgen import Floats, Indices, compiled, raise_if_stopped

from ..shared.cores import all_cores, share, slices

_TILE = 256, 2048
_LANES = 64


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


def find_neighbors(
    points: Floats,
    labels: Indices,
    anchors: Indices,
    count: int,
    rough: bool = False,
    deadline: float = math.inf,
) -> Neighbors:
    """The `count` nearest of `points` (n, D) on both sides, for each anchor but itself.

    A `rough` search uses single precision, where that gives most distances to about 0.1%. The
    result lacks the anchors that were not reached by the `deadline`, which are spread evenly.
    """
    centered = points - points.mean(axis=0)  # distances come from products, which an offset spoils
    norms = np.einsum("ij,ij->i", centered, centered)
    if not np.isfinite(norms).all():
        raise ValueError("the features are too large to square: rescale them")
    if rough := rough and 1e-20 < norms.max() < 1e20:
        centered, norms = centered.astype(np.float32), norms.astype(np.float32)
    classes = labels.astype(np.int32)
    rows = np.zeros((len(anchors), 2, count), dtype=np.int64)
    distances = np.full(rows.shape, np.inf)

    is_reached, n_parts = np.zeros(len(anchors), dtype=bool), math.ceil(len(anchors) / _TILE[0])

    def search(first: int) -> None:
        if first and time.perf_counter() > deadline:
            return
        part = np.arange(first, len(anchors), n_parts)
        own, found = anchors[part], (rows[part], distances[part])
        doubled = -2 * centered[own]
        for others in slices(len(points), _TILE[1]):
            raise_if_stopped()
            tile = doubled @ centered[others].T
            _keep_nearest(tile, own, others.start, norms, classes, *found)
        (rows[part], distances[part]), is_reached[part] = found, True

    with all_cores():
        share(search, range(n_parts), len(anchors) * len(points) > 500_000)
    if not is_reached.all():
        anchors, rows, distances = anchors[is_reached], rows[is_reached], distances[is_reached]
    distances = np.maximum(distances + norms[anchors, None, None], 0.0)
    if rough and np.mean(distances[:, :, 0].max(axis=1) < 1e-4 * norms[anchors]) > 0.05:
        return find_neighbors(points, labels, anchors, count, deadline=deadline)
    return Neighbors(anchors, rows, distances)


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
    """Insert the tile's points into the sorted lists. `tile` holds −2 xᵀz; ‖x‖² is left out.

    Column c belongs to lane c mod 64. The lanes' minima take vector instructions, and the k nearest
    points lie in the k lanes with the least minima, so only those are read one by one.
    """
    width, count = tile.shape[1], rows.shape[2]
    tile_norms, tile_labels = norms[first : first + width], labels[first : first + width]
    minima, least = np.empty((2, _LANES), dtype=tile.dtype), np.empty(count)
    for place in range(len(anchors)):
        products, label = tile[place], labels[anchors[place]]
        if first <= anchors[place] < first + width:
            products[anchors[place] - first] = np.inf
        _lane_minima(products, tile_norms, tile_labels, label, minima[0], minima[1])
        for side in range(2):
            nearest, numbers = distances[place, side], rows[place, side]
            for slot in range(count):  # a slice assignment takes seconds to compile
                least[slot] = nearest[slot]
            reach = least[count - 1]
            for lane in range(_LANES):
                value = minima[side, lane]
                if value < reach:
                    for slot in range(count):
                        least[slot], value = min(least[slot], value), max(least[slot], value)
                    reach = least[count - 1]
            for lane in range(_LANES):
                if minima[side, lane] <= reach:
                    for column in range(lane, width, _LANES):
                        distance = products[column] + tile_norms[column]
                        if distance <= reach and (tile_labels[column] != label) == side:
                            # The lower row number wins a tie.
                            point = np.float64(distance), first + column
                            if point < (nearest[count - 1], numbers[count - 1]):
                                _insert(nearest, numbers, *point)


@compiled()
def _lane_minima(
    products: Floats, norms: Floats, labels: Indices, label: int, inside: Floats, outside: Floats
) -> None:
    """Each lane's least distance to a point inside the class, and to one outside it."""
    inside[:] = outside[:] = np.inf
    infinite = inside[0]
    for start in range(0, len(products), _LANES):
        for lane in range(np.uint64(min(_LANES, len(products) - start))):
            column = np.uint64(start) + lane
            distance, is_inside = products[column] + norms[column], labels[column] == label
            near, far = (distance, infinite) if is_inside else (infinite, distance)
            old_near, old_far = inside[lane], outside[lane]
            inside[lane] = near if near < old_near else old_near
            outside[lane] = far if far < old_far else old_far


@compiled()
def _insert(nearest: Floats, numbers: Indices, distance: float, number: int) -> None:
    """Put a point into a sorted list, and drop its last."""
    for slot in range(len(nearest)):
        if (distance, number) < (nearest[slot], numbers[slot]):
            nearest[slot], distance = distance, nearest[slot]
            numbers[slot], number = number, numbers[slot]
