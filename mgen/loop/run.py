"""The loop: solve the master, price, add columns, until objective and bound meet."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import UndecidedError
from mgen.contracts.master import MasterProblem, MasterSolution, SolveRequest
from mgen.contracts.oracle import OracleLike
from mgen.contracts.result import Result, Status
from mgen.contracts.row import Candidate
from mgen.contracts.tolerances import Tolerances
from mgen.loop.audit import Audit
from mgen.loop.best import Best
from mgen.loop.bundle import Bundle
from mgen.loop.driver import Driver
from mgen.loop.given import GivenColumns
from mgen.loop.options import Options
from mgen.loop.pricing import RAY_FACTORS, Pricer
from mgen.loop.restart import Restart
from mgen.loop.separation import along, rows_from, violated
from mgen.loop.solutions import checked_solution
from mgen.loop.termination import Termination
from mgen.reports.history import History, Iteration
from mgen.stabilization import Proximal, choose_stabilizer
from mgen.stabilization.base import PricingRound
from mgen.stabilization.complements import Complements


def solve[ColumnT: Column, DualsT: Duals](
    master: MasterProblem[ColumnT, DualsT],
    oracles: OracleLike | Sequence[OracleLike],
    **options: Any,
) -> Result[ColumnT, DualsT]:
    """Generate columns for `master` until the gap closes or a limit is reached.

    Parameters
    ----------
    master : MasterProblem
        It keeps the generated columns, so a second call goes on from where the first ended.
    oracles : PricingOracle, function, or a sequence of them
        One for each block of the master. With one block or none, each covers a part of the columns.
        With an empty list no column is generated.
    **options
        See `Options`.

    Ctrl-C ends the run as "interrupted", or within another run passes on to that one. Any other
    exception is raised with the best solution so far in its `partial_result` attribute.
    """
    return iterate(master, oracles, **options).to_the_end()


def iterate[ColumnT: Column, DualsT: Duals](
    master: MasterProblem[ColumnT, DualsT],
    oracles: OracleLike | Sequence[OracleLike],
    **options: Any,
) -> Run[ColumnT, DualsT]:
    """As `solve`, but return a `Run` that does one iteration each time it is advanced."""
    return Run(master, oracles, Options.from_keywords(options))


class Run[ColumnT: Column, DualsT: Duals](Driver[Result[ColumnT, DualsT]]):
    """An iterable of `Iteration`s. `result` can be read at any point, and a run can be resumed."""

    def __init__(
        self,
        master: MasterProblem[ColumnT, DualsT],
        oracles: OracleLike | Sequence[OracleLike],
        options: Options,
    ) -> None:
        if not isinstance(master, MasterProblem):
            raise TypeError(f"the master must be an mgen.MasterProblem, not {master!r}")
        if options.separate is not None and not master.accepts_rows:
            master.add_rows(())  # which says what is missing
        self.master = master
        self._restart = Restart(master, options)
        super().__init__(options, self._restart.history)
        self._restart.history, self._n_earlier = self.history, len(self.history)
        self._bundle = Bundle(master, options.max_columns)
        self._pricer = Pricer(master, oracles, options, self._bundle.holds, self.deadline)
        self._pricer.given = GivenColumns(self._given_columns())
        self._stabilizer = choose_stabilizer(master, options.stabilization)
        self._best = Best(-1.0 if master.maximize else 1.0)
        self._termination = Termination(self._best, options)
        self._audit = Audit(
            self._termination, self._best, self._pricer, self._bundle, self.deadline
        )
        self._complements = Complements(options.min_improvement)
        self._last_duals: Any = None
        self._last_separated = b""
        self._master_seconds = 0.0

    @property
    def result(self) -> Result[ColumnT, DualsT]:
        """The best solution and bound so far. An unfinished run counts as "interrupted"."""
        status, message = self.ending or (Status.INTERRUPTED, "the run is not finished")
        best, solution = self._best, self._best.solution
        if self._bundle.limit != self.options.max_columns:
            message += f"; max_columns could not be kept, and rose to {self._bundle.limit}"
        if self.master.caveat:
            message += f"; {self.master.caveat}"
        if self._restart.has_unverified and best.rests_on_unverified_columns:
            message += "; it uses inherited columns that no oracle has confirmed: see `revalidate`"
        columns: Any = best.columns if solution else tuple(self.master.columns)
        proves_bound = best.proof is not None and status is not Status.INFEASIBLE
        return Result(
            status=status,
            message=message,
            objective=best.objective,
            bound=best.bound if proves_bound else None,
            columns=columns,
            weights=solution.weights if solution else np.zeros(len(columns)),
            variables=solution.variables if solution else None,
            duals=best.proof if proves_bound else self._last_duals,
            history=History(self.history),
            seconds=self.seconds,
        )

    def _finish(self) -> None:
        super()._finish()
        self._pricer.close()
        self._tell_master()
        self._restart.save(self._best.columns, self._last_duals, is_final=True)

    def _given_columns(self) -> Sequence[Column]:
        return self.master.columns if self.master.piecewise_linear else ()  # others may move theirs

    def _tell_master(self) -> None:
        self.master.finish(self.result)

    def _step(self) -> Iteration:
        self._master_seconds = self._bundle.seconds = self._pricer.seconds = 0.0
        solution = self._solve_master()
        held = len(self.master.columns)
        if solution is None:
            return self._close_iteration(held)
        oracles = self._pricer.oracles
        columns = self._restart.take_inherited(solution.duals, self._bundle.holds, oracles)
        if not columns:
            if added_rows := self._separate(solution):
                return self._close_iteration(held, added_rows=added_rows)
            columns = self._accept_and_price(solution)
        if self._termination.ending is not None:
            columns = self._audit.review(solution)
            self.ending = self._termination.ending
            if self.ending is None:
                return self._go_on_after_audit(held, columns, solution)
            return self._close_iteration(held)
        # Until it is feasible, a master's infeasibility is the gap that has to fall.
        gap = self._best.open_gap if solution.duals.cost_weight else solution.duals.objective
        self._bundle.admit(columns, solution, gap)
        self._prefer_proximal_once_cramped()
        return self._close_iteration(held, len(columns))

    def _go_on_after_audit(
        self, held: int, columns: list[Any], solution: MasterSolution[Any]
    ) -> Iteration:
        if self._best.bound is None:  # the centre is then no more to be trusted than the bound
            self._stabilizer = choose_stabilizer(self.master, self.options.stabilization)
        if columns:
            self._bundle.admit(columns, solution, math.inf)
        return self._close_iteration(held, len(columns))

    def _separate(self, solution: MasterSolution[Any]) -> int:
        """Add the rows that the solution violates, and count them."""
        if self.options.separate is None or solution.objective is None or solution.is_elastic:
            return 0
        started, rows = time.perf_counter(), []
        for candidate in self._candidates(solution):
            found = rows_from(self.options.separate, candidate)
            if rows := violated(found, candidate, len(solution.duals.rows)):
                break
        self._pricer.seconds += time.perf_counter() - started
        if not rows:
            return 0
        signature = b"".join(
            map(np.ndarray.tobytes, (candidate.weights, np.asarray(candidate.variables)))
        )
        if signature == self._last_separated:  # the master took the violation for rounding
            if self._audit.is_strict:
                self.end(Status.STALLED, "the master cannot remove the violation of a lazy row")
            self._audit.is_strict = True
        self._last_separated = signature
        self._bundle.add_rows(rows)
        self._stabilizer = choose_stabilizer(self.master, self.options.stabilization)
        if self._best.solution is not None and self._best.solution.is_elastic:
            self._best.forget_solution()  # it was never separated
        return len(rows)

    def _candidates(self, solution: MasterSolution[Any]) -> Iterator[Candidate]:
        """What the user's callback gets, until it finds a violated row."""
        if solution.ray is not None:
            yield from along(*solution.ray)
        elif solution.objective is not None:
            columns = tuple(self.master.columns)
            yield Candidate(solution.objective, columns, solution.weights, solution.variables)

    def _incumbent(self) -> float:
        return self._best.upper

    def _accept_and_price(self, solution: MasterSolution[Any]) -> list[Any]:
        """Take the master's solution, and find the columns that would improve it."""
        is_unbounded = solution.objective is not None and math.isinf(solution.objective)
        if is_unbounded and self.options.separate is not None:
            message = "the master is unbounded, and `separate` gave no row that bounds it"
            self._termination.end(Status.STALLED, message)
            return []
        self._best.offer_solution(solution, self.master.columns)
        if is_unbounded:
            self._termination.end(
                Status.UNBOUNDED, "the columns found make the objective unbounded"
            )
        if is_unbounded or self._termination.is_proven():
            return []
        accuracy = self._termination.accuracy / max(float(solution.weights.sum()), 1.0)
        self._pricer.context = {"accuracy": accuracy, "incumbent": self._incumbent()}
        at = solution.duals
        priced, at = (self._price(solution), at) if at.cost_weight else self._price_ray(solution)
        if time.perf_counter() < self.deadline:  # later, an empty answer may be a hurried one
            self._termination.judge_progress(solution, priced)
        if not self._wants_complements(solution, priced):
            return priced.columns
        return priced.columns + self._complements.of(priced, at, partial(self._pricer.best_new, at))

    def _wants_complements(self, solution: MasterSolution[Any], priced: PricingRound) -> bool:
        # Ordinary variables limit the duals, and an oracle may rely on that.
        return (
            self._pricer.n_offered == len(priced.columns) == len(self._pricer.oracles) == 1
            and self.options.stabilization == "auto"
            and self.master.piecewise_linear
            and solution.variables is not None
            and not len(solution.variables)
            and not self._bundle.is_cramped
            and self._termination.ending is None
            and solution.duals.is_movable
        )

    def _solve_master(self) -> MasterSolution[Any] | None:
        request = SolveRequest(
            self._termination.accuracy,
            self.deadline,
            self._stabilizer.proximal_term(),
            self._audit.is_strict,
        )
        started = time.perf_counter()
        try:
            solution = self.master.solve(request)
        except TimeoutError:
            self.end(Status.TIME_LIMIT, "time ran out in the master")
            return None
        except UndecidedError as error:
            self.end(Status.STALLED, str(error))
            return None
        finally:
            self._master_seconds = time.perf_counter() - started
        solution = checked_solution(self.master, solution)
        self._last_duals = duals = solution.duals
        self._bundle.is_fine = bool(duals.added_rows or duals.decisions)
        self._bundle.decisions = duals.decisions
        return solution

    def _price(self, solution: MasterSolution[Any]) -> PricingRound:
        """Price at the stabiliser's points until one gives a column or closes the gap."""
        for point in self._stabilizer.pricing_points(solution.duals):
            priced = self._pricer.price(point, solution)
            self._best.offer_round(priced)
            self._stabilizer.observe(priced, solution.duals, self._best.upper)
            if (
                self._termination.is_proven()
                or priced.columns
                or time.perf_counter() >= self.deadline
            ):
                break
        return priced

    def _price_ray(self, solution: MasterSolution[Any]) -> tuple[PricingRound, Duals]:
        """Look for columns that lessen the master's infeasibility. Also returns the scaled ray."""
        for point, ray in self._ray_points(solution.duals):
            priced = self._pricer.price(point, solution, ray)
            if priced.columns:
                return priced, ray
        if self._best.solution is not None:
            return priced, ray  # only aggregation can have lost the feasible solution
        if priced.bound > Tolerances.claim * abs(ray.objective or 0.0):
            self._termination.prove(
                Status.INFEASIBLE,
                "exact pricing confirms a Farkas ray; mgen.check_oracle tests that claim",
                priced.is_provisional,
            )
        elif time.perf_counter() < self.deadline:
            self._termination.end(
                Status.STALLED,
                "feasibility is undecided: no column found satisfies the rows, and the oracle "
                "does not prove that none exists",
            )
        return priced, ray

    def _ray_points(self, ray: Duals) -> Iterator[tuple[Duals, Duals]]:
        """Where to price, and the ray. Costs first break the ties, but only a pure ray proves."""
        for factor in RAY_FACTORS if ray.is_movable else RAY_FACTORS[:1]:
            scaled = self._pricer.scaled_ray(ray, factor)
            if factor == RAY_FACTORS[0] and self.master.piecewise_linear and ray.is_movable:
                yield scaled.moved(cost_weight=self._best.sign), scaled
            yield scaled, scaled

    def _prefer_proximal_once_cramped(self) -> None:
        # An LP master forgets what its lost columns knew, and stalls without a proximal term.
        if (
            self._bundle.is_cramped
            and self.options.stabilization == "auto"
            and self.master.accepts_proximal
            and not isinstance(self._stabilizer, Proximal)
        ):
            self._stabilizer = Proximal(center=self._stabilizer.center)

    def _close_iteration(self, held: int, added: int = 0, added_rows: int = 0) -> Iteration:
        record = self._record(
            self._best.objective,
            self._best.bound,
            columns=held,
            added=added,
            added_rows=added_rows,
            master_seconds=self._master_seconds + self._bundle.seconds,
            pricing_seconds=self._pricer.seconds,
        )
        if time.perf_counter() >= self.deadline:
            self.end(Status.TIME_LIMIT, "time ran out")
        if record.iteration - self._n_earlier == self.options.max_iterations:
            self.end(Status.ITERATION_LIMIT, "max_iterations was reached")
        if self.ending is None:
            self._restart.save(self._best.columns, self._last_duals, is_final=False)
        return record
