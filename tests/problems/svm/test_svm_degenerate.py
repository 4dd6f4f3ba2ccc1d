import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from mgen.problems import KernelSVC


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("points", "labels"),
    [([[0], [0]], [0, 1]), ([[1, 1], [-1, -1], [1, -1], [-1, 1]], [0, 0, 1, 1])],
)
def test_a_solution_with_every_point_at_its_bound_is_optimal(points, labels):
    result = KernelSVC(kernel="linear").fit(points, labels).result_
    assert (result.status, result.objective) == ("optimal", len(labels))


@pytest.mark.parametrize("shift", [1e4, 1e5, 1e7])
def test_a_polynomial_kernel_swamped_by_rounding_names_the_cause(shift):
    points, species = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        model = KernelSVC(kernel="poly").fit(points + shift, species)
    assert np.isfinite(model.decision_function(points + shift)).all()
