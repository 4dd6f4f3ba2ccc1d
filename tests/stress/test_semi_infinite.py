"""Random semi-infinite programs in random units, against HiGHS on a fine grid."""

from collections import Counter

from random_semi_infinite import checked_outcome
from stress_seeds import seeds


def test_no_claim_is_false_and_few_programs_lack_an_answer(record_property):
    outcomes = Counter()
    for seed in seeds(1000):
        try:
            outcome = checked_outcome(seed)
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
        outcomes[outcome] += 1
        record_property("outcome", outcome)
    assert outcomes["unanswered"] <= 0.02 * (outcomes["answered"] + outcomes["unanswered"])
