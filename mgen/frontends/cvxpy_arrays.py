"""A CVXPY problem, compiled once to arrays."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.tolerances import Tolerances, without_rounding
from mgen.frontends.cones import Cones
from mgen.frontends.conic_program import ConicRegion, Objective
from mgen.lp.polyhedron import AffineMap, Polyhedron


class Compiled:
    """`min objective` subject to `constraints`, in a solver's variables x.

    Parameters count as the constants that they are now.

    Attributes
    ----------
    outputs : AffineMap
        The entries of the affine `expression`, as a function of x.
    objective : Objective
    """

    def __init__(
        self, objective: Any, constraints: Sequence[Any], expression: Any, solver: str
    ) -> None:
        # CVXPY replaces variables that have attributes, but keeps a plain one as it is. So the
        # rows of `copy == expression` can be found, and they spell out the expression.
        copy = cp.Variable(expression.size)
        self._problem = cp.Problem(cp.Minimize(objective), [*constraints, copy == expression])
        data, self._chain, self._inverse = self._problem.get_problem_data(
            solver, ignore_dpp=True, solver_opts={}
        )
        self._data, matrix, sides = data, sparse.csr_array(data["A"]), np.array(data["b"], float)
        if data.get("G") is not None:
            matrix = sparse.csr_array(sparse.vstack([matrix, data["G"]]))
            sides = np.r_[sides, data["h"]]
        matrix.eliminate_zeros()
        copies = data[cp.settings.PARAM_PROB].var_id_to_col[copy.id] + np.arange(copy.size)
        links = matrix[:, copies].tocsc()
        self._kept = kept = np.delete(np.arange(matrix.shape[1]), copies)
        matrix, own = matrix[:, kept], np.delete(np.arange(len(sides)), links.indices)
        self._matrix, self._sides = matrix[own], Tolerances.with_infinities(sides[own])
        self._n_equalities = data["dims"].zero - copy.size
        self.outputs = AffineMap(
            sparse.csr_array(sparse.diags_array(-1 / links.data) @ matrix[links.indices]),
            sides[links.indices] / links.data,
        )
        quadratic = sparse.csc_array(data.get("P", (len(data["c"]),) * 2))
        self.objective = Objective(
            quadratic[kept][:, kept].sorted_indices(),
            np.asarray(data["c"], dtype=float)[kept],
            float(self._inverse[-1][cp.settings.OFFSET]),
        )
        for what, numbers in (
            ("the objective or the cost", [quadratic.data, data["c"], [self.objective.offset]]),
            ("a coefficient", [matrix.data, self.outputs.constants]),
            ("a constraint", [sides[np.isnan(sides)]]),
        ):
            if not np.isfinite(np.concatenate(numbers)).all():
                raise ValueError(f"{what} holds NaN or infinity")

    def conic_region(self) -> ConicRegion:
        """The feasible set, if the problem was compiled for Clarabel."""
        dims, sides = self._data["dims"], self._sides.copy()
        rows, n_linear = np.arange(len(sides)), self._n_equalities + dims.nonneg
        if np.isinf(sides[n_linear:]).any():
            raise ValueError(
                "a cone or a nonlinear function holds a constant of 1e20 or more, which counts as "
                "infinite. Only a side of <= or >= may be"
            )
        # A row that always holds is dropped. One that never does becomes 0 ≤ −1, or 0 = −1.
        is_kept = (sides < np.inf) | (rows < self._n_equalities)
        matrix = sparse.csr_array(sparse.diags_array(1.0 * np.isfinite(sides)) @ self._matrix)
        matrix, sides = matrix[rows[is_kept]], np.where(np.isinf(sides), -1.0, sides)[is_kept]
        n_linear = int(is_kept[:n_linear].sum())

        # The sum and the difference of a cone's first two rows, where terms cancel in them.
        lengths = np.array(dims.soc, dtype=int)
        first = (n_linear + lengths.cumsum() - lengths)[lengths > 2]
        whole = sparse.csr_array(sparse.hstack([matrix, sparse.csr_array(sides[:, None])]))
        pairs = first[abs(whole[first].multiply(whole[first + 1])).sum(axis=1) > 0]
        if len(pairs):
            rows, signs = np.arange(len(sides)), np.ones(len(sides) + 2 * len(pairs))
            signs[pairs + 1] = -1.0
            places = np.r_[rows, pairs, pairs + 1], np.r_[rows, pairs + 1, pairs]
            rotation = sparse.csr_array((signs, places))
            matrix = rotation @ matrix
            sides = without_rounding(rotation @ sides, abs(rotation) @ np.abs(sides))
        matrix.eliminate_zeros()
        cones = Cones(self._n_equalities, n_linear - self._n_equalities, dims, pairs)
        return ConicRegion(sparse.csc_array(matrix), sides, cones)

    def polyhedron(self) -> Polyhedron:
        """The feasible set, if the problem was compiled for SciPy."""
        data, size = self._data, len(self._data["c"])
        lower, upper = (
            np.full(size, default) if data.get(name) is None else np.array(data[name], dtype=float)
            for name, default in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
        )
        binary = np.array(data["bool_vars_idx"], dtype=int)
        lower[binary], upper[binary] = lower[binary].clip(min=0), upper[binary].clip(max=1)
        return Polyhedron(
            self._matrix,
            np.where(np.arange(len(self._sides)) < self._n_equalities, self._sides, -np.inf),
            self._sides,
            Tolerances.with_infinities(lower[self._kept]),
            Tolerances.with_infinities(upper[self._kept]),
            np.isin(self._kept, np.r_[binary, data["int_vars_idx"]]),
        )

    def write_values(self, values: Floats) -> None:
        """Give the CVXPY variables what they are at x, if the problem was compiled for Clarabel."""
        point = np.zeros(len(self._data["c"]))
        point[self._kept] = values
        duals = np.zeros(len(self._data["b"]))
        raw = SimpleNamespace(
            status="Solved", x=point, z=duals, obj_val=0.0, solve_time=0.0, iterations=0
        )
        solution = self._chain.invert(raw, self._inverse)
        for variable in self._problem.variables():
            variable.save_value(solution.primal_vars[variable.id])


def affine_vector(given: Any, what: str) -> Any:
    """An affine expression, or a list of them, as one vector. A matrix is read row by row."""
    parts = given if isinstance(given, list | tuple) else [given]
    vector = cp.hstack([cp.vec(cp.Expression.cast_to_const(part), order="C") for part in parts])
    if not (vector.is_affine() and vector.is_real()):
        raise ValueError(f"{what} must be real and affine in the variables")
    return vector
