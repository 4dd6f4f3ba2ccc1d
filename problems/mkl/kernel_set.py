"""The matrices of all the kernels on the training set, computed in tiles."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from mgen import Floats, Indices, compiled, parallel, raise_if_stopped

from ..shared.cores import share, slices
from ..shared.kernels.compiled import apply_to_row
from ..shared.kernels.functions import squared_norms
from ..shared.kernels.matrices import STORED_FORMULA, Kernel, PointKernel, StoredKernel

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

    def times(self, rows: Indices, vector: Floats) -> Floats:
        """Each kernel's K[rows][:, rows] @ vector, as (len(rows), k), from one triangle."""
        sums, norms = np.zeros((len(self.numbers), len(rows))), self.norms[rows]
        for down, across in combinations_with_replacement(slices(len(rows), 192), 2):
            raise_if_stopped()
            tile = self.inner_products(rows[down], rows[across])
            _add_products(tile, down.start, across.start, norms, self.formulas, vector, sums)
        return sums.T

    def among(self, numbers: Indices) -> _Family:
        """Only its kernels that have one of these numbers."""
        is_kept = np.isin(self.numbers, numbers)
        return self._replace(numbers=self.numbers[is_kept], formulas=self.formulas[is_kept])


class KernelSet:
    """K_k = scales[k] · kernels[k]. Kernels that hold the same array of points share their work.

    The inner products of wide points are kept, in `stored_size` of at most `room` MiB.
    """

    def __init__(
        self, kernels: Sequence[PointKernel | StoredKernel], normalize: bool, room: float = 0.0
    ) -> None:
        self.diagonals = np.array([kernel.diagonal() for kernel in kernels])
        self.n_kernels, self.n_rows = self.diagonals.shape
        members: dict[int, list[int]] = {}
        for number, kernel in enumerate(kernels):
            members.setdefault(id(getattr(kernel, "points", kernel)), []).append(number)
        self._families = [_family([kernels[k] for k in group], group) for group in members.values()]
        self.stored_size, size = 0.0, 8 * self.n_rows**2 / 2**20
        for place, family in enumerate(self._families):
            first = family.first
            if (
                isinstance(first, PointKernel)
                and first.is_costly
                and self.stored_size + size <= room
            ):
                products = StoredKernel(first.points @ first.points.T)
                self._families[place] = family._replace(first=products)
                self.stored_size += size
        self._crew: parallel.Crew | None = None
        self.scales = np.ones(self.n_kernels)
        if normalize:
            self.scales = 1 / self._variances()

    @contextmanager
    def split_over(self, executor: Any) -> Iterator[None]:
        """In this block each worker has some of the kernels, and computes their products."""
        if executor is None:
            yield
            return
        count = min(parallel.worker_count(executor), self.n_kernels)
        shares = np.array_split(self._numbers_by_family(), count)
        parts = [
            [family.among(own) for family in self._families if np.isin(family.numbers, own).any()]
            for own in shares
        ]
        try:
            with parallel.spread(parts, executor) as self._crew:
                yield
        finally:
            self._crew = None

    def _numbers_by_family(self) -> Indices:
        return np.concatenate([family.numbers for family in self._families])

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
        """K_k[rows][:, rows] @ vector for each k, as (len(rows), n_kernels)."""
        products = np.zeros((len(rows), self.n_kernels))

        def multiply(family: _Family) -> None:
            products[:, family.numbers] = family.times(rows, vector)

        share(multiply, self._families, len(rows) > 100)
        return products * self.scales

    def each_times_all(self, vectors: Sequence[tuple[Indices, Floats]]) -> Iterable[Floats]:
        """`each_times` for several (rows, vector), which go to the workers together."""
        if self._crew is None:
            return (self.each_times(rows, vector) for rows, vector in vectors)
        places = self._numbers_by_family().argsort()
        answers = zip(*self._crew.map(_all_times, vectors), strict=True)
        return (np.hstack(parts).take(places, axis=1) * self.scales for parts in answers)


class WeightedSum(Kernel):
    """Σ weights_k · K_k."""

    is_psd = True  # the estimator tests those that it cannot vouch for

    def __init__(self, kernels: KernelSet, weights: Floats) -> None:
        self.kernels, self.weights = kernels, weights

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.kernels.weighted_block(self.weights, rows, columns)

    def diagonal(self) -> Floats:
        return (self.weights * self.kernels.scales) @ self.kernels.diagonals


def _all_times(families: list[_Family], vectors: Sequence[tuple[Indices, Floats]]) -> list[Floats]:
    return [np.hstack([family.times(*pair) for family in families]) for pair in vectors]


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
