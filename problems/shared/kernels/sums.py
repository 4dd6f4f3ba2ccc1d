"""The decisions of a fitted kernel machine, whose kernel is a weighted sum of terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mgen import Floats, Indices

from ..cores import all_cores, slices
from ..dense import dense
from ..one_vs_one import sum_by_pair
from .functions import KernelFunction, Points


@dataclass(frozen=True, eq=False)
class Term:
    """`weight` times a named kernel: on all features, or on some, each divided by its unit."""

    function: KernelFunction
    features: Indices | None = None
    units: Floats | float = 1.0
    weight: float = 1.0

    def select(self, points: Points) -> Points:
        """This kernel's view of `points` (n, D)."""
        return points if self.features is None else dense(points[:, self.features]) / self.units


def kernel_sums(
    terms: Iterable[Term], points: Points, support: Points, coefficients: Floats, counts: Indices
) -> Floats:
    """`sum_by_pair` at the points (m, D), for the support vectors `support`."""
    sums = np.zeros((points.shape[0], len(counts) * (len(counts) - 1) // 2), order="F")

    def add(term: Term, rows: slice, right: Any) -> None:
        left = term.function.prepare(term.select(points[rows]))
        sums[rows] += sum_by_pair(
            lambda part, weights: term.function.times(left, right[part], weights),
            term.weight * coefficients,
            counts,
        )

    with all_cores():
        for term in terms:
            right = term.function.prepare(term.select(support))
            for rows in slices(len(sums), 8192):
                add(term, rows, right)
    return sums
