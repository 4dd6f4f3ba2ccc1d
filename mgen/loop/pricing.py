"""One round of pricing: call the oracles, check their answers, and work out what they prove."""

from __future__ import annotations

import math
import time
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Any

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.master import MasterProblem
from mgen.contracts.oracle import OracleLike, Priced, as_oracle
from mgen.loop.bounds import lagrangian, proven_bound
from mgen.loop.options import Options
from mgen.stabilization.base import PricingRound

# A claim counts as false only when it is wrong by far more than rounding, relative to its terms.
CLAIM_SLACK = 1e-6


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
        self._least_weight = sum(block.lower for block in master.blocks)
        self.seconds = 0.0  # spent inside oracles
        self.largest_cost = max((abs(column.cost) for column in master.columns), default=0.0)

    def name(self, position: int) -> str:
        """What messages call this oracle."""
        name = self.oracles[position].name
        return name if len(self.oracles) == 1 else f"{name} (number {position})"

    def price(
        self, duals: Duals, master_duals: Duals, held: Container[Any], total_weight: float
    ) -> PricingRound:
        """Price at `duals`, and keep the new columns that improve at `master_duals`."""
        found = [math.inf] * self.n_blocks  # least reduced cost seen
        found_at_master = [0.0] * self.n_blocks  # the same columns, at the master's duals
        proven = [math.inf] * self.n_blocks
        tolerances = [0.0] * self.n_blocks
        improving: dict[Any, tuple[float, Column]] = {}
        # A ray is far above the costs, so that they count as rounding in an oracle's answer.
        least_size = 1e-3 * float(abs(duals.rows).max(initial=0)) if duals.cost_weight == 0 else 0

        for position in range(len(self.oracles)):
            block = position if self.n_blocks > 1 else 0
            answer = self._ask(position, duals, block)
            costs = self._reduced_costs(position, answer.columns, duals, block)
            least, size = 0.0, least_size
            if costs:
                least = min(costs)
                best = costs.index(least)
                size = max(size, _size(answer.columns[best], duals, block))
                at_master = costs
                if duals is not master_duals:
                    at_master = self._reduced_costs(position, answer.columns, master_duals, block)
                if least < found[block]:
                    found[block], found_at_master[block] = least, at_master[best]
                threshold = -max(self.options.tolerance * size, self.options.min_improvement)
                for column, cost in zip(answer.columns, at_master, strict=True):
                    if cost < threshold:
                        if column.block != block:
                            column = column.replace(block=block)
                        key = column.key() or id(column)
                        if key not in held:
                            improving.setdefault(key, (cost, column))
            tolerances[block] = max(tolerances[block], self.options.tolerance * size)
            proven[block] = min(proven[block], self._claim(position, answer, least, size, duals))

        found = [0.0 if cost == math.inf else cost for cost in found]
        bound, proof = -math.inf, duals
        if -math.inf not in proven:
            bound, proof = proven_bound(self.master, duals, proven, tolerances)
        return PricingRound(
            duals=duals,
            columns=[column for _, column in sorted(improving.values(), key=itemgetter(0))],
            bound=bound,
            proof=proof,
            estimate=lagrangian(self.master, duals, found, total_weight),
            estimate_at_master=lagrangian(self.master, master_duals, found_at_master, total_weight),
            noise=max(total_weight, self._least_weight) * max(tolerances),
        )

    def _ask(self, position: int, duals: Duals, block: int) -> Priced[Any]:
        # Its own copy, so that an oracle that edits the duals cannot spoil a bound.
        own = duals.replace(rows=duals.rows.copy(), block=block)
        started = time.perf_counter()
        try:
            answer = self.oracles[position].price(own)
        except Exception as error:
            error.add_note(f"Raised inside oracle {self.name(position)}.")
            raise
        finally:
            self.seconds += time.perf_counter() - started
        if not isinstance(answer, Priced):
            raise OracleError(
                f"oracle {self.name(position)} returned {type(answer).__name__}: return "
                "mgen.Priced([columns]), or mgen.Priced([]) when it finds nothing"
            )
        return answer

    def _reduced_costs(
        self, position: int, columns: Sequence[Column], duals: Duals, block: int
    ) -> list[float]:
        rows, cost_weight = duals.rows, duals.cost_weight
        block_dual = float(duals.blocks[block]) if len(duals.blocks) else 0.0
        costs = []
        try:
            for column in columns:
                if not isinstance(column, Column):
                    raise ValueError(f"it is a {type(column).__name__}, not an mgen.Column")
                cost = cost_weight * column.cost - column.dot(rows) - block_dual
                if not math.isfinite(cost):
                    part = "coefficients hold" if math.isfinite(column.cost) else "cost is"
                    raise ValueError(f"its {part} NaN or infinity")
                if not cost_weight:
                    self.largest_cost = max(self.largest_cost, abs(column.cost))
                costs.append(cost)
        except ValueError as fault:
            name = self.name(position)
            raise OracleError(f"oracle {name} returned a bad column: {fault}") from None
        return costs

    def _claim(
        self, position: int, answer: Priced[Any], least: float, size: float, duals: Duals
    ) -> float:
        """The lower bound on reduced costs that this answer claims, or −inf."""
        claim = answer.reduced_cost_bound
        if claim is None:
            return least if answer.exact else -math.inf
        if math.isnan(claim):
            raise OracleError(f"oracle {self.name(position)} gave NaN as its reduced_cost_bound")
        if not answer.columns:
            return max(float(claim), 0.0) if answer.exact else min(float(claim), 1e300)
        if duals.cost_weight and claim > least + CLAIM_SLACK * size:
            raise OracleError(
                f"oracle {self.name(position)} claims that no reduced cost is below {claim:.9g}, "
                f"but returned a column with {least:.9g}. Compute the bound as "
                "duals.reduced_cost does, with cost_weight and the block's dual"
            )
        return least if answer.exact else min(float(claim), least)


def _size(column: Column, duals: Duals, block: int) -> float:
    """The sum of the absolute terms in a column's reduced cost."""
    block_dual = abs(float(duals.blocks[block])) if len(duals.blocks) else 0.0
    return abs(duals.cost_weight * column.cost) + column.magnitude(duals.rows) + block_dual
