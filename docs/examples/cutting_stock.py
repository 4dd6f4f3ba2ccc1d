"""Cutting stock: meet the demand for each width with the fewest rolls, fractions allowed."""

import numpy as np

import mgen

widths, demand, roll = np.array([45, 36, 31, 14]), np.array([97, 610, 395, 211]), 100

# Every pattern costs one roll, which gives a bound from the first iteration on. A width's share
# of the roll is a good guess of its dual.
master = mgen.LinearMaster(row_lower=demand, min_column_cost=1, initial_duals=widths / roll)
result = mgen.solve(master, mgen.KnapsackOracle(widths, roll, bounds=demand))

print(result)
for pattern, rolls in result.expand():
    print(f"{rolls:7.2f} rolls cut into {np.repeat(widths, pattern.coefficients.astype(int))}")
assert np.isclose(result.bound, 452.25)
