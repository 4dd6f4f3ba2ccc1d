from collections import Counter

import pytest


@pytest.fixture(scope="module")
def answered():
    """Call it with each solvable problem's result. Over 2% without an answer fail the module."""
    statuses = []
    yield lambda result: statuses.append(str(result.status))
    missing = [status for status in statuses if status != "optimal"]
    assert len(missing) <= 0.02 * len(statuses), f"{Counter(missing)} among {len(statuses)}"


def pytest_terminal_summary(terminalreporter):
    """How the random problems ended, by test."""
    tallies = {}
    for report in terminalreporter.stats.get("passed", []):
        for name, outcome in report.user_properties:
            if name == "outcome":
                tallies.setdefault(report.nodeid.split("[")[0], Counter())[outcome] += 1
    for test, tally in sorted(tallies.items()):
        terminalreporter.line(f"{test.split('::')[-1]}: {dict(tally.most_common())}")
