"""`mgen demo`: a metric for handwritten digits."""

import sys
from typing import Any


def demo() -> None:
    """Learn a metric on handwritten digits, and compare test errors."""
    # Imported here, so that `mgen --help` stays quick.
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neighbors import KNeighborsClassifier

    from .. import PSDBoost

    images, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(
        images, digits, test_size=1 / 3, stratify=digits, random_state=0
    )

    def error(transform: Any) -> float:
        neighbours = KNeighborsClassifier(3).fit(transform(train), train_digits)
        return 1 - neighbours.score(transform(test), test_digits)

    print(f"Learning a metric on {len(train)} digits. A first run compiles.", file=sys.stderr)
    model = PSDBoost(nu=0.1, progress=sys.stderr.isatty()).fit(train, train_digits)
    result = model.result_
    print(f"status: {result.status}, with rank {len(model.components_)} of {train.shape[1]}")
    print(f"certified gap: {result.gap:.1e}")
    print(f"3-NN test error before (Euclidean): {error(lambda points: points):.2%}")
    print(f"3-NN test error after (learned):    {error(model.transform):.2%}")
