"""A model that takes tables as they come."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from mgen import Floats, Indices

from ..tables.frames import from_frame
from ..tables.libsvm import SparseTable
from ..tables.options import ReadOptions
from ..tables.reading import read_table
from ..tables.scaling import Scaling
from ..tables.schema import Schema
from ..tables.table import Table
from .arrays import Arrays, Rule
from .predictors import PREDICTORS


class SavedModel:
    """What `load_model` returns: a fitted model with the preparation of its features.

    Its methods take a data frame, an array, a sparse matrix or the path of a data file. Columns are
    matched by name where both sides have names, and otherwise by position.

    Attributes
    ----------
    kind : "psdboost", "lpboost", "svm" or "mkl"
    classes_ : array of shape (n_classes,)
        The labels. Those that `mgen fit` read from a file are text, as they were written.
    """

    def __init__(self, schema: Schema, scaling: Scaling, classes: list[Any], rule: Rule) -> None:
        self.schema, self.scaling, self.rule = schema, scaling, rule
        self.kind, self.classes_ = rule.kind, np.array(classes)
        self._predictor: Any = PREDICTORS[rule.kind](
            rule.settings, Arrays(rule.arrays), schema.n_features, len(classes)
        )

    def predict(self, X: Any) -> np.ndarray:
        """The labels, of shape (n,)."""
        return self.classes_[self.classify(self.features(X))]

    def decision_function(self, X: Any) -> Floats:
        """(n,) for two classes, positive for the second, and else (n, n_classes)."""
        if self.kind == "psdboost":
            raise ValueError("a metric has no decision function")
        return self._predictor.decision_function(self.features(X))

    def transform(self, X: Any) -> Floats:
        """The points (n, n_components) between which Euclidean distance is the learned one."""
        return self.project(self.features(X))

    def features(self, X: Any) -> Any:
        """The encoded and scaled features, of shape (n, D)."""
        if isinstance(X, str | os.PathLike):
            X = read_table(X, ReadOptions(expected_names=self.schema.names or ()))
        if not isinstance(X, Table | SparseTable):
            if sparse.issparse(X) or self._is_plain(X):
                from sklearn.utils import check_array  # slow to import, and files need none

                points = check_array(X, accept_sparse="csr", dtype=np.float64)
                if points.shape[1] != self.schema.n_features:
                    raise ValueError(
                        f"X has {points.shape[1]} features, not {self.schema.n_features}"
                    )
                return self.scaling.apply(points)
            if np.ndim(X) != 2 or not len(X):
                raise ValueError(f"X must have rows and columns, not the shape {np.shape(X)}")
            X = from_frame(X)
        return self.scaling.apply(self.schema.points(X))

    def classify(self, features: Any) -> Indices:
        """The places in `classes_`, for what `features` returned."""
        return self._predictor.predict(features)

    def project(self, features: Any) -> Floats:
        """The learned map of what `features` returned."""
        if self.kind != "psdboost":
            raise ValueError(f"only a psdboost model transforms data, and this one is {self.kind}")
        return self._predictor.transform(features)

    def _is_plain(self, X: Any) -> bool:
        """Whether X already is the matrix of features."""
        is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        is_like = is_numeric and X.shape[1:] == (self.schema.n_features,)
        return is_like and not self.schema.categories and bool(np.isfinite(X).all())

    def __repr__(self) -> str:
        sizes = f"{self.schema.n_features} features, {len(self.classes_)} classes"
        return f"SavedModel({self.kind}, {sizes})"
