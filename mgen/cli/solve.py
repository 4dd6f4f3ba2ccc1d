"""`mgen solve`. Each subcommand is a function in the entry point group `mgen.solvers`.

The function's parameters are the subcommand's arguments. It returns a dict with `status`,
`message`, `objective`, `bound`, `gap`, `seconds` and `solution`, and raises ValueError or OSError
on bad input. This module adds `--json`, prints the dict and sets the exit code.
"""

import inspect
import json
from collections.abc import Callable
from functools import wraps
from importlib.metadata import entry_points
from typing import Any

import typer

_BAD_INPUT, _UNFINISHED = 2, 3  # the first is also the code of a usage error
_FINISHED = ("optimal", "converged", "infeasible", "unbounded")


def solve_app() -> typer.Typer:
    """The group of all installed solvers."""
    summary = "Solve a problem from a file. Exit code: 0 finished, 2 bad input, 3 stopped early."
    app = typer.Typer(no_args_is_help=True, help=summary)
    for entry in sorted(entry_points(group="mgen.solvers"), key=lambda entry: entry.name):
        app.command(entry.name)(_command(entry.load()))
    return app


def _command(solver: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    @wraps(solver)
    def command(as_json: bool, **arguments: Any) -> None:
        try:
            report = solver(**arguments)
        except (ValueError, OSError, MemoryError) as error:
            typer.echo(f"mgen: {str(error) or 'out of memory'}", err=True)
            raise typer.Exit(_BAD_INPUT) from None
        typer.echo(json.dumps(report) if as_json else _as_text(report))
        raise typer.Exit(0 if report["status"] in _FINISHED else _UNFINISHED)

    signature = inspect.signature(solver, eval_str=True)
    flag = typer.Option(False, "--json", help="Print one JSON object, with the solution.")
    extra = inspect.Parameter(
        "as_json", inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=bool
    )
    parameters = [*signature.parameters.values(), extra]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _as_text(report: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return "-" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)

    names = [name for name in report if name != "solution"]
    width = max(map(len, names)) + 2
    return "\n".join(f"{name:<{width}}{shown(report[name])}" for name in names)
