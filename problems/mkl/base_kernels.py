"""The kernels to combine, as users name them."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mgen import Floats, Indices

from ..shared.dense import varying
from ..shared.kernels.functions import KernelFunction
from ..shared.kernels.matrices import PointKernel
from ..shared.kernels.sums import Term

_KEYS = ("kernel", "features", "gamma", "degree", "coef0")


def default_kernels(points: Floats) -> list[Term]:
    """A linear kernel and RBF kernels of four widths, on standardised features."""
    features, units = np.arange(points.shape[1]), points.std(axis=0)
    units[~varying(points.min(axis=0), points.max(axis=0))] = np.inf
    scaled, gamma = points / units, 1 / max(np.isfinite(units).sum(), 1)
    functions = [KernelFunction.fitted_to(scaled, "linear")]
    functions += [KernelFunction.fitted_to(scaled, "rbf", gamma * 3.0**k) for k in range(-2, 2)]
    return [Term(function, features, units) for function in functions]


def named_kernel(spec: Any, points: Floats, names: Sequence[str]) -> Term:
    """The kernel that a name or a dict describes. `names` are those of the features, if any."""
    options = {"kernel": spec} if isinstance(spec, str) else spec
    if not (isinstance(options, Mapping) and "kernel" in options and set(options) <= set(_KEYS)):
        raise ValueError(
            f"a kernel must be a name, or a dict with keys among {_KEYS}, not {spec!r}"
        )
    features = _feature_numbers(options.get("features", slice(None)), points.shape[1], list(names))
    formula: dict[str, Any] = {key: options[key] for key in _KEYS[2:] if key in options}
    gamma, degree = formula.get("gamma", "scale"), formula.get("degree", 3)
    if not (gamma in ("scale", "auto") if isinstance(gamma, str) else 0 <= gamma < np.inf):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number >= 0 in {spec!r}")
    if degree < 0 or degree != int(degree):
        raise ValueError(f"degree must be an integer >= 0 in {spec!r}")
    function = KernelFunction.fitted_to(points.take(features, axis=1), options["kernel"], **formula)
    if not function.is_psd:
        raise ValueError(f"the kernel {spec!r} is not positive semidefinite (PSD)")
    return Term(function, features)


def _feature_numbers(features: Any, n_features: int, names: list[str]) -> Indices:
    try:
        is_numeric = isinstance(features, np.ndarray) and features.dtype.kind in "iub"
        if not (isinstance(features, slice) or (is_numeric and features.ndim == 1)):
            listed = [features] if np.isscalar(features) else features
            features = [names.index(each) if isinstance(each, str) else each for each in listed]
        numbers = np.arange(n_features)[features]
    except IndexError, ValueError:
        raise ValueError(f"the features {features!r} are not all columns of X") from None
    if not len(numbers):
        raise ValueError("a kernel needs at least one feature")
    return numbers


def matrices_on(bases: Sequence[Term], points: Floats) -> list[PointKernel]:
    """Each kernel's matrix. Those that see the points alike hold one array of them."""
    first_with: dict[tuple[bytes, bool], PointKernel] = {}
    kernels = []
    for base in bases:
        view = np.asarray(base.features).tobytes(), base.function.center is None
        if view not in first_with:
            first_with[view] = PointKernel(base.function, base.select(points))
        kernels.append(copy.copy(first_with[view]))
        kernels[-1].function = base.function
    return kernels
