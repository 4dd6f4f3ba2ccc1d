"""The contract of a stabiliser."""

from collections.abc import Iterator
from dataclasses import dataclass

from mgen.contracts.column import Column
from mgen.contracts.duals import Duals
from mgen.contracts.master import ProximalTerm


@dataclass(slots=True)
class PricingRound:
    """What the oracles gave at one point. Values belong to the minimising form.

    Attributes
    ----------
    duals : Duals
        Where they priced.
    columns : list of Column
        The new columns that improve at the master's duals, best first.
    bound : float
        The proven bound, or −inf. `proof` holds the duals that prove it.
    estimate : float
        The Lagrangian at `duals`, taking the columns found as the best there are.
    estimate_at_master : float
        The Lagrangian with those same columns, at the master's duals. It exceeds `estimate` when
        the subgradient points toward the master's duals.
    noise : float
        How far the tolerance on reduced costs can move these values.
    is_provisional : bool
        `bound` takes a reduced cost near zero as zero, where nothing limits the weights.
    """

    duals: Duals
    columns: list[Column]
    bound: float
    proof: Duals
    estimate: float
    estimate_at_master: float
    noise: float
    is_provisional: bool = False


class Stabilizer:
    """Keeps the duals from jumping. This base class leaves them as they are.

    A run works on its own copy, so one instance can be passed to many runs.

    Attributes
    ----------
    center : PricingRound or None
        The round whose duals the stabiliser stays near.
    """

    center: PricingRound | None = None
    needs_proximal: bool = False

    def proximal_term(self) -> ProximalTerm | None:
        """The term to send with the next master solve. Set `needs_proximal` to use this."""
        return None

    def pricing_points(self, master_duals: Duals) -> Iterator[Duals]:
        """Where to price, tried in order until one gives a column. End with `master_duals`."""
        yield master_duals

    def observe(self, priced: PricingRound, master_duals: Duals, upper: float) -> None:
        """Learn from one round. `upper` is the best objective so far, in the minimising form."""
