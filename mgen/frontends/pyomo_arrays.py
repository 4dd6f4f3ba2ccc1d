"""A linear Pyomo model, read once into arrays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pyomo.core import value
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.repn import generate_standard_repn
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.lp.polyhedron import AffineMap, Polyhedron


class LinearReader:
    """Reads linear expressions, and numbers the variables in the order that it meets them.

    Fixed variables and mutable parameters count as the constants that they are now. Read every
    expression first, and ask for `affine_map` and `polyhedron` once all variables are known.

    Attributes
    ----------
    variables : list of Pyomo variables
    """

    def __init__(self, variables: Iterable[Any] = ()) -> None:
        self.variables = list(variables)
        self._positions = {id(variable): place for place, variable in enumerate(self.variables)}
        self._starts = [0]
        self._indices: list[int] = []
        self._values: list[float] = []
        self._constants: list[float] = []
        self._sides: dict[int, tuple[float, float]] = {}

    def read(self, expression: Any, owner: Any) -> int:
        """Take in one expression and return its number. Errors name `owner`."""
        linear = generate_standard_repn(expression, quadratic=False)
        if not linear.is_linear():
            raise ValueError(f"{owner} is not linear: it holds {linear.nonlinear_expr}")
        if not math.isfinite(linear.constant + sum(linear.linear_coefs)):
            raise ValueError(f"{owner} holds NaN or infinity")
        for variable in linear.linear_vars:
            position = self._positions.setdefault(id(variable), len(self.variables))
            if position == len(self.variables):
                self.variables.append(variable)
            self._indices.append(position)
        self._values.extend(linear.linear_coefs)
        self._starts.append(len(self._values))
        self._constants.append(linear.constant)
        return len(self._constants) - 1

    def read_constraints(self, constraints: Iterable[Any]) -> list[int]:
        """Take in these constraints and return their numbers."""
        numbers = []
        for constraint in constraints:
            lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
            numbers.append(self.read(body, constraint))
            self._sides[numbers[-1]] = _interval(lower, upper)
        return numbers

    def affine_map(self, numbers: Sequence[int]) -> AffineMap:
        """The expressions with these numbers, as a function of all the variables."""
        shape = len(self._constants), len(self.variables)
        matrix = sparse.csr_array((self._values, self._indices, self._starts), shape, dtype=float)
        chosen = np.array(numbers, dtype=int)
        return AffineMap(matrix[chosen], np.array(self._constants, dtype=float)[chosen])

    def polyhedron(self, numbers: Sequence[int]) -> Polyhedron:
        """The set that the constraints with these numbers and the variables' domains allow."""
        bodies = self.affine_map(numbers)
        sides = np.reshape([self._sides[number] for number in numbers], (-1, 2)).T
        domains = np.reshape([_domain(variable) for variable in self.variables], (-1, 3)).T
        sides = Tolerances.with_infinities(sides)
        row_lower, row_upper = without_rounding(sides - bodies.constants, np.abs(bodies.constants))
        lower, upper, is_integer = domains.astype(float)
        region = Polyhedron(bodies.matrix, row_lower, row_upper, lower, upper, is_integer > 0)
        return region.normalized()


def members(given: Any, what: str) -> list[Any]:
    """The members of a Pyomo component, or of each in a list, in order."""
    if isinstance(given, IndexedComponent) and given.is_indexed():
        return list(given.values())
    if isinstance(given, Mapping | str):
        raise TypeError(
            f"{what} must be an indexed Pyomo component or a list, not a {type(given).__name__}"
        )
    if isinstance(given, IndexedComponent) or not isinstance(given, Iterable):
        return [given]
    return [member for part in given for member in members(part, what)]


def write_values(variables: Iterable[Any], values: Floats) -> None:
    """Give each variable its value, as a solver does: without checking its domain."""
    for variable, number in zip(variables, values.tolist(), strict=True):
        variable.set_value(number, skip_validation=True)


def _interval(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def _domain(variable: Any) -> tuple[float, float, bool]:
    """The bounds, and whether the value must be whole."""
    if variable.fixed:
        return value(variable), value(variable), False
    if not (variable.is_continuous() or variable.is_integer()):
        raise ValueError(
            f"the domain of {variable}, {variable.domain}, is neither an interval nor a range of "
            "consecutive integers. Write it with integer variables and constraints"
        )
    return *_interval(*variable.bounds), variable.is_integer()
