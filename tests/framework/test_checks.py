import numpy as np
import pytest
from reference import all_patterns, best_of, covering, random_triplets
from scipy.optimize import linprog
from scipy.special import logsumexp, softmax

import mgen
from mgen.problems.psdboost.rows import TripletRows

COSTS, MATRIX, DEMAND, _ = covering()
WIDTHS, ORDERS = np.array([45, 36, 31, 14]), [97, 610, 395, 211]
PATTERNS = all_patterns(WIDTHS, 100)
ROWS = TripletRows(*random_triplets(0, 30, 5, 40))

SOUND = {
    "covering": lambda: (mgen.LinearMaster(DEMAND, min_column_cost=1), best_of(COSTS, MATRIX)),
    "packing": lambda: (
        mgen.LinearMaster(row_upper=DEMAND, maximize=True, blocks=[mgen.Block(2), mgen.Block()]),
        [best_of(COSTS, MATRIX), mgen.CandidateOracle(COSTS / 2, MATRIX / 3)],
    ),
    "heuristic": lambda: (mgen.LinearMaster(DEMAND), best_of(COSTS, MATRIX, exact=False)),
    "knapsack": lambda: (mgen.LinearMaster(ORDERS), mgen.KnapsackOracle(WIDTHS, 100)),
    "margin": lambda: (mgen.SoftMarginMaster(40, 0.3), mgen.EigenvectorOracle(ROWS)),
    "factored": lambda: (mgen.FactoredMarginMaster(ROWS, 0.3), mgen.EigenvectorOracle(ROWS, 2)),
    "hull": lambda: (mgen.ConvexHullMaster(logsumexp, softmax, DEMAND), best_of(COSTS, MATRIX)),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_plugins_pass(name):
    master, oracles = SOUND[name]()
    assert mgen.check_oracle(oracles, master, n_trials=30) is None
    assert mgen.check_master(*SOUND[name]()) is None


def chooser(score, costs=COSTS, matrix=MATRIX):
    def chosen(duals):
        best = np.argmin(score(duals))
        return mgen.Priced([mgen.Column(costs[best], matrix[:, best])], exact=True)

    return chosen


def greedy(duals):
    counts, room = np.zeros(4), 100
    for item in np.argsort(-duals.rows / WIDTHS):
        counts[item], room = divmod(room, WIDTHS[item])
    return mgen.Priced([mgen.Column(1, counts)], exact=True)


def forgets_the_block(duals):
    (column,) = best_of(COSTS, MATRIX)(duals).columns
    bound = duals.cost_weight * column.cost - duals.rows @ column.coefficients
    return mgen.Priced([column], reduced_cost_bound=bound)


@pytest.mark.parametrize(
    ("master", "oracle", "fault"),
    [
        ({"row_lower": DEMAND}, chooser(lambda d: COSTS + d.rows @ MATRIX), "wrong sign"),
        (
            {"row_lower": ORDERS},
            chooser(lambda d: d.rows @ PATTERNS, np.ones(PATTERNS.shape[1]), PATTERNS),
            "wrong sign",
        ),
        (
            {"row_upper": DEMAND, "maximize": True},
            chooser(lambda d: COSTS - d.rows @ MATRIX),
            "ignores duals.cost_weight",
        ),
        ({"row_lower": ORDERS}, greedy, "claims exact=True falsely"),
        ({"row_lower": DEMAND / 10, "blocks": 1}, forgets_the_block, "invalid reduced_cost_bound"),
        ({"row_lower": DEMAND}, lambda d: mgen.Priced([mgen.Column(1, MATRIX[:, :1])]), "shape"),
    ],
)
def test_faulty_oracles_are_caught(master, oracle, fault):
    with pytest.raises(mgen.OracleError, match=fault):
        mgen.check_oracle(oracle, mgen.LinearMaster(**master))


class Covering(mgen.MasterProblem):
    """Minimise cost, with each unit of unmet demand charged 10."""

    def __init__(self, spoil):
        self.spoil = spoil

    def solve(self, request):
        matrix = np.column_stack([np.eye(12), *(column.coefficients for column in self.columns)])
        answer = linprog([10] * 12 + [column.cost for column in self.columns], -matrix, -DEMAND)
        duals = mgen.Duals(-answer.ineqlin.marginals)
        return mgen.MasterSolution(answer.fun, answer.x[12:], self.spoil(duals))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda duals: duals.replace(rows=duals.rows * 2), "do not fit its weights"),
        (lambda duals: duals.replace(rows=duals.rows[:, None]), "flatten"),
        (lambda duals: duals.replace(blocks=np.ones(1)), "1 block duals for 0 blocks"),
        (lambda duals: duals.replace(objective=1e3), "invalid bound"),
        (lambda duals: duals.replace(rows=-duals.rows), "wrong sign: negate duals.rows"),
    ],
)
def test_faulty_masters_are_caught(spoil, fault):
    mgen.check_master(Covering(lambda duals: duals), best_of(COSTS, MATRIX))
    with pytest.raises(mgen.MasterError, match=fault):
        mgen.check_master(Covering(spoil), best_of(COSTS, MATRIX))


@pytest.mark.parametrize(
    ("row_sign", "block_sign", "fault"),
    [(-1, 1, "duals.rows"), (1, -1, "duals.blocks"), (-1, -1, "all its duals")],
)
def test_the_wrong_sign_is_named_in_a_master_with_a_block(row_sign, block_sign, fault):
    class Turned(mgen.ConvexHullMaster):
        def solve(self, request):
            solution = super().solve(request)
            if self.columns:
                solution.duals.rows *= row_sign
                solution.duals.blocks *= block_sign
            return solution

    with pytest.raises(mgen.MasterError, match=f"negate {fault}"):
        mgen.check_master(Turned(logsumexp, softmax, DEMAND), best_of(0 * COSTS, MATRIX))


def test_an_oracle_that_never_changes_its_answer_is_questioned():
    def constant(duals):
        return mgen.Priced([mgen.Column(1, MATRIX[:, 0])], exact=True)

    with pytest.warns(UserWarning, match="same answer for all duals"):
        mgen.check_oracle(constant, mgen.LinearMaster(DEMAND))


class Patterns(mgen.PricingOracle):
    """It keeps none of the promises that it is given."""

    def __init__(self, **promises):
        vars(self).update(promises)
        self.best = best_of(*covering()[:2])

    def price(self, duals):
        return self.best(duals)


class Forgetful(Patterns):
    def revalidate(self, column):
        return None


class Misreading(Patterns):
    def price(self, duals):
        return self.best(duals.replace(rows=duals.rows + 0 * duals.added_duals.sum()))


@pytest.mark.parametrize(
    ("oracle", "options", "words"),
    [
        (Patterns(obeys_boxes=True), {}, "against|did not price"),
        (Patterns(obeys_limits=True), {}, "limits"),
        (Patterns(has_whole_costs=True), {}, "has_whole_costs"),
        (Patterns(), {"rows": [mgen.Row(lambda column: 1, upper=3)]}, "did not price"),
        (Patterns(), {"decisions": [mgen.Apart(0, 1)]}, "against Apart"),
        (Forgetful(), {}, "revalidates"),
        (Misreading(), {}, "(?s)exact=True falsely.*with the duals"),
    ],
)
def test_what_an_oracle_promises_a_tree_is_checked(oracle, options, words):
    with pytest.raises(mgen.OracleError, match=words):
        mgen.check_oracle(oracle, mgen.LinearMaster(covering()[2]), **options)


class DropsRows(mgen.LinearMaster):
    def add_rows(self, rows):
        pass


class DropsAggregates(mgen.LinearMaster):
    def add_columns(self, columns):
        super().add_columns([c.parts[0] if hasattr(c, "parts") else c for c in columns])


class EditsColumns(mgen.LinearMaster):
    def solve(self, request):
        self.columns[:] = [column.replace() for column in self.columns]
        return super().solve(request)


@pytest.mark.parametrize(
    ("kind", "words"),
    [(DropsRows, "added_rows"), (DropsAggregates, "aggregate"), (EditsColumns, "new list")],
)
def test_a_masters_rows_aggregates_and_moves_are_checked(kind, words):
    costs, matrix, demand, _ = covering()
    with pytest.raises(mgen.MasterError, match=words):
        mgen.check_master(kind(demand), best_of(costs, matrix))


def test_the_built_in_oracles_pass_under_rows_decisions_and_limits():
    costs, matrix, demand, _ = covering()
    knapsack = mgen.KnapsackOracle(np.arange(20, 32), 100)
    candidates = mgen.CandidateOracle(costs, matrix)
    for oracle in (knapsack, mgen.ColumnPool(knapsack), mgen.Cascade(Patterns(), candidates)):
        assert mgen.check_oracle(oracle, mgen.LinearMaster(demand), n_trials=60) is None
