"""Masters and oracles written in Pyomo or CVXPY."""
