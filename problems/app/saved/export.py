"""From a fitted estimator to the settings and arrays of the format. See docs/saved-models.md."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from ... import KernelSVC, LPBoostClassifier, MultipleKernelSVC, PSDBoost
from ...shared.kernels.sums import Term
from ..tables.scaling import Scaling
from ..tables.schema import Schema
from .arrays import Rule, pack_points
from .model import SavedModel


def export(estimator: Any) -> Rule:
    """Raises ValueError for an estimator that holds code, or needs its training data."""
    exporters: dict[type, Callable[[Any], Rule]] = {
        KernelSVC: _svm,
        MultipleKernelSVC: _mkl,
        LPBoostClassifier: _lpboost,
        PSDBoost: _metric,
    }
    for kind, exporter in exporters.items():
        if isinstance(estimator, kind):
            check_is_fitted(estimator)
            return exporter(estimator)
    names = ", ".join(kind.__name__ for kind in exporters)
    raise TypeError(f"only {names} can be saved, not {type(estimator).__name__}")


def with_neighbors(metric: Rule, points: Any, labels: ArrayLike, count: int) -> Rule:
    """A metric that predicts by a vote of the `count` nearest of these points (n, D)."""
    mapped = points @ metric.arrays["components"].T
    arrays = metric.arrays | {"neighbors": mapped, "neighbor_classes": np.asarray(labels)}
    return Rule(metric.kind, {"n_neighbors": min(count, len(mapped))}, arrays)


def _metric(model: PSDBoost) -> Rule:
    return Rule("psdboost", {}, {"components": model.components_})


def _svm(model: KernelSVC) -> Rule:
    if model._function is None:
        raise ValueError("an SVM with a callable or precomputed kernel cannot be saved")
    return _kernel_sum("svm", model, [Term(model._function)])


def _mkl(model: MultipleKernelSVC) -> Rule:
    if isinstance(model.kernels, str):
        raise ValueError("a model on precomputed kernels cannot be saved")
    return _kernel_sum("mkl", model, model._terms())


def _kernel_sum(kind: str, model: Any, terms: list[Term]) -> Rule:
    kernels = []
    arrays = pack_points("support", model.support_vectors_) | {
        "support_counts": model.n_support_,
        "coefficients": model._coefficients,
        "biases": model._bias,
    }
    for number, term in enumerate(terms):
        function, view = term.function, {}
        formula = {key: getattr(function, key) for key in ("name", "gamma", "degree", "coef0")}
        kernels.append(formula | {"weight": term.weight, "dense": bool(function.is_dense)})
        if term.features is not None:
            view = {"features": term.features, "units": term.units * np.ones(len(term.features))}
        if function.center is not None:
            view["center"] = function.center
        arrays |= {f"kernel{number}_{name}": values for name, values in view.items()}
    return Rule(kind, {"kernels": kernels, "break_ties": bool(model.break_ties)}, arrays)


def _lpboost(model: LPBoostClassifier) -> Rule:
    if model.estimator is not None:
        raise ValueError("LPBoost can be saved only with its own stumps, not another estimator")
    features, thresholds, signs = np.array(model.estimators_, dtype=float).reshape(-1, 3).T
    arrays = {
        "stump_features": features.astype(np.int64),
        "stump_thresholds": thresholds,
        "stump_votes": signs * model.estimator_weights_,
        "stump_pairs": model.estimator_pairs_.astype(np.int64),
    }
    return Rule("lpboost", {"break_ties": bool(model.break_ties)}, arrays)


def from_estimator(estimator: Any, X: Any, y: ArrayLike | None, n_neighbors: int) -> SavedModel:
    """The arguments are those of `save_model`."""
    rule, classes = export(estimator), getattr(estimator, "classes_", np.zeros(0))
    if X is not None or y is not None:
        if X is None or y is None or n_neighbors < 1:
            raise ValueError("a vote needs both X and y, and n_neighbors >= 1")
        points = validate_data(estimator, X, dtype=np.float64, accept_sparse="csr", reset=False)
        classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        check_consistent_length(points, labels)
        rule = with_neighbors(rule, points, labels, n_neighbors)
    width, names = estimator.n_features_in_, getattr(estimator, "feature_names_in_", None)
    names = None if names is None else names.tolist()
    schema = Schema(width, np.arange(width), np.full(width, np.nan), names)
    return SavedModel(schema, Scaling.none(width), classes.tolist(), rule)
