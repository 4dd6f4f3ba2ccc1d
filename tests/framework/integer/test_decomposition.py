from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyomo.environ as pyo
import pytest
from random_models import compact_optimum, random_model, violation
from scipy import optimize

import mgen
import mgen.pyomo
from mgen.decomposition.oracles import KnapsackBlock
from mgen.decomposition.reformulation import Reformulation
from mgen.lp.mip import Found, is_search_finite
from mgen.oracles import mip as mip_oracle

SMALL = [seed for seed in range(220) if len(random_model(seed).costs) <= 10]


@pytest.mark.parametrize("seed", SMALL)
def test_random_models_agree_with_highs(seed):
    model = random_model(seed)
    status, optimum = compact_optimum(model)
    result = mgen.solve_model(model)
    assert result.status == status
    if status == "optimal":
        values = np.array(list(result.solution.values()))
        assert result.objective == pytest.approx(optimum, abs=1e-4)
        assert model.costs @ values + model.offset == pytest.approx(optimum, abs=1e-4)
        assert violation(model.region, values) < 1e-9
        assert not (values[model.region.is_integer] % 1).any()
        ends = sorted([optimum, compact_optimum(model, relax=True)[1]])
        assert ends[0] - 1e-4 <= mgen.solve_model(model, relax=True).objective <= ends[1] + 1e-4


def test_the_random_models_hold_every_outcome():
    statuses = {compact_optimum(random_model(seed))[0] for seed in SMALL}
    assert statuses == {"optimal", "infeasible", "unbounded"}


def bins(weights=(6, 6, 5, 5, 4, 3), n_bins=4):
    model = pyo.ConcreteModel()
    items = range(len(weights))

    def one_bin(block):
        block.used = pyo.Var(domain=pyo.Binary)
        block.holds = pyo.Var(items, domain=pyo.Binary)
        load = sum(weights[item] * block.holds[item] for item in items)
        block.fits = pyo.Constraint(expr=load <= 10 * block.used)

    model.bins = pyo.Block(range(n_bins), rule=one_bin)
    model.packed = pyo.Constraint(items, rule=lambda m, item: sum(m.bins[:].holds[item]) == 1)
    model.count = pyo.Objective(expr=sum(model.bins[:].used))
    return model


def test_the_pyomo_solver_loads_the_solution():
    model = bins()
    with pyo.SolverFactory("mgen") as solver:
        report = solver.solve(model, timelimit=30)
    pyo.assert_optimal_termination(report)
    assert pyo.value(model.count) == report.problem.lower_bound == report.problem.upper_bound == 3
    assert all(pyo.value(row.body) == 1 for row in model.packed.values())
    report = pyo.SolverFactory("mgen").solve(bins(n_bins=2))
    assert report.solver.termination_condition == pyo.TerminationCondition.infeasible


def test_blocks_may_be_named_by_their_constraints():
    model = bins()
    halves = [[model.bins[0].fits, model.bins[1]], [model.bins[2].fits]]
    with ThreadPoolExecutor(2) as executor:
        assert mgen.solve_model(model, halves, executor=executor).objective == 3
    with pytest.raises(ValueError, match="two blocks"):
        mgen.solve_model(model, [model.bins[0], model.bins[0].fits])
    with pytest.raises(ValueError, match="no blocks"):
        mgen.solve_model(model, [])


def test_identical_blocks_share_one_knapsack():
    from mgen.decomposition.pyomo_blocks import read_blocks

    (oracle,) = Reformulation(read_blocks(bins(), None)[0]).oracles
    assert isinstance(oracle, KnapsackBlock)


def test_an_unbounded_block_gives_rays():
    # max x + y, where the block has x - y <= 1, and only the master limits them
    model = mgen.BlockModel([1, 1], [[1, -1], [1, 2]], -np.inf, [1, 100], [0, -1], maximize=True)
    result = mgen.solve_model(model)
    assert result.solution == pytest.approx({"x0": 34, "x1": 33})
    assert any(isinstance(column, mgen.Ray) for column in result.columns)


def test_bounds_that_hold_no_whole_number_are_infeasible():
    model = mgen.BlockModel([1], [[1]], 0, 1, [0], lower=0.2, upper=0.8, integer=True)
    assert mgen.solve_model(model).status == "infeasible"


def rebuilt(model, rows=1.0, units=1.0, infinity=np.inf):
    region = model.region
    return mgen.BlockModel(
        model.costs * units,
        region.matrix.toarray() * rows * units,
        region.row_lower * rows,
        region.row_upper * rows,
        model.row_blocks,
        lower=(region.lower / units).clip(min=-infinity),
        upper=(region.upper / units).clip(max=infinity),
        integer=region.is_integer,
        maximize=model.maximize,
        offset=model.offset,
    )


@pytest.mark.parametrize("seed", [7, 19, 26, 33, 67])
def test_units_and_spellings_of_infinity_leave_the_optimum_alone(seed):
    model = random_model(seed)
    optimum = pytest.approx(compact_optimum(model)[1], abs=1e-4)
    units = np.where(model.region.is_integer, 1, 1e6)
    for change in ({"rows": 1e-8}, {"units": units}, {"infinity": 1e30}):
        changed = rebuilt(model, **change)
        result = mgen.solve_model(changed)
        assert (result.status, result.objective) == ("optimal", optimum)
        assert changed.costs @ list(result.solution.values()) + model.offset == optimum


def test_a_tiny_weight_on_a_huge_point_gives_no_false_optimum():
    model = random_model(68)
    optimum = compact_optimum(model)[1]
    result = mgen.solve_model(rebuilt(model, infinity=1e9))
    assert result.status != "optimal" or result.objective == pytest.approx(optimum)
    assert result.bound >= optimum - 1e-4


def test_rounding_in_constants_does_not_make_a_model_infeasible():
    model = bins()
    model.tenth, model.free = pyo.Var(), pyo.Var(bounds=(3 * 0.1, 0.3))
    model.tenth.fix(0.1)
    model.small = pyo.Constraint(expr=3 * model.tenth - 0.3 == 0)
    model.large = pyo.Constraint(expr=3 * model.tenth * 2**30 == 0.3 * 2**30)
    model.other = pyo.Constraint(expr=model.free <= 1)
    assert mgen.solve_model(model).objective == 3
    model.tenth.fix(0.1001)
    assert mgen.solve_model(model).status == "infeasible"


def test_any_iterable_of_blocks_keeps_its_groups():
    from mgen.decomposition.pyomo_blocks import read_blocks

    model = bins()
    halves = {half: [model.bins[half].fits, model.bins[half + 2].fits] for half in (0, 1)}
    for blocks in (halves, halves.values(), iter(halves.values())):
        assert read_blocks(model, blocks)[0].row_blocks[-4:].tolist() == [0, 1, 0, 1]


def test_the_pyomo_solver_takes_the_usual_keywords():
    model, solver = bins(), pyo.SolverFactory("mgen", solver_io="python")
    report = solver.solve(model, load_solutions=False, keepfiles=False, symbolic_solver_labels=True)
    assert model.bins[0].used.value is None
    model.solutions.load_from(report)
    assert pyo.value(model.count) == 3
    with pytest.warns(UserWarning, match="ignores warmstart"):
        solver.solve(model, warmstart=True)


def test_bad_arguments_are_named():
    for limit in (-1, "5"):
        with pytest.raises(ValueError, match="time_limit"):
            mgen.solve_model(random_model(1), time_limit=limit)
    with pytest.raises(TypeError, match="read_model"):
        mgen.solve_model("plant.lp")


def test_pricing_ends_where_an_integer_variable_has_no_end():
    """HiGHS's own tree never closes on this block at these duals."""
    model = pyo.ConcreteModel()
    ends = [(0, None), (0, None), (0, None), (0, 2), (None, 1)]
    model.x = pyo.Var(range(5), domain=pyo.Integers, bounds=lambda _, place: ends[place])
    weights, costs = [-1e6, 6e6, 6e6, 7e6, 8e6], [0.02, -0.06, 0, 0, -0.08]
    model.fits = pyo.Constraint(expr=sum(w * model.x[k] for k, w in enumerate(weights)) <= 25e6)
    cost = sum(each * model.x[k] for k, each in enumerate(costs))
    oracle = mgen.PyomoOracle(model, cost=cost, coefficients=[model.x[3]])
    answer = oracle.price(mgen.Duals(np.zeros(1)))
    assert answer.columns[0].cost == pytest.approx(-0.24)
    assert answer.exact or answer.reduced_cost_bound <= -0.24


@pytest.mark.parametrize("is_integer", [True, False])
def test_terms_that_cancel_leave_no_false_infeasibility(is_integer):
    rows = [[1, 1, 1], [0.1, 0.2, -0.3]]
    model = mgen.BlockModel(
        [1, 1, 1], rows, [3, 0], [np.inf, 0], [0, -1], upper=1, integer=is_integer
    )
    result = mgen.solve_model(model)
    assert (result.status, result.objective) == ("optimal", 3)


def test_a_slow_search_goes_on_where_growing_has_a_cost(monkeypatch):
    random, model = np.random.default_rng(0), pyo.ConcreteModel()
    model.x = pyo.Var(range(30), domain=pyo.NonNegativeIntegers)
    matrix, costs = random.integers(1, 99, (8, 30)), random.integers(400, 500, 30)
    model.rows = pyo.ConstraintList()
    for row in matrix.tolist():
        model.rows.add(pyo.sum_product(row, model.x, index=range(30)) >= 500)
    cost = pyo.sum_product(costs.tolist(), model.x, index=range(30))
    oracle = mgen.PyomoOracle(model, cost=cost, coefficients=[model.x[0]])
    monkeypatch.setattr(mip_oracle, "ample_seconds", lambda region: 0.0)
    monkeypatch.setattr(mip_oracle, "is_search_finite", lambda *_: True)  # no time for a point
    answer = oracle.price(mgen.Duals(np.zeros(1)))
    monkeypatch.undo()
    whole = optimize.milp(costs, constraints=(matrix, 500, np.inf), integrality=1)
    assert answer.exact
    assert answer.columns[0].cost == round(whole.fun)
    assert is_search_finite(oracle.region, costs * 1.0, Found([whole.x], whole.fun))
    assert not is_search_finite(oracle.region, 0.0 * costs, Found([whole.x], 0.0))
