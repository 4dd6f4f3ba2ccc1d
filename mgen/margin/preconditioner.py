"""Coordinates in which the factored problem is well conditioned."""

import numpy as np
from scipy import linalg

from mgen.contracts.arrays import Floats


class Preconditioner:
    """A change of variables that makes the Hessian 2 · (slack ⊗ I + left ⊗ right) the identity.

    `slack` is λI − H, the curvature of the trace constraint, and left ⊗ right is the curvature of
    the proximal term. Both matter when features differ in scale, or columns in weight. A basis B
    with Bᵀ slack B = I and Bᵀ left B diagonal, and the eigenvectors R of `right`, diagonalise the
    sum. A point y stands for the move B (y ∘ scales) of the rotated factor L R.

    Parameters
    ----------
    slack, left : arrays of shape (D, D), or both of shape (D,) for diagonal matrices
    right : array of shape (rank, rank)
    """

    def __init__(self, slack: Floats, left: Floats, right: Floats) -> None:
        right_values, self.rotation = np.linalg.eigh(right)
        self._basis: Floats | None = None
        if left.ndim == 2:
            left_values, self._basis = linalg.eigh(left, slack, check_finite=False)
            slack = np.ones(len(left))
        else:
            left_values = left
        products = np.abs(left_values[:, None] * right_values)
        self._scales = 1 / np.sqrt(2 * (slack[:, None] + products))

    def move(self, point: Floats) -> Floats:
        """The change (D, rank) of the factor that `point` (D · rank,) stands for."""
        scaled = point.reshape(self._scales.shape) * self._scales
        return scaled if self._basis is None else self._basis.dot(scaled)

    def gradient(self, factor_gradient: Floats) -> Floats:
        """A gradient with respect to the factor (D, rank), as one with respect to the point."""
        turned = factor_gradient if self._basis is None else self._basis.T.dot(factor_gradient)
        return (turned * self._scales).ravel()
