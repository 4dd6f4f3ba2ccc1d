"""The tree's lazy rows and cuts: those in the master age, and rest in a pool once they are idle."""

from collections import deque

from mgen.contracts.row import Candidate, Row, Rows
from mgen.contracts.tolerances import Tolerances
from mgen.integer.integrality import Solution, broken_rows
from mgen.loop.separation import VIOLATION, Separator, rows_from, violated
from mgen.masters.linear import LinearMaster

_LIFETIME = 10  # LPs in a row, in which a row has slack
_MOST_RESTING = 2000


class RowPool:
    """Every row here holds in the whole tree.

    Parameters
    ----------
    separate : function or None
        It gives rows of the problem itself.
    cuts : function or None
        It gives rows that every integer solution satisfies already.
    """

    def __init__(
        self, master: LinearMaster, separate: Separator | None, cuts: Separator | None
    ) -> None:
        self._master, self._separate, self._find_cuts = master, separate, cuts
        self._permanent = set(master.generated_rows)  # no callback here would find them again
        self._cuts: set[Row] = set()
        self._resting: deque[Row] = deque(maxlen=_MOST_RESTING)
        self._waiting: list[Row] = []  # for the running LP to end
        self._idle: dict[Row, int] = {}

    @property
    def has_cuts(self) -> bool:
        """Whether the user gave a function for them."""
        return self._find_cuts is not None

    @property
    def required(self) -> Rows:
        """The master's rows of the problem itself."""
        return Rows(row for row in self._master.generated_rows if row not in self._cuts)

    @property
    def cuts(self) -> Rows:
        """Those in the master."""
        return Rows(row for row in self._master.generated_rows if row in self._cuts)

    def separate(self, candidate: Candidate) -> list[Row] | Rows:
        """The callback for the loop. The pool is asked first, since the user's may be slow."""
        assert self._separate is not None
        return self._wake(candidate, False) or rows_from(self._separate, candidate)

    def add_cuts(self, solution: Solution, incumbent: Solution | None) -> int:
        """Give the master the cuts that a converged LP's solution violates, and count them."""
        assert self._find_cuts is not None
        candidate = solution.candidate(self._master)
        rows = self._wake(candidate, True) or violated(
            rows_from(self._find_cuts, candidate), candidate, self._master.table.n_rows
        )
        if incumbent is not None:
            self._check_cuts(Rows(rows), incumbent)
        self._cuts.update(rows)
        self._waiting += rows
        return len(rows)

    def admits(self, whole: Solution) -> bool:
        """Whether an integer solution passes `separate`. The rows that it fails are kept."""
        if self._separate is not None:
            found = rows_from(self._separate, whole.candidate(self._master))
            if broken := broken_rows(whole, self._master, found, VIOLATION):
                self._waiting += broken
                return False
        self._check_cuts(self.cuts, whole)
        return True

    def age(self, solution: Solution) -> None:
        """Hear a node's solution. Rows that have long had slack go to the pool."""
        rows = Rows(row for row in self._master.generated_rows if row not in self._permanent)
        if not rows:
            return
        activity, terms = rows.activities(
            solution.candidate(self._master), self._master.table.n_rows
        )
        margin = Tolerances.claim * terms
        has_slack = (rows.sides[0] + margin < activity) & (activity < rows.sides[1] - margin)
        self._idle = {
            row: self._idle.get(row, 0) + 1
            for row, is_idle in zip(rows, has_slack.tolist(), strict=True)
            if is_idle
        }
        if old := [row for row, count in self._idle.items() if count >= _LIFETIME]:
            self._master.remove_rows(old)
            self._resting += old

    def flush(self) -> bool:
        """Between two LPs, give the master the rows that wait. Says whether it lacked any."""
        rows, self._waiting = self._waiting, []
        held = set(self._master.generated_rows) if rows else ()
        if new := [row for row in dict.fromkeys(rows) if row not in held]:
            self._master.add_rows(new)
        return bool(new)

    def close(self) -> None:
        """Take the cuts out of the master, since its LP is no longer the user's with them."""
        if cuts := self.cuts:
            self._master.remove_rows(cuts)

    def _wake(self, candidate: Candidate, wants_cuts: bool) -> list[Row]:
        resting = Rows(row for row in self._resting if (row in self._cuts) == wants_cuts)
        woken = violated(resting, candidate, self._master.table.n_rows)
        for row in woken:
            self._resting.remove(row)
            self._idle.pop(row, None)
        return woken

    def _check_cuts(self, cuts: Rows, whole: Solution) -> None:
        for row in violated(cuts, whole.candidate(self._master), self._master.table.n_rows):
            raise ValueError(
                f"the cut {row!r} removes an integer solution. If it is a row of the problem "
                "itself, return it from `separate`"
            )
