"""The live progress display."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.table import Table

from mgen.loop.result import Iteration, format_number

_ROWS_SHOWN = 8


def shown(iterations: Iterator[Iteration]) -> Iterator[Iteration]:
    """Pass the iterations on, and keep a table of the latest on standard error."""
    latest: deque[Iteration] = deque(maxlen=_ROWS_SHOWN)
    with Live(
        console=Console(stderr=True),
        get_renderable=lambda: _table(list(latest)),
        redirect_stdout=False,
    ):
        while (record := next(iterations, None)) is not None:
            latest.append(record)
            yield record


def _table(records: list[Iteration]) -> Table:
    table = Table(box=None)
    for heading in ("iteration", "objective", "bound", "gap", "columns", "seconds"):
        table.add_column(heading, justify="right")
    for record in records:
        table.add_row(
            str(record.iteration),
            format_number(record.objective),
            format_number(record.bound),
            format_number(record.gap, ".1e"),
            str(record.columns),
            f"{record.seconds:.2f}",
        )
    return table
