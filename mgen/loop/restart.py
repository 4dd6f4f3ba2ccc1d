"""What passes from one run to the next: a warm start, and checkpoints."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mgen.contracts.column import Aggregate, Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import MasterProblem
from mgen.contracts.oracle import PricingOracle
from mgen.contracts.questions import Holds
from mgen.loop.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from mgen.loop.options import Options
from mgen.masters.arguments import check_columns
from mgen.reports.history import History


class Restart:
    """Hands a run the columns of earlier ones, and saves its own.

    Generated rows hold functions, so they do not pass on. Separation finds them again.
    """

    def __init__(self, master: MasterProblem[Any, Any], options: Options) -> None:
        self.master = master
        self.history = History()
        self._path = None if options.checkpoint is None else Path(options.checkpoint)
        self._interval = options.checkpoint_interval
        self._saved_at = -math.inf
        self._expected: dict[str, Any] | None = None
        self._inherited: list[Column] = []
        self._users_check = options.revalidate
        self.has_unverified = False

        if (earlier := options.warm_start) is not None:
            order = (-earlier.weights).argsort(kind="stable")
            self._inherited = [earlier.columns[position] for position in order]
        if self._path is None:
            return
        if not self._path.parent.is_dir():
            raise FileNotFoundError(f"the folder of the checkpoint {self._path} does not exist")
        if self._path.exists():
            if not options.resume:
                raise FileExistsError(
                    f"{self._path} exists: pass resume=True to go on from it, or delete it"
                )
            self._expected, columns, self.history = load_checkpoint(self._path)
            self._inherited[:0] = columns

    def take_inherited(
        self, duals: Duals, holds: Holds, oracles: Sequence[PricingOracle[Any, Any]]
    ) -> list[Column]:
        """The earlier columns that the master lacks, as they are today. Given out once."""
        if not self._inherited:
            return []
        if self._expected not in (None, problem := self._describe(duals)):
            raise ValueError(f"{self._path} belongs to {self._expected}, not to {problem}")
        columns, self._inherited = self._inherited, []
        n_rows = len(duals.rows)
        for column in columns:
            try:
                column.dot(duals.rows)
                if column.block >= max(len(self.master.blocks), 1):
                    raise ValueError(f"the master has no block {column.block}")
            except ValueError as fault:
                raise ValueError(f"a column of the warm start does not fit: {fault}") from None
        checked = (self._revalidated(column, oracles, n_rows) for column in columns)
        columns = [column for column in checked if column is not None]
        self.has_unverified = any(column.is_unverified for column in columns)
        unique = {column.key(): column for column in columns}
        return [column for column in unique.values() if not holds(column)]

    def _revalidated(
        self, column: Column, oracles: Sequence[PricingOracle[Any, Any]], n_rows: int
    ) -> Column | None:
        if isinstance(column, Aggregate):
            parts = [self._revalidated(part, oracles, n_rows) for part in column.parts]
            kept = [part for part in parts if part is not None]
            shares = column.shares[[part is not None for part in parts]]
            return Aggregate(kept, shares, n_rows) if kept else None
        given = column.replace(is_unverified=False)
        if self._users_check is not None:
            answers = [self._users_check(given)]
            if isinstance(answers[0], bool | np.bool_):
                answers = [given if answers[0] else None]
        else:
            owners = [oracles[column.block]] if len(self.master.blocks) > 1 else oracles
            answers = [oracle.revalidate(given) for oracle in owners]
        found: list[Any] = [answer for answer in answers if answer is not None]
        if not all(isinstance(answer, Column) for answer in found):
            raise TypeError(f"revalidate must return an mgen.Column or None, not {found[0]!r}")
        check_columns(self.master, found, "revalidated column", n_rows)
        best = min(found, key=lambda answer: answer.is_unverified, default=None)
        return None if best is None else best.replace(block=column.block)

    def save(self, best: Sequence[Column], duals: Duals | None, is_final: bool) -> None:
        """Write the checkpoint if it is due. `best` are the columns of the best solution."""
        if self._path is None or duals is None or self._inherited or not self.master.columns:
            return
        if is_final or time.perf_counter() >= self._saved_at + self._interval:
            columns = [*best, *self.master.columns]
            unique = list({column.key(): column for column in columns}.values())
            save_checkpoint(self._path, Checkpoint(self._describe(duals), unique, self.history))
            self._saved_at = time.perf_counter()

    def _describe(self, duals: Duals) -> dict[str, Any]:
        return {
            "rows": len(duals.rows),
            "blocks": len(self.master.blocks),
            "maximize": bool(self.master.maximize),
        }
