"""`solve_integer`, and what it reports."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from mgen.contracts.column import Column, originals
from mgen.contracts.duals import Duals
from mgen.contracts.oracle import OracleLike, PricingOracle, as_oracles
from mgen.contracts.result import Result, Status
from mgen.integer.heuristics import Heuristic
from mgen.integer.rules import BranchingRule, VariableBranching
from mgen.integer.search import Search, Tally
from mgen.integer.tree import Tree
from mgen.loop.driver import Driver
from mgen.loop.options import Options
from mgen.loop.separation import Separator
from mgen.masters.linear import LinearMaster
from mgen.parallel.placement import placed
from mgen.reports.history import Iteration


@dataclass(repr=False, eq=False)
class IntegerResult(Result[Column, Duals]):
    """A `Result` whose `columns` are original ones in use, with whole `weights`.

    `duals` are the root's. `history` has an entry for each node, round of cuts and root heuristic.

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
    cuts: Separator | None = None,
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
        As for `solve`. The master must be a `LinearMaster` or a `PyomoMaster`. The tree runs on
        it, and leaves it with more columns and lazy rows. Without oracles, no rule is needed.
    branching : rule or None
        With None it dives, solves the restricted master as a MIP, and reports the root's bound.
        With `RyanFoster()`, `VariableBranching()` or your own rule it is exact.
    cuts : function or None
        Given a converged LP's `Candidate`, it returns `Row`s that every integer solution satisfies.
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
        integer problem, and `tolerance`, `patience` and `executor` to every LP. Every solution
        must pass `separate`. The others apply to the root's LP.

    Ctrl-C and exceptions keep the best solution, as in `solve`.
    """
    settings = Options.from_keywords(options)
    _check(master, branching, cuts, objective_step, max_nodes)
    listed = as_oracles(oracles)
    if isinstance(oracles, Sequence) and not oracles:
        branching = branching or VariableBranching()
    with placed(listed, settings.executor) as workers:
        run = _IntegerRun(replace(settings, executor=workers), max_nodes)
        step = objective_step or _evident_step(master, listed)
        search = Search(master, listed, run.options, step, cuts, run.deadline)
        if start is not None:
            _take_start(search, list(start))
        return run.over(Tree(search, branching, heuristic))


class _IntegerRun(Driver[IntegerResult]):
    """Drives a tree, and puts its state into words."""

    def __init__(self, options: Options, max_nodes: int | None) -> None:
        super().__init__(options)
        self._max_nodes = max_nodes

    def over(self, tree: Tree) -> IntegerResult:
        self.tree, self.search, self._steps = tree, tree.search, tree.steps()
        return self.to_the_end()

    def _step(self) -> Iteration:
        tree, search = self.tree, self.search
        if next(self._steps, self) is self:
            self.end(Status.TIME_LIMIT, "time ran out")  # `_ending` finds any other reason
        elif tree.is_branching and tree.n_nodes == self._max_nodes:
            self.end(Status.ITERATION_LIMIT, "max_nodes was reached")
        tally, search.tally = search.tally, Tally()
        return self._record(
            *self._sides(),
            columns=len(search.master.columns),
            nodes=tree.n_nodes,
            open_nodes=tree.n_open + tree.is_branching,
            cuts=len(search.master.generated_rows),
            **vars(tally),
        )

    def _finish(self) -> None:
        self.search.close()
        self.ending = self._ending()
        super()._finish()
        self.search.master.finish(self.result)

    def _sides(self) -> tuple[float | None, float | None]:
        """The objective and the bound, in the master's own sense."""
        ends = self.search.upper, self.tree.bound
        objective, bound = (None if math.isinf(e) else self.search.sign * e + 0.0 for e in ends)
        return objective, bound

    def _ending(self) -> tuple[Status, str]:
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
        if not (tree.is_exhausted and search.seconds_left):
            return self.ending or (Status.INTERRUPTED, "the run is not finished")
        obstacle = tree.obstacle or "rounding a tiny weight changes the cost: tighten huge bounds"
        if search.root is not None and search.root.status == Status.ITERATION_LIMIT:
            return Status.ITERATION_LIMIT, "max_iterations cut the root's LP short"
        if search.incumbent is None:
            return Status.STALLED, f"no integer solution was found: {obstacle}"
        return Status.CONVERGED, f"the solution is not proven optimal: {obstacle}"

    @property
    def result(self) -> IntegerResult:
        search, best = self.search, self.search.incumbent
        (status, message), (objective, bound) = self.ending or self._ending(), self._sides()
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
            seconds=self.seconds,
            n_nodes=self.tree.n_nodes,
        )


def _check(
    master: LinearMaster, rule: Any, cuts: Any, step: float | None, max_nodes: int | None
) -> None:
    if not isinstance(master, LinearMaster):
        raise TypeError(f"solve_integer needs a LinearMaster, not a {type(master).__name__}")
    if isinstance(cuts, type) or not (cuts is None or callable(cuts)):
        raise TypeError(f"cuts must be a function such as mgen.SubsetRowCuts(master), not {cuts!r}")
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
    is_whole = (
        all(oracle.has_whole_costs for oracle in oracles)
        and all(
            column.cost % 1 == 0 and not (column.is_ray and column.cost)
            for column in originals(master.columns)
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
