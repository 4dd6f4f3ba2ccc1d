"""The `mgen solve` commands of the integer plugins. They import late, to keep `--help` quick."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import spread_options
from .solving import Gap, TimeLimit, report


@dataclass(frozen=True)
class _Search:
    relax: Annotated[bool, typer.Option("--relax", help="Stop at the LP bound.")] = False
    gap: Gap = 1e-6
    time_limit: TimeLimit = None
    progress: bool = False


@spread_options
def cutting_stock(
    file: Annotated[Path, typer.Argument(help="A BPPLIB file, with or without demands.")],
    search: _Search,
) -> dict[str, Any]:
    """Cut the pieces from the fewest rolls, or pack the items into the fewest bins."""
    from ...cutting.reader import read_bpplib
    from ...cutting.solve import cutting_stock

    instance = read_bpplib(file)
    _load_knapsacks(with_boxes=not search.relax)
    return _solve(cutting_stock, instance, search)


@spread_options
def assignment(
    *,
    file: Annotated[Path, typer.Argument(help="An OR-Library file with one problem.")],
    maximize: Annotated[bool, typer.Option("--maximize", help="The costs are profits.")] = False,
    search: _Search,
) -> dict[str, Any]:
    """Give each job to an agent with room for it, at the least cost."""
    from ...assignment.reader import read_assignment
    from ...assignment.solve import generalized_assignment

    instance = read_assignment(file)
    _load_knapsacks(with_boxes=False)
    solver = partial(generalized_assignment, maximize=maximize)
    return _solve(solver, instance, search)


@spread_options
def coloring(
    file: Annotated[Path, typer.Argument(help="A DIMACS graph.")], search: _Search
) -> dict[str, Any]:
    """Colour a graph with the fewest colours."""
    from ...coloring.reader import read_dimacs
    from ...coloring.solve import color_graph

    graph = read_dimacs(file)
    # This loads numba.
    color_graph([(vertex, (vertex + 1) % 5) for vertex in range(5)], 5, relax=search.relax)
    return _solve(color_graph, graph, search)


@spread_options
def model(
    *,
    file: Annotated[Path, typer.Argument(help="An .lp or .mps file.")],
    dec: Annotated[Path, typer.Option(help="A GCG .dec file that names the blocks' constraints.")],
    search: _Search,
) -> dict[str, Any]:
    """Solve a linear or mixed-integer model by Dantzig-Wolfe decomposition."""
    from mgen import solve_model

    from ...block_models.model_files import read_model

    instance = read_model(file, dec)
    _load_knapsacks(with_boxes=not search.relax)
    return _solve(solve_model, [instance], search)


def _load_knapsacks(with_boxes: bool) -> None:
    """numba imports most of itself, and compiles, at a first call. That is no part of a solve."""
    import numpy as np

    import mgen

    oracle, duals = mgen.KnapsackOracle([1, 1], 2), mgen.Duals(np.ones(2))
    oracle.price(duals)
    if with_boxes:
        oracle.price(duals.replace(decisions=mgen.Decisions([mgen.Apart(0, 1)])))
    mgen.solve_model(mgen.BlockModel([1], [[1]], 0, 1, [-1]))


def _solve(solver: Callable[..., Any], instance: Any, search: _Search) -> dict[str, Any]:
    started = time.perf_counter()
    result = solver(*instance, **vars(search))
    seconds = time.perf_counter() - started
    return report(result, "solution") | {"seconds": seconds, "nodes": result.n_nodes}
