"""Through every front end, a problem in other units and another order has the same answer."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo
import pytest
from random_models import compact_optimum, random_model
from scipy import optimize
from stress_seeds import seeds

import mgen

HUGE = [1e12, 1e15, 1e20, 1e30, np.inf]
CLAIMS = ("optimal", "infeasible", "unbounded")


@dataclass
class Disguise:
    """Draws units. Some problems keep their rows, their variables or their costs as they are."""

    random: np.random.Generator

    def __post_init__(self):
        self._is_on = self.random.random(4) < 0.7
        self.cost = self._powers((), self._is_on[0])

    def rows(self, shape=()):
        return self._powers(shape, self._is_on[1])

    def variables(self, shape=()):
        return self._powers(shape, self._is_on[2])

    def far(self, unit):
        """Limits that never bind, for numbers of about this size."""
        unit = np.asarray(unit)
        return self.random.choice(HUGE if self._is_on[3] else [np.inf], unit.shape) * unit.clip(1)

    def limits(self, lower, upper, unit):
        far = self.far(unit)
        return np.maximum(lower * unit, -far), np.minimum(upper * unit, far)

    def _powers(self, shape, is_on):
        return 10.0 ** (self.random.integers(-8, 9, shape) * is_on)


def scan(costs, matrix):
    def best(duals):
        index = np.argmin(duals.cost_weight * costs - duals.rows @ matrix)
        return mgen.Priced([mgen.Column(costs[index], matrix[:, index])], exact=True)

    return best


def in_pyomo(block, disguise, matrix, row_lower, row_upper, lower, upper, integer):
    """Fill the block. Returns the undisguised variables, and the rows' numbers and units."""
    random = disguise.random
    units = np.where(integer, 1.0, disguise.variables(len(lower)))
    bounds = np.transpose(disguise.limits(lower, upper, units)).tolist()
    block.x = pyo.Var(
        random.permutation(len(lower)).tolist(),
        bounds=lambda _, j: tuple(bounds[j]),
        domain=lambda _, j: pyo.Integers if integer[j] else pyo.Reals,
    )
    x = np.array([block.x[j] / unit for j, unit in enumerate(units.tolist())], dtype=object)
    row_units = disguise.rows(len(matrix))
    sides = np.transpose(disguise.limits(row_lower, row_upper, row_units)).tolist()
    block.zero = pyo.Expression(expr=0)
    block.rows = pyo.Constraint(
        random.permutation(len(matrix)).tolist(),
        rule=lambda _, i: (sides[i][0], block.zero + (row_units[i] * matrix[i]) @ x, sides[i][1]),
    )
    return x, row_units


def in_cvxpy(disguise, matrix, row_lower, row_upper, lower, upper, integer):
    """The undisguised variables, and the constraints."""
    order = disguise.random.permutation(len(lower))
    units = np.where(integer, 1.0, disguise.variables(len(lower)))
    bounds = [ends[order] for ends in disguise.limits(lower, upper, units)]
    chosen = [(j,) for j in np.flatnonzero(integer[order]).tolist()] or False
    x = cp.multiply(
        1 / units, cp.Variable(len(lower), bounds=bounds, integer=chosen)[order.argsort()]
    )
    row_units, rows = disguise.rows(len(matrix)), disguise.random.permutation(len(matrix))
    least, most = disguise.limits(row_lower, row_upper, row_units)
    activity = (row_units[:, None] * matrix)[rows] @ x
    return x, [activity >= least[rows], activity <= most[rows]]


def random_polytope(random, integer_share):
    """matrix, row_lower, row_upper, lower, upper, integer, and a point inside."""
    size = random.integers(2, 6)
    lower = random.choice([0.0, 0.0, -2.0], size)
    upper = lower + random.integers(1, 6, size)
    point = random.integers(lower, upper + 1)
    matrix = random.integers(-3, 7, (random.integers(1, 4), size))
    sides = around(random, matrix @ point, 0.02)
    return matrix, *sides, lower, upper, random.random(size) < integer_share, point


def around(random, activity, chance_of_missing):
    center = activity + 90.0 * (random.random(len(activity)) < chance_of_missing)
    kind, slack = random.integers(0, 3, len(activity)), random.integers(1, 4, (2, len(activity)))
    return (
        np.where(kind == 0, -np.inf, center - slack[0]),
        np.where(kind == 1, np.inf, center + slack[1]),
    )


def whole_lp(costs, *rows, lower, upper):
    constraints = [optimize.LinearConstraint(*each) for each in rows]
    found = optimize.milp(costs, constraints=constraints, bounds=(lower, upper))
    return {0: "optimal", 2: "infeasible"}[found.status], found.fun


def pyomo_master(random, disguise):
    matrix, _, _, lower, upper, integer, point = random_polytope(random, 0)
    columns, costs = random.integers(0, 5, (len(matrix), 20)), random.uniform(1, 9, 20)
    own_costs, sign = random.normal(size=len(lower)), random.choice([-1, 1])
    sides = around(random, matrix @ point + 2 * columns[:, 0], 0.05)
    expected = whole_lp(
        np.r_[own_costs, costs],
        (np.c_[matrix, columns], *sides),
        (np.r_[0 * lower, np.ones(20)], 2, 2),
        lower=np.r_[lower, np.zeros(20)],
        upper=np.r_[upper, np.full(20, np.inf)],
    )
    model, unit = pyo.ConcreteModel(), sign * disguise.cost
    x, row_units = in_pyomo(model, disguise, matrix, *sides, lower, upper, integer)
    model.cost = pyo.Objective(expr=(unit * own_costs) @ x, sense=int(sign))
    order = list(model.rows)
    master = mgen.PyomoMaster(model, model.rows, blocks=[mgen.Block(2)])
    oracle = scan(unit * costs, (row_units[:, None] * columns)[order])
    return mgen.solve(master, oracle, time_limit=20), unit, *expected


def linear_oracles(random, disguise, wrap):
    """Integer blocks are compared with the LP over all their points, the others as they are."""
    n_rows, share = random.integers(1, 4), random.choice([0, 1])
    row_units, oracles, used = disguise.rows(n_rows), [], 0
    cost, outputs, constraints = 0, 0, []
    for _ in range(random.integers(1, 4)):
        *polytope, point = random_polytope(random, share)
        matrix, row_lower, row_upper, lower, upper, _ = polytope
        prices, yields = (
            random.normal(size=len(point)),
            random.integers(-1, 5, (n_rows, len(point))),
        )
        oracles.append(wrap(polytope, disguise.cost * prices, row_units[:, None] * yields))
        x = cp.Variable(len(point), bounds=[lower, upper])
        constraints += [matrix @ x >= row_lower.clip(-1e3), matrix @ x <= row_upper.clip(max=1e3)]
        if share:
            grid = np.array(list(np.ndindex(*(upper - lower + 1).astype(int)))) + lower
            fits = ((row_lower <= grid @ matrix.T) & (grid @ matrix.T <= row_upper)).all(axis=1)
            weights = cp.Variable(len(grid), bounds=[0, 1.0 * fits])
            constraints += [x == weights @ grid, cp.sum(weights) == 1]
        cost, outputs, used = cost + prices @ x, outputs + yields @ x, used + yields @ point
    least, most = around(random, used, 0.05)
    constraints += [outputs >= least.clip(-1e3), outputs <= most.clip(max=1e3)]
    whole = cp.Problem(cp.Minimize(cost), constraints)
    whole.solve(cp.SCIPY)
    master = mgen.LinearMaster(*disguise.limits(least, most, row_units), blocks=len(oracles))
    return mgen.solve(master, oracles, time_limit=20), disguise.cost, whole.status, whole.value


def pyomo_oracles(random, disguise):
    def wrap(polytope, prices, yields):
        model = pyo.ConcreteModel()
        x, _ = in_pyomo(model, disguise, *polytope)
        return mgen.PyomoOracle(model, cost=prices @ x, coefficients=list(yields @ x))

    return linear_oracles(random, disguise, wrap)


def cvxpy_linear_oracles(random, disguise):
    def wrap(polytope, prices, yields):
        x, constraints = in_cvxpy(disguise, *polytope)
        return mgen.CvxpyOracle(constraints, cost=prices @ x, coefficients=yields @ x)

    return linear_oracles(random, disguise, wrap)


def pyomo_blocks(random, disguise):
    while True:  # huge bounds are redundant only where there is an optimum, or no point at all
        given = random_model(random.integers(2**30))
        status, optimum = compact_optimum(given)
        if status in ("optimal", "infeasible"):
            break
    region, model = given.region, pyo.ConcreteModel()
    limits = region.row_lower, region.row_upper, region.lower, region.upper
    x, _ = in_pyomo(model, disguise, region.matrix.toarray(), *limits, region.is_integer)
    cost = (disguise.cost * given.costs) @ x + disguise.cost * given.offset
    model.cost = pyo.Objective(expr=cost, sense=pyo.maximize if given.maximize else pyo.minimize)
    labels = np.asarray(given.row_blocks)
    blocks = [[model.rows[i] for i in np.flatnonzero(labels == k)] for k in set(labels) - {-1}]
    return mgen.solve_model(model, blocks, time_limit=20), disguise.cost, status, optimum


def convex_cost(kind, x, center, unit):
    """A function of the undisguised x, written in units that are `unit` times smaller."""
    if kind == "square":
        return cp.sum_squares(unit * (x - center)) / unit**2
    if kind == "norm":
        return cp.norm(unit * (x - center)) / unit
    if kind == "logarithm":
        return 3 * cp.sum(x) - cp.sum(cp.log(unit * x)) + x.size * np.log(unit)
    if kind == "root":
        return 2 * cp.sum(x) - cp.sum(cp.sqrt(unit * x)) / np.sqrt(unit)
    return center @ x


def convex_limit(kind, x, radius, unit):
    """About ‖x‖ ≤ radius, likewise."""
    if kind == "square":
        return cp.sum_squares(unit * x) <= (unit * radius) ** 2
    if kind == "matrix":
        column = cp.reshape(x, (x.size, 1), order="C")
        rows = [[radius * np.eye(x.size), column], [column.T, np.full((1, 1), radius)]]
        return unit * cp.bmat(rows) >> 0
    if kind == "exponential":
        return unit * cp.sum(cp.exp(x / radius)) <= unit * (x.size + 2)
    return cp.norm(unit * x) <= unit * radius


def convex_part(random, size):
    """A function from a disguise to nonnegative variables, their cost and their constraints."""
    cost_kind = random.choice(["square", "norm", "logarithm", "root", "linear"])
    limit_kind = random.choice(["square", "matrix", "exponential", "norm"])
    center, radius = random.uniform(-1, 2, size), random.uniform(2, 4)
    matrix = random.integers(0, 4, (2, size))

    def build(disguise):
        limits = np.full(2, -np.inf), np.full(2, 9.0), np.zeros(size), np.full(size, np.inf)
        x, constraints = in_cvxpy(disguise, matrix, *limits, np.zeros(size, bool))
        constraints.append(convex_limit(limit_kind, x, radius, disguise.rows()))
        return (
            x,
            disguise.cost * (5 + convex_cost(cost_kind, x, center, disguise.rows())),
            constraints,
        )

    return build


class Plain(Disguise):
    def __post_init__(self):
        self._is_on, self.cost = np.zeros(4, bool), 1.0

    def far(self, unit):
        return np.full(np.shape(unit), 1e3)


def whole_convex(cost, constraints):
    whole = cp.Problem(cp.Minimize(cost), constraints)
    whole.solve(cp.CLARABEL)
    return whole.status.removesuffix("_inaccurate"), whole.value


def cvxpy_conic_oracles(random, disguise):
    n_rows, size = random.integers(1, 4), random.integers(2, 5)
    parts = [convex_part(random, size) for _ in range(random.integers(1, 3))]
    yields = random.integers(0, 4, (len(parts), n_rows, size))
    demand = yields.sum(axis=0) @ random.uniform(0.1, 1, size) * random.choice([1] * 9 + [30])
    xs, costs, limits = zip(*(build(Plain(random)) for build in parts), strict=True)
    made = sum(each @ x for each, x in zip(yields, xs, strict=True))
    expected = whole_convex(sum(costs), [made >= demand, *(c for each in limits for c in each)])
    row_units, oracles = disguise.rows(n_rows), []
    for build, each in zip(parts, yields, strict=True):
        x, cost, constraints = build(disguise)
        made = (row_units[:, None] * each) @ x
        oracles.append(mgen.CvxpyOracle(constraints, cost=cost, coefficients=made))
    master = mgen.LinearMaster(*disguise.limits(demand, np.inf, row_units), blocks=len(parts))
    return mgen.solve(master, oracles, time_limit=20), disguise.cost, *expected


def cvxpy_master(random, disguise):
    size, blocks = random.integers(2, 5), random.integers(0, 2)
    build, costs = convex_part(random, size), random.uniform(0.1, 1, 15)
    columns = random.uniform(0.2, 2, (size, 15)) * (random.random((size, 15)) < 0.6)
    columns[:, 0] = 0.5
    columns += 5 * (blocks and random.random() < 0.15)
    (x, cost, constraints), weights = build(Plain(random)), cp.Variable(15, nonneg=True)
    constraints += [x == columns @ weights] + [cp.sum(weights) == 1] * blocks
    expected = whole_convex(cost + costs @ weights, constraints)
    (x, cost, constraints), row_units = build(disguise), disguise.rows(size)
    column_units = np.ones(15) if blocks else disguise.variables(15)
    problem = cp.Problem(cp.Minimize(cost), constraints)
    master = mgen.CvxpyMaster(problem, cp.multiply(row_units, x), blocks=int(blocks))
    scaled = disguise.cost * costs * column_units, row_units[:, None] * columns * column_units
    return mgen.solve(master, scan(*scaled), time_limit=20), disguise.cost, *expected


FAMILIES = {
    pyomo_master: 150,
    pyomo_oracles: 150,
    pyomo_blocks: 150,
    cvxpy_linear_oracles: 150,
    cvxpy_conic_oracles: 200,
    cvxpy_master: 200,
}


def outcome(family, seed):
    """How one problem ended, and how it should. Asserts that nothing false was claimed."""
    disguise = Disguise(np.random.default_rng([seed, 1]))
    result, unit, status, optimum = family(np.random.default_rng(seed), disguise)
    assert result.status == status or result.status not in CLAIMS, seed
    if status == "infeasible":
        assert result.objective is None, seed
        return str(result.status), status
    # The optimum lies between the bound and the objective, and "optimal" says that they are close.
    slack = 1e-6 * (1 + abs(optimum))
    if None not in (result.bound, result.objective):
        least, most = sorted([result.bound / unit, result.objective / unit])
        assert least - slack <= optimum <= most + slack, seed
    if result.status == "optimal":
        gap = 1e-4 if family is pyomo_blocks else 1e-6
        assert abs(result.objective / unit - optimum) <= gap * abs(optimum) + slack, seed
    return str(result.status), status


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_units_and_order_do_not_matter(family, record_property):
    endings = {seed: outcome(family, seed) for seed in seeds(FAMILIES[family])}
    for ending, _ in endings.values():
        record_property("outcome", ending)
    unanswered = [seed for seed, (ending, status) in endings.items() if ending != status]
    assert len(unanswered) <= 0.02 * len(endings), unanswered


def test_bounds_of_1e15_do_not_mislead_the_presolve_of_highs():
    assert outcome(pyomo_blocks, 24) == ("optimal", "optimal")
