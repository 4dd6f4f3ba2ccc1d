"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..tables.options import ReadOptions

FORMATS = "CSV, TSV, Excel, Parquet or LIBSVM, packed or not."
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Reading:
    """How to read the data files, where that cannot be told from them."""

    separator: Annotated[
        str | None, Option("--separator", "--sep", metavar="CHAR", help="Or tab, or space.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark.")] = None
    header: Annotated[
        bool | None, Option(help="Whether the first row names the columns.", show_default=False)
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8-sig"

    def expecting(self, names: Any) -> ReadOptions:
        """The reader's options, for a file whose header may hold these names."""
        separator = self.separator and _SEPARATORS.get(self.separator.lower(), self.separator)
        return ReadOptions(separator, self.decimal, self.header, self.sheet, self.encoding, names)


@dataclass(frozen=True)
class Files:
    """The files and columns of a fit."""

    data: Annotated[Path, Argument(metavar="DATA", help=f"The training data: {FORMATS}")]
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The classes' column, by name or by number from 1. By default the one named "
            "label, class, target or y, and otherwise the last.",
        ),
    ] = None
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Report the accuracy on these data.")
    ] = None
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None
    plot: Annotated[
        Path | None, Option(metavar="IMAGE", help="Draw the convergence: .png, .svg or .pdf.")
    ] = None
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave out this column. May be repeated.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Take this column's values as categories. May be repeated."),
    ] = None


def spread_options[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """Turn each parameter that is a dataclass into the options that are its fields."""
    signature = inspect.signature(function)
    groups, parameters = {}, []
    for name, parameter in signature.parameters.items():
        fields = [parameter]
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = list(inspect.signature(parameter.annotation).parameters.values())
            groups[name] = parameter.annotation, [field.name for field in fields]
        parameters += [field.replace(kind=field.KEYWORD_ONLY) for field in fields]

    @wraps(function)
    def command(**arguments: Any) -> Value:
        for name, (kind, names) in groups.items():
            arguments[name] = kind(**{key: arguments.pop(key) for key in names if key in arguments})
        return function(**arguments)

    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command
