"""A CVXPY problem, compiled once to arrays."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from mgen.contracts.arrays import Floats
from mgen.contracts.nonzeros import Nonzeros
from mgen.contracts.tolerances import Tolerances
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
        self._data, matrix, sides = data, sparse.csc_array(data["A"]), np.array(data["b"], float)
        if data.get("G") is not None:
            matrix = sparse.csc_array(sparse.vstack([matrix, data["G"]]))
            sides = np.r_[sides, data["h"]]
        matrix.eliminate_zeros()
        copies = data[cp.settings.PARAM_PROB].var_id_to_col[copy.id] + np.arange(copy.size)
        links, signs = matrix.indices[matrix.indptr[copies]], matrix.data[matrix.indptr[copies]]
        is_kept = ~np.isin(np.arange(matrix.shape[1]), copies)
        self._kept = kept = np.flatnonzero(is_kept)
        matrix, own = matrix[:, kept].tocsr(), np.delete(np.arange(len(sides)), links)
        self._matrix, self._sides = matrix[own], Tolerances.with_infinities(sides[own])
        self._n_equalities = data["dims"].zero - copy.size
        spelled = matrix[links]
        spelled.data /= -signs.repeat(np.diff(spelled.indptr))
        self.outputs = AffineMap(spelled, sides[links] / signs)
        quadratic = Nonzeros.of_sparse(sparse.csr_array(data.get("P", (len(data["c"]),) * 2)))
        self.objective = Objective(
            quadratic.with_rows(is_kept).with_columns(is_kept),
            np.asarray(data["c"], dtype=float)[kept],
            float(self._inverse[-1][cp.settings.OFFSET]),
        )
        for what, numbers in (
            ("the objective or the cost", [quadratic.values, data["c"], [self.objective.offset]]),
            ("a coefficient", [matrix.data, self.outputs.constants]),
            ("a constraint", [sides[np.isnan(sides)]]),
        ):
            if not np.isfinite(np.concatenate(numbers)).all():
                raise ValueError(f"{what} holds NaN or infinity")

    def conic_region(self) -> ConicRegion:
        """The feasible set, if the problem was compiled for Clarabel."""
        dims, matrix, sides = self._data["dims"], self._matrix, self._sides
        n_linear = self._n_equalities + dims.nonneg
        if np.isinf(sides[n_linear:]).any():
            raise ValueError(
                "a cone or a nonlinear function holds a constant of 1e20 or more, which counts as "
                "infinite. Only a side of <= or >= may be"
            )
        if (is_infinite := np.isinf(sides)).any():
            # A row that always holds is dropped. One that never does becomes 0 ≤ −1, or 0 = −1.
            is_kept = (sides < np.inf) | (np.arange(len(sides)) < self._n_equalities)
            matrix = (sparse.diags_array(1.0 - is_infinite, format="csr") @ matrix)[is_kept]
            sides, n_linear = np.where(is_infinite, -1.0, sides)[is_kept], is_kept[:n_linear].sum()

        # A cone is kept rotated if its first two rows share a variable, as 1 + t and 1 − t do.
        lengths, starts = np.array(dims.soc, dtype=int), matrix.indptr
        first = (n_linear + lengths.cumsum() - lengths)[lengths > 2]
        shared = (matrix.indices[starts[row] : starts[row + 2]].tolist() for row in first)
        pairs = first[[len(set(variables)) < len(variables) for variables in shared]]
        if len(pairs):
            rows, signs = np.arange(len(sides)), np.ones(len(sides) + 2 * len(pairs))
            signs[pairs + 1] = -1.0
            places = np.r_[rows, pairs, pairs + 1], np.r_[rows, pairs + 1, pairs]
            rotation = sparse.csr_array((signs, places))
            matrix, sides = rotation @ matrix, rotation @ sides
        cones = Cones(self._n_equalities, int(n_linear) - self._n_equalities, dims, pairs)
        return ConicRegion(Nonzeros.of_sparse(matrix), sides, cones)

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
