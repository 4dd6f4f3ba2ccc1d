"""What the scikit-learn classifiers share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mgen import Floats, Indices

from .one_vs_one import Pairs, Voting


class OneVsOneClassifier(ClassifierMixin, BaseEstimator, Voting):
    """Labels and weights, as in scikit-learn's SVC.

    A subclass has the parameters `class_weight`, `decision_function_shape` and `break_ties`. It
    writes `_decide`, and its `fit` calls `_forget` and `_split`, and sets `result_`.
    """

    class_weight: Any

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return super().decision_function(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return super().predict(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _forget(self) -> bool:
        """Drop the last fit, so that a failed one leaves no model. Whether there was one."""
        return self.__dict__.pop("result_", None) is not None

    def _split(self, y: ArrayLike, sample_weight: Any) -> tuple[Indices, Floats, Pairs]:
        """Set `classes_` and `class_weight_`, as if the rows of zero weight were not there.

        Returns the other rows, their sample weights times their class weights, and their pairs,
        which number the kept rows from 0.
        """
        self._check_voting()
        targets = column_or_1d(y, warn=True)
        check_classification_targets(targets)
        weights = _checked_weights(sample_weight, len(targets))
        kept = weights.nonzero()[0]
        classes, labels = np.unique(targets[kept], return_inverse=True)
        by_class = np.ones(len(classes))
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=targets[kept])
            if not ((by_class >= 0) & (by_class < np.inf)).all():
                raise ValueError("class weights must be finite and not negative")
            is_weighted = by_class > 0
            kept = kept[is_weighted[labels]]
            classes, by_class = classes[is_weighted], by_class[is_weighted]
            labels = np.searchsorted(classes, targets[kept])
        if len(classes) < 2:
            raise ValueError(f"y needs two classes of positive weight; got {len(classes)} class")
        self.classes_, self.class_weight_ = classes, by_class
        return kept, weights[kept] * by_class[labels], Pairs(labels)


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), not {weights.shape}")
    if (weights < 0).any():
        raise ValueError("sample weights must not be negative")
    if not weights.any():
        raise ValueError("all sample weights are zero")
    return weights
