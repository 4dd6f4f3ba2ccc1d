"""The label column. A label is text, and stays as it was written."""

import warnings
from collections.abc import Sequence

import numpy as np

from mgen import Indices

from .numbers import is_number
from .table import Table, folded, listed, name_key, quoted

USUAL_NAMES = ("label", "class", "target", "y")
_FEW_CLASSES = 20
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def find_label(table: Table, name: str | None) -> int:
    """The named column, or else the one with a label's usual name, or else the last."""
    if name is not None:
        return table.choose(name)
    last, keys = len(table.columns) - 1, [name_key(each) for each in table.names or []]
    # Beside an x, a y is a coordinate.
    usual = [
        c for c, key in enumerate(keys) if key in USUAL_NAMES and (key != "y" or "x" not in keys)
    ]
    if not usual or last in usual:
        return last
    if len(usual) > 1:
        titles = listed([table.title(column) for column in usual])
        raise ValueError(f"{table.source}: any of {titles} may be the label. Give --label")
    message = f"{table.source}: the label is taken to be {table.title(usual[0])}. See --label"
    warnings.warn(message, stacklevel=2)
    return usual[0]


def read_labels(table: Table, column: int) -> tuple[list[str], Indices]:
    """The distinct labels, and each row's place among them. No row may lack one."""
    labels, places = table.texts(column)
    for place, label in enumerate(labels):
        if not label or "\n" in label or "\r" in label:
            fault = (
                f"the label {quoted(label)} has several lines" if label else "the label is missing"
            )
            raise table.error(int(np.argmax(places == place)), column, fault)
    return labels, places


def read_classes(table: Table, column: int, most: int | None) -> tuple[list[str], Indices]:
    """The classes of training data, in order, and each row's class number."""
    labels, places = read_labels(table, column)
    count, where = len(labels), f"{table.source}: the label column {table.title(column)} has"
    if count < 2:
        raise ValueError(
            f"{where} only one class, {quoted(labels[0])}. Is it the right one? See --label"
        )
    if count > max(_FEW_CLASSES, len(table) / 2):
        fault = f"{count} values in {len(table)} rows, which are no classes"
        raise ValueError(f"{where} {fault}. Choose another with --label")
    if most is not None and count > most:
        raise ValueError(f"{where} {count} classes, and this learner takes {most} at most")
    if folded(last := labels[places[-1]]) in _SUMMARIES and (places == places[-1]).sum() == 1:
        raise table.error(len(table) - 1, column, f"remove the summary row {quoted(last)}")
    meanings = [_meaning(label) for label in labels]
    spellings: dict[float | str, str] = {}
    for label, meaning in zip(labels, meanings, strict=True):
        if (other := spellings.setdefault(meaning, label)) != label:
            pair = f"{quoted(other)} and {quoted(label)}"
            warnings.warn(f"{where} both {pair}, which are kept as two classes", stacklevel=2)
            break
    are_numbers = all(isinstance(meaning, float) for meaning in meanings)
    order = sorted(range(count), key=lambda c: (meanings[c] if are_numbers else 0, labels[c]))
    return [labels[place] for place in order], np.argsort(order)[places]


def class_numbers(table: Table, column: int, classes: Sequence[str]) -> Indices:
    """Each row's place in `classes`, or −1. Another spelling counts if it fits only one class."""
    labels, places = read_labels(table, column)
    exact = {label: place for place, label in enumerate(classes)}
    loose: dict[float | str, int] = {}
    for label, place in exact.items():
        loose[_meaning(label)] = -1 if _meaning(label) in loose else place
    found = [exact.get(label, loose.get(_meaning(label), -1)) for label in labels]
    if max(found) < 0:
        known = listed([quoted(label) for label in classes])
        raise table.error(0, column, f"no label here is one of the model's, which are {known}")
    if unknown := [quoted(label) for label, place in zip(labels, found, strict=True) if place < 0]:
        fault = f"rows with a label that the model lacks count as wrong: {listed(unknown)}"
        warnings.warn(f"{table.source}: {fault}", stacklevel=2)
    return np.array(found)[places]


def _meaning(label: str) -> float | str:
    try:
        return float(label) if is_number(label) else folded(label)
    except ValueError:
        return folded(label)
