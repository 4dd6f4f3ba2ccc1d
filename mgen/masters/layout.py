"""Where a linear master's rows and variables stand in its LP."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.row import Row, Rows
from mgen.contracts.table import ColumnTable, coefficients_of
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims
from mgen.lp.program import LinearProgram
from mgen.masters.variable import Variable


class Layout:
    """One LP in the minimising form, without the offset.

    Its rows are the public ones, the private ones, the blocks' and then the generated ones. Its
    variables are the ordinary ones, any elastic ones, and then the columns.

    Parameters
    ----------
    sides : array of shape (2, n_rows + n_blocks)
    table : ColumnTable
        The master's columns, which have only the public rows.
    variables : sequence of Variable
        Generated rows can bind the first `n_ordinary` of them.
    """

    def __init__(
        self,
        sides: Floats,
        n_blocks: int,
        table: ColumnTable,
        variables: Sequence[Variable],
        n_ordinary: int,
        sign: float,
    ) -> None:
        self.program, self.table, self.sides = LinearProgram(sides[0], sides[1]), table, sides
        self.n_variables, self._n_ordinary, self._sign = len(variables), n_ordinary, sign
        n_own, n_rows = sides.shape[1], sides.shape[1] - n_blocks
        self.convexity = slice(n_rows, n_own)
        self._own_private = self._private = np.arange(table.n_rows, n_rows)
        self.generated = self._added_rows = Rows()  # all, and those that bind columns
        self._added = self._private[:0]
        self.bounds = np.array([[v.lower for v in variables], [v.upper for v in variables]])
        if variables:
            costs = sign * np.array([variable.cost for variable in variables])
            self.program.add_variables(
                costs, self.bounds[0], self.bounds[1], coefficients_of(variables, n_rows)
            )
        self._note_variables()

    def matrix_of(self, columns: Sequence[Column]) -> Nonzeros:
        """Their entries in all rows of the LP, column by column."""
        parts = [coefficients_of(columns, self.table.n_rows)]
        if self.convexity.start < self.convexity.stop:
            blocks = np.array([-1 if column.is_ray else column.block for column in columns], int)
            owners = (blocks >= 0).nonzero()[0]
            rows = self.convexity.start + blocks[owners]
            parts.append(Nonzeros(rows, owners, np.ones(len(rows)), (0, 0)))
        if self._added_rows:
            entries = self._added_rows.entries(ColumnTable(columns, self.table.n_rows))
            parts.append(Nonzeros.of_dense(entries))
            parts[-1].rows = self._added[parts[-1].rows]
        shape = len(self.program.row_lower), len(columns)
        if len(parts) > 1:
            return Nonzeros.joined(parts, shape).by_columns()
        parts[0].shape = shape
        return parts[0]

    def add_columns(self, columns: Sequence[Column]) -> None:
        """Append them to the LP."""
        costs = np.array([self._sign * column.cost for column in columns])
        zeros = np.zeros(len(columns))
        self.program.add_variables(costs, zeros, zeros + np.inf, self.matrix_of(columns))

    def hold(self, rows: Sequence[Row]) -> None:
        """Have just these generated rows. A row that differs only in its sides keeps its place."""
        if len(rows) == len(self.generated) and all(
            map(operator.is_, rows, self.generated, strict=True)
        ):
            return
        wanted: dict[tuple[int, int, bool, bool], list[Row]] = {}
        for row in rows:
            wanted.setdefault(_kind(row), []).append(row)
        heirs = [
            alike.pop() if (alike := wanted.get(_kind(row))) else None for row in self.generated
        ]
        new = Rows(row for alike in wanted.values() for row in alike)
        on_variables = np.zeros((len(new), self.n_variables))
        on_variables[:, : self._n_ordinary] = new.on_variables(self._n_ordinary)
        matrix = np.hstack([on_variables, new.entries(self.table)])  # which may raise

        first = self.sides.shape[1]
        if dropped := [first + place for place, heir in enumerate(heirs) if heir is None]:
            self.program.remove_rows(np.array(dropped))
        if new:
            self.program.add_rows(new.sides[0], new.sides[1], matrix)
        before, self.generated = self.generated, Rows([*filter(None, heirs), *new])
        is_public = np.array([row.coefficient is not None for row in self.generated], dtype=bool)
        self._added_rows = Rows(row for row in self.generated if row.coefficient is not None)
        self._added = first + is_public.nonzero()[0]
        self._private = np.concatenate([self._own_private, first + (~is_public).nonzero()[0]])
        if any(row.variables is not None for row in (*before, *new)):
            self._note_variables()

    def duals(
        self,
        row_duals: Floats,
        values: Floats | None,
        is_ray: bool,
        tolerance: float = Tolerances.optimality,
    ) -> Duals:
        """The LP's duals with exact signs, and their objective, computed from the duals alone."""
        program = self.program
        sides = np.where(row_duals > 0, program.row_lower, program.row_upper)
        open_side = np.isinf(sides)
        row_duals[open_side] = sides[open_side] = 0.0
        objective = float(row_duals.dot(sides))
        if self.n_variables:
            objective += self._worth_of_bounds(row_duals, values, is_ray, tolerance)
        return Duals(
            row_duals[: self.table.n_rows],
            0.0 if is_ray else self._sign,
            row_duals[self.convexity],
            objective,
            added_rows=self._added_rows,
            private_rows=row_duals[self._private],
            added_duals=row_duals[self._added],
        )

    def row_duals(self, duals: Duals) -> Floats:
        """The reverse of `duals`, with zero for each row that those do not know."""
        row_duals = np.zeros(len(self.program.row_lower))
        row_duals[: len(duals.rows)] = duals.rows
        private = duals.private_rows[: len(self._own_private)]
        row_duals[self._own_private[: len(private)]] = private
        row_duals[self.convexity][: len(duals.blocks)] = duals.blocks
        known = dict(zip(duals.added_rows, duals.added_duals.tolist(), strict=True))
        row_duals[self._added] = [known.get(row, 0.0) for row in self._added_rows]
        return row_duals

    def _worth_of_bounds(
        self, row_duals: Floats, values: Floats | None, is_ray: bool, tolerance: float
    ) -> float:
        """Σ reduced cost · the bound that it points to, over all variables but the columns."""
        program, ours = self.program, slice(self.n_variables)
        costs = 0.0 if is_ray else program.costs[ours]
        prices = costs - row_duals @ self._variable_matrix
        ends = np.where(prices > 0, program.lower[ours], program.upper[ours])
        if values is not None and ends.any():
            # Times a huge or missing bound, the rounding in a zero price would ruin the sum.
            terms = np.abs(costs) + np.abs(row_duals) @ self._variable_magnitudes
            allowed = np.where(np.isinf(ends), tolerance, claims.ACCURATE) * terms
            ends = np.where(np.abs(prices) <= allowed, values[ours], ends)
        return float(prices[prices != 0] @ ends[prices != 0])

    def _note_variables(self) -> None:
        if self.n_variables:
            is_variable = np.arange(len(self.program.costs)) < self.n_variables
            self._variable_matrix = self.program.nonzeros.with_columns(is_variable)
            self._variable_magnitudes = abs(self._variable_matrix)


def _kind(row: Row) -> tuple[int, int, bool, bool]:
    """Rows of one kind differ only in the values of their finite sides."""
    return id(row.coefficient), id(row.variables), math.isinf(row.lower), math.isinf(row.upper)
