"""The matrices of all the kernels on the training set, computed in tiles and never stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mgen import Floats, Indices, compiled

from ..kernels.compiled import apply_to_row
from ..kernels.cores import share, slices
from ..kernels.functions import squared_norms
from ..kernels.matrices import STORED_FORMULA, Kernel, PointKernel, StoredKernel

_GROUP, _MOST_SAMPLED = 96, 20_000  # for the estimate of a kernel's variance


class _Family(NamedTuple):
    """Kernels that are different functions of the same inner products.

    `numbers` (k,) are their places in the set, and `formulas` (k, 4) their formulas.
    """

    first: PointKernel | StoredKernel
    norms: Floats
    numbers: Indices
    formulas: Floats

    def inner_products(self, rows: Indices, columns: Indices) -> Floats:
        if isinstance(self.first, StoredKernel):
            return self.first.block(rows, columns)
        return self.first.points[rows] @ self.first.points[columns].T


class KernelSet:
    """K_k = scales[k] · kernels[k]. Kernels that hold the same array of points share their work."""

    def __init__(self, kernels: Sequence[PointKernel | StoredKernel], normalize: bool) -> None:
        self.diagonals = np.array([kernel.diagonal() for kernel in kernels])
        self.n_kernels, self.n_rows = self.diagonals.shape
        members: dict[int, list[int]] = {}
        for number, kernel in enumerate(kernels):
            members.setdefault(id(getattr(kernel, "points", kernel)), []).append(number)
        self._families = [_family([kernels[k] for k in group], group) for group in members.values()]
        self.scales = np.ones(self.n_kernels)
        if normalize:
            self.scales = 1 / self._variances()

    def _variances(self) -> Floats:
        """The mean squared distance from the centre in each feature space, or 1 if it is zero."""
        order = np.random.default_rng(0).permutation(self.n_rows)[:_MOST_SAMPLED]
        variances = np.zeros(self.n_kernels)
        # Each point is compared with those of its own random group only.
        for rows in np.array_split(order, math.ceil(len(order) / _GROUP)):
            sums = self.each_times(rows, np.full(len(rows), 1 / len(rows))).sum(axis=0)
            variances += (self.diagonals[:, rows].sum(axis=1) - sums) / len(order)
        return np.where(variances > 1e-12 * np.abs(self.diagonals).max(axis=1), variances, 1.0)

    def weighted_block(self, weights: Floats, rows: Indices, columns: Indices) -> Floats:
        """Σ weights_k · K_k[rows][:, columns]. Kernels of weight zero cost nothing."""
        total, weights = np.zeros((len(rows), len(columns))), weights * self.scales
        for family in self._families:
            if (own := weights[family.numbers]).any():
                norms = family.norms[rows], family.norms[columns]
                _add_weighted(
                    family.inner_products(rows, columns), *norms, family.formulas, own, total
                )
        if not math.isfinite(total.sum()):
            raise ValueError("a kernel holds NaN or infinity")
        return total

    def each_times(self, rows: Indices, vector: Floats) -> Floats:
        """K_k[rows][:, rows] @ vector for each k, as (len(rows), n_kernels), from one triangle."""
        products = np.zeros((len(rows), self.n_kernels))
        tiles = list(combinations_with_replacement(slices(len(rows), 192), 2))

        def multiply(family: _Family) -> None:
            sums, norms = np.zeros((len(family.numbers), len(rows))), family.norms[rows]
            for down, across in tiles:
                tile = family.inner_products(rows[down], rows[across])
                _add_products(tile, down.start, across.start, norms, family.formulas, vector, sums)
            products[:, family.numbers] = sums.T

        share(multiply, self._families, len(rows) > 100)
        return products * self.scales


class WeightedSum(Kernel):
    """Σ weights_k · K_k."""

    is_psd = True  # the estimator tests those that it cannot vouch for

    def __init__(self, kernels: KernelSet, weights: Floats) -> None:
        self.kernels, self.weights = kernels, weights

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.kernels.weighted_block(self.weights, rows, columns)

    def diagonal(self) -> Floats:
        return (self.weights * self.kernels.scales) @ self.kernels.diagonals


def _family(kernels: Sequence[PointKernel | StoredKernel], numbers: list[int]) -> _Family:
    first = kernels[0]
    norms = squared_norms(first.points) if isinstance(first, PointKernel) else first.diagonal()
    formulas = [
        k.function.formula if isinstance(k, PointKernel) else STORED_FORMULA for k in kernels
    ]
    return _Family(first, norms, np.array(numbers), np.array(formulas, dtype=float))


@compiled()
def _kernel_row(inner: Floats, norm: float, norms: Floats, formula: Floats, values: Floats) -> None:
    for place in range(len(inner)):
        values[place] = inner[place]
    apply_to_row(values, norm, norms, (int(formula[0]), formula[1], formula[2], int(formula[3])))


@compiled(fastmath={"contract"})
def _add_weighted(
    inner: Floats, left: Floats, right: Floats, formulas: Floats, weights: Floats, total: Floats
) -> None:
    """total += Σ weights_k · K_k, from the inner products and the squared norms on both sides."""
    values = np.empty(inner.shape[1])
    for row in range(len(inner)):
        target = total[row]
        for kernel in range(len(weights)):
            weight = weights[kernel]
            if weight != 0.0:
                _kernel_row(inner[row], left[row], right, formulas[kernel], values)
                for place in range(len(values)):
                    target[place] += weight * values[place]


@compiled(fastmath={"contract", "reassoc"})
def _add_products(
    inner: Floats,
    top: int,
    first: int,
    norms: Floats,
    formulas: Floats,
    vector: Floats,
    sums: Floats,
) -> None:
    """sums[k] += K_k @ vector, for the tile at (top, first) and, off the diagonal, its mirror."""
    values, last = np.empty(inner.shape[1]), first + inner.shape[1]
    across, right = vector[first:last], norms[first:last]
    for row in range(len(inner)):
        mirrored = vector[top + row] if top != first else 0.0
        for kernel in range(len(formulas)):
            _kernel_row(inner[row], norms[top + row], right, formulas[kernel], values)
            product, target = 0.0, sums[kernel, first:last]
            for place in range(len(values)):
                product += values[place] * across[place]
                target[place] += values[place] * mirrored
            sums[kernel, top + row] += product
