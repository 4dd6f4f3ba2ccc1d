"""From a solver's point to a column whose payload holds the CVXPY variables, and back."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.frontends.cvxpy_arrays import Compiled
from mgen.frontends.cvxpy_parts import frozen
from mgen.lp.polyhedron import AffineMap

_EVALUATION = threading.Lock()  # oracles in different threads may share variables


class Points:
    """The points of a problem whose outputs are the coefficients, and then `variables`.

    Attributes
    ----------
    objective : Objective
        `sign` times `cost`, which is convex.
    coefficients : AffineMap
    """

    def __init__(
        self, compiled: Compiled, variables: Sequence[cp.Variable], cost: Any, sign: float
    ) -> None:
        self._variables = {variable.name(): variable for variable in variables}
        if len(self._variables) < len(variables):
            raise ValueError("two variables have one name, so a payload could not tell them apart")
        self.objective, self.sign, self.has_affine_cost = compiled.objective, sign, cost.is_affine()
        matrix, constants = compiled.outputs.matrix, compiled.outputs.constants
        n_rows = len(constants) - sum(variable.size for variable in variables)
        self.coefficients = AffineMap(matrix[:n_rows], constants[:n_rows])
        self._entries = matrix[n_rows:]  # each row picks one of the solver's variables, or none
        # A variable that CVXPY added, such as t ≥ |x|, may cost more than it must.
        is_costly = self.objective.costs != 0
        is_costly[self.objective.quadratic.rows] = True
        is_costly[self._entries.indices] = False
        self._cost = frozen(cost) if is_costly.any() else None

    def column(self, values: Floats) -> Column:
        """The column of the solver's point, with its true cost."""
        entries, payload = self._entries @ values, {}
        for name, variable in self._variables.items():
            payload[name] = entries[: variable.size].reshape(variable.shape)
            entries = entries[variable.size :]
        if self._cost is None:
            cost = self.sign * self.objective(values)
        else:
            with _EVALUATION, np.errstate(all="ignore"):
                self.load(payload)
                cost = np.asarray(self._cost.value).item()
        return Column(cost, self.coefficients(values), payload=payload)

    def load(self, payload: Mapping[str, Any]) -> None:
        """Give the variables the values in a payload."""
        for name, value in payload.items():
            self._variables[name].save_value(value)

    def stated_values(self, payload: Any) -> Floats | None:
        """The solver's variables, with NaN for those that CVXPY added. None if it is no point."""
        if not isinstance(payload, Mapping) or len(payload) != len(self._variables):
            return None
        # CVXPY numbers unnamed variables anew in each problem, so only their order carries over.
        names = self._variables if payload.keys() == self._variables.keys() else payload
        try:
            parts = [np.asarray(payload[name], dtype=float) for name in names]
        except TypeError, ValueError:
            return None
        if [part.shape for part in parts] != [v.shape for v in self._variables.values()]:
            return None
        entries = np.concatenate([np.zeros(0), *(part.ravel() for part in parts)])
        picks, values = self._entries.tocoo(), np.full(self._entries.shape[1], np.nan)
        values[picks.col] = entries[picks.row] / picks.data
        # An asymmetric value of a symmetric variable, say, is no point.
        is_point = np.isfinite(entries).all() and np.array_equal(self._entries @ values, entries)
        return values if is_point else None
