"""The linear programming master."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mgen.contracts.arrays import Floats
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import Block, MasterProblem, MasterSolution, ProximalTerm, SolveRequest
from mgen.contracts.nonzeros import Entries, Nonzeros
from mgen.contracts.row import Row, with_rows
from mgen.contracts.tolerances import Tolerances
from mgen.lp import claims
from mgen.lp.polyhedron import Polyhedron, is_empty
from mgen.lp.program import LinearProgram
from mgen.lp.refinement import LinearSolution
from mgen.masters.arguments import check_columns, check_costs, check_promises


class Variable(Column):
    """An ordinary variable of a `LinearMaster`: it has bounds, and is never priced or dropped.

    With `integer`, `solve_integer` makes it whole. `solve` relaxes it, as it does the weights.
    A bound of 1e20 or more is infinite. A master holds a copy, which cannot be edited.
    """

    _is_frozen = False

    def __init__(
        self,
        cost: float,
        coefficients: Any,
        *,
        lower: float = 0.0,
        upper: float = math.inf,
        integer: bool = False,
    ) -> None:
        super().__init__(cost, coefficients)
        self.integer = bool(integer)
        ends = Tolerances.with_infinities([[lower], [upper]])
        _check_ranges(ends[0], ends[1], "a variable")
        self.lower, self.upper = float(ends[0, 0]), float(ends[1, 0])

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen and not name.startswith("_"):
            raise _edit_error(f"a variable's {name}")
        super().__setattr__(name, value)

    def frozen(self) -> Variable:
        """A copy that cannot be edited."""
        return self.replace(_values=_read_only(self._values), _is_frozen=True)


class LinearMaster(MasterProblem[Column, Duals]):
    """Optimise Σ cost_i · x_i, subject to row_lower ≤ Σ coefficients_i · x_i ≤ row_upper, x ≥ 0.

    It is solved on one kept, warm-started HiGHS model, and may start without columns.

    Parameters
    ----------
    row_lower, row_upper : arrays of shape (n_rows,)
        Either may be left out, be one number for all rows, or hold infinities. A side of 1e20 or
        more is infinite. The master's copies are read-only.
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
    """

    piecewise_linear = True
    accepts_proximal = True
    accepts_rays = True
    # The kept model was built from these, and would not see an edit.
    _fixed = frozenset(
        ["row_lower", "row_upper", "maximize", "blocks", "variables", "n_private_rows"]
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
        self.row_lower, self.row_upper = _row_ranges(row_lower, row_upper)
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

        self._program = LinearProgram(
            np.r_[self.row_lower, [block.lower for block in self.blocks]],
            np.r_[self.row_upper, [block.multiplicity for block in self.blocks]],
        )
        # Where each kind of row stands in the program. Generated rows come after the blocks.
        n_rows = len(self.row_lower)
        if not 0 <= n_private_rows <= n_rows:
            raise ValueError(f"n_private_rows must be from 0 to {n_rows}, not {n_private_rows}")
        self._public, self._private = np.split(np.arange(n_rows), [n_rows - n_private_rows])
        self._convexity = n_rows + np.arange(len(self.blocks))
        self._added_rows: tuple[Row, ...] = ()
        self._guess = None if initial_duals is None else np.array(initial_duals, dtype=float)
        if self._guess is not None and (
            self._guess.shape != self._public.shape or not np.isfinite(self._guess).all()
        ):
            raise ValueError(f"initial_duals must be {len(self._public)} finite numbers")

        check_columns(self, self.variables, "variable", n_rows)
        self._program.add_variables(
            self._sign * np.array([variable.cost for variable in self.variables]),
            np.array([variable.lower for variable in self.variables]),
            np.array([variable.upper for variable in self.variables]),
            Nonzeros.of_columns([variable.entries() for variable in self.variables], n_rows),
        )
        self._note_variables()
        starting = list(columns)
        check_columns(self, starting, "starting column", len(self._public))
        if starting:
            self.add_columns(starting)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed and name in vars(self):
            raise _edit_error(f"a master's {name}")
        super().__setattr__(name, value)

    @property
    def caveat(self) -> str | None:
        if not any(variable.integer for variable in self.variables):
            return None
        return "the integer variables were relaxed, which mgen.solve_integer does not do"

    @property
    def has_added_rows(self) -> bool:
        """Whether rows were generated."""
        return len(self._public) + len(self._private) > len(self.row_lower)

    def add_columns(self, columns: Sequence[Column]) -> None:
        costs = np.array([column.cost for column in columns])
        check_costs(self, columns)
        entries = [self._entries(column) for column in columns]
        lower, upper = np.zeros(len(costs)), np.full(len(costs), np.inf)
        self._program.add_variables(
            self._sign * costs, lower, upper, Nonzeros.of_columns(entries, 0)
        )
        super().add_columns(columns)

    def remove_columns(self, positions: Sequence[int]) -> None:
        self._program.remove_variables(np.array(positions, dtype=int) + len(self.variables))
        super().remove_columns(positions)

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Append rows. Those that bind columns lengthen every column, and `duals.rows`."""
        n_variables, first = len(self.variables), len(self._program.row_lower)
        matrix = np.zeros((len(rows), n_variables + len(self.columns)))
        for entries, row in zip(matrix, rows, strict=True):
            entries[:n_variables] = 0.0 if row.variables is None else row.variables
            entries[n_variables:] = [row.entry(column) for column in self.columns]
        lower, upper = Tolerances.with_infinities([(row.lower, row.upper) for row in rows]).T
        self._program.add_rows(lower, upper, matrix)
        self._note_variables()

        is_public = np.array([row.coefficient is not None for row in rows])
        if public := [row for row in rows if row.coefficient is not None]:
            self.columns = [with_rows(column, len(self._public), public) for column in self.columns]
        self._added_rows += tuple(public)
        self._public = np.r_[self._public, first + np.flatnonzero(is_public)]
        self._private = np.r_[self._private, first + np.flatnonzero(~is_public)]

    def solve(self, request: SolveRequest) -> MasterSolution[Duals]:
        if self._guess is not None:
            guess, self._guess = self._guess, None
            row_duals = np.r_[guess, np.zeros(len(self._program.row_lower) - len(guess))]
            duals = self._duals(row_duals, None, is_ray=False)
            if duals.objective != -math.inf:
                return MasterSolution(None, np.zeros(len(self.columns)), duals)
        answer = self._program.solve(request.deadline, request.is_strict)
        status, values, row_duals, _ = answer
        self._row_duals = row_duals
        duals = self._duals(row_duals.copy(), values, is_ray=status == "infeasible")
        if duals.objective == -math.inf and status != "unbounded" and not request.is_strict:
            return LinearMaster.solve(self, replace(request, is_strict=True))
        costs, region = self._program.costs, self._program.snapshot()
        objective: float | None = self._sign * float(costs @ values) + self.offset
        if status == "infeasible" or (
            request.is_strict and claims.solution_fault(region(), values)
        ):
            objective = None
        elif status == "unbounded":
            objective = -self._sign * math.inf
        # A quick answer is held to more than a refined one, since refining it may still help.
        tolerance = Tolerances.feasibility if request.is_strict else claims.ACCURATE
        solution = MasterSolution(
            objective,
            values[len(self.variables) :],
            duals,
            values[: len(self.variables)].copy(),
            check=partial(_fault_of, answer, region, costs, tolerance),
        )
        if request.proximal is not None and status != "unbounded":
            self._stabilize(solution, request.proximal, request.seconds_left)
        return solution

    def duals_with(self, surcharges: Floats, request: SolveRequest) -> Duals | None:
        padded = np.r_[np.zeros(len(self.variables)), surcharges]
        answer = self._program.solve_with(padded, self._row_duals, request.deadline)
        if answer is None:
            return None
        return self._duals(answer.duals, answer.values, is_ray=answer.status == "infeasible")

    def _note_variables(self) -> None:
        """Keep the ordinary variables' entries, to price them."""
        if self.variables:
            is_ordinary = np.arange(len(self._program.costs)) < len(self.variables)
            self._variable_matrix = self._program.nonzeros.with_columns(is_ordinary)
            self._variable_magnitudes = abs(self._variable_matrix)

    def _stabilize(
        self, solution: MasterSolution[Duals], term: ProximalTerm, seconds: float
    ) -> None:
        """Replace the LP's duals by the proximal ones. The LP's weights stay, being feasible."""
        from mgen.lp.proximal import solve_proximal

        answer = solve_proximal(self._program, term, self._public, seconds)
        if answer is None:
            return
        values, row_duals = answer
        rows = row_duals[self._public]
        block_duals = np.full(len(self.blocks), np.inf)
        for column in self.columns if self.blocks else ():
            price = math.inf if column.is_ray else self._sign * column.cost - column.dot(rows)
            block_duals[column.block] = min(block_duals[column.block], price)
        optional = np.array([block.lower == 0 for block in self.blocks], dtype=bool)
        block_duals[optional] = np.minimum(block_duals[optional], 0.0)
        row_duals[self._convexity] = block_duals
        duals = self._duals(row_duals, values, False, Tolerances.claim)
        if duals.objective == -math.inf:
            return
        solution.duals = duals
        solution.proximal_weights = np.maximum(values[len(self.variables) :], 0.0)

    def _duals(
        self,
        row_duals: Floats,
        values: Floats | None,
        is_ray: bool,
        tolerance: float = Tolerances.optimality,
    ) -> Duals:
        """Duals with exact signs, and their objective, computed from the duals alone."""
        program = self._program
        sides = np.where(row_duals > 0, program.row_lower, program.row_upper)
        open_side = np.isinf(sides)
        row_duals[open_side] = sides[open_side] = 0.0
        objective = float(row_duals @ sides) + (0.0 if is_ray else self._sign * self.offset)
        if self.variables:
            ours = slice(len(self.variables))
            costs = 0.0 if is_ray else program.costs[ours]
            prices = costs - row_duals @ self._variable_matrix
            terms = np.abs(costs) + np.abs(row_duals) @ self._variable_magnitudes
            ends = np.where(prices > 0, program.lower[ours], program.upper[ours])
            if values is not None:
                # Times a huge or missing bound, the rounding in a zero price would ruin the sum.
                is_zero = (
                    np.abs(prices) <= np.where(np.isinf(ends), tolerance, claims.ACCURATE) * terms
                )
                ends = np.where(is_zero, values[ours], ends)
            objective += float(prices[prices != 0] @ ends[prices != 0])
        cost_weight = 0.0 if is_ray else self._sign
        return Duals(
            row_duals[self._public],
            cost_weight,
            row_duals[self._convexity],
            objective,
            added_rows=self._added_rows,
            private_rows=row_duals[self._private],
        )

    def _entries(self, column: Column) -> Entries:
        rows, values = column.entries()
        if self._added_rows:
            rows = self._public[rows]
        if not self.blocks or column.is_ray:
            return rows, values
        convexity_row = self._convexity[column.block]
        return np.concatenate([rows, [convexity_row]]), np.concatenate([values, [1.0]])


def _fault_of(
    answer: LinearSolution, region: Callable[[], Polyhedron], costs: Floats, tolerance: float
) -> str | None:
    return answer.fault(region(), costs, tolerance)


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


def _row_ranges(lower: ArrayLike | None, upper: ArrayLike | None) -> tuple[Floats, Floats]:
    if lower is None and upper is None:
        raise ValueError("a LinearMaster needs row_lower, row_upper or both")
    sides = [
        np.atleast_1d(Tolerances.with_infinities(default if side is None else side))
        for side, default in ((lower, -np.inf), (upper, np.inf))
    ]
    both_given = np.ndim(lower) and np.ndim(upper)  # type: ignore[arg-type]
    if max(side.ndim for side in sides) > 1 or (both_given and sides[0].shape != sides[1].shape):
        raise ValueError(
            "row_lower and row_upper must be vectors of one length, not of shapes "
            f"{sides[0].shape} and {sides[1].shape}"
        )
    row_lower, row_upper = map(_read_only, np.broadcast_arrays(*sides))
    _check_ranges(row_lower, row_upper, "row {}")
    return row_lower, row_upper


def _read_only(numbers: Floats) -> Floats:
    copy = numbers.copy()
    copy.flags.writeable = False
    return copy


def _edit_error(what: str) -> ValueError:
    return ValueError(f"{what} is read-only: build a new master, and pass warm_start=result")


def _check_ranges(lower: Floats, upper: Floats, what: str) -> None:
    empty = is_empty(lower, upper).nonzero()[0]
    if len(empty):
        first = empty[0]
        raise ValueError(
            f"{what.format(first)} has the bounds [{lower[first]}, {upper[first]}], "
            "between which no number lies"
        )
