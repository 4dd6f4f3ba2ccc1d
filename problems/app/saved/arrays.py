"""The arrays of a saved model, checked as they are taken: compiled loops check no index."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mgen import Floats, Indices

Shape = tuple[int | None, ...]  # None is any length


class Rule(NamedTuple):
    """How features become a class: the kind of model, its settings as JSON, and its arrays."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Arrays:
    """Arrays by name. Each method raises ValueError for one that is not as described."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def floats(self, name: str, shape: Shape, *, finite: bool = True) -> Floats:
        values = np.ascontiguousarray(self._take(name, "f", shape), dtype=float)
        if finite and not np.isfinite(values).all():
            raise ValueError(f"the array {name} is not finite")
        return values

    def indices(self, name: str, shape: Shape, limit: int) -> Indices:
        """Integers from 0 to below `limit`."""
        values = self._take(name, "iu", shape).astype(np.int64)
        if ((values < 0) | (values >= limit)).any():
            raise ValueError(f"the array {name} is out of range")
        return values

    def points(self, name: str, n_rows: int, n_features: int) -> Any:
        """A matrix as `pack_points` stored it."""
        if name in self:
            return self.floats(name, (n_rows, n_features))
        values = self.floats(f"{name}_values", (None,))
        columns = self.indices(f"{name}_columns", values.shape, n_features)
        starts = self.indices(f"{name}_starts", (n_rows + 1,), len(values) + 1)
        matrix = sparse.csr_array((values, columns, starts), (n_rows, n_features))
        matrix.check_format()
        return matrix

    def _take(self, name: str, kinds: str, shape: Shape) -> np.ndarray:
        if name not in self:
            raise ValueError(f"the array {name} is missing")
        values = self._arrays[name]
        is_like = values.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, values.shape, strict=True)
        )
        if not is_like or values.dtype.kind not in kinds:
            raise ValueError(f"the array {name} has the wrong shape or type")
        return values


def pack_points(name: str, points: Any) -> dict[str, np.ndarray]:
    """A dense matrix as one array, or a sparse one as the three of CSR."""
    if not sparse.issparse(points):
        return {name: np.asarray(points, dtype=float)}
    return {
        f"{name}_values": points.data,
        f"{name}_columns": points.indices,
        f"{name}_starts": points.indptr,
    }
