"""A production plan that fits two machines, whatever their rates turn out to be.

A machine's hours per unit are `nominal + spread @ u`, for any u in the unit disc. The worst u lies
on the circle and has a closed form, so the plan is proven optimal. The same program is a
second-order cone program, which CVXPY solves as a check.
"""

import cvxpy as cp
import numpy as np

import mgen

PROFITS = np.array([5.0, 4.0, 4.5])
DEMAND = 30
MACHINES = [  # nominal hours per unit, their spread, hours available
    (np.array([2.0, 1.0, 1.5]), np.array([[0.5, 0.1], [-0.2, 0.3], [0.1, -0.4]]), 100),
    (np.array([1.0, 2.0, 1.5]), np.array([[0.2, -0.3], [0.4, 0.2], [-0.3, 0.2]]), 90),
]


def always_fits(nominal, spread, available):
    def constraints(angle):
        return -(nominal + np.c_[np.cos(angle), np.sin(angle)] @ spread.T), -available

    def worst_angle(x):
        along, across = x @ spread
        return np.arctan2(across, along)

    return mgen.ForAll(constraints, over=(-np.pi, np.pi), separate=worst_angle)


families = [always_fits(*machine) for machine in MACHINES]
result = mgen.solve_semi_infinite(PROFITS, families, bounds=(0, DEMAND), maximize=True)
print(result)
print("value of one more hour:", [round(float(each.sum()), 4) for each in result.multipliers])

plan = cp.Variable(3, bounds=[0, DEMAND])
cones = [nominal @ plan + cp.norm(plan @ spread) <= hours for nominal, spread, hours in MACHINES]
optimum = cp.Problem(cp.Maximize(PROFITS @ plan), cones).solve(solver=cp.CLARABEL)
assert result.status == "optimal"
assert np.isclose(result.objective, optimum, rtol=1e-7)
for multipliers, cone in zip(result.multipliers, cones, strict=True):
    assert np.isclose(multipliers.sum(), cone.dual_value, atol=1e-3)
