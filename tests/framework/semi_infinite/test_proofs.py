"""What each status proves."""

import numpy as np
import pytest

import mgen


def disc(t):
    return -np.c_[np.cos(t), np.sin(t)], -1


def angle(x):
    return np.arctan2(x[1], x[0])


def spike(width, centre=0.61803):
    return lambda t: (np.ones((len(t), 1)), np.maximum(1 - np.abs(t - centre) / width, 0))


PROOFS = [({}, "converged"), ({"separate": angle}, "optimal"), ({"lipschitz": 1}, "optimal")]


@pytest.mark.parametrize(("proof", "status"), PROOFS)
def test_only_a_proof_gives_optimal(proof, status):
    family = mgen.ForAll(disc, (-np.pi, np.pi), **proof)
    result = mgen.solve_semi_infinite([3, 4], family, maximize=True)
    assert result.status == status
    assert result.objective == pytest.approx(5, abs=1e-10)
    assert result.bound >= result.objective
    if proof:
        assert np.hypot(*result.x) - 1 - 1e-15 <= result.proven_violation <= 1.001e-6
    else:
        assert result.proven_violation is None


def test_every_family_needs_a_proof():
    families = [mgen.ForAll(disc, (-np.pi, np.pi), separate=angle), mgen.ForAll(disc, (0, 1))]
    assert mgen.solve_semi_infinite([3, 4], families).status == "converged"


def test_the_run_goes_on_with_what_the_check_finds():
    result = mgen.solve_semi_infinite([1], mgen.ForAll(spike(4e-4), (0, 1)))
    assert result.objective == pytest.approx(1, abs=1e-10)
    assert result.history[0].bound == 0


def test_branch_and_bound_finds_what_no_grid_sees():
    def hidden(t):
        rows, sides = spike(1e-5)(t)
        return rows, np.maximum(sides, 0.5 - t)

    assert mgen.solve_semi_infinite([1], mgen.ForAll(hidden, (0, 1))).status == "converged"
    result = mgen.solve_semi_infinite([1], mgen.ForAll(hidden, (0, 1), lipschitz=[0, 1e5]))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(1, abs=1e-6)


def test_a_proof_that_is_too_much_work_is_given_up():
    def dome(t):
        return np.ones((len(t), 1)), 1 - (t**2).sum(axis=1)

    def solve(tolerance):
        family = mgen.ForAll(dome, [(-1, 1)] * 2, lipschitz=[0, 3], proof_tolerance=tolerance)
        return mgen.solve_semi_infinite([1], family)

    assert solve(1e-3).status == "optimal"
    result = solve(1e-9)
    assert (result.status, result.proven_violation) == ("converged", None)
    assert "proof_tolerance" in result.message


def test_false_proofs_are_refused():
    with pytest.raises(ValueError, match="too small: column 0 of A"):
        mgen.solve_semi_infinite([3, 4], mgen.ForAll(disc, (-3, 3), lipschitz=0.5))
    with pytest.raises(mgen.OracleError, match=r"disc.*not exact"):
        mgen.solve_semi_infinite([3, 4], mgen.ForAll(disc, (-3, 3), separate=lambda x: 0))
    with pytest.raises(ValueError, match="inside `over`"):
        mgen.solve_semi_infinite([3, 4], mgen.ForAll(disc, (0, 1), separate=lambda x: 2))


def test_an_unbounded_first_relaxation():
    def narrow(t):
        return -np.maximum(1 - np.abs(t[:, None] - 0.61803) / 0.002, 0), -1

    result = mgen.solve_semi_infinite([-1], mgen.ForAll(narrow, (0, 1)))
    assert result.history[0].bound is None
    assert result.status == "converged"
    assert result.x == pytest.approx([1], abs=1e-10)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("height", [0.999999, 0.5])
def test_infeasible(scale, height):
    family = mgen.ForAll(lambda t: (np.ones((len(t), 1)), scale * np.sin(t)), (0, 3))
    result = mgen.solve_semi_infinite([1], family, bounds=(None, scale * height))
    assert result.status == "infeasible"
    assert (result.x, result.objective, result.bound) == (None, None, None)


def test_a_constraint_without_variables_can_be_infeasible():
    family = mgen.ForAll(lambda t: (0 * t[:, None], t - 0.5), (0, 1))
    assert mgen.solve_semi_infinite([1], family).status == "infeasible"


def test_constraints_that_leave_one_point_are_feasible():
    def side(sign):
        return mgen.ForAll(lambda t: (sign * np.vander(t, 8), sign * (t - 0.1) ** 7), (0, 1))

    result = mgen.solve_semi_infinite(np.ones(8), [side(1), side(-1)])
    assert result.status == "converged"
    assert result.objective == pytest.approx(0.9**7)


@pytest.mark.parametrize(
    ("proof", "status"),
    [
        ({}, "stalled"),
        ({"separate": lambda x: [0, 1]}, "unbounded"),
        ({"lipschitz": [0, 1, 1]}, "unbounded"),
    ],
)
def test_unbounded_needs_proof(proof, status):
    family = mgen.ForAll(lambda t: (np.c_[np.ones(len(t)), 1 + t], t), (0, 1), **proof)
    result = mgen.solve_semi_infinite([-1, -1.5], family)
    assert result.status == status
    rows, sides = family.constraints(np.array([0.0, 1.0]))
    assert (rows @ result.x >= sides - 1e-12).all()
    assert (rows @ result.ray >= -1e-12).all()
    assert result.ray @ [-1, -1.5] < 0
    assert result.bound is None


def test_a_ray_of_an_infeasible_program_is_not_unbounded():
    family = mgen.ForAll(lambda t: (np.c_[0 * t, t], 1), (-1, 1), lipschitz=[0, 1, 0])
    assert mgen.solve_semi_infinite([1, 0], family).status == "infeasible"


def test_an_infimum_that_is_not_attained_is_not_optimal():
    """x0 + x1 t² >= t lets x0 come as near 0 as it likes."""

    def lowest(x):
        return [0, 1, np.clip(0.5 / x[1], 0, 1) if x[1] > 0 else 0]

    family = mgen.ForAll(lambda t: (np.c_[np.ones(len(t)), t**2], t), (0, 1), separate=lowest)
    result = mgen.solve_semi_infinite([1, 0], family)
    assert (result.status, result.bound) == ("converged", None)
    assert 0 < result.objective < 1e-3


def test_a_slight_slope_without_end_is_not_optimal():
    family = mgen.ForAll(lambda t: (np.c_[1 + t, 0 * t], t), (0, 1), lipschitz=[1, 0, 1])
    result = mgen.solve_semi_infinite([1, -1e-10], family)
    assert result.status != "optimal"
    assert result.bound is None


def test_a_bounded_program_whose_relaxations_are_all_unbounded():
    family = mgen.ForAll(lambda t: (np.c_[t**2, t], -(t**3)), (0, 1))
    result = mgen.solve_semi_infinite([0, 1], family)
    assert result.status == "converged"
    assert result.objective == pytest.approx(0, abs=1e-7)


def test_a_lipschitz_constant_proves_a_ray_inside_a_round_cone():
    def cone(t):
        return np.c_[np.ones(len(t)), np.cos(t), np.sin(t)], 0

    result = mgen.solve_semi_infinite([1, 2, 1], mgen.ForAll(cone, (0, 7), lipschitz=[0, 1, 1, 0]))
    assert result.status == "unbounded"
    assert result.ray[0] > np.hypot(*result.ray[1:])
