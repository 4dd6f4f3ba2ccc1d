"""Seeded semi-infinite programs, the same in other units, and their answers from a fine grid."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

import mgen

KINDS = ("above", "minimax", "dependent", "box", "wild", "polyline", "polyline with rows")
KNOTS = np.array([0, 0.13, 0.3, 0.47, 0.61803, 0.62, 0.85, 1])


@dataclass
class Program:
    """min costs @ x, with A(t) @ x >= b(t) for each function, and rows @ x <= sides.

    A polyline's functions are linear between the knots, so it is an LP, and has exact proofs.
    """

    costs: np.ndarray
    functions: list
    dimension: int = 1
    rows: np.ndarray = None
    sides: np.ndarray = None
    n_equations: int = 0  # the first rows
    lower: np.ndarray = None
    is_polyline: bool = False

    def __post_init__(self):
        if self.rows is None:
            self.rows, self.sides = np.zeros((0, len(self.costs))), np.zeros(0)
            self.lower = np.full(len(self.costs), -np.inf)

    def on_grid(self):
        """All constraints as rows @ x >= sides."""
        axes = [np.linspace(0, 1, 4001 if self.dimension == 1 else 101)] * self.dimension
        grid = np.stack(np.meshgrid(*[KNOTS] if self.is_polyline else axes), axis=-1)
        blocks = [function(grid.reshape(-1, self.dimension)) for function in self.functions]
        is_bounded, equations = self.lower > -np.inf, slice(self.n_equations)
        blocks += [(-self.rows, -self.sides), (self.rows[equations], self.sides[equations])]
        blocks += [(np.eye(len(self.costs))[is_bounded], self.lower[is_bounded])]
        return tuple(map(np.concatenate, zip(*blocks, strict=True)))

    def reference(self):
        """The optimum on the grid: inf if it is infeasible, and −inf if it is unbounded."""
        rows, sides = self.on_grid()
        answer = linprog(self.costs, -rows, -sides, bounds=(None, None))
        if answer.status == 0:
            return answer.fun
        if linprog(0 * self.costs, -rows, -sides, bounds=(None, None)).status == 2:
            return np.inf
        # HiGHS may also fail on free variables whose columns depend on each other.
        near, far = (linprog(self.costs, -rows, -sides, bounds=(-b, b)).fun for b in (1e4, 1e5))
        return -np.inf if near is None or far < near - 1e-3 else near


def random_program(random, kind):
    if kind.startswith("polyline"):
        return _polyline(random, has_rows=kind != "polyline")
    count, waves = random.integers(1, 7), random.normal(size=(3, 2)) * 3
    dimension = 2 if kind == "box" else 1
    mixing = np.eye(count)
    if kind == "dependent":
        mixing = np.c_[mixing, random.integers(-1, 2, (count, 2))]
    if kind == "wild":
        mixing = random.normal(size=(count, count))
        mixing[0] *= random.integers(0, 2)

    def basis(t):
        axes = np.arange(count) % dimension
        return t[:, axes] ** ((np.arange(count) + dimension - 1) // dimension) @ mixing

    def target(t):
        return np.sin(t @ waves[:, :dimension].T + 1).sum(axis=1)

    if kind == "minimax":
        sides = [
            lambda t, s=sign: (np.c_[s * basis(t), np.ones(len(t))], s * target(t))
            for sign in (1, -1)
        ]
        return Program(np.eye(count + 1)[-1], sides)
    costs = basis(random.random((40, dimension))).mean(axis=0)
    if kind == "wild" and random.random() < 0.5:
        costs = random.normal(size=count)
    return Program(costs, [lambda t: (basis(t), target(t))], dimension)


def _polyline(random, has_rows):
    """Small integers with many zeros, so that ties, empty columns and zero sides are common."""
    count = random.integers(1, 7)
    inside = random.integers(-2, 3, count) * random.integers(0, 2)

    def constraints(height):
        rows = random.integers(-2, 4, (height, count)) * (random.random((height, count)) < 0.7)
        rows = rows * (random.random(count) < 0.8)
        return 1.0 * rows, rows @ inside - random.integers(0, 3, height) + (random.random() < 0.2)

    def family():
        table = np.column_stack(constraints(len(KNOTS)))

        def function(t):
            values = np.column_stack([np.interp(t[:, 0], KNOTS, column) for column in table.T])
            return values[:, :-1], values[:, -1]

        return function

    functions = [family() for _ in range(random.integers(1, 3))]
    program = Program(np.zeros(count), functions, is_polyline=True)
    if has_rows:
        rows, sides = constraints(random.integers(1, 5))
        program.rows, program.sides, program.n_equations = -rows, -1.0 * sides, random.integers(2)
        program.lower = np.where(random.random(count) < 0.5, np.minimum(inside, 0), -np.inf)
    rows = program.on_grid()[0]
    program.costs = random.integers(0, 2, len(rows)) @ rows
    if random.random() < 0.3:
        program.costs = 1.0 * random.integers(-3, 4, count)
    return program


def solve_disguised(program, random, is_bounded):
    """Solve it rescaled, permuted, and with huge redundant sides. Returns the result unscaled."""
    count = len(program.costs)

    def powers(size=None):
        return 10.0 ** (random.integers(-8, 9, size) * random.integers(0, 2))

    def huge():
        return random.choice([1e9, 1e12, 1e15, 1e20, 1e30] if is_bounded else [1e20, 1e30])

    def family(function, row_unit):
        def constraints(t):
            rows, sides = function(t)
            return row_unit * (rows / units)[:, order], row_unit * sides

        separate = (lambda x: KNOTS) if program.is_polyline else None
        return mgen.ForAll(constraints, [(0, 1)] * program.dimension, separate=separate)

    cost_unit, units, order = powers(), powers(count), random.permutation(count)
    families = [family(function, powers()) for function in program.functions]
    row_units, split = powers(len(program.sides)), program.n_equations
    rows, sides = row_units[:, None] * program.rows / units, row_units * program.sides
    lower, upper = program.lower * units, np.full(count, np.inf)
    if random.random() < 0.3:
        upper = huge() * np.maximum(units, 1)
        lower = np.maximum(lower, -upper)
    if random.random() < 0.3:
        rows, sides = np.r_[rows, [random.normal(size=count) / units]], np.r_[sides, huge()]
    if random.random() < 0.3:
        slopes, side = random.normal(size=(2, count)), -huge()
        families.append(
            family(lambda t: (slopes[0] + t[:, :1] * slopes[1], np.full(len(t), side)), 1.0)
        )

    result = mgen.solve_semi_infinite(
        cost_unit * (program.costs / units)[order],
        [families[place] for place in random.permutation(len(families))],
        A_eq=rows[:split, order], b_eq=sides[:split],
        A_ub=rows[split:, order], b_ub=sides[split:],
        bounds=np.c_[lower, upper][order], time_limit=20,
    )  # fmt: skip
    for name in ("x", "ray"):
        if (vector := getattr(result, name)) is not None:
            setattr(result, name, vector[order.argsort()] / units)
    for name in ("objective", "bound"):
        if (value := getattr(result, name)) is not None:
            setattr(result, name, value / cost_unit)
    return result


def checked_outcome(seed):
    """Solve a disguised program, and assert that nothing false is claimed.

    Returns "answered", "unanswered", or "a ray without proof", which is all that a search can give.
    """
    random = np.random.default_rng(seed)
    program = random_program(random, KINDS[seed % len(KINDS)])
    optimum, (rows, sides) = program.reference(), program.on_grid()
    result = solve_disguised(program, random, is_bounded=optimum > -np.inf)
    slack = 1e-6 * (1 + abs(optimum)) if np.isfinite(optimum) else 0.0
    grid_error = 0.0 if program.is_polyline else (10, 3000)[program.dimension - 1] * slack

    if result.status == "infeasible":
        assert optimum == np.inf
        return "answered"
    if result.bound is not None:
        assert result.bound <= optimum + slack + grid_error
    if result.objective is not None:
        assert (rows @ result.x - sides).min() > -1e-8 * (1 + np.abs(result.x).max())
    if result.ray is not None:
        ray = result.ray / np.abs(result.ray).max()
        assert program.costs @ ray < 0 <= (rows @ ray).min() + 1e-9
        assert optimum == -np.inf
        if not program.is_polyline:
            assert result.status == "stalled"
            return "a ray without proof"
    if result.status == "unbounded":
        assert result.ray is not None
        assert result.objective is not None
        return "answered"
    if result.status not in ("optimal", "converged") or result.bound is None:
        assert result.status != "optimal"
        return "unanswered"
    assert result.status == ("optimal" if program.is_polyline else "converged")
    assert optimum - slack <= program.costs @ result.x <= optimum + slack + grid_error
    assert abs(result.bound - program.costs @ result.x) <= 1e-6
    return "answered"
