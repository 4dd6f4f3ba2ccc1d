"""What a run reports."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Aggregate, Column, expand
from mgen.contracts.duals import Duals
from mgen.reports.history import History, format_number, relative_gap

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Status(StrEnum):
    """Why a run ended. Only "optimal", "infeasible" and "unbounded" are proven."""

    OPTIMAL = "optimal"
    CONVERGED = "converged"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    TIME_LIMIT = "time_limit"
    ITERATION_LIMIT = "iteration_limit"
    STALLED = "stalled"
    INTERRUPTED = "interrupted"


class Outcome:
    """What every kind of result has, and how it is shown."""

    status: Status
    message: str
    objective: float | None
    bound: float | None
    history: History
    seconds: float

    @property
    def gap(self) -> float | None:
        """|objective − bound| / max(|objective|, |bound|), or None while either is missing."""
        return relative_gap(self.objective, self.bound)

    def plot(self, x: Literal["iteration", "seconds"] = "iteration") -> Figure:
        """As `History.plot`."""
        return self.history.plot(x)

    def details(self) -> dict[str, str]:
        """The lines that this kind adds to the summary."""
        return {}

    def _summary(self) -> dict[str, str]:
        return {
            "status": f"{self.status} ({self.message})",
            "objective": format_number(self.objective),
            "bound": format_number(self.bound),
            **self.details(),
            "iterations": f"{len(self.history)} in {self.seconds:.3g} s",
        }

    def __repr__(self) -> str:
        lines = [f"  {name:<11}{text}" for name, text in self._summary().items()]
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        rows = (
            f'<tr><th>{name}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for name, text in self._summary().items()
        )
        return f"<table>{''.join(rows)}</table>"


@dataclass(repr=False, eq=False)
class Result[ColumnT: Column, DualsT: Duals](Outcome):
    """The best solution of a run, and what is proven about it.

    Attributes
    ----------
    status : Status
    message : str
        The status in words, with a remedy where there is one.
    objective : float or None
        The value of the best solution. None when no feasible solution was found.
    bound : float or None
        A proven bound on the optimum: a lower one when minimising, an upper one when maximising.
    columns : sequence of Column
        Those held when the best solution was found, aggregates included.
    weights : array of shape (len(columns),)
    variables : array or None
        The values of the master's ordinary variables.
    duals : Duals or None
        Those that prove `bound` or infeasibility. Without a proof, the master's last.
    history : History
    seconds : float
    """

    status: Status
    message: str
    objective: float | None
    bound: float | None
    columns: Sequence[ColumnT]
    weights: Floats
    variables: Floats | None
    duals: DualsT | None
    history: History
    seconds: float

    def expand(self) -> list[tuple[ColumnT, float]]:
        """The solution as (column, weight) pairs: original columns only, positive weights only."""
        return expand(self.columns, self.weights)

    def with_columns(self, convert: Callable[[ColumnT], Column]) -> Result[Any, DualsT]:
        """A copy with each original column converted, also inside aggregates."""

        def converted(column: Any) -> Column:
            if isinstance(column, Aggregate):
                return column.replace(parts=[converted(part) for part in column.parts])
            if id(column) not in twins:
                twins[id(column)] = convert(column)
            return twins[id(column)]

        twins: dict[int, Column] = {}
        columns: Any = [converted(column) for column in self.columns]
        return replace(self, columns=columns)

    def details(self) -> dict[str, str]:
        in_use = f"{int((self.weights > 0).sum())} in use of {len(self.columns)}"
        return {"gap": format_number(self.gap, ".1e"), "columns": in_use}
