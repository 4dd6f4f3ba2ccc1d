"""`check_master`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mgen.checks.trials import Unproven, Witnesses, cost_terms, try_random_duals
from mgen.contracts.arrays import Floats
from mgen.contracts.column import Aggregate, Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import MasterError
from mgen.contracts.master import MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.oracle import OracleLike, as_oracles
from mgen.contracts.row import Row
from mgen.loop.bounds import proven_bound
from mgen.loop.run import solve
from mgen.loop.solutions import checked_solution

Solved = tuple[MasterSolution[Any], Sequence[Column]]
_ITERATIONS = 40
_SLACK = 1e-4  # relative; wide enough for a master on an interior-point solver


def check_master(
    master: MasterProblem[Any, Any], oracles: OracleLike | Sequence[OracleLike]
) -> None:
    """Raise `MasterError`, saying what to mend, if the master is caught breaking its contract.

    It watches a short run with `oracles`, and checks shapes, the weights, the signs of the duals,
    the bounds that they prove, moved columns, the removal of idle columns, and aggregates and rows
    if it accepts those. Passing is evidence, not proof.

    Use a small instance and a fresh master, since the run adds columns to it.
    """
    seen: list[Solved] = []
    watched = [Unproven(oracle) for oracle in as_oracles(oracles)]

    def watch(_: object = None) -> None:
        held, before = master.columns, list(master.columns)
        solution = checked_solution(master, master.solve(SolveRequest(accuracy=0.0)))
        if master.columns is held and list(map(id, held)) != list(map(id, before)):
            raise _error(master, "edits self.columns in solve: to move columns, assign a new list")
        if solution.objective is not None and math.isfinite(solution.objective):
            _check_weights(master, solution)
            seen.append((solution, tuple(master.columns)))

    solve(master, watched, max_iterations=_ITERATIONS, stabilization=None, callback=watch)
    # Under faulty duals the run may have found few columns, so give the master some more.
    for oracle in watched:
        if oracle.calls:
            try_random_duals(oracle, 10, np.random.default_rng(0))
            block = oracle.calls[0][0].block
            offered = (c.replace(block=block) for _, got in oracle.calls[-10:] for c in got.columns)
            held = {column.key() for column in master.columns}
            if new := [c for c in Witnesses(offered).columns if c.key() not in held]:
                master.add_columns(new)
    watch()
    if not seen:
        raise _error(master, "never found a feasible solution, so it cannot be checked")
    _check_signs(master, seen)
    _check_bounds(master, seen)

    def require_no_loss(fault: str) -> None:
        before, count = seen[-1][0], len(seen)
        watch()
        loss = before.duals.cost_weight * (seen[-1][0].objective - before.objective)  # type: ignore[operator]
        if len(seen) == count or loss > _SLACK * abs(before.objective or 1.0):
            raise _error(master, fault)

    solution, columns = seen[-1]
    if idle := np.flatnonzero(solution.weights == 0).tolist():
        master.remove_columns(idle)
        if len(master.columns) != len(columns) - len(idle):
            raise _error(master, "keeps removed columns: call super().remove_columns(positions)")
        require_no_loss("got worse when idle columns were removed: check remove_columns")
    if master.accepts_aggregates and _merge_one_block(master, *seen[-1]):
        require_no_loss("got worse with an aggregate: hold it, or set accepts_aggregates = False")
    if master.accepts_rows:
        _check_row(master, seen[-1][0])


def _merge_one_block(
    master: MasterProblem[Any, Any], solution: MasterSolution[Any], columns: Sequence[Column]
) -> bool:
    """Replace the columns that one block has in use by their aggregate, if it has several."""
    used = [place for place in solution.weights.nonzero()[0].tolist() if not columns[place].is_ray]
    group = [place for place in used if columns[place].block == columns[used[0]].block]
    if len(group) > 1:
        members = [columns[place] for place in group]
        master.remove_columns(group)
        master.add_columns([Aggregate(members, solution.weights[group], len(solution.duals.rows))])
    return len(group) > 1


def _check_row(master: MasterProblem[Any, Any], before: MasterSolution[Any]) -> None:
    """A row that halves the total weight must hold, or leave no solution."""
    most = float(before.weights.sum()) / 2
    master.add_rows([row := Row(lambda column: 1.0, upper=most)])
    after = checked_solution(master, master.solve(SolveRequest(accuracy=0.0)))
    if row not in after.duals.added_rows or len(after.duals.rows) != len(before.duals.rows):
        raise _error(master, "must hand a generated row on in duals.added_rows and added_duals")
    if after.objective is not None and after.weights.sum() > most * (1 + _SLACK):
        raise _error(master, "returned weights that violate a generated row")
    if after.duals.added_duals[after.duals.added_rows.index(row)] > _SLACK:
        raise _error(master, "has a wrong sign in duals.added_duals: a ≤ row has a dual ≤ 0")


def _error(master: MasterProblem[Any, Any], fault: str) -> MasterError:
    return MasterError(f"master {type(master).__name__} {fault}")


def _check_weights(master: MasterProblem[Any, Any], solution: MasterSolution[Any]) -> None:
    weights = solution.weights
    if not (weights >= -_SLACK * np.abs(weights).max(initial=0.0)).all():
        raise _error(master, "returned weights that are negative or NaN")
    for number, block in enumerate(master.blocks):
        total = weights[[column.block == number for column in master.columns]].sum()
        if not block.lower * (1 - _SLACK) <= total <= block.multiplicity * (1 + _SLACK):
            raise _error(
                master, f"gave block {number} a total weight of {total:g}, against {block}"
            )


def _terms(columns: Sequence[Column], duals: Duals) -> Floats:
    """The three terms of each column's reduced cost, of shape (3, len(columns))."""
    costs, worth = cost_terms(columns, duals)
    blocks = duals.blocks[[column.block for column in columns]] if len(duals.blocks) else 0 * costs
    return np.array([duals.cost_weight * costs, -worth, -blocks])


def _check_signs(master: MasterProblem[Any, Any], seen: Sequence[Solved]) -> None:
    """At an optimum the columns in use have reduced cost zero, and no column a negative one."""

    def fit(row_sign: int, block_sign: int) -> tuple[bool, bool]:
        is_balanced = is_priced_out = True
        for solution, columns in seen:
            terms = _terms(columns, solution.duals)
            reduced, sizes = np.array([1, row_sign, block_sign]) @ terms, np.abs(terms).sum(axis=0)
            is_balanced &= abs(reduced @ solution.weights) <= _SLACK * sizes @ solution.weights
            is_priced_out &= (reduced >= -10 * _SLACK * sizes.max(initial=0.0)).all()
        return is_balanced, is_priced_out

    is_balanced, is_priced_out = fit(1, 1)
    if is_balanced and is_priced_out:
        return
    remedies = {(-1, 1): "duals.rows", (1, -1): "duals.blocks", (-1, -1): "all its duals"}
    for signs, what in remedies.items():
        if all(fit(*signs)):
            raise _error(
                master,
                f"has a wrong sign: negate {what}. Duals belong to the minimising form, in which "
                "a ≥ row has a dual ≥ 0, and a smooth objective has rows = −gradient",
            )
    claims_exactness = all(
        solution.duals.objective == solution.duals.cost_weight * solution.objective
        for solution, _ in seen
    )
    if claims_exactness and not is_balanced:
        raise _error(
            master,
            "has duals that do not fit its weights: the columns in use have reduced costs that are "
            "not zero. Check the duals' scale, the block duals, and that the objective counts the "
            "columns' costs. Give duals.objective if the master is solved only roughly",
        )


def _check_bounds(master: MasterProblem[Any, Any], seen: Sequence[Solved]) -> None:
    """Priced over the best solution's columns, no duals may prove more than its value."""
    sign = -1.0 if master.maximize else 1.0
    best, columns = min(seen, key=lambda pair: sign * (pair[0].objective or 0.0))
    blocks = np.array([column.block for column in columns], dtype=int)
    values = [abs(solution.objective or 0.0) for solution, _ in seen]
    for solution, _ in seen:
        terms = _terms(columns, solution.duals)
        reduced, tolerance = terms.sum(axis=0), 1e-9 * np.abs(terms).max(initial=0.0)
        numbers = range(max(len(master.blocks), 1))
        least = [float(reduced[blocks == number].min(initial=0.0)) for number in numbers]
        bound = proven_bound(master, solution.duals, least, [tolerance] * len(least))[0]
        if bound > sign * (best.objective or 0.0) + _SLACK * float(np.median(values)) + tolerance:
            raise _error(
                master,
                f"has duals that prove an invalid bound, {sign * bound:.9g}, which its solution "
                f"of value {best.objective:.9g} beats. Check duals.objective, which belongs to the "
                "minimising form, and any max_total_weight or min_column_cost",
            )
