"""Small random SDPs, their answers by Clarabel, and the same SDPs in other units."""

import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mgen.problems import SDP

KINDS = (
    "fixed trace",
    "capped trace",
    "diagonal",
    "dependent",
    "no interior",
    "wild",
    "chained",
    "ellipsoid",
    "loose slack",
    "zero optimum",
)


class Data(NamedTuple):
    """min ⟨cost, X⟩ with lower ≤ ⟨matrices_i, X⟩ ≤ upper, in units where all is about 1."""

    cost: np.ndarray
    matrices: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def random_sdp(random, kind):
    size, count = random.integers(1, 10), random.integers(0, 9)
    matrices = random.integers(-3, 4, (count + 1, size, size)) * 1.0
    matrices *= random.random(matrices.shape) < random.choice([0.1, 1])
    matrices += matrices.transpose(0, 2, 1)
    cost, matrices = matrices[0], list(matrices[1:])
    factor = random.normal(size=(size, random.choice([1, size])))
    if kind in ("chained", "ellipsoid", "loose slack"):
        factor = np.c_[factor, np.eye(size)]
    if kind == "dependent":
        matrices += [2 * matrix for matrix in matrices[:2]] + [np.zeros((size, size))]
    if kind == "zero optimum":
        root = random.normal(size=(size, 2)) * (random.random((size, 1)) < 0.5)
        factor -= root @ np.linalg.lstsq(root, factor)[0] * (size > 2)
        cost = root @ root.T
    senses = list(random.integers(0, 4, len(matrices)))  # =, ≤, ≥, and a range
    axes = list(map(np.diag, np.eye(size)))
    if kind == "no interior" and size > 1:
        factor -= factor.mean(axis=0)
        matrices.append(np.ones((size, size)))
    if kind == "chained":  # only a sum of these caps the trace
        twist = np.eye(size, k=1) + np.eye(size, k=-1)
        matrices += [axes[0] + twist, -twist, *np.diff(axes, axis=0)]
    elif kind == "ellipsoid":  # nothing shows that this one does
        root = random.normal(size=(size, size))
        matrices.append(root @ root.T + np.eye(size))
    else:
        matrices += axes if kind == "diagonal" else [np.eye(size)]
    values = np.array([np.vdot(factor, matrix @ factor) for matrix in matrices]).round(12)
    if kind == "wild":
        values[: len(senses)] += random.normal(size=len(senses)) * values[-1]
    senses = np.r_[senses, np.zeros(len(values) - len(senses))]
    if kind == "capped trace":
        senses[-1] = 1
    lower = np.where(senses == 1, -np.inf, values - (senses == 3))
    return Data(cost, np.array(matrices), lower, np.where(senses == 2, np.inf, values))


def with_clarabel(data, loosening=0.0):
    """The optimum once every side is loosened by this much, or infinity if there is none."""
    cost, matrices, lower, upper = data
    matrix = cp.Variable(cost.shape, PSD=True)
    values = matrices.reshape(len(matrices), -1) @ cp.vec(matrix, order="C")
    above, below = np.isfinite(lower), np.isfinite(upper)
    limits = [values[below] <= upper[below] + loosening]
    limits += [values[above] >= lower[above] - loosening] if above.any() else []
    problem = cp.Problem(cp.Minimize(cp.trace(cost @ matrix)), limits)
    with warnings.catch_warnings(action="ignore"):
        try:
            return problem.solve(cp.CLARABEL)
        except cp.SolverError:
            return problem.solve(cp.SCS, eps=1e-8)


class Disguise:
    """The same SDP in Y = D X D, with rows and cost rescaled, all permuted, and huge idle sides.

    Each of these changes is made with the given chance. With `has_slack`, one more variable takes
    up what a huge equation on the trace leaves.
    """

    def __init__(self, data, random, chance=0.6, has_slack=False):
        def powers(*shape):
            return 10.0 ** (random.integers(-8, 9, shape) * (random.random() < chance))

        count, size = data.matrices.shape[:2]
        self.cost_unit, self.row_units, self.scales = powers(), powers(count), powers(size)
        self.rows, self.axes = random.permutation(count), random.permutation(size)
        lower, upper = data.lower * self.row_units, data.upper * self.row_units
        if random.random() < chance:
            huge = random.choice([1e9, 1e12, 1e15, 1e19, 1e20, 1e30], count) * self.row_units
            lower, upper = np.maximum(lower, -huge), np.minimum(upper, huge)
        self.lower, self.upper = lower[self.rows], upper[self.rows]
        self.cost = self._moved(self.cost_unit * data.cost)
        self.matrices = self._moved(data.matrices * self.row_units[:, None, None])[self.rows]
        if has_slack:
            total = random.choice([1e6, 1e9, 1e12])
            self.cost = np.pad(self.cost, (0, 1))
            matrices = np.pad(self.matrices, [(0, 0), (0, 1), (0, 1)])
            self.matrices = np.r_[matrices, [np.diag(np.r_[self.scales[self.axes] ** -2, 1])]]
            self.lower, self.upper = np.r_[self.lower, total], np.r_[self.upper, total]

    def _moved(self, matrices):
        return (matrices / self.scales / self.scales[:, None])[..., self.axes, :][..., self.axes]

    def program(self):
        return SDP(self.cost, list(self.matrices), self.lower, self.upper)

    def plain_matrix(self, factor):
        factor = factor[np.argsort(self.axes)] / self.scales[:, None]
        return factor @ factor.T

    def plain_duals(self, duals):
        return duals[np.argsort(self.rows)] * self.row_units / self.cost_unit


def disguised_sdp(seed):
    """A kind, its data, their disguise, and the options that `solve_sdp` needs for it."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    data = random_sdp(random, kind)
    disguise = Disguise(data, random, has_slack=kind == "loose slack")
    options = {}
    if kind == "ellipsoid":
        disguise = Disguise(data, random)
        while (bound := 2 * data.upper[-1] * disguise.scales.max() ** 2) >= 1e20:
            disguise = Disguise(data, random)
        options["trace_bound"] = bound
    return kind, data, disguise, options


def assert_true_claims(kind, data, disguise, result, optimum):
    """What the result says holds in the plain units. `optimum` is Clarabel's, a little loosened."""
    cost, matrices, lower, upper = data
    if optimum == np.inf or result.status == "infeasible":
        assert result.objective is None
        assert optimum == np.inf
        return
    if result.bound is not None and result.duals is not None:  # whatever the status
        duals, bound = disguise.plain_duals(result.duals), result.bound / disguise.cost_unit
        rounding = 1e-9 * (1 + np.abs(duals).max())
        if len(result.duals) == len(duals):
            assert np.linalg.eigvalsh(cost - np.tensordot(duals, matrices, 1))[0] > -100 * rounding
            sides = np.where(duals > 0, lower, np.where(duals < 0, upper, 0))
            assert duals @ np.nan_to_num(sides, posinf=1e9, neginf=-1e9) >= bound - 1e3 * rounding
        else:
            assert bound <= optimum + 1e-5 * (1 + abs(optimum))
    if result.objective is not None:
        matrix = disguise.plain_matrix(result.factor)
        values, objective = np.tensordot(matrices, matrix, 2), np.vdot(cost, matrix)
        assert np.abs(values - values.clip(lower, upper)).max() < 2e-4 * (1 + np.trace(matrix))
        assert abs(result.objective / disguise.cost_unit - objective) <= 1e-9 * (1 + abs(objective))
    if result.status == "optimal":
        assert abs(objective - result.bound / disguise.cost_unit) <= 1.01e-4 * abs(objective) + 1e-6
        # The reference gains from its looser sides: without an interior, as their square root.
        slip = 3e-2 if kind == "no interior" else 1e-3
        assert abs(objective - optimum) <= max(1e-3 * abs(optimum), slip)
