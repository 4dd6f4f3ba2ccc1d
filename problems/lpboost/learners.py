"""Any scikit-learn classifier as a heuristic oracle."""

from typing import Any

import numpy as np
from sklearn.base import clone

import mgen
from mgen import Floats

from .stumps import Stump


class LearnerOracle(mgen.PricingOracle[mgen.Column, mgen.Duals]):
    """Trains a copy of `estimator` on the row weights. A column's payload is the fitted copy.

    Nothing proves that the copy has the largest edge, so the oracle claims no bound.
    """

    def __init__(
        self, estimator: Any, points: Floats, signs: Floats, random: np.random.RandomState
    ) -> None:
        self.estimator, self.points, self.signs, self.random = estimator, points, signs, random

    def price(self, duals: mgen.Duals) -> mgen.Priced[mgen.Column]:
        sign = 1 if duals.rows @ self.signs >= 0 else -1
        columns = [mgen.Column(0, sign * self.signs, payload=Stump(0, -np.inf, sign))]
        used = duals.rows.nonzero()[0]
        # With all the weight on one class the constant is the best, and many learners would fail.
        if len(used) and np.ptp(self.signs[used]):
            learner = clone(self.estimator)
            seeds = [name for name in learner.get_params() if name.endswith("random_state")]
            learner.set_params(**{name: self.random.randint(2**31 - 1) for name in seeds})
            weights = duals.rows[used] / duals.rows[used].mean()
            learner.fit(self.points[used], self.signs[used], sample_weight=weights)
            margins = self.signs * learner.predict(self.points)
            columns.append(mgen.Column(0, margins, payload=learner))
        return mgen.Priced(columns)
