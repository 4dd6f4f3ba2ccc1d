"""An executor as the parameter of a scikit-learn estimator."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self

from mgen.parallel.executors import dask_client


class ExecutorMixin:
    """Put it before `BaseEstimator`, and set `self.executor` in `__init__`.

    scikit-learn copies and pickles parameters, which an executor does not allow. With this mixin
    clones share the executor, and a pickled estimator comes back with None.
    """

    @property
    def executor(self) -> Any:
        stored = vars(self).get("executor")
        return stored.executor if isinstance(stored, _Shared) else stored

    @executor.setter
    def executor(self, executor: Any) -> None:
        is_live = isinstance(executor, Executor) or dask_client(executor) is not None
        vars(self)["executor"] = _Shared(executor) if is_live else executor

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As scikit-learn's. The executor is in a wrapper that equals it, and can be copied."""
        return super().get_params(deep) | {"executor": vars(self).get("executor")}  # type: ignore[misc]


@dataclass(frozen=True, eq=False, repr=False)
class _Shared:
    executor: Any

    def __eq__(self, other: object) -> bool:
        return self.executor is (other.executor if isinstance(other, _Shared) else other)

    def __hash__(self) -> int:
        return hash(self.executor)

    def __repr__(self) -> str:
        return repr(self.executor)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _no_executor, ()


def _no_executor() -> None:
    return None
