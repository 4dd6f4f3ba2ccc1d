"""Where the title ends, and whether the next row is a header."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .numbers import Cells, is_number, is_word
from .options import ReadOptions
from .table import MAX_COLUMNS, Table, name_key, quoted

ROWS_SAMPLED = 60


class Row(NamedTuple):
    """A row that is not empty: its line or row number, and its trimmed cells."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def reach(self) -> int:
        """The number of cells up to the last that is filled."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell)


def usual_width(sample: Sequence[Row]) -> int:
    """The commonest number of cells. Later rows break a tie, since titles come first."""
    return Counter(len(row.cells) for row in reversed(sample)).most_common(1)[0][0]


def count_titles(sample: Sequence[Row]) -> int:
    """How many of the first rows stand above the table."""
    width = usual_width(sample)
    body = [row for row in sample[len(sample) // 2 :] if len(row.cells) == width] or sample[-1:]
    reach = max(row.reach for row in body)
    used = sum(any(cells) for cells in zip(*(row.cells for row in body), strict=True))
    for count, (row, below) in enumerate(pairwise(sample)):
        filled = len(row.filled)
        is_misfit = len(row.cells) < reach or (row.reach > width and len(row.cells) != width)
        is_sparse = 2 * filled <= used and (filled == 1 or not any(map(is_number, row.filled)))
        is_above_names = all(map(is_word, below.filled)) and (
            filled < len(below.filled) or _is_set_apart(sample[count : count + 3])
        )
        if not (is_word(row.filled[0]) and (is_misfit or is_sparse or is_above_names)):
            return count
        if filled == 1 and used == 2 and not row.cells[0] and not is_above_names:
            return count  # the header of an unnamed index and one column
    return len(sample) - 1


def _is_set_apart(rows: Sequence[Row]) -> bool:
    """Whether a gap follows the first row, and then numbers directly follow the second."""
    if len(rows) < 3 or not any(map(is_number, rows[2].filled)):
        return False
    return rows[1].number > rows[0].number + 1 and rows[2].number == rows[1].number + 1


def assemble(
    source: str,
    top: Sequence[Row],
    rest: list[Cells],
    place: Callable[[int], str],
    options: ReadOptions,
) -> Table:
    """The table whose first row is the last of `top`, under titles, and whose others are `rest`.

    `place(n)` names the n-th row that is not empty, counting from 0 and from the top of the file.
    """
    *titles, first = top
    if len(rest) > MAX_COLUMNS:
        raise ValueError(f"{source}, {place(len(titles))}: more than {MAX_COLUMNS:,} columns")
    if first.reach > len(rest):
        fault = f"{first.reach} fields, but the rows below have {len(rest)}"
        raise ValueError(f"{source}, {place(len(titles))}: {fault}")
    cells = (first.cells + [""] * len(rest))[: len(rest)]
    used = [column for column, cell in enumerate(cells) if cell or not _is_empty(rest[column])]
    cells, columns = [cells[column] for column in used], [rest[column] for column in used]

    has_header = options.header
    if has_header is None:
        has_header = _is_header(cells, columns, options.expected_names)
    if has_header is None:
        fault = "this may be a header or data: give --header or --no-header"
        raise ValueError(f"{source}, {place(len(titles))}: {fault}")
    # Without a header or a gap below it, a short row may as well be broken data.
    is_doubtful = titles and not has_header and titles[-1].number + 1 == first.number
    for number, title in enumerate(titles):
        if is_doubtful and len(title.filled) > 1 and not title.filled[0].startswith("#"):
            fault = f"{len(title.filled)} fields, but the rows below have {len(columns)}"
            raise ValueError(f"{source}, {place(number)}: {fault}")
    if titles:
        text = quoted(" ".join(titles[0].filled))
        warnings.warn(
            f"{source}: the table starts at {place(len(titles))}, below {text}", stacklevel=2
        )

    names = None
    if has_header:
        names = [cells[0].removeprefix("# "), *cells[1:]]  # as numpy.savetxt writes it
    else:
        pairs = zip(cells, columns, strict=True)
        columns = [pa.chunked_array([[cell], *below.chunks], pa.string()) for cell, below in pairs]
    skipped = len(titles) + has_header
    return Table(source, names, columns, lambda row: place(row + skipped), options.decimal)


def _is_empty(cells: Cells) -> bool:
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py()


def _is_header(cells: list[str], columns: list[Cells], expected: Collection[str]) -> bool | None:
    """Whether the cells name the columns below them. None if they may as well be data."""
    keys = {name_key(name) for name in expected}
    words = [column for column, cell in enumerate(cells) if is_word(cell)]
    figures = [cell for cell in cells if is_number(cell)]
    if len(figures) > 1 and _repeats_names(figures, expected):
        return True
    if len(columns[0]) == 0:
        return not figures and bool(words)
    is_out_of_place = any(_holds_numbers(columns[column]) for column in words)
    if is_out_of_place and not figures:
        return True
    recurring = sum(_recurs(cells[column], columns[column]) for column in words)
    if not recurring and any(name_key(cells[column]) in keys for column in words):
        return True
    if not figures:
        if recurring:
            return False if 2 * recurring >= len(words) else None
        return bool(words)
    if recurring:
        return False
    if figures == [str(number) for number in range(max(len(figures), 2))]:
        # These are the names that pandas gives, but small integers may begin so too.
        below = (cells[:ROWS_SAMPLED].to_pylist() for cells in columns)
        has_fractions = any(is_number(c) and not c.isdecimal() for some in below for c in some)
        if is_out_of_place or len(figures) > 5 or (has_fractions and len(figures) > 2):
            return True
        return None if words or has_fractions or len(figures) > 3 else False
    if is_out_of_place:
        return True if _rises(figures) else None
    is_odd_one = any(2 * len(pc.unique(columns[c])) < len(columns[c]) - 10 for c in words)
    return None if is_odd_one and _rises(figures) else False


def _repeats_names(figures: list[str], expected: Collection[str]) -> bool:
    """Whether these are the expected names that are numbers, with or without a label's."""
    names = [name for name in expected if is_number(name)]
    return figures in (names, names[:-1], names[1:])


def _holds_numbers(cells: Cells) -> bool:
    head = [cell.strip() for cell in cells[:ROWS_SAMPLED].to_pylist()]
    return sum(map(is_number, head)) > sum(map(is_word, head))


def _recurs(cell: str, below: Cells) -> bool:
    return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(below), cell)).as_py())


def _rises(figures: list[str]) -> bool:
    """Numbers that name columns, such as years or wavelengths, come in order."""
    try:
        values = [float(figure.replace(",", ".")) for figure in figures]
    except ValueError:
        return False
    return len(values) > 1 and all(low < high for low, high in pairwise(values))
