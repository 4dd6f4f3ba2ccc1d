"""Numbers as spreadsheets spell them: 1234.5, 1,234.5, 1.234,5, 1 234,5, −3, (3), 3-, 12 %, $5."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mgen import Floats

Cells = Any  # a chunked Arrow array
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", ".")
MARKS = (".", ",")

_GAPS = " '’\u00a0\u202f"  # between groups of digits
_CURRENCIES = "$€£¥"
_SWAP = bytes.maketrans(b".,", b",.")
_HEAD = 64  # cells that are tried first, since Arrow is slow to fail


def _pattern(mark: str) -> str:
    """The numbers with this decimal mark, for both Python and Arrow."""
    between = f"[{other_mark(mark)}{_GAPS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    sign, money, gap = "[-+−]?", f"[{_CURRENCIES}]", "[ \u00a0\u202f]?"
    return (
        f"^(?:{sign}(?:{money}{gap})?{digits}|{money}{sign}{digits}"
        f"|[(]{money}?{digits}[)]|{digits}-"
        f"|{sign}{digits}{gap}[%{_CURRENCIES}]|{sign}(?i:inf|infinity))$"
    )


def other_mark(mark: str) -> str:
    """What groups the thousands where `mark` is the decimal mark."""
    return "," if mark == "." else "."


_PATTERNS = {mark: _pattern(mark) for mark in MARKS}
_ANY_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return _ANY_NUMBER.match(cell) is not None


def is_word(cell: str) -> bool:
    """Whether the text is neither a number nor a way to say that one is missing."""
    return cell.lower() not in MISSING and not is_number(cell)


def without_missing(cells: Cells) -> Cells:
    """The text cells trimmed, and null where they say that a number is missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)


def fits(cells: Cells, mark: str) -> np.ndarray:
    """Which of the text cells are missing, or numbers with this decimal mark."""
    matches = pc.match_substring_regex(without_missing(cells), _PATTERNS[mark])
    return np.asarray(matches.fill_null(True))


def parse(cells: Cells, mark: str) -> Floats | None:
    """The text cells as numbers, NaN where missing. None unless all of them fit this mark."""
    if _plain(cells[:_HEAD], mark) is not None:
        if (values := _plain(cells, mark)) is not None:
            return values
    elif len(cells) > _HEAD and parse(cells[:_HEAD], mark) is None:
        return None
    cells = without_missing(cells)
    if (values := _plain(cells, mark)) is not None:
        return values
    currencies = sum(contains(cells, symbol) for symbol in _CURRENCIES)
    if currencies > 1 or not fits(cells, mark).all():
        return None
    is_percent = np.asarray(pc.ends_with(cells, "%").fill_null(False))
    digits = pc.replace_substring_regex(cells, f"[{other_mark(mark)}{_GAPS}{_CURRENCIES}%]", "")
    digits = pc.replace_substring_regex(digits, r"^[(](.*)[)]$|^(.*)-$", r"-\1\2")
    values = _plain(pc.replace_substring(digits, "−", "-"), mark)
    return None if values is None else np.where(is_percent, values / 100, values)


def contains(cells: Cells, text: str) -> bool:
    """Whether any cell holds this text."""
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _plain(cells: Cells, mark: str) -> Floats | None:
    if mark == ",":
        cells = pa.chunked_array(map(_with_marks_swapped, cells.chunks), pa.string())
    try:
        return np.asarray(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _with_marks_swapped(chunk: Any) -> Any:
    """Several times the speed of Arrow's own replacement, as no cell changes its length."""
    *frame, content = chunk.buffers()
    swapped = pa.py_buffer(content.to_pybytes().translate(_SWAP))
    return pa.Array.from_buffers(chunk.type, len(chunk), [*frame, swapped], offset=chunk.offset)
