"""What computes with a saved model's arrays. Each maps scaled features to class numbers."""

import math
from typing import Any

import numpy as np

from mgen import Floats, Indices

from ...lpboost.stumps import Stump, add_votes
from ...shared.dense import dense
from ...shared.kernels.functions import KINDS, KernelFunction
from ...shared.kernels.sums import Term, kernel_sums
from ...shared.one_vs_one import Voting
from .arrays import Arrays


class _Vote(Voting):
    def __init__(self, settings: dict[str, Any], n_classes: int) -> None:
        if n_classes < 2:
            raise ValueError("it has fewer than two classes")
        self.classes_, self._n_pairs = np.arange(n_classes), math.comb(n_classes, 2)
        self.decision_function_shape, self.break_ties = "ovr", bool(settings["break_ties"])


def _term(formula: dict[str, Any], arrays: Arrays, prefix: str, width: int) -> Term:
    """One kernel of a sum, with its view of the features."""
    view: tuple[Any, Any] = None, 1.0
    if f"{prefix}features" in arrays:
        features = arrays.indices(f"{prefix}features", (None,), width)
        view = features, arrays.floats(f"{prefix}units", (width := len(features),), finite=False)
    if formula["name"] not in KINDS:
        raise ValueError(f"it has the unknown kernel {formula['name']!r}")
    function = KernelFunction(
        formula["name"],
        float(formula["gamma"]),
        int(formula["degree"]),
        float(formula["coef0"]),
        arrays.floats(f"{prefix}center", (width,)) if f"{prefix}center" in arrays else None,
        bool(formula["dense"]),
    )
    return Term(function, *view, float(formula["weight"]))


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
            _term(formula, arrays, f"kernel{number}_", width)
            for number, formula in enumerate(settings["kernels"])
        ]

    def _decide(self, X: Any) -> Floats:
        packed = self._support, self._coefficients, self._counts
        return self._biases + kernel_sums(self._terms, X, *packed)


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
