from dataclasses import dataclass

import numpy as np
import pytest
from reference import best_of, covering

import mgen

STABILIZERS = [None, mgen.Smoothing(), mgen.Smoothing(0.9), mgen.Proximal(), mgen.Proximal(0.01)]


@pytest.mark.parametrize("stabilization", STABILIZERS)
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("promise", [{}, {"min_column_cost": 1}, {"max_total_weight": 50}])
def test_every_stabilizer_reaches_the_optimum(stabilization, exact, promise):
    costs, matrix, demand, optimum = covering(seed=1)
    master, oracle = mgen.LinearMaster(demand, **promise), best_of(costs, matrix, exact=exact)
    result = mgen.solve(master, oracle, stabilization=stabilization)
    assert result.status == ("optimal" if exact else "converged")
    assert result.objective == pytest.approx(optimum, rel=2e-6)


def test_default_smoothing_saves_iterations_on_a_curved_set():
    target = np.random.default_rng(0).normal(size=12)

    def unit_vectors(duals):
        direction = duals.rows / np.linalg.norm(duals.rows)
        return mgen.Priced([mgen.Column(1, direction)], exact=True)

    def iterations(**options):
        master = mgen.LinearMaster(target, target, min_column_cost=1)
        result = mgen.solve(master, unit_vectors, gap=1e-4, **options)
        assert result.objective == pytest.approx(np.linalg.norm(target), rel=1e-4)
        return len(result.history)

    assert iterations() < 0.7 * iterations(stabilization=None)


def test_a_users_own_stabilizer_is_used():
    class Shrinking(mgen.Stabilizer):
        def pricing_points(self, master_duals):
            points.append(master_duals.scaled(0.9))
            yield points[-1]
            yield master_duals

    points = []
    costs, matrix, demand, optimum = covering()
    result = mgen.solve(
        mgen.LinearMaster(demand), best_of(costs, matrix), stabilization=Shrinking()
    )
    assert points
    assert result.bound == pytest.approx(optimum)


@pytest.mark.parametrize("recomputes", [False, True])
def test_a_subclass_of_duals_never_goes_stale(recomputes):
    costs, matrix, demand, optimum = covering()

    @dataclass(eq=False)
    class Prices(mgen.Duals):
        worth: object = None

    class FreshPrices(Prices):
        def recompute(self):
            moved.append(self)
            self.worth = self.rows @ matrix

    class Master(mgen.LinearMaster):
        def solve(self, request):
            solution = super().solve(request)
            duals, kind = solution.duals, FreshPrices if recomputes else Prices
            own = duals.rows, duals.cost_weight, duals.blocks, duals.objective
            solution.duals = kind(*own, worth=duals.rows @ matrix)
            return solution

    def oracle(duals):
        assert duals.worth == pytest.approx(duals.rows @ matrix)
        best = np.argmin(duals.cost_weight * costs - duals.worth)
        return mgen.Priced([mgen.Column(costs[best], matrix[:, best])], exact=True)

    moved = []
    assert mgen.solve(Master(demand, min_column_cost=1), oracle).objective == pytest.approx(optimum)
    assert bool(moved) == recomputes


def test_costs_break_the_ties_of_an_infeasible_master():
    oracle = best_of(np.array([9.0, 5.0, 1.0, 7.0]), np.ones((1, 4)))
    result = mgen.solve(mgen.LinearMaster([1]), oracle)
    assert [column.cost for column in result.columns] == [1]
