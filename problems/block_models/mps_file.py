"""The MPS format, free or fixed, as SCIP reads it."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from .model_builder import INFINITE, OBJECTIVE, ModelBuilder, ModelFileError

_FREE_ROW = -2  # in place of a row's index: an N row that is not the objective
_PIECE_LENGTH = 2**16
_SENSES = ("OBJSENSE", "OBJSENS", "OBJSEN")
_PREAMBLE = ("", "NAME", "OBJNAME", *_SENSES)
_UNSUPPORTED = {
    **dict.fromkeys(("QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX"), "quadratic terms"),
    **dict.fromkeys(("SOS", "SETS"), "SOS constraints"),
    "CSECTION": "cones",
    "INDICATORS": "indicator constraints",
    "GENCONS": "general constraints",
    "PWLOBJ": "piecewise linear costs",
    "USERCUTS": "user cuts",
}
_VALUED_BOUNDS = ("UP", "LO", "FX", "UI", "LI")
_PLAIN_BOUNDS = ("FR", "MI", "PL", "BV")
# The fixed format has names in columns 5-12, 15-22 and 40-47, and numbers in 25-36 and 50-61.
_FIXED_LINE = re.compile(r"( .. )(.{8})(  )(.{8})(  .{12}   )(.{8})(  .{12} *)")


def read_mps(path: Path, text: str) -> ModelBuilder:
    """Splitting at spaces reads both formats, unless the names in a fixed file hold spaces."""
    try:
        return _MpsReader(path, text).read()
    except ModelFileError as error:
        free_error = error.with_traceback(None)
    try:
        joined = re.sub(r"(?m)^ .+", _with_joined_names, text)
        return _MpsReader(path, joined, has_joined_names=True).read()
    except ModelFileError as fixed_error:
        raise max(free_error, fixed_error, key=lambda error: error.line) from None


def _with_joined_names(line: re.Match[str]) -> str:
    """A line of the fixed format, with _ for each space within a name."""
    fixed = _FIXED_LINE.fullmatch(line[0].ljust(61))
    if not fixed:
        return line[0]
    fields = list(fixed.groups())
    fields[1::2] = [name.strip().replace(" ", "_") for name in fields[1::2]]
    return "".join(fields)


def _lines(text: str) -> Iterator[str]:
    """Split a piece at a time, since all lines at once take five times the memory of the text."""
    start = 0
    while (stop := text.find("\n", start + _PIECE_LENGTH)) >= 0:
        yield from text[start:stop].split("\n")
        start = stop + 1
    yield from text[start:].split("\n")


class _MpsReader(ModelBuilder):
    """`place` is the number of the line that is being read."""

    def __init__(self, path: Path, text: str, has_joined_names: bool = False) -> None:
        super().__init__(path, text)
        self._has_joined_names = has_joined_names
        self._section = ""
        self._awaits_value = False  # of OBJSENSE or OBJNAME
        self._objective_name: str | None = None
        self._row_indices: dict[str, int] = {}  # with the N rows
        self._row_kinds: list[str] = []
        self._column_name, self._column, self._has_cost = "", -1, False
        self._is_marking = False
        self._marked: list[int] = []
        self._first_sets: dict[str, str] = {}
        self._row_values: dict[str, dict[int, float]] = {"RHS": {}, "RANGES": {}}

    def line(self) -> int:
        return max(self.place, 1)

    def parse(self) -> None:
        readers: dict[str, Callable[[list[str]], None]] = {
            "NAME": self._stray,
            **dict.fromkeys(_SENSES, self._sense),
            "OBJNAME": self._choose_objective,
            "ROWS": self._row,
            "LAZYCONS": self._row,
            "COLUMNS": self._entries,
            "RHS": self._sides,
            "RANGES": self._sides,
            "BOUNDS": self._bound,
            **dict.fromkeys(_UNSUPPORTED, self._refuse),
            "ENDATA": self._skip,
        }
        self.maximize = self._find(r"\*SENSE:Max")  # as PuLP states it
        read_line: Callable[[list[str]], None]
        read_line = self._skip if self._find(r"NAME\b") else self._stray  # NAME may follow a title
        for number, line in enumerate(_lines(self.text), 1):
            words = line.split()
            if not words or line[0] == "*":
                continue
            self.place = number
            if "$" in line:
                words = self._without_comment(words)
            if words[0].upper() in readers and self._is_heading(words, line[0].isspace()):
                self._start_section(words[0].upper())
                read_line = readers[self._section]
                if self._awaits_value and words[1:]:
                    read_line(words[1:])
            else:
                read_line(words)
        if self._section != "ENDATA":
            raise self.error("the file ends without 'ENDATA'")
        self._set_sides()
        for variable in self._marked:
            if variable not in self.lower and variable not in self.upper:
                self.upper[variable] = 1.0

    def _find(self, line_start: str) -> bool:
        """Whether a line before ROWS starts like this."""
        first = re.search(rf"(?im)^[ \t]*(?:({line_start})|ROWS\s*$)", self.text)
        return bool(first and first[1])

    def _without_comment(self, words: list[str]) -> list[str]:
        """From the third word on, $ starts a comment, unless it starts a known name."""
        for count, word in enumerate(words[2:], 2):
            if word[0] == "$" and word not in self._row_indices and word not in self.variables:
                return words[:count]
        return words

    def _is_heading(self, words: list[str], is_indented: bool) -> bool:
        """Rows, variables and sets may be named like sections, and their lines need no indent."""
        keyword = words[0].upper()
        if self._awaits_value and is_indented:
            return False
        if len(words) == 1 or self._section in _PREAMBLE:
            return True
        is_plain = not is_indented and keyword == words[0] != self._section
        return is_plain and (len(words) == 2 or keyword in _UNSUPPORTED)

    def _start_section(self, section: str) -> None:
        if self._section == "ENDATA":
            raise self.error("the model goes on after 'ENDATA'")
        if self._awaits_value:
            raise self.error(f"{self._section} lacks its value")
        objective = self._objective_name
        if section == "COLUMNS" and objective and self._row_indices.get(objective) != OBJECTIVE:
            raise self.error(f"the objective {objective} is no N row in ROWS")
        if self._section == "COLUMNS" and section != "RHS" and self._column_name.upper() == "RHS":
            raise self.error("the lines of RHS before this lack their heading")
        self._section, self._awaits_value = section, section in ("OBJNAME", *_SENSES)

    def _skip(self, words: list[str]) -> None:
        """Text before NAME or after ENDATA."""

    def _stray(self, words: list[str]) -> None:
        raise self._unexpected("a section such as ROWS", words)

    def _refuse(self, words: list[str]) -> None:
        raise self.unsupported(f"{_UNSUPPORTED[self._section]} ({self._section})")

    def _sense(self, words: list[str]) -> None:
        if not self._awaits_value or words[0][:3].upper() not in ("MIN", "MAX"):
            raise self._unexpected("one MIN or MAX, and then ROWS", words)
        self.maximize, self._awaits_value = words[0][:3].upper() == "MAX", False

    def _choose_objective(self, words: list[str]) -> None:
        if not self._awaits_value or len(words) > 1 or self._row_indices:
            raise self._unexpected("one name in OBJNAME, and then ROWS", words)
        self._objective_name, self._awaits_value = words[0], False

    def _row(self, words: list[str]) -> None:
        kind, name = words[0].upper(), words[-1]
        if len(words) != 2 or kind not in ("N", "L", "G", "E"):
            raise self._unexpected("N, L, G or E, and a row's name", words)
        if name in self._row_indices:
            raise self.error(f"two rows are named {name}")
        if kind == "N":
            self._objective_name = self._objective_name or name
            self._row_indices[name] = OBJECTIVE if name == self._objective_name else _FREE_ROW
        else:
            self._row_indices[name] = self.add_row(name)
            self._row_kinds.append(kind)

    def _entries(self, words: list[str]) -> None:
        if "'MARKER'" in words:
            return self._marker(words)
        if len(words) not in (3, 5):
            raise self._unexpected("a variable, and one or two rows with a number each", words)
        if words[0] != self._column_name:
            self._start_column(words[0])
        self._entry(words[1], words[2])
        if len(words) == 5:
            self._entry(words[3], words[4])

    def _marker(self, words: list[str]) -> None:
        if words[-1] in ("'SOSORG'", "'SOSEND'"):
            raise self.unsupported("SOS constraints")
        if words[1:] not in (["'MARKER'", "'INTORG'"], ["'MARKER'", "'INTEND'"]):
            raise self._unexpected("a name, 'MARKER', and 'INTORG' or 'INTEND'", words)
        self._is_marking = words[-1] == "'INTORG'"

    def _start_column(self, name: str) -> None:
        if name in self.variables:
            raise self.error(f"the lines of the variable {name} must stand together in COLUMNS")
        self._column_name, self._column, self._has_cost = name, self.variable(name), False
        if self._is_marking:
            self.integers.add(self._column)
            self._marked.append(self._column)

    def _entry(self, row_name: str, number: str) -> None:
        row, value = self._row_index(row_name), self._number(number)
        if row == _FREE_ROW:
            return
        if not -INFINITE < value < INFINITE:
            raise self.infinite_coefficient(value)
        if row == OBJECTIVE:
            if self._has_cost:
                raise self.error(f"{self._column_name} has two costs")
            self._has_cost = True
        self.entry_rows.append(row)
        self.entry_variables.append(self._column)
        self.entry_values.append(value)

    def _sides(self, words: list[str]) -> None:
        """A line of RHS or RANGES, whose set's name may be left out."""
        if not 2 <= len(words) <= 5:
            raise self._unexpected("a set's name, and one or two rows with a number each", words)
        set_name, *pairs = words if len(words) % 2 else ["", *words]
        given = [
            (name, self._row_index(name), self._number(number))
            for name, number in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        if not self._is_first_set(set_name):
            return
        values = self._row_values[self._section]
        for name, row, value in given:
            if row in values and row != _FREE_ROW:
                raise self.error(f"the row {name} is in {self._section} twice")
            if (row, self._section) == (OBJECTIVE, "RHS") and abs(value) >= INFINITE:
                raise self.infinite_coefficient(value)
            values[row] = value

    def _set_sides(self) -> None:
        """A range R extends an L row down by |R|, a G row up by |R|, and an E row by R."""
        sides, ranges = self._row_values["RHS"], self._row_values["RANGES"]
        self.offset = 0.0 - sides.get(OBJECTIVE, 0.0)
        for row, kind in enumerate(self._row_kinds):
            side, extent = sides.get(row, 0.0), ranges.get(row, 0.0 if kind == "E" else math.inf)
            if kind != "E":
                extent = abs(extent) if kind == "G" else -abs(extent)
            far_side = side + extent if abs(extent) < INFINITE else extent
            self.row_lower[row] = far_side if extent < 0 else side
            self.row_upper[row] = side if extent < 0 else far_side

    def _bound(self, words: list[str]) -> None:
        kind, set_name, name, value = self._bound_fields(words)
        if not self._is_first_set(set_name):
            return
        # A variable may first appear here. But not where its name may be two fields, or a set's.
        if name not in self.variables and (self._has_joined_names or not set_name):
            raise self.error(f"COLUMNS has no variable {name[:60]!r}")
        variable = self.variable(name)
        if kind in ("LO", "LI") and variable in self.binaries:  # SCIP then drops the upper bound
            raise self.error(f"{name} has a lower bound after BV. Put it before")
        if kind in ("UP", "UI"):
            self.set_bounds(variable, None, value)
        elif kind in ("LO", "LI"):
            self.set_bounds(variable, value, None)
        elif kind == "FX":
            self.set_bounds(variable, value, value)
        elif kind == "BV":
            self.make_binary(variable)
        else:
            lower, upper = None if kind == "PL" else -math.inf, None if kind == "MI" else math.inf
            self.set_bounds(variable, lower, upper)
        if kind in ("LI", "UI"):
            self.integers.add(variable)

    def _bound_fields(self, words: list[str]) -> tuple[str, str, str, float]:
        """The kind, set, variable and value. The set, and a needless value, may be left out."""
        kind, fields = words[0].upper(), words[1:]
        if kind in ("SC", "SI"):
            raise self.unsupported(f"semi-continuous variables ({kind})")
        known = self.variables
        if kind in _PLAIN_BOUNDS and len(fields) in (1, 2):
            has_value = fields[0] in known and fields[-1] not in known
            fields += [] if has_value else ["0"]
        if len(fields) == 2 and (fields[0] in known or fields[1] not in known):
            fields.insert(0, "")
        if len(fields) != 3 or kind not in (*_VALUED_BOUNDS, *_PLAIN_BOUNDS):
            raise self._unexpected("a bound such as UP BND x 5", words)
        return kind, fields[0], fields[1], self._number(fields[2])

    def _is_first_set(self, name: str) -> bool:
        """A section may hold alternative sets of values, of which the first counts."""
        first = self._first_sets.setdefault(self._section, name)
        if bool(name) != bool(first):
            raise self.error(f"only some lines of {self._section} name their set")
        return name == first

    def _row_index(self, name: str) -> int:
        try:
            return self._row_indices[name]
        except KeyError:
            raise self.error(f"ROWS has no row {name[:60]!r}") from None

    def _number(self, word: str) -> float:
        try:
            value = float(word)
        except ValueError:
            fortran = re.fullmatch(r"([-+]?(?:\d+\.?\d*+|\.\d+))[dD]([-+]?\d+)", word[:60])
            value = float("e".join(fortran.groups())) if fortran else math.nan
        if value != value or "_" in word:
            raise self._unexpected("a number", [word])
        return value

    def _unexpected(self, expected: str, words: list[str]) -> ModelFileError:
        return self.error(f"expected {expected}, not {' '.join(words)[:60]!r}")
