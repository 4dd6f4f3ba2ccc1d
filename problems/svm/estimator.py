"""The scikit-learn classifier."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mgen import Floats, Indices

from ..shared.classifier import OneVsOneClassifier
from ..shared.cores import slices
from ..shared.fitting import FINISHED
from ..shared.kernels.functions import KINDS, KernelFunction
from ..shared.kernels.matrices import (
    CallableKernel,
    Kernel,
    PointKernel,
    StoredKernel,
    call_kernel,
    count,
    take,
)
from ..shared.kernels.sums import Term, kernel_sums
from ..shared.one_vs_one import Pairs, sum_by_pair, sum_stored
from .solve import NOT_PSD, Solution, solve_svms


@dataclass(eq=False, repr=False)
class KernelSVC(OneVsOneClassifier):
    """A support vector classifier that stands in for `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float
        The price of a unit of margin violation. `inf` is the hard margin.
    kernel : "rbf", "linear", "poly", "sigmoid", "precomputed" or callable
    degree, gamma, coef0, class_weight, decision_function_shape, break_ties
        As in SVC.
    shrinking : bool
        Price only the points near the margin until they are nearly solved.
    probability : False
        For probabilities, wrap the classifier in `CalibratedClassifierCV`.
    tol : float
        Stop when the largest KKT violation is under this.
    cache_size : float
        The MiB of kernel values to keep.
    verbose : bool
        Show the loop's progress on standard error.
    max_iter : int
        The most SMO steps for each pair of classes. −1 allows 300,000 plus 200 a point.
    random_state : int, RandomState or None
        Draws the working sets of a large problem. None always draws the same ones.
    warm_start : bool
        Start from the last fit's α, rescaled to the new C.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in SVC.
    n_iter_, fit_status_, shape_fit_
        As in SVC.
    result_ : mgen.Result
        `objective` is the dual's value and `bound` the primal's, each summed over the pairs of
        classes, so `gap` is the relative duality gap. Its columns are each pair's support vectors,
        with their row of X as the payload and α as the weight.
    """

    C: float = 1.0
    _: KW_ONLY
    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool | str = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    warm_start: bool = False

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n, D), or to a precomputed kernel (n, n), and the classes y (n,)."""
        self._check_parameters()
        had_fit = self._forget()
        if callable(self.kernel):
            y = validate_data(self, y=y)
            X = _indexable(validate_data(self, X, skip_check_array=True))
            check_consistent_length(X, y)
        else:
            X, y = validate_data(self, X, y, **self._input_rules())
        kept, weights, pairs = self._split(y, sample_weight)
        seed = 0
        if self.random_state is not None:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        keep = partial(self._keep, X, kept, weights, pairs)
        solution = solve_svms(
            self._training_kernel(X, kept),
            pairs.problems,
            (self.C * weights)[pairs.problems.rows],
            tol=self.tol,
            alpha=self._start(count(X), kept, pairs) if self.warm_start and had_fit else None,
            cache_size=self.cache_size,
            shrinking=bool(self.shrinking),
            max_iter=self.max_iter,
            seed=seed,
            progress=bool(self.verbose),
            keep=keep,
        )
        keep(solution)
        result = solution.result
        if self.fit_status_ or (NOT_PSD in result.message and self._function is None):
            message = f"KernelSVC ended as {result.status}: {result.message}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _keep(
        self, X: Any, kept: Indices, weights: Floats, pairs: Pairs, solution: Solution
    ) -> None:
        """Set the fitted attributes."""
        support, self._coefficients = pairs.pack(solution.alpha)
        self._bias, self._fitted_C = solution.bias, self.C
        self._is_at_bound = bool((solution.alpha == self.C * weights[pairs.problems.rows]).any())
        self.support_ = kept[support].astype(np.int32)
        is_precomputed = self.kernel == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if is_precomputed else take(X, self.support_)
        self.n_support_ = np.bincount(pairs.labels[support], minlength=pairs.n_classes)
        self.n_support_ = self.n_support_.astype(np.int32)
        self.shape_fit_ = getattr(X, "shape", (count(X),))
        self.n_iter_ = solution.steps.astype(np.int32)
        self._publish_coefficients()
        self.result_ = result = solution.result
        columns: Any = result.columns
        columns.rows = kept[columns.rows].astype(np.int32)
        self.fit_status_ = int(result.status not in FINISHED)

    @property
    def coef_(self) -> Any:
        """The weights of the features, (n_pairs, D). Only the linear kernel has them."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights = self._sign * self._normals.T
        return sparse.csr_matrix(weights) if sparse.issparse(self.support_vectors_) else weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def _sign(self) -> float:
        """SVC shows a binary model with its second class as the positive one."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _check_parameters(self) -> None:
        names = [*KINDS, "precomputed"]
        if not (callable(self.kernel) or (isinstance(self.kernel, str) and self.kernel in names)):
            raise ValueError(f"kernel must be a callable or one of {names}, not {self.kernel!r}")
        if self.probability and self.probability != "deprecated":  # SVC's default from 1.9 on
            raise ValueError(
                "probability=True is not supported: use "
                "sklearn.calibration.CalibratedClassifierCV(KernelSVC(), ensemble=False)"
            )
        rules: list[tuple[str, Any, Any, str]] = [
            ("C", Real, lambda value: value > 0, "a positive number or inf"),
            ("tol", Real, lambda value: 0 < value < math.inf, "a positive number"),
            ("cache_size", Real, lambda value: value > 0, "a positive number"),
            ("coef0", Real, math.isfinite, "a finite number"),
            ("degree", Integral, lambda value: value >= 0, "an integer >= 0"),
            ("max_iter", Integral, lambda value: value >= -1, "an integer >= -1"),
        ]
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "auto")):
            wanted = "'scale', 'auto' or a number >= 0"
            rules.append(("gamma", Real, lambda value: 0 <= value < math.inf, wanted))
        for name, kind, is_valid, wanted in rules:
            if not (isinstance(value := getattr(self, name), kind) and is_valid(value)):
                raise ValueError(f"{name} must be {wanted}, not {value!r}")

    def _input_rules(self) -> dict[str, Any]:
        accept_sparse = self.kernel != "precomputed" and "csr"
        return {"dtype": np.float64, "order": "C", "accept_sparse": accept_sparse}

    def _training_kernel(self, X: Any, kept: Indices) -> Kernel:
        self._function: KernelFunction | None = None
        is_whole = len(kept) == count(X)
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"a precomputed kernel must be a square matrix, not {X.shape}")
            return StoredKernel(X if is_whole else X[np.ix_(kept, kept)])
        samples = X if is_whole else take(X, kept)
        if callable(self.kernel):
            return CallableKernel(self.kernel, samples)
        self._function = KernelFunction.fitted_to(
            samples, self.kernel, self.gamma, self.degree, self.coef0
        )
        return PointKernel(self._function, samples)

    def _start(self, n_rows: int, kept: Indices, pairs: Pairs) -> Floats | None:
        """The last α, if it has the right shape. Those at the old C move to the new one."""
        if (n_rows, pairs.n_classes) != (self.shape_fit_[0], len(self.n_support_)):
            return None
        is_kept = np.isin(self.support_, kept)
        support = np.searchsorted(kept, self.support_[is_kept])
        alpha = pairs.unpack(support, self._coefficients[:, is_kept])
        is_scaled = self._is_at_bound and math.isfinite(self.C)
        return alpha * (self.C / self._fitted_C) if is_scaled else alpha

    def _publish_coefficients(self) -> None:
        """Set `dual_coef_` and `intercept_`, in SVC's signs and for the uncentred points."""
        function, intercept = self._function, self._bias
        if function is not None and function.name == "linear":
            vectors = function.prepare(self.support_vectors_)
            self._normals = sum_by_pair(
                lambda part, weights: vectors[part].T @ weights, self._coefficients, self.n_support_
            )
            assert function.center is not None
            intercept = intercept - function.center @ self._normals
        self.intercept_ = self._sign * intercept
        self.dual_coef_ = self._sign * self._coefficients
        if function is not None and sparse.issparse(self.support_vectors_):
            self.dual_coef_ = sparse.csr_matrix(self.dual_coef_)

    def _decide(self, X: Any) -> Floats:
        if callable(self.kernel):
            X = _indexable(validate_data(self, X, reset=False, skip_check_array=True))
        else:
            X = validate_data(self, X, reset=False, **self._input_rules())
        function, vectors = self._function, self.support_vectors_
        packed = self._coefficients, self.n_support_
        if function is not None and function.name != "linear":
            return self._bias + kernel_sums([Term(function)], X, vectors, *packed)
        sums = np.empty((count(X), len(self._bias)), order="F")
        for part in slices(count(X), 8192 if function is not None else 1024):
            samples = getattr(X, "iloc", X)[part]
            if function is not None:
                sums[part] = function.prepare(samples) @ self._normals
            elif callable(self.kernel):
                sums[part] = sum_stored(call_kernel(self.kernel, samples, vectors), *packed)
            else:
                sums[part] = sum_stored(samples[:, self.support_], *packed)
        return self._bias + sums


def _indexable(samples: Any) -> Any:
    """A callable kernel's samples, as they are if rows can be taken from them."""
    return samples.tocsr() if sparse.issparse(samples) else samples
