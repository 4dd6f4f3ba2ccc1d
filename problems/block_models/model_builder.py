"""What the readers of LP and MPS files share: the model so far, and errors that name a line."""

import math
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
from scipy import sparse

import mgen

from ..shared.instance_file import NOT_UTF8

OBJECTIVE = -1  # in place of a row's index
INFINITE = mgen.Tolerances.infinite


class ModelFileError(ValueError):
    """A fault in an LP or MPS file. Its arguments are the path, the line and the fault."""

    def __str__(self) -> str:
        return "{}, line {}: {}".format(*self.args)

    @property
    def line(self) -> int:
        return self.args[1]


class ModelBuilder(ABC):
    """Collects a linear model from a text. A format's subclass parses it, and keeps `place`."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self.place = 0
        self.maximize, self.offset = False, 0.0
        self.variables: dict[str, int] = {}
        self.rows: dict[str, int] = {}
        self.row_lower: list[float] = []
        self.row_upper: list[float] = []
        self.entry_rows: list[int] = []
        self.entry_variables: list[int] = []
        self.entry_values: list[float] = []
        self.lower: dict[int, float] = {}  # only the bounds that the file states
        self.upper: dict[int, float] = {}
        self.integers: set[int] = set()
        self.binaries: set[int] = set()
        self._negative_upper_places: dict[int, int] = {}

    @abstractmethod
    def parse(self) -> None:
        """Go through the whole text."""

    @abstractmethod
    def line(self) -> int:
        """The number of the line that `place` is in."""

    def read(self) -> ModelBuilder:
        """Parse the text, and make the checks that need all of it."""
        self._refuse_undecoded("\0")
        self.parse()
        if "\ufffd" in self.text:  # harmless in a comment, but it could make two names into one
            names = (*self.variables, *self.rows)
            self._refuse_undecoded(next((name for name in names if "\ufffd" in name), "\0"))
        if not self.variables:
            raise self.error("the model has no variables")
        for variable, place in self._negative_upper_places.items():
            # Some solvers then drop the lower bound, and others call the model infeasible.
            if self.upper[variable] < 0 and variable not in self.lower:
                self.place = place
                raise self.error(
                    f"{list(self.variables)[variable]} has the upper bound "
                    f"{self.upper[variable]:g}, below the default lower bound 0. "
                    "Give it a lower bound too"
                )
        return self

    def error(self, fault: str) -> ModelFileError:
        """An error at `place`, for the caller to raise."""
        return ModelFileError(self.path, self.line(), fault)

    def unsupported(self, what: str) -> ModelFileError:
        return self.error(f"{what} are not supported")

    def infinite_coefficient(self, value: float) -> ModelFileError:
        return self.error(f"a coefficient must be below {INFINITE:g} in size, not {value:g}")

    def variable(self, name: str) -> int:
        """The index of this variable, which may be new."""
        return self.variables.setdefault(name, len(self.variables))

    def add_row(self, name: str) -> int:
        """The index of a new row, which has no sides yet."""
        if name in self.rows:
            raise self.error(f"two constraints are named {name}")
        row = self.rows[name] = len(self.rows)
        self.row_lower.append(-math.inf)
        self.row_upper.append(math.inf)
        return row

    def set_bounds(self, variable: int, lower: float | None, upper: float | None) -> None:
        """Replace the bounds that are not None."""
        if variable in self.binaries and ((lower or 0) < 0 or (upper or 0) > 1):
            raise self.error(
                f"{list(self.variables)[variable]} is binary, but then gets a bound outside "
                "[0, 1]. Solvers differ on which holds: drop one of the two"
            )
        if lower is not None:
            self.lower[variable] = lower
        if upper is not None:
            self.upper[variable] = upper
            if upper < 0:
                self._negative_upper_places[variable] = self.place

    def make_binary(self, variable: int) -> None:
        """Make it an integer, and cut the bounds stated so far to [0, 1]."""
        self.integers.add(variable)
        self.binaries.add(variable)
        self.upper[variable] = min(self.upper.get(variable, 1.0), 1.0)
        if variable in self.lower:
            self.lower[variable] = max(self.lower[variable], 0.0)

    def build(self, row_blocks: mgen.Indices) -> mgen.BlockModel:
        """The model. `BlockModel` takes 1e20 for infinite, and rounds integers' bounds inward."""
        n_variables = len(self.variables)
        lower, upper = np.zeros(n_variables), np.full(n_variables, np.inf)
        lower[list(self.lower)] = list(self.lower.values())
        upper[list(self.upper)] = list(self.upper.values())
        is_integer = np.zeros(n_variables, dtype=bool)
        is_integer[list(self.integers)] = True
        table = self._summed_entries()
        return mgen.BlockModel(
            table[:1].toarray()[0],
            table[1:],
            self.row_lower,
            self.row_upper,
            row_blocks,
            lower=lower,
            upper=upper,
            integer=is_integer,
            maximize=self.maximize,
            offset=self.offset,
            names=list(self.variables),
        )

    def _summed_entries(self) -> sparse.csr_array:
        """The costs above the matrix: (1 + n_rows, n_variables). Repeated entries add up."""
        shape = 1 + len(self.rows), len(self.variables)
        rows = np.fromiter(self.entry_rows, np.int32) - OBJECTIVE
        places = rows, np.fromiter(self.entry_variables, np.int32)
        values = np.fromiter(self.entry_values, float)
        table = sparse.csr_array((values, places), shape)
        if table.nnz < len(values):  # 0.1 x + 0.2 x − 0.3 x is no term at all, not 6e-17 x
            sizes = sparse.csr_array((np.abs(values), places), shape)
            table.data[np.abs(table.data) <= mgen.Tolerances.rounding * sizes.data] = 0.0
        return table

    def _refuse_undecoded(self, piece: str) -> None:
        if (start := self.text.find(piece)) >= 0:
            raise ModelFileError(self.path, self.text.count("\n", 0, start) + 1, NOT_UTF8)
