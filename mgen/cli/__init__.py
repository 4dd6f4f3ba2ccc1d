"""The `mgen` command. Its subcommands are plugins, found through entry points."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from mgen.cli.plugins import DISTRIBUTION, plugin_group
from mgen.cli.running import EXIT_CODES, INTERRUPTED, UNFINISHED, plain_command, reporting_command
from mgen.cli.solve import solve_app

_SUMMARY = f"""Column and matrix generation with proven bounds.

\b
  mgen fit svm train.csv --label species --test test.csv --out model.npz
  mgen predict model.npz new.csv
  mgen solve maxcut graph.txt --time-limit 60 --json

Results go to standard output, and all else to standard error.

{EXIT_CODES}"""


def main_app() -> typer.Typer:
    """The whole command line."""
    app = plugin_group("mgen.commands", plain_command, _SUMMARY)
    app.callback()(_main_options)
    summary = f"Learn a classifier or a metric from a table.\n\n{EXIT_CODES}"
    app.add_typer(plugin_group("mgen.learners", reporting_command, summary), name="fit")
    app.add_typer(solve_app(), name="solve")
    return app


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # labels are any text, whatever the locale
    # Imports make very many objects that stay. Searching them for garbage, as they come and again
    # at exit, would take about a fifth of a short command's time.
    gc.set_threshold(100_000, 20, 20)
    exit_codes: list[object] = []
    atexit.register(_leave, exit_codes)  # the first, and so it runs after the plugins' own
    try:
        main_app()(prog_name="mgen")
    except SystemExit as ending:
        exit_codes.append(ending.code)
        raise


def _leave(exit_codes: list[object]) -> None:
    gc.freeze()
    for code in (UNFINISHED, INTERRUPTED):
        if code in exit_codes:
            # Ctrl-C may have left a thread inside BLAS or HiGHS, for which a usual exit waits.
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(code)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"mgen {version(DISTRIBUTION)}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
)


def _main_options(show_version: Annotated[bool, _VERSION] = False) -> None:
    pass
