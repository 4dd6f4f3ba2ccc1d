"""The `mgen` command. Its subcommands are plugins, found through entry points."""

from importlib.metadata import entry_points

import typer

from mgen.cli.solve import solve_app


def main() -> None:
    """Run the command line."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Column and matrix generation with proven bounds.")(lambda: None)
    for entry in sorted(entry_points(group="mgen.commands"), key=lambda entry: entry.name):
        app.command(entry.name)(entry.load())
    app.add_typer(solve_app(), name="solve")
    app(prog_name="mgen")
