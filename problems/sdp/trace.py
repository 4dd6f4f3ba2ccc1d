"""What the constraints imply about the trace."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

import mgen
from mgen import Floats, Indices, Tolerances

from .program import SDP

_TIGHT_ENOUGH = 10  # a bound within this factor of the expected trace spares the LP
_WIDEST_LP_COSTS = 1e9


class UnboundedTraceError(ValueError):
    """No bound on the trace was found or given."""


@dataclass(frozen=True)
class Trace:
    """Tr X ≤ `bound` on every feasible X, with equality if `is_fixed`.

    Attributes
    ----------
    proof : array of shape (m,)
        Weights t with Σ t_i A_i ⪰ I, whose constraints add up to the bound.
    diagonal : array of shape (n,) or None
        The diagonal of X, where equations fix all of it at positive values.
    diagonal_rows : array of shape (n,) or None
        Those equations.
    """

    bound: float
    is_fixed: bool
    proof: Floats
    diagonal: Floats | None = None
    diagonal_rows: Indices | None = None


class Caps(NamedTuple):
    """The constraints that read Σ_j a_j X_jj ≤ side, with all a_j > 0 after a change of sign.

    Each array has an entry for each a_j. `coefficients` and `sides` have their signs as given.
    """

    rows: Indices
    axes: Indices
    coefficients: Floats
    sides: Floats

    def shares(self) -> Floats:
        """Each X_jj, were its cap shared out evenly. A side of 0 has no unit: infinity."""
        shares = np.abs(self.sides / self.coefficients) / np.bincount(self.rows)[self.rows]
        return np.where(shares > 0, shares, np.inf)


def diagonal_caps(program: SDP) -> Caps:
    """All such constraints that are not operators."""
    rows, table = program.rows, program.rows.table
    counts, own = np.diff(table.indptr)[1:], slice(table.indptr[1], None)
    owners, places = np.repeat(np.arange(len(counts)), counts), table.indices[own]
    signs = np.sign(table.data[own]) * (rows.first == rows.second)[places]
    balance = np.bincount(owners, signs, len(counts))
    sides = np.where(balance > 0, program.upper, program.lower)
    kept = ((np.abs(balance) == counts) & np.isfinite(sides))[owners]
    return Caps(owners[kept], rows.first[places[kept]], table.data[own][kept], sides[owners[kept]])


def fixed_trace(program: SDP) -> Trace | None:
    """The trace, where equations fix each entry of the diagonal, or one fixes their sum."""
    return _from_fixed_diagonal(program) or _from_multiple_of_identity(program)


def implied_trace(program: SDP, unit: float) -> Trace:
    """A bound from the constraints that are not operators, where each X_jj is about `unit`."""
    if fixed := fixed_trace(program):
        return fixed
    capped = _from_caps(program)
    if capped and capped.bound <= _TIGHT_ENOUGH * unit * program.dimension:
        return capped
    if found := list(filter(None, [capped, _from_relaxation(program, unit)])):
        return min(found, key=lambda trace: trace.bound)
    raise UnboundedTraceError(
        "no bound on the trace of X was found in the constraints. Give trace_bound "
        "(--trace-bound on the command line): a number that an optimal X's trace does not exceed"
    )


def _from_fixed_diagonal(program: SDP) -> Trace | None:
    rows, table = program.rows, program.rows.table
    singles = np.flatnonzero((np.diff(table.indptr)[1:] == 1) & (program.lower == program.upper))
    if len(singles) < program.dimension:
        return None
    entries = table.indptr[1:][singles]  # a symmetric matrix's only entry is on the diagonal
    axes, chosen = np.unique(rows.first[table.indices[entries]], return_index=True)
    singles, coefficients = singles[chosen], table.data[entries[chosen]]
    diagonal = program.upper[singles] / coefficients
    if len(axes) < program.dimension or diagonal.min() <= 0:
        return None
    proof = np.zeros(len(program.upper))
    proof[singles] = 1 / coefficients
    return Trace(float(diagonal.sum()), True, proof, diagonal, singles)


def _from_multiple_of_identity(program: SDP) -> Trace | None:
    rows, table = program.rows, program.rows.table
    is_full = np.diff(table.indptr)[1:] == program.dimension
    for row in np.flatnonzero(is_full & (program.lower == program.upper)).tolist():
        own = slice(*table.indptr[row + 1 : row + 3])
        places, values = table.indices[own], table.data[own]
        is_even = np.abs(values - values[0]).max() <= Tolerances.rounding * abs(values[0])
        if is_even and (rows.first[places] == rows.second[places]).all():
            proof = np.zeros(len(program.upper))
            proof[row] = 1 / values[0]
            return Trace(float(program.upper[row] / values[0]), True, proof)
    return None


def _from_caps(program: SDP) -> Trace | None:
    """The sum of each X_jj's tightest cap, weighted so that its coefficient is at least 1."""
    caps = diagonal_caps(program)
    order = np.argsort(caps.sides / caps.coefficients, kind="stable")
    tightest = order[np.unique(caps.axes[order], return_index=True)[1]]
    if len(tightest) < program.dimension:
        return None
    rows, coefficients = caps.rows[tightest], caps.coefficients[tightest]
    proof = np.zeros(len(program.upper))
    np.maximum.at(proof, rows, 1 / np.abs(coefficients))
    proof[rows] *= np.sign(coefficients)
    return _proven_by(program, proof)


def _from_relaxation(program: SDP, unit: float) -> Trace | None:
    """An LP looks for the cheapest weights whose Σ t_i A_i is diagonal, and at least I."""
    from scipy.optimize import linprog  # slow to import, and max-cut does without

    rows = program.rows
    is_known = ~np.isin(np.arange(1, rows.n_rows), list(rows.operators))
    above = np.flatnonzero(is_known & np.isfinite(program.upper))
    below = np.flatnonzero(is_known & np.isfinite(program.lower))
    used = np.r_[above, below]
    signs = np.r_[np.ones(len(above)), -np.ones(len(below))] / program.norms[used + 1]
    sides = np.r_[program.upper[above], program.lower[below]] * signs / unit
    entries = (sparse.diags_array(signs) @ rows.table[used + 1]).T.tocsr()
    on, off = entries[rows.first == rows.second], entries[rows.first < rows.second]
    off = off[np.diff(off.indptr) > 0]
    if not len(used) or on.shape[0] < program.dimension:
        return None
    conditions = -on, -np.ones(on.shape[0]), off, np.zeros(off.shape[0])
    # The first LP is unbounded if the constraints contradict, and then any bound serves.
    for costs in (sides.clip(-_WIDEST_LP_COSTS, _WIDEST_LP_COSTS), np.ones(len(used))):
        answer = mgen.interruptible(partial(linprog, costs, *conditions))
        if answer.success:
            weights = signs * np.maximum(answer.x, 0)
            return _proven_by(program, np.bincount(used, weights, len(program.upper)))
    return None


def _proven_by(program: SDP, proof: Floats) -> Trace | None:
    """The bound from Gershgorin's discs of Σ t_i A_i, which holds however t (m,) was found."""
    total = program.rows.sparse_sum(np.r_[0.0, proof])
    centers = total.diagonal()
    radii = abs(total).sum(axis=1) - abs(centers)
    if not (least := (centers - radii).min()) > 0:
        return None
    terms = proof * program.priced_sides(-proof)
    is_identity = (centers + radii).max() <= least * (1 + Tolerances.rounding)
    is_fixed = is_identity and (program.lower == program.upper)[proof != 0].all()
    bound, rounding = terms.sum(), Tolerances.rounding * np.abs(terms).sum()
    if abs(bound) <= rounding:  # sides that cancel prove neither X = 0 nor a contradiction
        bound, is_fixed = 2 * rounding, False
    return Trace(float(bound / least), bool(is_fixed), proof / least)
