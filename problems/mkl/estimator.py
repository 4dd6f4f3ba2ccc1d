"""The scikit-learn classifier."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

import mgen
from mgen import Floats, Indices, parallel

from ..shared.classifier import OneVsOneClassifier
from ..shared.cores import all_cores
from ..shared.fitting import (
    Keep,
    Result,
    deadline_after,
    interrupted,
    on_ctrl_c,
    part_way_to,
    solve_by,
    warn_if_unfinished,
)
from ..shared.kernels.matrices import Kernel, StoredKernel, is_psd
from ..shared.kernels.sums import Term, kernel_sums
from ..shared.one_vs_one import Pairs, sum_stored
from .base_kernels import default_kernels, matrices_on, named_kernel
from .kernel_set import KernelSet
from .newton import NewtonStabilizer
from .oracle import SVMOracle, Trial

_LEAST_ROWS_SAMPLED = 1000
_MOST_ROWS_TESTED = 5000  # the test for a PSD matrix is cubic
_NOT_PSD = "a precomputed kernel is not symmetric and positive semidefinite (PSD)"


@dataclass(eq=False, repr=False)
class MultipleKernelSVC(parallel.ExecutorMixin, OneVsOneClassifier):
    """An SVM on the convex combination of kernels that gives it the lowest objective.

    Parameters
    ----------
    kernels : list, "precomputed" or None
        Each item is a name ("linear", "poly" or "rbf"), or a dict with the key "kernel" and any of
        "features", "gamma", "degree" and "coef0". None is a linear kernel and four RBF kernels on
        standardised features. With "precomputed", X is a list of the kernels' matrices, or an
        array of shape (n_samples, n_training_samples, n_kernels).
    C : float
    normalize : bool
        Divide each named kernel by its variance in feature space, so that its scale does not
        decide its weight. Precomputed kernels are always taken as they are.
    time_limit : float or None
        Seconds for the whole fit.
    gap, max_iterations, progress
        Passed to `mgen.solve`.
    cache_size, class_weight, decision_function_shape, break_ties
        As in `KernelSVC`.
    executor : concurrent.futures executor, Dask client or None
        Its workers split the kernels. Clones share it, and pickles drop it.

    Attributes
    ----------
    kernel_weights_ : array of shape (n_kernels,)
        β, which sums to one. All pairs of classes share it.
    kernel_scales_ : array of shape (n_kernels,)
        The SVM's kernel is Σ kernel_weights_ · kernel_scales_ · K.
    support_, support_vectors_, n_support_
        As in SVC.
    result_ : mgen.Result
        The least SVM objective lies between `objective` and `bound`, which is this model's.
    """

    kernels: Any = None
    _: KW_ONLY
    C: float = 1.0
    normalize: bool = True
    gap: float = 1e-3
    time_limit: float | None = None
    max_iterations: int | None = None
    cache_size: float = 200
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    progress: bool = False
    executor: Any = None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the points X (n, D), or to precomputed kernels, and the classes y (n,)."""
        self._check_parameters()
        deadline = deadline_after(self.time_limit)
        self._forget()
        if self._is_precomputed:
            y = validate_data(self, y=y)
            self.n_features_in_ = len(y)  # type: ignore[arg-type]
            X = self._matrices(X, n_rows=self.n_features_in_)
        else:
            X, y = validate_data(self, X, y, dtype=np.float64)
        kept, weights, pairs = self._split(y, sample_weight)

        results = [interrupted()]

        def keep_unfinished() -> None:
            result = interrupted(results[-1])
            if self._is_precomputed:
                result.message += "; the bound assumes PSD kernels, which was not tested"
            if oracle.best is not None:
                self._keep(oracle.best, result, X, kept, pairs)

        with all_cores():
            kernels = self._training_kernels(X, kept)
            self.kernel_scales_ = kernels.scales
            upper = (self.C * weights)[pairs.problems.rows]
            room = self.cache_size - kernels.stored_size
            oracle = SVMOracle(kernels, pairs.problems, upper, self.gap / 5, room)
            with on_ctrl_c(keep_unfinished), kernels.split_over(self.executor):
                results.append(result := self._solve(oracle, deadline, results.append))
                assert oracle.best is not None
                if self._is_precomputed:
                    _require_psd(oracle.best.kernel, len(kept), result)
        self._keep(oracle.best, result, X, kept, pairs)
        warn_if_unfinished(result, "MultipleKernelSVC", "model", stacklevel=2)
        return self

    def _keep(self, best: Trial, result: Result, X: Any, kept: Indices, pairs: Pairs) -> None:
        """Set the fitted attributes."""
        support, self._coefficients = pairs.pack(best.solution.alpha)
        self.kernel_weights_ = best.weights
        self._bias, self.support_ = best.solution.bias, kept[support]
        self.support_vectors_ = np.empty((0, 0)) if self._is_precomputed else X[self.support_]
        self.n_support_ = np.bincount(pairs.labels[support], minlength=pairs.n_classes)
        self.result_ = result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _check_parameters(self) -> None:
        for name in ("C", "gap", "cache_size"):
            value = getattr(self, name)
            if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
                raise ValueError(f"{name} must be a positive, finite number, not {value!r}")
        mgen.Options(time_limit=self.time_limit)
        is_list = isinstance(self.kernels, list | tuple) and len(self.kernels)
        if not (is_list or self.kernels is None or self._is_precomputed):
            raise ValueError(f"kernels must be a list, 'precomputed' or None, not {self.kernels!r}")

    def _solve(self, oracle: SVMOracle, deadline: float, keep: Keep[Result]) -> Result:
        count, guess = oracle.kernels.n_kernels, None

        def run(oracle: SVMOracle, end: float, **options: Any) -> Result:
            master = mgen.SoftMarginMaster(count, nu=1 / count)
            stabilizer = NewtonStabilizer(oracle, guess)
            return solve_by(end, master, oracle, stabilization=stabilizer, patience=100, **options)

        try:
            if oracle.kernels.n_rows >= _LEAST_ROWS_SAMPLED:
                rough = run(
                    oracle.on_sample(4), part_way_to(deadline, 0.2), gap=0.1, max_iterations=5
                )
                guess = None if rough.duals is None else rough.duals.rows
            options = {"max_iterations": self.max_iterations, "progress": self.progress}
            return run(oracle, deadline, keep=keep, gap=self.gap, **options)
        except mgen.OracleError as error:
            if not self._is_precomputed:
                raise
            raise ValueError(_NOT_PSD) from error  # nothing else makes an SVM's bound false

    def _matrices(self, X: Any, n_rows: int | None = None) -> list[Floats]:
        """Precomputed kernels as a list, each of shape (n_rows, n_training_samples)."""
        if not isinstance(X, list | tuple):
            X = np.moveaxis(X, -1, 0) if np.ndim(X) == 3 else []
        matrices = [np.asarray(matrix, dtype=float) for matrix in X]  # NaN shows when they are read
        shapes = {matrix.shape for matrix in matrices}
        if not matrices or shapes != {(n_rows or len(matrices[0]), self.n_features_in_)}:
            raise ValueError(
                f"precomputed kernels must be a list of arrays of shape ({n_rows or 'n_samples'}, "
                f"{self.n_features_in_}), or one array with the kernels along its last axis. For "
                "an array with the kernels first, pass list(X)"
            )
        return matrices

    def _training_kernels(self, X: Any, kept: Indices) -> KernelSet:
        if self._is_precomputed:
            is_whole = len(kept) == self.n_features_in_
            stored = [StoredKernel(K if is_whole else K[np.ix_(kept, kept)]) for K in X]
            return KernelSet(stored, normalize=False)
        points, names = X[kept], getattr(self, "feature_names_in_", ())
        if self.kernels is None:
            self._bases = default_kernels(points)
        else:
            self._bases = [named_kernel(spec, points, names) for spec in self.kernels]
        return KernelSet(matrices_on(self._bases, points), self.normalize, self.cache_size / 4)

    def _terms(self) -> list[Term]:
        """The named kernels that are in use, with their weights."""
        weighted = zip(self._bases, self.kernel_weights_ * self.kernel_scales_, strict=True)
        return [replace(base, weight=float(weight)) for base, weight in weighted if weight]

    def _decide(self, X: Any) -> Floats:
        packed, weights = (self._coefficients, self.n_support_), self.kernel_weights_
        if not self._is_precomputed:
            X = validate_data(self, X, dtype=np.float64, reset=False)
            return self._bias + kernel_sums(self._terms(), X, self.support_vectors_, *packed)
        if len(X := self._matrices(X)) != len(weights):
            raise ValueError(f"the model has {len(weights)} kernels, but X {len(X)}")
        used = weights.nonzero()[0]
        return self._bias + sum(
            weights[k] * sum_stored(X[k][:, self.support_], *packed) for k in used
        )


del MultipleKernelSVC.executor  # the field's default would hide the property of the mixin


def _require_psd(kernel: Kernel, n_rows: int, result: Result) -> None:
    """The bound holds if the combination that proves it is PSD."""
    most = _MOST_ROWS_TESTED // (4 if result.status == "time_limit" else 1)
    if not is_psd(kernel.gram(np.arange(min(n_rows, most)))):
        raise ValueError(_NOT_PSD)
    if n_rows > most:
        if result.status == "optimal":
            result.status = mgen.Status.CONVERGED
        result.message = "the bound assumes PSD kernels, which was tested only in part"
