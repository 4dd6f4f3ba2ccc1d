"""The linear programming master."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Flags, Floats
from mgen.contracts.branching import Decisions
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, ProximalTerm, SolveRequest
from mgen.contracts.row import Candidate, Row
from mgen.contracts.table import ColumnTable
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims
from mgen.lp.polyhedron import Polyhedron
from mgen.lp.refinement import LinearSolution
from mgen.masters.arguments import (
    check_columns,
    check_costs,
    check_promises,
    edit_error,
    row_ranges,
)
from mgen.masters.layout import Layout
from mgen.masters.variable import Variable


class Restriction(NamedTuple):
    """What a node of the tree does to a master.

    Attributes
    ----------
    decisions : Decisions
        Their rows are added, and oracles get them in the duals.
    is_allowed : array of shape (len(master.columns),), or None for all
    bounds : array of shape (2, n_variables), or None for the ordinary variables' own
    fixed : sequence of (column, count)
        Already in the solution. The master solves for the rest, and leaves out their cost.
    prices : array of shape (n_elastic,), or None to close the elastic variables
        What they cost in the minimising form.
    guess : Duals or None
        Where pricing starts.
    """

    decisions: Decisions = Decisions()
    is_allowed: Flags | None = None
    bounds: Floats | None = None
    fixed: Sequence[tuple[Column, float]] = ()
    prices: Floats | None = None
    guess: Duals | None = None


class LinearMaster(MasterProblem[Column, Duals]):
    """Optimise Σ cost_i · x_i, subject to row_lower ≤ Σ coefficients_i · x_i ≤ row_upper, x ≥ 0.

    It is solved on one kept, warm-started HiGHS model, and may start without columns.

    Parameters
    ----------
    row_lower, row_upper : arrays of shape (n_rows,)
        Either may be left out, be one number for all rows, or hold infinities. A side of 1e20 or
        more is infinite. The master's copies are read-only. With ordinary variables, both may be
        left out, for a master whose rows are all generated.
    maximize : bool
    columns : iterable of Column
        Columns to start with.
    blocks : int or sequence of Block
        Convexity rows, one for each oracle. A number n stands for n times `Block()`.
    variables : sequence of Variable
        Ordinary variables. Their values come back in `result.variables`.
    n_private_rows : int
        The last so many rows bind only the ordinary variables. Columns and `duals.rows` leave
        them out.
    initial_duals : array of shape (n_rows,), or None
        A guess of the optimal duals. Pricing starts there, and so does stabilisation.
    offset : float
        A constant in the objective.
    max_total_weight, min_column_cost : float or None
        See `MasterProblem`.

    Attributes
    ----------
    generated_rows : list of Row
        Those of `add_rows`.
    own_blocks : sequence of Block
        As given. In a dive, `blocks` holds what the fixed columns leave of them.
    table : ColumnTable
        The columns held, as arrays.
    """

    piecewise_linear = True
    accepts_proximal = True
    accepts_rays = True
    # The kept model was built from these, and would not see an edit.
    _fixed = frozenset(
        ["row_lower", "row_upper", "maximize", "blocks", "variables", "n_private_rows", "columns"]
    )

    def __init__(
        self,
        row_lower: ArrayLike | None = None,
        row_upper: ArrayLike | None = None,
        *,
        maximize: bool = False,
        columns: Iterable[Column] = (),
        blocks: int | Sequence[Block] = (),
        variables: Sequence[Variable] = (),
        n_private_rows: int = 0,
        initial_duals: ArrayLike | None = None,
        offset: float = 0.0,
        max_total_weight: float | None = None,
        min_column_cost: float | None = None,
    ) -> None:
        if row_lower is None and row_upper is None:
            if not variables:
                raise ValueError("a LinearMaster needs row_lower, row_upper or variables")
            row_lower = ()
        self.row_lower, self.row_upper = row_ranges(row_lower, row_upper)
        self.maximize = maximize
        self.blocks = tuple(blocks) if isinstance(blocks, Iterable) else (Block(),) * blocks
        self.variables = tuple(variable.frozen() for variable in variables)
        self.n_private_rows = n_private_rows
        self.offset = float(offset)
        self.max_total_weight = max_total_weight
        self.min_column_cost = min_column_cost
        self._sign = -1.0 if maximize else 1.0
        can_pay = any(v.cost * end < 0 for v in self.variables for end in (v.lower, v.upper))
        check_promises(self, may_be_negative=can_pay or self.offset < 0)
        if any(variable.integer for variable in self.variables):
            self.caveat = "the integer variables were relaxed, which mgen.solve_integer does not do"
        n_rows = len(self.row_lower)
        if not 0 <= n_private_rows <= n_rows:
            raise ValueError(f"n_private_rows must be from 0 to {n_rows}, not {n_private_rows}")
        check_columns(self, self.variables, "variable", n_rows)

        self.table = ColumnTable(self.columns, n_rows - n_private_rows)
        self.generated_rows: list[Row] = []
        self._restriction, self.own_blocks = Restriction(), self.blocks
        self._guess = None if initial_duals is None else Duals(np.array(initial_duals, dtype=float))
        if self._guess is not None and (
            self._guess.rows.shape != (self.table.n_rows,)
            or not np.isfinite(self._guess.rows).all()
        ):
            raise ValueError(f"initial_duals must be {self.table.n_rows} finite numbers")
        self.make_elastic(())
        if starting := list(columns):
            check_columns(self, starting, "starting column", self.table.n_rows)
            self.add_columns(starting)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed and name in vars(self):
            raise edit_error(f"a master's {name}")
        super().__setattr__(name, value)

    def add_columns(self, columns: Sequence[Column]) -> None:
        check_costs(self, columns)
        self._layout.add_columns(columns)
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        layout, is_kept = self._layout, np.ones(len(self.columns), dtype=bool)
        is_kept[list(positions)] = False
        layout.program.remove_variables(np.array(positions, dtype=int) + layout.n_variables)
        self.table.keep(is_kept)
        super().remove_columns(positions)

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Take these generated rows."""
        self._hold_rows([*self.generated_rows, *rows])

    def remove_rows(self, rows: Iterable[Row]) -> None:
        """Drop these generated rows."""
        dropped = set(rows)
        self._hold_rows([row for row in self.generated_rows if row not in dropped])

    def make_elastic(self, elastic: Sequence[Variable]) -> None:
        """Build the LP anew, with these hidden variables, which only a `Restriction` opens."""
        blocks = np.array([(b.lower, b.multiplicity) for b in self.own_blocks]).reshape(-1, 2)
        sides = np.concatenate([[self.row_lower, self.row_upper], blocks.T], axis=1)
        variables = [*self.variables, *elastic]
        self._layout = Layout(
            sides, len(blocks), self.table, variables, len(self.variables), self._sign
        )
        if self.columns:
            self._layout.add_columns(self.columns)
        if elastic or self.generated_rows:
            self.restrict(Restriction())

    def restrict(self, restriction: Restriction) -> None:
        """Become the master of one node. `Restriction()` undoes it."""
        self._restriction, self._guess = restriction, restriction.guess
        self._hold_rows(self.generated_rows)
        layout, n_ordinary = self._layout, len(self.variables)
        bounds = np.zeros((2, len(layout.program.costs)))
        bounds[:, : layout.n_variables] = layout.bounds
        if restriction.bounds is not None:
            bounds[:, :n_ordinary] = restriction.bounds
        if restriction.prices is None:
            bounds[1, n_ordinary : layout.n_variables] = 0.0
        else:
            layout.program.set_costs(np.arange(n_ordinary, layout.n_variables), restriction.prices)
        is_allowed = True if restriction.is_allowed is None else restriction.is_allowed
        bounds[1, layout.n_variables :] = np.where(is_allowed, np.inf, 0.0)
        layout.program.set_bounds(*bounds)

    def is_basic(self) -> Flags:
        """Which columns are in the kept basis. Dropping any other leaves it valid."""
        return self._layout.program.is_basic()[self._layout.n_variables :]

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if self._guess is not None:
            guess, self._guess = self._layout.row_duals(self._guess), None
            if (duals := self._duals(guess, None, is_ray=False)).objective != -math.inf:
                return MasterSolution(None, np.zeros(len(self.columns)), duals)
        program = self._layout.program
        answer = self._last = program.solve(request.deadline, request.is_strict)
        status, values, row_duals, ray = answer
        duals = self._duals(row_duals.copy(), values, is_ray=status == "infeasible")
        if duals.objective == -math.inf and status != "unbounded" and not request.is_strict:
            return LinearMaster.solve(self, replace(request, is_strict=True))

        point, region = self._candidate(values, self.offset), program.snapshot()
        solution = MasterSolution(point.objective, point.weights, duals, point.variables)
        # A quick answer is held to more than a refined one, since refining it may still help.
        tolerance = Tolerances.feasibility if request.is_strict else claims.ACCURATE
        solution.check = partial(_fault_of, answer, region, program.costs, tolerance)
        if len(elastic := values[len(self.variables) : self._layout.n_variables]):
            solution.is_elastic = float(elastic.max()) > (
                0 if request.is_strict else Tolerances.feasibility
            )
        if status == "infeasible" or (
            request.is_strict and claims.solution_fault(region(), values)
        ):
            solution.objective = None
        elif ray is not None:
            solution.objective = -self._sign * math.inf
            solution.ray = point, self._candidate(ray, 0.0)
        if request.proximal is not None and status != "unbounded":
            self._stabilize(solution, request.proximal, request.seconds_left)
        return solution

    def duals_with(self, surcharges: Floats, request: SolveRequest) -> Duals | None:
        padded = np.concatenate([np.zeros(self._layout.n_variables), surcharges])
        answer = self._layout.program.solve_with(padded, self._last.duals, request.deadline)
        if answer is None:
            return None
        return self._duals(answer.duals, answer.values, is_ray=answer.status == "infeasible")

    def _hold_rows(self, generated: list[Row]) -> None:
        """Give the LP these rows and the decisions', with the fixed columns taken off all sides."""
        layout, (decisions, _, _, fixed, _, _) = self._layout, self._restriction
        layout.hold([*generated, *(each.row for each in decisions if each.row is not None)])
        self.generated_rows = generated
        sides = np.concatenate([layout.sides, layout.generated.sides], axis=1)
        vars(self)["blocks"] = self.own_blocks
        if fixed:
            columns, counts = zip(*fixed, strict=True)
            sides -= layout.matrix_of(columns) @ np.array(counts)
            left = sides[:, layout.convexity].clip(min=0).T.tolist()
            vars(self)["blocks"] = tuple(Block(most, least) for least, most in left)
        layout.program.set_sides(*sides)

    def _candidate(self, values: Floats, offset: float) -> Candidate:
        objective = self._sign * float(self._layout.program.costs.dot(values)) + offset
        weights, variables = values[self._layout.n_variables :], values[: len(self.variables)]
        return Candidate(objective, self.columns, weights, variables.copy())

    def _duals(
        self,
        row_duals: Floats,
        values: Floats | None,
        is_ray: bool,
        tolerance: float = Tolerances.optimality,
    ) -> Duals:
        duals = self._layout.duals(row_duals, values, is_ray, tolerance)
        duals.decisions = self._restriction.decisions
        duals.objective = (duals.objective or 0.0) + duals.cost_weight * self.offset
        return duals

    def _stabilize(
        self, solution: MasterSolution[Duals], term: ProximalTerm, seconds: float
    ) -> None:
        """Replace the LP's duals by the proximal ones. The LP's weights stay, being feasible."""
        from mgen.lp.proximal import solve_proximal

        layout = self._layout
        answer = solve_proximal(layout.program, term, np.arange(self.table.n_rows), seconds)
        if answer is None:
            return
        values, row_duals = answer
        if self.blocks:  # each gets the largest dual at which none of its columns improves
            row_duals[layout.convexity] = 0.0
            prices = (layout.program.costs - row_duals @ layout.program.nonzeros)[
                layout.n_variables :
            ]
            largest = np.array([0.0 if block.lower == 0 else np.inf for block in self.blocks])
            is_point = self.table.blocks >= 0
            np.minimum.at(largest, self.table.blocks[is_point], prices[is_point])
            row_duals[layout.convexity] = largest
        duals = self._duals(row_duals, values, False, Tolerances.claim)
        if duals.objective != -math.inf:
            solution.duals = duals
            solution.proximal_weights = np.maximum(values[layout.n_variables :], 0.0)


def _fault_of(
    answer: LinearSolution, region: Callable[[], Polyhedron], costs: Floats, tolerance: float
) -> str | None:
    return answer.fault(region(), costs, tolerance)
