"""The options of a run."""

import difflib
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from mgen.contracts.column import Column
from mgen.contracts.result import Result
from mgen.contracts.row import Candidate, Row
from mgen.contracts.tolerances import Tolerances
from mgen.reports.history import Iteration
from mgen.stabilization.base import Stabilizer


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `solve` and `iterate`.

    Attributes
    ----------
    gap : float
        Stop when |objective − bound| / max(|objective|, |bound|) is at most this.
    absolute_gap : float
        Stop when |objective − bound| is at most this. It serves optima near zero.
    time_limit : float or None
        Seconds. An oracle's call is not cut short, but it can read `duals.seconds_left`.
    max_iterations : int or None
        The most master solves.
    max_columns : int or None
        The most columns that the master holds. Idle ones are dropped, and others merged.
    stabilization : "auto", None or a Stabilizer
        "auto" smooths the duals of a piecewise linear master, and changes to a proximal term
        once `max_columns` forces columns to be merged, or stops all progress. It also asks a lone
        oracle that returns one sparse column for more, at duals with that column's rows at zero.
    tolerance : float
        A reduced cost counts as zero when it is this small relative to its terms.
    min_improvement : float
        A column is added only if its reduced cost is below minus this number.
    patience : int
        End as "stalled" after this many iterations in a row that move neither side of the gap.
    callback : callable or None
        Called with each `Iteration`. A true return value ends the run as "interrupted".
    progress : bool
        Show a live display on standard error.
    separate : callable or None
        Given each `Candidate` solution, it returns `Row`s that the candidate violates.
    warm_start : Result or None
        Start with this result's columns. They are checked, so the problem may have changed.
    revalidate : callable or None
        In place of the oracles' `revalidate`, for each column of a warm start or a checkpoint. It
        returns the column with today's cost, True if nothing changed, or None or False to drop it.
    checkpoint : path or None
        Save the columns and the history here, every `checkpoint_interval` seconds and at the end.
    checkpoint_interval : float
    resume : bool
        Go on from the checkpoint if it exists. Without this, an existing file is an error.
    executor : concurrent.futures executor, Dask client or None
        The oracles are sent to its workers once, and price there at the same time.
    """

    gap: float = 1e-6
    absolute_gap: float = 0.0
    time_limit: float | None = None
    max_iterations: int | None = None
    max_columns: int | None = None
    stabilization: Literal["auto"] | Stabilizer | None = "auto"
    tolerance: float = Tolerances.optimality
    min_improvement: float = 0.0
    patience: int = 10_000
    callback: Callable[[Iteration], object] | None = None
    progress: bool = False
    separate: Callable[[Candidate], Iterable[Row] | None] | None = None
    warm_start: Result[Any, Any] | None = None
    revalidate: Callable[[Any], Column | bool | None] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_interval: float = 30.0
    resume: bool = False
    executor: Any = None

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Options:
        """As `Options(**keywords)`, but a misspelt name gets a suggestion."""
        for name in keywords.keys() - cls.__dataclass_fields__.keys():
            likely = difflib.get_close_matches(name, cls.__dataclass_fields__, n=1, cutoff=0.5)
            raise TypeError(f"there is no option {name}" + "".join(f": try {n}" for n in likely))
        return cls(**keywords)

    def is_within_gap(self, upper: float, lower: float, noise: float = 0.0) -> bool:
        """The one test of a gap, in the minimising form. `noise` is what rounding can explain."""
        allowed = self.gap * max(abs(upper), abs(lower))
        return upper - lower <= max(allowed, self.absolute_gap, noise) < math.inf

    def __post_init__(self) -> None:
        for name in ("gap", "absolute_gap", "tolerance", "min_improvement", "checkpoint_interval"):
            self._require(name, Real, 0)
        self._require("patience", Integral, 1)
        limits = [("time_limit", Real, 0), ("max_iterations", Integral, 1)]
        for name, kind, least in [*limits, ("max_columns", Integral, 1)]:
            if getattr(self, name) is not None:
                self._require(name, kind, least)
        chosen = self.stabilization
        if not (chosen in ("auto", None) or isinstance(chosen, Stabilizer)):
            raise ValueError(
                "stabilization must be 'auto', None or a stabiliser such as mgen.Smoothing(), "
                f"not {chosen!r}"
            )
        for name in ("callback", "separate", "revalidate"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ValueError(f"{name} must be a function, not {getattr(self, name)!r}")
        if not isinstance(self.warm_start, Result | None):
            raise ValueError(f"warm_start must be an mgen.Result, not {self.warm_start!r}")
        if self.resume and self.checkpoint is None:
            raise ValueError("resume needs the path of a checkpoint")

    def _require(self, name: str, kind: type, least: int) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and getattr(self, name) >= least):
            what = "an integer" if kind is Integral else "a number"
            raise ValueError(f"{name} must be {what} >= {least}, not {value!r}")
