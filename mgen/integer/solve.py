"""`solve_integer`, and what it reports."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, PricingOracle, as_oracle
from mgen.contracts.result import Result, Status
from mgen.integer.rules import BranchingRule
from mgen.integer.search import Search
from mgen.integer.tree import Heuristic, Tree
from mgen.interrupts import inside_run, is_nested
from mgen.loop.options import Options
from mgen.masters.linear import LinearMaster
from mgen.parallel.placement import placed
from mgen.reports.history import History, Iteration, relative_gap


@dataclass(repr=False, eq=False)
class IntegerResult(Result[Column, Duals]):
    """A `Result` whose `columns` are original ones in use, with whole `weights`.

    `duals` are the root's. `history` has an entry for each node and each heuristic at the root.

    Attributes
    ----------
    n_nodes : int
    solution : any
        The solution in the problem's own terms, from `solve_model` and the plugins. It is None
        when none was found.
    """

    n_nodes: int = 0
    solution: Any = None

    def _summary(self) -> dict[str, str]:
        summary = super()._summary()
        del summary["iterations"]
        return summary | {"nodes": f"{self.n_nodes} in {self.seconds:.3g} s"}


def solve_integer(
    master: LinearMaster,
    oracles: OracleLike | Sequence[OracleLike],
    *,
    branching: BranchingRule | None = None,
    heuristic: Heuristic | None = None,
    objective_step: float | None = None,
    start: Iterable[tuple[Column, float]] | None = None,
    max_nodes: int | None = None,
    **options: Any,
) -> IntegerResult:
    """Find whole weights, and a proven bound on the best that there are.

    Parameters
    ----------
    master, oracles
        As for `solve`. The master must be a `LinearMaster` or a `PyomoMaster`.
    branching : rule or None
        With None it dives, solves the restricted master as a MIP, and reports the root's bound.
        With `RyanFoster()`, `VariableBranching()` or your own rule it is exact.
    heuristic : function or None
        `heuristic(known, seconds)` gets a list of `Candidate`s: recent LP solutions, the latest
        first, and then the incumbent, if any. It returns an integer `Candidate`, or None.
    objective_step : float or None
        A promise that every integer solution costs a multiple of this, apart from the master's
        offset, so that bounds are rounded. It is 1 where the oracles have `has_whole_costs`.
    start : (column, weight) pairs, or None
        A known integer solution, with all ordinary variables at zero.
    max_nodes : int or None
        End as "iteration_limit" after this many nodes.
    **options
        See `Options`. `gap`, `absolute_gap`, `time_limit`, `callback` and `progress` apply to the
        integer problem, and `tolerance`, `patience` and `executor` to every LP. The others apply
        to the root's LP.

    Ctrl-C and exceptions keep the best solution, as in `solve`.
    """
    settings = Options.from_keywords(options)
    _check(master, settings, branching, objective_step, max_nodes)
    listed = [as_oracle(one) for one in (oracles if isinstance(oracles, Sequence) else [oracles])]
    with placed(listed, settings.executor) as workers:
        step = objective_step or _evident_step(master, listed)
        search = Search(master, listed, replace(settings, executor=workers), step)
        if start is not None:
            _take_start(search, list(start))
        return _Report(Tree(search, branching, heuristic), max_nodes).run()


class _Report:
    """Drives a tree, keeps its history, and puts its state into words."""

    def __init__(self, tree: Tree, max_nodes: int | None) -> None:
        self.tree, self.search, self.max_nodes = tree, tree.search, max_nodes
        self.history = History()

    def run(self) -> IntegerResult:
        options, records = self.search.options, self._records()
        if options.progress:
            from mgen.reports.progress import shown  # rich is slow to import

            records = shown(records)
        stop = None
        try:
            with inside_run:
                for record in records:
                    if options.callback is not None and options.callback(record):
                        stop = Status.INTERRUPTED, "the callback asked to stop"
                        break
        except KeyboardInterrupt as error:
            stop = Status.INTERRUPTED, "stopped by the user"
            if is_nested():
                error.partial_result = self._result(stop)  # type: ignore[attr-defined]
                raise
        except Exception as error:
            stop = Status.INTERRUPTED, f"{type(error).__name__} was raised"
            error.partial_result = self._result(stop)  # type: ignore[attr-defined]
            raise
        finally:
            records.close()  # type: ignore[attr-defined]
        result = self._result(stop)
        self.search.master.finish(result)
        return result

    def _records(self) -> Iterator[Iteration]:
        for _ in self.tree.steps():
            yield self._record()
            if self.tree.is_branching and self.tree.n_nodes == self.max_nodes:
                return
        yield self._record()

    def _sides(self) -> tuple[float | None, float | None]:
        """The objective and the bound, in the master's own sense."""
        ends = self.search.upper, self.tree.bound
        objective, bound = (None if math.isinf(e) else self.search.sign * e + 0.0 for e in ends)
        return objective, bound

    def _record(self) -> Iteration:
        search, sides = self.search, self._sides()
        record = Iteration(
            len(self.history) + 1,
            *sides,
            relative_gap(*sides),
            search.n_columns,
            search.n_added,
            search.master_seconds,
            search.pricing_seconds,
            time.perf_counter() - search.started,
        )
        search.master_seconds = search.pricing_seconds = search.n_added = 0
        self.history.append(record)
        return record

    def _ending(self, stop: tuple[Status, str] | None) -> tuple[Status, str]:
        tree, search = self.tree, self.search
        if tree.is_unbounded:
            if search.incumbent is not None:
                return Status.UNBOUNDED, "there is an integer solution, and the LP is unbounded"
            return Status.STALLED, "the LP is unbounded, so this is unbounded or infeasible"
        if tree.bound == math.inf:
            return Status.INFEASIBLE, "every node is infeasible"
        is_settled = tree.is_exhausted and tree.obstacle is None
        if search.is_cut_off(tree.bound) or (is_settled and search.is_gap_rounding(tree.bound)):
            return Status.OPTIMAL, "the bound meets the objective, to the gap"
        if stop is not None:
            return stop
        if not search.seconds_left:
            return Status.TIME_LIMIT, "time ran out"
        if not tree.is_exhausted:
            return Status.ITERATION_LIMIT, "max_nodes was reached"
        obstacle = tree.obstacle or "rounding a tiny weight changes the cost: tighten huge bounds"
        if search.root is not None and search.root.status == Status.ITERATION_LIMIT:
            return Status.ITERATION_LIMIT, "max_iterations cut the root's LP short"
        if search.incumbent is None:
            return Status.STALLED, f"no integer solution was found: {obstacle}"
        return Status.CONVERGED, f"the solution is not proven optimal: {obstacle}"

    def _result(self, stop: tuple[Status, str] | None) -> IntegerResult:
        search, best = self.search, self.search.incumbent
        (status, message), (objective, bound) = self._ending(stop), self._sides()
        return IntegerResult(
            status=status,
            message=message,
            objective=-search.sign * math.inf if status == Status.UNBOUNDED else objective,
            bound=bound,
            columns=best.columns if best else [],
            weights=best.weights if best else np.zeros(0),
            variables=best.variables if best else None,
            duals=search.root.duals if search.root else None,
            history=self.history,
            seconds=time.perf_counter() - search.started,
            n_nodes=self.tree.n_nodes,
        )


def _check(
    master: LinearMaster, options: Options, rule: Any, step: float | None, max_nodes: int | None
) -> None:
    if not isinstance(master, LinearMaster):
        raise TypeError(f"solve_integer needs a LinearMaster, not a {type(master).__name__}")
    if options.separate is not None or master.has_added_rows:
        raise ValueError("solve_integer does not take generated rows: put them in the master")
    if isinstance(rule, type) or not (rule is None or callable(rule)):
        raise TypeError(f"branching must be a rule such as mgen.RyanFoster(), not {rule!r}")
    if step is not None and not 0 < step < math.inf:
        raise ValueError(f"objective_step must be a positive number, not {step!r}")
    if max_nodes is not None and not (isinstance(max_nodes, Integral) and max_nodes >= 1):
        raise ValueError(f"max_nodes must be an integer >= 1, not {max_nodes!r}")
    for block in master.blocks:
        if block.lower % 1 or (block.multiplicity < math.inf and block.multiplicity % 1):
            raise ValueError(f"whole weights need whole numbers in {block}")


def _evident_step(master: LinearMaster, oracles: list[PricingOracle[Any, Any]]) -> float | None:
    originals = [part for column in master.columns for part in getattr(column, "parts", [column])]
    is_whole = (
        all(oracle.has_whole_costs for oracle in oracles)
        and all(
            column.cost % 1 == 0 and not (column.is_ray and column.cost) for column in originals
        )
        and all(v.cost == 0 or (v.integer and v.cost % 1 == 0) for v in master.variables)
    )
    return 1.0 if is_whole else None


def _take_start(search: Search, pairs: list[tuple[Column, float]]) -> None:
    master = search.master
    if not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise TypeError("start must hold (column, count) pairs")
    if not search.offer_foreign(pairs):
        raise ValueError("start is not a feasible solution with whole weights")
    held = {column.key() for column in master.columns}
    master.add_columns(list({c.key(): c for c, _ in pairs if c.key() not in held}.values()))
