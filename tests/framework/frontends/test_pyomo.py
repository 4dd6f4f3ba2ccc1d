import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import mgen

WIDTHS, DEMAND, ROLL = [45, 36, 31, 14], [97, 610, 395, 211], 100


def knapsack(cost=1, **options):
    model = pyo.ConcreteModel()
    model.count = pyo.Var(range(4), domain=pyo.NonNegativeIntegers)
    model.fits = pyo.Constraint(expr=sum(w * model.count[i] for i, w in enumerate(WIDTHS)) <= ROLL)
    return mgen.PyomoOracle(model, cost=cost, coefficients=model.count, **options)


def covering(demand):
    model = pyo.ConcreteModel()
    model.generated = pyo.Expression(expr=0)
    model.rows = pyo.Constraint(range(len(demand)), rule=lambda m, i: m.generated >= demand[i])
    return model


def solve_directly(model):
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(model))
    return pyo.value(model.objective)


@pytest.mark.parametrize(("cost", "gap"), [(1, 0), (1e9, 0), (1e-9, 0), (1, 0.5)])
def test_cutting_stock_matches_the_lp_over_all_patterns(cost, gap):
    patterns = [p for p in itertools.product(range(8), repeat=4) if np.dot(p, WIDTHS) <= ROLL]
    whole = linprog(np.ones(len(patterns)), -np.transpose(patterns), -np.array(DEMAND))
    model, oracle = covering(DEMAND), knapsack(cost, gap=gap)
    result = mgen.solve(mgen.PyomoMaster(model, model.rows, min_column_cost=cost), oracle)
    assert result.status == "optimal"
    assert result.objective / cost == pytest.approx(whole.fun)
    assert np.dot([model.dual[r] for r in model.rows.values()], DEMAND) / cost == pytest.approx(
        whole.fun
    )
    for column, _ in result.expand():
        oracle.load(column.payload)
        assert tuple(oracle.model.count[i].value for i in range(4)) in patterns
        assert [column.payload[f"count[{i}]"] for i in range(4)] == list(column.coefficients)


def mixed_model(seed, sense, columns=None):
    """Every kind of row and constant. With `columns`, the whole LP."""
    random = np.random.default_rng(seed)
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(4), bounds=(-20, 20))
    model.fixed_part = pyo.Var(initialize=2)
    model.fixed_part.fix()
    model.rate = pyo.Param(initialize=1.5, mutable=True)
    model.inner = pyo.Block()
    model.inner.y = pyo.Var(bounds=(0, 3))
    added = [0] * 5
    if columns is not None:
        model.weight = pyo.Var(range(len(columns)), domain=pyo.NonNegativeReals)
        added = [sum(c * model.weight[j] for j, c in enumerate(row)) for row in columns.T.tolist()]
        model.convexity = pyo.Constraint(expr=sum(model.weight.values()) == 2)
    x, y, sides = model.x, model.inner.y, random.uniform(1, 2, 6).tolist()
    model.inner.private = pyo.Constraint(expr=y + sides[4] >= x[0] - 0.3 * x[1])
    model.above = pyo.Constraint(expr=x[0] + 1 + added[0] >= model.rate * sides[0])
    model.below = pyo.Constraint(expr=sides[1] >= model.fixed_part * x[1] - y + added[1])
    model.equal = pyo.Constraint(expr=x[2] + model.rate * y + added[2] == sides[2])
    model.ranged = pyo.Constraint(expr=(-sides[3], x[3] + model.fixed_part + added[3], sides[3]))
    model.total = pyo.Constraint(expr=sum(x.values()) <= sides[5])
    model.off = pyo.Constraint(expr=y >= 100)
    model.off.deactivate()
    costs = random.normal(size=5).tolist()
    own = sum(cost * variable for cost, variable in zip(costs, [*x.values(), y], strict=True))
    model.objective = pyo.Objective(expr=own + 7 + model.fixed_part + added[4], sense=sense)
    return model


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([pyo.minimize, pyo.maximize]))
def test_values_and_duals_match_pyomos_own_on_the_whole_lp(seed, sense):
    columns = np.random.default_rng(seed + 1).normal(size=(25, 5))
    whole, model = mixed_model(seed, sense, columns), mixed_model(seed, sense)
    optimum = solve_directly(whole)

    def best(duals):
        chosen = columns[np.argmin(columns @ np.r_[-duals.rows, duals.cost_weight])]
        return mgen.Priced([mgen.Column(chosen[4], chosen[:4])], exact=True)

    rows = [model.above, model.below, model.equal, model.ranged]
    result = mgen.solve(mgen.PyomoMaster(model, rows, blocks=[mgen.Block(2)]), best, gap=1e-10)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum)
    for variable in model.component_data_objects(pyo.Var):
        assert variable.value == pytest.approx(whole.find_component(variable.name).value, abs=1e-6)
    for row in model.component_data_objects(pyo.Constraint, active=True):
        assert model.dual[row] == pytest.approx(
            whole.dual[whole.find_component(row.name)], abs=1e-6
        )


def test_an_infeasible_master_is_proven_and_leaves_no_duals():
    model = covering(DEMAND)
    result = mgen.solve(mgen.PyomoMaster(model, model.rows, blocks=[mgen.Block(10)]), knapsack())
    assert result.status == "infeasible"
    assert len(model.dual) == 0


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (lambda m: pyo.Constraint(expr=m.x * m.y <= 1), "extra is not linear"),
        (lambda m: pyo.Objective(expr=pyo.exp(m.x)), "objective is not linear"),
        (lambda m: pyo.Constraint(expr=m.whole[0] <= 1), "relax_integer_vars"),
        (lambda m: pyo.Constraint(expr=float("nan") * m.x <= 1), "NaN"),
        (lambda m: pyo.SOSConstraint(var=m.whole, sos=1), "SOSConstraint"),
        (lambda m: pyo.Objective([0, 1], rule=lambda m, i: m.x), "2 active objectives"),
    ],
)
def test_a_model_that_is_no_lp_is_refused(component, message):
    model = covering([1])
    model.x, model.y, model.whole = pyo.Var(), pyo.Var(), pyo.Var([0, 1], domain=pyo.Binary)
    model.extra = component(model)
    with pytest.raises(ValueError, match=message):
        mgen.PyomoMaster(model, model.rows)


def test_the_suggested_relaxation_works():
    model = covering([1])
    model.on = pyo.Var(domain=pyo.Binary)
    model.half = pyo.Constraint(expr=2 * model.on >= 1)
    model.objective = pyo.Objective(expr=model.on)
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(model)
    master = mgen.PyomoMaster(model, model.rows, columns=[mgen.Column(1, [1])])
    assert mgen.solve(master, lambda duals: mgen.Priced(exact=True)).objective == pytest.approx(1.5)


def test_bad_rows_are_refused():
    model = covering([1])
    model.x, model.zero = pyo.Var(), pyo.Param(initialize=0, mutable=True)
    model.both_sides = pyo.Constraint(expr=model.generated >= model.x)
    model.no_side = pyo.Constraint(expr=model.zero >= 1)
    for rows, message in [
        (model.both_sides, "which side"),
        (model.no_side, "which side"),
        ([model.rows, model.rows[0]], "twice"),
        (covering([1]).rows, "not in the model"),
        ([], "empty"),
        ([model.x], "must hold Pyomo constraints"),
        ("rows", "not a str"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            mgen.PyomoMaster(model, rows)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([1e-9, 1, 1e18]), st.sampled_from([-1, 0, 1]))
def test_the_oracle_finds_the_least_reduced_cost_at_any_scale(seed, scale, cost_weight):
    random = np.random.default_rng(seed)
    sizes, costs = random.integers(1, 30, 8), scale * random.normal(size=8)
    costs[0] *= 1e9 * (cost_weight * costs[0] > 0)  # a penalty must not hide the other costs
    matrix = random.normal(size=(3, 8))
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(8), domain=pyo.Binary)
    x = np.array(list(model.x.values()))
    model.fits = pyo.Constraint(expr=sizes @ x <= 50)
    oracle = mgen.PyomoOracle(model, cost=costs @ x + scale, coefficients=list(matrix @ x + 1))
    duals = mgen.Duals(scale * random.normal(size=3), cost_weight, [scale])
    points = [p for p in itertools.product([0, 1], repeat=8) if sizes @ p <= 50]
    least = min(duals.reduced_cost(costs @ p + scale, matrix @ p + 1) for p in points)
    priced = oracle.price(duals)
    found = [duals.reduced_cost(column.cost, column.coefficients) for column in priced.columns]
    assert priced.exact
    assert found[0] / scale == pytest.approx(least / scale)
    assert all(cost < 0 for cost in found[1:])
    assert all(tuple(column.payload.values()) in points for column in priced.columns)


@pytest.mark.parametrize("options", [{"gap": 0.2}, {"time_limit": 1e-3}])
def test_a_search_that_stops_early_claims_only_what_holds(options):
    random = np.random.default_rng(0)
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(25), domain=pyo.Binary)
    x, sizes = np.array(list(model.x.values())), random.integers(10, 99, (4, 25))
    model.fits = pyo.Constraint(range(4), rule=lambda m, i: sizes[i] @ x <= 500)
    duals = mgen.Duals(sizes.sum(axis=0) + random.uniform(0, 50, 25))
    best = mgen.PyomoOracle(model, cost=0, coefficients=model.x).price(duals).columns[0]
    priced = mgen.PyomoOracle(model, cost=0, coefficients=model.x, **options).price(duals)
    assert not priced.exact
    assert (priced.reduced_cost_bound or -np.inf) <= duals.reduced_cost(0, best.coefficients)


@pytest.mark.parametrize("domain", [pyo.NonNegativeReals, pyo.NonNegativeIntegers])
def test_unbounded_and_infeasible_pricing_models(domain):
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(2), domain=domain)
    model.near = pyo.Constraint(expr=model.x[0] - model.x[1] <= 1)

    def solve(cost, blocks):
        oracle = mgen.PyomoOracle(model, cost=cost, coefficients=[model.x[0]])
        return mgen.solve(mgen.LinearMaster([500], blocks=blocks), oracle)

    result = solve(model.x[0] + 2 * model.x[1], 1)
    assert (result.status, result.objective) == ("optimal", pytest.approx(500 + 2 * 499))
    with pytest.raises(mgen.OracleError, match="unbounded"):
        solve(-model.x[0], 1)
    model.far = pyo.Constraint(expr=model.x[0] - model.x[1] >= 2)
    for blocks in (0, 1, [mgen.Block(2, minimum=0)]):
        assert solve(-model.x[0], blocks).status == "infeasible"


def test_a_bad_oracle_is_refused():
    model = knapsack().model
    with pytest.raises(ValueError, match="coefficient 1 is not linear"):
        mgen.PyomoOracle(model, cost=1, coefficients=[0, model.count[0] ** 2])
    with pytest.raises(TypeError, match="not a dict"):
        mgen.PyomoOracle(model, cost=1, coefficients={0: model.count[0]})
    other = knapsack().model
    with pytest.raises(ValueError, match="another model"):
        mgen.PyomoOracle(model, cost=1, coefficients=other.count)
    with pytest.raises(mgen.OracleError, match="4 coefficients, but the master has 2 rows"):
        mgen.solve(mgen.LinearMaster([1, 1]), knapsack())
