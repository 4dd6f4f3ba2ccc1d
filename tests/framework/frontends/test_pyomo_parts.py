"""Each part of a Pyomo model is modelled as it was when wrapped, or refused by name."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo import dae, gdp, mpec, network

import mgen


def model_with_a_block():
    model = pyo.ConcreteModel()
    model.part = pyo.Block()
    model.part.x = pyo.Var(range(2), bounds=(0, 9))
    model.part.room = pyo.Constraint(expr=sum(model.part.x.values()) <= 5)
    model.row = pyo.Constraint(expr=model.part.x[0] >= 0)
    return model, model.part


def oracle_of(block):
    return mgen.PyomoOracle(block, cost=0, coefficients=block.x)


def best(oracle, prices=(2, 1)):
    return oracle.price(mgen.Duals(prices)).columns[0].coefficients.tolist()


def piecewise(block, form):
    points = {"pw_pts": [0, 1, 3, 9], "f_rule": [0, 4, 0, 1]}
    return pyo.Piecewise(block.x[1], block.x[0], pw_constr_type="EQ", pw_repn=form, **points)


def derivative(block):
    block.time = dae.ContinuousSet(bounds=(0, 1))
    block.level = pyo.Var(block.time)
    return dae.DerivativeVar(block.level)


def arc(block):
    block.ports = network.Port(range(2), rule=lambda block, i: {"flow": block.x[i]})
    return network.Arc(source=block.ports[0], destination=block.ports[1])


def logic(block):
    block.on = pyo.BooleanVar()
    return pyo.LogicalConstraint(expr=block.on)


def ordered_sets(block):
    block.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    block.sosno[block.x[0]] = block.sosno[block.x[1]] = 1
    return pyo.Param()


def in_domain(domain):
    def constraint(block):
        block.allowed = domain()
        block.y = pyo.Var(domain=block.allowed)
        return pyo.Constraint(expr=block.y == block.x[0])

    return constraint


def semi_continuous():
    return pyo.RangeSet(0, 0) | pyo.RangeSet(2, 5, 0)


REFUSED = [
    (lambda block: pyo.SOSConstraint(var=block.x, sos=1), "SOSConstraint, part.extra"),
    (lambda block: piecewise(block, "SOS2"), "SOSConstraint, part.extra"),
    (lambda block: gdp.Disjunction(expr=[[block.x[0] <= 1], [block.x[1] <= 1]]), "Disjunct"),
    (
        lambda block: mpec.Complementarity(expr=mpec.complements(block.x[0] >= 0, block.x[1] >= 0)),
        "Complementarity",
    ),
    (logic, "LogicalConstraint"),
    (derivative, "DerivativeVar"),
    (arc, "Arc"),
    (ordered_sets, "sosno"),
    (in_domain(lambda: pyo.RangeSet(0, 10, 2)), "domain of part.y"),
    (in_domain(lambda: pyo.RangeSet(0.5, 3.5, 1)), "domain of part.y"),
    (in_domain(lambda: pyo.Set(initialize=[0, 3, 10])), "domain of part.y"),
    (in_domain(semi_continuous), "domain of part.y"),
]


@pytest.mark.parametrize(("component", "message"), REFUSED)
def test_what_is_not_understood_is_refused_by_name(component, message):
    model, block = model_with_a_block()
    block.extra = component(block)
    with pytest.raises(ValueError, match=message):
        mgen.PyomoMaster(model, model.row)
    with pytest.raises(ValueError, match=message):
        mgen.solve_model(model)
    block.deactivate()
    with pytest.raises(ValueError, match=message):
        oracle_of(block)
    assert mgen.PyomoMaster(model, model.row).constraints == [model.row]


def test_linear_forms_of_discrete_parts_are_modelled():
    _, block = model_with_a_block()
    block.curve = piecewise(block, "CC")
    assert best(oracle_of(block), (1, 1.1)) == pytest.approx([1, 4])
    model, block = model_with_a_block()
    block.either = gdp.Disjunction(expr=[[block.x[0] <= 1], [block.x[1] >= 3]])
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    assert best(oracle_of(block)) == pytest.approx([2, 3])


def test_only_the_given_block_is_read_while_deactivated():
    _, block = model_with_a_block()
    block.inner = pyo.Block(range(2))
    for inner, most in zip(block.inner.values(), [4, 3], strict=True):
        inner.limit = pyo.Constraint(expr=block.x[0] <= most)
    block.off = pyo.Constraint(expr=block.x[0] <= 2)
    for hidden in (block, block.inner[1], block.off):
        hidden.deactivate()
    assert best(oracle_of(block)) == [4, 1]
    assert not block.active


def test_parameters_and_fixed_variables_are_read_once():
    _, block = model_with_a_block()
    block.most, block.rate = pyo.Param(initialize=3, mutable=True), pyo.Var()
    block.x[0].setub(block.most)
    block.rate.fix(2)
    oracle = mgen.PyomoOracle(block, cost=block.most, coefficients=[block.rate * block.x[0]])
    block.most.value = 1
    block.rate.fix(5)
    column = oracle.price(mgen.Duals([1])).columns[0]
    assert (column.cost, column.coefficients.tolist()) == (3, [6])


@pytest.mark.parametrize("far", [1e20, 1e30, np.inf])
def test_a_far_side_is_none_whatever_constant_stands_beside_it(far):
    model, block = model_with_a_block()
    model.y = pyo.Var(bounds=(-far, far))
    model.far = pyo.Constraint(expr=model.y + 1e9 <= far)
    model.goal = pyo.Objective(expr=model.y + block.x[0], sense=pyo.maximize)
    assert mgen.solve_model(model).status == "unbounded"


def test_a_column_is_checked_and_costed_anew():
    _, block = model_with_a_block()
    old = oracle_of(block).price(mgen.Duals([2, 1])).columns[0]
    dearer = mgen.PyomoOracle(block, cost=3 * block.x[0], coefficients=block.x)
    assert dearer.revalidate(old).cost == 15
    for payload in (None, {"part.x[0]": 1}, {"part.x[0]": 1, "part.x[1]": "text"}):
        assert dearer.revalidate(old.replace(payload=payload)) is None
    block.x[0].setub(4)
    assert oracle_of(block).revalidate(old) is None
