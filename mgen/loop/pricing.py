"""One round of pricing: call the oracles, choose among their columns, and work out the bound."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem, MasterSolution
from mgen.contracts.oracle import OracleLike, Priced, as_oracles
from mgen.contracts.questions import Holds, ask, oracle_label, would_add
from mgen.contracts.tolerances import Tolerances
from mgen.loop.bounds import estimated_bound, proven_bound
from mgen.loop.options import Options
from mgen.loop.priced import PricedColumns
from mgen.stabilization.base import PricingRound

# A Farkas ray is scaled this far above the costs seen, for oracles that ignore `cost_weight`. If
# that finds nothing, the second factor outgrows the costs not yet seen.
RAY_FACTORS = (1e6, 1e18)


class _InUse:
    """The sizes of a solution, which set a limit to what may pass as rounding."""

    def __init__(
        self, master: MasterProblem[Any, Any], solution: MasterSolution[Any], total_weight: float
    ) -> None:
        self._columns, self._solution, self._total_weight = master.columns, solution, total_weight

    def is_small_beside(self, size: float) -> bool:
        """Whether there is an objective, and it is smaller than this."""
        return self._solution.objective is not None and abs(self._solution.objective) < size

    def judged(self, size: float, column: Column) -> float:
        """The size against which a reduced cost is judged, where its terms sum to `size`.

        A big-M column can leave duals far above the costs in use. Real gains would then hide
        inside a tolerance relative to the terms, so it shrinks toward their rounding.
        """
        if not self.is_small_beside(1e-3 * size * self._total_weight):
            return size
        mean_cost, has_costs = self._costs
        return min(size, max(1e3 * mean_cost, 1e-5 * size)) if column.cost or has_costs else size

    @cached_property
    def _costs(self) -> tuple[float, bool]:
        costs = np.abs([column.cost for column in self._columns])
        total = abs(self._solution.objective or 0.0) + float(costs @ self._solution.weights)
        return total / self._total_weight, bool(costs.any())

    @property
    def terms(self) -> float:
        """Σ weight · (the terms of the column's reduced cost), which no column's unit changes."""
        weights, duals = self._solution.weights, self._solution.duals
        used = [(self._columns[place], weights[place]) for place in weights.nonzero()[0]]
        return float(sum(weight * duals.terms(c, c.block) for c, weight in used))


@dataclass(slots=True)
class _Least:
    """What a round shows about the least reduced cost in each block."""

    found: list[float]  # among the columns returned
    found_at_master: list[float]  # the same columns, at the master's duals
    proven: list[float]  # for all columns, or −inf
    tolerances: list[float]
    sizes: list[float]  # of the terms


class Pricer:
    """Prices every block of a master.

    With several blocks, oracle k prices block k. With one block or none, each oracle covers a
    part of the columns, so a bound needs a claim from all of them.

    Attributes
    ----------
    context : dict
        The `accuracy` and the `incumbent` that the oracles find in their duals.
    """

    def __init__(
        self,
        master: MasterProblem[Any, Any],
        oracles: OracleLike | Sequence[OracleLike],
        options: Options,
        holds: Holds,
        deadline: float,
    ) -> None:
        self.oracles, self.n_blocks = as_oracles(oracles), max(len(master.blocks), 1)
        if self.n_blocks not in (1, len(self.oracles)):
            raise ValueError(
                f"the master has {self.n_blocks} blocks, so it needs one oracle for each, "
                f"not {len(self.oracles)}"
            )
        self.master, self.options, self._holds, self._deadline = master, options, holds, deadline
        self.context: dict[str, float] = {}
        self._least_weight = sum(block.lower for block in master.blocks)
        multiplicities = [block.multiplicity for block in master.blocks]
        self._has_free_weights = not multiplicities or math.inf in multiplicities
        self.n_offered = 0  # columns in the last round, whether they improved or not
        self.seconds = 0.0  # spent inside oracles
        self._largest_cost: float | None = None
        self._limits = options.tolerance, options.min_improvement
        self._workers = None
        if options.executor is not None:
            from mgen.parallel.pricing import Workers  # a serial run need not import it

            self._workers = Workers(
                self.oracles, self.n_blocks, options.executor, self._limits, deadline
            )

    def close(self) -> None:
        """Free the workers, unless they were placed for more runs than this."""
        if self._workers is not None:
            self._workers.close()

    def name(self, position: int) -> str:
        """What messages call this oracle."""
        name = self._workers and self._workers.names.get(position)
        return oracle_label(name or self.oracles[position].name, position, len(self.oracles))

    def price(
        self, duals: Duals, solution: MasterSolution[Any], ray: Duals | None = None
    ) -> PricingRound:
        """Price at `duals`, and keep the new columns that improve the master's solution.

        An infeasible master's columns have to improve at `ray`.
        """
        master_duals = ray or solution.duals
        total_weight = 1.0 if ray else float(solution.weights.sum())
        answers, priced = self._ask(duals, master_duals)
        in_use = _InUse(self.master, solution, total_weight)
        least, improving = self._sift(answers, priced, duals, in_use)
        if duals.cost_weight != master_duals.cost_weight:
            least.proven[0] = -math.inf  # a ray with costs only finds columns
        bound, proof, is_provisional = self._bound(duals, least)
        noise = max(total_weight, self._least_weight) * max(least.tolerances)
        if self._has_free_weights and noise and in_use.is_small_beside(noise / Tolerances.claim):
            noise = min(noise, self.options.tolerance * in_use.terms)
        return PricingRound(
            duals,
            improving,
            bound,
            proof,
            estimated_bound(self.master, duals, least.found, total_weight),
            estimated_bound(self.master, master_duals, least.found_at_master, total_weight),
            noise,
            is_provisional,
        )

    def columns_at(self, duals: Duals) -> list[Column]:
        """All that the oracles return at `duals`. No claim is taken."""
        if time.perf_counter() >= self._deadline:
            return []
        duals = duals if duals.cost_weight else self.scaled_ray(duals, RAY_FACTORS[-1])
        priced = self._ask(duals, duals)[1]
        return [priced.placed(place) for place in range(len(priced.columns))]

    def best_new(self, master_duals: Duals, duals: Duals) -> tuple[float, Column] | None:
        """Of the columns returned at `duals`, the best at the master's, unless that is held."""
        if time.perf_counter() >= self._deadline:
            return None
        priced = self._ask(duals, master_duals, priced_at=master_duals)[1]
        if not priced.columns:
            return None
        column = priced.placed(priced.costs.index(cost := min(priced.costs)))
        return None if self._holds(column) else (cost, column)

    def scaled_ray(self, ray: Duals, factor: float) -> Duals:
        """A Farkas ray whose largest dual is this many times the largest cost seen."""
        if not ray.is_movable:
            return ray
        if self._largest_cost is None:
            self._largest_cost = max([1.0, *(abs(column.cost) for column in self.master.columns)])
        length = float(np.abs(ray.rows).max(initial=0.0)) or float(
            np.abs(ray.added_duals).max(initial=0.0)
        )
        return ray.scaled(factor * self._largest_cost / (length or 1.0))

    def _ask(
        self, duals: Duals, master_duals: Duals, priced_at: Duals | None = None
    ) -> tuple[dict[int, Priced[Any]], PricedColumns]:
        """The answers by position, and their columns. An unused block has no answer."""
        started, blocks = time.perf_counter(), self.master.blocks
        if self._workers is not None:
            answers = self._workers.ask(
                blocks, duals.replace(**self.context), master_duals, self._holds
            )
        else:
            answers = {}
            for position, oracle in enumerate(self.oracles):
                block = position if self.n_blocks > 1 else 0
                if blocks and blocks[block].multiplicity == 0:
                    continue
                if position and time.perf_counter() >= self._deadline:
                    answers[position] = Priced()
                    continue
                judge = partial(would_add, master_duals, self._limits, self._holds, block)
                own = duals.replace(block=block, _judge=judge, **self.context)
                answers[position] = ask(oracle, position, len(self.oracles), own, self._deadline)
        self.seconds += time.perf_counter() - started
        priced = PricedColumns(self.master, answers, priced_at or duals, master_duals, self.name)
        self.n_offered = len(priced.columns)
        if not master_duals.cost_weight and self._largest_cost is not None:
            self._largest_cost = max([self._largest_cost, *(abs(c.cost) for c in priced.columns)])
        return answers, priced

    def _sift(
        self, answers: dict[int, Priced[Any]], priced: PricedColumns, duals: Duals, in_use: _InUse
    ) -> tuple[_Least, list[Column]]:
        """What the answers show about each block, and their new improving columns, best first."""
        count = self.n_blocks
        proven = [math.inf if block in answers else 0.0 for block in range(count)]
        least = _Least([math.inf] * count, [0.0] * count, proven, [0.0] * count, [0.0] * count)
        improving: dict[tuple[float, Any], Column] = {}
        end = 0
        for position, answer in answers.items():
            block = position if count > 1 else 0
            cost = size = tolerance = 0.0
            start, end = end, end + len(answer.columns)
            if start < end:
                best = priced.costs.index(cost := min(priced.costs[start:end]), start)
                size = priced.size(best)
                tolerance = self.options.tolerance * in_use.judged(size, priced.columns[best])
                if -tolerance <= cost < 0 and end - start > 1:
                    tolerance = min(tolerance, self._least_tolerance(priced, start, end))
                if cost < least.found[block]:
                    least.found[block], least.found_at_master[block] = cost, priced.at_master[best]
                threshold = -max(tolerance, self.options.min_improvement)
                for place, gain in enumerate(priced.at_master[start:end], start):
                    if gain < threshold and not self._holds(column := priced.placed(place)):
                        improving[gain, column.key()] = column
            if answer.reduced_cost_bound is not None and not duals.cost_weight:
                # An oracle that ignores `cost_weight` counts a column's cost in its bound. A ray
                # is scaled until such a cost is no more than the rounding of the duals.
                tolerance = max(tolerance, 1e-15 * float(abs(duals.rows).max(initial=0)))
            least.tolerances[block] = max(least.tolerances[block], tolerance)
            least.sizes[block] = size
            proven[block] = min(proven[block], self._claim(position, answer, cost, size, duals))
        least.found = [0.0 if cost == math.inf else cost for cost in least.found]
        return least, [improving[key] for key in sorted(improving, key=itemgetter(0))]

    def _least_tolerance(self, priced: PricedColumns, start: int, end: int) -> float:
        """Among the columns that improve by their own terms, which may be far smaller ones."""
        negative = [place for place in range(start, end) if priced.costs[place] < 0]
        own = [(priced.costs[p], self.options.tolerance * priced.size(p)) for p in negative]
        return min((tolerance for cost, tolerance in own if cost < -tolerance), default=math.inf)

    def _bound(self, duals: Duals, least: _Least) -> tuple[float, Duals, bool]:
        """The round's bound, the duals that prove it, and whether it is provisional."""
        if -math.inf in least.proven:
            return -math.inf, duals, False
        bound, proof = proven_bound(self.master, duals, least.proven, least.tolerances)
        is_provisional, pairs = False, zip(least.proven, least.tolerances, strict=True)
        if self._has_free_weights and any(abs(cost) <= tolerance for cost, tolerance in pairs):
            worst = np.subtract(least.proven, Tolerances.rounding * np.array(least.sizes)).tolist()
            safe = proven_bound(self.master, duals, worst, [0.0] * self.n_blocks)[0]
            is_provisional = safe < bound - Tolerances.integrality * abs(bound)
        # What is left after far larger terms cancel is known only to their rounding.
        rounding = 1e-15 * abs(duals.objective or 0.0)
        return bound - (rounding if rounding > 1e-12 * abs(bound) else 0.0), proof, is_provisional

    def _claim(
        self, position: int, answer: Priced[Any], least: float, size: float, duals: Duals
    ) -> float:
        """The lower bound on reduced costs that this answer claims, or −inf."""
        claim = answer.reduced_cost_bound
        is_negative = least < -self.options.tolerance * size
        if is_negative and any(column.is_ray for column in answer.columns):
            return -math.inf
        if claim is None:
            return least if answer.exact else -math.inf
        if math.isnan(claim):
            raise OracleError(f"oracle {self.name(position)} gave NaN as its reduced_cost_bound")
        if not answer.columns:
            return max(float(claim), 0.0) if answer.exact else min(float(claim), 1e300)
        if duals.cost_weight and claim > least + Tolerances.claim * size:
            raise OracleError(
                f"oracle {self.name(position)} claims that no reduced cost is below {claim:.9g}, "
                f"but returned a column with {least:.9g}. Compute the bound as "
                "duals.reduced_cost does, with cost_weight and the block's dual"
            )
        return least if answer.exact else min(float(claim), least)
