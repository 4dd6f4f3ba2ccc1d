"""Duals that tell the eigenvector oracle where to look, and how closely."""

from dataclasses import dataclass, field

from mgen.contracts.arrays import Floats
from mgen.contracts.duals import Duals


@dataclass(eq=False)
class MatrixDuals(Duals):
    """The duals of a factored master, near whose optimum the top eigenvalues of H cluster.

    Lanczos is slow to split such a cluster, and with these hints it need not.

    Attributes
    ----------
    span : array of shape (D, rank)
        The directions of the factor.
    tolerance : float
        A proof that no reduced cost is below minus this number is good enough.
    """

    span: Floats = field(kw_only=True, repr=False)
    tolerance: float = field(kw_only=True)

    def recompute(self) -> None:
        """Both are mere hints, which do no harm at other duals."""
