"""The polynomial of lower degree that is nearest to t^n on [-1, 1], in the maximum norm.

Chebyshev showed that the error is 2^(1-n), and that it alternates at n + 1 points.
"""

import numpy as np
from matplotlib.figure import Figure

import mgen

DEGREE = 10


def error_at_most(sign):
    """x holds the coefficients, then the error: sign * (t^n - p(t)) <= error."""

    def constraints(t):
        return np.c_[sign * t[:, None] ** np.arange(DEGREE), np.ones(len(t))], sign * t**DEGREE

    return mgen.ForAll(constraints, over=(-1, 1))


costs = np.r_[np.zeros(DEGREE), 1]
result = mgen.solve_semi_infinite(costs, [error_at_most(+1), error_at_most(-1)])
print(result)

extremes = np.sort(np.concatenate(result.points))
assert np.isclose(result.objective, 2.0 ** (1 - DEGREE), rtol=1e-8, atol=0)
assert np.allclose(extremes, -np.cos(np.pi * np.arange(DEGREE + 1) / DEGREE), atol=1e-4)
assert result.violation < 1e-10

error = np.polynomial.Polynomial([*-result.x[:-1], 1])
t = np.linspace(-1, 1, 1001)
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
axes.plot(t, error(t), label="error")
axes.plot(extremes, error(extremes), "o", label="active points")
axes.set(xlabel="t", title=f"$t^{{{DEGREE}}}$ less its best approximation of lower degree")
figure.legend(loc="outside lower center", ncols=2)
figure.savefig("minimax.png")
