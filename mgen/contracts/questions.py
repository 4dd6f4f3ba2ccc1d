"""How one oracle is asked, here or on a worker."""

import time
from collections.abc import Container
from typing import Any

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced, PricingOracle


def ask(
    oracle: PricingOracle[Any, Any], position: int, n_oracles: int, own: Duals, deadline: float
) -> Priced[Any]:
    """The oracle's answer to `own`, which is its own shallow copy of the duals."""
    own.rows = own.rows.copy()  # so that an oracle that edits its duals cannot spoil a bound
    own.seconds_left = max(deadline - time.perf_counter(), 0.0)
    try:
        answer = oracle.price(own)
    except StopIteration as error:  # which a loop over the run would take for its end
        name = oracle_label(oracle.name, position, n_oracles)
        raise OracleError(f"oracle {name} raised StopIteration") from error
    except Exception as error:
        error.add_note(f"Raised inside oracle {oracle_label(oracle.name, position, n_oracles)}.")
        raise
    if not isinstance(answer, Priced):
        raise OracleError(
            f"oracle {oracle_label(oracle.name, position, n_oracles)} returned "
            f"{type(answer).__name__}: return mgen.Priced([columns]), or mgen.Priced([]) when it "
            "finds nothing"
        )
    return answer


def oracle_label(name: str, position: int, n_oracles: int) -> str:
    """What messages call an oracle."""
    return name if n_oracles == 1 else f"{name} (number {position})"


def would_add(
    master_duals: Duals,
    limits: tuple[float, float],
    held: Container[Any],
    block: int,
    column: Column,
) -> bool:
    """Whether the loop would add this column, where `held` has the keys of the master's.

    `limits` are the options `tolerance` and `min_improvement`.
    """
    tolerance, min_improvement = limits
    noise = tolerance * size_of_terms(column, master_duals, block)
    if not master_duals.column_cost(column, block) < -max(noise, min_improvement):
        return False
    return column.replace(block=block).key() not in held


def block_dual(duals: Duals, block: int) -> float:
    """The dual of a block's convexity row, or 0 without one."""
    return float(duals.blocks[block]) if len(duals.blocks) else 0.0


def size_of_terms(column: Column, duals: Duals, block: int) -> float:
    """The sum of the absolute terms in a column's reduced cost."""
    own = abs(block_dual(duals, block))
    return abs(duals.cost_weight * column.cost) + column.magnitude(duals.rows) + own
