"""Convergence plots."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mgen.reports.history import Iteration

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(
    runs: Mapping[str, Any] | Sequence[Any], x: Literal["iteration", "seconds"] = "iteration"
) -> Figure:
    """Draw the bounds, the gap, the columns held and the time of some runs, one colour each.

    `runs` maps labels to results or histories, or lists them. Needs the extra `plot`.
    """
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError("plots need matplotlib: install mgen-opt[plot]") from error
    if x not in ("iteration", "seconds"):
        raise ValueError(f"x must be 'iteration' or 'seconds', not {x!r}")
    if not isinstance(runs, Mapping):
        runs = {f"run {number}": run for number, run in enumerate(runs, 1)}

    figure, grid = pyplot.subplots(2, 2, figsize=(10, 6.5), sharex=True, layout="constrained")
    bounds, gaps, columns, times = grid.flat
    handles, late_values = [], []
    for number, run in enumerate(runs.values()):
        records = np.array(getattr(run, "history", run), dtype=float)
        series = dict(
            zip(Iteration._fields, records.reshape(-1, len(Iteration._fields)).T, strict=True)
        )
        style: dict[str, Any] = {"color": f"C{number}", "marker": "." if len(records) < 30 else ""}
        handles += bounds.plot(series[x], series["objective"], **style)
        bounds.plot(series[x], series["bound"], "--", **style)
        gaps.plot(series[x], np.where(series["gap"] > 1e-14, series["gap"], np.nan), **style)
        columns.plot(series[x], series["columns"], **style)
        times.plot(series[x], series["master_seconds"].cumsum(), **style)
        times.plot(series[x], series["pricing_seconds"].cumsum(), "--", **style)
        solved = np.flatnonzero(np.isfinite(series["objective"]))
        late_values += [series[side][solved[len(solved) // 5 :]] for side in ("objective", "bound")]

    bounds.set_title("objective (solid) and bound (dashed)")
    _zoom(bounds, np.concatenate([np.zeros(0), *late_values]))
    gaps.set_title("relative gap")
    if any(np.isfinite(np.asarray(line.get_ydata())).any() for line in gaps.lines):
        gaps.set_yscale("log")
    else:
        gaps.text(0.5, 0.5, "no gap before the end", ha="center", transform=gaps.transAxes)
    columns.set_title("columns held")
    times.set_title("seconds: master (solid), pricing (dashed)")
    for axes in (columns, times):
        axes.set_xlabel(x)
    if x == "iteration":
        columns.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    if len(runs) > 1:
        legend = figure.legend(handles, [""] * len(runs), loc="outside upper center", ncols=4)
        for text, label in zip(legend.get_texts(), runs, strict=True):
            text.set(text=str(label), parse_math=False)
    return figure


def _zoom(axes: Axes, values: np.ndarray) -> None:
    """Early values can be wild, so the view is set around the later ones."""
    values = values[np.isfinite(values)]
    if len(values) and (spread := np.ptp(values)) > 1e-6 * np.abs(values).max():
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, values.min() - spread), min(high, values.max() + spread))
