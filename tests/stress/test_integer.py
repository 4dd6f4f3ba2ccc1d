"""Random block models, badly scaled ones included, beside HiGHS on the model as first drawn."""

import numpy as np
import pytest
from random_models import compact_optimum, random_model, violation
from scipy import sparse
from stress_seeds import seeds

import mgen


def rescaled(model, rng):
    """The same model in other units and another order, with huge stand-ins for missing limits.

    Returns it, the unit of its objective, and the way back from its solution.
    """
    region, unit = model.region, 10.0 ** rng.integers(-8, 9)
    n_rows, n_variables = region.matrix.shape
    rows = 10.0 ** rng.integers(-8, 9, n_rows)
    units = np.where(region.is_integer, 1.0, 10.0 ** rng.integers(-8, 9, n_variables))
    huge = rng.choice([1e20, 1e30, np.inf])
    row_order, order = rng.permutation(n_rows), rng.permutation(n_variables)
    matrix = sparse.diags_array(rows) @ region.matrix @ sparse.diags_array(units)
    scaled = mgen.BlockModel(
        (unit * model.costs * units)[order],
        matrix.tocsr()[row_order][:, order],
        (rows * region.row_lower).clip(min=-huge)[row_order],
        (rows * region.row_upper).clip(max=huge)[row_order],
        model.row_blocks[row_order],
        lower=(region.lower / units).clip(min=-huge)[order],
        upper=(region.upper / units).clip(max=huge)[order],
        integer=region.is_integer[order],
        maximize=model.maximize,
        offset=unit * model.offset,
    )
    return scaled, unit, lambda values: values[order.argsort()] * units


# An endless block; LPs that HiGHS misjudges; an optimum of zero in a dive; a variable that only
# another block bounds; oracles of which only some obey a dive's limits; and terms that cancel.
HARD_SEEDS = {189, 719, 803, 3719, 889, 1927, 2365, 1617, 1686, 2407}


@pytest.mark.parametrize("seed", sorted({*seeds(400), *HARD_SEEDS}))
def test_no_claim_contradicts_the_compact_model(seed, record_property, answered):
    model, rng = random_model(1000 + seed), np.random.default_rng(seed)
    status, optimum = compact_optimum(model)
    given, unit, restored = rescaled(model, rng) if seed % 2 else (model, 1.0, np.array)
    result = mgen.solve_model(given, max_nodes=400)
    record_property("outcome", f"{status}: {result.status}")
    if status is not None and result.status in ("optimal", "infeasible", "unbounded"):
        assert result.status == status
    if result.solution is not None:
        values = restored(np.array(list(result.solution.values())))
        assert violation(model.region, values) < 1e-9
        assert not (values[model.region.is_integer] % 1).any()
    if status == "optimal":
        answered(result)
        sign, slack = -1 if model.maximize else 1, 1e-5 * max(abs(optimum), 1)
        if result.solution is not None:
            assert result.objective / unit == pytest.approx(
                model.costs @ values + model.offset, abs=slack
            )
        if result.bound is not None:
            assert sign * result.bound / unit <= sign * optimum + slack
        if result.status == "optimal":
            assert result.objective / unit == pytest.approx(optimum, abs=slack)
