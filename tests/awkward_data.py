"""Seeded training data of the kinds that trouble estimators."""

import numpy as np

KINDS = ("plain", "duplicates", "grid", "low rank", "noise", "uneven", "wide", "far", "rare")


def awkward(seed, most_rows=70):
    """A generator, points of size about one, labels 0 and 1, and a unit from 1e-8 to 1e8."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    n_rows = int(random.integers(6, 20 if kind == "wide" else most_rows))
    points = random.normal(size=(n_rows, 25 if kind == "wide" else random.integers(2, 7)))
    if kind == "duplicates":
        points = points[random.integers(n_rows // 2, size=n_rows)]
    elif kind == "grid":
        points = points.round()
    elif kind == "low rank":
        points = np.column_stack([points, points[:, 0] - points[:, 1], np.ones(n_rows)])
    scores = points[:, 0] + random.choice([0.0, 0.5]) * random.normal(size=n_rows)
    if kind == "noise" or (kind == "uneven" and random.random() < 0.5):
        scores = random.normal(size=n_rows)
    labels = (scores > (1.5 if kind == "rare" else 0)).astype(int)
    labels[:4] = 0, 1, 0, 1
    if kind == "uneven":
        points *= np.logspace(-2, 2, points.shape[1])
    return random, points + 1e4 * (kind == "far"), labels, 10.0 ** random.integers(-8, 9)


def gram(points, kernel, gamma):
    if kernel == "rbf":
        return np.exp(-gamma * np.square(points[:, None] - points).sum(axis=2))
    if kernel == "poly":
        return (gamma * points @ points.T + 1) ** 2
    centered = points - points.mean(axis=0)
    return centered @ centered.T


def random_triplets(random, labels, most):
    """Anchors, each with a point of its own class and one of the other."""
    sides = [np.flatnonzero(labels == label) for label in (0, 1)]
    return np.array(
        [
            [anchor, random.choice(sides[labels[anchor]]), random.choice(sides[1 - labels[anchor]])]
            for anchor in random.integers(len(labels), size=random.integers(3, most))
        ]
    )
