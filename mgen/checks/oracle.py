"""`check_oracle`."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mgen.checks.restrictions import random_rows, with_decision, with_limits, with_row
from mgen.checks.trials import Unproven, Witnesses, cost_terms, try_random_duals
from mgen.contracts.branching import Decision
from mgen.contracts.coefficients import Box
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem
from mgen.contracts.oracle import OracleLike, Priced, as_oracles
from mgen.contracts.points import variable_entries
from mgen.contracts.questions import price_with_rows
from mgen.contracts.row import Row
from mgen.contracts.tolerances import Tolerances
from mgen.loop.run import solve

_ITERATIONS = 40


def check_oracle(
    oracles: OracleLike | Sequence[OracleLike],
    master: MasterProblem[Any, Any],
    *,
    columns: Iterable[Column] = (),
    rows: Iterable[Row] = (),
    decisions: Iterable[Decision] = (),
    n_trials: int = 200,
    seed: int = 0,
) -> None:
    """Raise `OracleError`, saying what to mend, if an oracle is caught breaking its contract.

    The oracle prices the duals of a short run on `master`, and `n_trials` random changes of them.
    Each answer is then held against every column known to exist: those of all the other answers,
    the master's own, and any that you list in `columns`. So passing is evidence, not proof.

    It is also asked under generated rows, decisions and a dive's limits, as far as it declares or
    seems to heed them, and under each of your own `rows` and `decisions`.

    Use a small instance and a fresh master, since the run adds columns to it.
    """
    watched = [Unproven(oracle) for oracle in as_oracles(oracles)]
    known, own = [*columns, *master.columns], [*(Decision(row=row) for row in rows), *decisions]
    solve(master, watched, max_iterations=_ITERATIONS, stabilization=None)
    random = np.random.default_rng(seed)
    for oracle in watched:
        if not oracle.calls:
            raise ValueError("the master never called the oracle, so nothing was checked")
        try_random_duals(oracle, n_trials, random)
        # Where several oracles share a block, a known column may belong to another of them.
        block, is_shared = oracle.calls[0][0].block, len(watched) > max(len(master.blocks), 1)
        witnesses = Witnesses(c for c in known if c.block == block and not is_shared)
        for _, answer in oracle.calls:
            witnesses.add(answer.columns)
        _check_signs(oracle, witnesses, master.maximize)
        if len(witnesses.columns) <= 1:
            message = f"oracle {oracle.name} gave the same answer for all duals: does it read them?"
            warnings.warn(message, stacklevel=2)
        for duals, answer in oracle.calls:
            _check_claims(oracle.name, duals, answer, witnesses.columns)
        if found := [column.replace(block=block) for column in witnesses.columns]:
            _check_declarations(oracle, [c for _, answer in oracle.calls for c in answer.columns])
            for _ in range(n_trials // 10):
                _check_in_a_tree(oracle, found, own, random)


def _check_declarations(oracle: Unproven, returned: Sequence[Column]) -> None:
    for column in returned[:50]:
        if oracle.has_whole_costs and column.cost % 1 and not column.is_ray:
            raise OracleError(f"oracle {oracle.name} sets has_whole_costs, but gave {column!r}")
        again = oracle.revalidate(column)
        if again is None or not math.isclose(again.cost, column.cost, rel_tol=Tolerances.claim):
            raise OracleError(f"oracle {oracle.name} revalidates its own {column!r} as {again!r}")


def _check_in_a_tree(
    watched: Unproven, known: Sequence[Column], own: Sequence[Decision], random: np.random.Generator
) -> None:
    """One trial for each kind of row, for each decision, and for limits."""
    oracle, duals = watched.oracle, watched.calls[random.integers(len(watched.calls))][0]
    size = float(np.median([duals.terms(column, duals.block) for column in known[:20]])) / 4
    trials = [(with_decision(duals, decision, random, size), True) for decision in own]
    for row in random_rows(known, random):
        is_whole_box = isinstance(row.coefficient, Box) and not any(
            (variable_entries(column)[1] % 1).any() for column in known
        )
        if is_whole_box and oracle.obeys_boxes:
            trials.append((with_decision(duals, Decision([row.coefficient]), random, size), True))  # type: ignore[list-item]
        if is_whole_box or not isinstance(row.coefficient, Box):
            trials.append((with_row(duals, row, random, size), is_whole_box and oracle.obeys_boxes))
    if oracle.obeys_limits:
        trials.append((with_limits(duals, known, random), True))

    for trial, is_required in trials:
        try:
            answer = price_with_rows(oracle, trial.replace(rows=trial.rows.copy()))
        except Exception:  # an oracle may refuse what it has not declared
            if is_required:
                raise
            continue
        is_limited = trial.decisions.is_within_limits
        for column in answer.columns:
            if trial.column_cost(column) == math.inf or not is_limited(column):
                broken = trial.decisions[0] if trial.decisions else "duals.decisions.limits"
                raise OracleError(f"oracle {oracle.name} returned {column!r}, against {broken!r}")
        _check_claims(oracle.name, trial, answer, list(filter(is_limited, known)))


def _check_signs(oracle: Unproven, witnesses: Witnesses, maximize: bool) -> None:
    """Ask which formula the answers follow: the right one, or one with a sign turned."""
    calls = [(duals, answer) for duals, answer in oracle.calls if answer.columns]
    if len(witnesses.columns) <= 2:
        # An oracle that looks the wrong way may see only the empty column.
        for duals, _ in oracle.calls[:20]:
            try:
                turned = oracle.oracle.price(duals.replace(rows=-duals.rows))
            except Exception:  # it may rightly refuse duals of the wrong sign
                break
            witnesses.add(turned.columns)
    faults = {
        (1, 1): "",
        (1, -1): "it adds duals.rows · coefficients, where it should subtract them",
        (-1, 1): "it ignores duals.cost_weight, which is −1 because the master maximises, or it "
        "negates a Column's cost, which must stay in the master's own sense"
        if maximize
        else "it seeks high costs, where it should seek low ones",
        (-1, -1): "it returns the column with the highest reduced cost",
    }
    ranks = dict.fromkeys(faults, 0.0)  # the mean share of the witnesses that beat the answer
    for duals, answer in calls:
        costs, worth = cost_terms([*answer.columns, *witnesses.columns], duals)
        slack = Tolerances.claim * (np.abs(duals.cost_weight * costs) + np.abs(worth))
        for cost_sign, row_sign in ranks:
            values = cost_sign * duals.cost_weight * costs - row_sign * worth
            returned, others = np.split(values + slack, [len(answer.columns)])
            beaten = others < (values - slack)[returned.argmin()]
            ranks[cost_sign, row_sign] += beaten.mean() / len(calls)
    likeliest = min(ranks, key=ranks.__getitem__)
    if ranks[1, 1] > 0.02 + 3 * ranks[likeliest]:
        raise OracleError(
            f"oracle {oracle.name} has a wrong sign: {faults[likeliest]}. Return the column that "
            "minimises duals.cost_weight * cost - duals.rows @ coefficients"
        )


def _check_claims(name: str, duals: Duals, answer: Priced[Any], known: Sequence[Column]) -> None:
    bound = answer.reduced_cost_bound
    if bound is not None and math.isnan(bound):
        raise OracleError(f"oracle {name} gave NaN as its reduced_cost_bound")
    if not known:
        return
    everything = [*answer.columns, *known]
    costs = np.array([column.cost for column in everything])
    reduced = np.array([duals.column_cost(column) for column in everything])
    witness = everything[best := int(reduced.argmin())]
    size = abs(costs[best]) + duals.terms(witness, duals.block) + np.abs(duals.added_duals).sum()
    # An oracle may ignore cost_weight at a ray, where the costs then blur its choice.
    limit = (
        reduced[best] + Tolerances.claim * size + (0 if duals.cost_weight else np.abs(costs).max())
    )
    with np.printoptions(threshold=12, precision=4):
        evidence = f"at duals.rows = {duals.rows}, {witness!r} has {reduced[best]:.6g}"
        if duals.added_rows:
            evidence += f", with the duals {duals.added_duals} on {duals.added_rows}"
    returned = reduced[: len(answer.columns)].min() if answer.columns else 0.0
    if answer.exact and returned > limit:
        raise OracleError(
            f"oracle {name} claims exact=True falsely: its best reduced cost is {returned:.6g}, "
            f"but {evidence}. Search all columns, or drop `exact`, or put it in an mgen.Cascade "
            "before an exact oracle"
        )
    if bound is not None and bound > limit:
        raise OracleError(
            f"oracle {name} gives an invalid reduced_cost_bound of {bound:.6g}: {evidence}. It "
            "must be at most duals.reduced_cost(cost, coefficients) for every column, which "
            "includes duals.cost_weight and duals.block_dual"
        )
