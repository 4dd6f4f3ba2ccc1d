"""D-optimal design: where to measure a cubic on [−1, 1], to make its confidence region smallest."""

import numpy as np

import mgen

settings = np.linspace(-1, 1, 2001)
regressors = np.vander(settings, 4)
# A column is one measurement's information matrix, flattened.
informations = np.einsum("ti,tj->ijt", regressors, regressors).reshape(16, -1)


def minus_log_determinant(information):
    values = np.linalg.eigvalsh(information.reshape(4, 4))
    return -np.log(values).sum() if values[0] > 1e-12 else np.inf


def gradient(information):
    return -np.linalg.inv(information.reshape(4, 4)).ravel()


def design(**options):
    start = informations.mean(axis=1)
    master = mgen.ConvexHullMaster(minus_log_determinant, gradient, start, **options)
    oracle = mgen.CandidateOracle(0, informations, payloads=settings, n_columns=1)
    return mgen.solve(master, oracle, gap=1e-8, max_iterations=200)


result, greedy = design(), design(step="greedy")
print(result)
for column, weight in sorted(result.expand(), key=lambda pair: pair[0].payload):
    print(f"measure at {column.payload:6.3f} with weight {weight:.4f}")
mgen.plot({"fully corrective": result, "greedy step": greedy}).savefig("d_optimal_design.png")

# The known optimum puts a quarter on each of ±1 and ±1/√5.
known = np.vander([-1, -(0.2**0.5), 0.2**0.5, 1], 4)
assert result.status == "optimal"
assert np.isclose(result.objective, minus_log_determinant(known.T @ known / 4))
