"""Fit one of LMNN, NCA and SCML: `python metric_peers.py PEER TRAINING.npz RESULT.npz`.

A script of its own, since metric-learn needs an older scikit-learn than mgen does.
"""

import sys
import time
from typing import Any

import numpy as np
from metric_learn import LMNN, SCML_Supervised
from sklearn.neighbors import NeighborhoodComponentsAnalysis

CAP = 40.0  # seconds for one fit of LMNN


class CappedLMNN(LMNN):
    """LMNN that keeps its best iterate when the time is up."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> CappedLMNN:
        """Fit, and note in `was_cut_` whether the cap ended it."""
        self.deadline_, self.least_, self.was_cut_ = time.perf_counter() + CAP, np.inf, False
        try:
            super().fit(X, y)
        except TimeoutError:
            self.components_, self.was_cut_ = self.best_, True
        return self

    def _loss_grad(self, points: np.ndarray, components: np.ndarray, *others: Any) -> Any:
        gradient, objective, n_active = super()._loss_grad(points, components, *others)
        if objective < self.least_:
            self.least_, self.best_ = objective, components
        if time.perf_counter() > self.deadline_:
            raise TimeoutError
        return gradient, objective, n_active


PEERS = {
    "LMNN": CappedLMNN(n_neighbors=3, learn_rate=1e-5, random_state=0),
    "NCA": NeighborhoodComponentsAnalysis(random_state=0),
    "SCML": SCML_Supervised(k_genuine=3, random_state=0),
}

if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    peer, training = PEERS[name], dict(np.load(source))
    started = time.perf_counter()
    peer.fit(training["points"], training["labels"])
    seconds = time.perf_counter() - started
    was_cut = getattr(peer, "was_cut_", False)
    np.savez(target, components=peer.components_, seconds=seconds, was_cut=was_cut)
