"""How one oracle is asked, here or on a worker."""

import time
from collections.abc import Callable
from typing import Any

from mgen.contracts.coefficients import Linear
from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.errors import OracleError
from mgen.contracts.oracle import Priced, PricingOracle

Holds = Callable[[Column], bool]  # whether the master has this column already


def ask(
    oracle: PricingOracle[Any, Any], position: int, n_oracles: int, own: Duals, deadline: float
) -> Priced[Any]:
    """The oracle's answer to `own`, which is its own shallow copy of the duals."""
    own.rows = own.rows.copy()  # so that an oracle that edits its duals cannot spoil a bound
    own.seconds_left = max(deadline - time.perf_counter(), 0.0)
    try:
        answer = price_with_rows(oracle, own)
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


def price_with_rows(oracle: PricingOracle[Any, Any], duals: Duals) -> Priced[Any]:
    """`oracle.price(duals)`. A claim that has left out an added row's dual is an error."""
    if not duals.added_rows:
        return oracle.price(duals)
    duals.added_duals = duals.added_duals.copy()
    undeclared = [
        row
        for row, dual in zip(duals.added_rows, duals.added_duals.tolist(), strict=True)
        if dual and getattr(row.coefficient, "block", None) in (None, duals.block)
        if not oracle.prices(row)
    ]
    if not undeclared:
        return oracle.price(duals)
    watched, read = duals.watched()
    answer = oracle.price(watched)
    # An oracle that reads no duals at all can be exact only by returning every column.
    is_claim = isinstance(answer, Priced) and (
        answer.exact or answer.reduced_cost_bound is not None
    )
    has_read = "rows" in read or duals.has_own_fields
    if is_claim and has_read and "added_duals" not in read:
        missed = [r for r in undeclared if not ("linear" in read and type(r.coefficient) is Linear)]
        if missed:
            raise OracleError(
                f"oracle {oracle.name} claims a bound, but did not price the generated row "
                f"{missed[0]!r}. Rank columns by duals.column_cost(column), or subtract "
                "duals.added_duals[k] * duals.added_rows[k].entry(column), or claim nothing"
            )
    return answer


def oracle_label(name: str, position: int, n_oracles: int) -> str:
    """What messages call an oracle."""
    return name if n_oracles == 1 else f"{name} (number {position})"


def would_add(
    master_duals: Duals, limits: tuple[float, float], holds: Holds, block: int, column: Column
) -> bool:
    """Whether the loop would add this column. `limits` are `tolerance` and `min_improvement`."""
    tolerance, min_improvement = limits
    noise = tolerance * master_duals.terms(column, block)
    if not master_duals.column_cost(column, block) < -max(noise, min_improvement):
        return False
    return not holds(column.replace(block=block))
