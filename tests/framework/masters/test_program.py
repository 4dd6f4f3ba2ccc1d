"""The kept LP that the linear, soft-margin and semi-infinite masters share."""

import numpy as np
import pytest

from mgen.contracts.nonzeros import Nonzeros
from mgen.lp.program import LinearProgram

NEVER = np.inf


def with_columns(program, costs, columns):
    owners, rows = np.nonzero(columns)
    matrix = Nonzeros(rows, owners, np.array(columns, float)[owners, rows], (0, 0))
    zeros = np.zeros(len(costs))
    program.add_variables(np.array(costs, float), zeros, zeros + np.inf, matrix)
    return program


def fault(program, answer):
    return answer.fault(program.snapshot()(), program.costs, 1e-12)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("had_columns", [False, True])
def test_without_variables_the_ray_points_at_every_violated_row(unit, had_columns):
    program = LinearProgram(unit * np.array([2, -np.inf, -1]), unit * np.array([np.inf, -3, 1]))
    if had_columns:
        with_columns(program, [1], [[1, -1, 0]]).remove_variables(np.array([0]))
    answer = program.solve(NEVER)
    assert (answer.status, fault(program, answer)) == ("infeasible", None)
    assert np.sign(answer.duals).tolist() == [1, -1, 0]
    assert with_columns(program, [1], [[1, -1, 0]]).solve(NEVER).values == pytest.approx(3 * unit)


def test_without_variables_rows_that_allow_zero_are_optimal():
    program = LinearProgram(np.array([0.0, -1.0]), np.array([np.inf, 0.0]))
    answer = program.solve(NEVER)
    assert (answer.status, fault(program, answer)) == ("optimal", None)


@pytest.mark.parametrize("is_prescaled", [False, True])
def test_other_costs_hold_for_one_attempt(is_prescaled):
    program = with_columns(LinearProgram(np.ones(1), np.ones(1), is_prescaled), [1, 2], [[1], [1]])
    assert program.attempt(NEVER).values.tolist() == [1, 0]
    other = program.attempt_at(np.array([5.0, 3.0]), NEVER)
    assert (other.values.tolist(), other.duals.tolist()) == ([0, 1], [3])
    assert program.attempt(NEVER).duals.tolist() == [1]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_added_row_of_any_size_binds(unit):
    program = with_columns(LinearProgram(np.ones(1), np.ones(1)), [1, 2], [[1], [1]])
    program.solve(NEVER)
    program.add_rows(np.array([-np.inf]), np.array([0.25 * unit]), np.array([[unit, 0]]))
    answer = program.solve(NEVER)
    assert (answer.values.tolist(), fault(program, answer)) == ([0.25, 0.75], None)
