"""What computes with a saved model's arrays. Each maps scaled features to class numbers."""

import math
from typing import Any

import numpy as np

from mgen import Floats, Indices

from ...cores import all_cores, slices
from ...lpboost.stumps import Stump, add_votes
from ...shared.dense import dense
from ...shared.kernels.functions import KINDS, KernelFunction
from ...shared.one_vs_one import Voting, sum_by_pair
from .arrays import Arrays


class _Vote(Voting):
    def __init__(self, settings: dict[str, Any], n_classes: int) -> None:
        if n_classes < 2:
            raise ValueError("it has fewer than two classes")
        self.classes_, self._n_pairs = np.arange(n_classes), math.comb(n_classes, 2)
        self.decision_function_shape, self.break_ties = "ovr", bool(settings["break_ties"])


class _Term:
    """One kernel of a sum, with its view of the features."""

    def __init__(self, formula: dict[str, Any], arrays: Arrays, prefix: str, width: int) -> None:
        self.weight, self._features = float(formula["weight"]), None
        if f"{prefix}features" in arrays:
            self._features = arrays.indices(f"{prefix}features", (None,), width)
            width = len(self._features)
            self._units = arrays.floats(f"{prefix}units", (width,), finite=False)
        has_center = f"{prefix}center" in arrays
        if formula["name"] not in KINDS:
            raise ValueError(f"it has the unknown kernel {formula['name']!r}")
        self.function = KernelFunction(
            formula["name"],
            float(formula["gamma"]),
            int(formula["degree"]),
            float(formula["coef0"]),
            arrays.floats(f"{prefix}center", (width,)) if has_center else None,
            bool(formula["dense"]),
        )

    def prepare(self, points: Any) -> Any:
        if self._features is not None:
            points = dense(points[:, self._features]) / self._units
        return self.function.prepare(points)


class KernelVote(_Vote):
    """An SVM for each pair of classes, on a weighted sum of kernels."""

    def __init__(
        self, settings: dict[str, Any], arrays: Arrays, width: int, n_classes: int
    ) -> None:
        super().__init__(settings, n_classes)
        self._counts = arrays.indices("support_counts", (n_classes,), 2**31)
        n_support = int(self._counts.sum())
        self._support = arrays.points("support", n_support, width)
        self._coefficients = arrays.floats("coefficients", (n_classes - 1, n_support))
        self._biases = arrays.floats("biases", (self._n_pairs,))
        self._terms = [
            _Term(formula, arrays, f"kernel{number}_", width)
            for number, formula in enumerate(settings["kernels"])
        ]

    def _decide(self, X: Any) -> Floats:
        decisions = np.tile(self._biases, (X.shape[0], 1))
        with all_cores():
            for term in self._terms:
                support = term.prepare(self._support)
                for part in slices(X.shape[0], 8192):
                    sums = self._sums(term.function, term.prepare(X[part]), support)
                    decisions[part] += term.weight * sums
        if not math.isfinite(decisions.sum()):
            raise ValueError("the kernel's values overflow on these data")
        return decisions

    def _sums(self, function: KernelFunction, points: Any, support: Any) -> Floats:
        return sum_by_pair(
            lambda part, weights: function.times(points, support[part], weights),
            self._coefficients,
            self._counts,
        )


class StumpVote(_Vote):
    """A weighted vote of decision stumps for each pair of classes."""

    def __init__(
        self, settings: dict[str, Any], arrays: Arrays, width: int, n_classes: int
    ) -> None:
        super().__init__(settings, n_classes)
        self._votes_cast = arrays.floats("stump_votes", (None,))
        shape = self._votes_cast.shape
        self._pairs = arrays.indices("stump_pairs", shape, self._n_pairs)
        features = arrays.indices("stump_features", shape, width).tolist()
        thresholds = arrays.floats("stump_thresholds", shape, finite=False).tolist()
        self._stumps = [Stump(*split, 1) for split in zip(features, thresholds, strict=True)]

    def _decide(self, X: Any) -> Floats:
        sums = np.zeros((self._n_pairs, X.shape[0]))
        add_votes(sums, dense(X), self._stumps, self._votes_cast, self._pairs)
        return -sums.T


class Metric:
    """A linear map, and perhaps the mapped training points to vote."""

    def __init__(
        self, settings: dict[str, Any], arrays: Arrays, width: int, n_classes: int
    ) -> None:
        self._components = arrays.floats("components", (None, width))
        self._count = int(settings.get("n_neighbors", 0))
        if self._count:
            self._points = arrays.floats("neighbors", (None, len(self._components)))
            self._labels = arrays.indices("neighbor_classes", (len(self._points),), n_classes)

    def transform(self, points: Any) -> Floats:
        return points @ self._components.T

    def predict(self, points: Any) -> Indices:
        from sklearn.neighbors import KNeighborsClassifier  # slow to import

        if not self._count:
            raise ValueError("this metric was saved without training points, and only transforms")
        # Distances come from squares, in which a far origin would cost digits.
        center = self._points.mean(axis=0)
        voters = KNeighborsClassifier(self._count).fit(self._points - center, self._labels)
        return voters.predict(self.transform(points) - center)


PREDICTORS = {"svm": KernelVote, "mkl": KernelVote, "lpboost": StumpVote, "psdboost": Metric}
