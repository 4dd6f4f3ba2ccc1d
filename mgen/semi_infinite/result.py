"""What a semi-infinite run reports."""

from dataclasses import dataclass

from mgen.contracts.arrays import Floats
from mgen.contracts.result import Outcome, Status
from mgen.reports.history import History, format_number


@dataclass(repr=False, eq=False)
class SemiInfiniteResult(Outcome):
    """The solution of a semi-infinite program, and what is proven about it.

    Attributes
    ----------
    status : Status
    message : str
    x : array of shape (n,), or None
        The solution. A run that ended early gives the last relaxation's, which may be infeasible.
    objective : float or None
        `c @ x`, if no search found x infeasible.
    bound : float or None
        The last relaxation's optimum: a lower bound when minimising, an upper one when maximising.
    violation : float or None
        The largest violation of any constraint at x that the finer check found, or 0.
    proven_violation : float or None
        No constraint is violated by more. None unless every family has a proof.
    points, multipliers : lists with an array for each family
        The active points, of shape (k,) or (k, dim), and their multipliers (k,), which are > 0.
    marginals : dict of arrays
        The optimum's derivatives by b_ub ("ineqlin"), b_eq ("eqlin"), "lower" and "upper" bounds.
    ray : array of shape (n,), or None
        A direction that improves the objective, along which no violation was found.
    history : History
    seconds : float
    """

    status: Status
    message: str
    x: Floats | None
    objective: float | None
    bound: float | None
    violation: float | None
    proven_violation: float | None
    points: list[Floats]
    multipliers: list[Floats]
    marginals: dict[str, Floats]
    ray: Floats | None
    history: History
    seconds: float

    def details(self) -> dict[str, str]:
        violation = format_number(self.violation, ".1e")
        if self.proven_violation is not None:
            violation += f" (proven at most {self.proven_violation:.1e})"
        x = "-"
        if self.x is not None:
            shown = [format(value, ".6g") for value in self.x[:6]]
            x = f"[{', '.join(shown)}{f', and {len(self.x) - 6} more' if len(self.x) > 6 else ''}]"
        active = " + ".join(str(len(points)) for points in self.points)
        return {"violation": violation, "x": x, "active": f"{active} points"}
