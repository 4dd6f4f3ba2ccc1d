"""The cutting-stock LP with its master in Pyomo, beside a hand-written Pyomo loop."""

from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.appsi.solvers import Highs

import mgen
from benchmarks.cutting_stock import GAP, Instance, compare, compiled_knapsack, instances


def by_hand(instance: Instance) -> float:
    """One model and one persistent solver. Only the rows that a new pattern enters are changed."""
    _, widths, demand, roll, _ = instance
    items, best_pattern = range(len(widths)), compiled_knapsack(instance)
    copies = np.minimum(demand, roll // widths).tolist()
    model = pyo.ConcreteModel()
    model.use = pyo.VarList(domain=pyo.NonNegativeReals)
    made = [copies[item] * model.use.add() for item in items]
    model.rolls = pyo.Objective(expr=sum(model.use.values()))
    model.cover = pyo.Constraint(items, rule=lambda _, item: made[item] >= int(demand[item]))
    solver = Highs()
    solver.config.load_solution = False
    while True:
        rolls = solver.solve(model).best_feasible_objective
        prices = solver.get_duals()
        duals = np.array([prices[model.cover[item]] for item in items])
        pattern = best_pattern(duals)
        if pattern @ duals <= 1 + GAP:
            return rolls
        use = model.use.add()
        model.rolls.expr += use
        for item in pattern.nonzero()[0].tolist():
            made[item] = made[item] + int(pattern[item]) * use
            model.cover[item].set_value(made[item] >= int(demand[item]))


def with_mgen(instance: Instance) -> mgen.Result:
    """Building and compiling the Pyomo model is timed too."""
    _, widths, demand, roll, _ = instance
    model = pyo.ConcreteModel()
    model.made = pyo.Expression(expr=0)
    model.cover = pyo.Constraint(range(len(widths)), rule=lambda m, i: m.made >= int(demand[i]))
    master = mgen.PyomoMaster(model, model.cover, min_column_cost=1)
    return mgen.solve(master, mgen.KnapsackOracle(widths, roll, bounds=demand), gap=GAP)


def run(data: Path) -> None:
    """Print the table, for every eighth instance: the hand-written loop takes seconds on each."""
    compare(list(instances(data))[::8], by_hand, {"`PyomoMaster`": with_mgen})
