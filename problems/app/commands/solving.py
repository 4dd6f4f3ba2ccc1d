"""What the `mgen solve` commands share."""

from typing import Annotated, Any

import typer

Gap = Annotated[float, typer.Option(min=0, help="The relative gap at which to stop.")]
TimeLimit = Annotated[float | None, typer.Option(min=0, help="Stop after this many seconds.")]


def report(result: Any, *more: str) -> dict[str, Any]:
    """The attributes that every solver's report has, and these."""
    names = ("status", "message", "objective", "bound", "gap", "seconds", *more)
    return {name: getattr(result, name) for name in names}
