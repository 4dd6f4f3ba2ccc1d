"""Limited-memory BFGS, light enough for functions that take microseconds."""

from collections.abc import Callable

import numpy as np

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances
from mgen.numerics.compiler import compiled

_MEMORY = 12


class LimitedMemoryBFGS:
    """Minimises well-scaled functions of `size` variables.

    The memory lasts from one call to the next, which pays when the functions have like Hessians.
    """

    def __init__(self, size: int) -> None:
        self.steps = 0  # taken over all calls
        self._moves, self._changes = np.empty((2, _MEMORY, size))
        self._curvatures = np.empty(_MEMORY)
        self._n_pairs = 0

    def minimize(
        self,
        function: Callable[[Floats], tuple[float, Floats]],
        point: Floats,
        is_done: Callable[[int, float], bool],
        max_steps: int,
    ) -> tuple[Floats, bool]:
        """Descend from `point` (n,), where `function` gives the value and the gradient (n,).

        `is_done(steps, decrement)` is asked before each step, right after `function` was called at
        the current point. The decrement, gradient · inverse Hessian · gradient, estimates twice
        the decrease that is left. Returns the last point, and whether `is_done` accepted it.
        """
        memory = self._moves, self._changes, self._curvatures
        value, gradient = function(point)
        for steps in range(max_steps):
            direction, decrement = _two_loops(gradient, *memory, self._n_pairs)
            if is_done(steps, decrement):
                return point, True
            length = 1.0
            for _ in range(25):
                trial = point - direction if length == 1 else point - length * direction
                trial_value, trial_gradient = function(trial)
                excess = trial_value - value + length * decrement
                # The slope test serves once the fall is below the rounding of the values.
                if excess <= 0.9999 * length * decrement or (
                    trial_value - value <= Tolerances.rounding * abs(value)
                    and trial_gradient @ direction >= 0
                ):
                    break
                length *= min(max(0.5 * length * decrement / excess, 0.1), 0.5)
            else:
                break
            slot = self._n_pairs % _MEMORY
            self._n_pairs += _remember(point, trial, gradient, trial_gradient, *memory, slot)
            point, value, gradient = trial, trial_value, trial_gradient
            self.steps += 1
        return point, False


@compiled(fastmath=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for entry in range(len(left)):
        total += left[entry] * right[entry]
    return total


@compiled(fastmath=True)
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for entry in range(len(target)):
        target[entry] += factor * source[entry]


@compiled(fastmath=True)
def _remember(
    point: Floats,
    trial: Floats,
    gradient: Floats,
    trial_gradient: Floats,
    moves: Floats,
    changes: Floats,
    curvatures: Floats,
    slot: int,
) -> int:
    """Store the step and its change of gradient if they show positive curvature. Returns 1 or 0."""
    curvature = 0.0
    for entry in range(len(point)):
        curvature += (trial[entry] - point[entry]) * (trial_gradient[entry] - gradient[entry])
    if curvature <= 0.0:
        return 0
    for entry in range(len(point)):
        moves[slot, entry] = trial[entry] - point[entry]
        changes[slot, entry] = trial_gradient[entry] - gradient[entry]
    curvatures[slot] = curvature
    return 1


@compiled(fastmath=True)
def _two_loops(
    gradient: Floats, moves: Floats, changes: Floats, curvatures: Floats, n_pairs: int
) -> tuple[Floats, float]:
    """The inverse Hessian estimate times the gradient, and its product with the gradient."""
    direction = gradient.copy()
    oldest = max(n_pairs - _MEMORY, 0)
    shares = np.empty(_MEMORY)
    for pair in range(n_pairs - 1, oldest - 1, -1):
        slot = pair % _MEMORY
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add_multiple(direction, -shares[slot], changes[slot])
    if n_pairs:
        newest = (n_pairs - 1) % _MEMORY
        scale = curvatures[newest] / _dot(changes[newest], changes[newest])
        for entry in range(len(direction)):
            direction[entry] *= scale
    for pair in range(oldest, n_pairs):
        slot = pair % _MEMORY
        share = shares[slot] - _dot(changes[slot], direction) / curvatures[slot]
        _add_multiple(direction, share, moves[slot])
    return direction, _dot(direction, gradient)
