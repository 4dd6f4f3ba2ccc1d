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
