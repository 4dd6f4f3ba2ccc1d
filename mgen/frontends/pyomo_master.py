"""A linear master written as a Pyomo model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyomo.core import Constraint, Suffix, maximize
from pyomo.core.expr import RangedExpression
from pyomo.core.expr.numvalue import is_potentially_variable

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block
from mgen.contracts.result import Result
from mgen.frontends.pyomo_arrays import LinearReader, members, write_values
from mgen.frontends.pyomo_parts import Parts
from mgen.lp.polyhedron import Polyhedron, is_empty
from mgen.masters.linear import LinearMaster
from mgen.masters.variable import variables_in


class PyomoMaster(LinearMaster):
    """A `LinearMaster` compiled once from a linear Pyomo model. Later edits to it are not seen.

    When a run ends, the model's variables hold the best solution and `model.dual` holds
    `result.duals` in Pyomo's convention: the rate at which the objective changes with a bound.

    Parameters
    ----------
    model : Pyomo model or block
        Its objective, if it has one, gives the sense, and the columns' costs are added to it.
    rows : indexed Constraint, or list of constraints
        Those that generated columns enter, in the order of a column's coefficients. Each
        coefficient is added to the side that holds the variables. Where there is none yet, write
        an `Expression(expr=0)` in their place. Oracles do not see the other constraints.
    allow_integers : bool
        Take integer variables, which `solve_integer` makes whole and `solve` relaxes.
    columns, blocks, initial_duals, max_total_weight, min_column_cost
        See `LinearMaster`.

    Attributes
    ----------
    model_variables : list of Pyomo variables
        In the order of `result.variables`.
    constraints : list of Pyomo constraints
        `rows`, and then the others in the order of `duals.private_rows`.
    """

    def __init__(
        self,
        model: Any,
        rows: Any,
        *,
        allow_integers: bool = False,
        columns: Iterable[Column] = (),
        blocks: int | Sequence[Block] = (),
        initial_duals: ArrayLike | None = None,
        max_total_weight: float | None = None,
        min_column_cost: float | None = None,
    ) -> None:
        parts = Parts(model)
        others = {id(constraint): constraint for constraint in parts.constraints}
        linking = members(rows, "rows")
        for row in linking:
            _check_linking(row, is_available=others.pop(id(row), None) is not None)
        if not linking:
            raise ValueError("rows is empty: name the constraints that generated columns enter")
        if not isinstance(getattr(model, "dual", Suffix()), Suffix):
            raise ValueError("model.dual must be a Suffix, since the duals are written there")
        stated = parts.only_objective()

        self.model = model
        self.constraints = [*linking, *others.values()]
        self._n_linking = len(linking)
        reader = LinearReader()
        numbers = reader.read_constraints(self.constraints)
        goal = reader.read(0.0 if stated is None else stated.expr, "the objective")
        region, objective = reader.polyhedron(numbers), reader.affine_map([goal])
        self.model_variables = reader.variables
        self._check_region(region, allow_integers)
        super().__init__(
            region.row_lower,
            region.row_upper,
            maximize=stated is not None and stated.sense == maximize,
            columns=columns,
            blocks=blocks,
            variables=variables_in(region, objective.matrix.toarray()[0]),
            offset=objective.constants[0],
            n_private_rows=len(others),
            initial_duals=initial_duals,
            max_total_weight=max_total_weight,
            min_column_cost=min_column_cost,
        )

    def finish(self, result: Result[Column, Duals]) -> None:
        super().finish(result)
        if result.variables is not None:
            write_values(self.model_variables, result.variables[: len(self.model_variables)])
        if not hasattr(self.model, "dual"):
            self.model.dual = Suffix(direction=Suffix.IMPORT)
        suffix, duals = self.model.dual, result.duals
        if duals is None or duals.cost_weight == 0 or result.status == "unbounded":
            for constraint in self.constraints:
                suffix.pop(constraint, None)
            return
        # Rows generated during the run stand after the model's own, and have no constraint.
        own = np.r_[duals.rows[: self._n_linking], duals.private_rows][: len(self.constraints)]
        prices = duals.cost_weight * own + 0.0
        for constraint, price in zip(self.constraints, prices.tolist(), strict=True):
            suffix[constraint] = price

    def _check_region(self, region: Polyhedron, allow_integers: bool) -> None:
        if region.is_integer.any() and not allow_integers:
            raise ValueError(
                f"{self.model_variables[region.is_integer.argmax()]} is an integer variable, but a "
                "master needs duals. For mgen.solve_integer pass allow_integers=True, or else "
                "relax: pyo.TransformationFactory('core.relax_integer_vars').apply_to(model)"
            )
        for owners, has_no_value in (
            (self.model_variables, is_empty(region.lower, region.upper)),
            (self.constraints, is_empty(region.row_lower, region.row_upper)),
        ):
            if has_no_value.any():
                raise ValueError(f"{owners[has_no_value.argmax()]} has no value within its bounds")


def _check_linking(row: Any, is_available: bool) -> None:
    if getattr(row, "ctype", None) is not Constraint:
        raise TypeError(f"rows must hold Pyomo constraints, not {type(row).__name__}")
    if not is_available:
        raise ValueError(f"row {row} is listed twice, is not active, or is not in the model")
    if isinstance(row.expr, RangedExpression):
        return
    # Pyomo turns `x >= y` into `y - x <= 0`, which would silently flip a column's sign.
    if sum(map(is_potentially_variable, row.expr.args)) != 1:
        raise ValueError(
            f"row {row} does not show which side the columns enter. Put all its variables, or "
            "an Expression(expr=0), on one side, and only numbers and parameters on the other"
        )
