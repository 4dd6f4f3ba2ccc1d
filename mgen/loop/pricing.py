"""One round of pricing: call the oracles, choose among their columns, and work out the bound."""

import math
import time
from collections.abc import Container, Sequence
from functools import cached_property, partial
from operator import itemgetter, le
from typing import Any

import numpy as np

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem, MasterSolution
from mgen.contracts.oracle import OracleLike, Priced, as_oracle
from mgen.contracts.questions import ask, oracle_label, size_of_terms, would_add
from mgen.contracts.tolerances import Tolerances
from mgen.loop.bounds import estimated_bound, proven_bound
from mgen.loop.offers import Offers
from mgen.loop.options import Options
from mgen.stabilization.base import PricingRound

# A Farkas ray is scaled this far above the costs seen, for oracles that ignore `cost_weight`. If
# that finds nothing, the second factor outgrows the costs not yet seen.
RAY_FACTORS = (1e6, 1e18)
Offer = tuple[float, Column]  # with its reduced cost at the master's duals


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
        return float(sum(weight * size_of_terms(c, duals, c.block) for c, weight in used))


class Pricer:
    """Prices every block of a master.

    With several blocks, oracle k prices block k. With one block or none, each oracle covers a
    part of the columns, so a bound needs a claim from all of them.
    """

    def __init__(
        self,
        master: MasterProblem[Any, Any],
        oracles: OracleLike | Sequence[OracleLike],
        options: Options,
        deadline: float = math.inf,
    ) -> None:
        listed = oracles if isinstance(oracles, Sequence) else [oracles]
        self.oracles = [as_oracle(oracle) for oracle in listed]
        self.n_blocks = max(len(master.blocks), 1)
        if not self.oracles:
            raise ValueError("at least one oracle is needed")
        if self.n_blocks not in (1, len(self.oracles)):
            raise ValueError(
                f"the master has {self.n_blocks} blocks, so it needs one oracle for each, "
                f"not {len(self.oracles)}"
            )
        self.master = master
        self.options = options
        self._deadline = deadline
        self._least_weight = sum(block.lower for block in master.blocks)
        self._has_free_weights = not master.blocks or any(
            block.multiplicity == math.inf for block in master.blocks
        )
        self.n_offered = 0  # columns in the last round, whether they improved or not
        self.seconds = 0.0  # spent inside oracles
        self._largest_cost = max((abs(column.cost) for column in master.columns), default=0.0)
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
        self, duals: Duals, solution: MasterSolution[Any], held: Container[Any]
    ) -> PricingRound:
        """Price at `duals`, and keep the new columns that improve the master's solution."""
        master_duals, total_weight = solution.duals, float(solution.weights.sum())
        if duals.cost_weight == 0:
            master_duals, total_weight = duals, 1.0
        answers = self._ask(duals, master_duals, held)
        offers = self._offers(answers, duals, master_duals)
        self.n_offered = len(offers.columns)
        found = [math.inf] * self.n_blocks  # least reduced cost seen
        found_at_master = [0.0] * self.n_blocks  # the same columns, at the master's duals
        proven = [math.inf if block in answers else 0.0 for block in range(self.n_blocks)]
        tolerances, sizes = [0.0] * self.n_blocks, [0.0] * self.n_blocks
        improving: dict[Any, Offer] = {}
        # An oracle that ignores `cost_weight` counts a column's cost in its claimed bound. A
        # Farkas ray is scaled until such a cost is no more than the rounding of the duals.
        ray_rounding = 0.0 if duals.cost_weight else 1e-15 * float(abs(duals.rows).max(initial=0))
        in_use = _InUse(self.master, solution, total_weight)

        end = 0
        for position, answer in answers.items():
            block = position if self.n_blocks > 1 else 0
            least = size = tolerance = 0.0
            start, end = end, end + len(answer.columns)
            if start < end:
                least = min(offers.costs[start:end])
                best = offers.costs.index(least, start)
                size = offers.size(best)
                tolerance = self.options.tolerance * in_use.judged(size, offers.columns[best])
                if -tolerance <= least < 0 and end - start > 1:
                    tolerance = min(tolerance, self._least_tolerance(offers, start, end))
                if least < found[block]:
                    found[block], found_at_master[block] = least, offers.at_master[best]
                threshold = -max(tolerance, self.options.min_improvement)
                for place, cost in enumerate(offers.at_master[start:end], start):
                    if cost < threshold:
                        if (column := offers.columns[place]).block != block:
                            column = offers.placed(place)
                        if (key := column.key()) not in held:
                            improving[key] = cost, column
            if answer.reduced_cost_bound is not None:
                tolerance = max(tolerance, ray_rounding)
            tolerances[block], sizes[block] = max(tolerances[block], tolerance), size
            proven[block] = min(proven[block], self._claim(position, answer, least, size, duals))

        found = [0.0 if cost == math.inf else cost for cost in found]
        bound, proof, is_provisional = self._bound(duals, proven, tolerances, sizes)
        noise = max(total_weight, self._least_weight) * max(tolerances)
        if self._has_free_weights and noise and in_use.is_small_beside(noise / Tolerances.claim):
            noise = min(noise, self.options.tolerance * in_use.terms)
        return PricingRound(
            duals=duals,
            columns=list(map(itemgetter(1), sorted(improving.values(), key=itemgetter(0)))),
            bound=bound,
            proof=proof,
            estimate=estimated_bound(self.master, duals, found, total_weight),
            estimate_at_master=estimated_bound(
                self.master, master_duals, found_at_master, total_weight
            ),
            noise=noise,
            is_provisional=is_provisional,
        )

    def _least_tolerance(self, offers: Offers, start: int, end: int) -> float:
        """Among the columns that improve by their own terms, which may be far smaller ones."""
        negative = [place for place in range(start, end) if offers.costs[place] < 0]
        own = [(offers.costs[p], self.options.tolerance * offers.size(p)) for p in negative]
        return min((tolerance for cost, tolerance in own if cost < -tolerance), default=math.inf)

    def _bound(
        self, duals: Duals, proven: list[float], tolerances: list[float], sizes: list[float]
    ) -> tuple[float, Duals, bool]:
        """The bound from each block's least reduced cost, its proof, and if it is provisional."""
        if -math.inf in proven:
            return -math.inf, duals, False
        bound, proof = proven_bound(self.master, duals, proven, tolerances)
        is_provisional = False
        if self._has_free_weights and any(map(le, map(abs, proven), tolerances, strict=True)):
            worst = [
                cost - Tolerances.rounding * size for cost, size in zip(proven, sizes, strict=True)
            ]
            safe = proven_bound(self.master, duals, worst, [0.0] * self.n_blocks)[0]
            is_provisional = safe < bound - Tolerances.integrality * abs(bound)
        # What is left after far larger terms cancel is known only to their rounding.
        rounding = 1e-15 * abs(duals.objective or 0.0)
        return bound - (rounding if rounding > 1e-12 * abs(bound) else 0.0), proof, is_provisional

    def columns_at(self, duals: Duals, held: Container[Any]) -> list[Column]:
        """All that the oracles return at `duals`. No claim is taken."""
        if time.perf_counter() >= self._deadline:
            return []
        duals = duals if duals.cost_weight else self.scaled_ray(duals, RAY_FACTORS[-1])
        offers = self._offers(self._ask(duals, duals, held), duals, duals)
        return [offers.placed(place) for place in range(len(offers.columns))]

    def scaled_ray(self, ray: Duals, factor: float) -> Duals:
        """A Farkas ray whose largest dual is this many times the largest cost seen."""
        length = float(np.abs(ray.rows).max(initial=0.0)) or 1.0
        return ray.scaled(factor * max(self._largest_cost, 1.0) / length)

    def best_new(self, master_duals: Duals, held: Container[Any], duals: Duals) -> Offer | None:
        """Of the columns returned at `duals`, the best at the master's. No claim is taken."""
        if time.perf_counter() >= self._deadline:
            return None
        offers = self._offers(self._ask(duals, master_duals, held), master_duals, master_duals)
        if not offers.columns:
            return None
        cost = min(offers.costs)
        column = offers.placed(offers.costs.index(cost))
        return None if column.key() in held else (cost, column)

    def _ask(
        self, duals: Duals, master_duals: Duals, held: Container[Any]
    ) -> dict[int, Priced[Any]]:
        """The answers by position. An unused block has none, and once time is up they are empty."""
        blocks, count = self.master.blocks, len(self.oracles)
        if self._workers is not None:
            started = time.perf_counter()
            answers = self._workers.ask(blocks, duals, master_duals, held)
            self.seconds += time.perf_counter() - started
            return answers
        answers, now = {}, -math.inf
        for position, oracle in enumerate(self.oracles):
            block = position if self.n_blocks > 1 else 0
            if blocks and blocks[block].multiplicity == 0:
                continue
            if now >= self._deadline:
                answers[position] = Priced()
                continue
            judge = partial(would_add, master_duals, self._limits, held, block)
            own, started = duals.replace(block=block, _judge=judge), time.perf_counter()
            answers[position] = ask(oracle, position, count, own, self._deadline)
            now = time.perf_counter()
            self.seconds += now - started
        return answers

    def _offers(self, answers: dict[int, Priced[Any]], duals: Duals, master_duals: Duals) -> Offers:
        offers = Offers(self.master, answers, duals, master_duals, self.name)
        if not duals.cost_weight:
            self._largest_cost = max([self._largest_cost, *(abs(c.cost) for c in offers.columns)])
        return offers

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
