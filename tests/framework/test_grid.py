"""Every kind of column, with every feature, on one set-partitioning problem."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from random_partitions import partitioning_optimum, random_partitioning
from reference import whole_lp
from scipy import sparse

import mgen

COSTS, MATRIX = random_partitioning(7, n_rows=9)
ONES = np.ones(len(MATRIX))
LP_OPTIMUM, OPTIMUM = whole_lp(COSTS, MATRIX, ONES, ONES)[1], partitioning_optimum(COSTS, MATRIX)


class Crew(mgen.Column):
    def plain(self):
        return mgen.Column(self.cost, self.coefficients, payload=self.payload)


def as_dict(entries):
    return dict.fromkeys(entries.nonzero()[0].tolist(), 1)


KINDS = {
    "dense": lambda cost, entries, number: mgen.Column(cost, entries, payload=number),
    "dict": lambda cost, entries, number: mgen.Column(cost, as_dict(entries), payload=number),
    "sparse": lambda cost, entries, number: mgen.Column(
        cost, sparse.coo_array(entries), payload=number
    ),
    "subclass": lambda cost, entries, number: Crew(cost, entries, payload=number),
    "point": lambda cost, entries, number: mgen.Point(cost, entries, entries, payload=number),
    "sparse point": lambda cost, entries, number: mgen.Point(
        cost, as_dict(entries), as_dict(entries), payload=number
    ),
}


class Listed(mgen.PricingOracle):
    obeys_boxes = has_whole_costs = True

    def __init__(self, kind):
        self.columns = list(map(KINDS[kind], COSTS, MATRIX.T, range(len(COSTS)), strict=True))

    def price(self, duals):
        best = sorted(self.columns, key=duals.column_cost)[:6]
        return mgen.Priced([c for c in best if duals.column_cost(c) < np.inf], exact=True)


FEATURES = {
    "plain": lambda master, folder, threads: {},
    "cuts": lambda master, folder, threads: {"cuts": mgen.SubsetRowCuts(master, max_cuts=2)},
    "aggregation": lambda master, folder, threads: {"max_columns": 6},
    "checkpoint": lambda master, folder, threads: {"checkpoint": folder / "run", "resume": True},
    "executor": lambda master, folder, threads: {"executor": threads},
    "smoothing": lambda master, folder, threads: {"stabilization": mgen.Smoothing(0.8)},
    "proximal": lambda master, folder, threads: {"stabilization": mgen.Proximal()},
}


def test_the_problem_needs_branching():
    assert LP_OPTIMUM < OPTIMUM - 1


@pytest.mark.filterwarnings("ignore::mgen.ColumnLimitWarning")
@pytest.mark.parametrize("feature", [*FEATURES, "all"])
@pytest.mark.parametrize("kind", KINDS)
def test_branching_finds_the_optimum(kind, feature, tmp_path):
    for _ in range(2 if feature in ("checkpoint", "all") else 1):
        master, options = mgen.LinearMaster(ONES, ONES), {}
        with ThreadPoolExecutor(2) as threads:
            for name in FEATURES if feature == "all" else [feature]:
                options |= FEATURES[name](master, tmp_path, threads)
            rule = mgen.VariableBranching() if "point" in kind else mgen.RyanFoster()
            result = mgen.solve_integer(master, Listed(kind), branching=rule, **options)
        assert (result.status, result.objective) == ("optimal", OPTIMUM)
        assert (
            MATRIX[:, [column.payload for column in result.columns]] @ result.weights == 1
        ).all()
        assert any(record.cuts for record in result.history) == ("cuts" in options)
        assert mgen.solve(master, Listed(kind)).objective == pytest.approx(LP_OPTIMUM)


@pytest.mark.filterwarnings("ignore::mgen.ColumnLimitWarning")
@pytest.mark.parametrize("feature", [name for name in FEATURES if name != "cuts"])
@pytest.mark.parametrize("kind", KINDS)
def test_lazy_rows_of_every_kind_find_the_lps_optimum(kind, feature, tmp_path):
    coefficients = [
        mgen.SubsetRow((0, 1, 2)),
        mgen.Box(((3, 1, np.inf), (4, 1, np.inf))),
        mgen.Linear({5: 0.5, 6: -1}),
        lambda column: column.payload % 2,
    ]
    rows = [
        mgen.Row(each, upper=upper)
        for each, upper in zip(coefficients, [0.2, 0.1, 0, 0.5], strict=True)
    ]
    oracle, master = Listed(kind), mgen.LinearMaster(ONES, ONES)
    entries = np.vstack([MATRIX, [[row.entry(c) for c in oracle.columns] for row in rows]])
    optimum = whole_lp(
        COSTS, entries, np.r_[ONES, [-np.inf] * 4], np.r_[ONES, [r.upper for r in rows]]
    )[1]
    with ThreadPoolExecutor(2) as threads:
        options = FEATURES[feature](master, tmp_path, threads)
        result = mgen.solve(master, oracle, separate=lambda candidate: rows, gap=1e-4, **options)
    assert optimum > LP_OPTIMUM + 0.1
    assert (result.status, result.objective) == ("optimal", pytest.approx(optimum, rel=1e-4))


@pytest.mark.parametrize("kind", KINDS)
def test_the_checkers_pass(kind):
    mgen.check_oracle(Listed(kind), mgen.LinearMaster(ONES, ONES), n_trials=30)
    mgen.check_master(mgen.LinearMaster(ONES, ONES), Listed(kind))
