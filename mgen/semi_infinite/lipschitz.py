"""Proof of feasibility from a Lipschitz constant, by branch and bound."""

import time

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.interrupts import raise_if_stopped
from mgen.semi_infinite.grid import Grid, Minima
from mgen.semi_infinite.master import Trial

MAX_EVALUATIONS = 4_000_000
_CHUNK = 16_384


def branch_and_bound(grid: Grid, trial: Trial, deadline: float) -> tuple[Minima, float | None]:
    """The lowest point seen, and a proven bound on the violation over the whole box.

    With L the family's constants, the slack has the constant L_A · |x| + L_b. So in a cell it is at
    least its value at the centre, less that constant times half the cell's diagonal. Cells where
    this leaves doubt are halved. The bound is None if a point is violated, if the work runs out,
    or at the `time.perf_counter()` deadline.
    """
    family, x = grid.family, trial.rows
    assert family.lipschitz is not None
    constant = float(np.sum(family.lipschitz * np.r_[np.abs(x), abs(trial.cost_weight)]))
    # Along a ray any violation grows without end, so none is tolerated.
    size = max(np.abs(grid.rows @ x).max(), np.abs(grid.sides).max())
    target = family.proof_tolerance * size * abs(trial.cost_weight)

    half = (family.high - family.low) / 2
    centres = (family.low + half)[None]
    proven, evaluations = 0.0, 0
    while True:
        slack = _slack_in_chunks(grid, trial, centres)
        evaluations += len(centres)
        lowest = grid.judge(centres[[slack.argmin()]], trial)
        if len(lowest.violated().points):
            return lowest, None
        worst = constant * float(np.linalg.norm(half)) - slack
        in_doubt = worst > max(target, lowest.allowed[0])
        proven = max(proven, worst.max(where=~in_doubt, initial=0.0))
        centres = centres[in_doubt]
        if not len(centres):
            return lowest, float(proven)
        raise_if_stopped()
        is_over = evaluations + 2 * len(centres) > MAX_EVALUATIONS or time.perf_counter() > deadline
        if is_over or not half.any():
            return lowest, None
        longest = half.argmax()
        half[longest] /= 2
        step = np.where(np.arange(len(half)) == longest, half, 0.0)
        centres = np.concatenate([centres - step, centres + step]).clip(family.low, family.high)


def check_constants(grid: Grid) -> None:
    """Refuse Lipschitz constants that neighbouring points of the grid contradict."""
    family, n_variables = grid.family, grid.rows.shape[1]
    assert family.lipschitz is not None
    if family.lipschitz.shape not in ((), (n_variables + 1,)):
        raise ValueError(
            f"the lipschitz of {family} must be one number, or {n_variables + 1}: one for each "
            f"column of A and one for b. It has shape {family.lipschitz.shape}"
        )
    values = np.column_stack([grid.rows, grid.sides])
    rounding = Tolerances.accuracy * np.abs(values).max(axis=0)
    values = values.reshape((grid.side,) * family.dimension + (-1,))
    for axis, step in enumerate((family.high - family.low) / (grid.side - 1)):
        change = np.abs(np.diff(values, axis=axis)).reshape(-1, n_variables + 1).max(axis=0)
        for entry in np.flatnonzero(
            change > family.lipschitz * step * (1 + Tolerances.feasibility) + rounding
        ):
            what = "b" if entry == n_variables else f"column {entry} of A"
            raise ValueError(
                f"the lipschitz of {family} is too small: {what} has a slope of "
                f"{change[entry] / step:.6g}"
            )


def _slack_in_chunks(grid: Grid, trial: Trial, points: Floats) -> Floats:
    chunks = (points[start : start + _CHUNK] for start in range(0, len(points), _CHUNK))
    return np.concatenate([grid.slack_at(trial, chunk) for chunk in chunks])
