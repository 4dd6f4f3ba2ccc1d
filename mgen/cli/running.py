"""What surrounds a plugin's function: messages, progress, the report and the exit code.

A ValueError or OSError is bad input, and a warning is one line on standard error. A parameter
named `progress` becomes `--progress/--no-progress`, which by default is on for a terminal.
"""

import inspect
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import orjson
import typer

EXIT_CODES = "Exit code: 0 finished, 2 bad input, 3 stopped early, 1 a fault in mgen or a plugin."
_BAD_INPUT, UNFINISHED = 2, 3  # the first is also the code of a usage error
INTERRUPTED = 130  # Typer's code for a Ctrl-C that left nothing to report
_FINISHED = ("optimal", "converged", "infeasible", "unbounded")


def plain_command(function: Callable[..., Any]) -> Callable[..., None]:
    """A command that prints its own results."""

    @wraps(function)
    def command(**arguments: Any) -> None:
        _run(function, arguments)

    return _with_options(command, function)


def reporting_command(function: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """A command that prints the function's dict, whose `status` sets the exit code."""

    @wraps(function)
    def command(as_json: bool, **arguments: Any) -> None:
        report = _run(function, arguments)
        typer.echo(_as_json(report) if as_json else _as_text(report))
        raise typer.Exit(0 if report["status"] in _FINISHED else UNFINISHED)

    flag = typer.Option(False, "--json", help="Print the whole result as one JSON object.")
    return _with_options(command, function, _keyword("as_json", flag, bool))


def _keyword(name: str, option: Any, kind: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind)


def _with_options(
    command: Callable[..., None], function: Callable[..., Any], *extras: inspect.Parameter
) -> Callable[..., None]:
    """Give the command the function's parameters, and these."""
    signature = inspect.signature(function, eval_str=True)
    own = dict(signature.parameters)
    if "progress" in own and own["progress"].annotation is bool:
        del own["progress"]
        text = "Show a live display on standard error. By default, only on a terminal."
        flag = typer.Option(sys.stderr.isatty(), help=text, show_default=False)
        extras = (*extras, _keyword("progress", flag, bool))
    parameters = [*own.values(), *extras]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {
        each.name: each.annotation for each in parameters if each.annotation is not each.empty
    }
    return command


def _run(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    with _plain_messages(), ExitStack() as stack:
        if arguments.get("progress") is True and sys.stderr.isatty():
            from mgen.reports.progress import one_display  # it imports numpy

            stack.enter_context(one_display("running"))
        return function(**arguments)


@contextmanager
def _plain_messages() -> Iterator[None]:
    def warn(message: Any, *details: Any) -> None:
        print(f"mgen: warning: {message}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except BrokenPipeError:
        raise  # the reader has had enough, and Typer ends quietly
    except (ValueError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        typer.echo(f"mgen: {message}", err=True)
        raise typer.Exit(_BAD_INPUT) from None


def _as_json(report: dict[str, Any]) -> str:
    fields = (f"{json.dumps(str(name))}: {_json_value(value)}" for name, value in report.items())
    return f"{{{', '.join(fields)}}}"


def _json_value(value: Any) -> str:
    """JSON has no infinity, so such a bound or gap is null."""
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if getattr(value, "dtype", None) == "float64":  # json would take as long as many a solve
        return orjson.dumps(value.tolist()).decode()
    return json.dumps(value, default=lambda array: array.tolist())


def _as_text(report: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return "-" if value is None else f"{value:.8g}" if isinstance(value, float) else str(value)

    names = [name for name in report if name != "solution"]
    width = max(map(len, names)) + 2
    return "\n".join(f"{name:<{width}}{shown(report[name])}" for name in names)
