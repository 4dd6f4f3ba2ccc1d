"""The ordinary variables of a linear master."""

import math
from itertools import pairwise
from typing import Any

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.tolerances import Tolerances
from mgen.lp.polyhedron import Polyhedron
from mgen.masters.arguments import edit_error, empty_interval_error, read_only


class Variable(Column):
    """An ordinary variable of a `LinearMaster`: it has bounds, and is never priced or dropped.

    With `integer`, `solve_integer` makes it whole. `solve` relaxes it, as it does the weights.
    A bound of 1e20 or more is infinite. A master holds a copy, which cannot be edited.
    """

    _is_frozen = False

    def __init__(
        self,
        cost: float,
        coefficients: Any = None,
        *,
        lower: float = 0.0,
        upper: float = math.inf,
        integer: bool = False,
    ) -> None:
        super().__init__(cost, {} if coefficients is None else coefficients)
        self.integer = bool(integer)
        self.lower, self.upper = Tolerances.with_infinities([lower, upper]).tolist()
        if not (self.lower <= self.upper and self.lower < math.inf and self.upper > -math.inf):
            raise empty_interval_error("a variable", self.lower, self.upper)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen and not name.startswith("_"):
            raise edit_error(f"a variable's {name}")
        super().__setattr__(name, value)

    def frozen(self) -> Variable:
        """A copy that cannot be edited."""
        return self.replace(_values=read_only(self._values), _is_frozen=True)


def variables_in(region: Polyhedron, costs: Floats) -> list[Variable]:
    """Those of a region, as ordinary variables of a master with the same rows."""
    matrix = region.matrix.tocsc()
    starts, rows, values = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    return [
        Variable(
            costs[place],
            dict(zip(rows[start:end], values[start:end], strict=True)),
            lower=region.lower[place],
            upper=region.upper[place],
            integer=region.is_integer[place],
        )
        for place, (start, end) in enumerate(pairwise(starts))
    ]
