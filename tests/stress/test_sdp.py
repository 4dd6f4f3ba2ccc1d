"""Random SDPs in random units against Clarabel, from an interior start and without one."""

import numpy as np
import pytest
from random_sdps import KINDS, assert_true_claims, disguised_sdp, with_clarabel
from stress_seeds import seeds

from mgen.problems import solve_sdp
from mgen.problems.sdp import lagrangian


def test_no_claim_is_false_and_nearly_every_sdp_gets_an_answer(monkeypatch, record_property):
    n_solvable, unanswered = 0, []
    for seed in seeds(1000):
        kind, data, disguise, options = disguised_sdp(seed)
        is_plain_start = seed // len(KINDS) % 4 == 3
        with monkeypatch.context() as patch:
            if is_plain_start:
                patch.setattr(lagrangian, "_MOST_INTERIOR_WORK", 0)
            result = solve_sdp(disguise.program(), max_iterations=40, **options)
        record_property("outcome", str(result.status))
        optimum = with_clarabel(data, 1e-7)
        try:
            assert_true_claims(kind, data, disguise, result, optimum)
        except AssertionError as error:
            error.add_note(f"seed {seed}, {kind}: {result}")
            raise
        if optimum == np.inf:
            assert result.status == "infeasible", seed
            continue
        n_solvable += 1
        if result.status != "optimal":
            unanswered.append(seed)
            # Where no feasible matrix is definite the duals grow without end.
            if kind != "no interior" and not is_plain_start:
                pytest.fail(f"seed {seed}, {kind}: {result}")
    assert len(unanswered) <= max(0.02 * n_solvable, 1), unanswered
