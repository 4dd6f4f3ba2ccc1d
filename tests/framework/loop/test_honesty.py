"""Oracles that misbehave, and what the loop may then claim."""

import numpy as np
import pytest
from reference import best_of, covering

import mgen


def started_master(**options):
    return mgen.LinearMaster([1, 1], columns=[mgen.Column(2, [1, 1])], **options)


@pytest.mark.parametrize(("exact", "status"), [(True, "optimal"), (False, "converged")])
def test_a_repeated_column_ends_the_run_at_once(exact, status):
    master = started_master()
    result = mgen.solve(master, lambda duals: mgen.Priced([mgen.Column(2, [1, 1])], exact=exact))
    assert (result.status, len(result.history), len(master.columns)) == (status, 1, 1)


def test_a_held_column_that_seems_to_improve_stalls():
    class WrongDuals(mgen.MasterProblem):
        def solve(self, request):
            return mgen.MasterSolution(5.0, np.ones(len(self.columns)), mgen.Duals([9.0]))

    result = mgen.solve(WrongDuals(), lambda duals: mgen.Priced([mgen.Column(1, [1])], exact=True))
    assert (result.status, result.bound) == ("stalled", None)
    assert len(result.history) <= 4


def test_a_column_that_does_not_improve_is_not_added():
    master, random = started_master(), np.random.default_rng(0)
    result = mgen.solve(master, lambda duals: mgen.Priced([mgen.Column(9, random.random(2))]))
    assert (result.status, len(master.columns)) == ("converged", 1)


def test_duplicates_in_one_answer_are_added_once():
    master = started_master()
    mgen.solve(master, lambda duals: mgen.Priced([mgen.Column(1, [1, 1]) for _ in range(3)]))
    assert len(master.columns) == 2


def test_a_heuristic_proves_nothing():
    costs, matrix, demand, optimum = covering()
    master = mgen.LinearMaster(demand, min_column_cost=1)
    result = mgen.solve(master, best_of(costs, matrix, exact=False))
    assert (result.status, result.bound, result.gap) == ("converged", None, None)
    assert result.objective == pytest.approx(optimum)


def test_a_bound_without_a_column_is_kept():
    master = started_master(max_total_weight=2)
    result = mgen.solve(master, lambda duals: mgen.Priced([], reduced_cost_bound=-0.25))
    assert (result.status, result.objective, result.bound) == ("converged", 2, 1.5)


def test_one_heuristic_among_the_oracles_forbids_a_proof():
    costs, matrix, demand, optimum = covering()
    first = best_of(costs[:100], matrix[:, :100])
    for exact, status in [(True, "optimal"), (False, "converged")]:
        second = best_of(costs[100:], matrix[:, 100:], exact=exact)
        result = mgen.solve(mgen.LinearMaster(demand), [first, second])
        assert (result.status, result.objective) == (status, pytest.approx(optimum))


def test_a_beaten_bound_names_the_oracle():
    answers = iter([[(1.5, [1, 0]), (1.5, [0, 1])], [(0.5, [1, 1])]])

    def boaster(duals):
        return mgen.Priced([mgen.Column(*column) for column in next(answers)], exact=True)

    with pytest.raises(mgen.OracleError, match="boaster is beaten") as caught:
        mgen.solve(started_master(max_total_weight=1), boaster)
    assert caught.value.partial_result.bound is None
    assert caught.value.partial_result.objective == pytest.approx(0.5)


def test_a_bound_above_the_oracles_own_column_is_refused():
    def confused(duals):
        return mgen.Priced([mgen.Column(1, [1, 1])], reduced_cost_bound=0)

    with pytest.raises(mgen.OracleError, match="confused claims"):
        mgen.solve(started_master(), confused)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (mgen.Priced([mgen.Column(1, [np.nan, 1])]), "coefficients hold NaN"),
        (mgen.Priced([mgen.Column(1, [np.inf, np.inf])]), "coefficients hold NaN or infinity"),
        (mgen.Priced([mgen.Column(np.nan, [1, 1])]), "cost is NaN"),
        (mgen.Priced([mgen.Column(1, [1, 1, 1])]), r"shape \(3,\), but the master has 2 rows"),
        (mgen.Priced([mgen.Column(1, {2: 1})]), "row outside"),
        (mgen.Priced([mgen.Column(1, {-1: 1})]), "row outside"),
        (mgen.Priced([(1, [1, 1])]), "tuple, not an mgen.Column"),
        (mgen.Priced([], reduced_cost_bound=np.nan), "NaN"),
        (None, "returned NoneType"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_bad_answer_names_the_oracle_and_the_fault(answer, fault):
    class Sloppy(mgen.PricingOracle):
        def price(self, duals):
            return answer

    with pytest.raises(mgen.OracleError, match=f"Sloppy.*{fault}"):
        mgen.solve(started_master(), Sloppy())


@pytest.mark.parametrize(("exact", "status"), [(True, "infeasible"), (False, "stalled")])
def test_infeasibility_needs_proof(exact, status):
    matrix = np.array([[1.0, 2.0], [0.0, 0.0]])
    result = mgen.solve(mgen.LinearMaster([1, 1]), best_of(np.ones(2), matrix, exact=exact))
    assert (result.status, result.objective, result.bound) == (status, None, None)
    if exact:
        assert (result.duals.rows @ matrix <= 0).all()
        assert result.duals.rows.sum() > 0
    else:
        assert "undecided" in result.message


def test_a_flat_objective_is_never_optimal():
    def endless(duals):
        # Each column improves at the duals, yet covers one row only and so is never used.
        row = int(duals.rows.argmax())
        coefficients = np.full(2, -1e3 * (len(master.columns) + 1))
        coefficients[row] = 2
        return mgen.Priced([mgen.Column(1, coefficients)], reduced_cost_bound=-10)

    class Flat(mgen.MasterProblem):
        max_total_weight = 1

        def solve(self, request):
            return mgen.MasterSolution(2.0, np.ones(len(self.columns)), mgen.Duals([2.0, 0.0]))

    master = Flat()
    result = mgen.solve(master, endless, patience=400)
    assert result.status == "stalled"
    assert len(result.history) > 400


def test_an_oracle_may_edit_its_duals():
    costs, matrix, demand, optimum = covering()

    def untidy(duals):
        answer = best_of(costs, matrix)(duals)
        duals.rows[:] = 0
        return answer

    assert mgen.solve(mgen.LinearMaster(demand), untidy).bound == pytest.approx(optimum)


def test_a_malformed_master_is_named():
    class Forgetful(mgen.MasterProblem):
        def solve(self, request):
            return mgen.MasterSolution(1.0, np.ones(3), mgen.Duals([1.0]))

    with pytest.raises(mgen.MasterError, match="Forgetful returned 3 weights for 0 columns"):
        mgen.solve(Forgetful(), lambda duals: mgen.Priced([]))
