"""A pricing problem written as a Pyomo model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.frontends.pyomo_arrays import LinearReader, members, write_values
from mgen.frontends.pyomo_parts import Parts
from mgen.oracles.mip import MipOracle


class PyomoOracle(MipOracle):
    """Prices over the solutions of a linear or mixed-integer Pyomo model, compiled once to HiGHS.

    A column's payload maps each variable's name to its value.

    Parameters
    ----------
    model : Pyomo model or block
        Its constraints say what a column may be, even if the block itself is deactivated. An
        objective in it is not used.
    cost : number or linear expression
        A solution's cost, in the master's own sense.
    coefficients : list of numbers and linear expressions, or an indexed Var or Expression
        A solution's coefficient in each row of the master.
    gap : float
        The relative gap at which a MIP may stop, once it has an improving column.
    time_limit : float or None
        Seconds for one solve. A solve that is cut short claims only HiGHS's dual bound.
    """

    def __init__(
        self,
        model: Any,
        *,
        cost: Any,
        coefficients: Any,
        gap: float = 0.0,
        time_limit: float | None = None,
    ) -> None:
        parts = Parts(model)
        costs = members(cost, "cost")
        if len(costs) != 1:
            raise ValueError(f"cost must be one expression, not {len(costs)}")
        reader = LinearReader(
            variable
            for variable in parts.variables
            if not (variable.fixed and variable.value is None)
        )
        numbers = reader.read_constraints(parts.constraints)
        cost_number = reader.read(costs[0], "the cost")
        coefficient_numbers = [
            reader.read(expression, f"coefficient {row}")
            for row, expression in enumerate(members(coefficients, "coefficients"))
        ]
        self.model = model
        self._variables = {variable.name: variable for variable in reader.variables}
        for variable in reader.variables:
            if variable.model() is not model.model():
                raise ValueError(f"variable {variable} belongs to another model")
        super().__init__(
            reader.polyhedron(numbers),
            reader.affine_map([cost_number]),
            reader.affine_map(coefficient_numbers),
            gap=gap,
            time_limit=time_limit,
        )

    def column(self, values: Floats) -> Column:
        column = super().column(values)
        column.payload = dict(zip(self._variables, values.tolist(), strict=True))
        return column

    def values_in(self, payload: Any) -> Floats | None:
        """The variables' values in a payload, or None if it does not give them all."""
        if not isinstance(payload, Mapping):
            return None
        try:
            return np.array([float(payload[name]) for name in self._variables])
        except KeyError, TypeError, ValueError:
            return None

    def load(self, payload: Mapping[str, float]) -> None:
        """Give the model's variables the values in a column's payload."""
        write_values([self._variables[name] for name in payload], np.array([*payload.values()]))
