"""Seeded set-partitioning and two-stage problems, with HiGHS's answers."""

import numpy as np
from scipy import optimize

import mgen


def random_partitioning(seed, n_rows=None):
    """Costs and a 0/1 matrix. Without its singletons, now and then, it may be infeasible."""
    random = np.random.default_rng(seed)
    n_rows = n_rows or random.integers(5, 13)
    matrix = random.random((n_rows, 5 * n_rows)) < random.uniform(2.5, 4) / n_rows
    matrix = np.unique(matrix[:, matrix.any(axis=0)], axis=1) * 1.0
    costs = (10 + 3 * matrix.sum(axis=0) + random.integers(0, 6, matrix.shape[1])) * 1.0
    if random.random() < 0.85:
        costs, matrix = np.r_[costs, np.full(n_rows, 25.0)], np.c_[matrix, np.eye(n_rows)]
    return costs, matrix


def partitioning_optimum(costs, matrix):
    found = optimize.milp(costs, constraints=(matrix, 1, 1), integrality=1)
    return round(found.fun) if found.status == 0 else None


class TwoStage:
    """min c · x + q · y, with T x + W y ≥ h, x integer from 0 to 3, and y ≥ 0."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        n_first, n_second, n_rows = random.integers(2, 6, 3)
        self.first_costs = random.integers(1, 12, n_first)
        self.second_costs = random.integers(1, 9, n_second)
        self.technology = random.integers(-1, 5, (n_rows, n_first))
        self.recourse = random.integers(-2, 4, (n_rows, n_second))
        self.sides = random.integers(0, 16, n_rows)

    def optimum(self):
        n_first, n_second = len(self.first_costs), len(self.second_costs)
        found = optimize.milp(
            np.r_[self.first_costs, self.second_costs],
            constraints=(np.c_[self.technology, self.recourse], self.sides, np.inf),
            integrality=np.arange(n_first + n_second) < n_first,
            bounds=(0, np.r_[np.full(n_first, 3), np.full(n_second, np.inf)]),
        )
        return found.fun if found.status == 0 else None

    def master(self):
        """Its last variable is the second stage's cost, which nothing bounds at first."""
        first = [mgen.Variable(cost, upper=3, integer=True) for cost in self.first_costs]
        return mgen.LinearMaster(variables=[*first, mgen.Variable(1, lower=-np.inf)])

    def benders(self, candidate):
        """An optimality cut, or a feasibility cut from the least violation."""
        left = self.sides - self.technology @ candidate.variables[:-1]
        answer, weight = optimize.linprog(self.second_costs, -self.recourse, -left), 1
        if answer.status != 0:
            elastic = np.c_[self.recourse, np.eye(len(left))]
            costs = np.r_[0 * self.second_costs, np.ones(len(left))]
            answer, weight = optimize.linprog(costs, -elastic, -left), 0
        prices = -answer.ineqlin.marginals
        entries = np.r_[prices @ self.technology, weight]
        return [mgen.Row(lower=prices @ self.sides, variables=entries)]
