"""Units, order and huge sides make no difference, and a wrong answer of the LP is caught."""

import numpy as np
import pytest
from random_semi_infinite import KINDS, checked_outcome

import mgen
from mgen.semi_infinite import finite
from mgen.semi_infinite.relaxation import Relaxation

HUGE = [1e8, 1e12, 1e15, 1e19, 1e20, 1e30, 1e300, np.inf]


def disc(radius=1.0):
    def constraints(t):
        return -np.c_[np.cos(t), np.sin(t)], -radius

    return mgen.ForAll(constraints, (-np.pi, np.pi), separate=lambda x: np.arctan2(x[1], x[0]))


def wedge(slopes):
    """slopes(t) @ x >= t, which is linear in t, so its ends separate exactly."""
    return mgen.ForAll(lambda t: (np.column_stack(slopes(t)), t), (0, 1), separate=lambda x: [0, 1])


@pytest.mark.parametrize("seed", range(2000, 2000 + 6 * len(KINDS)))
def test_a_disguised_program_has_the_same_answer(seed):
    assert checked_outcome(seed) != "unanswered"


@pytest.mark.parametrize("huge", HUGE)
def test_huge_sides_offer_no_far_vertex(huge):
    """Only x₀ + x₁ counts, so the optimal face reaches out to every huge side."""
    far = mgen.ForAll(lambda t: (np.c_[1 + t, -t], -huge), (0, 1), separate=lambda x: [0, 1])
    result = mgen.solve_semi_infinite(
        [0.3, 0.3], [wedge(lambda t: (2 + t, 2 + t)), far],
        A_ub=[[1, -2]], b_ub=[huge], bounds=(-huge, huge),
    )  # fmt: skip
    assert result.status == "optimal"
    assert (result.objective, result.bound) == pytest.approx((0.1, 0.1), rel=1e-11)


@pytest.mark.parametrize("huge", HUGE)
def test_a_huge_side_binds_where_nothing_else_does_unless_it_is_infinite(huge):
    family = wedge(lambda t: (2 + t, 0 * t))
    cap = mgen.ForAll(lambda t: (np.c_[0 * t, -1 - t], -huge), (0, 1), separate=lambda x: [0, 1])
    for families, arguments in [
        (family, {"bounds": (None, huge / 2 if huge < 1e20 else huge)}),
        (family, {"A_ub": [[0, 2]], "b_ub": [huge]}),
        ([family, cap], {}),
    ]:
        result = mgen.solve_semi_infinite([1, -1], families, **arguments)
        assert result.status == ("optimal" if huge < 1e20 else "unbounded")
        if huge < 1e20:
            assert result.x == pytest.approx([1 / 3, huge / 2], rel=1e-9)


@pytest.mark.parametrize("huge", HUGE)
def test_a_huge_side_on_part_of_the_interval_loosens_nothing(huge):
    def constraints(t):
        return np.c_[np.ones(len(t)), t], np.where(t <= 0.3137, np.exp(t), -huge)

    result = mgen.solve_semi_infinite([1, 0.2], mgen.ForAll(constraints, (0, 1)))
    assert result.status == "converged"
    assert result.objective == pytest.approx(1 + 0.2 * np.expm1(0.3137) / 0.3137, abs=1e-9)


@pytest.mark.parametrize("radius", 10.0 ** np.arange(-16, 17, 8))
def test_a_tiny_side_beside_a_large_solution(radius):
    result = mgen.solve_semi_infinite(
        [3, 4], disc(radius), bounds=(1e-12 * radius, None), maximize=True
    )
    assert result.status == "optimal"
    assert result.objective == pytest.approx(5 * radius, rel=1e-10, abs=0)


@pytest.mark.parametrize("power", range(-16, 17, 4))
def test_variables_that_share_no_row(power):
    family, unit = wedge(lambda t: (2 + t, 0 * t)), 10.0**power
    assert mgen.solve_semi_infinite([1, unit], family).status == "unbounded"
    result = mgen.solve_semi_infinite([1, unit], family, bounds=[(None, None), (-1 / unit, None)])
    assert (result.status, result.objective) == ("optimal", pytest.approx(-2 / 3))


@pytest.mark.parametrize(
    "side", [{"A_ub": [[1, 1]], "b_ub": [-1e20]}, {"A_eq": [[1, 1]], "b_eq": [1e30]}]
)
def test_an_infinite_side_that_nothing_meets_is_named(side):
    with pytest.raises(ValueError, match="no x can meet"):
        mgen.solve_semi_infinite([1, 1], disc(), **side)


LIES = {
    "infeasible": lambda claim: {"status": "infeasible"},
    "unbounded": lambda claim: {
        "status": "unbounded",
        "x": np.array([-1.0, 1.5]),
        "multipliers": 0 * claim.sides,
    },
    "not optimal": lambda claim: {"x": claim.x + 1},
    "outside a bound": lambda claim: {"x": claim.x + np.array([9, -5])},
}


@pytest.mark.parametrize("can_repair", [True, False])
@pytest.mark.parametrize("lie", LIES)
def test_a_wrong_answer_of_the_lp_is_repaired_or_not_claimed(lie, can_repair, monkeypatch):
    honest = Relaxation.solve

    def lying(self, deadline):
        claim = honest(self, deadline)
        vars(claim).update(LIES[lie](claim))
        return claim

    monkeypatch.setattr(Relaxation, "solve", lying)
    if not can_repair:
        monkeypatch.setattr(finite, "solve_checked", lambda *_: None)
    result = mgen.solve_semi_infinite([3, 1], wedge(lambda t: (2 + t, 2 + t)), bounds=(0, None))
    if can_repair:
        assert (result.status, result.objective) == ("optimal", pytest.approx(1 / 3))
    else:
        assert result.status == ("converged" if lie == "not optimal" else "stalled")
        assert (result.bound, result.ray) == (None, None)
        assert (result.objective is None) == (lie != "not optimal")


@pytest.mark.parametrize("huge", [1e8, 1e12, 1e19])
@pytest.mark.parametrize("size", [3, 6, 9])
def test_huge_bounds_do_not_catch_a_ray_that_a_cut_removes(size, huge):
    """Only the value at one point counts, so every relaxation without that point is unbounded."""
    family = mgen.ForAll(lambda t: (t[:, None] ** np.arange(size), np.tan(t)), (0, 1))
    result = mgen.solve_semi_infinite(0.3 ** np.arange(size), family, bounds=(-huge, huge))
    assert (result.status, result.objective) == ("converged", pytest.approx(np.tan(0.3), abs=1e-7))


def test_a_large_bound_makes_an_infimum_attained():
    family = mgen.ForAll(lambda t: (np.c_[np.ones(len(t)), t**2], t), (0, 1))
    result = mgen.solve_semi_infinite([1, 0], family, bounds=(-1e6, 1e6))
    assert (result.objective, result.bound) == pytest.approx((2.5e-7, 2.5e-7), rel=1e-3)


@pytest.mark.parametrize("size", range(2, 12))
def test_constraints_that_agree_but_for_rounding_are_not_infeasible(size):
    """Only one polynomial lies both above and below (t − ½)ⁿ."""
    families = [
        mgen.ForAll(lambda t, s=sign: (s * np.vander(t, size), s * (t - 0.5) ** (size - 1)), (0, 3))
        for sign in (1, -1)
    ]
    result = mgen.solve_semi_infinite(np.random.default_rng(size).normal(size=size), families)
    assert result.status == "converged"
    assert result.x == pytest.approx(np.poly([0.5] * (size - 1)), abs=1e-5)
