"""CPLEX's LP format, as SCIP reads it."""

import math
import re
from pathlib import Path

from .model_builder import INFINITE, OBJECTIVE, ModelBuilder, ModelFileError

# A name holds anything but spaces and operators. Those of word processors are kept out too, so
# that "−x" is an error and not a new variable. `(?:a|)` is `(?:a)?`, but matches twice as fast.
_LETTER = r"[^-+:<>=\[\]*^−–≤≥\s]"
_INDEX = rf"\[[^\s\[\]<>=^]*+\]{_LETTER}*+"
_WORD = rf"{_LETTER}++(?:(?=\[)(?:{_INDEX})+|)"  # such as x or x[1,2]
_WORD_ENDS = rf"(?!{_LETTER}|\[)"
# A variable's name, unlike a constraint's, must not look like a number.
_NAME = rf"(?![0-9]|[.,/][0-9]|[iI](?i:nf|nfinity){_WORD_ENDS}|[nN](?i:an){_WORD_ENDS}){_WORD}"
_NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]++|)"
_LIMIT = rf"([-+\s]*+)({_NUMBER}|(?i:infinity|inf)){_WORD_ENDS}"  # (signs) (number)
_SENSE = r"(<=?|>=?|=[<>=]?)"
_BLANKS = r"[^\S\n]*+"  # within a line

_KEYWORDS = {
    "minimize": r"min(?:imi[sz]e|imum)?",
    "maximize": r"max(?:imi[sz]e|imum)?",
    "constraints": r"subject\s+to|such\s+that|s\.t\.|st\.?|lazy\s+constraints",
    "bounds": r"bounds?",
    "general_constraints": r"general[ \t]+constraints|genconstrs",
    "integers": r"gen(?:erals?)?|int(?:egers?)?",
    "binaries": r"bin(?:ary|aries)?",
    "semi_continuous": r"semi-continuous|semis?",
    "sos": r"sos",
    "user_cuts": r"user\s+cuts",
    "end": r"end",
}
_UNSUPPORTED = {
    "general_constraints": "general constraints",
    "semi_continuous": "semi-continuous variables",
    "sos": "SOS constraints",
    "user_cuts": "user cuts",
}
_ANY_KEYWORD = "|".join(f"(?P<{section}>{words})" for section, words in _KEYWORDS.items())
_KEYWORD = rf"(?i:{_ANY_KEYWORD}){_WORD_ENDS}(?!\s*+:)"

_HEADING = re.compile(rf"\s*+{_KEYWORD}")
_HEADING_LINE = re.compile(rf"^{_BLANKS}{_KEYWORD}", re.MULTILINE)
_LABEL = re.compile(rf"\s*+({_WORD})\s*+:")
# (signs) (number) (name), with at least one of the last two. Or else (all that is left).
_TERM_OR_REST = re.compile(
    rf"([-+][-+\s]*+)(?:({_NUMBER})\s*+(?:\*\s*+(?={_NAME})|)|(?={_LETTER}))({_NAME}|)\s*+|(.+)",
    re.DOTALL,
)
# (name): (terms) (sense) (signs) (number). A part that is missing is None.
_CONSTRAINT = re.compile(rf"(?:\s*+({_WORD})\s*+:|)([^<>=]*+)(?:{_SENSE}{_LIMIT}|)")
# (signs) (number) (sense) (name) (sense) (signs) (number), with either side left out, or (free).
_BOUND = re.compile(
    rf"\s*+(?:{_LIMIT}\s*+{_SENSE}\s*+|)({_NAME})"
    rf"(?:\s*+{_SENSE}{_LIMIT}|{_BLANKS}((?i:free)){_WORD_ENDS}|)"
)
_LISTED_NAME = re.compile(rf"\s*+({_WORD})")
_SIGN_IN_LINE = re.compile(rf"{_BLANKS}[-+]")
_LINE_END = re.compile(rf"{_BLANKS}$", re.MULTILINE)
_NEXT_WORDS = re.compile(r"\S.{0,29}")


def read_lp(path: Path, text: str) -> ModelBuilder:
    return _LpReader(path, re.sub(r"\\.*", "", text)).read()


class _LpReader(ModelBuilder):
    """`place` is the index of the first character that has not been read."""

    def line(self) -> int:
        words = _NEXT_WORDS.search(self.text, self.place)
        return self.text.count("\n", 0, words.start() if words else len(self.text.rstrip())) + 1

    def parse(self) -> None:
        section = self._objective()
        while section != "end":
            if section == "constraints":
                self._constraints()
            elif section == "bounds":
                self._bounds()
            elif section in ("integers", "binaries"):
                self._integers(are_binary=section == "binaries")
            elif section in _UNSUPPORTED and not _HEADING.match(self.text, self.place):
                raise self.unsupported(_UNSUPPORTED[section])
            section = self._heading(
                "a bound such as 0 <= x <= 5" if section == "bounds" else "a section"
            )
        unread = _HEADING_LINE.search(self.text, self.place)
        if unread := unread or re.compile("[<>=]").search(self.text, self.place):
            self.place = unread.start()
            raise self.error("the model goes on after 'End'")

    def _heading(self, expected: str) -> str:
        heading = _HEADING.match(self.text, self.place)
        if not heading:
            raise self._unexpected(expected)
        if heading.lastgroup in ("minimize", "maximize"):
            raise self.error("a model has one objective, which comes first")
        self.place = heading.end()
        return str(heading.lastgroup)

    def _objective(self) -> str:
        """Read past any title and the objective. Return the section that follows."""
        if (first := _HEADING.match(self.text)) and first.lastgroup == "constraints":
            return self._heading("a section")
        heading = _HEADING_LINE.search(self.text)
        if not heading or heading.lastgroup not in ("minimize", "maximize"):
            raise self._unexpected("Minimize or Maximize")
        self.maximize, self.place = heading.lastgroup == "maximize", heading.end()
        if label := _LABEL.match(self.text, self.place):
            self.place = label.end()
        # A keyword that starts a line is a heading. In "+ 5 st" it is a variable.
        following = _HEADING_LINE.search(self.text, self.place)
        stop = following.start() if following else len(self.text)
        self.offset, _ = self._terms(OBJECTIVE, self.text[self.place : stop])
        return self._heading("a term such as + 2 x, or a section such as Subject To")

    def _constraints(self) -> None:
        while constraint := _CONSTRAINT.match(self.text, self.place):
            name, terms, sense, signs, limit = constraint.groups()
            if not name and self._is_at_heading():
                return
            if not name and self.rows and not _LINE_END.match(self.text, self.place):
                raise self._unexpected("the line to end after the right-hand side")
            row = self.add_row(name or f"HiGHS_R{len(self.rows)}")  # as HiGHS names it
            self.place = constraint.start(2)
            constant, rest = self._terms(row, terms)
            if rest or constant or not sense:
                if (constant and not rest) or re.fullmatch(rf"{_LIMIT}\s*", terms):
                    self.place = constraint.start(2)
                    raise self.unsupported("constants on the left, and two-sided constraints,")
                raise self._unexpected("a term such as + 2 x, or a side such as <= 5")
            side = _signed(signs, limit)
            if "<" not in sense:
                self.row_lower[row] = side
            if ">" not in sense:
                self.row_upper[row] = side
            self.place = constraint.end()

    def _is_at_heading(self) -> bool:
        """Among constraints, where "end - start >= 3" is none."""
        heading = _HEADING.match(self.text, self.place)
        return bool(heading and not _SIGN_IN_LINE.match(self.text, heading.end()))

    def _terms(self, row: int, terms: str) -> tuple[float, str]:
        """Read a sum such as 2 x - y + 3 into the row. Return its constant, and what follows it."""
        variables, constant, rest = self.variables, 0.0, ""
        for signs, number, name, rest in _TERM_OR_REST.findall("+" + terms):
            value = float(number) if number else 1.0
            if value >= INFINITE:
                self.place += terms.index(number)
                raise self.infinite_coefficient(value)
            if "-" in signs and signs.count("-") % 2:
                value = -value
            if name:
                self.entry_rows.append(row)
                self.entry_variables.append(variables.setdefault(name, len(variables)))
                self.entry_values.append(value)
            elif not rest:
                constant += value
        if len(rest) > len(terms):  # not even the "+" that was put in front has been read
            rest = terms.lstrip()
        self.place += len(terms) - len(rest)
        return constant, rest

    def _bounds(self) -> None:
        while bound := _BOUND.match(self.text, self.place):
            left_signs, left, left_sense, name, sense, signs, right, free = bound.groups()
            lower: float | None
            upper: float | None
            if left and right:
                lower, upper = _signed(left_signs, left), _signed(signs, right)
                if ">" in left_sense and ">" in sense:
                    lower, upper = upper, lower
                elif "<" not in left_sense or "<" not in sense:
                    raise self.error(f"the two bounds of {name} do not fit together")
            elif left and not free:
                upper, lower = _interval(left_sense, _signed(left_signs, left))
            elif right:
                lower, upper = _interval(sense, _signed(signs, right))
            elif free and not left:
                lower, upper = -math.inf, math.inf
            else:
                return
            variable = self.variable(name)
            if variable in self.lower or variable in self.upper:
                self._refuse_reset(name, lower, upper)
            self.set_bounds(variable, lower, upper)
            self.place = bound.end()

    def _refuse_reset(self, name: str, lower: float | None, upper: float | None) -> None:
        """SCIP skips a bound that is the default, such as x >= 0 after x free. Others apply it."""
        variable = self.variables[name]
        has_upper = self.upper.get(variable, math.inf) < INFINITE and variable not in self.binaries
        if (lower == 0 and self.lower.get(variable)) or (has_upper and (upper or 0) >= INFINITE):
            raise self.error(
                f"this takes back an earlier bound of {name}. "
                "Solvers differ on which holds: drop one of the two"
            )

    def _integers(self, are_binary: bool) -> None:
        mark = self.make_binary if are_binary else self.integers.add
        while listed := _LISTED_NAME.match(self.text, self.place):
            variable = self.variables.get(listed[1])
            may_be_keyword = variable is None or listed[1].isalpha()
            if may_be_keyword and (heading := _HEADING.match(self.text, self.place)):
                if variable is None or not self._words_at(heading.end()):
                    return
                raise self.error(f"{listed[1]} is both a keyword and a variable here. Rename it")
            if variable is None:
                raise self._unexpected("a variable of the objective, the constraints or the bounds")
            mark(variable)
            self.place = listed.end()

    def _unexpected(self, expected: str) -> ModelFileError:
        found = self._words_at(self.place)
        if re.match(r"<?->", found):
            return self.unsupported("indicator constraints")
        if re.match(r"[-+\s]*[\[^]", found):
            return self.unsupported("quadratic terms")
        if not found or (self.place and not re.search(r"(?i)\bend\b", self.text)):
            self.place = len(self.text)
            return self.error("the file ends without 'End'")
        return self.error(f"expected {expected}, not {found!r}")

    def _words_at(self, place: int) -> str:
        words = _NEXT_WORDS.search(self.text, place)
        return words[0].rstrip() if words else ""


def _signed(signs: str, number: str) -> float:
    return -float(number) if "-" in signs and signs.count("-") % 2 else float(number)


def _interval(sense: str, limit: float) -> tuple[float | None, float | None]:
    """The lower and the upper bound that "x sense limit" states."""
    return None if "<" in sense else limit, None if ">" in sense else limit
