import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import mgen
from mgen.problems import color_graph, cutting_stock, generalized_assignment
from mgen.problems.coloring.independent_sets import heaviest_set
from mgen.problems.coloring.solve import IndependentSets

seeds = st.integers(0, 10**6)


def subsets(size):
    return np.array(list(itertools.product((0, 1), repeat=size)))


def fewest_covering(sets, is_whole=True):
    ones = np.ones(len(sets))
    return optimize.milp(ones, constraints=(sets.T, 1, np.inf), integrality=is_whole * ones).fun


@given(seeds)
def test_cutting_stock_cuts_exactly_the_demand_from_the_fewest_rolls(seed):
    rng = np.random.default_rng(seed)
    widths, demand = rng.integers(20, 60, 5), rng.integers(1, 3, 5)
    items = widths.repeat(demand)
    result = cutting_stock(widths, 100, demand)
    sets = subsets(len(items))
    assert result.status == "optimal"
    assert result.objective == round(fewest_covering(sets[sets @ items <= 100]))
    assert sum(pattern["count"] for pattern in result.solution) == result.objective
    assert all(sum(pattern["items"]) <= 100 for pattern in result.solution)
    cut = Counter(item for p in result.solution for item in p["items"] * p["count"])
    assert cut == Counter(items.tolist())


def test_decimal_widths_fit_as_they_do_on_paper():
    assert cutting_stock([0.1, 0.2], 0.3).solution == [{"count": 1, "items": [0.2, 0.1]}]


def test_a_width_beyond_the_roll_is_named():
    with pytest.raises(ValueError, match="width 11"):
        cutting_stock([3, 11], 10)


@given(seeds, st.booleans())
def test_assignment_matches_enumeration(seed, maximize):
    rng = np.random.default_rng(seed)
    costs, use = rng.integers(1, 30, (2, 3, 7))
    capacities = rng.integers(15, 40, 3)
    plans = np.array(list(itertools.product(range(3), repeat=7)))
    loads = np.array([(plans == agent) @ use[agent] for agent in range(3)]).T
    values = costs[plans, np.arange(7)].sum(axis=1)[(loads <= capacities).all(axis=1)]
    result = generalized_assignment(costs, use, capacities, maximize=maximize)
    assert result.status == ("optimal" if len(values) else "infeasible")
    if len(values):
        best = values.max() if maximize else values.min()
        assert result.objective == costs[result.solution, np.arange(7)].sum() == best


def test_a_slow_root_goes_on_in_boxes_to_the_same_optimum():
    rng = np.random.default_rng(1)
    costs, use = rng.integers(10, 50, (3, 45)), rng.integers(5, 25, (3, 45))
    capacities = 0.8 * use.sum(axis=1) // 3
    once = np.tile(np.eye(45), 3), 1, 1
    room = np.kron(np.eye(3), np.ones(45)) * use.ravel(), -np.inf, capacities
    reference = optimize.milp(costs.ravel(), constraints=[once, room], integrality=np.ones(135))
    result = generalized_assignment(costs, use, capacities)
    assert (result.status, result.objective) == ("optimal", round(reference.fun))


def random_graph(rng, size):
    upper = np.triu(rng.random((size, size)) < rng.random(), 1)
    sets = subsets(size)
    return upper, sets[((sets @ upper) * sets).sum(axis=1) == 0]


@given(seeds)
def test_colourings_and_their_bounds_match_the_whole_program(seed):
    upper, independent = random_graph(np.random.default_rng(seed), 10)
    result = color_graph(np.argwhere(upper), 10)
    colors = np.array(result.solution)
    assert result.status == "optimal"
    assert result.objective == colors.max() + 1 == round(fewest_covering(independent))
    assert not (upper & (colors[:, None] == colors)).any()
    relaxed = color_graph(np.argwhere(upper), 10, relax=True)
    assert relaxed.bound == pytest.approx(fewest_covering(independent, is_whole=False), rel=1e-5)


@given(seeds)
def test_the_heaviest_independent_set_is_found(seed):
    rng = np.random.default_rng(seed)
    upper, independent = random_graph(rng, 11)
    weights = np.r_[0, rng.random(10)]
    sets, is_exact = heaviest_set(upper | upper.T, weights, 0.0, np.inf)
    assert is_exact
    assert (sets @ weights).max() == pytest.approx((independent @ weights).max())


def test_the_groetzsch_graph_needs_four_colours_though_its_lp_needs_under_three():
    ring = [(vertex, (vertex + 1) % 5) for vertex in range(5)]
    edges = [*ring, *((a + 5, b) for a, b in ring), *((a, b + 5) for a, b in ring)]
    edges += [(10, vertex + 5) for vertex in range(5)]
    assert color_graph(edges, 11, relax=True).objective == pytest.approx(2.9)
    result = color_graph(edges, 11)
    assert (result.status, result.objective) == ("optimal", 4)


@pytest.mark.parametrize("seed", range(12))
def test_demands_of_billions_are_cut_exactly(seed):
    random = np.random.default_rng(seed)
    widths, demand = random.permutation(60)[:15] + 10, random.integers(1, 10 ** (7 + seed % 6), 15)
    result = cutting_stock(widths, 100, demand, max_nodes=50)
    assert result.status == "optimal"
    for width, wanted in zip(widths, demand, strict=True):
        assert sum(row["count"] * row["items"].count(width) for row in result.solution) == wanted


@pytest.mark.parametrize("unit", [*10.0 ** np.arange(-8, 9, 2), 1e-30, 1e30, np.pi, 1e-8 / 3])
def test_the_widths_unit_makes_no_difference(unit):
    widths, demand = np.array([45, 36, 31, 19, 55]), [9, 6, 8, 7, 9]
    result = cutting_stock(widths * unit, 100 * unit, demand)
    assert (result.status, result.objective) == (
        "optimal",
        cutting_stock(widths, 100, demand).bound,
    )
    assert all(round(sum(pattern["items"]) / unit) <= 100 for pattern in result.solution)
    assert cutting_stock(np.array([0.5, 0.5 + 1e-13]) * unit, unit).objective == 2


@pytest.mark.parametrize("size", [10**8, 10**14])
@pytest.mark.parametrize("seed", range(8))
def test_near_ties_never_overfill_a_roll(seed, size):
    random = np.random.default_rng(seed)
    items = random.integers(4, 12, 9) * size + random.integers(-1, 2, 9)
    result, sets = cutting_stock(items, 20 * size), subsets(9)
    assert result.status == "optimal"
    assert result.objective == round(fewest_covering(sets[sets @ items <= 20 * size]))
    assert all(sum(pattern["items"]) <= 20 * size for pattern in result.solution)


def test_a_million_pieces_on_one_long_roll():
    assert cutting_stock([1, 10**9], 10**9, [10**6, 1]).solution == [
        {"count": 1, "items": [10**9]},
        {"count": 1, "items": [1] * 10**6},
    ]


def test_a_start_that_breaks_the_problem_is_not_returned():
    rolls = cutting_stock([6, 5], 10, start=[(mgen.Column(1, [1, 1]), 1)])
    assert (rolls.objective, len(rolls.solution)) == (2, 2)
    assert "overfills" in rolls.message
    ring = [(vertex, (vertex + 1) % 5) for vertex in range(5)]
    colors = color_graph(ring, 5, start=[(mgen.Column(1, np.ones(5)), 1)])
    assert (colors.status, colors.objective) == ("stalled", 3)
    assert all(colors.solution[first] != colors.solution[second] for first, second in ring)


def test_sets_from_another_graph_are_refused():
    oracle = IndependentSets(np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], dtype=bool))
    assert oracle.revalidate(mgen.Column(0, [1, 0, 1])).cost == 1
    for foreign in ([1, 1, 0], [2, 0, 0], {3: 1}):
        assert oracle.revalidate(mgen.Column(1, foreign)) is None


def test_isolated_vertices_get_a_colour_but_no_row():
    result = color_graph([(7, 999_999)], 10**6)
    assert (result.status, result.objective, len(result.duals.rows)) == ("optimal", 2, 2)
    assert len(result.solution) == 10**6
    assert {result.solution[7], result.solution[-1]} == set(result.solution) == {0, 1}
    assert color_graph([], 9).solution == [0] * 9

    ring = [(10 * vertex, 10 * ((vertex + 1) % 5)) for vertex in range(5)]
    covered = np.zeros(50)
    for part in color_graph(ring, 50, relax=True).solution:
        covered[part["vertices"]] += part["weight"]
        assert not any({*edge} <= {*part["vertices"]} for edge in ring)
    assert covered == pytest.approx(1)


def test_too_many_joined_vertices_are_refused():
    with pytest.raises(ValueError, match="5,000 vertices may have an edge"):
        color_graph(np.arange(6000).reshape(-1, 2), 6000)
