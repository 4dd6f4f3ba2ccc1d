"""A small LP in exact arithmetic: the two-phase simplex method with Bland's rule."""

from fractions import Fraction

import numpy as np


def exact_lp(costs, matrix, lower, upper):
    """The status and the optimum of min costs · x, with lower ≤ matrix @ x ≤ upper and x ≥ 0."""
    sides = np.r_[upper, -lower]
    is_finite = np.isfinite(sides)
    rows, sides = np.vstack([matrix, -matrix])[is_finite], sides[is_finite]
    n_rows, n_real = len(rows), len(costs) + len(rows)
    signs = np.where(sides < 0, -1, 1)[:, None]
    identity = np.eye(n_rows)
    numbers = np.hstack([signs * rows, signs * identity, identity, signs * sides[:, None]])
    tableau = np.vectorize(Fraction, otypes=[object])(numbers)
    basis = list(range(n_real, n_real + n_rows))

    def pivot(row, column):
        tableau[row] /= tableau[row, column]
        for other in range(n_rows):
            if other != row and tableau[other, column]:
                tableau[other] -= tableau[other, column] * tableau[row]
        basis[row] = column

    def minimize(prices):
        prices = np.array([Fraction(float(price)) for price in prices], dtype=object)
        while True:
            reduced = prices[:n_real] - prices[basis] @ tableau[:, :n_real]
            column = next((place for place in range(n_real) if reduced[place] < 0), None)
            if column is None:
                return prices[basis] @ tableau[:, -1]
            limits = [
                (tableau[row, -1] / tableau[row, column], basis[row], row)
                for row in range(n_rows)
                if tableau[row, column] > 0
            ]
            if not limits:
                return None
            pivot(min(limits)[2], column)

    if minimize(np.r_[np.zeros(n_real), np.ones(n_rows)]) > 0:
        return "infeasible", None
    for row in range(n_rows):
        if basis[row] >= n_real:  # the slacks have full rank, so some entry is not zero
            pivot(row, next(place for place in range(n_real) if tableau[row, place]))
    optimum = minimize(np.r_[costs, np.zeros(2 * n_rows)])
    return ("unbounded", None) if optimum is None else ("optimal", float(optimum))
