"""`mgen solve sdp` and `mgen solve maxcut`. They import late, so that `mgen --help` stays quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .solving import Gap, TimeLimit, report


def sdp(
    file: Annotated[Path, typer.Argument(help="An SDPA sparse file.")],
    relax: Annotated[bool, typer.Option("--relax", help="An SDP is its own relaxation.")] = False,
    gap: Gap = 1e-4,
    time_limit: TimeLimit = None,
    trace_bound: Annotated[
        float | None, typer.Option(help="Limit the trace, where the constraints do not.")
    ] = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Solve a semidefinite program with a bounded trace."""
    from ...sdp.readers import read_sdpa
    from ...sdp.solve import solve_sdp

    program = read_sdpa(file)
    options: dict[str, Any] = {"gap": gap, "time_limit": time_limit, "progress": progress}
    _finish_imports()
    return _report(solve_sdp(program, trace_bound=trace_bound, **options))


def maxcut(
    file: Annotated[Path, typer.Argument(help="A Gset graph.")],
    relax: Annotated[bool, typer.Option("--relax", help="Stop at the SDP bound.")] = False,
    gap: Gap = 1e-4,
    time_limit: TimeLimit = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Find a heavy cut of a graph, and a bound on the heaviest."""
    from ...sdp.graphs import max_cut, relax_max_cut
    from ...sdp.readers import read_gset

    graph = read_gset(file)
    options: dict[str, Any] = {"gap": gap, "time_limit": time_limit, "progress": progress}
    _finish_imports()
    if relax:
        return _report(relax_max_cut(graph, **options))
    cut = max_cut(graph, **options)
    return report(cut) | {
        "failure_probability": cut.relaxation.failure_probability,
        "solution": cut.sides.tolist(),
    }


def _finish_imports() -> None:
    """numba imports most of itself at its first call, which should not use up the time limit."""
    from mgen import inside_run

    from ...sdp.graphs import max_cut

    with inside_run:  # or this solve would swallow Ctrl-C, and the real one would start
        max_cut([[0, 1], [1, 0]], n_roundings=1)


def _report(result: Any) -> dict[str, Any]:
    facts = report(result, "violation", "trace_bound", "failure_probability")
    return facts | {"solution": None if result.objective is None else result.factor}
