"""The decisions that the built-in rules take."""

import math
from dataclasses import dataclass
from functools import cached_property

from mgen.contracts.branching import Decision
from mgen.contracts.coefficients import Box, at_least, below
from mgen.contracts.row import Row


@dataclass(frozen=True)
class Together(Decision):
    """A column covers both of these rows, or neither."""

    first: int
    second: int

    @cached_property
    def forbidden(self) -> list[Box]:  # type: ignore[override]
        orders = (self.first, self.second), (self.second, self.first)
        return [Box((at_least(one, 1), below(other, 1))) for one, other in orders]


@dataclass(frozen=True)
class Apart(Decision):
    """No column covers both of these rows."""

    first: int
    second: int

    @cached_property
    def forbidden(self) -> list[Box]:  # type: ignore[override]
        return [Box((at_least(self.first, 1), at_least(self.second, 1)))]


@dataclass(frozen=True)
class VariableBound(Decision):
    """Every column of the block has lower ≤ variable ≤ upper."""

    block: int
    variable: int
    lower: float = -math.inf
    upper: float = math.inf

    @cached_property
    def forbidden(self) -> list[Box]:  # type: ignore[override]
        outside = [below(self.variable, self.lower)] if self.lower > -math.inf else []
        outside += [at_least(self.variable, self.upper + 1)] if self.upper < math.inf else []
        return [Box((condition,), self.block) for condition in outside]


@dataclass(frozen=True)
class Count(Decision):
    """The weights of the columns in the box sum to between `lower` and `upper`."""

    box: Box
    lower: float = -math.inf
    upper: float = math.inf

    @cached_property
    def forbidden(self) -> list[Box]:  # type: ignore[override]
        return [self.box] if self.upper == 0 else []

    @cached_property
    def row(self) -> Row | None:  # type: ignore[override]
        return None if self.upper == 0 else Row(self.box, self.lower, self.upper)  # type: ignore[arg-type]
