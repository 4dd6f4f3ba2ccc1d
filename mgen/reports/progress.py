"""The live progress display."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from mgen.reports.history import Iteration, format_number

_ROWS_SHOWN = 8
_shared_rows: ContextVar[deque[Iteration] | None] = ContextVar("shared_rows", default=None)


def shown(iterations: Iterator[Iteration]) -> Iterator[Iteration]:
    """Pass the iterations on, and keep a table of the latest on standard error."""
    latest = _shared_rows.get()
    display: AbstractContextManager[Any] = nullcontext()
    if latest is None:
        latest = deque(maxlen=_ROWS_SHOWN)
        display = _live(get_renderable=lambda: _table(list(latest or ())))
    latest.clear()
    with display:
        while (record := next(iterations, None)) is not None:
            latest.append(record)
            yield record


@contextmanager
def one_display(title: str) -> Iterator[None]:
    """Show a clock, and under it each run of this block in turn. Nothing stays on the screen."""
    rows: deque[Iteration] = deque(maxlen=_ROWS_SHOWN)
    started = time.perf_counter()

    def content() -> Group:
        clock = Text(f"{title}: {time.perf_counter() - started:.1f} s")
        return Group(clock, _table(list(rows))) if rows else Group(clock)

    token = _shared_rows.set(rows)
    try:
        with _live(get_renderable=content, transient=True):
            yield
    finally:
        _shared_rows.reset(token)


def _live(**options: Any) -> Live:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    return Live(console=console, redirect_stdout=False, **options)


def _table(records: list[Iteration]) -> Table:
    table = Table(box=None)
    counts = (
        ["columns", "nodes", "open_nodes", "cuts"] if records and records[-1].nodes else ["columns"]
    )
    for heading in ("iteration", "objective", "bound", "gap", *counts, "seconds"):
        table.add_column(heading.replace("_", " "), justify="right")
    for record in records:
        table.add_row(
            str(record.iteration),
            format_number(record.objective),
            format_number(record.bound),
            format_number(record.gap, ".1e"),
            *(str(getattr(record, name)) for name in counts),
            f"{record.seconds:.2f}",
        )
    return table
