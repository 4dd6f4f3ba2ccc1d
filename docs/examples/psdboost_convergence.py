"""The convergence figure of the PSDBoost paper: π by iteration, against an SDP solver's optimum."""

import cvxpy as cp
import numpy as np
from matplotlib import pyplot
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from mgen.problems import PSDBoost

points, labels = load_wine(return_X_y=True)
points, nu = scale(points), 0.2

# One triplet a point: its nearest neighbour in its class, and its nearest outside it.
distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
same = labels[:, None] == labels
near, far = (np.where(allowed, distances, np.inf).argmin(axis=1) for allowed in (same, ~same))
triplets = np.column_stack([np.arange(len(points)), near, far])

algorithm_1 = {"stabilization": None, "columns_per_iteration": 1, "gap": 0, "epsilon": 1e-3}
paper = PSDBoost(nu, master="lp", **algorithm_1).fit_triplets(points, triplets).result_
tuned = PSDBoost(nu).fit_triplets(points, triplets).result_

matrix, threshold = cp.Variable((13, 13), PSD=True), cp.Variable()
to_far, to_near = points - points[far], points - points[near]
margins = cp.sum(cp.multiply(to_far @ matrix, to_far) - cp.multiply(to_near @ matrix, to_near), 1)
soft_margin = threshold - cp.sum(cp.pos(threshold - margins)) / (nu * len(triplets))
problem = cp.Problem(cp.Maximize(soft_margin), [cp.trace(matrix) == 1])
optimum = problem.solve(cp.CLARABEL, tol_gap_abs=1e-6, tol_gap_rel=1e-6, tol_feas=1e-6)

figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
axes.plot(paper.history.to_frame().objective, label="the paper's Algorithm 1")
axes.plot(tuned.history.to_frame().objective, ".-", label="the factored master")
axes.axhline(optimum, color="black", linestyle="--", label="interior-point optimum (Clarabel)")
axes.set(xlabel="iteration", ylabel="soft margin π", title="PSDBoost on the wine data")
axes.legend()
figure.savefig("psdboost_convergence.png")

assert optimum - 1e-3 <= paper.objective <= optimum + 1e-5
assert np.isclose(tuned.objective, optimum, rtol=1e-4)
