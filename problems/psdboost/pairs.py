"""Triplets that share their pairs of points, as mined ones do: k² triplets have only 2k pairs."""

import numpy as np

from mgen import Floats, Indices, compiled

from .rows import TripletRows


class PairedRows(TripletRows):
    """The same rows, with each pair's distance computed once.

    It pays under a smooth loss, which works on all the triplets at every step.
    """

    def __init__(self, points: Floats, triplets: Indices) -> None:
        super().__init__(points, triplets)
        self._pairs, self._places = _shared_pairs(self.triplets, len(points))

    def distances(self, points: Floats) -> tuple[Floats, Floats]:
        return _distances(points, self._pairs, self._places)

    def scatter(self, points: Floats, weights: Floats, sign: float) -> Floats:
        return _scatter(points, self._pairs, self._places, weights, sign)


@compiled()
def _shared_pairs(triplets: Indices, n_points: int) -> tuple[Indices, Indices]:
    """The pairs (p, 2), and the place (m, 2) among them of each triplet's near and far pair."""
    pairs = np.empty((2 * len(triplets), 2), dtype=np.uint32)
    places = np.empty((len(triplets), 2), dtype=np.uint32)
    latest, count = np.full(n_points, -1), 0  # the last pair that each point ended
    for row in range(len(triplets)):
        for side in range(2):
            anchor, other = triplets[row, 0], triplets[row, side + 1]
            if latest[other] < 0 or pairs[latest[other], 0] != anchor:
                pairs[count, 0], pairs[count, 1], latest[other] = anchor, other, count
                count += 1
            places[row, side] = latest[other]
    return pairs[:count].copy(), places


@compiled(fastmath=True)
def _distances(points: Floats, pairs: Indices, places: Indices) -> tuple[Floats, Floats]:
    squares = np.empty(len(pairs))
    for pair in range(len(pairs)):
        anchor, other, square = pairs[pair, 0], pairs[pair, 1], 0.0
        for axis in range(points.shape[1]):
            square += (points[anchor, axis] - points[other, axis]) ** 2
        squares[pair] = square
    differences, sums = np.empty(len(places)), np.empty(len(places))
    for row in range(len(places)):
        to_near, to_far = squares[places[row, 0]], squares[places[row, 1]]
        differences[row], sums[row] = to_far - to_near, to_far + to_near
    return differences, sums


@compiled(fastmath=True)
def _scatter(
    points: Floats, pairs: Indices, places: Indices, weights: Floats, sign: float
) -> Floats:
    strengths = np.zeros(len(pairs))
    for row in range(len(places)):
        strengths[places[row, 0]] += sign * weights[row]
        strengths[places[row, 1]] += weights[row]
    sums = np.zeros(points.shape)
    for pair in range(len(pairs)):
        anchor, other, strength = pairs[pair, 0], pairs[pair, 1], strengths[pair]
        # Two loops with one store each, since only such loops become vector instructions.
        for axis in range(points.shape[1]):
            sums[anchor, axis] += strength * (points[anchor, axis] - points[other, axis])
        for axis in range(points.shape[1]):
            sums[other, axis] += strength * (points[other, axis] - points[anchor, axis])
    return sums
