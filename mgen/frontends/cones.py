"""The cones of a program's rows: who is in them, and how they may be scaled."""

import copy
import math
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats, Indices

_TINY = 1e-150  # its square is still a float


class Cones:
    """A product of cones, in CVXPY's order of rows.

    Second-order and power cones are one family here: Π head_k^exponent_k ≥ ‖tail‖. CVXPY writes
    x² ≤ t as ‖(1 − t, 2x)‖ ≤ 1 + t, where a huge or a tiny t is lost in rounding. So such a cone
    is kept rotated, with the heads 2 and 2t, and only `transform` turns it back.

    Parameters
    ----------
    n_equalities, n_inequalities : int
        The linear rows, which come first.
    dims : CVXPY's ConeDims
        Of the other cones.
    rotated : array of int
        The first rows of the second-order cones that are kept rotated.

    Attributes
    ----------
    owners : array of shape (n_rows,)
        The first row of each row's cone. A linear row is a cone of its own.
    """

    def __init__(self, n_equalities: int, n_inequalities: int, dims: Any, rotated: Indices) -> None:
        self._kinds: list[tuple[Any, ...]] = [
            ("ZeroConeT", n_equalities),
            ("NonnegativeConeT", n_inequalities),
        ]
        self._rotated, is_rotated = rotated, set(rotated.tolist())
        owners = list(range(n_equalities + n_inequalities))
        heads: list[int] = []
        tails: list[int] = []
        exponents: list[float] = []

        def add(size: int, powers: list[float], *kind: Any) -> int:
            start = len(owners)
            owners.extend([start] * size)
            self._kinds.append(kind)
            if powers:
                heads.extend(range(start, start + len(powers)))
                tails.extend(range(start + len(powers), start + size))
                exponents.extend(powers)
            return start

        for size in dims.soc:
            add(size, [0.5, 0.5] if len(owners) in is_rotated else [1.0], "SecondOrderConeT", size)
        self._semidefinite = [
            (add(order * (order + 1) // 2, [], "PSDTriangleConeT", order), *np.tril_indices(order))
            for order in dims.psd
        ]
        self._exponential = np.array([add(3, [], "ExponentialConeT") for _ in range(dims.exp)], int)
        for power in dims.p3d:
            add(3, [power, 1 - power], "PowerConeT", power)
        for powers in map(list, dims.pnd):
            add(len(powers) + 1, powers, "GenPowerConeT", powers, 1)
        self._heads, self._tails = np.array(heads, int), np.array(tails, int)
        self._exponents = np.array(exponents)
        self.owners = np.array(owners, int)
        self.is_equality = np.arange(len(owners)) < n_equalities
        self.is_linear = np.arange(len(owners)) < n_equalities + n_inequalities

    def extended(self, n_equalities: int, n_inequalities: int) -> Cones:
        """With these linear rows after the others."""
        more, count = copy.copy(self), n_equalities + n_inequalities
        more._kinds = [
            *self._kinds,
            ("ZeroConeT", n_equalities),
            ("NonnegativeConeT", n_inequalities),
        ]
        more.owners = np.concatenate([self.owners, len(self.owners) + np.arange(count)])
        more.is_equality = np.concatenate([self.is_equality, np.arange(count) < n_equalities])
        more.is_linear = np.concatenate([self.is_linear, np.ones(count, bool)])
        return more

    def for_clarabel(self) -> list[Any]:
        """Clarabel's own objects, which cannot be pickled and so are not kept."""
        return [getattr(clarabel, name)(*sizes) for name, *sizes in self._kinds]

    def contain(self, slacks: Floats, allowed: Floats) -> bool:
        """Whether `slacks` are in the cones, once each has moved by up to `allowed`."""
        raised = slacks + allowed
        if (raised[self.is_linear] < 0).any() or (slacks > allowed)[self.is_equality].any():
            return False
        if len(self._heads):
            heads, tails = raised[self._heads], (np.abs(slacks) - allowed)[self._tails].clip(min=0)
            lengths = np.sqrt(np.bincount(self.owners[self._tails], tails**2, len(slacks)))
            if (heads < 0).any() or (lengths > self._head_products(heads)).any():
                return False
        if len(first := self._exponential):
            # x ≤ y log(z / y), whose right side is greatest at y = z / e.
            x, z = (slacks - allowed)[first], raised[first + 2]
            if (z < 0).any() or (raised[first + 1] < 0).any():
                return False
            y = np.clip(z / math.e, (slacks - allowed)[first + 1], raised[first + 1])
            with np.errstate(all="ignore"):
                if (x > np.where(y > 0, y * np.log(z / y), 0.0)).any():
                    return False
        for start, rows, columns in self._semidefinite:
            own, order = slice(start, start + len(rows)), rows[-1] + 1
            entries = np.where(rows == columns, raised[own], slacks[own] / math.sqrt(2))
            roots = np.sqrt(np.abs(entries[rows == columns])).clip(min=_TINY)
            matrix = np.zeros((order, order))
            matrix[rows, columns] = entries / roots[rows] / roots[columns]
            if not np.linalg.eigvalsh(matrix.clip(-2, 2))[0] >= 0:
                return False
        return True

    def contain_duals(self, duals: Floats, tolerance: float) -> bool:
        """Whether `duals` are in the dual cones, each of which is a linear image of its cone."""
        image, first = np.where(self.is_equality, 0.0, duals), self._exponential
        image[self._heads] /= self._exponents
        image[first], image[first + 1] = duals[first] - duals[first + 1], -duals[first]
        return self.contain(image, tolerance * np.abs(image))

    def units(self, terms: Floats) -> Floats:
        """Units for rows whose terms have these sizes, such that `transform` keeps each cone."""
        units = np.where(terms > 0, terms, 1.0)
        units[self._tails] = self._head_products(units[self._heads])[self.owners[self._tails]]
        for start, rows, columns in self._semidefinite:
            roots = np.sqrt(units[start + np.flatnonzero(rows == columns)])
            units[start : start + len(rows)] = roots[rows] * roots[columns]
        excess = np.ones(len(units))
        np.maximum.at(excess, self.owners, terms / units)
        units[self._exponential] = units[self._exponential + 1]
        return units * excess[self.owners]

    def transform(self, units: Floats | None) -> sparse.csc_array | None:
        """The matrix that takes slacks to Clarabel's, in these units. None is the identity.

        If (x, y, z) is in the exponential cone, so is ((x − y log(b / a)) / a, y / a, z / b).
        """
        if units is None and not len(self._rotated):
            return None
        every = np.arange(len(self.owners))
        factors = np.ones(len(every)) if units is None else 1 / units
        pair, first = self._rotated, self._exponential
        shifts = factors[first + 1] * np.log(factors[first + 2] / factors[first + 1])
        factors[pair] /= 2
        factors[pair + 1] /= -2
        entries = np.r_[factors, -factors[pair + 1], factors[pair], shifts]
        places = np.r_[every, pair, pair + 1, first], np.r_[every, pair + 1, pair, first + 1]
        return sparse.csc_array((entries, places), shape=(len(every), len(every)))

    def _head_products(self, heads: Floats) -> Floats:
        """Π head^exponent, at the first row of each cone of that family."""
        products = np.ones(len(self.owners))
        np.multiply.at(products, self.owners[self._heads], heads**self._exponents)
        return products
