"""The files that the commands write, beside the model."""

import csv
import io
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mgen import Floats, atomic_write

from ..tables.numbers import is_number

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse, before any work, what cannot be written or would replace another of these files."""
    others = [path for path in inputs if path is not None]
    for option, path in outputs.items():
        if path is None:
            continue
        for other in others:
            is_linked = path.exists() and other.exists() and path.samefile(other)
            if is_linked or path.resolve() == other.resolve():
                raise ValueError(f"{option} {path} would overwrite {other}")
        if path.is_dir():
            raise ValueError(f"{option} {path} is a folder")
        if not path.resolve().parent.is_dir() and not path.exists():
            raise ValueError(f"{option} {path}: there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
            raise ValueError(f"{option} {path}: no permission to write")
        others.append(path)


def plotter(path: Path) -> Callable[[Any], None]:
    """A function that draws a result into this file. Raises ValueError now if it could not."""
    try:
        import matplotlib
    except ImportError:
        raise ValueError(
            "--plot needs matplotlib: install mgen-opt with its extra [plot]"
        ) from None
    matplotlib.use("Agg")
    from matplotlib import pyplot

    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"--plot {path} must end in .png, .svg, .pdf or .jpg")

    def draw(result: Any) -> None:
        figure = result.plot()
        with atomic_write(path) as file:
            figure.savefig(file, format=kind)
        pyplot.close(figure)

    return draw


def write_points(path: Path, points: Floats, labels: Sequence[str] | None) -> None:
    """A CSV file with the columns component_1, component_2, ..., and label if there are labels."""
    header = [f"component_{number}" for number in range(1, points.shape[1] + 1)]
    rows = (row.tolist() for row in points)
    if labels is not None:
        header.append("label")
        texts = {label: _inert(label) for label in set(labels)}
        rows = ([*row, texts[label]] for row, label in zip(rows, labels, strict=True))
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
        text.detach()


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe precedes it."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_number(text) else text
