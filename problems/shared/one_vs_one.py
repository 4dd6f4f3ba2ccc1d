"""Multiclass classification by a vote of one binary problem for each pair of classes.

The pairs come in the order (0, 1), (0, 2), …, (1, 2), …, and a pair's first class has the sign +1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen import Floats, Indices


@dataclass(frozen=True)
class Problems:
    """Binary problems laid end to end. A place in these arrays is called a position.

    Attributes
    ----------
    rows : array of shape (n_positions,)
        The row of the kernel matrix at each position.
    signs : array of shape (n_positions,)
        The labels, as ±1.
    starts : array of shape (n_problems + 1,)
        Where each problem begins, and where the last ends.
    """

    rows: Indices
    signs: Floats
    starts: Indices

    def __len__(self) -> int:
        return len(self.starts) - 1

    def span(self, problem: int) -> slice:
        """The positions of one problem."""
        return slice(self.starts[problem], self.starts[problem + 1])


class Pairs:
    """The binary problems of a training set.

    Parameters
    ----------
    labels : array of shape (n,)
        Class numbers from 0 up, each of which occurs.

    Attributes
    ----------
    problems : Problems
        Per-point values, such as the bounds on α, are laid out by `values[problems.rows]`.
    """

    def __init__(self, labels: Indices) -> None:
        self.labels = labels
        self._order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
        self.n_classes = len(counts)
        members = np.split(self._order, np.cumsum(counts)[:-1])
        sides = np.array(list(combinations(range(self.n_classes), 2)))
        lengths = counts[sides].ravel()
        self.problems = Problems(
            np.concatenate([members[side] for side in sides.ravel().tolist()]),
            np.repeat(np.tile([1.0, -1.0], len(sides)), lengths),
            np.concatenate([[0], np.cumsum(lengths)[1::2]]),
        )
        # A point's coefficient against another class sits in that class's row, its own left out.
        self._lines = np.repeat((sides[:, ::-1] - [1, 0]).ravel(), lengths)

    def pack(self, alpha: Floats) -> tuple[Indices, Floats]:
        """The support vectors, class by class, and their αy as (n_classes − 1, n_support)."""
        used = alpha.nonzero()[0]
        rows = self.problems.rows[used]
        support = self._order[np.bincount(rows, minlength=len(self.labels))[self._order] > 0]
        places = np.empty(len(self.labels), dtype=int)
        places[support] = np.arange(len(support))
        coefficients = np.zeros((self.n_classes - 1, len(support)))
        coefficients[self._lines[used], places[rows]] = alpha[used] * self.problems.signs[used]
        return support, coefficients

    def unpack(self, support: Indices, coefficients: Floats) -> Floats:
        """α at every position, from what `pack` returned."""
        full = np.zeros((self.n_classes - 1, len(self.labels)))
        full[:, support] = np.abs(coefficients)
        return full[self._lines, self.problems.rows]


def sum_by_pair(
    times: Callable[[slice, Floats], Floats], coefficients: Floats, n_support: Indices
) -> Floats:
    """Σ α_n y_n k(x, x_n) for every pair, as (m, n_pairs), from packed coefficients.

    `times(part, weights)` is K(X, support vectors[part]) @ weights, for weights (len(part), k).
    """
    n_classes = len(n_support)
    if n_classes == 2:
        return times(slice(0, coefficients.shape[1]), coefficients.T)
    first, second = np.triu_indices(n_classes, 1)
    sums, ends = np.empty(0), np.cumsum(n_support)
    for label in range(n_classes):
        part = slice(ends[label] - n_support[label], ends[label])
        values = times(part, coefficients[:, part].T)
        if label == 0:
            sums = np.zeros((len(first), len(values)))
        sums[(first == label) | (second == label)] += values.T
    return sums.T


def sum_stored(values: Floats, coefficients: Floats, n_support: Indices) -> Floats:
    """`sum_by_pair`, given the values K(X, support vectors)."""
    return sum_by_pair(lambda part, weights: values[:, part] @ weights, coefficients, n_support)


class Voting(ABC):
    """Voting and the shapes of decisions, as in scikit-learn's SVC. A subclass writes `_decide`."""

    classes_: np.ndarray
    decision_function_shape: str
    break_ties: bool

    @abstractmethod
    def _decide(self, X: Any) -> Floats:
        """Check X, and return every pair's decision as (m, n_pairs), positive for its first."""

    def decision_function(self, X: ArrayLike) -> Floats:
        """(m,) for two classes, positive for the second. Else (m, n_classes) or (m, n_pairs)."""
        decisions = self._finite_decisions(X)
        if len(self.classes_) == 2:
            return -decisions[:, 0]
        if self.decision_function_shape == "ovo":
            return decisions
        confidence = decisions @ self._incidence()
        return self._votes(decisions >= 0) + confidence / (3 * (np.abs(confidence) + 1))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the most votes, of shape (m,)."""
        self._check_voting()
        if self.break_ties and len(self.classes_) > 2:
            return self.classes_[self.decision_function(X).argmax(axis=1)]
        return self.classes_[self._votes(self._finite_decisions(X) > 0).argmax(axis=1)]

    def _finite_decisions(self, X: Any) -> Floats:
        if not np.isfinite((decisions := self._decide(X)).sum()):
            raise ValueError("the kernel's values on X hold NaN, or overflow: scale the features")
        return decisions

    def _incidence(self) -> np.ndarray:
        """(n_pairs, n_classes), with +1 at a pair's first class and −1 at its second."""
        first, second = np.triu_indices(len(self.classes_), 1)
        identity = np.eye(len(self.classes_), dtype=np.float32)
        return identity[first] - identity[second]

    def _votes(self, first_wins: np.ndarray) -> Floats:
        # Class c is the second of c pairs, and wins them unless the first does.
        return first_wins.astype(np.float32) @ self._incidence() + np.arange(len(self.classes_))

    def _check_voting(self) -> None:
        shape = self.decision_function_shape
        if shape not in ("ovr", "ovo"):
            raise ValueError(f"decision_function_shape must be 'ovr' or 'ovo', not {shape!r}")
        if self.break_ties and shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
